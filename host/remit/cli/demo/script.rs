//! What the demo's model says. Its reports quote what the tools really returned.

use remit::scripted::{Reply, Request, Script, Step};
use serde_json::{Value, json};

pub const PROMPT: &str = "A test fails. Find the bug and fix it.";
/// How the answer begins if, and only if, the tests really passed.
pub const FIXED: &str = "Fixed:";

const FIND_RULE: &str = "Find where the discount is applied, and on what condition.";
const FIND_TESTS: &str = "Find what the tests expect for an order of exactly 10 items.";
const LOWER: &str = "total.sh gives no discount at 10 items. Try a lower threshold, and run `sh test.sh`.";
const INCLUDE: &str = "total.sh gives no discount at 10 items. Try another comparison, and run `sh test.sh`.";
const PASSED: &str = " passed, 0 failed";
const VERIFY: &str = "Run `sh test.sh` and report the result.";

pub fn script() -> Script {
    let parent = [
        Reply::text("I'll look at the code and the tests in parallel.")
            .and_call("Task", task("explorer", "find the discount rule", FIND_RULE))
            .and_call("Task", task("explorer", "read the tests", FIND_TESTS))
            .into(),
        Reply::text("They disagree at exactly 10 items. Two workers will each try a fix of `total.sh`, in a draft.")
            .and_call("Task", attempt("lower the threshold", LOWER))
            .and_call("Task", attempt("include the boundary", INCLUDE))
            .into(),
        Step::with(choice),
        Reply::text("Now the tests once more, on the real files.")
            .and_call("Task", task("test-runner", "run the tests", VERIFY))
            .into(),
        Step::with(conclusion),
    ];
    let run_tests = || Reply::call("Bash", json!({"command": "sh test.sh"})).into();
    let compare =
        |how: &str| Reply::call("Edit", json!({"path": "total.sh", "old_string": "-gt 10", "new_string": how}));
    let lowering: [Step; 4] = [
        compare("-gt 8").into(),
        run_tests(),
        // The worker owns only total.sh, so this shortcut is denied.
        Reply::call("Edit", json!({"path": "test.sh", "old_string": "check 100 9 900\n", "new_string": ""})).into(),
        Reply::text("That breaks another test, and I was not allowed to drop it.").into(),
    ];
    Script::new()
        .on(PROMPT, parent)
        .on(
            FIND_RULE,
            [
                Reply::call("Grep", json!({"pattern": "10 items|-gt", "path": "total.sh"})).into(),
                quoting("The comment says 10 or more; the code says more than 10."),
            ],
        )
        .on(
            FIND_TESTS,
            [
                Reply::call("Grep", json!({"pattern": "^check 100 10 "})).into(),
                quoting("The tests expect the discount at exactly 10 items."),
            ],
        )
        .on(LOWER, lowering)
        .on(INCLUDE, [compare("-ge 10").into(), run_tests(), Step::with(test_report)])
        .on(VERIFY, [run_tests(), Step::with(test_report)])
}

fn task(agent: &str, description: &str, task: &str) -> Value {
    json!({"agent": agent, "description": description, "task": task})
}

fn attempt(description: &str, task: &str) -> Value {
    json!({"agent": "worker", "description": description, "task": task, "draft": true, "ownership": ["total.sh"]})
}

fn choice(request: &Request) -> Reply {
    let reports = request.texts("tool");
    let passing = reports.iter().find(|report| report.lines().any(|line| line.ends_with(PASSED)));
    match passing.and_then(|report| report.strip_prefix("[id ")?.split_once(',')) {
        Some((id, _)) => {
            Reply::text(format!("The tests pass in the draft of {id}.")).and_call("Apply", json!({"id": id}))
        }
        None => {
            Reply::text(format!("The tests pass in neither draft. The last report was:\n\n{}", request.last_result()))
        }
    }
}

fn quoting(summary: &'static str) -> Step {
    Step::with(move |request| {
        let result = request.last_result();
        Reply::text(format!("{summary}\n`{}`", result.lines().last().unwrap_or_default()))
    })
}

fn test_report(request: &Request) -> Reply {
    let output = request.last_result();
    let own = output.lines().filter(|line| !line.starts_with("[Sandbox: commands run in a copy"));
    Reply::text(Vec::from_iter(own).join("\n"))
}

fn conclusion(request: &Request) -> Reply {
    let report = request.last_result();
    Reply::text(match report.lines().find(|line| line.ends_with(PASSED)) {
        Some(tally) => {
            format!("{FIXED} `total.sh` gave the discount only above 10 items (`-gt` for `-ge`). Tests: {tally}.")
        }
        None => format!("The tests did not pass. The test-runner reported:\n\n{report}"),
    })
}

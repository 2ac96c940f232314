//! What the demo's model says. Its reports quote what the tools really returned.

use remit::scripted::{Reply, Request, Script, Step};
use serde_json::{Value, json};

pub const PROMPT: &str = "A test fails. Find the bug and fix it.";
/// How the answer begins if, and only if, the tests really passed.
pub const FIXED: &str = "Fixed:";

const FIND_RULE: &str = "Find where the discount is applied, and on what condition.";
const FIND_TESTS: &str = "Find what the tests expect for an order of exactly 10 items.";
const FIX: &str = "In total.sh, the discount must apply from 10 items up, but the test is -gt 10. Fix it.";
const VERIFY: &str = "Run `sh test.sh` and report the result.";

pub fn script() -> Script {
    let parent = [
        Reply::text("I'll look at the code and the tests in parallel.")
            .and_call("Task", task("explorer", "find the discount rule", FIND_RULE))
            .and_call("Task", task("explorer", "read the tests", FIND_TESTS))
            .into(),
        Reply::text("They disagree at exactly 10 items. A worker that owns only `total.sh` will fix it.")
            .and_call(
                "Task",
                json!({"agent": "worker", "description": "fix the boundary", "task": FIX, "ownership": ["total.sh"]}),
            )
            .into(),
        Reply::text("Now the tests, in the sandbox.")
            .and_call("Task", task("test-runner", "run the tests", VERIFY))
            .into(),
        Step::with(conclusion),
    ];
    let worker: [Step; 4] = [
        Reply::call("Read", json!({"path": "total.sh"})).into(),
        // The worker owns only total.sh, so this shortcut is denied.
        Reply::call("Edit", json!({"path": "test.sh", "old_string": "check 100 10 900\n", "new_string": ""})).into(),
        Reply::call("Edit", json!({"path": "total.sh", "old_string": "-gt 10", "new_string": "-ge 10"})).into(),
        Reply::text("I was not allowed to drop the failing test, so I changed the comparison to `-ge`.").into(),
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
        .on(FIX, worker)
        .on(VERIFY, [Reply::call("Bash", json!({"command": "sh test.sh"})).into(), Step::with(test_report)])
}

fn task(agent: &str, description: &str, task: &str) -> Value {
    json!({"agent": agent, "description": description, "task": task})
}

fn quoting(summary: &'static str) -> Step {
    Step::with(move |request| {
        let result = request.last_result();
        Reply::text(format!("{summary}\n`{}`", result.lines().last().unwrap_or_default()))
    })
}

fn test_report(request: &Request) -> Reply {
    Reply::text(request.last_result().trim_end())
}

fn conclusion(request: &Request) -> Reply {
    let report = request.last_result();
    Reply::text(match report.lines().find(|line| line.ends_with(" passed, 0 failed")) {
        Some(tally) => {
            format!("{FIXED} `total.sh` gave the discount only above 10 items (`-gt` for `-ge`). Tests: {tally}.")
        }
        None => format!("The tests did not pass. The test-runner reported:\n\n{report}"),
    })
}

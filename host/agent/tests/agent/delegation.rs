//! What a delegate is given, and how delegates run together.

use std::sync::atomic::Ordering;

use remit_protocol::DelegateStatus::*;
use remit_protocol::{Code, ErrorKind, EventKind, RunStatus, ThinkingLevel};
use serde_json::json;

use crate::support::*;

fn fan_out(bench: &Bench, agent: &str, seconds: &[u64]) {
    let mut batch = Turn::default();
    for (number, seconds) in seconds.iter().enumerate() {
        bench.on(&format!("job {number}"), [say(&format!("report {number}")).after(*seconds)]);
        batch = batch.and_task(agent, &format!("job {number}"));
    }
    bench.on("go", [batch]);
}

fn starts(bench: &Bench, count: usize) -> Vec<u64> {
    (0..count).map(|number| bench.requests(&format!("job {number}"))[0].second).collect()
}

#[tokio::test(start_paused = true)]
async fn a_batch_of_tasks_fans_out_and_results_keep_call_order() {
    let bench = Bench::new();
    fan_out(&bench, "explorer", &[30, 20, 10]);
    bench.run().await;
    assert_eq!(starts(&bench, 3), [0, 0, 0]);
    assert_eq!(bench.delegates()[0].report, "report 2");
    let reports: Vec<_> =
        bench.last("go").results().iter().map(|text| text.lines().last().unwrap().to_owned()).collect();
    assert_eq!(reports, ["report 0", "report 1", "report 2"]);
}

#[tokio::test(start_paused = true)]
async fn adjacent_tasks_run_together_and_every_other_call_keeps_its_place() {
    let bench = Bench::new();
    fan_out(&bench, "explorer", &[30, 20, 10]);
    let first = call("Probe", json!({"seconds": 5})).and_task("explorer", "job 0").and_task("explorer", "job 1");
    bench.on("go", [first.and("Probe", json!({"seconds": 2})).and_task("explorer", "job 2")]);
    bench.run().await;
    assert_eq!(starts(&bench, 3), [5, 5, 37]);
}

#[tokio::test(start_paused = true)]
async fn four_run_at_once_and_the_rest_are_first_come_first_served() {
    let bench = Bench::new();
    fan_out(&bench, "explorer", &[40, 30, 20, 10, 100, 100, 100]);
    bench.run().await;
    assert_eq!(starts(&bench, 7), [0, 0, 0, 0, 10, 20, 30]);
    assert_eq!(bench.script.most_in_flight.load(Ordering::SeqCst), 4);
}

#[tokio::test(start_paused = true)]
async fn the_number_of_lanes_is_a_setting() {
    let bench = Bench::new();
    fan_out(&bench, "explorer", &[10, 10, 10]);
    go(bench.builder().lanes(2)).await;
    assert_eq!(starts(&bench, 3), [0, 0, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_result_is_stored_when_it_settles_and_interrupt_aborts_running_and_queued_alike() {
    let bench = Bench::new();
    fan_out(&bench, "explorer", &[1, FOR_EVER, FOR_EVER]);
    let session = bench.builder().lanes(1).build().unwrap();
    let result = go_then(&session, 5, || {
        let stored = remit_agent::log::transcript(&*bench.store, session.id()).unwrap();
        assert!(stored.iter().any(
            |event| matches!(&event.kind, EventKind::ToolEnd { outcome, .. } if outcome.text().contains("report 0"))
        ));
        session.interrupt();
    })
    .await;
    assert_eq!(result.status, RunStatus::Interrupted);
    assert_eq!(bench.statuses(), [Completed, Aborted, Aborted]);
    assert!(bench.requests("job 2").is_empty());
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
}

#[tokio::test(start_paused = true)]
async fn stopping_one_delegate_leaves_the_others_and_the_parent_running() {
    let bench = Bench::new();
    fan_out(&bench, "explorer", &[FOR_EVER, 10]);
    let session = bench.builder().build().unwrap();
    let result = go_then(&session, 5, || assert!(session.stop_delegate("explorer-1"))).await;
    assert_eq!((result.status, bench.statuses()), (RunStatus::Completed, vec![Stopped, Completed]));
    assert!(!session.stop_delegate("explorer-1"));
}

#[tokio::test(start_paused = true)]
async fn workers_that_fill_every_lane_can_still_call_explorers() {
    let bench = Bench::new();
    let mut batch = Turn::default();
    for number in 0..4 {
        bench.on(&format!("work {number}"), [task("explorer", "look").after(1)]);
        batch = batch.and_task("worker", &format!("work {number}"));
    }
    bench.on("go", [batch]).on("look", vec![say("seen").after(5); 4]).run().await;
    assert_eq!(bench.statuses(), [Completed; 8]);
}

#[tokio::test]
async fn the_deepest_graph_is_main_worker_explorer() {
    let bench = Bench::new();
    bench.on("go", [task("worker", "work")]).on("look", [task("explorer", "deeper")]);
    bench.on("work", [task("worker", "clone"), task("code-reviewer", "review"), task("explorer", "look")]);
    go(bench.builder().definition("explorer", definition("delegates: explorer"))).await;
    assert_eq!(bench.codes("Task"), [Code::Denied, Code::Denied, Code::Denied, Code::Ok, Code::Ok]);
    assert_eq!(bench.last("look").tool_names(), ["Read", "Glob", "Grep"]);
    let offered = bench.last("work").tools.into_iter().find(|tool| tool.name == "Task").unwrap().description;
    assert!(offered.contains("\nexplorer:") && !offered.contains("\nworker:"), "{offered}");
}

#[tokio::test]
async fn a_listed_delegate_must_be_read_only() {
    let bench = Bench::new();
    bench
        .on("go", [task("custom", "lead")])
        .on("lead", [task("worker", "write"), task("code-reviewer", "read")])
        .on("read", []);
    bench.run_with("tools: '*'\ndelegates: [worker, code-reviewer]").await;
    assert_eq!(bench.codes("Task"), [Code::Denied, Code::Ok, Code::Ok]);
}

async fn tools_of(frontmatter: &str) -> Vec<String> {
    let bench = Bench::new();
    bench.on("go", [task("custom", "job")]).on("job", []).run_with(frontmatter).await;
    let mut names: Vec<_> = bench.last("job").tools.into_iter().map(|tool| tool.name).collect();
    names.sort();
    names
}

#[tokio::test]
async fn a_definition_without_tools_is_read_only_and_a_star_is_the_assignable_set() {
    assert_eq!(tools_of("name: custom").await, ["Glob", "Grep", "Read"]);
    assert_eq!(tools_of("tools: '*'").await, ["Bash", "BrowserPreview", "Edit", "Glob", "Grep", "Read", "Write"]);
    assert_eq!(tools_of("tools: Read, Probe, Task, Skill, SubmitPlan").await, ["Probe", "Read"]);
}

#[tokio::test]
async fn inherit_takes_the_parents_live_tools_minus_deny_and_those_of_the_main_agent() {
    assert_eq!(
        tools_of("tools: inherit\ndeny: bash, BrowserPreview").await,
        ["Edit", "Glob", "Grep", "Probe", "Read", "Write"]
    );
    assert_eq!(tools_of("tools: inherit\ndeny: ['*', probe]").await, [""; 0]);
}

#[tokio::test]
async fn a_delegate_is_never_stronger_than_its_session() {
    let bench = Bench::new();
    bench.on("go", [task("worker", "job")]).on("job", [write("a")]);
    let builder =
        remit_agent::Session::builder(bench.folder.path()).provider(std::sync::Arc::new(bench.provider("fake")));
    go(builder.model("fake/main").tools(["Read", "Task"]).allow(["edit".parse().unwrap()])).await;
    assert_eq!(bench.last("job").tool_names(), ["Read", "Task", "TaskWait", "TaskStop"]);
    assert!(!bench.exists("a"));
}

#[tokio::test]
async fn a_delegate_never_inherits_the_right_to_write() {
    let bench = Bench::new();
    bench.on("go", [task("explorer", "job")]).on("job", [write("a")]).run().await;
    let outcome = &bench.outcomes("Write")[0];
    assert_eq!((outcome.code, &*outcome.decision.rule.to_string()), (Code::Denied, "definition explorer"));
    assert!(!bench.exists("a"));
}

#[tokio::test]
async fn bash_changes_the_workspace_only_beside_edit_or_write() {
    for (tools, changes) in [("Bash", false), ("Bash, Edit", true)] {
        let bench = Bench::new();
        bench.on("go", [task("custom", "job")]).on("job", [call("Bash", json!({"command": "echo made > a && cat a"}))]);
        bench.run_with(&format!("tools: {tools}")).await;
        assert_has(&bench.last("job").results()[0], "made");
        assert_eq!(bench.exists("a"), changes, "{tools}");
    }
}

#[tokio::test]
async fn a_command_pattern_narrows_bash() {
    let bench = Bench::new();
    let commands = ["echo hi there", "echo bye", "echo hi; echo bye", "echo hi $(echo bye)"];
    bench
        .on("go", [task("custom", "job")])
        .on("job", commands.map(|command| call("Bash", json!({"command": command}))));
    bench.run_with("tools: Bash(echo hi:*)").await;
    assert_eq!(bench.codes("Bash"), [Code::Ok, Code::Denied, Code::Denied, Code::Denied]);
}

#[tokio::test]
async fn a_delegates_prompt_is_its_body_and_facts_with_project_instructions_as_its_definition_says() {
    for (frontmatter, included) in [
        ("thinkingLevel: high\ntools: Edit\nproject-instructions: false", false),
        ("thinkingLevel: high", false),
        ("thinking_level: HIGH\nproject-instructions: true", true),
    ] {
        let bench = Bench::new();
        bench
            .file("AGENTS.md", "\u{feff}Use tabs.\r\n")
            .on("go", [task("custom", "job")])
            .on("job", [])
            .run_with(frontmatter)
            .await;
        let request = bench.last("job");
        assert!(request.system.starts_with("The body."));
        assert_has(&request.system, bench.folder.path().to_str().unwrap());
        assert_eq!(request.system.contains("Use tabs."), included);
        assert_eq!((request.messages.len(), request.thinking), (1, Some(ThinkingLevel::High)));
        assert_has(&bench.last("go").system, "(AGENTS.md):\nUse tabs.\n\n");
    }
}

#[tokio::test]
async fn an_unsafe_explorer_override_stays_selected_and_is_refused_by_name() {
    let bench = Bench::new();
    bench.on("go", [task("explorer", "job")]);
    go(bench.builder().definition("explorer", definition("tools: Read, Bash"))).await;
    assert_eq!(bench.codes("Task"), [Code::Denied]);
    assert_has(&bench.last("go").results()[0], "explorer is refused");
}

#[tokio::test]
async fn an_unknown_agent_is_answered_with_the_known_ones() {
    let bench = Bench::new();
    bench.on("go", [task("nobody", "job")]).run().await;
    assert_has(&bench.last("go").results()[0], "explorer, code-reviewer, test-runner, worker");
}

#[tokio::test]
async fn a_delegate_resumes_with_its_own_history_also_after_a_restart() {
    let bench = Bench::new();
    bench.on("go", [task("explorer", "first job")]);
    bench.on("first job", [glob(), say("half a thought").failing(ErrorKind::Server)]).on("second job", [say("whole")]);
    let id = bench.run().await.session_id;
    let failed = &bench.delegates()[0];
    assert_eq!((failed.status, &*failed.id, &*failed.report), (Failed, "explorer-1", "half a thought"));
    assert!(failed.usage.tokens.total() > 110, "the reply that was cut off counts too");

    let resume = |agent, id| json!({"agent": agent, "task": "second job", "resume": id});
    let turns = [("worker", "explorer-1"), ("explorer", "main"), ("explorer", "../x"), ("explorer", "explorer-1")];
    bench.on(
        "go",
        turns.map(|(agent, id)| call("Task", resume(agent, id))).into_iter().chain([task("explorer", "second job")]),
    );
    go(bench.builder().resume(id)).await;
    assert_eq!(bench.codes("Task")[1..], [Code::NotFound, Code::NotFound, Code::NotFound, Code::Ok, Code::Ok]);
    let resumed = &bench.requests("second job")[0];
    assert_has(&resumed.text(), "first job");
    assert_eq!(resumed.results().len(), 1);
    assert_eq!(
        bench.delegates().iter().map(|delegate| &delegate.id).collect::<Vec<_>>(),
        ["explorer-1", "explorer-1", "explorer-2"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_running_delegate_cannot_be_resumed() {
    let bench = Bench::new();
    bench.on(
        "go",
        [task("explorer", "job").and("Task", json!({"agent": "explorer", "task": "job", "resume": "explorer-1"}))],
    );
    bench.on("job", [say("done").after(5)]).run().await;
    assert_eq!(bench.codes("Task"), [Code::Conflict, Code::Ok]);
}

#[tokio::test(start_paused = true)]
async fn steering_is_read_before_the_next_request_even_after_an_answer() {
    let bench = Bench::new();
    bench.on("go", [say("first answer").after(10)]).on("also this", [say("second answer")]);
    let session = bench.builder().build().unwrap();
    let result = go_then(&session, 5, || session.steer(vec![remit_protocol::Content::text("also this")])).await;
    assert_eq!(result.text, "second answer");
}

#[tokio::test]
async fn each_request_begins_with_the_one_before_it() {
    let bench = Bench::new();
    bench.on("go", [glob(), task("explorer", "job"), write("a"), say("done")]).on("job", []);
    let session = bench.builder().build().unwrap();
    session.prompt("go").await;
    session.prompt("go").await;
    let requests = bench.requests("go");
    assert_eq!(requests.len(), 5);
    for pair in requests.windows(2) {
        assert_eq!((&pair[0].system, &pair[0].tools), (&pair[1].system, &pair[1].tools));
        assert!(pair[1].messages.starts_with(&pair[0].messages));
    }
}

#[tokio::test(start_paused = true)]
async fn a_delegate_that_was_stopped_in_the_queue_resumes_with_its_brief() {
    let bench = Bench::new();
    let resume = call("Task", json!({"agent": "explorer", "task": "more", "resume": "explorer-2"}));
    bench.on("go", [task("explorer", "slow").and_task("explorer", "the brief"), resume]);
    let session = bench.on("slow", [say("done").after(10)]).on("more", []).builder().lanes(1).build().unwrap();
    go_then(&session, 5, || assert!(session.stop_delegate("explorer-2"))).await;
    assert_has(&bench.last("more").text(), "the brief");
}

#[tokio::test]
async fn a_denied_pattern_holds_for_inherited_tools() {
    for denial in ["Pro*", "'*obe'", "all"] {
        let tools = tools_of(&format!("tools: inherit\ndeny: {denial}")).await;
        assert!(!tools.iter().any(|tool| tool == "Probe"), "{denial}");
    }
}

#[tokio::test]
async fn denying_external_directories_keeps_a_delegate_in_the_workspace() {
    let (bench, outside) = (Bench::new(), tempfile::NamedTempFile::new().unwrap());
    let read = call("Read", json!({"path": outside.path()}));
    bench.on("go", [task("custom", "job"), task("explorer", "job")]).on("job", [read.clone(), say("no"), read]);
    let builder = bench.builder().definition("custom", definition("permission: {external_directory: deny}"));
    go(builder.approver(user(|_| (0, remit_protocol::Answer::Once)))).await;
    assert_eq!(bench.codes("Read"), [Code::Denied, Code::Ok]);
}

#[tokio::test]
async fn denying_an_mcp_server_denies_each_of_its_tools() {
    let bench = Bench::new();
    bench.on("go", [task("custom", "job")]).on("job", []);
    let builder = bench.builder().definition("custom", definition("tools: inherit\ndisallowedTools: mcp__db"));
    let named = ["mcp__db__drop", "mcp__db2__query"].map(|name| std::sync::Arc::new(Probe(name)));
    go(named.into_iter().fold(builder, |builder, tool| builder.tool(tool))).await;
    let request = bench.last("job");
    assert_eq!(
        Vec::from_iter(request.tool_names().into_iter().filter(|name| name.starts_with("mcp"))),
        ["mcp__db2__query"]
    );
}

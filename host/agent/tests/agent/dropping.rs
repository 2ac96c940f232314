//! Futures that an embedder drops, as `select!` and `timeout` do.

use std::time::Duration;

use remit_protocol::{Answer, Code, DelegateStatus, EventKind, Mode, RunStatus};
use serde_json::json;
use tokio::time::timeout;

use crate::support::*;

const A_WHILE: Duration = Duration::from_secs(5);

#[tokio::test(start_paused = true)]
async fn a_dropped_prompt_is_interrupted_and_keeps_the_reports_that_had_come() {
    let bench = Bench::new();
    let resume = call("Task", json!({"agent": "explorer", "task": "more", "resume": "explorer-2"}));
    bench.on("go", [task("explorer", "quick").and_task("explorer", "slow"), resume]);
    bench.on("quick", [say("found it")]).on("slow", [say("").after(FOR_EVER)]).on("more", []);
    let session = bench.builder().build().unwrap();
    timeout(A_WHILE, session.prompt("go")).await.unwrap_err();
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
    assert_has(&bench.last("go").results()[0], "found it");
    assert_eq!(bench.statuses(), [DelegateStatus::Completed, DelegateStatus::Aborted, DelegateStatus::Completed]);
    assert_eq!(bench.count(|kind| matches!(kind, EventKind::Result(end) if end.status == RunStatus::Interrupted)), 1);
}

#[tokio::test(start_paused = true)]
async fn the_goal_of_a_dropped_prompt_does_not_bind_the_next() {
    let bench = Bench::new();
    bench.on("go", [call("SubmitGoal", json!({"criteria": ["It builds."]})), say("").after(FOR_EVER)]);
    let session = bench.builder().mode(Mode::Goal).approver(user(|_| (0, Answer::Once))).build().unwrap();
    timeout(A_WHILE, session.prompt("go")).await.unwrap_err();
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_direct_call_is_interrupted_and_its_end_is_logged() {
    let bench = Bench::new();
    let handle = bench.builder().build().unwrap().tool_handle().await.unwrap();
    timeout(A_WHILE, handle.call("Probe", json!({"seconds": FOR_EVER}))).await.unwrap_err();
    tokio::time::sleep(A_WHILE).await;
    assert_eq!(bench.codes("Probe"), [Code::Aborted]);
}

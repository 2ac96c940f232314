//! Plan and Goal mode.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use remit_agent::log::DiskStore;
use remit_protocol::{Answer, Code, DelegateStatus, EventKind, Mode, RunStatus};
use serde_json::json;

use crate::support::*;

fn plan(step: &str) -> Turn {
    call("SubmitPlan", json!({"summary": "Fix it.", "steps": [step, "Test."]}))
}

fn goal() -> Turn {
    call("SubmitGoal", json!({"summary": "Green.", "criteria": ["It builds.", "Tests pass."]}))
}

fn verify(met: [bool; 2]) -> Turn {
    let checks = [0, 1].map(|index| json!({"criterion": index + 1, "met": met[index], "evidence": "ran it"}));
    call("VerifyGoal", json!({"checks": checks}))
}

#[tokio::test]
async fn plan_and_goal_are_read_only_by_grant_bash_included_and_offer_no_task() {
    for (mode, submit) in [(Mode::Plan, "SubmitPlan"), (Mode::Goal, "SubmitGoal")] {
        let bench = Bench::new();
        let turns = [
            write("a"),
            call("Bash", json!({"command": "touch b"})),
            task("explorer", "job"),
            call("Probe", json!({"needs": "edit=c"})),
        ];
        go(bench.on("go", turns).builder().mode(mode)).await;
        assert_eq!(["Write", "Task", "Probe"].map(|tool| bench.codes(tool)), [[Code::Denied]; 3]);
        assert!(!bench.exists("a") && !bench.exists("b"));
        assert_eq!(bench.last("go").tool_names(), ["Read", "Glob", "Grep", "BrowserPreview", "Bash", "Probe", submit]);
    }
}

#[tokio::test]
async fn explore_while_planning_offers_only_read_only_delegates() {
    let bench = Bench::new();
    bench.on("go", [task("worker", "job"), task("explorer", "job")]).on("job", [plan("Mine.")]);
    go(bench.builder().mode(Mode::Plan).explore_while_planning(true)).await;
    assert_eq!((bench.codes("Task"), bench.codes("SubmitPlan")), (vec![Code::Denied, Code::Ok], vec![Code::Denied]));
}

#[tokio::test(start_paused = true)]
async fn leaving_agent_mode_stops_a_running_writer() {
    let bench = Bench::new();
    let session = bench.on("go", [task("worker", "job")]).on("job", [write("a").after(10)]).builder().build().unwrap();
    go_then(&session, 5, || session.set_mode(Mode::Plan)).await;
    assert!(bench.statuses() == [DelegateStatus::Aborted] && !bench.exists("a"));
}

#[tokio::test]
async fn headless_the_plan_is_the_output_and_is_stored_as_an_immutable_file() {
    let (bench, sessions) = (Bench::new(), tempfile::tempdir().unwrap());
    bench.on("go", [plan("Edit a.")]);
    let result = go(bench.builder().mode(Mode::Plan).store(Arc::new(DiskStore::new(sessions.path())))).await;
    assert_eq!((result.status, &*result.text), (RunStatus::Completed, "Fix it.\n\n1. Edit a.\n2. Test."));
    let file = sessions.path().join(result.session_id).join("plan-1.md");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), result.text);
    assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o400);
}

#[tokio::test]
async fn rejection_carries_feedback_and_approval_runs_the_plan_in_agent_mode() {
    let bench = Bench::new();
    let user = user(|request| {
        (0, if request.detail.contains("Rewrite") { Answer::Deny("smaller, please".into()) } else { Answer::Once })
    });
    bench.on("go", [plan("Rewrite."), write("early"), plan("Edit a."), write("a")]);
    let session = bench.builder().mode(Mode::Plan).approver(user).build().unwrap();
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
    assert_has(&bench.last("go").results()[0], "smaller, please");
    assert!(!bench.exists("early") && bench.exists("a") && session.mode() == Mode::Agent);
    assert_eq!(
        bench.count(|kind| matches!(kind, EventKind::Proposal { stored, .. } if stored.ends_with("plan-2.md"))),
        1
    );
}

#[tokio::test]
async fn an_approved_goal_runs_until_its_criteria_are_verified() {
    let bench = Bench::new();
    bench.on(
        "go",
        [goal(), say("surely done"), verify([true, false]), write("a"), verify([true, true]), say("verified")],
    );
    let result = go(bench.builder().mode(Mode::Goal).approver(user(|_| (0, Answer::Once)))).await;
    assert_eq!((result.status, &*result.text), (RunStatus::Completed, "verified"));
    assert_eq!(bench.codes("VerifyGoal"), [Code::Failed, Code::Ok]);
    assert_has(&bench.last("go").text(), "The goal is not verified yet");
}

#[tokio::test]
async fn a_goal_that_is_never_verified_fails() {
    let bench = Bench::new();
    let result = go(bench.on("go", [goal()]).builder().mode(Mode::Goal).approver(user(|_| (0, Answer::Once)))).await;
    assert_eq!(result.status, RunStatus::Failed);
}

#[tokio::test(start_paused = true)]
async fn nothing_pending_replays_after_a_restart() {
    let (bench, user) = (Bench::new(), user(|_| (FOR_EVER, Answer::Once)));
    let session = bench
        .on("go", [plan("Edit a."), write("a")])
        .builder()
        .mode(Mode::Plan)
        .approver(user.clone())
        .build()
        .unwrap();
    go_then(&session, 5, || session.interrupt()).await;
    session.close().await;
    go(bench.builder().resume(session.id()).approver(user.clone())).await;
    assert_eq!((user.asked.lock().len(), bench.codes("Write")), (1, vec![Code::Denied]));
}

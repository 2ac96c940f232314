//! The one permission queue.

use std::time::Duration;

use remit_protocol::{Answer, Code, EventKind, RunStatus, Verdict};
use serde_json::json;

use crate::support::*;

/// Three workers that each ask to write a file, a second apart.
fn three_askers() -> Bench {
    let bench = Bench::new();
    for (wait, name) in (1..).zip(["a", "b", "c"]) {
        bench.on(name, [write(name).after(wait)]);
    }
    bench.on("go", [task("worker", "a").and_task("worker", "b").and_task("worker", "c")]);
    bench
}

/// The request ids in the order in which they left the queue.
fn verdicts(bench: &Bench) -> Vec<(u64, Verdict)> {
    let verdict = |event: &remit_protocol::Event| match event.kind {
        EventKind::PermissionResolved { request_id, verdict } => Some((request_id, verdict)),
        _ => None,
    };
    bench.events.lock().iter().filter_map(verdict).collect()
}

#[tokio::test(start_paused = true)]
async fn requests_are_asked_one_at_a_time_oldest_first_naming_the_asker_and_those_behind() {
    let (bench, user) = (
        three_askers(),
        user(|request| (10, if request.id == 2 { Answer::Deny("not b".into()) } else { Answer::Once })),
    );
    go(bench.asking().approver(user.clone())).await;
    let asked: Vec<_> =
        user.asked.lock().iter().map(|request| format!("{} {}", request.agent, request.needs[0])).collect();
    assert_eq!(asked, ["worker edit=a", "worker edit=b", "worker edit=c"]);
    assert_eq!(*user.behind.lock(), [2, 1, 0]);
    assert_eq!(bench.last("go").second, 31);
    assert_eq!([bench.exists("a"), bench.exists("b"), bench.exists("c")], [true, false, true]);
    assert_has(&bench.last("b").results()[0], "not b");
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_to_an_expired_request_cannot_clear_its_successor() {
    let bench = three_askers();
    let user = user(|request| if request.id == 1 { (11, Answer::Once) } else { (FOR_EVER, Answer::Once) });
    go(bench.asking().approver(user).approval_expiry(Duration::from_secs(10))).await;
    assert_eq!(verdicts(&bench), [1, 2, 3].map(|id| (id, Verdict::Expired)));
    assert_eq!(bench.codes("Write"), [Code::Rejected; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_request_leaves_from_anywhere_in_the_queue() {
    let (bench, user) = (three_askers(), user(|_| (10, Answer::Once)));
    let session = bench.asking().approver(user.clone()).build().unwrap();
    go_then(&session, 5, || assert!(session.stop_delegate("worker-2"))).await;
    assert_eq!(verdicts(&bench), [(2, Verdict::Aborted), (1, Verdict::Once), (3, Verdict::Once)]);
    assert_eq!(*user.behind.lock(), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn abort_denies_the_whole_queue() {
    let (bench, user) = (three_askers(), user(|_| (FOR_EVER, Answer::Once)));
    let session = bench.asking().approver(user.clone()).build().unwrap();
    go_then(&session, 5, || session.interrupt()).await;
    assert_eq!(bench.codes("Write"), [Code::Aborted; 3]);
    assert_eq!(user.asked.lock().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unattended_run_decides_at_once_even_for_a_nested_delegate() {
    let bench = Bench::new();
    let outside = tempfile::NamedTempFile::new().unwrap();
    bench.on("go", [task("worker", "work")]).on("work", [task("explorer", "look")]);
    bench.on("look", [call("Read", json!({"path": outside.path()}))]);
    assert_eq!(bench.run().await.status, RunStatus::NeedsApproval);
    assert_eq!((bench.codes("Read"), bench.last("go").second), (vec![Code::NeedsApproval], 0));
    assert_eq!(
        bench.count(|kind| matches!(kind, EventKind::PermissionRequested { request } if request.agent == "explorer")),
        1
    );
}

#[tokio::test]
async fn a_hard_deny_asks_nobody_and_is_not_a_missing_approval() {
    let bench = Bench::new();
    bench.file(".env", "KEY=1").on("go", [call("Read", json!({"path": ".env"})), write(".git/config")]);
    assert_eq!(bench.run().await.status, RunStatus::Completed);
    assert_eq!([bench.codes("Read"), bench.codes("Write")], [[Code::Denied], [Code::Denied]]);
}

#[tokio::test]
async fn allowing_for_the_session_covers_that_agent_and_that_need_alone() {
    let (bench, user) = (Bench::new(), user(|_| (0, Answer::Session)));
    let probe = |host: &str| call("Probe", json!({"needs": format!("net={host}")}));
    bench
        .on("go", [task("custom", "job"), probe("a.example")])
        .on("job", ["a.example", "a.example", "b.example"].map(probe));
    go(bench.asking().approver(user.clone()).definition("custom", definition("tools: inherit"))).await;
    let asked: Vec<_> =
        user.asked.lock().iter().map(|request| format!("{} {}", request.agent, request.needs[0])).collect();
    assert_eq!(asked, ["custom net=a.example", "custom net=b.example", "main net=a.example"]);
    assert_eq!(bench.outcomes("Probe")[1].decision.rule.to_string(), "approved net=a.example for the session");
}

#[tokio::test]
async fn no_answer_lifts_the_grant() {
    let (bench, user) = (Bench::new(), user(|_| (0, Answer::Session)));
    bench.on("go", [task("custom", "job")]).on("job", [call("Probe", json!({"needs": "edit=a"}))]);
    go(bench.asking().approver(user.clone()).definition("custom", definition("tools: inherit\nreadonly: true"))).await;
    assert_eq!((bench.codes("Probe"), user.asked.lock().len()), (vec![Code::Denied], 0));
}

//! Delegates that run while their parent goes on.

use remit_protocol::DelegateStatus::*;
use remit_protocol::*;
use serde_json::json;

use crate::support::*;

fn background(agent: &str, brief: &str) -> Turn {
    call("Task", json!({"agent": agent, "task": brief, "background": true}))
}

fn seconds(bench: &Bench, cue: &str) -> Vec<u64> {
    bench.requests(cue).iter().map(|request| request.second).collect()
}

#[tokio::test(start_paused = true)]
async fn the_parent_goes_on_at_once_and_its_prompt_lasts_until_it_has_read_the_report() {
    let bench = Bench::new();
    bench.on("go", [background("explorer", "look"), say("early"), say("final")]).on("look", [say("FOUND").after(30)]);
    let result = bench.run().await;
    assert_eq!((result.status, &*result.text), (RunStatus::Completed, "final"));
    assert_eq!(seconds(&bench, "go"), [0, 0, 30]);
    assert_has(&bench.last("go").results()[0], "explorer-1");
    assert_eq!(bench.last("go").text().matches("FOUND").count(), 1);
    assert_eq!(result.usage.tokens.output_tokens, 40);
}

#[tokio::test(start_paused = true)]
async fn a_report_arrives_once_whether_it_is_waited_for_before_or_after() {
    let bench = Bench::new();
    let wait = |id: &str| call("TaskWait", json!({"ids": [id]}));
    let start = [background("explorer", "quick"), background("explorer", "slow")];
    bench.on("go", start.into_iter().chain([wait("explorer-2"), wait("explorer-1"), wait("explorer-9")]));
    bench.on("quick", [say("ALPHA").after(5)]).on("slow", [say("OMEGA").after(9)]).run().await;
    let last = bench.last("go");
    assert_has(&last.results()[2], "OMEGA");
    assert_has(&last.results()[3], "given its report earlier");
    assert_eq!(bench.codes("TaskWait"), [Code::Ok, Code::Ok, Code::NotFound]);
    assert_eq!(["ALPHA", "OMEGA"].map(|report| last.text().matches(report).count()), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_times_out_leaves_the_delegate_running_and_a_stop_brings_its_partial_work() {
    let bench = Bench::new();
    let waits = std::iter::repeat_n(call("TaskWait", json!({"timeout": 10})), 12);
    let stop = call("TaskStop", json!({"ids": ["explorer-1"]}));
    bench.on("go", [background("explorer", "look")].into_iter().chain(waits).chain([stop]));
    bench.on("look", [say("HALF").and("Glob", json!({"pattern": "*"})), say("").after(FOR_EVER)]);
    assert_eq!(bench.run().await.status, RunStatus::Completed);
    let results = bench.last("go").results();
    assert_has(&results[1], "still running after 10.0 s");
    assert_has(&results[13], "you stopped it");
    assert_has(&results[13], "HALF");
    assert_eq!(bench.statuses(), [Stopped]);
}

#[tokio::test(start_paused = true)]
async fn the_user_can_steer_while_the_parent_waits_or_has_answered() {
    for waiting in [call("TaskWait", json!({})), say("early")] {
        let bench = Bench::new();
        bench.on("go", [background("explorer", "look"), waiting]).on("look", [say("found").after(60)]);
        let session = bench.builder().build().unwrap();
        go_then(&session, 7, || session.steer(vec![Content::text("BE BRIEF")])).await;
        assert_eq!(seconds(&bench, "go"), [0, 0, 7, 60]);
        assert_has(&bench.requests("go")[2].text(), "BE BRIEF");
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_or_a_failure_of_the_parent_ends_them_and_the_next_prompt_has_their_reports() {
    for (then, status) in
        [(say("early"), RunStatus::Interrupted), (say("").failing(ErrorKind::Auth), RunStatus::Failed)]
    {
        let bench = Bench::new();
        bench.on("go", [background("explorer", "look"), then]).on("look", [say("").after(FOR_EVER)]).on("next", []);
        let session = bench.builder().build().unwrap();
        assert_eq!(go_then(&session, 5, || session.interrupt()).await.status, status);
        assert_eq!(bench.statuses(), [Aborted]);
        session.prompt("next").await;
        assert_eq!(bench.last("next").text().matches("status aborted").count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_turn_waits_for_the_reports() {
    let bench = Bench::new();
    bench.on("go", [background("explorer", "look")]).on("look", [say("FOUND").after(9)]);
    go(bench.builder().max_turns(1)).await;
    assert_has(&bench.last("go").text(), "FOUND");
}

#[tokio::test(start_paused = true)]
async fn they_share_the_lanes_and_a_worker_waits_for_its_own() {
    let bench = Bench::new();
    bench.on("go", [background("worker", "work"), background("explorer", "second")]);
    bench.on("work", [background("explorer", "inner"), say("early"), say("WORKED")]);
    bench.on("inner", [say("INNER").after(20)]).on("second", []);
    go(bench.builder().lanes(1)).await;
    assert_eq!(seconds(&bench, "second"), [20]);
    assert_has(&bench.last("work").text(), "INNER");
    assert_has(&bench.last("go").text(), "WORKED");
}

#[tokio::test]
async fn a_parent_cannot_write_what_a_running_worker_owns_with_any_tool() {
    let bench = Bench::new();
    let worker = json!({"agent": "worker", "task": "work", "ownership": ["theirs"], "background": true});
    let bash = |command: &str| call("Bash", json!({"command": command}));
    let meanwhile = [write("theirs/a"), bash("echo no > theirs/kept"), bash("echo yes > mine")];
    let afterwards = [call("TaskStop", json!({"ids": ["worker-1"]})), bash("echo yes > theirs/b")];
    bench.file("theirs/kept", "kept").on("work", [say("").after(FOR_EVER)]);
    bench.on("go", [call("Task", worker)].into_iter().chain(meanwhile).chain(afterwards)).run().await;
    assert_eq!(bench.codes("Write"), [Code::Denied]);
    assert_eq!(bench.codes("Bash"), [Code::Denied, Code::Ok, Code::Ok]);
    assert_eq!(std::fs::read(bench.folder.path().join("theirs/kept")).unwrap(), b"kept");
    assert!(bench.exists("mine") && bench.exists("theirs/b"));
}

#[tokio::test]
async fn what_a_background_command_writes_lands_although_the_worker_beside_it_has_ended() {
    let bench = Bench::new();
    let worker = json!({"agent": "worker", "task": "work", "ownership": ["theirs"], "background": true});
    let job = "until [ -e $TMPDIR/go ]; do sleep 0.01; done; echo x > late; touch $TMPDIR/done; sleep 999";
    let turns = [
        call("Task", worker),
        call("Bash", json!({"command": job, "background": true})),
        call("TaskStop", json!({"ids": ["worker-1"]})),
        call("Bash", json!({"command": "touch $TMPDIR/go; until [ -e $TMPDIR/done ]; do sleep 0.01; done"})),
    ];
    bench.on("go", turns).on("work", [say("").after(FOR_EVER)]).run().await;
    assert!(bench.exists("late"));
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_a_finished_report_still_arrives_and_an_unfinished_delegate_can_be_resumed() {
    use remit_agent::log::{MemoryStore, Store};
    let bench = Bench::new();
    bench.on("go", [background("explorer", "quick"), background("explorer", "slow"), say("").after(FOR_EVER)]);
    bench.on("quick", [say("ALPHA").after(2)]).on("slow", [say("").after(FOR_EVER)]);
    let (session, crashed) = (bench.builder().build().unwrap(), std::sync::Arc::new(MemoryStore::default()));
    let crash = || {
        for file in bench.store.files(session.id()).unwrap() {
            let text = std::io::read_to_string(bench.store.read(session.id(), &file).unwrap()).unwrap();
            crashed.append(session.id(), &file).unwrap().append(text.as_bytes()).unwrap();
        }
        session.interrupt();
    };
    go_then(&session, 10, crash).await;

    let resume = call("Task", json!({"agent": "explorer", "task": "go on", "resume": "explorer-2"}));
    bench.on("next", [resume]).on("go on", [say("OMEGA")]);
    for _ in 0..2 {
        let resumed = bench.builder().store(crashed.clone()).resume(session.id()).build().unwrap();
        resumed.prompt("next").await;
        resumed.close().await;
        let text = bench.last("next").text();
        assert_eq!(["ALPHA", "`resume` explorer-2", "OMEGA"].map(|part| text.matches(part).count()), [1, 1, 1]);
    }
}

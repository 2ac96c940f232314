//! Replies that are cut or refused, and models that would never end.

use remit_protocol::{DelegateStatus, ErrorKind, EventKind, RunStatus, Stop};
use serde_json::json;

use crate::support::*;

fn cut(turn: Turn) -> Turn {
    Turn { stop: Some(Stop::Length), ..turn }
}

fn reminders(bench: &Bench, words: &str) -> usize {
    bench.count(|kind| matches!(kind, EventKind::Reminder { text } if text.contains(words)))
}

#[tokio::test]
async fn a_cut_reply_is_continued_and_its_pieces_are_one_answer() {
    let bench = Bench::new();
    let result = bench.on("go", [cut(Turn::default()), cut(say("One, tw")), say("o.")]).run().await;
    assert_eq!((result.status, &*result.text, reminders(&bench, "Go on")), (RunStatus::Completed, "One, two.", 2));
}

#[tokio::test]
async fn a_reply_that_is_cut_every_time_ends_as_truncated() {
    let bench = Bench::new();
    let result = bench.on("go", vec![cut(say("a")); 9]).run().await;
    assert_eq!((result.status, &*result.text), (RunStatus::Truncated, "aaaa"));
}

#[tokio::test]
async fn a_model_is_told_that_a_cut_reply_may_have_lost_a_call() {
    let bench = Bench::new();
    let result = bench.on("go", [cut(write("a")), say("done")]).run().await;
    assert_eq!((&*result.text, bench.exists("a"), reminders(&bench, "Only the calls")), ("done", true, 1));
}

#[tokio::test]
async fn a_refusal_by_the_model_or_a_policy_says_so_and_is_not_sent_again_or_elsewhere() {
    for turn in [Turn { stop: Some(Stop::Refusal), ..say("No.") }, Turn::default().failing(ErrorKind::Refused)] {
        let bench = Bench::new();
        let result = go(bench.on("go", [turn]).builder().fallback_models(["fake/other"])).await;
        assert_eq!((result.status, bench.requests("go").len()), (RunStatus::Refused, 1));
    }
}

#[tokio::test]
async fn the_main_agent_reports_once_its_turns_are_used_up() {
    let bench = Bench::new();
    let result = go(bench.on("go", globs(2).chain([say("so far")])).builder().max_turns(2)).await;
    assert_eq!((result.status, &*result.text, bench.last("go").forbid_calls), (RunStatus::OutOfTurns, "so far", true));
}

#[tokio::test]
async fn a_model_that_repeats_a_call_or_a_cycle_of_them_is_told_and_then_stopped() {
    for (length, rounds) in [(1, 9), (3, 25)] {
        let bench = Bench::new();
        let result = bench.on("go", globs(length).cycle().take(100)).run().await;
        assert_eq!((result.status, bench.requests("go").len()), (RunStatus::Failed, rounds));
        assert_has(&result.error.unwrap(), "repeated a call of Glob");
        assert!(reminders(&bench, "You keep calling Glob") > 0);
    }
    let bench = Bench::new();
    bench.on("go", [task("explorer", "job")]).on("job", vec![glob(); 100]).run().await;
    let delegate = bench.delegates().pop().unwrap();
    assert_eq!((delegate.status, delegate.code.as_deref()), (DelegateStatus::Failed, Some("repeating")));
}

#[tokio::test]
async fn polling_a_changing_log_or_checking_between_other_work_is_not_repeating() {
    let (bench, read) = (Bench::new(), call("Read", json!({"path": "log"})));
    let log = bench.file("log", "").folder.path().join("log");
    let grow = move |event: &remit_protocol::Event| {
        if let EventKind::ToolEnd { .. } = event.kind {
            std::fs::write(&log, std::fs::read_to_string(&log).unwrap() + "more\n").unwrap();
        }
    };
    assert_eq!(go(bench.on("go", vec![read.clone(); 30]).builder().on_event(grow)).await.text, "done");
    assert_eq!(
        bench.on("go", globs(30).flat_map(|other| [other, read.clone(), read.clone()])).run().await.text,
        "done"
    );
    assert_eq!(reminders(&bench, "You keep"), 0);
}

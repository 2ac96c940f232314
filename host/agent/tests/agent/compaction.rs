//! Conversations that outgrow the window.

use remit_protocol::{Content, DelegateStatus, ErrorKind, EventKind, Message, RunStatus};
use serde_json::json;

use crate::support::*;

const WINDOW: u64 = 32_000;

fn bench(file_kb: usize) -> Bench {
    let mut bench = Bench::new();
    bench.model.context_window = Some(WINDOW);
    bench.file("big", format!("{}\n", "x".repeat(99)).repeat(file_kb * 10)).file("AGENTS.md", "Use tabs.");
    bench
}

fn read() -> Turn {
    call("Read", json!({"path": "big"}))
}

/// So many reads of the whole file, no two of which are the same call.
fn reads(count: usize) -> impl Iterator<Item = Turn> {
    (0..count).map(|number| call("Read", json!({"path": "big", "limit": 1000 + number})))
}

/// So many results of 10 KB that cannot be fetched again, and so must be summarised.
fn probes(count: usize) -> impl Iterator<Item = Turn> {
    (0..count).map(|number| call("Probe", json!({"bytes": 10_400 + number})))
}

fn compactions(bench: &Bench) -> usize {
    bench.count(|kind| matches!(kind, EventKind::Compacted { .. }))
}

fn assert_every_request_fits(bench: &Bench) {
    for request in bench.script.seen.lock().iter() {
        let text = |message: &Message| match message {
            Message::User(content) | Message::ToolResult { content, .. } => Content::joined(content).len(),
            Message::Assistant { .. } => 50,
        };
        let bytes = request.system.len() + request.messages.iter().map(text).sum::<usize>();
        assert!(bytes as u64 / 4 < WINDOW, "{bytes} bytes");
    }
}

#[tokio::test]
async fn compaction_comes_before_the_window_fills_and_keeps_instructions_and_the_users_words() {
    let bench = bench(10);
    bench.on("never touch the schema", []).on("go", probes(30)).on(SUMMARY, vec![say("I read big."); 9]);
    let session = bench.builder().build().unwrap();
    session.prompt("never touch the schema").await;
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
    assert!(compactions(&bench) >= 2);
    assert_every_request_fits(&bench);
    let last = bench.last("go");
    assert_has(&last.system, "Use tabs.");
    for kept in ["<user>\\nnever touch the schema\\n</user>", "<user>\\ngo\\n</user>", "I read big."] {
        assert_has(&last.text(), kept);
    }

    session.close().await;
    let logged = remit_agent::log::transcript(&*bench.store, session.id()).unwrap();
    assert_eq!(logged.iter().filter(|event| matches!(event.kind, EventKind::ToolEnd { .. })).count(), 30);
    go(bench.builder().resume(session.id())).await;
    assert!(bench.last("go").messages.starts_with(&last.messages));
}

#[tokio::test]
async fn delegates_compact_too() {
    let bench = bench(10);
    bench.on("go", [task("custom", "job")]).on("job", probes(20)).run_with("tools: inherit").await;
    assert!(compactions(&bench) > 0 && bench.statuses() == [DelegateStatus::Completed]);
    assert_every_request_fits(&bench);
}

#[tokio::test]
async fn several_large_results_at_once_are_cut_mechanically_even_with_no_summary() {
    let bench = bench(100);
    let batch = |read: Turn| Turn { parts: vec![read.parts[0].clone(); 5], ..read };
    bench.on("go", reads(4).map(batch)).on(SUMMARY, vec![Turn::default().failing(ErrorKind::Server); 4]);
    assert_eq!(bench.run().await.status, RunStatus::Completed);
    assert_every_request_fits(&bench);
    assert_eq!(bench.last("go").results().len(), 5);
    assert_eq!(bench.count(|kind| matches!(kind, EventKind::Notice { text } if text.contains("no summary"))), 4);
}

#[tokio::test]
async fn an_overflow_error_compacts_once_more_even_if_the_window_is_unknown() {
    for (overflows, status) in [(1, RunStatus::Completed), (2, RunStatus::Failed)] {
        let mut bench = bench(10);
        bench.model.context_window = None;
        bench
            .on("go", [vec![read(); 5], vec![Turn::default().failing(ErrorKind::ContextOverflow); overflows]].concat());
        assert_eq!((bench.run().await.status, compactions(&bench)), (status, 1));
    }
}

#[tokio::test]
async fn compaction_that_frees_too_little_again_and_again_stops_the_run() {
    let bench = bench(10);
    let result = bench.file("AGENTS.md", "rule ".repeat(20_000)).on("go", vec![read(); 50]).run().await;
    assert_eq!((result.status, compactions(&bench)), (RunStatus::Failed, 3));
    assert_has(&result.error.unwrap(), "larger window");
}

#[tokio::test]
async fn the_user_can_compact_at_will() {
    let bench = bench(10);
    let session = bench.on("go", vec![read(); 4]).builder().build().unwrap();
    assert!(!session.compact().await.unwrap());
    session.prompt("go").await;
    assert!(session.compact().await.unwrap());
    session.prompt("go").await;
    assert!(bench.last("go").results().is_empty());
}

#[tokio::test]
async fn a_first_prompt_that_was_too_long_does_not_block_the_next() {
    let bench = bench(1);
    let long = "word ".repeat(40_000);
    bench.on(&long, [Turn::default().failing(ErrorKind::ContextOverflow)]).on("go", []);
    let session = bench.builder().build().unwrap();
    assert_eq!(session.prompt(&long).await.status, RunStatus::Failed);
    bench.script.seen.lock().clear();
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
    assert_every_request_fits(&bench);
}

#[tokio::test]
async fn text_with_wide_characters_is_cut_to_the_same_shares() {
    let bench = bench(1);
    let batch = (0..5).fold(Turn::default(), |batch, _| batch.and("Read", json!({"path": "big"})));
    bench.file("big", format!("{}\n", "語".repeat(99)).repeat(300));
    bench.on("go", vec![batch; 8]).on(SUMMARY, vec![say(&"語".repeat(50_000)); 8]);
    assert_eq!(bench.run().await.status, RunStatus::Completed);
    assert_every_request_fits(&bench);
}

#[tokio::test]
async fn nothing_is_cut_while_the_account_is_out_of_credit() {
    let bench = bench(10);
    let result = bench.on("go", vec![read(); 30]).on(SUMMARY, [Turn::default().failing(ErrorKind::Quota)]).run().await;
    assert_eq!((result.status, compactions(&bench)), (RunStatus::Failed, 0));
}

#[tokio::test]
async fn an_outage_cuts_nothing_and_a_fallback_writes_the_summary() {
    for (fallbacks, status, compacted) in
        [(vec![], RunStatus::Failed, false), (vec!["fake/b"], RunStatus::Completed, true)]
    {
        let bench = bench(10);
        bench.on("go", probes(12)).on(SUMMARY, [Turn::default().failing(ErrorKind::Overloaded)]);
        assert_eq!(go(bench.builder().fallback_models(fallbacks)).await.status, status);
        assert_eq!(compactions(&bench) > 0, compacted);
    }
}

#[tokio::test]
async fn old_reads_are_dropped_in_one_step_before_anything_is_summarised() {
    let bench = bench(10);
    let session = bench.on("go", reads(15)).on("again", []).builder().build().unwrap();
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
    assert_every_request_fits(&bench);
    let requests = bench.requests("go");
    let breaks = requests.windows(2).filter(|pair| !pair[1].messages.starts_with(&pair[0].messages)).count();
    assert_eq!((breaks, compactions(&bench)), (1, 0));
    let results = bench.last("go").results();
    assert_has(&results[0], "dropped to make room");
    assert_has(&results[14], "[100 lines.]");

    session.close().await;
    bench.builder().resume(session.id()).build().unwrap().prompt("again").await;
    assert!(bench.last("again").messages.starts_with(&bench.last("go").messages));
}

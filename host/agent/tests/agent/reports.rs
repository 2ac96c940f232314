//! What the parent gets back.

use remit_protocol::{Content, DelegateResult, ReportSections};
use serde_json::json;

use crate::support::*;

async fn reported(text: &str) -> DelegateResult {
    let bench = Bench::new();
    bench.on("go", [task("explorer", "job")]).on("job", [say(text)]).run().await;
    bench.delegates().remove(0)
}

#[tokio::test]
async fn the_parents_context_gains_the_report_and_nothing_else_also_after_a_reload() {
    let bench = Bench::new();
    bench.file("a", "file content").on("go", [task("explorer", "job")]);
    bench.on("job", [say("thinking aloud").and("Read", json!({"path": "a"})), say("the report")]);
    let id = bench.run().await.session_id;
    let live = bench.last("go");
    assert_eq!(
        live.results(),
        [
            "[id explorer-1, agent explorer, status completed, turns 2, toolCalls 1, usage 220 tokens, price unknown]\nthe report"
        ]
    );
    assert!(!live.text().contains("file content") && !live.text().contains("thinking aloud"));
    go(bench.builder().resume(id)).await;
    let reloaded = bench.last("go").messages;
    assert!(reloaded.starts_with(&live.messages) && reloaded.len() == live.messages.len() + 2);
}

#[tokio::test]
async fn a_long_report_keeps_head_and_tail_and_the_parent_can_read_the_whole() {
    let bench = Bench::new();
    let report = format!("HEAD\n{}MIDDLE\n{}TAIL", "é line\n".repeat(1500), "é line\n".repeat(1500));
    bench.on("go", [task("explorer", "job")]).on("job", [say(&report)]);
    let session = bench.builder().build().unwrap();
    session.prompt("go").await;
    let bounded = bench.delegates().remove(0).report;
    assert!((11_990..=12_000).contains(&bounded.chars().count()));
    assert!(bounded.starts_with("HEAD") && bounded.ends_with("TAIL") && !bounded.contains("MIDDLE"));
    let path = bounded.split_whitespace().find(|word| word.ends_with(".md")).unwrap();
    assert_has(&Content::joined(&session.with_mentions(&format!("@{path}")).await), "MIDDLE");
}

#[tokio::test]
async fn a_report_of_exactly_the_limit_is_whole() {
    assert_eq!(reported(&"é".repeat(12_000)).await.report, "é".repeat(12_000));
}

#[tokio::test]
async fn files_and_commands_come_from_the_hosts_records() {
    let bench = Bench::new();
    let turns = [
        call("Read", json!({"path": "./a"})),
        write("b"),
        call("Bash", json!({"command": "touch c"})),
        write(".git/x"),
    ];
    bench.file("a", "text").on("go", [task("worker", "job")]);
    bench.on("job", turns.into_iter().chain([say("## Files touched\n- invented.rs")]));
    let result = bench.run().await;
    let delegate = bench.delegates().remove(0);
    assert_eq!((delegate.files_inspected, delegate.commands_run), (vec!["a".into()], vec!["touch c".into()]));
    assert_eq!(delegate.files_touched, ["b", "c"]);
    assert_eq!(result.files_changed, ["b", "c"]);
}

#[tokio::test]
async fn sections_are_read_tolerantly_and_outside_code_fences() {
    let strings = |items: &[&str]| items.iter().map(ToString::to_string).collect();
    let expected = ReportSections {
        summary: "All good.".into(),
        findings: strings(&["one", "two"]),
        follow_ups: strings(&["later"]),
        open_questions: strings(&["why?"]),
    };
    for report in [
        "## Summary\nAll good.\n## Findings\n- one\n- two\n## Follow-ups\n* later\n## Open questions\nwhy?",
        "# SUMMARY:\r\nAll good.\r\n\r\n### 2. Key findings\r\n1. one\r\n2. two\r\n\r\nNext Steps\r\n---\r\nlater\r\n# Open Questions\r\n- why?",
        "## Summary of changes\nAll good.\n## Main findings\n### one\n### two\n## Suggested next steps\nlater\n## Remaining questions\nwhy?",
        "**Summary:** All good.\n\n**Findings**\n- one\n- two\n\nFollow ups: later\n\nOpen question: why?",
        "All good.\n\n```\n## Findings\n- fenced\n```\n# Findings\n## one\n## two\n# Other\n- no\n# Followups\nlater\n# Questions\nwhy?",
    ] {
        assert_eq!(reported(report).await.sections, expected, "{report}");
    }
    assert_eq!(
        reported("Just prose.").await.sections,
        ReportSections { summary: "Just prose.".into(), ..Default::default() }
    );
}

//! Other models take over only when the user has listed them.

use remit_agent::Limits;
use remit_protocol::{DelegateStatus, ErrorKind, EventKind, Price, RunStatus};

use crate::support::*;

fn down() -> Turn {
    Turn::default().failing(ErrorKind::Overloaded)
}

fn models(bench: &Bench, cue: &str) -> Vec<String> {
    bench.requests(cue).into_iter().map(|request| request.model.replace("fake/", "")).collect()
}

fn notices(bench: &Bench, words: &str) -> usize {
    bench.count(|kind| matches!(kind, EventKind::Notice { text } if text.contains(words)))
}

#[tokio::test]
async fn the_listed_models_take_over_in_order_until_the_prompt_ends_and_no_tool_runs_twice() {
    let bench = Bench::new();
    bench.on("go", [write("a"), down(), Turn::default().failing(ErrorKind::Quota), glob(), say("done")]);
    let session = bench.builder().fallback_models(["absent/x", "fake/second", "fake/third"]).build().unwrap();
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
    assert_eq!((bench.outcomes("Write").len(), bench.last("go").results().len()), (1, 2));
    assert_eq!(notices(&bench, "Falling back from fake/second to fake/third"), 1);
    assert_eq!(notices(&bench, "A fallback is left out: cannot use the model `absent/x`"), 1);

    session.prompt("go").await;
    assert_eq!(models(&bench, "go"), ["main", "main", "second", "third", "third", "main"]);
}

#[tokio::test]
async fn a_wrong_key_or_request_is_not_hidden_by_another_model() {
    for kind in [ErrorKind::Auth, ErrorKind::InvalidRequest, ErrorKind::Adapter] {
        let bench = Bench::new();
        let result = go(bench.on("go", [Turn::default().failing(kind)]).builder().fallback_models(["fake/b"])).await;
        assert_eq!((result.status, models(&bench, "go")), (RunStatus::Failed, vec!["main".into()]));
    }
}

#[tokio::test]
async fn a_delegate_has_its_own_list_or_else_the_sessions_unless_it_is_pinned() {
    for (frontmatter, expected, status) in [
        ("fallbackModels: [fake/own]", &["main", "own"][..], DelegateStatus::Completed),
        ("", &["main", "sessions"], DelegateStatus::Completed),
        ("model: fake/pinned", &["pinned"], DelegateStatus::Failed),
    ] {
        let bench = Bench::new();
        bench.on("go", [task("custom", "job")]).on("job", [down()]);
        go(bench.builder().definition("custom", definition(frontmatter)).fallback_models(["fake/sessions"])).await;
        assert_eq!(models(&bench, "job"), expected);
        assert_eq!(bench.statuses(), [status]);
    }
}

#[tokio::test]
async fn a_cost_limit_passes_over_a_model_with_no_price() {
    let mut bench = Bench::new();
    let unpriced = std::sync::Arc::new(bench.provider("unpriced"));
    bench.model.price = Some(Price::default());
    let builder = bench.on("go", [down()]).builder().provider(unpriced).fallback_models(["unpriced/a", "fake/b"]);
    go(builder.limits(Limits { max_cost: Some(1.0), max_tokens: None })).await;
    assert_eq!(
        (models(&bench, "go").join(" "), notices(&bench, "Not falling back to unpriced/a")),
        ("main b".into(), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_ends_the_wait_before_a_retry_and_nothing_takes_over() {
    let bench = Bench::new();
    let session =
        bench.on("go", [Turn { back_off: 300, ..say("late") }]).builder().fallback_models(["fake/b"]).build().unwrap();
    let result = go_then(&session, 5, || session.interrupt()).await;
    assert_eq!((result.status, models(&bench, "go")), (RunStatus::Interrupted, vec!["main".into()]));
    assert_eq!(bench.count(|kind| matches!(kind, EventKind::Retry { delay_ms: 300_000, .. })), 1);
}

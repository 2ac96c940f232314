//! One budget for the whole tree.

use remit_agent::{Limits, SessionError};
use remit_protocol::{Code, DelegateStatus, Event, EventKind, Price, RunStatus};

use crate::support::*;

/// A dollar for every 10,000 tokens.
fn priced() -> Bench {
    let mut bench = Bench::new();
    bench.model.price = Some(Price { input: 100.0, output: 100.0, cache_read: 100.0, cache_write: 100.0 });
    bench
}

fn spendthrifts(bench: &Bench) {
    let fan_out = (0..4).fold(Turn::default(), |batch, _| batch.and_task("explorer", "spend"));
    let spending = globs(1000).map(|turn| Turn { output_tokens: 3_000, ..turn.after(1) });
    bench.on("go", [fan_out].into_iter().chain(spending.clone())).on("spend", spending);
}

#[tokio::test(start_paused = true)]
async fn parallel_lanes_cannot_overshoot_a_token_limit_together() {
    for max in [3_000, 10_000, 20_000, 50_000] {
        let bench = Bench::new();
        spendthrifts(&bench);
        let result = go(bench.builder().limits(Limits { max_tokens: Some(max), max_cost: None })).await;
        assert_eq!((result.status, bench.statuses()), (RunStatus::OverBudget, vec![DelegateStatus::OverBudget; 4]));
        assert!((max.saturating_sub(2_500)..=max).contains(&result.usage.tokens.total()), "{max}: {}", result.usage);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cost_limit_bounds_the_tree_and_usage_adds_up() {
    let bench = priced();
    spendthrifts(&bench);
    let result = go(bench.builder().limits(Limits { max_cost: Some(3.0), max_tokens: None })).await;
    let (total, delegates) = (result.usage.cost_usd.unwrap(), bench.delegates());
    assert!(result.status == RunStatus::OverBudget && (2.5..=3.0).contains(&total), "{total}");
    let theirs: f64 = delegates.iter().map(|delegate| delegate.usage.cost_usd.unwrap()).sum();
    let cost = |event: &Event| match &event.kind {
        EventKind::Assistant { usage, .. } if event.delegate.is_none() => usage.cost_usd,
        _ => None,
    };
    let own: f64 = bench.events.lock().iter().filter_map(cost).sum();
    assert!(own > 0.0 && (total - theirs - own).abs() < 1e-9);
}

#[tokio::test]
async fn a_budget_too_small_for_the_first_request_sends_nothing() {
    let bench = Bench::new();
    let result = go(bench.builder().limits(Limits { max_tokens: Some(100), max_cost: None })).await;
    assert_eq!((result.status, bench.script.seen.lock().len()), (RunStatus::OverBudget, 0));
}

#[tokio::test(start_paused = true)]
async fn a_definitions_max_cost_ends_only_that_delegate() {
    let bench = priced();
    spendthrifts(&bench);
    let result = bench.on("go", [task("custom", "spend")]).run_with("max-cost: $1").await;
    let delegate = &bench.delegates()[0];
    assert_eq!((result.status, delegate.status), (RunStatus::Completed, DelegateStatus::OverBudget));
    assert!(delegate.usage.cost_usd.unwrap() <= 1.0);
}

#[tokio::test]
async fn an_unknown_price_stays_unknown_and_a_cost_limit_on_it_is_refused_up_front() {
    let bench = Bench::new();
    let refused = bench.builder().limits(Limits { max_cost: Some(1.0), max_tokens: None }).build();
    assert!(matches!(refused, Err(SessionError::Model(error)) if error.to_string().contains("price of fake/main")));
    let result = bench.on("go", [task("custom", "job")]).run_with("max-cost: 1").await;
    assert_eq!((result.usage.cost_usd, bench.codes("Task")), (None, vec![Code::Unavailable]));
}

#[tokio::test(start_paused = true)]
async fn what_an_abandoned_reply_streamed_counts_against_the_budget() {
    let bench = Bench::new();
    bench.on("go", vec![say(&"word ".repeat(3_000)).after(FOR_EVER); 20]);
    let session = bench.builder().limits(Limits { max_tokens: Some(60_000), max_cost: None }).build().unwrap();
    for _ in 0..20 {
        go_then(&session, 1, || session.interrupt()).await;
    }
    assert!(bench.requests("go").len() <= 60_000 / 3_750);
}

#[tokio::test]
async fn a_long_request_is_priced_by_its_tier_and_the_providers_own_figure_beats_any_price() {
    let mut bench = priced();
    bench.model.price_tiers = vec![(1000, Price { input: 500.0, output: 1000.0, ..Price::default() })];
    for (input_tokens, billed, dollars) in [(1000, None, 0.101), (1001, None, 0.5105), (1001, Some(0.25), 0.25)] {
        bench.on("go", [Turn { input_tokens: Some(input_tokens), billed, ..say("done") }]);
        assert_eq!(bench.run().await.usage.cost_usd, Some(dollars));
    }
    let unpriced = Bench::new();
    assert_eq!(unpriced.on("go", [Turn { billed: Some(0.5), ..say("done") }]).run().await.usage.cost_usd, Some(0.5));
}

#[tokio::test(start_paused = true)]
async fn failed_attempts_are_paid_for_logged_and_stopped_by_the_limit() {
    let bench = priced();
    bench.on("go", [Turn { failed_attempts: vec![100_000], ..say("done") }]);
    assert_eq!(bench.run().await.usage.tokens.input_tokens, 100_100);
    assert_eq!(
        bench.count(|kind| matches!(kind, EventKind::Retry { usage: Some(usage), .. } if usage.cost_usd == Some(10.0))),
        1
    );

    bench.on("go", [Turn { failed_attempts: vec![2_000; 16], ..say("done") }]);
    let result = go(bench.builder().limits(Limits { max_cost: Some(2.0), max_tokens: None })).await;
    assert!(result.status == RunStatus::OverBudget && result.usage.cost_usd <= Some(2.0), "{result:?}");
}

#[tokio::test]
async fn the_cap_on_a_reply_leaves_room_in_the_window_for_the_input() {
    let mut bench = priced();
    (bench.model.context_window, bench.model.max_output_tokens) = (Some(262_144), Some(262_144));
    go(bench.on("go", [say("done")]).builder().limits(Limits { max_cost: Some(1e6), max_tokens: None })).await;
    assert!((100_000..=131_072).contains(&bench.last("go").max_output_tokens.unwrap()));
}

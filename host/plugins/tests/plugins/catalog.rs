//! What is known of models: prices, and the limits of those that are newer than the catalog.

use std::path::Path;

use remit_protocol::{ModelInfo, Request, Usage};
use serde_json::{Value, json};

use crate::support::*;

fn info(id: &str, mut entry: Value) -> ModelInfo {
    let (provider, name) = id.split_once('/').unwrap();
    entry["api-key-env"] = json!("K");
    entry["base-url"] = json!("http://host.invalid");
    let provider = provider_in(Path::new("/nonexistent"), json!({provider: entry}), &[("K", KEY)], provider);
    provider.model(name).unwrap().info().clone()
}

#[test]
fn prices_follow_the_size_of_the_input_the_date_and_the_life_of_the_cache() {
    let fresh = |input_tokens| Usage { input_tokens, ..Usage::default() };
    let written = Usage { cache_write_tokens: 100_000, ..Usage::default() };
    let mostly_cached = Usage { cache_read_tokens: 100_000, output_tokens: 1000, ..fresh(1000) };
    for (id, entry, usage, dollars) in [
        ("anthropic/claude-haiku-5-5", json!({}), fresh(100_000), 0.01),
        ("anthropic/claude-haiku-5-5", json!({}), fresh(150_000), 0.075),
        ("anthropic/claude-haiku-5-5", json!({}), mostly_cached, 0.008),
        ("openai/gpt-6.2-sol", json!({}), fresh(400_000), 1.6),
        // Twice what it cost until 2027.
        ("gemini/gemini-3.8-flash", json!({}), fresh(100_000), 0.15),
        ("anthropic/claude-sonnet-5-6", json!({}), written, 0.25),
        ("anthropic/claude-sonnet-5-6", json!({"options": {"cache": "1h"}}), written, 0.4),
        ("azure/mine", json!({"models": {"mine": {"like": "gpt-6.2-sol"}}}), fresh(100_000), 0.2),
    ] {
        let cost = info(id, entry).price_at(usage.input()).unwrap().of(&usage);
        assert!((cost - dollars).abs() < 1e-9, "{id}: {cost} for {usage:?}");
    }
}

#[test]
fn a_model_that_is_newer_than_the_catalog_gets_its_familys_limits_and_no_price() {
    for (id, elder) in [
        ("anthropic/claude-sonnet-19-1", "anthropic/claude-sonnet-5-6"),
        ("anthropic/claude-haiku-4-9-20280101", "anthropic/claude-haiku-4-5"),
        ("openrouter/anthropic/claude-opus-5.99", "anthropic/claude-opus-5-6"),
        ("bedrock/global.anthropic.claude-sonnet-5-99", "bedrock/global.anthropic.claude-sonnet-5-5"),
        ("gemini/gemini-3.99-flash-preview", "gemini/gemini-3.8-flash"),
    ] {
        let (new, elder) = (info(id, json!({})), info(elder, json!({})));
        assert!(elder.max_output_tokens.is_some() && new.price.is_none(), "{id}");
        assert_eq!(
            (new.context_window, new.max_output_tokens),
            (elder.context_window, elder.max_output_tokens),
            "{id}"
        );
    }
    for id in ["anthropic/claude-sonnet-1", "anthropic/other-9", "ollama/claude-sonnet-19"] {
        assert_eq!(info(id, json!({})).context_window, None, "{id}");
    }
}

#[tokio::test]
async fn an_arn_is_sent_the_fields_of_the_model_that_it_is_like() {
    let (server, arn) = (Server::start([Response::new(400, "")]).await, "arn:aws:bedrock:eu-west-1:1:profile/abc");
    let entries =
        json!({"bedrock": {"base-url": server.origin, "models": {arn: {"like": "global.anthropic.claude-opus-4-7"}}}});
    let provider = provider_in(Path::new("/nonexistent"), entries, &[("AWS_BEARER_TOKEN_BEDROCK", KEY)], "bedrock");
    let request = Request { thinking: "high".parse().ok(), ..Request::default() };
    provider.model(arn).unwrap().open().complete(&request, &mut |_| {}).await.unwrap_err();

    let sent = &server.received()[0];
    assert_has(&sent.target, "profile%2Fabc/converse-stream");
    assert_eq!(sent.json()["additionalModelRequestFields"]["output_config"]["effort"], "high");
    assert_eq!(sent.json()["inferenceConfig"]["maxTokens"], 128_000);
}

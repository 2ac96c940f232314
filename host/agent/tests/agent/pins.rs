//! A definition's choice of model.

use std::sync::Arc;

use remit_protocol::{Code, ProviderInfo};

use crate::support::*;

/// The model that a delegate pinned to `pin` ran on, or the error that its Task call got.
async fn pinned(pin: &str) -> Result<String, String> {
    let bench = Bench::new();
    let named = |id: &str, vendor: &str, display_name: &str, listed: &[&str]| Fake {
        provider: ProviderInfo { id: id.into(), vendor: Some(vendor.into()), display_name: Some(display_name.into()) },
        listed: listed.iter().map(ToString::to_string).collect(),
        ..bench.provider(id)
    };
    bench.on("go", [task("custom", "job")]).on("job", []);
    let builder = bench
        .builder()
        .provider(Arc::new(named("4f1c", "acme", "Acme Cloud", &["big-sonnet-4", "big-opus-4", "big-opus-5", "twin"])))
        .provider(Arc::new(named("other", "other", "Other", &["twin"])))
        .provider(Arc::new(Fake {
            has_key: false,
            ..named("keyless", "keyless", "Keyless", &["tiny-sonnet", "haiku"])
        }))
        .alias("cheap", "acme/small");
    go(builder.definition("custom", definition(&format!("model: {pin}")))).await;
    let ran_on = bench.requests("job").pop().map(|request| request.model);
    ran_on.ok_or_else(|| bench.last("go").results().remove(0))
}

#[tokio::test]
async fn a_pin_matches_a_providers_id_vendor_or_display_name() {
    for provider in ["4f1c", "ACME", "acme cloud"] {
        assert_eq!(pinned(&format!("{provider}/org/model")).await.unwrap(), "4f1c/org/model");
    }
}

#[tokio::test]
async fn inherit_an_alias_and_a_bare_name_with_one_usable_match_all_resolve() {
    for (pin, model) in [
        ("inherit", "fake/main"),
        ("cheap", "4f1c/small"),
        ("sonnet", "4f1c/big-sonnet-4"),
        ("Big Opus 5", "4f1c/big-opus-5"),
    ] {
        assert_eq!(pinned(pin).await.unwrap(), model);
    }
}

#[tokio::test]
async fn an_unresolvable_pin_fails_the_task_by_name_and_no_model_is_asked() {
    for (pin, cause) in [
        ("keyless/x", "no key"),
        ("nobody/x", "no provider"),
        ("haiku", "no provider with a key"),
        ("big-sonnet", "no provider with a key"),
        ("opus", "2 models"),
        ("twin", "2 models"),
    ] {
        let error = pinned(pin).await.unwrap_err();
        assert_has(&error, &format!("`{pin}`"));
        assert_has(&error, cause);
    }
}

#[tokio::test]
async fn at_most_eight_distinct_providers_are_pinned() {
    let bench = Bench::new();
    let mut builder = bench.builder();
    for number in 0..9 {
        builder = builder.provider(Arc::new(bench.provider(&format!("p{number}"))));
        builder = builder.definition(format!("a{number}"), definition(&format!("model: p{number}/m")));
    }
    bench.on("go", [task("a7", "job"), task("a8", "job"), task("again", "job")]).on("job", []);
    go(builder.definition("again", definition("model: p0/other"))).await;
    assert_eq!(bench.codes("Task"), [Code::Ok, Code::Unavailable, Code::Ok]);
}

//! Well-known providers and models, and mistakes in the config.

use std::path::Path;

use remit_plugins::{default_aliases, default_model, key_variables};
use serde_json::{Value, json};

use crate::support::*;

const NOWHERE: &str = "/nonexistent";

#[test]
fn each_well_known_key_alone_gives_a_model_with_a_window_and_a_price() {
    for name in key_variables().into_iter().chain(["ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"]) {
        let variables = [(name, KEY)];
        let aliases = default_aliases(&environment(&variables));
        for id in [default_model(&environment(&variables)).unwrap()].into_iter().chain(aliases.into_values()) {
            let (provider, model) = id.split_once('/').unwrap();
            let model = provider_in(Path::new(NOWHERE), json!({}), &variables, provider).model(model).unwrap();
            assert!(model.info().context_window.is_some() && model.info().price.is_some(), "{:?}", model.info());
        }
    }
    assert_eq!((key_variables().len(), default_model(&environment(&[]))), (9, None));
}

#[tokio::test]
async fn each_preset_speaks_its_vendors_api_with_its_vendors_header() {
    let chat = "/chat/completions";
    for (id, variable, path, header) in [
        ("anthropic", "ANTHROPIC_API_KEY", "/messages", "x-api-key"),
        ("openai", "OPENAI_API_KEY", "/responses", "authorization"),
        ("gemini", "GEMINI_API_KEY", "/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK", "/model/m/converse-stream", "authorization"),
        ("azure", "AZURE_OPENAI_API_KEY", "/responses", "api-key"),
        ("OpenRouter", "OPENROUTER_API_KEY", chat, "authorization"),
        ("groq", "GROQ_API_KEY", chat, "authorization"),
        ("deepseek", "DEEPSEEK_API_KEY", chat, "authorization"),
        ("mistral", "MISTRAL_API_KEY", chat, "authorization"),
        ("xai", "XAI_API_KEY", "/responses", "authorization"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "/messages", "authorization"),
        ("gemini", "GOOGLE_API_KEY", "/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
        ("azure", "AZURE_OPENAI_AD_TOKEN", "/responses", "authorization"),
        ("cerebras", "CEREBRAS_API_KEY", chat, "authorization"),
        ("cloudflare", "CLOUDFLARE_API_KEY", chat, "authorization"),
        ("fireworks", "FIREWORKS_API_KEY", chat, "authorization"),
        ("huggingface", "HF_TOKEN", chat, "authorization"),
        ("minimax", "MINIMAX_API_KEY", "/messages", "x-api-key"),
        ("moonshot", "MOONSHOT_API_KEY", chat, "authorization"),
        ("together", "TOGETHER_API_KEY", chat, "authorization"),
        ("vercel", "AI_GATEWAY_API_KEY", "/messages", "x-api-key"),
        ("zai", "ZAI_API_KEY", chat, "authorization"),
        ("ollama", "", chat, ""),
        ("llama.cpp", "", chat, ""),
    ] {
        let server = Server::start([Response::new(400, "")]).await;
        let provider =
            provider_in(Path::new(NOWHERE), json!({id: {"base-url": server.origin}}), &[(variable, KEY)], id);
        ask(&mut *provider.model("m").unwrap().open(), "hi").await.unwrap_err();
        let request = &server.received()[0];
        let keyed = request.headers.iter().filter(|(_, value)| value.contains(KEY)).map(|(name, _)| &**name);
        assert_eq!((&*request.target, &*keyed.collect::<String>()), (path, header), "{id}");
    }
}

#[tokio::test]
async fn an_address_is_taken_from_the_vendors_variable_in_each_form_that_people_give() {
    let responses = "/openai/v1/responses";
    for (id, key, variable, path, expected) in [
        ("azure", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "/", responses),
        ("azure", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "/openai", responses),
        ("azure", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "/openai/v1/responses", responses),
        ("azure", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "/openai/responses?api-version=1", responses),
        ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/gateway/", "/gateway/v1/messages"),
        ("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "", "/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("ollama", "", "OLLAMA_HOST", "", "/v1/chat/completions"),
    ] {
        let server = Server::start([Response::new(400, "")]).await;
        let address = format!("{}{path}", &server.origin[if id == "ollama" { "http://".len() } else { 0 }..]);
        let provider = provider_in(Path::new(NOWHERE), json!({}), &[(key, KEY), (variable, &address)], id);
        ask(&mut *provider.model("m").unwrap().open(), "hi").await.unwrap_err();
        assert_eq!(server.received()[0].target, expected, "{address}");
    }
}

#[tokio::test]
async fn headers_from_the_vendors_variable_are_sent_and_betas_are_joined() {
    let server = Server::start([Response::new(400, "")]).await;
    let headers = "X-Team: a\r\nX-Own: theirs\nAnthropic-Beta: mine";
    let entries = json!({"anthropic": {"base-url": server.origin, "headers": {"x-own": "ours"}}});
    let variables = [("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_CUSTOM_HEADERS", headers)];
    let provider = provider_in(Path::new(NOWHERE), entries, &variables, "anthropic");
    ask(&mut *provider.model("claude-sonnet-5-6").unwrap().open(), "hi").await.unwrap_err();
    let sent = ["x-team", "x-own", "anthropic-beta"].map(|name| server.received()[0].headers[name].clone());
    assert_eq!(sent, ["a", "ours", "thinking-binding-controls-2026-08-01,mine"]);
}

#[test]
fn a_preset_without_its_key_or_address_says_what_to_set() {
    let refusal = |id, variables| provider_in(Path::new(NOWHERE), json!({}), variables, id).model("m").err().unwrap();
    assert_has(refusal("anthropic", &[]), "set ANTHROPIC_API_KEY");
    assert_has(refusal("bedrock", &[]), "AWS_ACCESS_KEY_ID");
    assert_has(refusal("bedrock", &[("AWS_REGION", "evil.example/")]), "may hold only letters");
    assert_has(refusal("vertex", &[]), "set GOOGLE_CLOUD_PROJECT");
    assert_has(refusal("azure", &[("AZURE_OPENAI_API_KEY", KEY)]), "set AZURE_OPENAI_ENDPOINT");

    let local = json!({"openai": {"adapter": "openai-chat", "base-url": "http://host.invalid"}});
    assert!(provider_in(Path::new(NOWHERE), local, &[], "openai").model("m").is_ok());
}

#[test]
fn the_users_figures_replace_the_catalogs_one_by_one() {
    let info = |models: Value| {
        let entries = json!({"anthropic": {"models": models}});
        let provider = provider_in(Path::new(NOWHERE), entries, &[("ANTHROPIC_API_KEY", KEY)], "anthropic");
        provider.model("claude-sonnet-5-5").unwrap().info().clone()
    };
    let (known, given) = (info(json!({})), info(json!({"claude-sonnet-5-5": {"context-window": 1234}})));
    assert!(known.context_window > Some(100_000));
    assert_eq!((given.context_window, given.price), (Some(1234), known.price));
}

#[tokio::test]
async fn a_thinking_level_goes_to_the_nearest_that_the_model_has() {
    let server = Server::start([says("ok")]).await;
    for (levels, wanted, sent) in [
        (json!(["low", "high"]), "max", json!("high")),
        (json!(["low", "high"]), "medium", json!("low")),
        (json!(["low", "high"]), "off", json!("low")),
        (json!(["off", "high"]), "minimal", json!("high")),
        (json!([]), "high", Value::Null),
    ] {
        let mut channel = channel(&server, json!({"models": {"m": {"thinking-levels": levels}}}));
        let request = remit_protocol::Request { thinking: wanted.parse().ok(), ..Default::default() };
        channel.complete(&request, &mut |_| {}).await.unwrap();
        assert_eq!(server.received().pop().unwrap().json()["reasoning_effort"], sent, "{wanted} of {levels}");
    }
}

#[tokio::test]
async fn a_model_that_takes_no_images_is_sent_a_note_in_place_of_each() {
    let (server, sample) = (Server::start([says("ok")]).await, remit_plugins::samples(&model("m")).swap_remove(2));
    for (models, images, notes) in [(json!({}), 0, 3), (json!({"openai/gpt-oss-120b": {"images": true}}), 3, 0)] {
        let entries = json!({"groq": {"base-url": server.origin, "models": models}});
        let provider = provider_in(Path::new(NOWHERE), entries, &[("GROQ_API_KEY", KEY)], "groq");
        provider
            .model("openai/gpt-oss-120b")
            .unwrap()
            .open()
            .complete(&sample.request(None), &mut |_| {})
            .await
            .unwrap();
        let body = server.received().pop().unwrap().json().to_string();
        assert_eq!((body.matches("iVBORw0").count(), body.matches("cannot see").count()), (images, notes));
    }
}

#[test]
fn a_wrong_entry_is_named_with_its_remedy() {
    for (settings, remedy) in [
        (json!({"adapter": null}), "adapter is missing"),
        (json!({"adapter": "claude"}), "remit provider add"),
        (json!({"base-url": null}), "base-url is missing"),
        (json!({"base-url": "host:8080"}), "not an http://"),
        (json!({"base-url": "http://user:secret@host.invalid"}), "cannot hold a user"),
        (json!({"api-key-env": "A", "api-key-file": "b"}), "only one of"),
        (json!({"idle-timeout": -1}), "idle-timeout must be"),
        (json!({"sha256": "00"}), "the path of a .wasm"),
        (json!({"headers": {"a b": "c"}}), "`a b` is not valid"),
        (json!({"models": {"m": {"price": {"input": -1, "output": 1}}}}), "price of m"),
    ] {
        let mut entry = json!({"adapter": "openai-chat", "base-url": "http://host.invalid"});
        entry.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let error =
            runtime().provider("mine", &serde_json::from_value(entry).unwrap(), None).err().unwrap().to_string();
        assert!(
            error.starts_with("providers.mine: ") && error.contains(remedy) && !error.contains("secret"),
            "{error}"
        );
    }
}

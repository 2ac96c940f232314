//! What each API is sent.

use remit_plugins::{BUNDLED_ADAPTERS, Sample, samples};
use remit_protocol::{Message, ModelInfo, Part, Request, ToolCall};
use serde_json::{Value, json};

use crate::replies::{frame, reply};
use crate::support::*;

async fn encode(adapter: &'static str, model: &ModelInfo, options: &Value, request: &Request<'_>) -> String {
    let encoded = bundled(adapter).await.encode(model, &options.to_string(), request).await.unwrap();
    String::from_utf8(encoded.body.into()).unwrap()
}

fn parse(body: String) -> Value {
    serde_json::from_str(&body).unwrap()
}

/// Byte for byte, but for the cache breakpoints, which move and are not content.
#[tokio::test]
async fn each_request_of_a_long_run_begins_with_the_one_before() {
    let dialects =
        ["openai", "openrouter", "deepseek", "mistral"].map(|name| ("openai-chat", json!({"dialect": name})));
    for (adapter, options) in BUNDLED_ADAPTERS.map(|name| (name, json!({}))).into_iter().chain(dialects) {
        let model = model(if adapter == "gemini" { "gemini-3-pro" } else { "claude-sonnet-4-5" });
        let signed = bundled(adapter).await.replay(200, [&reply(adapter)[..]]).await.parts;
        let round = Sample::continuing(&model, signed).messages;
        let mut sample = samples(&model).swap_remove(3);
        let answer = Message::Assistant { origin: model.id(), parts: vec![Part::text("Done.")] };
        let prompted = [&[answer][..], &round].concat();
        let mut previous = String::new();
        for index in 0..40 {
            sample.messages.extend_from_slice(if index % 7 == 0 { &prompted } else { &round[1..] });
            let body = encode(adapter, &model, &options, &sample.request("high".parse().ok())).await;
            let markers = [r#","cache_control":{"type":"ephemeral"}"#, r#",{"cachePoint":{"type":"default"}}"#];
            assert!(markers.iter().all(|marker| body.matches(marker).count() <= 4));
            let body = body.replace(markers[0], "").replace(markers[1], "");
            assert!(body.starts_with(&previous), "{adapter} {options}, round {index}:\n{previous}\n{body}");
            previous = body.strip_suffix("]}").unwrap().into();
        }
    }
}

#[tokio::test]
async fn claude_is_told_to_cache_the_system_prompt_and_the_last_two_user_turns() {
    let model = model("claude-sonnet-4-5");
    let sample = Sample::rounds(&model, 5);
    for (adapter, options, marker, count) in [
        ("anthropic", json!({}), "cache_control", 3),
        ("anthropic", json!({"cache": "1h"}), r#""ttl":"1h""#, 3),
        ("anthropic", json!({"cache": "none"}), "cache_control", 0),
        ("bedrock", json!({}), "cachePoint", 3),
        ("openai-chat", json!({"dialect": "openrouter"}), "cache_control", 3),
        ("openai-chat", json!({}), "cache_control", 0),
    ] {
        let body = encode(adapter, &model, &options, &sample.request(None)).await;
        assert_eq!(body.matches(marker).count(), count, "{adapter} {options}");
        assert!(count == 0 || body.rfind(marker) > body.find("mark-round-4"));
    }
}

#[tokio::test]
async fn thinking_is_asked_for_in_each_models_own_terms() {
    let (gemini, bedrock) = ("/generationConfig/thinkingConfig", "/additionalModelRequestFields");
    for (adapter, name, level, place, expected) in [
        ("anthropic", "claude-sonnet-4-5", "low", "/thinking", json!({"type": "enabled", "budget_tokens": 2048})),
        ("anthropic", "claude-sonnet-4-5", "off", "/thinking", json!({"type": "disabled"})),
        ("anthropic", "claude-opus-4-7", "xhigh", "/output_config", json!({"effort": "xhigh"})),
        ("anthropic", "claude-opus-4-6", "minimal", "/output_config", json!({"effort": "low"})),
        ("anthropic", "claude-3-5-haiku", "high", "/thinking", Value::Null),
        ("openai-responses", "gpt-5", "high", "/reasoning", json!({"effort": "high", "summary": "auto"})),
        ("openai-responses", "gpt-4.1", "high", "/reasoning", Value::Null),
        ("openai-chat", "qwen3", "max", "/reasoning_effort", json!("high")),
        ("gemini", "gemini-2.5-flash", "off", gemini, json!({"includeThoughts": false, "thinkingBudget": 0})),
        ("gemini", "gemini-2.5-pro", "off", gemini, json!({"includeThoughts": false, "thinkingBudget": 128})),
        ("gemini", "gemini-3-pro", "medium", gemini, json!({"includeThoughts": true, "thinkingLevel": "HIGH"})),
        ("bedrock", "openai.gpt-oss-120b", "max", bedrock, json!({"reasoning_effort": "high"})),
        ("bedrock", "us.anthropic.claude-opus-4-7", "off", bedrock, json!({"thinking": {"type": "disabled"}})),
        ("bedrock", "global.openai.gpt-6.2-sol", "minimal", bedrock, json!({"reasoning": {"effort": "low"}})),
        ("bedrock", "us.moonshotai.kimi-k3.1", "high", bedrock, json!({"reasoning_effort": "high"})),
        ("anthropic", "claude-opus-4-7", "low", "/thinking", json!({"type": "adaptive", "display": "summarized"})),
        ("anthropic", "claude-opus-4-7", "unset", "/thinking", Value::Null),
        (
            "anthropic",
            "claude-opus-5-6",
            "unset",
            "/thinking/block_binding/prefix_mismatch_behavior",
            json!("drop_block"),
        ),
        ("anthropic", "claude-poem-9", "max", "/max_tokens", json!(64_000)),
    ] {
        let request = Request { messages: &[user("hi")], thinking: level.parse().ok(), ..Request::default() };
        let body = parse(encode(adapter, &model(name), &json!({}), &request).await);
        assert_eq!(body.pointer(place).unwrap_or_default(), &expected, "{name} at {level}");
    }
}

#[tokio::test]
async fn another_models_ids_are_fitted_to_each_apis_rule_and_still_pair_up() {
    let sample = samples(&model("m")).swap_remove(3);
    let chat = ["/messages/2/tool_calls/0/id", "/messages/3/tool_call_id"];
    for (adapter, options, places, longest) in [
        ("openai-chat", json!({}), chat, 40),
        ("openai-chat", json!({"dialect": "mistral"}), chat, 9),
        ("openai-responses", json!({}), ["/input/1/call_id", "/input/2/call_id"], 64),
        ("anthropic", json!({}), ["/messages/1/content/0/id", "/messages/2/content/0/tool_use_id"], 64),
        (
            "bedrock",
            json!({}),
            ["/messages/1/content/0/toolUse/toolUseId", "/messages/2/content/0/toolResult/toolUseId"],
            64,
        ),
    ] {
        let body = parse(encode(adapter, &model("m"), &options, &sample.request(None)).await);
        let [call, result] = places.map(|place| body.pointer(place).and_then(Value::as_str).unwrap());
        assert!(
            call == result && call.len() <= longest && call.chars().all(char::is_alphanumeric),
            "{adapter}: {body}"
        );
    }
    assert_has(
        encode("gemini", &model("gemini-3-pro"), &json!({}), &sample.request(None)).await,
        "skip_thought_signature",
    );
}

#[tokio::test]
async fn pictures_reach_every_api_from_the_user_and_from_tools() {
    let sample = samples(&model("m")).swap_remove(2);
    for adapter in BUNDLED_ADAPTERS {
        assert_eq!(encode(adapter, &model("m"), &json!({}), &sample.request(None)).await.matches("iVBORw0").count(), 3);
    }
}

#[tokio::test]
async fn blank_and_aborted_turns_never_reach_an_api() {
    let said = |parts| Message::Assistant { origin: "test/m".into(), parts };
    let thought = Part::Reasoning { text: "unsigned".into(), opaque: None };
    let call = Part::ToolCall(ToolCall::new("c", "Read", ""));
    let result = Message::ToolResult { call_id: "c".into(), name: "Read".into(), content: vec![], is_error: false };
    let messages = [user("a"), said(vec![thought]), user(" "), user("b"), said(vec![Part::text("\n"), call]), result];
    let request = Request { messages: &messages, ..Request::default() };
    let body = parse(encode("anthropic", &model("m"), &json!({"cache": "none"}), &request).await);
    let expected = json!([
        {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "Read", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "(no output)"}]},
    ]);
    assert_eq!(body["messages"], expected);
}

#[tokio::test]
async fn every_character_survives_encoding_wherever_it_stands() {
    let characters = (0..=0x80).filter_map(char::from_u32).chain(['\u{2028}', '🦀']);
    let text: String = characters.enumerate().map(|(index, one)| format!("{}{one}", "a".repeat(index % 37))).collect();
    for length in (0..40).chain([text.len()]) {
        let system = format!("x{}", &text[text.ceil_char_boundary(text.len() - length)..]);
        let request = Request { system: &system, ..Request::default() };
        assert_eq!(parse(encode("openai-responses", &model("m"), &json!({}), &request).await)["instructions"], system);
    }
}

#[tokio::test]
async fn extra_options_add_replace_and_remove_fields_and_unknown_ones_are_refused() {
    let options = json!({"extra": {"temperature": 0.5, "model": "other", "stream_options": null}});
    let body = encode("openai-chat", &model("m"), &options, &Request::default()).await;
    assert!(body.starts_with(r#"{"model":"other","temperature":0.5,"stream":true,"messages""#), "{body}");
    let error = bundled("gemini").await.encode(&model("m"), r#"{"temperature":1}"#, &Request::default()).await;
    assert_has(error.unwrap_err(), "unknown field `temperature`, expected `extra`");
}

/// The request that follows a reply whose body is `reply`.
async fn after(adapter: &'static str, options: Value, reply: &[u8]) -> Value {
    let parts = bundled(adapter).await.replay(200, [reply]).await.parts;
    parse(encode(adapter, &model("m"), &options, &Sample::continuing(&model("m"), parts).request(None)).await)
}

#[tokio::test]
async fn reasoning_goes_back_in_the_form_that_it_came_in() {
    let chunks =
        json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Hi"}]);
    for (dialect, mut said) in [
        ("generic", json!({"reasoning": "Hm.", "content": "Hi"})),
        ("generic", json!({"reasoning_content": "Hm.", "content": "Hi"})),
        ("mistral", json!({"content": chunks})),
    ] {
        let reply = sse([delta(said.clone())]) + "data: [DONE]\n\n";
        said["role"] = json!("assistant");
        assert_eq!(after("openai-chat", json!({"dialect": dialect}), reply.as_bytes()).await["messages"][2], said);
    }
}

#[tokio::test]
async fn reasoning_that_is_encrypted_only_at_the_end_goes_back_in_its_place() {
    let done = |index: u8, item| json!({"type": "response.output_item.done", "output_index": index, "item": item});
    let thought = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "late"});
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "c", "name": "Read", "arguments": "{}"});
    for (output, expected) in [(json!([thought, call]), ["rs_1", "fc_1"]), (json!([]), ["", ""])] {
        let completed = json!({"type": "response.completed", "response": {"output": output}});
        let reply = sse([done(0, json!({"type": "reasoning", "id": "rs_1"})), done(1, call.clone()), completed]);
        let body = after("openai-responses", json!({}), reply.as_bytes()).await;
        assert_eq!([1, 2].map(|index| body["input"][index]["id"].as_str().unwrap_or_default()), expected, "{body}");
    }
}

#[tokio::test]
async fn the_pieces_of_one_encrypted_block_go_back_as_one() {
    let piece = |data| frame("contentBlockDelta", json!({"delta": {"reasoningContent": {"redactedContent": data}}}));
    let text = frame("contentBlockDelta", json!({"delta": {"text": "Hi"}}));
    let stops = [frame("contentBlockStop", json!({})), text, frame("messageStop", json!({}))].concat();
    let body = after("bedrock", json!({}), &[piece("YQ=="), piece("Yg=="), stops].concat()).await;
    assert_eq!(
        body["messages"][1]["content"],
        json!([{"reasoningContent": {"redactedContent": "YWI="}}, {"text": "Hi"}])
    );
}

//! One reply in each API, with signed reasoning, text and a call: decoded, and then sent back.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use remit_plugins::{BUNDLED_ADAPTERS, Sample};
use remit_protocol::{ErrorKind, Part, Stop, Usage};
use serde_json::{Value, json};

use crate::support::*;

const SIGNATURE: &str = "c2ln+/bmF0dXJl==";
const TEXT: &str = "Voilà 🦀";
const ARGUMENTS: [&str; 2] = [r#"{"path":"#, r#""é"}"#];

pub fn reply(adapter: &str) -> Vec<u8> {
    match adapter {
        "openai-chat" => chat().into(),
        "openai-responses" => responses().into(),
        "anthropic" => anthropic().into(),
        "gemini" => gemini().replace('\n', "\r\n").into(),
        _ => bedrock(),
    }
}

fn chat() -> String {
    let detail = json!({"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": SIGNATURE});
    let call = |more: Value| delta(json!({"tool_calls": [more]}));
    sse([
        delta(json!({"reasoning_details": [detail]})),
        delta(json!({"content": TEXT})),
        call(json!({"index": 0, "id": "call_1", "function": {"name": "Read", "arguments": ARGUMENTS[0]}})),
        call(json!({"index": 0, "function": {"arguments": ARGUMENTS[1]}})),
        json!({"usage": {"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}}}),
    ]) + "data: [DONE]\n\n"
}

fn responses() -> String {
    let done = |index: u8, item| json!({"type": "response.output_item.done", "output_index": index, "item": item});
    let usage = json!({"input_tokens": 30, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 20}});
    let arguments = ARGUMENTS.concat();
    sse([
        json!({"type": "response.reasoning_summary_text.delta", "output_index": 0, "delta": "Hm."}),
        done(0, json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE})),
        json!({"type": "response.output_text.delta", "output_index": 1, "delta": TEXT}),
        done(1, json!({"type": "message", "id": "msg_1", "phase": "commentary"})),
        done(
            2,
            json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "Read", "arguments": arguments}),
        ),
        json!({"type": "response.completed", "response": {"usage": usage}}),
    ])
}

fn anthropic() -> String {
    let start = |index: u8, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let more = |index: u8, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let stop = |index: u8| json!({"type": "content_block_stop", "index": index});
    sse([
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 10, "cache_read_input_tokens": 20}}}),
        start(0, json!({"type": "thinking", "thinking": "Hm."})),
        more(0, json!({"signature": SIGNATURE})),
        stop(0),
        more(1, json!({"text": TEXT})),
        start(2, json!({"type": "tool_use", "id": "call_1", "name": "Read", "input": {}})),
        more(2, json!({"partial_json": ARGUMENTS[0]})),
        more(2, json!({"partial_json": ARGUMENTS[1]})),
        stop(2),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ])
}

fn gemini() -> String {
    let part = |part| json!({"candidates": [{"content": {"parts": [part]}}]});
    let usage = json!({"promptTokenCount": 30, "cachedContentTokenCount": 20, "candidatesTokenCount": 3, "thoughtsTokenCount": 2});
    sse([
        part(json!({"text": "Hm.", "thought": true})),
        part(json!({"text": TEXT})),
        part(
            json!({"functionCall": {"id": "call_1", "name": "Read", "args": {"path": "é"}}, "thoughtSignature": SIGNATURE}),
        ),
        json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}),
    ])
}

fn bedrock() -> Vec<u8> {
    let more = |index: u8, delta| frame("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}));
    let stop = |index: u8| frame("contentBlockStop", json!({"contentBlockIndex": index}));
    let start = json!({"contentBlockIndex": 2, "start": {"toolUse": {"toolUseId": "call_1", "name": "Read"}}});
    [
        more(0, json!({"reasoningContent": {"text": "Hm."}})),
        more(0, json!({"reasoningContent": {"signature": SIGNATURE}})),
        stop(0),
        more(1, json!({"text": TEXT})),
        frame("contentBlockStart", start),
        more(2, json!({"toolUse": {"input": ARGUMENTS.concat()}})),
        stop(2),
        frame("messageStop", json!({"stopReason": "tool_use"})),
        frame("metadata", json!({"usage": {"inputTokens": 10, "cacheReadInputTokens": 20, "outputTokens": 5}})),
    ]
    .concat()
}

/// One frame of an AWS event stream.
pub fn frame(kind: &str, payload: Value) -> Vec<u8> {
    let sealed = |bytes: Vec<u8>| {
        let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
        let crc = !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift));
        [bytes, crc.to_be_bytes().into()].concat()
    };
    let (header, payload) =
        ([b"\x0b:event-type\x07\0", &[kind.len() as u8][..], kind.as_bytes()].concat(), payload.to_string());
    let lengths = [16 + header.len() + payload.len(), header.len()].map(|length| (length as u32).to_be_bytes());
    sealed([sealed(lengths.concat()), header, payload.into()].concat())
}

#[tokio::test]
async fn every_api_decodes_to_the_same_reply() {
    for name in BUNDLED_ADAPTERS {
        let decoded = bundled(name).await.replay(200, [&reply(name)[..]]).await;
        let usage = Usage { input_tokens: 10, cache_read_tokens: 20, cache_write_tokens: 0, output_tokens: 5 };
        assert_eq!((decoded.outcome, decoded.usage), (Ok(Stop::ToolUse), Some(usage)), "{name}");
        assert!(matches!(&decoded.parts[0], Part::Reasoning { text, .. } if text == "Hm."), "{name}");
        let calls: Vec<_> = Part::calls(&decoded.parts).map(|call| [&*call.id, &call.name, &call.arguments]).collect();
        assert_eq!(
            (&*Part::joined(&decoded.parts), calls),
            (TEXT, vec![["call_1", "Read", &ARGUMENTS.concat()]]),
            "{name}"
        );
    }
}

#[tokio::test]
async fn every_bundled_adapter_passes_the_conformance_suite() {
    for name in BUNDLED_ADAPTERS {
        let adapter = bundled(name).await;
        let mut findings = adapter.check(&model("claude-sonnet-4-5"), "{}").await;
        findings.extend(adapter.check_recording(&model("m"), "{}", "a reply", &reply(name)).await);
        assert!(findings.iter().all(|finding| finding.fault.is_none()), "{name}: {findings:#?}");
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_anywhere_is_either_whole_or_an_error_without_calls() {
    for name in BUNDLED_ADAPTERS {
        let (adapter, body) = (bundled(name).await, reply(name));
        let whole = adapter.replay(200, [&body[..]]).await;
        for cut in (0..body.len()).step_by(3) {
            let decoded = adapter.replay(200, [&body[..cut]]).await;
            match decoded.outcome {
                Ok(_) => assert_eq!(decoded.parts, whole.parts, "{name} cut at {cut}"),
                Err(error) => assert!(error.kind == ErrorKind::Network && Part::calls(&decoded.parts).count() == 0),
            }
        }
    }
}

#[test]
fn no_split_changes_a_reply_and_no_damage_crashes_an_adapter() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for name in BUNDLED_ADAPTERS {
        let (adapter, body) = (runtime.block_on(bundled(name)), reply(name));
        let whole = runtime.block_on(adapter.replay(200, [&body[..]]));
        let changes = prop::collection::vec((0..body.len(), prop::sample::select(&b"\"{}[]0-,:n \n\xff"[..])), 1..6);
        let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(100) };
        let result = TestRunner::new(config).run(&changes, |changes| {
            let mut cuts: Vec<_> = changes.iter().map(|(at, _)| *at).chain([0, body.len()]).collect();
            cuts.sort();
            let chunks = cuts.windows(2).map(|pair| &body[pair[0]..pair[1]]);
            prop_assert_eq!(&runtime.block_on(adapter.replay(200, chunks)), &whole);

            let mut damaged = body.clone();
            changes.iter().for_each(|(at, byte)| damaged[*at] = *byte);
            let outcome = runtime.block_on(adapter.replay(200, [&damaged[..]])).outcome;
            prop_assert!(!outcome.is_err_and(|error| error.kind == ErrorKind::Adapter));
            Ok(())
        });
        result.unwrap_or_else(|failure| panic!("{name}: {failure}"));
    }
}

#[tokio::test]
async fn a_conversation_can_move_between_any_two_apis_and_signatures_go_only_home() {
    for from in BUNDLED_ADAPTERS {
        let parts = bundled(from).await.replay(200, [&reply(from)[..]]).await.parts;
        let sample = Sample::continuing(&model("first"), parts);
        for (to, name) in BUNDLED_ADAPTERS.into_iter().flat_map(|to| [(to, "first"), (to, "second")]) {
            let request = bundled(to).await.encode(&model(name), "{}", &sample.request(None)).await.unwrap();
            let body = serde_json::from_slice::<Value>(&request.body).unwrap().to_string();
            assert_eq!(body.contains(SIGNATURE), from == to && name == "first", "{from} to {to}/{name}: {body}");
            assert!(
                body.contains(TEXT) && body.contains("done") && (name == "first" || !body.contains("Hm.")),
                "{body}"
            );
        }
    }
}

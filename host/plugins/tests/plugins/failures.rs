//! How the services' errors and stops are read.

use remit_protocol::{ErrorKind, Part, Progress, Stop};
use serde_json::{Value, json};

use crate::support::*;

async fn outcome(adapter: &'static str, status: u16, body: String) -> Result<Stop, ErrorKind> {
    bundled(adapter).await.replay(status, [body.as_bytes()]).await.outcome.map_err(|error| error.kind)
}

#[tokio::test]
async fn each_services_words_for_an_overflow_are_known() {
    for words in [
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "Your request exceeded model token limit: 8",
        "invalid params, context window exceeds limit",
        "Range of input length should be [1, 8]",
        "tokens to keep from the initial prompt is greater than the context length",
        "Input length 9 exceeds the maximum allowed input length of 8 tokens.",
    ] {
        let body = json!({"error": {"message": words}}).to_string();
        assert_eq!(outcome("openai-chat", 400, body).await, Err(ErrorKind::ContextOverflow), "{words}");
    }
}

#[tokio::test]
async fn a_request_that_breaks_a_policy_is_refused_in_a_stream_or_by_any_status() {
    for code in ["misalignment_policy_violation", "bio_policy"] {
        let error = json!({"code": code, "message": "Blocked."});
        let failed = sse([json!({"type": "response.failed", "response": {"error": error}})]);
        let body = json!({"error": error}).to_string();
        for (status, body) in [(200, failed), (403, body.clone()), (400, body)] {
            assert_eq!(outcome("openai-responses", status, body).await, Err(ErrorKind::Refused), "{code} {status}");
        }
    }
}

#[tokio::test]
async fn odd_endings_are_not_taken_for_whole_answers() {
    let chat = |reason| sse([json!({"choices": [{"delta": {"content": "a"}, "finish_reason": reason}]})]);
    assert_eq!(outcome("openai-chat", 200, chat("network_error")).await, Err(ErrorKind::Server));
    assert_eq!(outcome("openai-chat", 200, chat("model_context_window_exceeded")).await, Ok(Stop::Length));
    let gemini = sse([json!({"candidates": [{"finishReason": "CONTINUATION"}]})]);
    assert_eq!(outcome("gemini", 200, gemini).await, Ok(Stop::Length));
    let malformed = json!({"error": {"code": "tool_use_failed", "message": "Failed to call a function."}});
    assert_eq!(outcome("openai-chat", 400, malformed.to_string()).await, Err(ErrorKind::Server));
}

#[tokio::test]
async fn claude_says_why_it_refused() {
    let delta = json!({"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": "Because."}});
    let body = sse([json!({"type": "message_delta", "delta": delta})]);
    let decoded = bundled("anthropic").await.replay(200, [body.as_bytes()]).await;
    assert_eq!((decoded.outcome, Part::joined(&decoded.parts).trim()), (Ok(Stop::Refusal), "Because."));
}

#[tokio::test]
async fn the_providers_own_figure_is_passed_on_if_it_is_in_dollars() {
    let upstream = json!({"upstream_inference_cost": 2.0});
    for (mut usage, expected) in [
        (json!({"cost": 0.25, "is_byok": false, "cost_details": upstream}), Some(0.25)),
        (json!({"cost": 0.25, "is_byok": true, "cost_details": upstream}), Some(2.25)),
        (json!({"cost_in_usd_ticks": 5_000_000_000_u64}), Some(0.5)),
        (json!({"cost": 17}), None),
        (json!({"cost": -1, "is_byok": false}), None),
    ] {
        usage["completion_tokens"] = Value::from(1);
        let server =
            Server::start([Response::ok(sse([json!({"usage": usage})]) + "data: [DONE]\n\n"), says("ok")]).await;
        let (mut channel, mut billed) = (channel(&server, json!({})), Vec::new());
        for _ in 0..2 {
            let note =
                |progress: Progress| billed.extend(if let Progress::Billed(usd) = progress { Some(usd) } else { None });
            converse(&mut *channel, "hi", note).await.unwrap();
        }
        assert_eq!(billed, Vec::from_iter(expected), "{usage}");
    }
}

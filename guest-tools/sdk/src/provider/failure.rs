//! Classifying errors. Statuses mislead (a bad key is 400 on some services, an oversized prompt 429), so words go first.

use serde_json::Value;

use super::{Failure, FailureKind};

/// Fragments of messages and codes, in lower case. The first class with a match wins.
const WORDINGS: &[(FailureKind, &[&str])] = &[
    (
        FailureKind::ContextOverflow,
        &[
            "context length exceeded",
            "context window exceed",
            "context_length_exceeded",
            "context_window_exceeded",
            "exceed context limit",
            "exceed_context_size",
            "exceeded model token limit",
            "exceeds the available context size",
            "exceeds the context window",
            "exceeds the maximum number of tokens",
            "greater than the context length",
            "input is too long",
            "input tokens exceeded",
            "longer than the model's context length",
            "maximum allowed input length",
            "maximum context length",
            "maximum prompt length",
            "model_max_prompt_tokens_exceeded",
            "prompt exceeds max length",
            "prompt is too long",
            "prompt too long",
            "range of input length should be",
            "reduce the length of the messages",
            "request too large",
            "request_too_large",
            "the configured context size is",
            "too large for model with",
            "too many total text bytes",
        ],
    ),
    (FailureKind::Quota, &["insufficient_quota", "insufficient balance", "credit balance is too low", "perday"]),
    (FailureKind::Auth, &["api key not valid", "api key expired", "incorrect api key", "invalid_api_key"]),
    (FailureKind::Overloaded, &["overloaded"]),
    // The model wrote a call that could not be parsed, and may do better next time.
    (FailureKind::Server, &["tool_use_failed"]),
];

/// Error types that stand for a status, for errors inside a stream, which have none of their own.
const TYPES: &[(&str, u16)] = &[
    ("authentication", 401),
    ("permission", 403),
    ("rate_limit", 429),
    ("throttling", 429),
    ("unavailable", 503),
    ("invalid_", 400),
    ("image_", 400),
    ("validation", 400),
];

impl Failure {
    /// A failure that asks for no delay.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after_ms: None }
    }

    /// Reads an error in any of the usual shapes. `status` is `None` for one that arrives inside a stream.
    pub fn from_body(status: Option<u16>, body: &str) -> Self {
        let root: Value = serde_json::from_str(body).unwrap_or_default();
        let root = root.get(0).unwrap_or(&root);
        let error = root.get("error").filter(|error| !error.is_null()).unwrap_or(root);
        let places = [&error["message"], error, &error["Message"], &error["detail"]];
        let mut message = places.into_iter().find_map(Value::as_str).unwrap_or(body.trim()).to_owned();
        // A gateway's own message says only that its upstream failed.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }
        // The code often says what the message does not, such as that a policy was broken.
        if let Some(code) = error["code"].as_str().filter(|code| !message.contains(code)) {
            message = format!("{message} ({code})");
        }

        let words = body.to_ascii_lowercase();
        let by_wording = WORDINGS.iter().find(|(_, fragments)| fragments.iter().any(|part| words.contains(part)));
        let kind = by_wording.map(|(kind, _)| *kind).unwrap_or_else(|| {
            let inner = ["code", "status_code"].into_iter().find_map(|key| u16::try_from(error[key].as_u64()?).ok());
            let by_type = || TYPES.iter().find(|(name, _)| words.contains(name)).map(|(_, status)| *status);
            kind_of(status.or(inner.filter(|code| (400..600).contains(code))).or_else(by_type).unwrap_or(500))
        });
        Self { kind, message, retry_after_ms: retry_delay(error) }
    }
}

fn kind_of(status: u16) -> FailureKind {
    match status {
        401 | 403 => FailureKind::Auth,
        402 => FailureKind::Quota,
        413 => FailureKind::ContextOverflow,
        429 => FailureKind::RateLimit,
        503 | 529 => FailureKind::Overloaded,
        408 | 409 | 500.. => FailureKind::Server,
        _ => FailureKind::InvalidRequest,
    }
}

/// Google's `RetryInfo`, such as `48s` or `0.5s`.
fn retry_delay(error: &Value) -> Option<u32> {
    let delay = error["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    let seconds: Value = serde_json::from_str(delay.strip_suffix('s')?).ok()?;
    Some((seconds.as_f64()? * 1000.0) as u32)
}

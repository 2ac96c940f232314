//! The streamed reply, which has no last event: it is whole if the body ends after a finish reason.

use remit_sdk::provider::{Event, Events, Failure, FailureKind, SseDecoder, Stop, ToolCall, Usage, count, parse};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Given;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Chunk {
    candidates: Vec<Candidate>,
    usage_metadata: Value,
    prompt_feedback: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate {
    content: Content,
    finish_reason: Option<String>,
    finish_message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    parts: Vec<Piece>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Piece {
    text: String,
    thought: bool,
    thought_signature: Option<String>,
    function_call: Option<Call>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    id: String,
    name: String,
    args: Option<Box<RawValue>>,
}

#[derive(Default)]
pub struct Reply {
    stop: Option<Stop>,
}

impl SseDecoder for Reply {
    fn data(&mut self, data: &str, events: &mut Events) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            return Ok(());
        }
        let chunk: Chunk = parse(data)?;
        usage(&chunk.usage_metadata).into_iter().for_each(|usage| events.push(Event::Usage(usage)));
        if !chunk.error.is_null() {
            return Err(Failure::from_body(None, data));
        }
        if chunk.prompt_feedback["blockReason"].is_string() {
            self.stop = Some(Stop::Refusal);
        }
        let Some(candidate) = chunk.candidates.into_iter().next() else { return Ok(()) };
        candidate.content.parts.into_iter().for_each(|piece| emit(piece, events));
        self.stop = match candidate.finish_reason.as_deref() {
            None | Some("FINISH_REASON_UNSPECIFIED") => self.stop,
            Some("STOP") => Some(Stop::Complete),
            Some("MAX_TOKENS" | "CONTINUATION") => Some(Stop::Length),
            Some(reason) if is_filter(reason) => Some(Stop::Refusal),
            Some(reason) => {
                let message =
                    format!("the model stopped with {reason}. {}", candidate.finish_message.unwrap_or_default());
                return Err(Failure::new(FailureKind::Server, message));
            }
        };
        Ok(())
    }

    fn end(&mut self, events: &mut Events) {
        self.stop.into_iter().for_each(|stop| events.push(Event::Finish(stop)));
    }
}

fn is_filter(reason: &str) -> bool {
    let filters = ["SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"];
    filters.iter().any(|filter| reason.ends_with(filter))
}

fn emit(piece: Piece, events: &mut Events) {
    if let Some(Call { id, name, args }) = piece.function_call {
        let opaque =
            Some(Given { id: &id, signature: piece.thought_signature.as_deref().unwrap_or_default() }.opaque());
        let arguments = args.as_deref().map_or("{}", RawValue::get).into();
        events.push(Event::ToolCall(ToolCall { id, name, arguments, opaque }));
    } else if piece.thought {
        events.reasoning(&piece.text);
        piece.thought_signature.into_iter().for_each(|signature| events.push(Event::SealReasoning(signature)));
    } else {
        events.text(&piece.text);
        piece.thought_signature.into_iter().for_each(|signature| events.push(Event::SealText(signature)));
    }
}

/// Counts of zero are left out, and so are all counts in some chunks.
fn usage(counts: &Value) -> Option<Usage> {
    let tokens = |name: &str| count(&counts[name]).unwrap_or(0);
    let output = tokens("candidatesTokenCount").saturating_add(tokens("thoughtsTokenCount"));
    let input = count(&counts["promptTokenCount"]).or((output > 0).then_some(0))?;
    Some(Usage::from_totals(input, tokens("cachedContentTokenCount"), 0, output))
}

//! The streamed reply. Usage follows `messageStop`, so the reply finishes on that, or else at the end of the body.

use base64::prelude::{BASE64_STANDARD, Engine};
use remit_sdk::provider::claude::Seal;
use remit_sdk::provider::{Decoder, Event, Events, Failure, FailureKind, Stop, ToolCall, Usage, count, parse};
use serde_json::Value;

use crate::frame::Frame;

#[derive(Default)]
pub struct Reply {
    /// The start of a frame that is not all here.
    pending: Vec<u8>,
    /// Calls that have begun, by index.
    calls: Vec<(Option<u32>, ToolCall)>,
    signature: String,
    /// The encrypted reasoning of the current block. Each delta is encoded on its own.
    redacted: Vec<u8>,
    has_usage: bool,
    stop: Option<Stop>,
}

impl Decoder for Reply {
    fn feed(&mut self, chunk: &[u8], events: &mut Events) -> Result<(), Failure> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(chunk);
        let mut rest = &pending[..];
        while let Some(frame) = Frame::take(&mut rest)? {
            self.frame(&frame, events)?;
        }
        pending.drain(..pending.len() - rest.len());
        self.pending = pending;
        Ok(())
    }

    fn end(&mut self, events: &mut Events) {
        let Some(stop) = self.stop else { return };
        for (_, call) in self.calls.drain(..) {
            events.push(Event::ToolCall(call));
        }
        events.push(Event::Finish(stop));
    }
}

impl Reply {
    /// Ends a block, which may have been one of reasoning.
    fn seal(&mut self, events: &mut Events) {
        let (signature, redacted) = (std::mem::take(&mut self.signature), std::mem::take(&mut self.redacted));
        if !signature.is_empty() {
            events.push(Event::SealReasoning(Seal::Signature(&signature).opaque()));
        }
        if !redacted.is_empty() {
            events.push(Event::SealReasoning(Seal::Redacted(&BASE64_STANDARD.encode(redacted)).opaque()));
        }
    }

    fn frame(&mut self, frame: &Frame, events: &mut Events) -> Result<(), Failure> {
        let payload = String::from_utf8_lossy(frame.payload);
        if let Some(kind) = frame.header(":exception-type").or(frame.header(":error-code")) {
            let body: Value = serde_json::from_str(&payload).unwrap_or_default();
            let message = body["message"].as_str().or(frame.header(":error-message")).unwrap_or(&payload);
            return Err(Failure::from_body(None, &[kind, ": ", message].concat()));
        }
        let event: Value = parse(&payload)?;
        let index = count(&event["contentBlockIndex"]);
        let call = self.calls.iter().position(|(at, _)| *at == index);
        match frame.header(":event-type").unwrap_or_default() {
            "contentBlockStart" => {
                if let Some(start) = event["start"].get("toolUse") {
                    self.calls.push((index, ToolCall::named(text(&start["toolUseId"]), text(&start["name"]))));
                }
            }
            "contentBlockDelta" => {
                let (delta, reasoning) = (&event["delta"], &event["delta"]["reasoningContent"]);
                events.text(text(&delta["text"]));
                events.reasoning(text(&reasoning["text"]));
                self.signature += text(&reasoning["signature"]);
                if let Some(data) = reasoning["redactedContent"].as_str() {
                    let damaged = |_| Failure::new(FailureKind::Server, "the reply's encrypted reasoning is damaged");
                    BASE64_STANDARD.decode_vec(data, &mut self.redacted).map_err(damaged)?;
                }
                if let Some(call) = call {
                    self.calls[call].1.arguments += text(&delta["toolUse"]["input"]);
                }
            }
            "contentBlockStop" => match call {
                Some(call) => events.push(Event::ToolCall(self.calls.remove(call).1)),
                None => self.seal(events),
            },
            "messageStop" => self.stop = Some(stop(text(&event["stopReason"]))?),
            "metadata" => {
                let tokens = |name: &str| count(&event["usage"][name]).unwrap_or(0);
                self.has_usage = true;
                events.push(Event::Usage(Usage {
                    input_tokens: tokens("inputTokens"),
                    cache_read_tokens: tokens("cacheReadInputTokens"),
                    cache_write_tokens: tokens("cacheWriteInputTokens"),
                    output_tokens: tokens("outputTokens"),
                }));
            }
            _ => {}
        }
        if self.has_usage {
            self.end(events);
        }
        Ok(())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn stop(reason: &str) -> Result<Stop, Failure> {
    match reason {
        "max_tokens" | "model_context_window_exceeded" => Ok(Stop::Length),
        "guardrail_intervened" | "content_filtered" | "refusal" => Ok(Stop::Refusal),
        "malformed_model_output" | "malformed_tool_use" => {
            Err(Failure::new(FailureKind::Server, ["the model stopped with ", reason].concat()))
        }
        _ => Ok(Stop::Complete),
    }
}

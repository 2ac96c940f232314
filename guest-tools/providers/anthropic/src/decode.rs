//! The streamed reply.

use std::borrow::Cow;

use remit_sdk::provider::claude::Seal;
use remit_sdk::provider::{Event, Events, Failure, SseDecoder, Stop, ToolCall, Usage, count, parse};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    index: Option<u32>,
    delta: Option<Delta>,
    content_block: Option<Value>,
    message: Option<Value>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
    #[serde(default)]
    stop_details: Value,
}

/// A content block that is not whole until it stops.
enum Block {
    Thinking {
        signature: String,
    },
    /// `input` stands if no delta follows: some gateways send it all at the start.
    Call {
        call: ToolCall,
        input: Option<String>,
    },
}

#[derive(Default)]
pub struct Reply {
    open: Vec<(Option<u32>, Block)>,
    usage: Option<Usage>,
    stop: Option<Stop>,
}

impl SseDecoder for Reply {
    fn data(&mut self, data: &str, events: &mut Events) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            self.end(events);
            return Ok(());
        }
        let frame: Frame = parse(data)?;
        match &*frame.kind {
            "content_block_start" => self.start(frame.index, &frame.content_block.unwrap_or_default(), events),
            "content_block_stop" => self.close(|index| index == frame.index, events),
            "message_stop" => self.finish(events),
            "error" | "" if data.contains("\"error\"") => return Err(Failure::from_body(None, data)),
            _ => {}
        }
        if let Some(delta) = frame.delta {
            self.delta(frame.index, delta, events);
        }
        if let Some(counts) = frame.usage.as_ref().or(frame.message.as_ref().and_then(|message| message.get("usage"))) {
            self.count(counts, events);
        }
        Ok(())
    }

    fn end(&mut self, events: &mut Events) {
        if self.stop.is_some() {
            self.finish(events);
        }
    }
}

impl Reply {
    fn start(&mut self, index: Option<u32>, block: &Value, events: &mut Events) {
        let text = |name: &str| block[name].as_str().unwrap_or_default();
        match text("type") {
            "text" => events.text(text("text")),
            "thinking" => {
                events.reasoning(text("thinking"));
                self.open.push((index, Block::Thinking { signature: text("signature").into() }));
            }
            "redacted_thinking" => events.push(Event::SealReasoning(Seal::Redacted(text("data")).opaque())),
            "tool_use" => {
                let input = &block["input"];
                let input = input.as_object().is_some_and(|fields| !fields.is_empty()).then(|| input.to_string());
                self.open.push((index, Block::Call { call: ToolCall::named(text("id"), text("name")), input }));
            }
            _ => {}
        }
    }

    fn delta(&mut self, index: Option<u32>, delta: Delta, events: &mut Events) {
        events.text(delta.text.as_deref().unwrap_or_default());
        events.reasoning(delta.thinking.as_deref().unwrap_or_default());
        if let Some(explanation) = delta.stop_details["explanation"].as_str() {
            events.text(&["\n\n", explanation].concat());
        }
        match self.open.iter_mut().find(|(at, _)| *at == index) {
            Some((_, Block::Thinking { signature })) => signature.extend(delta.signature),
            Some((_, Block::Call { call, .. })) => call.arguments.extend(delta.partial_json),
            None => {}
        }
        self.stop = match delta.stop_reason.as_deref() {
            None => self.stop,
            Some("max_tokens" | "model_context_window_exceeded") => Some(Stop::Length),
            Some("refusal") => Some(Stop::Refusal),
            Some(_) => Some(Stop::Complete),
        };
    }

    fn close(&mut self, closes: impl Fn(Option<u32>) -> bool, events: &mut Events) {
        for (_, block) in self.open.extract_if(.., |(index, _)| closes(*index)) {
            match block {
                Block::Thinking { signature } if signature.is_empty() => {}
                Block::Thinking { signature } => {
                    events.push(Event::SealReasoning(Seal::Signature(&signature).opaque()))
                }
                Block::Call { mut call, input } => {
                    if call.arguments.is_empty() {
                        call.arguments.extend(input);
                    }
                    events.push(Event::ToolCall(call));
                }
            }
        }
    }

    /// Later counts replace earlier ones, field by field.
    fn count(&mut self, counts: &Value, events: &mut Events) {
        let mut usage = self.usage.unwrap_or(Usage::from_totals(0, 0, 0, 0));
        for (name, place) in [
            ("input_tokens", &mut usage.input_tokens),
            ("cache_read_input_tokens", &mut usage.cache_read_tokens),
            ("cache_creation_input_tokens", &mut usage.cache_write_tokens),
            ("output_tokens", &mut usage.output_tokens),
        ] {
            *place = count(&counts[name]).unwrap_or(*place);
        }
        self.usage = Some(usage);
        events.push(Event::Usage(usage));
    }

    fn finish(&mut self, events: &mut Events) {
        self.close(|_| true, events);
        events.push(Event::Finish(self.stop.unwrap_or(Stop::Complete)));
    }
}

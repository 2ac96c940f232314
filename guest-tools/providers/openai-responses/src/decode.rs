//! The streamed reply. Items are told apart by their index, because some gateways change ids from event to event.

use std::borrow::Cow;

use remit_sdk::provider::{Event, Events, Failure, SseDecoder, Stop, ToolCall, Usage, billed, count, parse};
use serde::Deserialize;
use serde_json::Value;

use crate::{Tag, Thought};

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    output_index: Option<u32>,
    #[serde(default)]
    delta: Value,
    #[serde(default)]
    item: Value,
    /// Left unparsed until the end: the first events repeat the whole request's instructions and tools.
    response: Option<&'a serde_json::value::RawValue>,
    arguments: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    status: Value,
    error: Value,
    incomplete_details: Value,
    usage: Value,
    output: Value,
}

#[derive(Default)]
pub struct Reply {
    /// Calls that have begun, by index.
    calls: Vec<(Option<u32>, ToolCall)>,
    /// Whether the current item's words came as deltas, so that its final form need not be read for them.
    streamed: bool,
    any_item_done: bool,
    /// The indexes of reasoning items that ended without their encrypted content.
    awaited: Vec<u32>,
    refused: bool,
}

impl SseDecoder for Reply {
    fn data(&mut self, data: &str, events: &mut Events) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            return Ok(());
        }
        let frame: Frame = parse(data)?;
        let delta = frame.delta.as_str().unwrap_or_default();
        let call = self.calls.iter_mut().rfind(|(index, _)| *index == frame.output_index).map(|(_, call)| call);
        match (frame.kind.strip_prefix("response.").unwrap_or(&frame.kind), call) {
            (kind @ ("output_text.delta" | "refusal.delta"), _) => {
                self.refused |= kind == "refusal.delta";
                self.streamed = true;
                events.text(delta);
            }
            ("reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta", _) => {
                self.streamed = true;
                events.reasoning(delta);
            }
            ("reasoning_summary_part.added", _) if self.streamed => events.reasoning("\n\n"),
            ("function_call_arguments.delta", Some(call)) => call.arguments += delta,
            ("function_call_arguments.done", Some(call)) => overwrite(&mut call.arguments, frame.arguments.as_deref()),
            ("output_item.added", _) if frame.item["type"] == "function_call" => {
                self.calls.push((frame.output_index, update(ToolCall::named("", ""), &frame.item)));
            }
            ("output_item.done", _) => self.done(frame.output_index, &frame.item, events),
            ("completed" | "incomplete" | "failed" | "done", _) => {
                return self.finish(&frame.kind, parse(frame.response.map_or("{}", |raw| raw.get()))?, events);
            }
            ("error" | "", _) if data.contains("\"error\"") => return Err(Failure::from_body(None, data)),
            _ => {}
        }
        Ok(())
    }
}

impl Reply {
    fn done(&mut self, index: Option<u32>, item: &Value, events: &mut Events) {
        let pieces = |name: &str| item[name].as_array().into_iter().flatten();
        match item["type"].as_str().unwrap_or_default() {
            "message" => {
                for piece in pieces("content") {
                    self.refused |= piece["type"] == "refusal";
                    if !self.streamed {
                        events.text(piece["text"].as_str().or(piece["refusal"].as_str()).unwrap_or_default());
                    }
                }
                events.push(Event::SealText(tag(item)));
            }
            "reasoning" => {
                for piece in pieces("summary").chain(pieces("content")).filter(|_| !self.streamed) {
                    events.reasoning(piece["text"].as_str().unwrap_or_default());
                }
                // With neither, the item is only a reference to what the server was told not to store.
                if item["encrypted_content"].is_string() || pieces("content").next().is_some() {
                    events.push(Event::SealReasoning(Thought::Whole(&item.to_string()).opaque()));
                } else if let Some(index) = index {
                    self.awaited.push(index);
                    events.push(Event::SealReasoning(Thought::Awaited(&index.to_string()).opaque()));
                }
            }
            "function_call" => {
                let begun = self.calls.iter().position(|(at, _)| *at == index).map(|at| self.calls.remove(at).1);
                events.push(Event::ToolCall(update(begun.unwrap_or(ToolCall::named("", "")), item)));
            }
            _ => {}
        }
        (self.streamed, self.any_item_done) = (false, true);
    }

    fn finish(&mut self, kind: &str, outcome: Outcome, events: &mut Events) -> Result<(), Failure> {
        let counts = &outcome.usage;
        if let Some(output_tokens) = count(&counts["output_tokens"]) {
            let cached = |name: &str| count(&counts["input_tokens_details"][name]).unwrap_or(0);
            let input = count(&counts["input_tokens"]).unwrap_or(0);
            let usage = Usage::from_totals(input, cached("cached_tokens"), cached("cache_write_tokens"), output_tokens);
            events.push(Event::Usage(usage));
        }
        events.bill(billed(counts));
        if kind == "response.failed" || outcome.status == "failed" {
            return Err(Failure::from_body(None, &outcome.error.to_string()));
        }
        if !self.any_item_done {
            let streamed = self.streamed;
            for (index, item) in (0..).zip(outcome.output.as_array().into_iter().flatten()) {
                self.streamed = streamed;
                self.done(Some(index), item, events);
            }
        }
        for index in self.awaited.drain(..) {
            let item = &outcome.output[index as usize];
            if item["encrypted_content"].is_string() {
                events.push(Event::SealReasoning(Thought::Late(&index.to_string(), &item.to_string()).opaque()));
            }
        }
        for (_, call) in self.calls.drain(..) {
            events.push(Event::ToolCall(call));
        }
        events.push(Event::Finish(match outcome.incomplete_details["reason"].as_str() {
            _ if self.refused => Stop::Refusal,
            Some("content_filter") => Stop::Refusal,
            _ if kind == "response.incomplete" || outcome.status == "incomplete" => Stop::Length,
            _ => Stop::Complete,
        }));
        Ok(())
    }
}

fn update(mut call: ToolCall, item: &Value) -> ToolCall {
    overwrite(&mut call.id, item["call_id"].as_str());
    overwrite(&mut call.name, item["name"].as_str());
    overwrite(&mut call.arguments, item["arguments"].as_str());
    ToolCall { opaque: Some(tag(item)), ..call }
}

fn overwrite(place: &mut String, value: Option<&str>) {
    if let Some(value) = value.filter(|value| !value.is_empty()) {
        *place = value.into();
    }
}

fn tag(item: &Value) -> String {
    let field = |name: &str| item[name].as_str().map(String::from);
    serde_json::to_string(&Tag { id: field("id"), phase: field("phase") }).unwrap_or_default()
}

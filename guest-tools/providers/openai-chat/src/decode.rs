//! The streamed reply. Compatible servers leave out or null almost any field, so all are optional.

use remit_sdk::provider::{
    Event, Events, Failure, FailureKind, SseDecoder, Stop, ToolCall, Usage, billed, count, parse,
};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::CAME_AS_REASONING;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Value>,
    x_groq: Option<Value>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<String>,
    native_finish_reason: Option<String>,
    usage: Option<Value>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    /// A string, or Mistral's list of pieces.
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    #[serde(borrow)]
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<i64>,
    id: Option<String>,
    #[serde(default)]
    function: Value,
    /// Where Gemini puts its thought signature.
    #[serde(borrow)]
    extra_content: Option<&'a RawValue>,
}

#[derive(Default)]
pub struct Reply {
    /// Each with the index that its deltas carry.
    calls: Vec<(Option<i64>, ToolCall)>,
    /// `reasoning_details` that are not yet sealed.
    details: Vec<Value>,
    came_as_reasoning: bool,
    stop: Option<Stop>,
    refused: bool,
}

impl SseDecoder for Reply {
    fn data(&mut self, data: &str, events: &mut Events) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            self.finish(events);
            return Ok(());
        }
        let chunk: Chunk = parse(data)?;
        let (mut counts, mut error) = (chunk.usage, chunk.error);
        let mut failed = false;
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            (counts, error) = (counts.or(choice.usage), error.or(choice.error));
            if let Some(delta) = choice.delta {
                self.delta(delta, events);
            }
            match (choice.finish_reason.as_deref(), choice.native_finish_reason.as_deref()) {
                (None | Some(""), _) => {}
                (Some("error" | "network_error" | "insufficient_system_resource"), _) => failed = true,
                (Some("length" | "model_length" | "model_context_window_exceeded"), _)
                | (_, Some("length" | "max_tokens" | "max_output_tokens")) => {
                    self.stop = Some(Stop::Length);
                }
                (Some("content_filter" | "sensitive"), _) => self.stop = Some(Stop::Refusal),
                _ => self.stop = self.stop.or(Some(Stop::Complete)),
            }
        }
        if let Some(counts) = counts.as_ref().or(chunk.x_groq.as_ref().and_then(|groq| groq.get("usage"))) {
            usage(counts).into_iter().for_each(|usage| events.push(Event::Usage(usage)));
            events.bill(billed(counts));
        }
        match error {
            Some(error) => Err(Failure::from_body(None, error.get())),
            None if failed => Err(Failure::new(FailureKind::Server, "the service ended the reply with an error")),
            None => Ok(()),
        }
    }

    fn end(&mut self, events: &mut Events) {
        if self.stop.is_some() {
            self.finish(events);
        }
    }
}

impl Reply {
    fn delta(&mut self, delta: Delta, events: &mut Events) {
        // Gateways send the same reasoning under several names.
        let [usual, other] =
            [delta.reasoning_content, delta.reasoning].map(|text| text.filter(|text| !text.is_empty()));
        self.came_as_reasoning |= usual.is_none() && other.is_some();
        let reasoning = usual.or(other);
        events.reasoning(reasoning.as_deref().unwrap_or_default());
        for detail in delta.reasoning_details.into_iter().flatten() {
            if reasoning.is_none() {
                events.reasoning(detail["text"].as_str().or(detail["summary"].as_str()).unwrap_or_default());
            }
            self.detail(detail);
        }
        match &delta.content {
            Some(Value::String(text)) => events.text(text),
            Some(Value::Array(pieces)) => {
                for piece in pieces {
                    for thought in piece["thinking"].as_array().into_iter().flatten() {
                        events.reasoning(thought["text"].as_str().unwrap_or_default());
                    }
                    events.text(piece["text"].as_str().unwrap_or_default());
                }
            }
            _ => {}
        }
        if let Some(refusal) = delta.refusal.filter(|text| !text.is_empty()) {
            self.refused = true;
            events.text(&refusal);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.call(call);
        }
    }

    /// Joins a fragment to the entry that it continues: the signature covers the whole text.
    fn detail(&mut self, fragment: Value) {
        let continues = |entry: &&mut Value| {
            let is_streamed = matches!(fragment["type"].as_str(), Some("reasoning.text" | "reasoning.summary"));
            is_streamed && entry["type"] == fragment["type"] && entry["index"] == fragment["index"]
        };
        let Some(entry) = self.details.last_mut().filter(continues) else { return self.details.push(fragment) };
        for (name, value) in fragment.as_object().into_iter().flatten() {
            match (name.as_str(), &mut entry[name], value) {
                ("text" | "summary" | "signature", Value::String(text), Value::String(more)) => text.push_str(more),
                (_, place @ Value::Null, _) => *place = value.clone(),
                _ => {}
            }
        }
    }

    fn call(&mut self, delta: CallDelta) {
        let id = delta.id.unwrap_or_default();
        let name = delta.function["name"].as_str().unwrap_or_default();
        // Some servers give no index, or the same one to every call; a name then starts a call unless the id repeats.
        let latest = self.calls.iter().rposition(|(index, _)| delta.index.is_none() || *index == delta.index);
        let continued = latest.filter(|&at| {
            let known = &self.calls[at].1;
            let is_other = if id.is_empty() { delta.index.is_none() } else { id != known.id };
            name.is_empty() || known.name.is_empty() || !is_other
        });
        let at = continued.unwrap_or_else(|| {
            self.calls.push((delta.index, ToolCall::named("", "")));
            self.calls.len() - 1
        });
        let call = &mut self.calls[at].1;
        if call.id.is_empty() {
            call.id = id;
        }
        if call.name.is_empty() {
            call.name = name.into();
        }
        match &delta.function["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments += more,
            whole => call.arguments = whole.to_string(),
        }
        if let Some(extra) = delta.extra_content {
            call.opaque = Some(extra.get().into());
        }
    }

    fn finish(&mut self, events: &mut Events) {
        if !self.details.is_empty() {
            events.push(Event::SealReasoning(Value::Array(std::mem::take(&mut self.details)).to_string()));
        } else if self.came_as_reasoning {
            events.push(Event::SealReasoning(CAME_AS_REASONING.into()));
        }
        for (_, call) in self.calls.drain(..) {
            events.push(Event::ToolCall(call));
        }
        events.push(Event::Finish(if self.refused { Stop::Refusal } else { self.stop.unwrap_or(Stop::Complete) }));
    }
}

fn usage(counts: &Value) -> Option<Usage> {
    let (prompt, completion) = (count(&counts["prompt_tokens"]).unwrap_or(0), count(&counts["completion_tokens"])?);
    let details = &counts["prompt_tokens_details"];
    let cached = [&details["cached_tokens"], &counts["prompt_cache_hit_tokens"], &counts["cached_tokens"]];
    let read = cached.into_iter().find_map(count).unwrap_or(0);
    let written = count(&details["cache_write_tokens"]).unwrap_or(0);
    // xAI alone counts reasoning apart from the completion, which shows in its total.
    let with_reasoning =
        completion.saturating_add(count(&counts["completion_tokens_details"]["reasoning_tokens"]).unwrap_or(0));
    let is_apart = count(&counts["total_tokens"]) == Some(prompt.saturating_add(with_reasoning));
    Some(Usage::from_totals(prompt, read, written, if is_apart { with_reasoning } else { completion }))
}

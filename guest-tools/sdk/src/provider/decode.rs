//! From the bytes of a response to events.

use std::num::NonZeroUsize;

use serde::Deserialize;
use sse_core::SseEvent;

use super::{Event, Failure, FailureKind, ToolCall, Usage};

/// Reads the body of one successful response. For server-sent events, use [`Sse`].
pub trait Decoder {
    /// Reads the next piece, which may start or stop anywhere.
    fn feed(&mut self, chunk: &[u8], events: &mut Events) -> Result<(), Failure>;

    /// The body has ended, and no event has finished the reply.
    fn end(&mut self, _events: &mut Events) {}
}

/// The events of one call into the adapter. Neighbouring text is joined, so that it crosses to the host in one piece.
#[derive(Default)]
pub struct Events {
    list: Vec<Event>,
    pub(super) billed: Option<f64>,
}

impl Events {
    /// Adds any event.
    pub fn push(&mut self, event: Event) {
        self.list.push(event);
    }

    /// Notes what the provider says that this reply costs, in US dollars, if it says.
    pub fn bill(&mut self, dollars: Option<f64>) {
        self.billed = dollars.or(self.billed);
    }

    /// Adds visible text.
    pub fn text(&mut self, more: &str) {
        match self.list.last_mut() {
            _ if more.is_empty() => {}
            Some(Event::Text(text)) => text.push_str(more),
            _ => self.push(Event::Text(more.into())),
        }
    }

    /// Adds reasoning.
    pub fn reasoning(&mut self, more: &str) {
        match self.list.last_mut() {
            _ if more.is_empty() => {}
            Some(Event::Reasoning(text)) => text.push_str(more),
            _ => self.push(Event::Reasoning(more.into())),
        }
    }
}

impl From<Events> for Vec<Event> {
    fn from(events: Events) -> Self {
        events.list
    }
}

impl ToolCall {
    /// A call whose arguments are still to come.
    pub fn named(id: impl Into<String>, name: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: String::new(), opaque: None }
    }
}

impl Usage {
    /// For APIs whose count of `input` includes what was read from the cache and written to it.
    pub fn from_totals(input: u32, cache_read_tokens: u32, cache_write_tokens: u32, output_tokens: u32) -> Self {
        let input_tokens = input.saturating_sub(cache_read_tokens).saturating_sub(cache_write_tokens);
        Self { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens }
    }
}

/// `value` if it is a count, such as of tokens.
pub fn count(value: &serde_json::Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// The dollars in a `usage` object of xAI's or OpenRouter's.
pub fn billed(usage: &serde_json::Value) -> Option<f64> {
    if let Some(ticks) = usage["cost_in_usd_ticks"].as_f64() {
        return Some(ticks / 1e10);
    }
    // Other services have a `cost` too, in other units. With the user's own upstream key, it is only OpenRouter's fee.
    let cost = usage["cost"].as_f64()?;
    match usage["is_byok"].as_bool()? {
        true => Some(cost + usage["cost_details"]["upstream_inference_cost"].as_f64()?),
        false => Some(cost),
    }
}

/// Reads a stream of server-sent events, one whole event at a time.
pub trait SseDecoder {
    /// Reads the `data` of one event.
    fn data(&mut self, data: &str, events: &mut Events) -> Result<(), Failure>;

    /// The stream has ended, and no event has finished the reply.
    fn end(&mut self, _events: &mut Events) {}
}

/// The [`Decoder`] that splits a body into server-sent events for `D`.
pub struct Sse<D> {
    framing: sse_core::SseDecoder,
    inner: D,
}

impl<D: Default> Default for Sse<D> {
    fn default() -> Self {
        // The host already bounds the body and this instance's memory.
        Self { framing: sse_core::SseDecoder::with_limit(NonZeroUsize::MAX), inner: D::default() }
    }
}

impl<D: SseDecoder> Decoder for Sse<D> {
    fn feed(&mut self, mut chunk: &[u8], events: &mut Events) -> Result<(), Failure> {
        while let Some(event) = self.framing.next(&mut chunk) {
            if let Ok(SseEvent::Message(message)) = event
                && !message.data.trim().is_empty()
            {
                self.inner.data(&message.data, events)?;
            }
        }
        Ok(())
    }

    fn end(&mut self, events: &mut Events) {
        // Some servers leave out the last blank line. If what is left is unreadable, the stream was cut.
        match self.feed(b"\n\n", events) {
            Ok(()) => self.inner.end(events),
            Err(failure) if failure.message.starts_with(UNREADABLE) => {}
            Err(failure) => events.push(Event::Failure(failure)),
        }
    }
}

const UNREADABLE: &str = "the reply is unreadable";

/// Parses the JSON of one event.
pub fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Failure> {
    serde_json::from_str(data).map_err(|error| {
        let start = &data[..data.floor_char_boundary(200)];
        Failure::new(FailureKind::Server, format!("{UNREADABLE} ({error}): {start}"))
    })
}

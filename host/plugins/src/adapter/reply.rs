//! Builds a reply from an adapter's events.

use std::collections::HashSet;

use remit_protocol::{ErrorKind, Part, Progress, ProviderError, Reply, Stop, ToolCall, Usage};

use super::abi::{self, Event};
use super::classify;
use super::history::{is_object, labelled};
use crate::error::quoted;

const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_PARTS: usize = 4096;
/// How much of a body that made no sense is quoted.
const SAMPLE_BYTES: usize = 300;

pub type OnProgress<'a> = dyn for<'p> FnMut(Progress<'p>) + Send + 'a;

/// What a response decoded to.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoded {
    /// What was said, even if the reply then failed.
    pub parts: Vec<Part>,
    /// What it used, if the provider said.
    pub usage: Option<Usage>,
    /// How it ended.
    pub outcome: Result<Stop, ProviderError>,
}

impl Decoded {
    pub(crate) fn into_reply(self) -> Result<Reply, ProviderError> {
        let Self { parts, usage, outcome } = self;
        outcome.map(|stop| Reply { parts, stop, usage }).map_err(|error| ProviderError { usage, ..error })
    }
}

pub struct Assembly {
    status: u16,
    adapter: String,
    sample: Vec<u8>,
    parts: Vec<Part>,
    bytes: usize,
    usage: Option<Usage>,
    end: Option<Result<abi::Stop, ProviderError>>,
}

impl Assembly {
    pub fn new(status: u16, adapter: &str) -> Self {
        Self {
            status,
            adapter: adapter.into(),
            sample: Vec::new(),
            parts: Vec::new(),
            bytes: 0,
            usage: None,
            end: None,
        }
    }

    pub fn is_over(&self) -> bool {
        self.end.is_some()
    }

    pub fn fail(&mut self, error: ProviderError) {
        self.end.get_or_insert(Err(error));
    }

    /// Keeps the start of the body, in case nothing can be made of it.
    pub fn saw(&mut self, chunk: &[u8]) {
        self.sample.extend(chunk.iter().take(SAMPLE_BYTES - self.sample.len()));
    }

    /// Takes events up to the first that ends the reply. Fails with the limit that they passed.
    pub fn take(&mut self, events: Vec<Event>, progress: &mut OnProgress<'_>) -> Result<(), String> {
        progress(Progress::Alive);
        for event in events {
            if self.is_over() {
                break;
            }
            self.bytes += match &event {
                Event::Text(text) | Event::Reasoning(text) | Event::SealText(text) | Event::SealReasoning(text) => {
                    text.len()
                }
                Event::ToolCall(call) => {
                    call.id.len() + call.name.len() + call.arguments.len() + call.opaque.as_deref().map_or(0, str::len)
                }
                _ => 0,
            };
            if self.bytes > MAX_REPLY_BYTES || self.parts.len() > MAX_PARTS {
                return Err(format!(
                    "its reply passed the limit of {} MiB or {MAX_PARTS} parts",
                    MAX_REPLY_BYTES >> 20
                ));
            }
            match event {
                Event::Text(more) | Event::Reasoning(more) if more.is_empty() => {}
                Event::Text(more) => {
                    progress(Progress::Text(&more));
                    self.extend(false, &more, None);
                }
                Event::Reasoning(more) => {
                    progress(Progress::Reasoning(&more));
                    self.extend(true, &more, None);
                }
                Event::SealText(payload) => self.extend(false, "", Some(labelled(&self.adapter, &payload))),
                Event::SealReasoning(payload) => self.extend(true, "", Some(labelled(&self.adapter, &payload))),
                Event::ToolCall(abi::ToolCall { id, name, arguments, opaque }) => {
                    let opaque = opaque.map(|payload| labelled(&self.adapter, &payload));
                    self.parts.push(Part::ToolCall(ToolCall { id, name, arguments, opaque }));
                }
                Event::Usage(usage) => self.usage = Some(usage.into()),
                Event::Finish(stop) => self.end = Some(Ok(stop)),
                Event::Failure(failure) => self.end = Some(Err(failure.into())),
            }
        }
        Ok(())
    }

    /// Adds to the last part if it is an unsealed passage of the same kind, and otherwise starts one.
    fn extend(&mut self, is_reasoning: bool, more: &str, seal: Option<String>) {
        match (self.parts.last_mut(), is_reasoning) {
            (Some(Part::Text { text, opaque: opaque @ None }), false)
            | (Some(Part::Reasoning { text, opaque: opaque @ None }), true) => {
                text.push_str(more);
                *opaque = seal;
            }
            (_, false) => self.parts.push(Part::Text { text: more.into(), opaque: seal }),
            (_, true) => self.parts.push(Part::Reasoning { text: more.into(), opaque: seal }),
        }
    }

    pub fn conclude(mut self) -> Decoded {
        let sample = || quoted(&String::from_utf8_lossy(&self.sample));
        let outcome = match self.end.take() {
            Some(Err(error)) => Err(error),
            _ if !(200..300).contains(&self.status) => {
                Err(ProviderError::new(classify::by_status(self.status), sample()))
            }
            Some(Ok(stop)) => Ok(self.final_stop(stop)),
            None if self.parts.is_empty() && self.usage.is_none() && !self.sample.is_empty() => {
                let message =
                    format!("the response ended without a reply; check base-url and adapter. It began: {}", sample());
                Err(ProviderError::new(ErrorKind::Network, message))
            }
            None => Err(ProviderError::new(ErrorKind::Network, "the reply was cut off before its end")),
        };
        if outcome.is_err() {
            self.parts.retain(|part| !matches!(part, Part::ToolCall(_)));
        }
        Decoded { parts: self.parts, usage: self.usage, outcome: outcome.map_err(classify::corrected) }
    }

    /// Leaves only calls that can be answered: whole, and each with an id of its own.
    fn final_stop(&mut self, stop: abi::Stop) -> Stop {
        match stop {
            abi::Stop::Complete => {}
            abi::Stop::Length => {
                self.parts.pop_if(|part| matches!(part, Part::ToolCall(call) if !is_object(&call.arguments)));
            }
            abi::Stop::Refusal => self.parts.retain(|part| !matches!(part, Part::ToolCall(_))),
        }
        let mut ids = HashSet::new();
        for part in &mut self.parts {
            let Part::ToolCall(call) = part else { continue };
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
            while call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = "call_".chars().chain(std::iter::repeat_with(fastrand::alphanumeric).take(16)).collect();
            }
        }
        match stop {
            abi::Stop::Complete if ids.is_empty() => Stop::End,
            abi::Stop::Complete => Stop::ToolUse,
            abi::Stop::Length => Stop::Length,
            abi::Stop::Refusal => Stop::Refusal,
        }
    }
}

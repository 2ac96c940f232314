//! Turns any conversation into one that keeps the WIT's promises, so that no adapter has to cope with the rest.
//! What is made of a message depends only on those before it, so each request still begins with the last.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};

use remit_protocol::{Content, Message, Part, ToolCall};
use serde::de::IgnoredAny;

use super::abi::{self, Turn, UserTurn};
use crate::wit::{is_tool_name, is_tool_name_character};

/// `messages` with calls that every API accepts. Only those that need a repair are copied.
pub fn repair<'a>(messages: &'a [Message], origin: &str) -> Vec<Cow<'a, Message>> {
    let mut seen = HashSet::new();
    // For each id of the latest reply that needed repair, what the results that carry it must carry instead.
    let mut renamed: HashMap<&str, VecDeque<String>> = HashMap::new();
    let repair = |(index, message): (usize, &'a Message)| match message {
        Message::Assistant { origin: author, parts } => {
            renamed.clear();
            // Some servers number their calls afresh in each reply, which other APIs refuse.
            let clashes: Vec<bool> =
                Part::calls(parts).map(|call| !seen.insert(&*call.id) && author != origin).collect();
            if !clashes.contains(&true) && Part::calls(parts).all(is_sound) {
                return Cow::Borrowed(message);
            }
            let mut repaired = parts.clone();
            let calls =
                repaired.iter_mut().filter_map(|part| if let Part::ToolCall(call) = part { Some(call) } else { None });
            for (place, ((call, original), clash)) in calls.zip(Part::calls(parts)).zip(clashes).enumerate() {
                mend(call);
                if clash {
                    call.id = format!("{}_{index}_{place}", call.id);
                }
                renamed.entry(&original.id).or_default().push_back(call.id.clone());
            }
            Cow::Owned(Message::Assistant { origin: author.clone(), parts: repaired })
        }
        Message::ToolResult { call_id, name, content, is_error } => {
            match renamed.get_mut(&**call_id).and_then(VecDeque::pop_front) {
                Some(id) if id != *call_id || !is_tool_name(name) => Cow::Owned(Message::ToolResult {
                    call_id: id,
                    name: as_name(name),
                    content: content.clone(),
                    is_error: *is_error,
                }),
                _ => Cow::Borrowed(message),
            }
        }
        Message::User(_) => Cow::Borrowed(message),
    };
    messages.iter().enumerate().map(repair).collect()
}

fn is_sound(call: &ToolCall) -> bool {
    is_tool_name(&call.name) && is_object(&call.arguments)
}

fn mend(call: &mut ToolCall) {
    call.name = as_name(&call.name);
    if call.arguments.trim().is_empty() {
        call.arguments = "{}".into();
    } else if !is_object(&call.arguments) {
        call.arguments = serde_json::json!({ "malformed_arguments": call.arguments }).to_string();
    }
}

pub fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

fn as_name(name: &str) -> String {
    let fit = |character| if is_tool_name_character(character) { character } else { '_' };
    if name.is_empty() { "unnamed".into() } else { name.chars().take(64).map(fit).collect() }
}

/// Whose reasoning and payloads to keep. A provider's entry can be given another adapter, so the origin is not enough.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub origin: &'a str,
    pub adapter: &'a str,
}

/// A payload as it is stored: after the name of the adapter that made it.
pub fn labelled(adapter: &str, payload: &str) -> String {
    [adapter, ":", payload].concat()
}

/// `messages` as alternating turns that start and end with the user's, with nothing blank, and with no reasoning or
/// payload but that of `own`.
pub fn turns<'a>(messages: &'a [Cow<'a, Message>], own: Author) -> Vec<Turn<'a>> {
    let mut turns = Vec::with_capacity(messages.len() + 1);
    let mut user = UserTurn::default();
    for message in messages {
        match &**message {
            Message::User(content) => user.content.extend(shown(content)),
            Message::ToolResult { call_id, name, content, is_error } => {
                let mut content: Vec<_> = shown(content).collect();
                if content.is_empty() {
                    content.push(abi::Content::Text("(no output)"));
                }
                user.results.push(abi::ToolResult { call_id, name, content, is_error: *is_error });
            }
            Message::Assistant { origin, parts } => {
                let adapter = (origin == own.origin).then_some(own.adapter);
                let says_something = |part: &Part| match part {
                    Part::Text { text, .. } => !is_blank(text),
                    Part::Reasoning { .. } => false,
                    Part::ToolCall(_) => true,
                };
                if parts.iter().any(says_something) {
                    turns.push(close(std::mem::take(&mut user)));
                    turns.push(Turn::Assistant(parts.iter().filter_map(|part| said(part, adapter)).collect()));
                }
            }
        }
    }
    turns.push(close(user));
    turns
}

fn close(mut user: UserTurn<'_>) -> Turn<'_> {
    if user.results.is_empty() && user.content.is_empty() {
        user.content.push(abi::Content::Text("Continue."));
    }
    Turn::User(user)
}

fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

fn shown(content: &[Content]) -> impl Iterator<Item = abi::Content<'_>> {
    content.iter().filter_map(|piece| match piece {
        Content::Text { text } => (!is_blank(text)).then_some(abi::Content::Text(text)),
        Content::Image { media_type, data } => Some(abi::Content::Image(abi::Image { media_type, data })),
    })
}

/// `adapter` is `None` for the words of another model.
fn said<'a>(part: &'a Part, adapter: Option<&str>) -> Option<abi::Part<'a>> {
    let kept = |opaque: &'a Option<String>| opaque.as_deref()?.strip_prefix(adapter?)?.strip_prefix(':');
    let passage = |text: &'a str, opaque| {
        Some(abi::Passage { text, opaque: kept(opaque) }).filter(|passage| passage.opaque.is_some() || !is_blank(text))
    };
    match part {
        Part::Text { text, opaque } => passage(text, opaque).map(abi::Part::Text),
        Part::Reasoning { text, opaque } => {
            passage(text, opaque).filter(|_| adapter.is_some()).map(abi::Part::Reasoning)
        }
        Part::ToolCall(ToolCall { id, name, arguments, opaque }) => {
            Some(abi::Part::ToolCall(abi::ToolCall { id, name, arguments, opaque: kept(opaque) }))
        }
    }
}

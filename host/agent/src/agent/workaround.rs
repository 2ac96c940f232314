//! Changing a request that a provider has refused, so that no conversation is unsendable for ever.
//!
//! What the error blames is changed first, and then whatever else could be at fault, least harmful first. Changes are
//! tried on a copy of the history, and are recorded only once the provider has accepted a request that has them.

use std::borrow::Cow;

use remit_protocol::{Content, EventKind, Message, Part, ToolSpec, Workaround};

use super::schema;
use crate::history::{History, is_image};

/// What a refusal can be about, in the order in which they are suspected.
#[derive(Clone, Copy)]
enum Suspect {
    Reasoning,
    Roles,
    Tools,
    Images,
}

impl Suspect {
    const ALL: [Self; 4] = [Self::Reasoning, Self::Roles, Self::Tools, Self::Images];

    fn is_blamed_by(self, refusal: &str) -> bool {
        let starts: &[&str] = match self {
            Self::Reasoning => &["thinking", "reasoning", "thought", "signature", "encrypted"],
            Self::Roles => &["alternate", "role"],
            Self::Tools => &["schema", "tools", "declarations", "parameters"],
            Self::Images => &["image", "vision", "multimodal"],
        };
        let refusal = refusal.to_lowercase();
        let mut words = refusal.split(|letter: char| !letter.is_ascii_alphabetic());
        words.any(|word| starts.iter().any(|start| word.starts_with(start)))
    }
}

/// A conversation and tools, on their way to one model.
#[derive(Clone, Copy)]
pub(super) struct Outgoing<'a> {
    pub(super) history: &'a History,
    pub(super) specs: &'a [ToolSpec],
    pub(super) model: &'a str,
}

impl<'a> Outgoing<'a> {
    pub(super) fn messages(self) -> Cow<'a, [Message]> {
        match self.history.workarounds(self.model).any(|change| *change == Workaround::AlternatingRoles) {
            true => alternating(self.history.messages()).into(),
            false => self.history.messages().into(),
        }
    }

    pub(super) fn tools(self) -> Cow<'a, [ToolSpec]> {
        let mut specs = Cow::Borrowed(self.specs);
        for change in self.history.workarounds(self.model) {
            match change {
                Workaround::PlainSchemas { tools } => {
                    for spec in specs.to_mut().iter_mut().filter(|spec| tools.contains(&spec.name)) {
                        if let Some(plain) = schema::plain(&spec.schema) {
                            spec.schema = plain;
                        }
                    }
                }
                Workaround::WithoutTools { tools } => specs.to_mut().retain(|spec| !tools.contains(&spec.name)),
                _ => {}
            }
        }
        specs
    }

    /// The next change to try after `refusal`, as the event that makes it. Each leaves less to change, so they run out.
    pub(super) fn next_change(self, refusal: &str) -> Option<EventKind> {
        let blamed = Suspect::ALL.into_iter().filter(|suspect| suspect.is_blamed_by(refusal));
        blamed.chain(Suspect::ALL).find_map(|suspect| self.change_to(suspect, refusal))
    }

    fn change_to(self, suspect: Suspect, refusal: &str) -> Option<EventKind> {
        let reason = refusal.to_owned();
        let change = match suspect {
            Suspect::Images => return self.history.has_images().then_some(EventKind::ImagesRemoved { reason }),
            Suspect::Reasoning => self.history.has_reasoning(self.model).then_some(Workaround::WithoutReasoning)?,
            Suspect::Roles => {
                let messages = self.messages();
                (alternating(&messages).len() > messages.len()).then_some(Workaround::AlternatingRoles)?
            }
            Suspect::Tools => self.change_to_tools(refusal)?,
        };
        Some(EventKind::Workaround { model: self.model.into(), change, reason })
    }

    /// Makes schemas plain, and leaves tools out only if that was not enough and the refusal is about tools.
    fn change_to_tools(self, refusal: &str) -> Option<Workaround> {
        let offered = self.tools();
        let is_about_tools = Suspect::Tools.is_blamed_by(refusal);
        let named = named_tool(refusal, &offered).filter(|_| is_about_tools);
        let suspects = || offered.iter().filter(|spec| named.is_none_or(|named| named.name == spec.name));

        let odd = suspects().filter(|spec| schema::plain(&spec.schema).is_some());
        let tools: Vec<_> = odd.map(|spec| spec.name.clone()).collect();
        if !tools.is_empty() {
            return Some(Workaround::PlainSchemas { tools });
        }
        let dispensable = suspects().filter(|spec| named.is_some() || spec.name.starts_with("mcp__"));
        let tools: Vec<_> = dispensable.map(|spec| spec.name.clone()).collect();
        (is_about_tools && !tools.is_empty()).then_some(Workaround::WithoutTools { tools })
    }
}

/// The tool that `refusal` names, or points to as in `tools.3.input_schema` or `tools[0].function_declarations[3]`.
fn named_tool<'a>(refusal: &str, offered: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-');
    let words: Vec<&str> = refusal.split(|letter| !is_in_name(letter)).collect();
    let place =
        |list: &str| words.windows(2).find_map(|pair| pair[1].parse::<usize>().ok().filter(|_| pair[0] == list));
    let by_place = place("function_declarations").or_else(|| place("tools")).and_then(|place| offered.get(place));
    by_place.or_else(|| offered.iter().find(|spec| words.contains(&spec.name.as_str())))
}

/// `messages` for a chat template that wants a reply after tool results before the user speaks again. A picture in a
/// result counts as the user speaking, since that is how such APIs must be sent it.
fn alternating(messages: &[Message]) -> Vec<Message> {
    let bridge = || Message::Assistant { origin: String::new(), parts: vec![Part::text("I have the results.")] };
    let mut arranged = Vec::with_capacity(messages.len());
    let mut pictures = Vec::new();
    let mut results_are_unanswered = false;
    for (index, message) in messages.iter().enumerate() {
        let mut message = message.clone();
        match &mut message {
            Message::ToolResult { content, .. } => {
                let inside = content.iter_mut().filter(|piece| is_image(piece));
                pictures
                    .extend(inside.map(|picture| std::mem::replace(picture, Content::text("[The image follows.]"))));
                results_are_unanswered = true;
            }
            // A reply of nothing but reasoning is never sent.
            Message::Assistant { parts, .. }
                if Part::calls(parts).count() == 0 && Part::joined(parts).trim().is_empty() => {}
            Message::Assistant { .. } => results_are_unanswered = false,
            Message::User(_) => arranged.extend(std::mem::take(&mut results_are_unanswered).then(bridge)),
        }
        arranged.push(message);
        if !pictures.is_empty() && !matches!(messages.get(index + 1), Some(Message::ToolResult { .. })) {
            arranged.extend([bridge(), Message::User(std::mem::take(&mut pictures))]);
            results_are_unanswered = false;
        }
    }
    arranged
}

/// What the user is told of a change that was recorded.
pub(super) fn notice(event: &EventKind) -> Option<String> {
    let (how, reason) = match event {
        EventKind::ImagesRemoved { reason } => ("without the images".into(), reason),
        EventKind::Workaround { change, reason, .. } => {
            let how = match change {
                Workaround::WithoutReasoning => "without the model's earlier reasoning".into(),
                Workaround::PlainSchemas { tools } => format!("with a simpler schema for {}", tools.join(", ")),
                Workaround::WithoutTools { tools } => format!("without {}", tools.join(", ")),
                _ => "with roles that alternate".to_owned(),
            };
            (how, reason)
        }
        _ => return None,
    };
    Some(format!("Going on {how}: {reason}"))
}

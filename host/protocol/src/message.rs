//! A conversation, in a form that no vendor owns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// What the user said, or a delegate's brief.
    User(Vec<Content>),
    /// What a model said.
    Assistant {
        /// The `provider/model` that said it. Opaque payloads are sent back there and nowhere else.
        origin: String,
        /// The reply, in the order it was streamed.
        parts: Vec<Part>,
    },
    /// The answer to one tool call.
    ToolResult {
        /// The [`ToolCall::id`] that this answers.
        call_id: String,
        /// The tool that was called.
        name: String,
        /// What the model is shown.
        content: Vec<Content>,
        /// Whether the call failed.
        is_error: bool,
    },
}

/// Something shown to a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// A picture.
    Image {
        /// Such as `image/png`.
        media_type: String,
        /// The file's bytes in standard base64.
        data: String,
    },
}

impl Content {
    /// A piece of plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// The text of `content`, one piece a line, with a marker in place of each picture.
    pub fn joined(content: &[Self]) -> String {
        let pieces = content.iter().map(|piece| match piece {
            Self::Text { text } => text.as_str(),
            Self::Image { .. } => "[image]",
        });
        pieces.collect::<Vec<_>>().join("\n")
    }
}

/// One piece of a model's reply. Each may carry an `opaque` payload, such as a signature, that only its adapter reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    /// Text for the user.
    Text {
        /// The text.
        text: String,
        /// The adapter's payload, kept byte for byte.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<String>,
    },
    /// The model's reasoning. The text is empty when the provider hides it.
    Reasoning {
        /// The text.
        text: String,
        /// The adapter's payload, kept byte for byte.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<String>,
    },
    /// A request to run a tool.
    ToolCall(ToolCall),
}

impl Part {
    /// Text with no payload.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), opaque: None }
    }

    /// The visible text of a reply.
    pub fn joined(parts: &[Self]) -> String {
        parts.iter().filter_map(|part| if let Self::Text { text, .. } = part { Some(&**text) } else { None }).collect()
    }

    /// The tool calls of a reply, in order.
    pub fn calls(parts: &[Self]) -> impl Iterator<Item = &ToolCall> {
        parts.iter().filter_map(|part| if let Self::ToolCall(call) = part { Some(call) } else { None })
    }
}

/// A request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// JSON text as the model wrote it, so it may be malformed.
    pub arguments: String,
    /// The adapter's payload, kept byte for byte.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<String>,
}

impl ToolCall {
    /// A call with no payload. `arguments` is JSON text or a `serde_json::Value`.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl ToString) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.to_string(), opaque: None }
    }
}

//! The client's hooks, and the pause for a client that has fallen behind.

use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::ToolCall;
use remit_tools::{Hook, Moment, Occasion, Reaction, plain_arguments};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::callbacks::Callbacks;
use super::{parse, tool_result};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum When {
    SessionStart,
    Prompt,
    BeforeTool,
    AfterTool,
    Stop,
}

pub(super) struct Hooks {
    pub callbacks: Arc<Callbacks>,
    /// The client hears of no other moment.
    pub wanted: Vec<When>,
}

/// A field that is not known is a failure, since it may have been meant to block.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Said {
    block: Option<String>,
    context: Option<String>,
    notice: Option<String>,
    interrupt: bool,
    arguments: Option<Map<String, Value>>,
    ask: Option<String>,
}

#[async_trait]
impl Hook for Hooks {
    fn name(&self) -> &str {
        "of the program"
    }

    async fn react(&self, Occasion { moment, caller, .. }: Occasion<'_>) -> Reaction {
        let when = When::of(moment);
        if when == When::BeforeTool {
            self.callbacks.feed.caught_up().await;
        }
        if !self.wanted.contains(&when) {
            return Reaction::default();
        }
        let mut told = describe(moment);
        told["agent"] = json!(caller.name());
        match self.callbacks.request("_remit/hook", json!({"moment": when, "input": told})).await.and_then(parse) {
            Ok(Said { block, context, notice, interrupt, arguments, ask }) => {
                let arguments = arguments.map(|arguments| Value::Object(arguments).to_string());
                Reaction { block, context, notice, interrupt, arguments, ask, ..Reaction::default() }
            }
            Err(error) => {
                let failure = format!("it failed ({})", error.message);
                let guards = matches!(when, When::Prompt | When::BeforeTool);
                Reaction { block: guards.then(|| failure.clone()), notice: Some(failure), ..Reaction::default() }
            }
        }
    }
}

impl When {
    fn of(moment: Moment<'_>) -> Self {
        match moment {
            Moment::SessionStart { .. } => Self::SessionStart,
            Moment::Prompt { .. } => Self::Prompt,
            Moment::BeforeTool { .. } => Self::BeforeTool,
            Moment::AfterTool { .. } => Self::AfterTool,
            Moment::Stop { .. } => Self::Stop,
        }
    }
}

fn describe(moment: Moment<'_>) -> Value {
    let arguments = |call: &ToolCall| plain_arguments(&call.name, &call.arguments).unwrap_or_default();
    match moment {
        Moment::SessionStart { is_resumed } => json!({"is_resumed": is_resumed}),
        Moment::Prompt { text } => json!({"text": text}),
        Moment::BeforeTool { call } => json!({"tool": call.name, "arguments": arguments(call)}),
        Moment::AfterTool { call, outcome } => {
            json!({"tool": call.name, "arguments": arguments(call), "result": tool_result(outcome)})
        }
        Moment::Stop { answer, is_repeat } => json!({"answer": answer, "is_repeat": is_repeat}),
    }
}

//! The client's functions, as a session's tools and approver. A call that is dropped is withdrawn from the client.

use std::sync::Arc;

use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Result, UntypedMessage};
use async_trait::async_trait;
use remit_protocol::{Answer, Code, FileDiff, ToolError, ToolOutcome, ToolSpec};
use remit_tools::{Approver, Call, Caller, Question, Tool};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::feed::Feed;
use super::{meta, own_part};
use crate::acp::approval::{allowance, answers};
use crate::acp::refused;
use crate::mcp::client::reply;

/// The longest name that every provider takes.
const MAX_NAME_CHARS: usize = 64;

pub(super) struct Callbacks {
    pub feed: Feed,
}

impl Callbacks {
    /// Sends a request of our own about this session.
    pub(super) async fn request(&self, method: &str, mut params: Value) -> Result<Value> {
        params["sessionId"] = json!(self.feed.session.get());
        self.feed.client.send_request(UntypedMessage { method: method.into(), params }).block_task().await
    }
}

#[async_trait]
impl Approver for Callbacks {
    async fn approve(&self, Question { request, arguments, diffs, .. }: Question) -> Answer {
        let Some(session) = self.feed.session.get().cloned() else { return Answer::Deny(String::new()) };
        let mut approval = json!(request);
        approval["arguments"] = Value::Object(arguments);
        approval["diff"] = json!((!diffs.is_empty()).then(|| FileDiff::unified(&diffs)));

        let call =
            ToolCallUpdate::new(request.call_id.clone(), ToolCallUpdateFields::new().title(request.tool.clone()));
        let question = RequestPermissionRequest::new(session, call, answers(&request)).meta(meta(approval));
        let response = match self.feed.client.send_request(question).block_task().await {
            Ok(response) => response,
            Err(error) => return Answer::Deny(format!("the approval failed: {}", error.message)),
        };
        let allowed = match &response.outcome {
            RequestPermissionOutcome::Selected(chosen) => allowance(&chosen.option_id.to_string()),
            _ => None,
        };
        let reason = || own_part(response.meta).unwrap_or_default()["reason"].as_str().unwrap_or_default().into();
        allowed.unwrap_or_else(|| Answer::Deny(reason()))
    }
}

/// A tool that the client runs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Function {
    pub name: String,
    description: String,
    schema: Map<String, Value>,
}

impl Function {
    pub(super) fn into_tool(self, callbacks: Arc<Callbacks>) -> Result<Arc<dyn Tool>> {
        let Self { name, description, schema } = self;
        let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        if !is_plain || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
            let rule = format!("use up to {MAX_NAME_CHARS} letters, digits, `_` and `-`");
            return Err(refused(format!("a tool cannot be named `{name}`; {rule}")));
        }
        Ok(Arc::new(FunctionTool { spec: ToolSpec::new(name, description, Value::Object(schema)), callbacks }))
    }
}

struct FunctionTool {
    spec: ToolSpec,
    callbacks: Arc<Callbacks>,
}

#[async_trait]
impl Tool for FunctionTool {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        self.spec.clone()
    }

    /// The client answers as an MCP server would, and its result is bounded in the same way.
    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let params = json!({"name": self.spec.name, "arguments": call.args::<Map<String, Value>>()?});
        let answer = self.callbacks.request("_remit/function", params).await.and_then(super::parse);
        let result = answer.map_err(|error| ToolError::new(Code::Failed, error.message))?;
        call.blocking(|call| Ok(reply::outcome(call, result))).await
    }
}

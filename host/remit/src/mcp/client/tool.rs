//! One of a server's tools, behind the same door as every other.

use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::text::{head_and_tail, one_line};
use remit_protocol::{Permission, ToolError, ToolOutcome, ToolSpec};
use remit_tools::{Ask, Call, Caller, MAIN_AGENT, Tool};
use rmcp::model::{CallToolRequestParams, JsonObject};
use serde_json::Value;

use super::link::Link;
use super::reply;
use crate::Found;

/// The least that any provider accepts.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 4_000;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_TOOLS: usize = 128;

/// The tools that the settings choose, in an order that does not depend on the server's.
pub(super) fn offer(link: &Arc<Link>, mut listed: Vec<rmcp::model::Tool>) -> Found {
    let (server, mut problems) = (&link.server, Vec::new());
    if let Some(wanted) = &server.config.tools {
        let missing = wanted.iter().filter(|name| !listed.iter().any(|tool| tool.name == **name));
        problems.extend(missing.map(|name| format!("has no tool named {name}")));
        listed.retain(|tool| wanted.iter().any(|name| tool.name == *name));
    }
    listed.sort_by(|one, other| one.name.cmp(&other.name));
    if listed.len() > MAX_TOOLS {
        problems
            .push(format!("has {} tools, and only {MAX_TOOLS} are offered; choose some with `tools`", listed.len()));
    }
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    for tool in listed.into_iter().take(MAX_TOOLS) {
        let mut schema = Arc::unwrap_or_clone(tool.input_schema);
        schema.shift_remove("$schema");
        schema.insert("type".into(), "object".into());
        schema.entry("properties").or_insert_with(|| JsonObject::new().into());
        let description =
            head_and_tail(tool.description.as_deref().unwrap_or_default(), MAX_DESCRIPTION_CHARS, |_| " … ".into());
        let spec = ToolSpec::new(local_name(&server.name, &tool.name), description, Value::Object(schema));
        if spec.schema.len() > MAX_SCHEMA_BYTES {
            let name = one_line(&tool.name, MAX_NAME_CHARS);
            problems
                .push(format!("has a schema of over {} KB for {name}, which is not offered", MAX_SCHEMA_BYTES >> 10));
        } else {
            tools.push(Arc::new(Remote { link: link.clone(), remote_name: tool.name.into(), spec }));
        }
    }
    let warnings = problems.iter().map(|problem| format!("The MCP server {} {problem}.", server.name));
    Found { tools, warnings: warnings.collect() }
}

/// `mcp__SERVER__TOOL`. A name that has to be changed or cut ends in a digest, so that it stays unlike the others.
fn local_name(server: &str, tool: &str) -> String {
    let whole = format!("mcp__{server}__{tool}");
    let mut name = whole.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    if name != whole || name.len() > MAX_NAME_CHARS {
        name.truncate(MAX_NAME_CHARS - 9);
        name.extend(["_", &blake3::hash(whole.as_bytes()).to_hex()[..8]]);
    }
    name
}

struct Remote {
    link: Arc<Link>,
    remote_name: String,
    spec: ToolSpec,
}

#[async_trait]
impl Tool for Remote {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        self.spec.clone()
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let arguments: JsonObject = call.args()?;
        // Otherwise a server that can write would be a way out of Plan mode, or out of a delegate's bounds.
        for held in &self.link.held {
            call.check_acting_through(held).map_err(|mut error| {
                error.message = format!("The MCP server {} holds more than you do. {error}", self.link.server.name);
                error
            })?;
        }
        let detail = format!("{:#}", Value::Object(arguments.clone()));
        call.authorize(Ask::one(Permission::Tool(Some(self.spec.name.clone())), detail)).await?;
        if self.link.held.iter().any(|held| matches!(held, Permission::Edit(_))) {
            remit_tools::journal::before_command(call).await?;
        }
        let result =
            self.link.call(CallToolRequestParams::new(self.remote_name.clone()).with_arguments(arguments)).await?;
        call.blocking(move |call| Ok(reply::outcome(call, result))).await
    }

    /// The next call, which must be able to write too, starts the server anew.
    fn stop_writers(&self) {
        if self.link.held.iter().any(Permission::changes_files) {
            let link = self.link.clone();
            self.link.runtime.spawn(async move { link.kill().await });
        }
    }

    /// The connection belongs to the session, so a delegate's end leaves it open.
    async fn release(&self, caller: &Caller) {
        if caller.id() == MAIN_AGENT {
            self.link.close().await;
        }
    }
}

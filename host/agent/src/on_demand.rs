//! Tools that are listed by name until the model asks for them. A few MCP servers can have more schemas than the rest
//! of a request has text, and every round pays for them.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_tools::{Call, Caller, Tool};
use serde::Deserialize;

use crate::names::LOAD_TOOLS;

/// About 3,000 tokens.
const MAX_EAGER_BYTES: usize = 12_000;
const SCHEMA: &str =
    r#"{"type":"object","properties":{"names":{"type":"array","items":{"type":"string"}}},"required":["names"]}"#;

/// It changes nothing itself: what is loaded follows from the calls of it in an agent's history.
pub(crate) struct LoadTools {
    names: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Arguments {
    names: Vec<String>,
}

fn is_of_server(name: &str) -> bool {
    name.starts_with("mcp__")
}

impl LoadTools {
    /// `None` if the servers' tools among `specs` are small enough to be sent whole.
    pub(crate) fn if_needed(specs: &[ToolSpec]) -> Option<Arc<dyn Tool>> {
        let of_servers = || specs.iter().filter(|spec| is_of_server(&spec.name));
        let bytes: usize = of_servers().map(|spec| spec.name.len() + spec.description.len() + spec.schema.len()).sum();
        let names = of_servers().map(|spec| spec.name.clone()).collect();
        (bytes > MAX_EAGER_BYTES).then(|| Arc::new(Self { names }) as _)
    }

    fn within(&self, caller: &Caller) -> Vec<&str> {
        self.names.iter().map(String::as_str).filter(|name| caller.grant().has_tool(name)).collect()
    }
}

/// `specs`, less those that wait to be loaded.
pub(crate) fn offered(mut specs: Vec<ToolSpec>, loaded: &HashSet<String>) -> Vec<ToolSpec> {
    if specs.iter().any(|spec| spec.name == LOAD_TOOLS) {
        specs.retain(|spec| !is_of_server(&spec.name) || loaded.contains(&spec.name));
    }
    specs
}

/// The tools that a call with these arguments loads.
pub(crate) fn names_in(arguments: &str) -> Vec<String> {
    serde_json::from_str::<Arguments>(arguments).unwrap_or_default().names
}

#[async_trait]
impl Tool for LoadTools {
    fn name(&self) -> &str {
        LOAD_TOOLS
    }

    fn spec(&self, caller: &Caller) -> ToolSpec {
        let names = self.within(caller).join(", ");
        let description = format!("Load more tools, to call from your next reply on. Name all you may need: {names}");
        ToolSpec::new(LOAD_TOOLS, description, SCHEMA)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let (Arguments { names }, known) = (call.args()?, self.within(call.caller()));
        if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
            let message =
                format!("Nothing was loaded: no tool is named {unknown}. Spell names as {LOAD_TOOLS} lists them.");
            return Err(ToolError::new(Code::NotFound, message));
        }
        Ok(ToolOutcome::ok(format!("You can now call: {}.", names.join(", "))))
    }
}

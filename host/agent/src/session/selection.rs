//! The tools that a session is cut down to.

/// Names of tools, in any case. `mcp__SERVER` and `mcp__SERVER__*` stand for all of a server's.
#[derive(Default)]
pub(super) struct Selection(Option<Vec<String>>);

impl Selection {
    pub(super) fn of(names: Vec<String>) -> Self {
        Self(Some(names))
    }

    pub(super) fn has(&self, tool: &str) -> bool {
        self.0.as_ref().is_none_or(|names| names.iter().any(|name| stands_for(name, tool)))
    }

    /// The selected names that stand for none of `tools`.
    pub(super) fn unknown<'a>(&'a self, tools: &'a [String]) -> impl Iterator<Item = &'a String> {
        self.0.iter().flatten().filter(|name| !tools.iter().any(|tool| stands_for(name, tool)))
    }

    /// Whether it could hold any tool besides `tools`.
    pub(super) fn goes_beyond(&self, tools: &[String]) -> bool {
        self.0.is_none() || self.unknown(tools).next().is_some()
    }
}

fn stands_for(name: &str, tool: &str) -> bool {
    let (name, tool) = (name.to_lowercase(), tool.to_lowercase());
    let server = name.strip_suffix("__*").unwrap_or(&name);
    name == tool || (server.starts_with("mcp__") && tool.starts_with(&format!("{server}__")))
}

pub(super) fn no_such_tool(name: &str, tools: &[String]) -> String {
    format!("no tool is named {name}; the tools are: {}", tools.join(", "))
}

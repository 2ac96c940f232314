//! What a definition lets its delegate call.

use remit_protocol::text::fits;
use remit_protocol::{Permission, Rule};
use remit_sandbox::Limit;

use super::frontmatter::loose;

/// The tools that a definition can name.
pub const ASSIGNABLE_TOOLS: [&str; 7] = ["Read", "Glob", "Grep", "BrowserPreview", "Bash", "Edit", "Write"];
pub(super) const READ_TOOLS: [&str; 3] = ["Read", "Glob", "Grep"];
pub(super) const WRITE_TOOLS: [&str; 2] = ["Edit", "Write"];

/// A definition's say over tools.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolList {
    /// Whether it takes its parent's tools, plugins included, as well as `names`.
    pub inherit: bool,
    /// The assignable tools that it holds.
    pub names: Vec<&'static str>,
    /// The MCP and plugin tools that it names, as they were written.
    pub others: Vec<String>,
    /// What it must not have, as it was written. This decides for the tools that are not assignable.
    pub denied: Vec<String>,
    /// If set, Bash runs only commands that begin with one of these.
    pub commands: Option<Vec<String>>,
}

impl ToolList {
    /// Whether it denies a tool that is not assignable. An MCP server's name stands for all its tools.
    pub(super) fn denies(&self, tool: &str) -> bool {
        let server = tool.rmatch_indices("__").map(|(end, _)| &tool[..end]);
        let names: Vec<_> = [tool].into_iter().chain(server).chain(tool.strip_prefix("mcp__")).map(loose).collect();
        self.denied.iter().map(|denied| loose(denied)).any(|denied| names.iter().any(|name| fits(&denied, name)))
    }

    /// Those of [`Self::others`] that stand for none of `tools`.
    pub(crate) fn missing_among(&self, tools: &[String]) -> Vec<&str> {
        let is_missing = |written: &&str| !tools.iter().any(|tool| stands_for(written, tool));
        self.others.iter().map(String::as_str).filter(is_missing).collect()
    }

    /// Narrows Bash to the commands that also begin with one of `prefixes`.
    pub(super) fn keep_commands(&mut self, prefixes: Vec<String>) {
        let within = |narrow: &[String], wide: &[String]| -> Vec<String> {
            let bash = |prefix: &String| Permission::Bash(Some(prefix.clone()));
            narrow.iter().filter(|prefix| wide.iter().any(|held| bash(held).covers(&bash(prefix)))).cloned().collect()
        };
        let mut kept = match &self.commands {
            Some(listed) => [within(listed, &prefixes), within(&prefixes, listed)].concat(),
            None => prefixes,
        };
        kept.sort();
        kept.dedup();
        self.commands = Some(kept);
    }

    /// Whether it can change the workspace. Bash alone cannot.
    pub fn writes(&self) -> bool {
        self.names.iter().any(|name| WRITE_TOOLS.contains(name))
    }

    /// The tools as a person would list them.
    pub fn labels(&self) -> Vec<String> {
        let label = |name: &&str| match &self.commands {
            Some(commands) if *name == "Bash" => commands.iter().map(|prefix| format!("Bash({prefix})")).collect(),
            _ => vec![name.to_string()],
        };
        self.names
            .iter()
            .flat_map(label)
            .chain(self.others.iter().cloned())
            .chain(self.inherit.then(|| "inherit".into()))
            .collect()
    }

    /// The limit that this list sets on a parent holding `parents_tools`. `also` are granted whatever the list says.
    pub(crate) fn limit(&self, source: Rule, parents_tools: &[String], also: &[&str]) -> Limit {
        let is_named = |tool: &str| self.others.iter().any(|written| stands_for(written, tool));
        let is_inherited =
            |tool: &str| (self.inherit || is_named(tool)) && !ASSIGNABLE_TOOLS.contains(&tool) && !self.denies(tool);
        let tools: Vec<_> = parents_tools
            .iter()
            .map(String::as_str)
            .filter(|tool| self.names.contains(tool) || is_inherited(tool))
            .collect();
        let writes = tools.iter().any(|tool| WRITE_TOOLS.contains(tool));
        let limit = Limit::new(source).only_tools(tools.into_iter().chain(also.iter().copied()));
        let limit = if writes { limit } else { limit.read_only() };
        let is_outside = |permission: &Permission| matches!(permission, Permission::Read(_) | Permission::Write(_));
        let stays_inside = self.denied.iter().any(|name| loose(name) == "externaldirectory");
        let limit = limit.only(Permission::everything().into_iter().filter(|kind| !(stays_inside && is_outside(kind))));
        self.commands.iter().fold(limit, |limit, commands| limit.commands(commands.clone()))
    }
}

/// Whether `written` names `tool`: a plugin in any spelling, or an MCP tool exactly, by a pattern or by its server.
fn stands_for(written: &str, tool: &str) -> bool {
    match written.starts_with("mcp__") {
        true => {
            fits(written, tool) || (written.matches("__").count() == 1 && tool.starts_with(&format!("{written}__")))
        }
        false => loose(written) == loose(tool),
    }
}

//! The ceiling on what an agent can do.

use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::Arc;

use remit_protocol::text::fits;
use remit_protocol::{Permission, Rule, ToolError};

/// One source's say in a [`Grant`]: the session, the mode, a definition, ownership or a plugin's settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    source: Rule,
    explanation: Option<String>,
    only_tools: Option<Vec<String>>,
    denied_tools: Vec<String>,
    permissions: Vec<Permission>,
}

impl Limit {
    /// A limit that forbids nothing yet. `source` names it in denials, in the log and in `remit inspect`.
    pub fn new(source: impl Into<Rule>) -> Self {
        Self {
            source: source.into(),
            explanation: None,
            only_tools: None,
            denied_tools: vec![],
            permissions: Permission::everything(),
        }
    }

    /// Words its refusals as "NEED is outside `explanation`", for a limit that is not the calling agent's own.
    pub fn explained_as(self, explanation: String) -> Self {
        self.refusing_as(format!("outside {explanation}"))
    }

    /// Words its refusals as "NEED is `explanation`".
    pub(crate) fn refusing_as(self, explanation: String) -> Self {
        Self { explanation: Some(explanation), ..self }
    }

    /// Forbids every tool but these.
    pub fn only_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only_tools = Some(names.into_iter().map(Into::into).filter(|name| self.has_tool(name)).collect());
        self
    }

    /// Forbids these tools, in any case. In a name, `*` stands for any text.
    pub fn without_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.denied_tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Forbids everything that `permissions` do not cover.
    pub fn only(mut self, permissions: impl IntoIterator<Item = Permission>) -> Self {
        self.permissions = intersection(&self.permissions, &permissions.into_iter().collect::<Vec<_>>());
        self
    }

    /// Forbids every change: to the workspace, to git and outside. Scratch stays writable.
    pub fn read_only(self) -> Self {
        self.editing([]).keeping(&Permission::Git, [])
    }

    /// Forbids changes to any file but those under `paths`, which are canonical and relative to the workspace.
    pub fn editing(self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.keeping(&Permission::Edit(None), paths.into_iter().map(|path| Permission::Edit(Some(path))))
            .keeping(&Permission::Write(PathBuf::new()), [])
            .keeping(&Permission::Workspace, [])
    }

    /// Forbids commands that begin with none of `prefixes`.
    pub fn commands(self, prefixes: impl IntoIterator<Item = String>) -> Self {
        self.keeping(&Permission::Bash(None), prefixes.into_iter().map(|prefix| Permission::Bash(Some(prefix))))
    }

    /// Narrows one kind of permission to `kept`, and leaves the other kinds alone.
    fn keeping(self, kind: &Permission, kept: impl IntoIterator<Item = Permission>) -> Self {
        let others = Permission::everything().into_iter().filter(|other| discriminant(other) != discriminant(kind));
        self.only(others.chain(kept))
    }

    /// The name of this limit.
    pub fn source(&self) -> &Rule {
        &self.source
    }

    fn has_tool(&self, name: &str) -> bool {
        let listed = |names: &[String]| names.iter().any(|listed| listed == name);
        let is_denied = |denied: &String| fits(&denied.to_ascii_lowercase(), &name.to_ascii_lowercase());
        self.only_tools.as_deref().is_none_or(listed) && !self.denied_tools.iter().any(is_denied)
    }

    fn tool_refusal(&self, name: &str) -> ToolError {
        let usual = || format!("outside this agent's grant ({}).", self.source);
        let explanation = self.explanation.clone().unwrap_or_else(usual);
        ToolError::denied(self.source.clone(), format!("{name} is {explanation}"))
    }

    fn refusal(&self, need: &Permission) -> ToolError {
        if let Some(explanation) = &self.explanation {
            return ToolError::denied(self.source.clone(), format!("`{need}` is {explanation}"));
        }
        let same_kind = self.permissions.iter().filter(|held| discriminant(*held) == discriminant(need));
        let held: Vec<_> = same_kind.map(ToString::to_string).collect();
        let instead = if held.is_empty() { String::new() } else { format!(" It permits only: {}.", held.join(", ")) };
        let message = format!(
            "`{need}` is outside this agent's grant ({}), and no approval can widen that.{instead} \
             Work within the grant, or report what is needed.",
            self.source
        );
        ToolError::denied(self.source.clone(), message)
    }
}

/// What an agent can do at most: the intersection of its [`Limit`]s. No method widens it.
///
/// Reading the workspace and using scratch come with the tools that do so. Whether a use must first be approved is
/// not the grant's business, and the hard denies are the [`Workspace`](crate::Workspace)'s.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    limits: Arc<[Limit]>,
}

impl Grant {
    /// A session's grant.
    pub fn new(ceiling: Limit) -> Self {
        Self { limits: [ceiling].into() }
    }

    /// This grant, less what `limit` forbids.
    #[must_use]
    pub fn narrow(&self, limit: Limit) -> Self {
        Self { limits: self.limits.iter().cloned().chain([limit]).collect() }
    }

    /// Whether the tool may be called.
    pub fn has_tool(&self, name: &str) -> bool {
        self.limits.iter().all(|limit| limit.has_tool(name))
    }

    /// Refuses a tool, naming the limit that forbids it.
    pub fn check_tool(&self, name: &str) -> Result<(), ToolError> {
        let refusing = self.limits.iter().find(|limit| !limit.has_tool(name));
        refusing.map_or(Ok(()), |limit| Err(limit.tool_refusal(name)))
    }

    /// Refuses a need, naming the limit that forbids it.
    pub fn check(&self, need: &Permission) -> Result<(), ToolError> {
        let refusing = self.limits.iter().find(|limit| !limit.permissions.iter().any(|held| held.covers(need)));
        refusing.map_or(Ok(()), |limit| Err(limit.refusal(need)))
    }

    /// Whether [`Self::check`] passes.
    pub fn permits(&self, need: &Permission) -> bool {
        self.check(need).is_ok()
    }

    /// The part of `permissions` that lies inside this grant.
    pub fn clamp(&self, permissions: &[Permission]) -> Vec<Permission> {
        self.limits.iter().fold(permissions.to_vec(), |kept, limit| intersection(&kept, &limit.permissions))
    }

    /// The limits, the session's first.
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }
}

/// Permissions nest like paths, so where two overlap, one covers the other and the narrower is what both allow.
fn intersection(ours: &[Permission], theirs: &[Permission]) -> Vec<Permission> {
    let mut both: Vec<Permission> = Vec::new();
    for (narrow, wide) in [(ours, theirs), (theirs, ours)] {
        for permission in narrow {
            if wide.iter().any(|held| held.covers(permission)) && !both.contains(permission) {
                both.push(permission.clone());
            }
        }
    }
    // The one overlap without nesting: writing a folder, and reading something inside it or above it.
    for (writes, reads) in [(ours, theirs), (theirs, ours)] {
        for permission in writes {
            let Permission::Write(path) = permission else { continue };
            let read = Permission::Read(path.clone());
            if reads.iter().any(|held| held.covers(&read)) && !both.iter().any(|held| held.covers(&read)) {
                both.push(read);
            }
        }
    }
    both
}

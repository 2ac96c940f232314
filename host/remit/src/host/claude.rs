//! Claude Code's `settings.json`: its deny rules in Remit's words, and what else is in it.

use std::path::Path;

use remit_protocol::Permission;
use remit_sandbox::workspace::Deny;
use serde_json::{Map, Value};

/// The tools that go by another name here.
const RENAMED: [(&str, &str); 2] = [("Agent", "Task"), ("AskUserQuestion", "Ask")];
/// These take something away that Remit never gives, or change nothing.
const HARMLESS_KEYS: [&str; 3] = ["$schema", "permissions.disableBypassPermissionsMode", "permissions.disableAutoMode"];

#[derive(Default)]
pub(super) struct Settings {
    pub denies: Vec<Deny>,
    /// From rules such as `Agent(NAME)`.
    pub disabled_agents: Vec<String>,
    pub hooks: Value,
    /// The servers of `.mcp.json` that it turns off.
    pub disabled_servers: Vec<String>,
    /// One line for each deny rule that has no counterpart.
    pub lost_rules: Vec<String>,
    /// The keys that have no effect.
    pub other_keys: Vec<String>,
}

/// Where a rule's path starts.
#[derive(Clone, Copy)]
pub(super) struct Anchors<'a> {
    /// For `/path`.
    pub settings: &'a Path,
    /// For `path` and `./path`, if not the workspace.
    pub relative: Option<&'a Path>,
}

impl Settings {
    pub fn parse(text: &str, file: &Path, anchors: Anchors) -> Result<Self, String> {
        let text = if text.trim().is_empty() { "{}" } else { text };
        let mut keys: Map<_, _> =
            serde_json::from_str(text).map_err(|error| format!("it is not valid JSON ({error})"))?;
        match keys.shift_remove("permissions") {
            Some(Value::Object(inner)) => {
                keys.extend(inner.into_iter().map(|(key, value)| (format!("permissions.{key}"), value)))
            }
            None | Some(Value::Null) => {}
            Some(_) => return Err("`permissions` must be an object".into()),
        }
        let mut list = |key: &str| {
            let listed: Result<Option<Vec<String>>, _> =
                serde_json::from_value(keys.shift_remove(key).unwrap_or_default());
            listed.map(Option::unwrap_or_default).map_err(|_| format!("`{key}` must be a list of texts"))
        };
        let rules = list("permissions.deny")?;
        let mut settings = Self { disabled_servers: list("disabledMcpjsonServers")?, ..Self::default() };
        for rule in rules {
            if settings.deny(rule.trim(), file, anchors).is_none() {
                settings
                    .lost_rules
                    .push(format!("the deny rule `{rule}` has no counterpart in Remit, and is not enforced"));
            }
        }
        settings.hooks = keys.shift_remove("hooks").unwrap_or_default();
        let says_something = |value: &Value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty());
        keys.retain(|key, value| says_something(value) && !HARMLESS_KEYS.contains(&&**key));
        settings.other_keys = keys.into_iter().map(|(key, _)| key).collect();
        Ok(settings)
    }

    /// Adds the counterpart of `rule`, if there is one. It may deny more than the rule does, and never less.
    fn deny(&mut self, rule: &str, file: &Path, anchors: Anchors) -> Option<()> {
        let (tool, scope) = split_rule(rule)?;
        let tools = |names: &[&str]| names.iter().map(|name| Permission::Tool(Some((*name).into()))).collect();
        let mut start = None;
        let mut path = |pattern| {
            let (path, anchor) = path_pattern(pattern, anchors)?;
            start = anchor.map(Path::to_owned);
            Some(path.into())
        };
        let permissions: Vec<Permission> = match (tool, scope) {
            ("Bash", None) => vec![Permission::Bash(None)],
            ("Bash", Some(pattern)) if !is_about_parameter(pattern) => {
                vec![Permission::Bash(Some(command_prefix(pattern).into()))]
            }
            ("Read", None) => tools(&["Read", "Grep", "Glob"]),
            ("Read" | "Grep" | "Glob", Some(pattern)) => vec![Permission::Read(path(pattern)?)],
            ("Edit", None) => vec![Permission::Edit(None)],
            ("Edit" | "Write" | "MultiEdit" | "NotebookEdit", Some(pattern)) => vec![Permission::Write(path(pattern)?)],
            ("WebFetch", Some("domain:*")) => tools(&["WebFetch"]),
            ("WebFetch", Some(scope)) => {
                let host = scope.strip_prefix("domain:")?.trim().rsplit("://").next()?.split('/').next()?;
                vec![Permission::Net(Some(host.to_lowercase()))]
            }
            ("Agent" | "Task", Some(name)) if !name.contains([':', '*']) => {
                self.disabled_agents.push(if name == "Explore" { "explorer" } else { name }.into());
                vec![]
            }
            (_, Some(_)) => return None,
            (server, None)
                if server.starts_with("mcp__") && server.matches("__").count() == 1 && !server.contains('*') =>
            {
                tools(&[&format!("{server}__*")])
            }
            (name, None) => tools(&[RENAMED.iter().find(|(theirs, _)| *theirs == name).map_or(name, |(_, ours)| ours)]),
        };
        let source = file.display().to_string();
        let deny = |permission| Deny { permission, source: source.clone(), start: start.clone() };
        let denies = Vec::from_iter(permissions.into_iter().map(deny));
        // The file is another program's, so a rule that Remit would refuse is named and does not stop it.
        denies.iter().all(|deny| deny.doubt().is_none()).then(|| self.denies.extend(denies))
    }
}

/// `Tool(scope)` as its two parts. A scope of `*` is none.
pub(super) fn split_rule(rule: &str) -> Option<(&str, Option<&str>)> {
    let (tool, scope) = match rule.split_once('(') {
        Some((tool, rest)) => (tool.trim(), Some(rest.strip_suffix(')')?.trim())),
        None => (rule, None),
    };
    (!tool.is_empty() && !tool.contains(' ')).then_some((tool, scope.filter(|scope| !matches!(*scope, "" | "*"))))
}

/// `git push:*` and `git push *` both stand for `git push` with any arguments, or none.
pub(super) fn command_prefix(pattern: &str) -> &str {
    pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")).unwrap_or(pattern).trim()
}

fn is_about_parameter(pattern: &str) -> bool {
    let name = pattern.split_once(':').map(|(name, _)| name.trim());
    name.is_some_and(|name| ["run_in_background", "dangerouslyDisableSandbox", "description"].contains(&name))
}

/// A pattern in gitignore's syntax as a path of a deny, and where that starts.
pub(super) fn path_pattern<'a>(pattern: &str, anchors: Anchors<'a>) -> Option<(String, Option<&'a Path>)> {
    let in_project = ["$CLAUDE_PROJECT_DIR/", "${CLAUDE_PROJECT_DIR}/"].iter().find_map(|it| pattern.strip_prefix(it));
    Some(match pattern {
        _ if let Some(rest) = in_project => (format!("./{rest}"), anchors.relative),
        _ if pattern.starts_with('!') => return None,
        _ if pattern.starts_with("//") => (pattern[1..].into(), None),
        _ if pattern.starts_with("~/") => (pattern.into(), None),
        _ if let Some(rest) = pattern.strip_prefix('/') => (format!("./{rest}"), Some(anchors.settings)),
        _ if pattern.starts_with("./") || pattern.starts_with("../") => (pattern.into(), anchors.relative),
        // A single name, of a file or a folder, matches at any depth.
        _ if !pattern.trim_end_matches("/**").trim_end_matches('/').contains('/') => {
            (format!("**/{pattern}"), anchors.relative)
        }
        _ if begins_with_real_name(pattern, anchors) => (format!("./{pattern}"), anchors.relative),
        _ => (pattern.into(), anchors.relative),
    })
}

/// Some frameworks have folders such as `$lang`, which would otherwise be taken for a variable.
#[expect(clippy::disallowed_methods, reason = "only whether a name exists")]
fn begins_with_real_name(pattern: &str, anchors: Anchors) -> bool {
    let first = pattern.split('/').next().filter(|first| first.starts_with('$'));
    first.is_some_and(|first| anchors.relative.unwrap_or(anchors.settings).join(first).exists())
}

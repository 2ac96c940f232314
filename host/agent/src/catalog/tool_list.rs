//! What a definition lets its delegate call, whichever host it was written for.
//!
//! A restriction that cannot be expressed exactly is rounded towards less: the whole tool goes, with a warning.

use remit_sandbox::Limit;
use serde_yaml::{Mapping, Value};

use super::Diagnostic;
use super::frontmatter::{Field, Frontmatter, items, loose, scalar, truth};

/// The tools that a definition can name.
pub const ASSIGNABLE_TOOLS: [&str; 7] = ["Read", "Glob", "Grep", "BrowserPreview", "Bash", "Edit", "Write"];
pub(super) const READ_TOOLS: [&str; 3] = ["Read", "Glob", "Grep"];
const WRITE_TOOLS: [&str; 2] = ["Edit", "Write"];

/// Our tools for a name from any host.
fn tools_named(name: &str) -> &'static [&'static str] {
    match loose(name).as_str() {
        "read" | "readfile" | "readmanyfiles" | "view" | "notebookread" => &["Read"],
        "glob" | "find" | "ls" | "list" | "listdirectory" | "listdir" => &["Glob"],
        "grep" | "grepsearch" | "searchfilecontent" => &["Grep"],
        "bash" | "shell" | "runshellcommand" => &["Bash"],
        "edit" | "multiedit" | "replace" | "patch" | "applypatch" | "editfile" => &["Edit"],
        "write" | "writefile" => &["Write"],
        "browserpreview" => &["BrowserPreview"],
        "*" | "all" => &ASSIGNABLE_TOOLS,
        _ => &[],
    }
}

/// A definition's say over tools.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolList {
    /// Whether it takes its parent's tools, plugins included, as well as `names`.
    pub inherit: bool,
    /// The assignable tools that it holds.
    pub names: Vec<&'static str>,
    /// Other tools that it must not inherit, as they were written.
    pub denied: Vec<String>,
    /// If set, Bash runs only commands that begin with one of these.
    pub commands: Option<Vec<String>>,
}

impl ToolList {
    pub(super) fn parse(front: &Frontmatter<'_>, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let mut reader = Reader { front, list: Self::default(), warnings: vec![] };
        match ["tools", "allowedtools"].into_iter().find_map(|key| front.get(key)) {
            None => reader.list.names = READ_TOOLS.into(),
            Some(field @ Field { value: Value::Mapping(switches), .. }) => reader.switches(field, switches)?,
            Some(field) => reader.names(field)?.iter().for_each(|item| reader.grant(item, field.line)),
        }
        reader.restrictions()?;
        let Reader { mut list, warnings: mut found, .. } = reader;
        if list.commands.as_ref().is_some_and(Vec::is_empty) {
            list.remove(&["Bash"]);
        }
        list.names = ASSIGNABLE_TOOLS.into_iter().filter(|tool| list.names.contains(tool)).collect();
        warnings.append(&mut found);
        Ok(list)
    }

    fn remove(&mut self, tools: &[&str]) {
        self.names.retain(|name| !tools.contains(name));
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
        self.names.iter().flat_map(label).chain(self.inherit.then(|| "inherit".into())).collect()
    }

    /// The limit that this list sets on a parent holding `parents_tools`. `also` are granted whatever the list says.
    pub(crate) fn limit(&self, source: String, parents_tools: &[String], also: &[&str]) -> Limit {
        let is_denied = |tool: &str| {
            let tool = loose(tool);
            self.denied
                .iter()
                .map(|name| loose(name))
                .any(|name| name.strip_suffix('*').map_or(name == tool, |start| tool.starts_with(start)))
        };
        let is_inherited = |tool: &str| self.inherit && !ASSIGNABLE_TOOLS.contains(&tool) && !is_denied(tool);
        let tools: Vec<_> = parents_tools
            .iter()
            .map(String::as_str)
            .filter(|tool| self.names.contains(tool) || is_inherited(tool))
            .collect();
        let writes = tools.iter().any(|tool| WRITE_TOOLS.contains(tool));
        let limit = Limit::new(source).only_tools(tools.into_iter().chain(also.iter().copied()));
        let limit = if writes { limit } else { limit.read_only() };
        self.commands.iter().fold(limit, |limit, commands| limit.commands(commands.clone()))
    }
}

struct Reader<'a> {
    front: &'a Frontmatter<'a>,
    list: ToolList,
    warnings: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn names(&self, field: &Field) -> Result<Vec<String>, Diagnostic> {
        items(&field.value).ok_or_else(|| self.front.fault(field.line, "expected a list of tool names"))
    }

    fn warn(&mut self, line: usize, message: String) {
        self.warnings.push(self.front.fault(line, message));
    }

    fn grant(&mut self, item: &str, line: usize) {
        let (name, scope) = split_scope(item);
        match (tools_named(name), scope) {
            _ if name.eq_ignore_ascii_case("inherit") => {
                self.list.inherit = true;
                self.list.names.extend(ASSIGNABLE_TOOLS);
            }
            ([], _) => self.warn(line, format!("`{item}` is not a tool that a delegate can be given, and is ignored")),
            (tools, None) => self.list.names.extend(tools),
            (["Bash"], Some(patterns)) => {
                self.list.names.push("Bash");
                let prefixes = self.prefixes(patterns.split(','), line);
                self.list.commands.get_or_insert_default().extend(prefixes);
            }
            (_, Some(_)) => self.warn(line, format!("`{item}` is ignored: only Bash can be narrowed by a pattern")),
        }
    }

    /// Command prefixes from patterns such as `git diff`, `git diff:*` and `git diff *`.
    fn prefixes<'p>(&mut self, patterns: impl Iterator<Item = &'p str>, line: usize) -> Vec<String> {
        let prefix =
            |pattern: &str| pattern.trim_end_matches(['*', ':', ' ']).split_whitespace().collect::<Vec<_>>().join(" ");
        let (usable, unusable): (Vec<_>, Vec<_>) =
            patterns.map(prefix).partition(|prefix| !prefix.is_empty() && !prefix.contains('*'));
        for pattern in unusable {
            self.warn(
                line,
                format!("the command pattern `{pattern}` is ignored: only a prefix such as `git diff` is understood"),
            );
        }
        usable
    }

    fn deny(&mut self, item: &str, line: usize) {
        let (name, scope) = split_scope(item);
        let tools = tools_named(name);
        if scope.is_some() && tools.iter().any(|tool| self.list.names.contains(tool)) {
            self.warn(line, format!("`{item}` cannot be denied in part, so all of {name} is denied"));
        }
        self.list.remove(tools);
        self.list.denied.push(name.into());
    }

    /// A map of tools to `true` or `false`, which adjusts the default tools.
    fn switches(&mut self, field: &Field, switches: &Mapping) -> Result<(), Diagnostic> {
        let read = |(name, on): (&Value, &Value)| Some((scalar(name)?, truth(&scalar(on)?)?));
        let switches: Option<Vec<_>> = switches.iter().map(read).collect();
        let switches =
            switches.ok_or_else(|| self.front.fault(field.line, "each tool in the map must be true or false"))?;
        if !switches.is_empty() && !switches.contains(&("*".into(), false)) {
            self.list.names = READ_TOOLS.into();
        }
        switches.iter().filter(|(_, on)| *on).for_each(|(name, _)| self.grant(name, field.line));
        switches.iter().filter(|(name, on)| !on && name != "*").for_each(|(name, _)| self.deny(name, field.line));
        Ok(())
    }

    fn restrictions(&mut self) -> Result<(), Diagnostic> {
        let front = self.front;
        for field in ["deny", "disallowedtools", "excludetools"].into_iter().filter_map(|key| front.get(key)) {
            self.names(field)?.iter().for_each(|item| self.deny(item, field.line));
        }
        let plans_only = front.text("permissionmode")?.is_some_and(|mode| mode.eq_ignore_ascii_case("plan"));
        if plans_only || front.flag("readonly")? == Some(true) || front.flag("write")? == Some(false) {
            self.list.remove(&WRITE_TOOLS);
        }
        for key in ["edit", "bash"] {
            if front.flag(key)? == Some(false) {
                self.permission(key, &"deny".into(), 1);
            }
        }
        for field in ["permission", "permissions"].into_iter().filter_map(|key| front.get(key)) {
            match &field.value {
                Value::Mapping(rules) => self.permissions(rules, field.line),
                rule if is_deny(rule) => self.deny("*", field.line),
                rule if rule.is_null()
                    || scalar(rule).is_some_and(|rule| matches!(&*rule.to_lowercase(), "allow" | "ask")) => {}
                _ => {
                    return Err(
                        front.fault(field.line, "`permission` must be allow, ask, deny, or a map of tools to those")
                    );
                }
            }
        }
        Ok(())
    }

    /// Only `deny` has any effect. What another host would allow must still be allowed or approved here.
    fn permissions(&mut self, rules: &Mapping, line: usize) {
        let rules: Vec<_> = rules.iter().filter_map(|(name, rule)| Some((scalar(name)?, rule))).collect();
        for (name, rule) in &rules {
            match name.as_str() {
                "*" if is_deny(rule) => {
                    self.list.inherit = false;
                    self.list
                        .names
                        .retain(|tool| rules.iter().any(|(name, _)| name != "*" && tools_named(name).contains(tool)));
                }
                "deny" => items(rule).unwrap_or_default().iter().for_each(|item| self.deny(item, line)),
                name => self.permission(name, rule, line),
            }
        }
    }

    fn permission(&mut self, name: &str, rule: &Value, line: usize) {
        let patterns = rule
            .as_mapping()
            .into_iter()
            .flatten()
            .filter_map(|(pattern, rule)| Some((pattern.as_str()?, is_deny(rule))));
        let (denied, allowed): (Vec<_>, Vec<_>) = patterns.partition(|(_, denied)| *denied);
        if tools_named(name) == ["Bash"] && denied == [("*", true)] {
            let mut prefixes = self.prefixes(allowed.into_iter().map(|(pattern, _)| pattern), line);
            prefixes.retain(|prefix| self.list.commands.as_ref().is_none_or(|listed| listed.contains(prefix)));
            self.list.commands = Some(prefixes);
        } else if is_deny(rule) || !denied.is_empty() {
            self.deny(&denied.first().map_or(name.into(), |(pattern, _)| format!("{name}({pattern})")), line);
            // Where this key comes from, `edit` covers every way of changing a file.
            if tools_named(name) == ["Edit"] {
                self.list.remove(&WRITE_TOOLS);
            }
        }
    }
}

fn is_deny(rule: &Value) -> bool {
    scalar(rule).is_some_and(|rule| rule.eq_ignore_ascii_case("deny") || truth(&rule) == Some(false))
}

/// `Bash(git diff)` as its name and its scope. A scope of `*` is none.
fn split_scope(item: &str) -> (&str, Option<&str>) {
    let Some((name, scope)) = item.split_once('(') else { return (item, None) };
    let scope = scope.strip_suffix(')').unwrap_or(scope).trim();
    (name, (!matches!(scope, "*" | "*:*" | "**")).then_some(scope))
}

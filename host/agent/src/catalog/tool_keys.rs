//! Reading the keys that grant and deny tools, whichever host they were written for.
//!
//! A restriction that cannot be expressed exactly is rounded towards less: the whole tool goes, with a warning.

use remit_protocol::text::fits;
use serde_yaml::{Mapping, Value};

use super::Diagnostic;
use super::frontmatter::{DENY_KEYS, Field, Frontmatter, items, loose, scalar, truth};
use super::tool_list::{ASSIGNABLE_TOOLS, READ_TOOLS, ToolList, WRITE_TOOLS};

/// In a list written as prose, what follows one of these is taken away.
const NEGATIONS: [&str; 8] = ["except", "excluding", "but", "minus", "without", "no", "not", "never"];
const ALLOW_LISTS: [&str; 5] = ["allow", "allowed", "include", "enabled", "required"];
const DENY_LISTS: [&str; 8] = ["deny", "denied", "disallowed", "exclude", "except", "disabled", "blocked", "forbidden"];

/// Our tools for a name from any host, or for a pattern such as `*`.
fn tools_named(name: &str) -> Vec<&'static str> {
    let name = loose(name);
    let ours = match name.as_str() {
        "readfile" | "readmanyfiles" | "view" | "viewfile" | "notebookread" => "read",
        "find" | "ls" | "list" | "listdirectory" | "listdir" => "glob",
        "grepsearch" | "searchfilecontent" => "grep",
        "shell" | "runshellcommand" | "runcommand" => "bash",
        "multiedit" | "replace" | "replacefilecontent" | "patch" | "applypatch" | "editfile" => "edit",
        "writefile" | "writetofile" => "write",
        name => name,
    };
    ASSIGNABLE_TOOLS.into_iter().filter(|tool| fits(ours, &loose(tool))).collect()
}

/// What any of the syntaxes says about one tool, or about its uses that fit `pattern`. None grants anything.
struct Rule {
    name: String,
    tools: Vec<&'static str>,
    pattern: Option<String>,
    denies: bool,
    line: usize,
}

struct Reader<'a> {
    front: &'a Frontmatter<'a>,
    other_tools: &'a [String],
    list: ToolList,
    rules: Vec<Rule>,
    /// The line of the key being read.
    line: usize,
    warnings: &'a mut Vec<Diagnostic>,
}

/// A definition that lists no tools can only read, unless it `inherits_by_default`.
pub(super) fn read(
    front: &Frontmatter<'_>,
    other_tools: &[String],
    inherits_by_default: bool,
    warnings: &mut Vec<Diagnostic>,
) -> Result<ToolList, Diagnostic> {
    let mut reader = Reader { front, other_tools, list: ToolList::default(), rules: vec![], line: 1, warnings };
    match reader.field(&["tools", "allowedtools"]) {
        Some(field) => reader.grants(&field.value),
        None if inherits_by_default => reader.grant("inherit"),
        None => reader.list.names = READ_TOOLS.into(),
    }
    reader.restrictions()?;
    Ok(reader.finish())
}

impl<'a> Reader<'a> {
    fn field(&mut self, keys: &[&str]) -> Option<&'a Field> {
        keys.iter().find_map(|key| self.front.get(key)).inspect(|field| self.line = field.line)
    }

    fn warn(&mut self, message: String) {
        self.warnings.push(self.front.fault(self.line, message));
    }

    fn grants(&mut self, value: &Value) {
        match (items(value), value) {
            (Some(items), _) => self.listed(&items),
            (_, Value::Sequence(list)) => list.iter().for_each(|item| self.grants(item)),
            (_, Value::Mapping(map)) => match map.get("name") {
                Some(name) => self.grants(name),
                None => self.switches(map),
            },
            _ => self.warn("expected a list of tool names".into()),
        }
    }

    fn listed(&mut self, list: &[String]) {
        let mut negated = false;
        for (index, item) in list.iter().enumerate() {
            match loose(item).as_str() {
                word if NEGATIONS.contains(&word) => negated = true,
                _ if negated || item.starts_with(['!', '-']) => self.deny_item(item.trim_start_matches(['!', '-'])),
                // A remark such as `(except Bash)` is about the whole list.
                _ if let (name, Some(remark)) = split_scope(item)
                    && let Some(words) = items(&remark.into())
                    && words.first().is_some_and(|word| is_any(word, &NEGATIONS))
                    && tools_named(name) != ["Bash"] =>
                {
                    self.grant(name);
                    words.iter().skip(1).for_each(|word| self.deny_item(word));
                }
                "all" if index == 0 => self.grant("*"),
                "none" | "tools" => {}
                _ => self.grant(item),
            }
        }
    }

    fn grant(&mut self, item: &str) {
        let (name, scope) = split_scope(item);
        match (&tools_named(name)[..], scope) {
            _ if name.eq_ignore_ascii_case("inherit") => {
                self.list.inherit = true;
                self.list.names.extend(ASSIGNABLE_TOOLS);
            }
            ([], None) if name.starts_with("mcp__") || self.other_tools.iter().any(|it| loose(it) == loose(name)) => {
                self.list.others.push(name.into());
            }
            ([], _) => self.warn(format!("`{item}` is not a tool that a delegate can be given, and is ignored")),
            (tools, None) => self.list.names.extend(tools),
            (["Bash"], Some(patterns)) => {
                self.list.names.push("Bash");
                let prefixes = self.prefixes(patterns.split(','));
                self.list.commands.get_or_insert_default().extend(prefixes);
            }
            (_, Some(_)) => self.warn(format!("`{item}` is ignored: only Bash can be narrowed by a pattern")),
        }
    }

    /// A map of tools to `true`, `false` or a permission, which adjusts the default tools.
    fn switches(&mut self, map: &Mapping) {
        let switches: Vec<_> = map.iter().filter_map(|(name, value)| Some((scalar(name)?, value))).collect();
        let is_on = |tool: &str| switches.iter().any(|(name, on)| name.eq_ignore_ascii_case(tool) && allows(on));
        let is_whole_list =
            |(name, value): &(String, &Value)| name == "*" && !allows(value) || is_any(name, &ALLOW_LISTS);
        if !switches.is_empty() && !switches.iter().any(is_whole_list) {
            self.list.names.extend(READ_TOOLS);
        }
        for (name, value) in &switches {
            match &tools_named(name)[..] {
                _ if is_any(name, &ALLOW_LISTS) => self.grants(value),
                _ if allows(value) => self.grant(name),
                // `patch: false` beside `edit: true` is about a tool that we do not have.
                [tool] if is_on(tool) => {}
                ["Bash"] if value.is_mapping() || value.is_sequence() => {
                    self.grant(name);
                    self.permission(name, value);
                }
                _ if name == "*" => {}
                _ if is_deny(value) => self.deny_item(name),
                _ => self.permission(name, value),
            }
        }
    }

    /// Command prefixes from patterns such as `git diff`, `git diff:*` and `git diff *`.
    fn prefixes<'p>(&mut self, patterns: impl Iterator<Item = &'p str>) -> Vec<String> {
        let (usable, unusable): (Vec<_>, Vec<_>) =
            patterns.map(command_prefix).partition(|prefix| !prefix.is_empty() && !prefix.contains('*'));
        for pattern in unusable {
            self.warn(format!(
                "the command pattern `{pattern}` is ignored: only a prefix such as `git diff` is understood"
            ));
        }
        usable
    }

    fn rule(&mut self, name: &str, pattern: Option<&str>, denies: bool) {
        let name = if name.eq_ignore_ascii_case("all") { "*" } else { name };
        let pattern = pattern.filter(|pattern| !is_everything(pattern)).map(Into::into);
        self.rules.push(Rule { name: name.into(), tools: tools_named(name), pattern, denies, line: self.line });
    }

    fn deny_item(&mut self, item: &str) {
        let (name, scope) = split_scope(item);
        for pattern in scope.unwrap_or("*").split(',') {
            self.rule(name, Some(pattern), true);
        }
    }

    fn deny_list(&mut self, value: &Value) {
        match (items(value), value) {
            (Some(items), _) => items.iter().for_each(|item| self.deny_item(item)),
            (_, Value::Sequence(list)) => list.iter().for_each(|item| self.deny_list(item)),
            (_, Value::Mapping(map)) if map.contains_key("name") => self.deny_list(&map["name"]),
            (_, Value::Mapping(map)) => map.keys().for_each(|name| self.deny_list(name)),
            _ => self.not_understood(),
        }
    }

    fn not_understood(&mut self) {
        self.warn("this restriction is not understood, so only Read, Glob and Grep are kept".into());
        self.list.inherit = false;
        self.list.others.clear();
        self.list.names.retain(|tool| READ_TOOLS.contains(tool));
    }

    fn read_only(&mut self) {
        self.list.names.retain(|tool| !WRITE_TOOLS.contains(tool));
    }

    fn restrictions(&mut self) -> Result<(), Diagnostic> {
        for key in DENY_KEYS {
            self.field(&[key]).into_iter().for_each(|field| self.deny_list(&field.value));
        }
        let says_read_only = |key: &&str| self.front.get(key).is_some_and(|field| is_read_only(&field.value));
        if self.front.flag("readonly")? == Some(true)
            || ["permissionmode", "sandboxmode", "mode"].iter().any(says_read_only)
        {
            self.read_only();
        }
        for (key, tool) in [("write", "edit"), ("edit", "edit"), ("bash", "bash"), ("spawning", "task")] {
            self.field(&[key]).into_iter().for_each(|field| self.permission(tool, &field.value));
        }
        for key in ["permission", "permissions"] {
            match self.field(&[key]).map(|field| &field.value) {
                Some(Value::String(text)) if text.contains(':') => {
                    return Err(self
                        .front
                        .fault(self.line, format!("`{key}` is not valid YAML; check its indentation")));
                }
                Some(value) => self.permissions(value),
                None => {}
            }
        }
        Ok(())
    }

    /// One verdict for every tool, a map of tools to verdicts, or a list of `{action, resource, effect}`.
    fn permissions(&mut self, value: &Value) {
        match value {
            Value::Sequence(list) => list.iter().for_each(|item| self.permissions(item)),
            Value::Mapping(rule)
                if let (Some(Value::String(name)), Some(effect)) = (rule.get("action"), rule.get("effect")) =>
            {
                self.verdict(name, rule.get("resource").and_then(Value::as_str), effect);
            }
            Value::Mapping(map) => {
                for (name, value) in map {
                    self.permission(&scalar(name).unwrap_or_default(), value);
                }
            }
            _ if is_deny(value) => self.rule("*", None, true),
            _ if is_read_only(value) => self.read_only(),
            _ if allows(value) || value.is_null() => {}
            _ => self.not_understood(),
        }
    }

    fn permission(&mut self, name: &str, value: &Value) {
        match value {
            _ if is_any(name, &DENY_LISTS) => self.deny_list(value),
            Value::Null => {}
            Value::Mapping(patterns) => {
                patterns.iter().for_each(|(pattern, verdict)| self.verdict(name, scalar(pattern).as_deref(), verdict));
            }
            // These, and nothing else.
            Value::Sequence(patterns) => {
                self.verdict(name, None, &false.into());
                patterns.iter().filter_map(Value::as_str).for_each(|only| self.verdict(name, Some(only), &true.into()));
            }
            _ if is_read_only(value) || loose(name) == "readonly" && allows(value) => self.read_only(),
            _ => self.verdict(name, None, value),
        }
    }

    fn verdict(&mut self, name: &str, pattern: Option<&str>, verdict: &Value) {
        let tools = tools_named(name);
        if !allows(verdict) && !is_deny(verdict) && !tools.is_empty() {
            self.warn(format!("the rule for `{name}` is not allow, ask or deny, so it counts as deny"));
        }
        // Where permissions come from, `edit` covers every way of changing a file.
        for name in [name].into_iter().chain((tools == ["Edit"]).then_some("write")) {
            self.rule(name, pattern, !allows(verdict));
        }
    }

    fn finish(mut self) -> ToolList {
        let rules = std::mem::take(&mut self.rules);
        let held: Vec<_> = ASSIGNABLE_TOOLS.into_iter().filter(|tool| self.list.names.contains(tool)).collect();
        self.list.names = held.into_iter().filter(|tool| self.survives(tool, &rules)).collect();
        self.list.commands.take_if(|_| !self.list.names.contains(&"Bash"));
        self.list.denied = rules.into_iter().filter(|rule| rule.denies).map(|rule| rule.name).collect();
        self.list
    }

    /// Whether anything of `tool` is left after `rules`. Bash may be left with fewer commands.
    fn survives(&mut self, tool: &str, rules: &[Rule]) -> bool {
        let (whole, partial): (Vec<_>, Vec<_>) =
            rules.iter().filter(|rule| rule.tools.contains(&tool)).partition(|rule| rule.pattern.is_none());
        let is_excepted = |denial: &Rule| {
            denial.name == "*" && whole.iter().any(|rule| !rule.denies && rule.name != "*" && rule.line == denial.line)
        };
        let patterns = |denies: bool| partial.iter().filter(move |rule| rule.denies == denies);
        for denial in whole.iter().filter(|rule| rule.denies && !is_excepted(rule)) {
            self.line = denial.line;
            // Only the key that denies can make exceptions.
            let exceptions: Vec<_> = patterns(false)
                .filter(|rule| rule.line == denial.line)
                .filter_map(|rule| rule.pattern.as_deref())
                .collect();
            if exceptions.is_empty() {
                return false;
            }
            if tool != "Bash" {
                self.warn(format!("{tool} cannot be allowed in part, so all of it is denied"));
                return false;
            }
            let allowed = self.prefixes(exceptions.into_iter());
            self.list.keep_commands(allowed);
        }
        for denial in patterns(true) {
            let pattern = denial.pattern.as_deref().unwrap_or_default();
            let start = command_prefix(pattern.split(['*', '?']).next().unwrap_or_default());
            let is_left = self.list.commands.as_mut().filter(|_| tool == "Bash").is_some_and(|commands| {
                commands.retain(|prefix| !prefix.starts_with(&start) && !start.starts_with(prefix));
                !commands.is_empty()
            });
            if !is_left {
                self.line = denial.line;
                self.warn(format!("`{}({pattern})` cannot be denied in part, so all of {tool} is denied", denial.name));
                return false;
            }
        }
        tool != "Bash" || self.list.commands.as_ref().is_none_or(|commands| !commands.is_empty())
    }
}

fn command_prefix(pattern: &str) -> String {
    pattern.trim_end_matches(['*', ':', ' ']).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_any(text: &str, words: &[&str]) -> bool {
    words.contains(&&*loose(text))
}

/// What another host would allow, or ask about, must still be allowed or approved here.
fn allows(verdict: &Value) -> bool {
    scalar(verdict).is_some_and(|word| is_any(&word, &["allow", "ask"]) || truth(&word) == Some(true))
}

fn is_deny(verdict: &Value) -> bool {
    scalar(verdict).is_some_and(|word| is_any(&word, &["deny", "none"]) || truth(&word) == Some(false))
}

fn is_read_only(value: &Value) -> bool {
    scalar(value).is_some_and(|word| is_any(&word, &["plan", "read", "readonly"]))
}

fn is_everything(pattern: &str) -> bool {
    matches!(pattern.trim(), "*" | "*:*" | "**")
}

/// `Bash(git diff)` as its name and its scope. A scope of `*` is none.
fn split_scope(item: &str) -> (&str, Option<&str>) {
    let Some((name, scope)) = item.split_once('(') else { return (item, None) };
    let scope = scope.strip_suffix(')').unwrap_or(scope).trim();
    (name, (!is_everything(scope)).then_some(scope))
}

//! `hooks` as Claude Code has it: events, each with groups that have a matcher and commands.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::Regex;
use remit_protocol::Permission::{self, Edit, Net, Read, Write};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Command;
use crate::host::claude::split_rule;
use crate::host::spelling::letters;

/// Claude Code's defaults.
const TIMEOUT: Duration = Duration::from_secs(600);
const PROMPT_TIMEOUT: Duration = Duration::from_secs(30);

const EVENTS: [(&str, Moments); 7] = [
    ("SessionStart", Moments::SessionStart),
    ("UserPromptSubmit", Moments::Prompt),
    ("PreToolUse", Moments::BeforeTool),
    ("PostToolUse", Moments::AfterSuccess),
    ("PostToolUseFailure", Moments::AfterFailure),
    ("Stop", Moments::MainStop),
    ("SubagentStop", Moments::DelegateStop),
];

/// Claude Code's other events. Any name that is in neither list may be a misspelled guard.
const OTHER_EVENTS: &str = "Setup InstructionsLoaded UserPromptExpansion MessageDisplay PermissionRequest PostToolBatch \
    PermissionDenied Notification SubagentStart TaskCreated TaskCompleted StopFailure TeammateIdle ConfigChange CwdChanged \
    DirectoryAdded FileChanged WorktreeCreate WorktreeRemove PreCompact PostCompact SessionEnd Elicitation ElicitationResult";

/// The moments at which an event's hooks run.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::host) enum Moments {
    SessionStart,
    Prompt,
    BeforeTool,
    AfterSuccess,
    AfterFailure,
    MainStop,
    DelegateStop,
}

/// One command of a `hooks` setting.
#[derive(Clone)]
pub struct HookSettings {
    /// Where it is written.
    pub file: PathBuf,
    /// Its entry, as JSON.
    pub written: String,
    pub(in crate::host) event: &'static str,
    pub(in crate::host) moments: Moments,
    pub(super) matcher: Matcher,
    /// The tool and the scope of its `if`.
    pub(super) condition: Option<(String, Option<String>)>,
    pub(in crate::host) command: Command,
    pub(super) timeout: Duration,
    pub(in crate::host) allow: Option<Vec<Permission>>,
    pub(in crate::host) pass_env: Vec<String>,
}

impl HookSettings {
    /// Such as `PreToolUse hook for Bash`.
    pub fn title(&self) -> String {
        match &self.matcher {
            Matcher::All => format!("{} hook", self.event),
            Matcher::Names(names) => format!("{} hook for {}", self.event, names.join("|")),
            Matcher::Pattern(pattern) => format!("{} hook for {pattern}", self.event),
        }
    }
}

#[derive(Clone)]
pub(super) enum Matcher {
    All,
    Names(Vec<String>),
    Pattern(Regex),
}

impl Matcher {
    fn new(text: &str) -> Result<Self, String> {
        if matches!(text.trim(), "" | "*") {
            Ok(Self::All)
        } else if text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_- ,|".contains(letter)) {
            Ok(Self::Names(text.split(['|', ',']).map(|name| name.trim().into()).collect()))
        } else {
            Regex::new(text)
                .map(Self::Pattern)
                .map_err(|_| format!("the matcher `{text}` is not a regular expression that Remit reads"))
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Names(names) => names.iter().any(|listed| listed.eq_ignore_ascii_case(name)),
            Self::Pattern(pattern) => pattern.is_match(name),
        }
    }
}

/// Why a hook is not run.
pub(in crate::host) enum Problem {
    /// It is well formed, and of a kind that Remit lacks.
    Unsupported(String),
    Malformed(String),
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unsupported(text) | Self::Malformed(text)) = self;
        f.write_str(text)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `matcher` and a list of `hooks`")]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Map<String, Value>>,
    #[serde(default, rename = "description")]
    _description: serde::de::IgnoredAny,
}

/// Other keys, such as `statusMessage` and `async`, make no difference to what a hook can block.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    command: String,
    args: Option<Vec<String>>,
    timeout: Option<f64>,
    #[serde(rename = "if")]
    condition: Option<String>,
    allow: Option<Vec<Permission>>,
    #[serde(default, alias = "pass_env", alias = "passEnv")]
    pass_env: Vec<String>,
}

/// The hooks that `written`, from `file`, describes, and a problem for each that cannot be run.
pub(in crate::host) fn read(written: &Value, file: &Path) -> (Vec<HookSettings>, Vec<Problem>) {
    let (mut hooks, mut problems) = (Vec::new(), Vec::new());
    if !written.is_object() && !written.is_null() {
        problems.push(Problem::Malformed("`hooks` must map events, such as PreToolUse, to lists".into()));
    }
    for (name, groups) in written.as_object().into_iter().flatten() {
        let read = event(name).and_then(|event| {
            let groups = Vec::<Group>::deserialize(groups).map_err(|error| malformed(name, error))?;
            let entries = groups.iter().flat_map(|group| group.hooks.iter().map(move |entry| (group, entry)));
            Ok(Vec::from_iter(entries.map(|(group, entry)| hook(event, group, entry, file))))
        });
        for found in read.unwrap_or_else(|problem| vec![Err(problem)]) {
            match found {
                Ok(hook) => hooks.push(hook),
                Err(problem) => problems.push(problem),
            }
        }
    }
    (hooks, problems)
}

fn event(name: &str) -> Result<(&'static str, Moments), Problem> {
    EVENTS.into_iter().find(|(known, _)| letters(known) == letters(name)).ok_or_else(|| {
        if OTHER_EVENTS.split_whitespace().any(|other| letters(other) == letters(name)) {
            return Problem::Unsupported(format!("the {name} hooks are not run: Remit has no such event"));
        }
        malformed(name, format!("the events are {}", EVENTS.map(|(known, _)| known).join(", ")))
    })
}

fn malformed(event: &str, cause: impl fmt::Display) -> Problem {
    Problem::Malformed(format!("a {event} hook is not understood: {cause}"))
}

fn hook(
    (event, moments): (&'static str, Moments),
    group: &Group,
    keys: &Map<String, Value>,
    file: &Path,
) -> Result<HookSettings, Problem> {
    if let Some(kind) = keys.get("type").filter(|kind| *kind != "command") {
        return Err(Problem::Unsupported(format!(
            "a {event} hook of type {kind} is not run: Remit runs only commands"
        )));
    }
    let written = Value::Object(keys.clone());
    let entry = Entry::deserialize(&written).map_err(|error| malformed(event, error))?;
    if let Some(held) = entry.allow.iter().flatten().find(|held| !matches!(held, Edit(_) | Read(_) | Write(_) | Net(_)))
    {
        return Err(malformed(
            event,
            format!("it cannot be allowed `{held}`; use edit, read=PATH, write=PATH or net=HOST"),
        ));
    }
    let timeout = match entry.timeout.map(Duration::try_from_secs_f64) {
        None if moments == Moments::Prompt => PROMPT_TIMEOUT,
        None => TIMEOUT,
        Some(Ok(timeout)) if !timeout.is_zero() => timeout,
        Some(_) => return Err(malformed(event, "`timeout` must be a positive number of seconds")),
    };
    let condition = entry
        .condition
        .as_deref()
        .map(|rule| split_rule(rule).ok_or_else(|| malformed(event, "`if` must be a rule such as Bash(git *)")));
    Ok(HookSettings {
        file: file.into(),
        written: written.to_string(),
        event,
        moments,
        matcher: Matcher::new(group.matcher.as_deref().unwrap_or_default()).map_err(|cause| malformed(event, cause))?,
        condition: condition.transpose()?.map(|(tool, scope)| (tool.into(), scope.map(Into::into))),
        command: match entry.args {
            Some(args) => Command::Direct([vec![entry.command], args].concat()),
            None => Command::Shell(entry.command),
        },
        timeout,
        allow: entry.allow,
        pass_env: entry.pass_env,
    })
}

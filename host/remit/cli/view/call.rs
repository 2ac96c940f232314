//! One tool call, and how it is put in words.

use std::borrow::Cow;

use remit::protocol::text::one_line;
use remit::protocol::{Code, Content, FileDiff, PermissionRequest, ToolOutcome, Verdict};
use serde::Deserialize;

use super::{Tone, diff, words};

/// Stands where a tool's name would, before a command of the user's own.
pub const USERS_OWN: &str = "!";
const MAX_SUBJECT_CHARS: usize = 200;

#[derive(Default)]
pub struct Call {
    pub tool: String,
    pub arguments: String,
    /// The path, pattern or command, on one line.
    pub subject: String,
    /// Whether a plugin made it.
    pub is_nested: bool,
    pub started: u64,
    pub ended: u64,
    pub asked: Vec<Asked>,
    /// The last lines that it has printed, while it runs.
    pub latest: String,
    pub outcome: Option<ToolOutcome>,
}

pub struct Asked {
    pub request: PermissionRequest,
    pub verdict: Option<Verdict>,
}

#[derive(Default, Deserialize)]
pub(super) struct TaskArguments {
    #[serde(alias = "subagent_type")]
    pub agent: Option<String>,
    #[serde(alias = "prompt")]
    pub task: Option<String>,
    pub description: Option<String>,
}

/// The arguments that say what a call is about.
#[derive(Default, Deserialize)]
struct Telling {
    #[serde(alias = "cmd")]
    command: Option<String>,
    pattern: Option<String>,
    #[serde(alias = "file_path")]
    path: Option<String>,
    #[serde(alias = "skill", alias = "agent", alias = "summary", alias = "question")]
    name: Option<String>,
    #[serde(alias = "id")]
    ids: Option<Ids>,
}

/// The delegates that a call is about.
#[derive(Deserialize)]
#[serde(untagged)]
enum Ids {
    Many(Vec<String>),
    One(String),
    Other(serde::de::IgnoredAny),
}

impl Ids {
    fn listed(self) -> Option<String> {
        match self {
            Self::Many(ids) => Some(ids.join(", ")),
            Self::One(id) => Some(id),
            Self::Other(_) => None,
        }
    }
}

/// What a call with these arguments is about, on one line.
pub fn subject(arguments: &str) -> String {
    let Telling { command, pattern, path, name, ids } = serde_json::from_str(arguments).unwrap_or_default();
    let subject = match (command.or(pattern), path.filter(|path| !path.is_empty())) {
        (Some(what), Some(path)) => Some(format!("{what} in {path}")),
        (what, path) => what.or(path).or(name).or(ids.and_then(Ids::listed)),
    };
    one_line(subject.as_deref().unwrap_or(if arguments == "{}" { "" } else { arguments }), MAX_SUBJECT_CHARS)
}

impl Call {
    pub(super) fn new(tool: String, arguments: String, is_nested: bool, started: u64) -> Self {
        Self { subject: subject(&arguments), tool, arguments, is_nested, started, ..Self::default() }
    }

    /// A command that the user ran with `!`.
    pub(super) fn of_user(command: &str, output: String, exit_code: Option<i32>, at: u64) -> Self {
        let mut outcome = ToolOutcome::new(exit_code.map_or(Code::Aborted, |_| Code::Ok), output);
        outcome.details.exit_code = exit_code;
        let arguments = serde_json::json!({"command": command}).to_string();
        Self { outcome: Some(outcome), ended: at, ..Self::new(USERS_OWN.into(), arguments, false, at) }
    }

    pub(super) fn resolve(&mut self, request: u64, verdict: Verdict) {
        if let Some(asked) = self.asked.iter_mut().rfind(|asked| asked.request.id == request) {
            asked.verdict = Some(verdict);
        }
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.tool, self.subject)
    }

    pub fn is_waiting(&self) -> bool {
        self.asked.iter().any(|asked| asked.verdict.is_none())
    }

    pub fn is_denied(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| !outcome.decision.allowed && outcome.code != Code::Aborted)
    }

    pub fn diff(&self) -> Option<&[FileDiff]> {
        Some(&self.outcome.as_ref()?.details.diffs[..]).filter(|diff| !diff.is_empty())
    }

    /// The whole command, if this call runs one.
    pub fn command(&self) -> Option<String> {
        serde_json::from_str::<Telling>(&self.arguments).ok()?.command
    }

    /// What the model was told, unless the diff says it better.
    pub fn output(&self) -> Cow<'_, str> {
        match self.outcome.as_ref().map(|outcome| &outcome.content[..]) {
            None => self.latest.as_str().into(),
            _ if self.diff().is_some() && matches!(&*self.tool, "Edit" | "Write") => "".into(),
            Some([Content::Text { text }]) => text.trim_end().into(),
            content => Content::joined(content.unwrap_or_default()).into(),
        }
    }

    /// Whether it only looked, so that its output is of little interest.
    pub fn only_looked(&self) -> bool {
        self.tone() == Tone::Good && matches!(&*self.tool, "Read" | "Glob" | "Grep" | "Skill" | "TaskWait" | "TaskStop")
    }

    pub fn tone(&self) -> Tone {
        match self.outcome.as_ref().map(|outcome| (outcome.code, outcome.details.exit_code)) {
            None => Tone::Busy,
            Some((Code::Ok, None | Some(0))) => Tone::Good,
            Some((Code::Aborted | Code::UnknownEffect, _)) => Tone::Warning,
            Some(_) => Tone::Bad,
        }
    }

    /// How it went, in a few words.
    pub fn gist(&self) -> String {
        let Some(outcome) = &self.outcome else { return "no result".into() };
        let mut facts = vec![];
        match outcome.details.exit_code.filter(|code| *code != 0) {
            Some(code) => facts.push(format!("exit {code}")),
            None if !outcome.is_ok() => facts.push(words::code(outcome.code)),
            None => facts.extend(outcome.details.found.map(|found| match found {
                0 => "nothing found".into(),
                found => words::counted(found, "line"),
            })),
        }
        let reports = outcome.details.delegates.len();
        facts.extend((reports > 0).then(|| words::counted(reports, "report")));
        facts.extend(self.diff().map(diff::size));
        facts.extend(self.asked.last().filter(|_| outcome.decision.allowed).map(|asked| asked.word().into()));
        facts.join(" · ")
    }
}

impl Asked {
    pub fn word(&self) -> &'static str {
        match self.verdict {
            None => "not answered",
            Some(Verdict::Once) if self.request.tool == "Ask" => "answered",
            Some(Verdict::Once) if self.request.needs.is_empty() => "approved",
            Some(Verdict::Once) => "allowed once",
            Some(Verdict::Session) => "allowed for the session",
            Some(Verdict::AllForSession) => "all allowed for the session",
            Some(Verdict::AllInProject) => "all allowed in this project",
            Some(Verdict::Denied) => "denied by the user",
            Some(Verdict::Unattended) => "denied: nobody to ask",
            Some(Verdict::Expired) => "denied: not answered in time",
            Some(Verdict::Aborted) => "withdrawn",
        }
    }

    pub fn tone(&self) -> Tone {
        match self.verdict {
            Some(Verdict::Once | Verdict::Session | Verdict::AllForSession | Verdict::AllInProject) => Tone::Good,
            Some(Verdict::Aborted) | None => Tone::Warning,
            Some(Verdict::Denied | Verdict::Unattended | Verdict::Expired) => Tone::Bad,
        }
    }
}

//! What a tool offers and what a call returns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Content, Decision, DelegateResult, FileDiff, Rule};

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    /// Its name.
    pub name: String,
    /// When and how to use it.
    pub description: String,
    /// The JSON Schema of its arguments, as compact JSON text.
    pub schema: String,
}

impl ToolSpec {
    /// `schema` is JSON text or a `serde_json::Value`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: impl ToString) -> Self {
        Self { name: name.into(), description: description.into(), schema: schema.to_string() }
    }
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// It worked.
    Ok,
    /// No tool has that name.
    UnknownTool,
    /// The arguments are malformed or of the wrong kind.
    InvalidArguments,
    /// The grant or a hard deny forbids it. No approval can lift this.
    Denied,
    /// It needs approval, and nobody could be asked.
    NeedsApproval,
    /// The user said no, or the request expired.
    Rejected,
    /// The file, agent or job does not exist.
    NotFound,
    /// The text to replace is not in the file.
    NoMatch,
    /// The text to replace is in the file more than once.
    Ambiguous,
    /// The file changed since it was read, or another delegate owns it.
    Conflict,
    /// The input is past a stated limit.
    TooLarge,
    /// It ran out of time.
    TimedOut,
    /// It was interrupted.
    Aborted,
    /// The host died during the call, so its effect is unknown.
    UnknownEffect,
    /// This machine or configuration cannot do it.
    Unavailable,
    /// It ran and failed.
    Failed,
}

/// A tool call that did not work, in words that let a model recover in one step.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    /// The class of failure.
    pub code: Code,
    /// The cause and the remedy.
    pub message: String,
    /// For a denial, the rule that decided it.
    pub rule: Option<Rule>,
}

impl ToolError {
    /// A failure that no rule decided.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), rule: None }
    }

    /// A refusal by `rule`.
    pub fn denied(rule: impl Into<Rule>, message: impl Into<String>) -> Self {
        Self { code: Code::Denied, message: message.into(), rule: Some(rule.into()) }
    }

    /// An operating-system error that met `subject`, usually a path.
    pub fn io(subject: impl std::fmt::Display, error: &std::io::Error) -> Self {
        let code = if error.kind() == std::io::ErrorKind::NotFound { Code::NotFound } else { Code::Failed };
        Self::new(code, format!("{subject}: {error}"))
    }
}

/// The result of one call through `tools.execute`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolOutcome {
    /// How it ended.
    pub code: Code,
    /// What the model is shown.
    pub content: Vec<Content>,
    /// Whether it was let through, and by which rule.
    pub decision: Decision,
    /// What front ends show. The model never sees it.
    #[serde(flatten)]
    pub details: ToolDetails,
}

impl ToolOutcome {
    /// Text with a code.
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        let content = vec![Content::text(text)];
        Self { code, content, decision: Decision::default(), details: ToolDetails::default() }
    }

    /// A success that says `text`.
    pub fn ok(text: impl Into<String>) -> Self {
        Self::new(Code::Ok, text)
    }

    /// Adds instructions that the model must keep, even when its conversation is shortened. They stay the last content.
    pub fn add_instructions(&mut self, source: String, text: String) {
        self.details.instructions.push(source);
        self.content.push(Content::text(text));
    }

    /// Whether the call worked.
    pub fn is_ok(&self) -> bool {
        self.code == Code::Ok
    }

    /// The text of [`Self::content`].
    pub fn text(&self) -> String {
        Content::joined(&self.content)
    }
}

impl From<ToolError> for ToolOutcome {
    fn from(error: ToolError) -> Self {
        let mut outcome = Self::new(error.code, error.message);
        if let Some(rule) = error.rule {
            outcome.decision = Decision { allowed: false, rule };
        }
        outcome
    }
}

/// The host's own record of a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolDetails {
    /// The workspace files that it changed, created or deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub touched: Vec<String>,
    /// Those changes as a unified diff.
    #[serde(rename = "diff", with = "crate::diff::as_text", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Option<String>")]
    pub diffs: Vec<FileDiff>,
    /// How many lines or paths Read, Glob or Grep showed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<usize>,
    /// A command's exit code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The files of instructions that it gave. Their texts are the last pieces of its content.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instructions: Vec<String>,
    /// A page for the front end to open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// How a `Task` call's delegate ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegate: Option<Box<DelegateResult>>,
    /// The id of the delegate that a `Task` call left running in the background.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub background: Option<String>,
    /// The background delegates whose reports `TaskWait` or `TaskStop` brought.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegates: Vec<DelegateResult>,
}

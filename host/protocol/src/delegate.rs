//! How a delegate ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FileDiff, Spend};

/// The ways in which a delegate can end. None of them ends its parent's turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DelegateStatus {
    /// It finished and reported.
    Completed,
    /// It reached its turn cap, or the model's output limit cut its report.
    Truncated,
    /// It was idle, or ran, for too long.
    TimedOut,
    /// An error ended it.
    Failed,
    /// Its parent was interrupted.
    Aborted,
    /// The user, or its parent, stopped this one delegate.
    Stopped,
    /// Its own budget or the session's ran out.
    OverBudget,
}

impl DelegateStatus {
    /// The name used in results and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Truncated => "truncated",
            Self::TimedOut => "timed_out",
            Self::Failed => "failed",
            Self::Aborted => "aborted",
            Self::Stopped => "stopped",
            Self::OverBudget => "over_budget",
        }
    }
}

/// What a `Task` call returns. Counts, files and commands come from the host's records, not the model's word.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DelegateResult {
    /// What `Task`'s `resume` takes.
    pub id: String,
    /// The definition's name.
    pub agent: String,
    /// How it ended.
    pub status: DelegateStatus,
    /// A short name for what went wrong, such as `empty_report`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// What went wrong, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Model requests made.
    pub turns: u32,
    /// Tool calls made.
    pub tool_calls: u32,
    /// What it spent, its own delegates included.
    pub usage: Spend,
    /// Its final message or partial work: at most 12,000 characters.
    pub report: String,
    /// The parts of the report that stood under known headings.
    #[serde(flatten)]
    pub sections: ReportSections,
    /// Files that it read.
    pub files_inspected: Vec<String>,
    /// Files that it changed: in its draft, if it has one.
    pub files_touched: Vec<String>,
    /// Commands that it ran.
    pub commands_run: Vec<String>,
    /// What its draft holds, if it worked in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<DraftResult>,
}

/// A draft, as its delegate left it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DraftResult {
    /// How many files differ from the workspace's. `filesTouched` names the first of them.
    pub files_changed: usize,
    /// Where the parent can Read the whole diff, until the process ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff_path: Option<String>,
    /// The first of the changes, as a unified diff.
    #[serde(rename = "diff", with = "crate::diff::as_text", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Option<String>")]
    pub diffs: Vec<FileDiff>,
}

/// The structured parts of a report. Each is empty when the report has no such heading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReportSections {
    /// The text under "Summary", or else the report's first paragraph.
    pub summary: String,
    /// The items under "Findings".
    pub findings: Vec<String>,
    /// The items under "Follow-ups".
    pub follow_ups: Vec<String>,
    /// The items under "Open questions".
    pub open_questions: Vec<String>,
}

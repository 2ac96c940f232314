//! A tool call as an editor shows it. Editors render Markdown, so whatever a model or a tool wrote is quoted as code.

use std::path::Path;

use agent_client_protocol::v1::schema::*;
use remit_protocol::text::{one_line, visible};
use remit_protocol::{Attribution, Content, DelegateResult, DelegateStatus, FileDiff, ToolOutcome};
use serde_json::Value;

use super::diff;

const MAX_SUBJECT_CHARS: usize = 100;

pub(super) fn kind(tool: &str) -> ToolKind {
    match tool {
        "Read" => ToolKind::Read,
        "Glob" | "Grep" => ToolKind::Search,
        "Edit" | "Write" | "Apply" => ToolKind::Edit,
        "Bash" => ToolKind::Execute,
        "Task" | "TaskWait" | "TaskStop" => ToolKind::Think,
        "SubmitPlan" | "SubmitGoal" => ToolKind::SwitchMode,
        _ => ToolKind::Other,
    }
}

/// The card of a call that has begun. `delegate` names its caller, unless that is the main agent.
pub(super) fn started(id: String, delegate: Option<&str>, tool: &str, arguments: &str, workspace: &Path) -> ToolCall {
    let input: Value = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
    let text = |key: &str| input.get(key).and_then(Value::as_str);
    let is_plain = |name: &str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    let name = |name: &str| if is_plain(name) { name.into() } else { quoted(name) };
    let subject = ["command", "pattern", "path", "description", "task", "url", "id"].into_iter().find_map(text);
    let words = [
        delegate.map(|delegate| name(delegate) + ":"),
        Some(name(tool)),
        text("agent").filter(|_| tool == "Task").map(name),
        subject.map(quoted),
    ];
    let line = input.get("offset").and_then(Value::as_u64).and_then(|line| u32::try_from(line).ok());
    let file = text("path").filter(|_| matches!(kind(tool), ToolKind::Read | ToolKind::Edit));
    ToolCall::new(id, Vec::from_iter(words.into_iter().flatten()).join(" "))
        .name(tool.to_owned())
        .kind(kind(tool))
        .status(ToolCallStatus::InProgress)
        .locations(Vec::from_iter(file.map(|path| ToolCallLocation::new(workspace.join(path)).line(line))))
        .raw_input(input)
}

/// What changes on the card when its call ends.
pub(super) fn ended(tool: &str, outcome: &ToolOutcome, workspace: &Path) -> ToolCallUpdateFields {
    let diffs = &outcome.details.diffs;
    let said = outcome.content.iter().filter(|_| diffs.is_empty() || !matches!(tool, "Edit" | "Write"));
    let said = said.map(|piece| match piece {
        Content::Text { text } => ToolCallContent::from(fenced(text)),
        Content::Image { media_type, data } => ContentBlock::Image(ImageContent::new(data, media_type)).into(),
    });
    let changes = diffs.iter().flat_map(|diff| diff::content(diff, workspace));
    let touched: Vec<_> =
        outcome.details.touched.iter().map(|path| ToolCallLocation::new(workspace.join(path))).collect();
    ToolCallUpdateFields::new()
        .status(if outcome.is_ok() { ToolCallStatus::Completed } else { ToolCallStatus::Failed })
        .content(Vec::from_iter(said.chain(changes)))
        .locations(Some(touched).filter(|touched| !touched.is_empty()))
        .raw_output(serde_json::json!({"code": outcome.code, "rule": outcome.decision.rule}))
}

/// [`ended`], for a call in a draft. Its diff is quoted, since an editor would take a real one for a change to its file.
pub(super) fn ended_in_draft(tool: &str, outcome: &ToolOutcome, workspace: &Path) -> ToolCallUpdateFields {
    let mut outcome = outcome.clone();
    outcome.details.touched.clear();
    let diffs = std::mem::take(&mut outcome.details.diffs);
    outcome.content.extend((!diffs.is_empty()).then(|| Content::text(FileDiff::unified(&diffs))));
    ended(tool, &outcome, workspace)
}

/// The id of the card of the `Task` call behind a delegate.
pub(super) fn of_task(delegate: &Attribution) -> String {
    let call = &delegate.parent_tool_call_id;
    delegate.parent_agent_id.as_ref().map_or_else(|| call.clone(), |parent| format!("{parent}/{call}"))
}

/// What changes on that card when a background delegate ends.
pub(super) fn delegate_ended(result: &DelegateResult) -> ToolCallUpdateFields {
    let has_reported = matches!(result.status, DelegateStatus::Completed | DelegateStatus::Truncated);
    let text = format!("[id {}, status {}]\n{}", result.id, result.status.as_str(), result.report);
    ToolCallUpdateFields::new()
        .status(if has_reported { ToolCallStatus::Completed } else { ToolCallStatus::Failed })
        .content(vec![ToolCallContent::from(fenced(&text))])
        .raw_output(serde_json::json!({"delegate": result}))
}

/// `text` as a block of code that nothing in it can close.
pub(super) fn fenced(text: &str) -> String {
    let fence = backticks_beyond(text, 3);
    format!("{fence}\n{}\n{fence}", visible(text.trim_end_matches('\n')))
}

fn quoted(text: &str) -> String {
    let line = one_line(text, MAX_SUBJECT_CHARS);
    let (ticks, space) = (backticks_beyond(&line, 1), if line.contains('`') { " " } else { "" });
    format!("{ticks}{space}{line}{space}{ticks}")
}

fn backticks_beyond(text: &str, at_least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}

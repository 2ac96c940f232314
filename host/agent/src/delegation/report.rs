//! What comes back from a delegate: a bounded report, and the host's own record beside it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use pulldown_cmark::{Event, Parser, Tag};
use remit_protocol::text::{head_and_tail, one_line};
use remit_protocol::{
    Code, DelegateResult, DelegateStatus, DraftResult, ReportSections, Spend, ToolError, ToolOutcome,
};
use remit_tools::draft::Draft;
use remit_tools::{Activity, Call};

use super::drafts;

const MAX_REPORT_CHARS: usize = 12_000;
/// Bounds on the lists beside the report. The delegate's own file has everything.
const MAX_LISTED: usize = 200;
const MAX_LISTED_TO_MODEL: usize = 20;
const MAX_ITEM_CHARS: usize = 300;

pub(super) struct Ending {
    pub(super) status: DelegateStatus,
    /// A code and a sentence.
    pub(super) cause: Option<(&'static str, String)>,
}

impl Ending {
    pub(super) fn because(status: DelegateStatus, code: &'static str, why: impl Into<String>) -> Self {
        Self { status, cause: Some((code, why.into())) }
    }
}

pub(super) struct FinishedRun {
    pub(super) id: String,
    pub(super) agent: String,
    pub(super) ending: Ending,
    pub(super) text: String,
    pub(super) turns: u32,
    pub(super) tool_calls: u32,
    pub(super) usage: Spend,
    pub(super) activity: Activity,
    pub(super) draft: Option<Arc<Draft>>,
}

pub(super) async fn result(call: &Call, record: FinishedRun) -> DelegateResult {
    let FinishedRun { id, agent, ending: Ending { status, cause }, text, turns, tool_calls, usage, activity, draft } =
        record;
    let report = bounded(call, &id, text.trim()).await;
    let (touched, draft) = changes(call, draft, activity.touched).await;
    DelegateResult {
        code: cause.as_ref().map(|(code, _)| (*code).into()),
        error: cause.map(|(_, why)| why),
        sections: sections(&report),
        files_inspected: listed(activity.inspected),
        files_touched: listed(touched),
        commands_run: listed(activity.commands),
        id,
        agent,
        status,
        turns,
        tool_calls,
        usage,
        report,
        draft,
    }
}

/// The files that a delegate changed, and what its draft holds if it has one.
async fn changes(
    call: &Call,
    draft: Option<Arc<Draft>>,
    touched: BTreeSet<String>,
) -> (Vec<String>, Option<DraftResult>) {
    let files = Vec::from_iter(touched.iter().cloned());
    let Some(draft) = draft else { return (files, None) };
    let described = call.blocking(move |_| Ok(drafts::describe(&draft, &touched).ok())).await.ok().flatten();
    // If it cannot be read, `Apply` says why.
    let unread = DraftResult { files_changed: files.len(), ..DraftResult::default() };
    let (files, result) = described.unwrap_or((files, unread));
    (files, Some(result))
}

/// What a `Task` call that waited for its delegate returns.
pub(super) fn outcome(result: DelegateResult) -> ToolOutcome {
    let code = match result.status {
        DelegateStatus::Completed | DelegateStatus::Truncated => Code::Ok,
        DelegateStatus::TimedOut => Code::TimedOut,
        DelegateStatus::Aborted | DelegateStatus::Stopped => Code::Aborted,
        DelegateStatus::Failed | DelegateStatus::OverBudget => Code::Failed,
    };
    let mut outcome = ToolOutcome::new(code, for_parent(&result));
    outcome.details.delegate = Some(Box::new(result));
    outcome
}

fn listed(items: impl IntoIterator<Item = String>) -> Vec<String> {
    items
        .into_iter()
        .take(MAX_LISTED)
        .map(|item| head_and_tail(&item, MAX_ITEM_CHARS, |_| "…".into()).into_owned())
        .collect()
}

/// The report, or its head and tail with the whole saved where the parent can Read it.
async fn bounded(call: &Call, id: &str, report: &str) -> String {
    if report.chars().count() <= MAX_REPORT_CHARS {
        return report.into();
    }
    let (name, whole) = (format!("report-{id}-{:08x}.md", fastrand::u32(..)), report.to_owned());
    let save = move |call: &Call| {
        let saved = call.workspace().scratch().and_then(|scratch| scratch.save(&name, whole.as_bytes()));
        saved.map_err(|error| ToolError::io("scratch", &error))
    };
    let rest = match call.blocking(save).await {
        Ok(path) => format!("Read the whole report at {}", path.display()),
        Err(error) => format!("the whole report could not be saved ({error})"),
    };
    head_and_tail(report, MAX_REPORT_CHARS, |cut| format!("\n\n[{cut} characters cut; {rest} ]\n\n")).into_owned()
}

/// All that the parent's context gains.
pub(super) fn for_parent(result: &DelegateResult) -> String {
    let DelegateResult { id, agent, turns, tool_calls, usage, .. } = result;
    let status = result.status.as_str();
    let mut text =
        format!("[id {id}, agent {agent}, status {status}, turns {turns}, toolCalls {tool_calls}, usage {usage}]\n");
    if let Some((code, why)) = result.code.as_ref().zip(result.error.as_ref()) {
        let _ = writeln!(text, "[{code}: {}. What follows is partial work.]", one_line(why, 2 * MAX_ITEM_CHARS));
    }
    let files = named(&result.files_touched);
    let _ = match &result.draft {
        None if files.is_empty() => Ok(()),
        None => writeln!(text, "[changed {files}]"),
        Some(DraftResult { files_changed: 0, .. }) => writeln!(text, "[its draft changes no file]"),
        Some(DraftResult { files_changed, diff_path, .. }) => {
            let files = match (result.files_touched.len(), files_changed.saturating_sub(result.files_touched.len())) {
                (MAX_LISTED, _) | (_, 0) => files,
                (0, ignored) => format!("only files that git ignores ({ignored})"),
                (_, ignored) => format!("{files}, and files that git ignores ({ignored})"),
            };
            let diff = diff_path.as_ref().map(|path| format!(" Read its diff at {path} ")).unwrap_or_default();
            writeln!(text, "[its draft changes {files}]\n[The workspace gets that only if you Apply {id}.{diff}]")
        }
    };
    text + &result.report
}

/// The first of `files`, which are [`listed`].
fn named(files: &[String]) -> String {
    let (first, others) = files.split_at(files.len().min(MAX_LISTED_TO_MODEL));
    match others.len() {
        0 => first.join(", "),
        more if files.len() == MAX_LISTED => format!("{} and at least {more} more", first.join(", ")),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

#[derive(Clone, Copy)]
enum Section {
    Summary,
    Findings,
    FollowUps,
    OpenQuestions,
}

impl Section {
    fn titled(heading: &str) -> Option<Self> {
        let letters: String = heading.to_lowercase().chars().filter(char::is_ascii_alphabetic).collect();
        match letters.trim_start_matches("key").trim_end_matches('s') {
            "summary" | "tldr" | "conclusion" => Some(Self::Summary),
            "finding" => Some(Self::Findings),
            "followup" | "nextstep" => Some(Self::FollowUps),
            "openquestion" | "question" => Some(Self::OpenQuestions),
            _ => None,
        }
    }

    /// For a heading that says more, such as `Summary of changes` or `Suggested follow-ups`.
    fn mentioned_in(heading: &str) -> Option<Self> {
        let words: Vec<_> = heading.split_whitespace().collect();
        let mut phrases = words.windows(2).map(<[_]>::concat).chain(words.iter().map(ToString::to_string));
        Self::titled(heading).or_else(|| phrases.find_map(|phrase| Self::titled(&phrase)))
    }
}

/// Reads the known sections. A heading is `#`-style, underlined, or a line of its own such as `**Findings:**`.
fn sections(report: &str) -> ReportSections {
    let mut found = ReportSections::default();
    let (mut section, mut section_level, mut first_paragraph) = (None, None, None);
    let mut depth = 0;
    for (event, range) in Parser::new(report).into_offset_iter() {
        let tag = match event {
            Event::Start(Tag::List(_)) | Event::End(pulldown_cmark::TagEnd::List(_)) => continue,
            Event::Start(tag) => tag,
            Event::End(_) => {
                depth -= 1;
                continue;
            }
            _ => continue,
        };
        depth += 1;
        if depth > 1 {
            continue;
        }
        let mut block = report[range].trim();
        match tag {
            // A subheading inside a section is one of its items.
            Tag::Heading { level, .. }
                if Section::titled(block).is_some() || section_level.is_none_or(|ours| level <= ours) =>
            {
                section = Section::mentioned_in(block);
                section_level = section.map(|_| level);
                continue;
            }
            Tag::Heading { .. } => block = block.trim_start_matches(['#', ' ']),
            Tag::Item => block = block.split_once(char::is_whitespace).map_or("", |(_, item)| item.trim()),
            Tag::Paragraph => {
                let (label, rest) = block.split_once([':', '\n']).unwrap_or((block, ""));
                if let Some(labelled) = Section::titled(label) {
                    (section, section_level) = (Some(labelled), None);
                    block = rest.trim_start_matches(['*', '_']).trim();
                }
                first_paragraph = first_paragraph.or(Some(block).filter(|block| !block.is_empty()));
            }
            _ => {}
        }
        match section.filter(|_| !block.is_empty()) {
            Some(Section::Summary) => found.summary = format!("{}\n\n{block}", found.summary).trim_start().into(),
            Some(Section::Findings) => found.findings.push(block.into()),
            Some(Section::FollowUps) => found.follow_ups.push(block.into()),
            Some(Section::OpenQuestions) => found.open_questions.push(block.into()),
            None => {}
        }
    }
    if found.summary.is_empty() {
        found.summary = first_paragraph.unwrap_or_default().into();
    }
    found
}

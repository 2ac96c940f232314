//! Progress for a log: a line for each step, as it happens. It keeps nothing, so a long run costs no memory.

use remit::protocol::text::one_line;
use remit::protocol::{DelegateResult, Event, EventKind, Part, ToolOutcome};

use crate::view::{End, State, TASK, subject, words};

const MAX_LINE_CHARS: usize = 400;

pub fn line(event: &Event) -> Option<String> {
    let text = match &event.kind {
        EventKind::Assistant { parts, .. } if Part::calls(parts).next().is_some() => {
            Some(Part::joined(parts)).filter(|text| !text.trim().is_empty())?
        }
        // A delegate announces itself.
        EventKind::ToolStart { tool, arguments, .. } if tool != TASK => format!("{tool} {}", subject(arguments)),
        EventKind::ToolEnd { tool, outcome, .. } => outcome_of(tool, outcome)?,
        EventKind::DelegateQueued { description, model, background, draft, .. } => {
            let (background, draft) = (background.then_some(" in the background"), draft.then_some(" with a draft"));
            let queued = format!("queued{}{}", background.unwrap_or_default(), draft.unwrap_or_default());
            description.as_ref().map_or_else(|| format!("{queued}, on {model}"), |job| format!("{queued}: {job}"))
        }
        EventKind::DelegateEnded { result } => ending_of(result),
        EventKind::DelegateStarted => "started".into(),
        EventKind::Retry { delay_ms, reason, .. } => words::retry(*delay_ms, reason),
        EventKind::Moved { from, to } => format!("the workspace has moved from {from} to {to}"),
        EventKind::Compacted { .. } => "compacted the conversation".into(),
        EventKind::Notice { text } => return Some(labelled(event, &text.replace('\n', " "), usize::MAX)),
        _ => return None,
    };
    Some(labelled(event, &text, MAX_LINE_CHARS))
}

/// Every line begins with the host's own words, so that none can be a command to the CI system that reads it.
fn labelled(event: &Event, text: &str, limit: usize) -> String {
    let who = event.delegate.as_ref().map_or(remit::tools::MAIN_AGENT, |delegate| &delegate.agent_id);
    format!("[{}] {}\n", one_line(who, MAX_LINE_CHARS), one_line(text, limit))
}

fn outcome_of(tool: &str, outcome: &ToolOutcome) -> Option<String> {
    match (&outcome.details.delegate, outcome.details.exit_code) {
        (Some(result), _) => Some(ending_of(result)),
        (_, Some(code)) if code != 0 => Some(format!("{tool} exited with {code}")),
        _ if tool == "Apply" && outcome.is_ok() => Some(outcome.text().replace('\n', " ")),
        _ => (!outcome.is_ok()).then(|| format!("{tool} {}: {}", words::code(outcome.code), outcome.text())),
    }
}

fn ending_of(result: &DelegateResult) -> String {
    let (state, tools) = (State::Ended(result.status), words::counted(result.tool_calls as usize, "tool"));
    let gist = result.error.as_ref().unwrap_or(&result.sections.summary);
    format!("{} {} ({tools}, {}): {gist}", result.id, state.word(), words::cost(&result.usage))
}

pub fn ending(end: &End) -> String {
    let lines = end.result.error.iter().cloned().chain([end.summary()]);
    lines.map(|line| format!("remit: {}\n", one_line(&line.replace('\n', " "), usize::MAX))).collect()
}

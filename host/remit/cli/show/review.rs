//! What the review page gathers from all over a session.

use remit::protocol::Decision;
use remit::protocol::text::one_line;

use crate::view::{Agent, AgentIndex, Call, ROOT, Row, Tone, View, words};

const MAX_LABEL_CHARS: usize = 100;

/// A call, with who made it and the id of its place in the transcript.
pub struct Located<'a> {
    pub anchor: String,
    pub agent: &'a str,
    pub call: &'a Call,
    /// If so, what it changed is not the workspace.
    pub is_in_draft: bool,
}

pub struct Ruling<'a> {
    pub at: &'a Located<'a>,
    pub tone: Tone,
    pub verdict: &'static str,
    /// What was asked for, or else the rule that decided.
    pub reason: String,
    /// What the user was shown.
    pub detail: &'a str,
}

/// The delegates of one prompt, against the time from the first's call to the last's end.
pub struct Timeline {
    pub prompt: String,
    pub length: String,
    pub bars: Vec<Bar>,
}

/// Positions are percentages of a timeline.
pub struct Bar {
    pub agent: AgentIndex,
    pub offset: f64,
    pub queued: f64,
    pub running: f64,
}

pub struct Heading {
    pub row: usize,
    pub class: &'static str,
    pub text: String,
}

/// Every call of every agent, in the order in which they began.
pub fn calls(view: &View) -> Vec<Located<'_>> {
    let mut calls = vec![];
    for (index, agent) in view.agents.iter().enumerate() {
        let located = |anchor, call| Located { anchor, agent: &agent.id, call, is_in_draft: agent.is_drafting };
        for (number, row) in agent.rows.iter().enumerate() {
            if let Row::Call(call) = row {
                calls.push(located(format!("r{index}-{number}"), &**call));
            }
        }
        calls.extend(agent.children.iter().map(|child| located(format!("a{child}"), &view.agents[*child].task)));
    }
    calls.sort_by_key(|located| located.call.started);
    calls
}

/// Each question that was put, and each call that a rule allowed or denied unasked.
pub fn rulings<'a>(calls: &'a [Located<'a>]) -> Vec<Ruling<'a>> {
    let mut rulings = vec![];
    for at in calls {
        rulings.extend(at.call.asked.iter().map(|asked| {
            let (reason, detail) = (words::listed(&asked.request.needs), &asked.request.detail);
            Ruling { at, tone: asked.tone(), verdict: asked.word(), reason, detail }
        }));
        let is_explained = |decision: &Decision| match decision.allowed {
            true => *decision == Decision::default() || !at.call.asked.is_empty(),
            false => at.call.asked.iter().any(|asked| asked.tone() != Tone::Good),
        };
        if let Some(decision) = at.call.outcome.iter().map(|outcome| &outcome.decision).find(|it| !is_explained(it)) {
            let (tone, verdict) = if decision.allowed { (Tone::Good, "allowed") } else { (Tone::Bad, "denied") };
            rulings.push(Ruling { at, tone, verdict, reason: decision.rule.to_string(), detail: "" });
        }
    }
    rulings
}

pub fn timelines(view: &View) -> Vec<Timeline> {
    let begins_prompt = |row: &Row| matches!(row, Row::Prompt(prompt) if !prompt.steers);
    view.root().rows.chunk_by(|_, next| !begins_prompt(next)).filter_map(|rows| timeline(view, rows)).collect()
}

fn timeline(view: &View, rows: &[Row]) -> Option<Timeline> {
    let cards = rows.iter().filter_map(|row| if let Row::Card(members) = row { Some(members) } else { None });
    let members: Vec<_> = cards.flatten().flat_map(|member| view.tree(*member)).collect();
    let agents = || members.iter().map(|member| &view.agents[*member]);
    let first = agents().map(|agent| agent.task.started).min()?;
    let length = agents().map(|agent| agent.end(None)).max()?.saturating_sub(first);
    let share = |from: u64, to: u64| to.saturating_sub(from) as f64 * 100.0 / length.max(1) as f64;
    let bar = |(&index, agent): (&AgentIndex, &Agent)| {
        let (called, ended) = (agent.task.started, agent.end(None));
        let started = agent.started.unwrap_or(ended);
        Bar {
            agent: index,
            offset: share(first, called),
            queued: share(called, started),
            running: share(started, ended),
        }
    };
    let prompt = if let Some(Row::Prompt(prompt)) = rows.first() { &prompt.text } else { "" };
    let bars = members.iter().zip(agents()).map(bar).collect();
    Some(Timeline { prompt: one_line(prompt, MAX_LABEL_CHARS), length: words::duration(length), bars })
}

/// The parent's rows, a few words each.
pub fn outline(view: &View) -> Vec<Heading> {
    let heading = |(index, row): (usize, &Row)| {
        let (class, text) = match row {
            Row::Prompt(prompt) => ("asks", prompt.text.as_str().into()),
            Row::Reply(reply) if !reply.text.is_empty() => ("says", reply.text.trim_start_matches(['#', ' ']).into()),
            Row::Call(call) => ("does", call.title()),
            Row::Card(members) => {
                let ids: Vec<_> = members.iter().map(|member| &view.agents[*member].id).collect();
                ("delegates", words::listed(&ids))
            }
            Row::Proposal(_, text) => ("says", text.clone()),
            Row::End(end) => ("does", end.trouble()?.1),
            Row::Reply(_) | Row::Note(_) => return None,
        };
        Some(Heading { row: index, class, text: one_line(&text, MAX_LABEL_CHARS).replace("**", "") })
    };
    view.agents[ROOT].rows.iter().enumerate().filter_map(heading).collect()
}

/// Every file that changed.
pub fn files<'a>(view: &'a View, calls: &[Located<'a>]) -> Vec<&'a String> {
    let of_calls = calls
        .iter()
        .filter(|at| !at.is_in_draft)
        .flat_map(|at| &at.call.outcome)
        .flat_map(|outcome| &outcome.details.touched);
    let ends = view.root().rows.iter().filter_map(|row| if let Row::End(end) = row { Some(end) } else { None });
    let files: std::collections::BTreeSet<_> = of_calls.chain(ends.flat_map(|end| &end.result.files_changed)).collect();
    files.into_iter().collect()
}

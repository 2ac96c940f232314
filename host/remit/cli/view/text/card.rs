//! The delegation card: a header, and a tree of delegates that each open into their work.

use ratatui::text::Span;
use remit::protocol::text::one_line;

use super::style::{BAD, DELEGATION, FAINT, PLAIN, STRONG, WARNING, span};
use super::{Density, Fold, PROGRESS_INTERVAL, Page, Writer};
use crate::view::{Agent, AgentIndex, State, Tone, words};

pub(super) fn spinner(now: u64) -> &'static str {
    const FRAMES: [&str; 4] = ["◐", "◓", "◑", "◒"];
    FRAMES[(u128::from(now) / PROGRESS_INTERVAL.as_micros()) as usize % FRAMES.len()]
}

impl Writer<'_> {
    pub(super) fn card(self, page: &mut Page, fold: Fold, members: &[AgentIndex]) {
        let (tally, is_open) = (self.view.tally(members, self.now), self.folds.is_open(fold));
        page.owner = Some(fold);
        page.clip([
            span(if is_open { "▾ " } else { "▸ " }, DELEGATION),
            span(tally.title(), DELEGATION),
            span(format!(" · {} · ", tally.progress()), FAINT),
            span(tally.status, tally.tone.into()),
        ]);
        if is_open {
            self.branches(page, members);
        }
    }

    fn branches(self, page: &mut Page, members: &[AgentIndex]) {
        let is_listed =
            |member: &&AgentIndex| self.density == Density::Everything || self.view.agents[**member].state.is_active();
        let mut listed = members.iter().filter(is_listed).peekable();
        while let Some(&member) = listed.next() {
            let (branch, trunk) = if listed.peek().is_some() { ("├─ ", "│  ") } else { ("└─ ", "   ") };
            let outer = page.owner.replace(Fold::Delegate(member));
            page.indent(span(branch, FAINT), span(trunk, FAINT));
            self.delegate(page, member);
            page.outdent();
            page.owner = outer;
        }
    }

    fn delegate(self, page: &mut Page, index: AgentIndex) {
        let agent = &self.view.agents[index];
        let tone = agent.state.tone();
        let mark = self.now.filter(|_| agent.state == State::Running).map_or(tone.mark(), spinner);
        let is_asking = self.now.is_some() && agent.state.is_active() && agent.is_waiting();
        let mark = if is_asking { span("? ", WARNING) } else { span(format!("{mark} "), tone.into()) };
        page.hanging(mark, |page| {
            let mut facts: Vec<_> = agent.manner().map(|word| span(format!(" · {word}"), FAINT)).collect();
            if tone != Tone::Good && agent.state != State::Running {
                facts.extend([span(" · ", FAINT), span(agent.state.word(), tone.into())]);
            }
            if agent.started.is_some() {
                let (tools, cost) = (words::counted(agent.tool_calls, "tool"), words::cost(&agent.spent));
                facts.push(span(format!(" · {tools} · {cost} · {}", words::duration(agent.elapsed(self.now))), FAINT));
            }
            let label = if agent.description.is_empty() { &agent.brief } else { &agent.description };
            let is_open = self.folds.is_open(Fold::Delegate(index));
            let label = (!is_open || !agent.description.is_empty()).then(|| format!(" {}", one_line(label, 200)));
            page.clip_before([Span::styled(&agent.id, STRONG), Span::raw(label.unwrap_or_default())], facts);
            if is_open { self.work(page, index) } else { self.glance(page, agent) }
        });
    }

    /// What a closed delegate shows.
    fn glance(self, page: &mut Page, agent: &Agent) {
        if self.density == Density::OneLineEach {
            return self.branches(page, &agent.children);
        }
        self.activity(page, agent);
        if let Some(trouble) = agent.trouble() {
            page.say(&one_line(&trouble, 300), FAINT);
        } else if let Some(result) = agent.result().filter(|result| !result.sections.summary.is_empty()) {
            page.clip([Span::styled(&result.sections.summary, FAINT)]);
        }
        let denied = agent.calls().filter(|call| call.is_denied()).count();
        let touched = agent.changes();
        if denied > 0 || touched.is_some() {
            let separator = if touched.is_some() { " · " } else { "" };
            let denied = (denied > 0).then(|| [span(separator, FAINT), span(format!("{denied} denied"), BAD)]);
            page.clip_before(touched.map(|files| span(files, PLAIN)), denied.into_iter().flatten());
        }
        self.branches(page, &agent.children);
    }

    fn activity(self, page: &mut Page, agent: &Agent) {
        if let Some(now) = self.now.filter(|_| agent.state == State::Running) {
            let style = if agent.is_waiting() { PLAIN } else { FAINT };
            let quiet = words::duration(now.saturating_sub(agent.last_active));
            page.clip_before([span(agent.activity(self.view), style)], [span(format!(" · {quiet} ago"), FAINT)]);
        }
    }

    /// What an open delegate shows.
    fn work(self, page: &mut Page, index: AgentIndex) {
        let agent = &self.view.agents[index];
        page.request(&agent.brief, PLAIN, true);
        (0..agent.rows.len()).for_each(|row| self.row(page, index, row));
        self.branches(page, &self.view.in_background(index));
        page.markdown(agent.unseen_report().unwrap_or(&agent.draft.text));
        if let Some(trouble) = agent.trouble() {
            page.note(agent.state.tone(), &trouble);
        }
        self.activity(page, agent);
        if agent.started.is_some() {
            page.hanging(span("─ ", FAINT), |page| page.say(&agent.counters(), FAINT));
        }
    }
}

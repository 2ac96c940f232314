//! Every row but the delegation card.

use ratatui::style::{Modifier, Style};
use ratatui::text::Span;
use remit::protocol::FileDiff;
use remit::protocol::ProposalKind;
use remit::protocol::text::{head_and_tail, one_line};

use super::card::spinner;
use super::style::{ACCENT, BAD, FAINT, GOOD, PLAIN, STRONG, span};
use super::{Fold, Page, Writer};
use crate::view::diff::{self, Kind};
use crate::view::{AgentIndex, Call, End, Note, Prompt, ROOT, Reply, Row, Tone, USERS_OWN, words};

const FOLDED_OUTPUT_LINES: usize = 4;
const FOLDED_DIFF_LINES: usize = 24;
const FOLDED_ERROR_CHARS: usize = 300;
const FOLDED_PROMPT_CHARS: usize = 2_000;

impl Writer<'_> {
    pub fn row(self, page: &mut Page, agent: AgentIndex, index: usize) {
        let rows = &self.view.agents[agent].rows;
        let is_call = |index: Option<usize>| matches!(index.map(|index| &rows[index]), Some(Row::Call(_)));
        if agent == ROOT && !(is_call(Some(index)) && is_call(index.checked_sub(1))) {
            page.blank();
        }
        let fold = Fold::Row(agent, index);
        let (is_open, outer) = (self.folds.is_open(fold), page.owner.replace(fold));
        match &rows[index] {
            Row::Prompt(prompt) => page.prompt(prompt, is_open),
            Row::Reply(Reply { reasoning, text, .. }) => {
                page.reasoning(reasoning, is_open);
                page.markdown(text);
            }
            Row::Call(call) if call.is_nested => page.barred(span("  ", PLAIN), |page| self.call(page, call, is_open)),
            Row::Call(call) => self.call(page, call, is_open),
            Row::Card(members) => self.card(page, Fold::Card(agent, index), members),
            Row::Proposal(kind, text) => page.barred(span("┃ ", ACCENT), |page| {
                page.say(if *kind == ProposalKind::Plan { "Plan" } else { "Goal" }, STRONG);
                page.markdown(text);
            }),
            Row::Note(Note { tone, text, detail }) => {
                page.note(*tone, text);
                if is_open && !detail.is_empty() {
                    page.barred(span("  │ ", FAINT), |page| page.say(detail, FAINT));
                }
            }
            Row::End(end) => page.end(end),
        }
        page.owner = outer;
    }

    fn call(self, page: &mut Page, call: &Call, is_open: bool) {
        let tone = call.tone();
        let (mark, gist) = match self.now.filter(|_| call.outcome.is_none()) {
            Some(_) if call.is_waiting() => ("?", "waiting for approval".into()),
            Some(now) => (spinner(now), words::duration(now.saturating_sub(call.started))),
            None => (tone.mark(), call.gist()),
        };
        page.hanging(span(format!("{mark} "), tone.into()), |page| {
            let gist = (!gist.is_empty()).then(|| span(format!(" · {gist}"), FAINT));
            let gap = if call.subject.is_empty() { "" } else { " " };
            page.clip_before([Span::styled(&call.tool, STRONG), Span::raw(gap), Span::raw(&call.subject)], gist);
            let output = call.output();
            page.barred(span("│ ", FAINT), |page| match (is_open, call.command()) {
                (true, command) => {
                    match command {
                        Some(command) => page.hanging(span("$ ", FAINT), |page| page.highlighted("sh", &command)),
                        None if call.diff().is_none() => page.exact([Span::styled(&call.arguments, FAINT)]),
                        None => {}
                    }
                    output.lines().for_each(|line| page.exact([Span::raw(line)]));
                }
                // The user ran it in order to see this.
                _ if call.tool == USERS_OWN => output.lines().for_each(|line| page.exact([Span::raw(line)])),
                _ if call.only_looked() || output.is_empty() => {}
                (_, command) if !matches!(tone, Tone::Good | Tone::Busy) && (command.is_none() || call.is_denied()) => {
                    page.say(&one_line(&output, FOLDED_ERROR_CHARS), FAINT);
                }
                _ => page.last_lines(&output),
            });
            if let Some(diff) = call.diff() {
                page.diff(diff, &call.subject, if is_open { usize::MAX } else { FOLDED_DIFF_LINES });
            }
            if let Some(url) = call.outcome.as_ref().and_then(|outcome| outcome.details.url.as_ref()) {
                page.exact([Span::styled(url, ACCENT.add_modifier(Modifier::UNDERLINED))]);
            }
        });
    }
}

impl Page {
    pub fn note(&mut self, tone: Tone, text: &str) {
        let style = if tone == Tone::Quiet { FAINT } else { PLAIN };
        self.hanging(span(format!("{} ", tone.mark()), tone.into()), |page| page.say(text.trim_end(), style));
    }

    /// The line that shows that something is going on.
    pub fn working(&mut self, now: u64, text: &str) {
        self.blank();
        self.clip([span(format!("{} ", spinner(now)), ACCENT), Span::styled(text, FAINT)]);
    }

    pub fn end(&mut self, end: &End) {
        if let Some((tone, text)) = end.trouble() {
            self.note(tone, &text);
        }
        self.hanging(span("─ ", FAINT), |page| page.say(&end.summary(), FAINT));
    }

    /// What an agent was told to do.
    pub fn request(&mut self, text: &str, style: Style, is_open: bool) {
        let limit = if is_open { usize::MAX } else { FOLDED_PROMPT_CHARS };
        let text = head_and_tail(text.trim_end(), limit, |cut| format!("\n… {cut} more characters\n"));
        self.hanging(span("› ", ACCENT), |page| page.say(&text, style));
    }

    fn prompt(&mut self, prompt: &Prompt, is_open: bool) {
        self.request(&prompt.text, STRONG, is_open);
        if !prompt.attached.is_empty() {
            self.barred(span("  ", PLAIN), |page| page.say(&format!("with {}", prompt.attached.join(", ")), FAINT));
        }
    }

    pub(super) fn reasoning(&mut self, reasoning: &str, is_open: bool) {
        if !reasoning.trim().is_empty() {
            let style = FAINT.add_modifier(Modifier::ITALIC);
            self.hanging(span("∴ ", FAINT), |page| match is_open {
                true => page.say(reasoning.trim(), style),
                false => page.clip([span(one_line(reasoning, page.room()), style)]),
            });
        }
    }

    fn last_lines(&mut self, output: &str) {
        let hidden = Some(output.lines().count().saturating_sub(FOLDED_OUTPUT_LINES)).filter(|hidden| *hidden > 1);
        if let Some(hidden) = hidden {
            self.clip([span(format!("… {hidden} earlier lines"), FAINT)]);
        }
        output.lines().skip(hidden.unwrap_or(0)).for_each(|line| self.clip([Span::styled(line, FAINT)]));
    }

    /// At most `limit` lines of `diffs`. The file `named` is named already, and needs no heading.
    pub fn diff(&mut self, diffs: &[FileDiff], named: &str, limit: usize) {
        let mut lines = diff::lines(diffs).into_iter().filter(|line| (line.kind, &*line.text) != (Kind::File, named));
        for diff::Line { kind, number, text } in lines.by_ref().take(limit) {
            let style = match kind {
                Kind::File => {
                    self.exact([Span::styled(&text, STRONG)]);
                    continue;
                }
                Kind::Added => GOOD,
                Kind::Removed => BAD,
                Kind::Same => PLAIN,
                Kind::Gap | Kind::Remark => FAINT,
            };
            let gutter = format!("{:>4} ", number.map(|number| number.to_string()).unwrap_or_default());
            self.hanging(span(gutter, FAINT), |page| page.exact([Span::styled(&text, style)]));
        }
        if let hidden @ 1.. = lines.count() {
            self.clip([span(format!("     … {}", words::counted(hidden, "more line")), FAINT)]);
        }
    }
}

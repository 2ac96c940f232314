//! The review page: one file with no script, no link out and nothing to fetch.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Write};

use askama::Template;
use remit::protocol::text::{head_and_tail, one_line};
use remit::protocol::{FileDiff, ProposalKind};

use super::markup::Markdown;
use super::review::{self, Located, Ruling};
use crate::view::diff::{self, Kind};
use crate::view::{Agent, AgentIndex, ROOT, Row, Tone, View, words};

const MAX_OUTPUT_CHARS: usize = 20_000;
/// A table or a list of diffs with more entries than this starts closed, so that a long page opens quickly.
const MAX_OPEN: usize = 40;

#[derive(Template)]
#[template(path = "page.html", config = "host/remit/cli/show/askama.toml")]
struct Review<'a> {
    view: &'a View,
    changes: Vec<&'a Located<'a>>,
    rulings: Vec<Ruling<'a>>,
    files: Vec<&'a String>,
    call_count: usize,
}

/// One agent's rows.
#[derive(Template)]
#[template(path = "rows.html", config = "host/remit/cli/show/askama.toml")]
struct Rows<'a> {
    view: &'a View,
    agent: AgentIndex,
}

#[derive(Template)]
#[template(path = "diff.html", config = "host/remit/cli/show/askama.toml")]
struct Diff<'a> {
    diffs: &'a [FileDiff],
}

pub fn write(view: &View, out: &mut impl Write) -> io::Result<()> {
    let calls = review::calls(view);
    let changes = calls.iter().filter(|at| at.call.diff().is_some() && !at.is_in_draft).collect();
    let (rulings, files) = (review::rulings(&calls), review::files(view, &calls));
    Review { view, changes, rulings, files, call_count: calls.len() }.write_into(out)
}

impl Review<'_> {
    fn headline(&self) -> String {
        let first =
            self.view.root().rows.iter().find_map(|row| if let Row::Prompt(it) = row { Some(it) } else { None });
        first.map_or_else(|| self.view.title(), |prompt| one_line(&prompt.text, 120))
    }

    /// The changed files for which the log has no diff, because they are too large or too many.
    fn undiffed(&self) -> Vec<&String> {
        let outcomes = self.changes.iter().flat_map(|at| &at.call.outcome);
        let diffs =
            outcomes.flat_map(|outcome| &outcome.details.diffs).chain(self.view.command_changes.iter().flatten());
        let diffed: HashSet<_> = diffs.map(|diff| &diff.path).collect();
        self.files.iter().copied().filter(|file| !diffed.contains(file)).collect()
    }

    /// The last run of each delegate that has left something in a draft, with its place in the view.
    fn drafts(&self) -> Vec<(AgentIndex, &Agent, &[FileDiff])> {
        let mut seen = HashSet::new();
        let last_runs = self.view.agents.iter().enumerate().rev().filter(|(_, agent)| seen.insert(&agent.id));
        let mut drafts = Vec::from_iter(last_runs.filter_map(|(index, agent)| Some((index, agent, agent.drafted()?))));
        drafts.reverse();
        drafts
    }

    fn denials(&self) -> usize {
        self.rulings.iter().filter(|ruling| ruling.tone == Tone::Bad).count()
    }

    fn root(&self) -> Rows<'_> {
        Rows { view: self.view, agent: ROOT }
    }
}

impl Rows<'_> {
    fn of(&self, agent: &AgentIndex) -> Self {
        Self { view: self.view, agent: *agent }
    }
}

fn abridged(text: &str) -> Cow<'_, str> {
    head_and_tail(text, MAX_OUTPUT_CHARS, |cut| format!("\n[{cut} characters cut; `remit show --full` has them]\n"))
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Quiet => "quiet",
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
            Self::Busy => "busy",
        }
    }
}

impl Kind {
    fn class(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Same => "same",
            Self::Gap | Self::Remark => "quiet",
        }
    }
}

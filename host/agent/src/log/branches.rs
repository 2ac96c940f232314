//! A log only grows, so going back makes it a tree: each `rewound` event begins a branch at an earlier event.

use std::ops::Range;

use remit_protocol::{Content, Event, EventKind};
use remit_tools::MAIN_AGENT;

use super::reader::Rows;
use super::{Store, StoreError};

/// A point to which a session can be [rewound](crate::Session::rewind).
#[derive(Clone, Debug, PartialEq)]
pub struct Turning {
    /// The time of the event just before which the conversation would stand.
    pub at: u64,
    /// What that event is.
    pub kind: TurningKind,
    /// The prompt's words; for a branch, those of its last prompt.
    pub words: String,
}

/// The kinds of [`Turning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurningKind {
    /// A prompt of the present conversation.
    Prompt,
    /// The end of a branch that an earlier rewind left.
    Branch,
}

/// The prompts of a session's present conversation and the ends of its other branches, the oldest first.
pub fn turnings(store: &dyn Store, session: &str) -> Result<Vec<Turning>, StoreError> {
    let (mut prompts, mut rewinds) = (Vec::new(), Vec::new());
    // A message that steers a running prompt is no turning: undo cannot part what was changed before it and after.
    let mut is_running = false;
    for event in Rows::open(store, session, MAIN_AGENT)? {
        let Event { kind, at, .. } = event?;
        match kind {
            // After a crash there is no result, but the settings are announced again.
            EventKind::Result(_) | EventKind::Settings { .. } => is_running = false,
            EventKind::User { content } if !is_running => {
                is_running = true;
                let words = Content::joined(content.get(..1).unwrap_or_default());
                prompts.push(Turning { at, kind: TurningKind::Prompt, words });
            }
            EventKind::Rewound { to } => rewinds.push(Rewind { at, to }),
            _ => {}
        }
    }
    let present = Branch::ending_before(u64::MAX, &rewinds);
    let mut branches = Vec::<Turning>::new();
    let mut offered = Vec::new();
    // The newest first, because a branch that was returned to and left again ends there.
    for rewind in rewinds.iter().rev() {
        let left = Branch::ending_before(rewind.at, &rewinds);
        let Some(last) = prompts.iter().rfind(|prompt| left.holds(prompt.at)) else { continue };
        if !offered.iter().chain([&present]).any(|branch: &Branch| branch.holds(last.at)) {
            branches.push(Turning { at: rewind.at, kind: TurningKind::Branch, words: last.words.clone() });
            offered.push(left);
        }
    }
    prompts.retain(|prompt| present.holds(prompt.at));
    prompts.append(&mut branches);
    prompts.sort_by_key(|turning| turning.at);
    Ok(prompts)
}

/// Gives `replay` each of the main agent's events, with whether it is on the present branch.
pub(crate) fn replay_branch(
    store: &dyn Store,
    session: &str,
    mut replay: impl FnMut(EventKind, bool),
) -> Result<(), StoreError> {
    let mut rewinds = Vec::new();
    for event in Rows::open(store, session, MAIN_AGENT)? {
        if let Event { kind: EventKind::Rewound { to }, at, .. } = event? {
            rewinds.push(Rewind { at, to });
        }
    }
    let present = Branch::ending_before(u64::MAX, &rewinds);
    for event in Rows::open(store, session, MAIN_AGENT)? {
        let Event { kind, at, .. } = event?;
        replay(kind, present.holds(at));
    }
    Ok(())
}

struct Rewind {
    at: u64,
    to: u64,
}

/// The stretches of time whose events make up one conversation.
struct Branch(Vec<Range<u64>>);

impl Branch {
    /// The conversation as it was just before the time `end`. `rewinds` has the oldest first.
    fn ending_before(mut end: u64, rewinds: &[Rewind]) -> Self {
        let mut stretches = Vec::new();
        for rewind in rewinds.iter().rev() {
            if rewind.at < end {
                stretches.push(rewind.at..end);
                end = rewind.to;
            }
        }
        stretches.push(0..end);
        Self(stretches)
    }

    fn holds(&self, at: u64) -> bool {
        self.0.iter().any(|stretch| stretch.contains(&at))
    }
}

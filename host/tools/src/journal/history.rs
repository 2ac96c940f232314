//! Reading the store: which steps still stand, and what they did to each path.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::state::State;
use super::store::{Cause, Extent, Record, Store, Transition};

/// One step's log.
pub(super) struct Logged {
    pub(super) number: u64,
    pub(super) cause: Cause,
    /// When it began; at the latest, if only the second is known.
    pub(super) time: SystemTime,
    /// The start of a prompt's text, or what an undo rolled back.
    pub(super) title: String,
    pub(super) records: Vec<Record>,
    pub(super) is_reversed: bool,
}

impl Logged {
    pub(super) fn is_standing_prompt(&self) -> bool {
        self.cause == Cause::Prompt && !self.is_reversed
    }

    pub(super) fn subject(&self) -> String {
        match self.cause {
            Cause::Prompt if self.title.is_empty() => format!("prompt {}", self.number),
            Cause::Prompt => format!("prompt {} ({})", self.number, self.title),
            Cause::Undo { .. } | Cause::Redo { .. } | Cause::Rewind { .. } => format!("the undo of {}", self.title),
        }
    }
}

/// The steps, oldest first.
pub(super) fn steps(store: &Store) -> io::Result<Vec<Logged>> {
    let (mut steps, mut reversed) = (Vec::new(), HashSet::new());
    let mut first_rewound = u64::MAX;
    for number in store.numbers()?.into_iter().rev() {
        let records = store.records(number)?;
        let Some(Record::Begin { cause, time, micros, title, .. }) = records.first().cloned() else { continue };
        let micros = Duration::from_micros(micros.unwrap_or(999_999).into());
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(time.min(u32::MAX.into())) + micros;
        let is_reversed = reversed.contains(&number) || (cause == Cause::Prompt && number >= first_rewound);
        // A reversal that was cut short reverses nothing, so that running it again completes it.
        if !is_reversed && matches!(records.last(), Some(Record::End)) {
            reversed.extend(cause.reverses());
            if let Cause::Rewind { from } = cause {
                first_rewound = first_rewound.min(from);
            }
        }
        steps.push(Logged { number, cause, time, title, records, is_reversed });
    }
    steps.reverse();
    Ok(steps)
}

/// All that some steps did to one path.
pub(super) struct Span {
    pub(super) origin: State,
    /// The step whose pack holds the origin's content, and where.
    pub(super) kept: Option<(u64, Extent)>,
    /// Every state that they left it in. Going back from any of these loses nobody else's work.
    pub(super) states: HashSet<State>,
    /// Whether a direct command, or anybody else, had a hand in it.
    pub(super) is_mixed: bool,
    /// Whether a direct command did.
    pub(super) is_by_command: bool,
    /// The step of its first change, if that step's baseline had been taken by then.
    follows_baseline_of: Option<u64>,
}

impl Span {
    fn new(step: u64, first: &Transition, follows_baseline: bool) -> Self {
        let (origin, kept) = (first.before.clone(), first.kept.map(|extent| (step, extent)));
        let follows_baseline_of = follows_baseline.then_some(step);
        Self {
            states: [origin.clone()].into(),
            origin,
            kept,
            is_mixed: false,
            is_by_command: false,
            follows_baseline_of,
        }
    }
}

/// The spans of `steps`, or of one agent's part in them. A folder comes before what it holds.
pub(super) fn spans(steps: &[&Logged], agent: Option<&str>) -> BTreeMap<PathBuf, Span> {
    let mut spans = BTreeMap::<PathBuf, Span>::new();
    for step in steps {
        let mut follows_baseline = false;
        for record in &step.records {
            follows_baseline |= matches!(record, Record::Baseline { .. });
            let (Record::Change(change) | Record::Found(change)) = record else { continue };
            let is_found = matches!(record, Record::Found(_));
            if agent.is_some_and(|agent| is_found || agent != change.agent) {
                continue;
            }
            let fresh = || Span::new(step.number, change, follows_baseline);
            let span = spans.entry(change.path.0.clone()).or_insert_with(fresh);
            span.is_mixed |= is_found || !span.states.contains(&change.before);
            span.is_by_command |= is_found;
            // The baseline is older than the changes that were logged after it was taken.
            if is_found && span.follows_baseline_of == Some(step.number) {
                let Span { origin, kept, .. } = fresh();
                (span.origin, span.kept) = (origin, kept);
            }
            span.states.insert(change.after.clone());
        }
    }
    spans
}

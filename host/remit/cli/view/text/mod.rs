//! The view as styled lines of text.

mod card;
mod feed;
mod markdown;
mod page;
mod region;
mod rows;
pub mod style;

use std::collections::HashSet;

pub use feed::{Feed, PROGRESS_INTERVAL};
pub use page::{Page, width};
pub use region::{Region, Size};

use super::{AgentIndex, View};

/// Something that can be opened and closed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fold {
    /// An agent's card, by its row.
    Card(AgentIndex, usize),
    Delegate(AgentIndex),
    /// The whole of what any other row abridges.
    Row(AgentIndex, usize),
}

impl Fold {
    /// The card of the main agent's background delegates, which stands below all its rows.
    const BACKGROUND: Self = Self::Card(super::ROOT, usize::MAX);
}

/// What is open until the user says otherwise.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    /// Cards list their delegates.
    Outline,
    /// Delegates show their brief, steps and report.
    Steps,
    /// Nothing is abridged.
    Full,
}

pub struct Folds {
    pub level: Level,
    flipped: HashSet<Fold>,
}

impl Folds {
    pub fn new(level: Level) -> Self {
        Self { level, flipped: HashSet::new() }
    }

    pub fn is_open(&self, fold: Fold) -> bool {
        let opens_at = match fold {
            Fold::Card(..) => Level::Outline,
            Fold::Delegate(_) => Level::Steps,
            Fold::Row(..) => Level::Full,
        };
        (self.level >= opens_at) != self.flipped.contains(&fold)
    }

    pub fn flip(&mut self, fold: Fold) {
        if !self.flipped.remove(&fold) {
            self.flipped.insert(fold);
        }
    }
}

/// Writes rows on a [`Page`].
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    view: &'a View,
    folds: &'a Folds,
    now: Option<u64>,
    density: Density,
}

/// What a moving card leaves out in order to fit the screen.
#[derive(Clone, Copy, PartialEq)]
enum Density {
    Everything,
    OnlyActive,
    OneLineEach,
}

impl View {
    /// `now` is the present, if the session is live.
    pub fn writer<'a>(&'a self, folds: &'a Folds, now: Option<u64>) -> Writer<'a> {
        Writer { view: self, folds, now, density: Density::Everything }
    }
}

//! Noticing a model that goes round in circles: the same calls, with the same results, and nothing new between them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use remit_protocol::{Content, ToolCall, ToolOutcome};

/// How many rounds may repeat one call before the model is told, and before it is stopped.
const TELL_AT: u32 = 3;
pub(super) const STOP_AT: u32 = 8;

#[derive(Default)]
pub(super) struct Repeats {
    /// The digest of each call so far, with its result.
    known: HashMap<u64, Count>,
    /// The calls of this round: their digests and tools.
    round: HashMap<u64, String>,
    /// Goes up with each round that brings something new, which voids all counts.
    stretch: u64,
}

#[derive(Default)]
struct Count {
    stretch: u64,
    repeats: u32,
}

/// What to do about the tool that is being repeated.
pub(super) enum Verdict {
    Tell(String),
    Stop(String),
}

impl Repeats {
    pub(super) fn note(&mut self, call: &ToolCall, outcome: &ToolOutcome) {
        let mut digest = DefaultHasher::new();
        (&call.name, &call.arguments).hash(&mut digest);
        for piece in &outcome.content {
            let (Content::Text { text: data } | Content::Image { data, .. }) = piece;
            data.hash(&mut digest);
        }
        self.round.insert(digest.finish(), call.name.clone());
    }

    pub(super) fn end_round(&mut self) -> Option<Verdict> {
        let is_news = self.round.keys().any(|digest| !self.known.contains_key(digest));
        self.stretch += u64::from(is_news);
        let mut most = (0, String::new());
        for (digest, tool) in self.round.drain() {
            let count = self.known.entry(digest).or_default();
            if count.stretch != self.stretch {
                *count = Count { stretch: self.stretch, repeats: 0 };
            }
            count.repeats += u32::from(!is_news);
            most = most.max((count.repeats, tool));
        }
        match most {
            (TELL_AT, tool) => Some(Verdict::Tell(tool)),
            (STOP_AT.., tool) => Some(Verdict::Stop(tool)),
            _ => None,
        }
    }
}

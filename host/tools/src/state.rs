//! All that the built-in tools keep for one agent between its calls.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::bash::Shells;
use crate::files::{LineCounts, ReadFiles};

#[derive(Default)]
pub(crate) struct AgentState {
    pub(crate) activity: Arc<Mutex<Activity>>,
    pub(crate) read_files: ReadFiles,
    pub(crate) line_counts: LineCounts,
    pub(crate) shells: Shells,
    /// That of the agent that started this one.
    pub(crate) parent: Weak<AgentState>,
}

impl AgentState {
    pub(crate) fn for_delegate(self: &Arc<Self>) -> Self {
        Self { parent: Arc::downgrade(self), ..Self::default() }
    }

    /// What a plugin does counts as done by its agent, but what it reads was never shown to the model.
    pub(crate) fn for_plugin(&self) -> Self {
        Self { activity: self.activity.clone(), ..Self::default() }
    }
}

/// The host's record of what an agent did in one prompt. Paths are as [`Target`](remit_sandbox::workspace::Target)
/// displays them.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// Files that it read.
    pub inspected: BTreeSet<String>,
    /// Files that it changed.
    pub touched: BTreeSet<String>,
    /// Commands that it ran.
    pub commands: Vec<String>,
    /// How many edits of each file have found no single match since the last one that worked.
    pub edit_failures: HashMap<String, u32>,
}

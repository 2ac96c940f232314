//! Who makes a call.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use remit_protocol::EventKind;
use remit_sandbox::Grant;
use tokio_util::sync::CancellationToken;

/// The id and the name of the agent that the user talks to.
pub const MAIN_AGENT: &str = "main";

/// Where one agent's events go.
pub trait EventSink: Send + Sync {
    /// Records an event. When this returns `Ok`, the event survives the process being killed.
    fn emit(&self, kind: EventKind) -> Result<(), LogError>;
}

impl<F: Fn(EventKind) + Send + Sync> EventSink for F {
    fn emit(&self, kind: EventKind) -> Result<(), LogError> {
        self(kind);
        Ok(())
    }
}

/// The session log could not be written.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the session log cannot be written ({0}); free some space or fix its folder, then resume the session")]
pub struct LogError(pub String);

/// An agent, as the tools know it. Clones share the agent's state.
#[derive(Clone)]
pub struct Caller {
    /// Unique in the session: a delegate's id, or [`MAIN_AGENT`].
    pub id: Arc<str>,
    /// Its definition's name, or [`MAIN_AGENT`].
    pub name: Arc<str>,
    /// Its ceiling. The main agent's changes with the mode.
    pub grant: Grant,
    /// Fires when it must stop.
    pub cancel: CancellationToken,
    /// Where its events go.
    pub events: Arc<dyn EventSink>,
    pub(super) within: Option<String>,
    pub(super) slots: Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>,
    activity: Arc<Mutex<Activity>>,
}

impl Caller {
    /// A main agent that has done nothing yet and whose events go nowhere.
    pub fn new(grant: Grant) -> Self {
        Self {
            id: MAIN_AGENT.into(),
            name: MAIN_AGENT.into(),
            grant,
            cancel: CancellationToken::new(),
            events: Arc::new(|_| {}),
            within: None,
            slots: Arc::default(),
            activity: Arc::default(),
        }
    }

    /// Records an event of this agent.
    pub fn emit(&self, kind: EventKind) -> Result<(), LogError> {
        self.events.emit(kind)
    }

    /// What it has done.
    pub fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock()
    }

    /// This agent's one value of type `T`, in which a tool keeps state between calls.
    pub fn state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut slots = self.slots.lock();
        slots.iter().find_map(|slot| slot.clone().downcast().ok()).unwrap_or_else(|| {
            let fresh = Arc::new(T::default());
            slots.push(fresh.clone());
            fresh
        })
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

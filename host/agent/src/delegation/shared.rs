//! What a delegate needs of its session.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use remit_protocol::ThinkingLevel;
use remit_sandbox::Grant;
use remit_tools::Tools;
use remit_tools::draft::Drafts;

use super::Lanes;
use crate::catalog::Sources;
use crate::log::Recorder;
use crate::models::Models;

/// What all the agents of a session share.
pub(crate) struct Shared {
    pub(crate) tools: Arc<Tools>,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) ceiling: Grant,
    pub(crate) models: Models,
    pub(crate) sources: Sources,
    pub(crate) lanes: Arc<Lanes>,
    pub(crate) drafts: Arc<Drafts>,
    pub(crate) thinking: Mutex<Option<ThinkingLevel>>,
    /// How many turns the main agent gets for a prompt. A delegate's are in its definition.
    pub(crate) max_turns: Option<u32>,
    /// Fixed when the session opens, so that midnight does not move the request prefix.
    pub(crate) date: String,
    /// Made for the first prompt and kept in the log, for the same reason.
    pub(crate) overview: OnceLock<String>,
}

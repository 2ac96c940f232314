//! The loop, delegation, definitions, modes and the log, driven through `Session` with an in-process model.
#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests set up real files")]

mod approvals;
mod background;
mod budget;
mod catalog;
mod compaction;
mod definitions;
mod delegation;
mod denies;
mod drafts;
mod dropping;
mod endings;
mod fallback;
mod hooks;
mod instructions;
mod invariants;
mod limits;
mod log;
mod mentions;
mod model;
mod modes;
mod offers;
mod ownership;
mod pins;
mod random_trees;
mod reports;
mod support;
mod workarounds;

//! End-to-end tests: each drives the real executable, in a workspace and home of its own, against the scripted model.
#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests set up real files and processes")]

mod config;
mod containment;
mod crash;
mod drafts;
mod embedding;
mod exec;
mod headless;
mod large_trees;
mod moving;
mod plugins;
mod publishing;
mod rules;
mod run;
mod sessions;
mod stored;
mod support;
mod terminal;
mod undo;

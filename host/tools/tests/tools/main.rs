//! The file tools and undo, driven through the door.

#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests set up and inspect real files")]

mod arguments;
mod edit;
mod forms;
mod glob;
mod grep;
mod preview;
mod read;
mod ripgrep;
mod snapshot;
mod support;
mod undo;
mod undo_property;
mod write;

//! The file tools, and the one way in which any tool changes a file.

pub mod args;
mod change;
pub(crate) mod diff;
mod edit;
pub(crate) mod forms;
mod glob;
mod grep;
mod look;
mod overview;
mod preview;
mod read;
mod read_files;
mod rewrite;

pub(crate) mod text;
mod write;

use std::sync::Arc;

use crate::Tool;
pub(crate) use change::{Changeset, explain};
pub use glob::{Matches, glob};
pub use overview::overview;
pub(crate) use read::LineCounts;
pub use read::{image, read_bytes};
pub(crate) use read_files::ReadFiles;

/// Every file tool, in the order in which models are offered them.
pub fn all() -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(read::Read),
        Arc::new(glob::Glob),
        Arc::new(grep::Grep::default()),
        Arc::new(edit::Edit),
        Arc::new(write::Write),
        Arc::new(preview::BrowserPreview::default()),
    ]
}

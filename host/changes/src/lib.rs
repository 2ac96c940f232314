//! What has changed in a tree of files, and the one way to change one.
//!
//! A [`Snapshot`] records what a tree holds, and [`diff`] compares two without touching the disk. A list of
//! [`Change`]s says what some paths are to hold, and a [`Transaction`] makes all of them or none, even if the process is
//! killed. A [`Mirror`] is a private copy that follows a tree, for commands that must not touch the real one. A
//! [`draft::Draft`] takes changes in the workspace's stead.
//!
//! Nothing here applies policy. The tools decide what may change before they come here.

mod change;
mod clock;
mod disk;
pub mod draft;
mod generated;
pub mod git_index;
mod mirror;
mod refresh;
mod snapshot;
mod stored_path;
mod tracked;
mod transaction;

pub use change::{Change, Content, New, add_missing_folders, same_content};
pub use clock::Moment;
pub use disk::{open_private_folder_ambient, set_folder_attributes};
pub use generated::{Generated, generated, generated_given};
pub use mirror::{Mirror, Source};
pub use refresh::Stamped;
pub use snapshot::{Difference, Snapshot, diff};
pub use stored_path::StoredPath;
pub use tracked::{Tracked, read_index};
pub use transaction::{Cause, Conflict, Failure, Folders, Pending, Reason, Recovered, Transaction, Work};

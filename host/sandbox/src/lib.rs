//! Remit's trusted core: grants, the capability workspace and the confined shell.

mod grant;
pub mod net;
pub mod shell;
pub mod workspace;

pub use grant::{Grant, Limit};
pub use workspace::Workspace;

//! Loading components and running them within limits, whatever their world.

mod cache;
mod complexity;
pub(crate) mod errand;
mod guest;
mod loader;
mod source;
mod stderr;
mod ticker;

pub(crate) use guest::{Budget, Guest, Loaded, State};
pub use loader::Notify;
pub(crate) use loader::{Loader, World};
pub use source::Source;
pub(crate) use source::sha256;

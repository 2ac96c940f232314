//! The file tools.

mod change;
mod replace;

use std::sync::Arc;

use crate::Tool;
pub use change::{Change, Expect, Leave, apply};
pub(crate) use replace::replace_if;
pub use replace::{New, replace};

/// Every file tool, in the order in which models are offered them.
pub fn all() -> Vec<Arc<dyn Tool>> {
    vec![]
}

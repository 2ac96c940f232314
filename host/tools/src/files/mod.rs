//! The file tools.

use std::sync::Arc;

use crate::Tool;

/// Every file tool, in the order in which models are offered them.
pub fn all() -> Vec<Arc<dyn Tool>> {
    vec![]
}

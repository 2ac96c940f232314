//! The record of changes from which undo works.

/// One session's record of changes. The default keeps nothing.
#[derive(Debug, Default)]
pub struct Journal {}

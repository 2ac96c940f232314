//! `remit undo`.

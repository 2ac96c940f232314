//! The confined shell.

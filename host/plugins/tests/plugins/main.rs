//! The plugin host, through its public interface.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

mod driver;
mod support;

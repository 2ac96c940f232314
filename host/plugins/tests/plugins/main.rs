//! The plugin host, through its public interface.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

mod driver;
mod encoding;
mod keys;
mod loading;
mod network;
mod presets;
mod replies;
mod rogue;
mod support;
mod tools;
mod web_fetch;

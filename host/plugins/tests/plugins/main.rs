//! The plugin host, through its public interface.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

mod catalog;
mod driver;
mod encoding;
mod failures;
mod gateways;
mod keys;
mod loading;
mod network;
mod presets;
mod replies;
mod retries;
mod rogue;
mod support;
mod tools;
mod web_fetch;
mod windows;

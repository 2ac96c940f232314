//! Remit is a coding-agent host. It runs an agent and its delegates, passes every tool call through one capability
//! check, and loads model providers as WASM components.
//!
//! [`Session::builder`] describes a session that can do nothing until it is granted something. [`Host`] fills that
//! builder from the user's config and environment, as the `remit` binary does.

mod host;
mod schema;
pub mod scripted;

pub use host::{Config, ConfigError, Host, Paths};
pub use remit_agent::{Limits, ModelError, Prompt, Session, SessionBuilder, SessionError, ToolHandle, catalog, log};
pub use remit_plugins as plugins;
pub use remit_protocol as protocol;
pub use remit_sandbox as sandbox;
pub use remit_tools as tools;
pub use schema::{OutputSchema, SchemaError};

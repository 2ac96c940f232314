//! Remit's agent loop, delegation and session log. Start at [`Session`].

mod agent;
mod budget;
pub mod catalog;
mod delegation;
mod history;
pub mod log;
mod models;
mod modes;
mod names;
mod prompts;
mod session;
mod skill;

pub use budget::Limits;
pub use models::ModelError;
pub use session::{Found, Prompt, Session, SessionBuilder, SessionError, ToolHandle, ToolSource};

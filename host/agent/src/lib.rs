//! Remit's agent loop, delegation and session log. Start at [`Session`].

mod agent;
mod ask;
mod budget;
pub mod catalog;
mod delegation;
mod history;
mod instructions;
pub mod log;
mod models;
mod modes;
mod names;
mod on_demand;
mod prompts;
mod session;
mod skill;

pub use budget::Limits;
pub use models::ModelError;
pub use session::{Found, Prompt, Session, SessionBuilder, SessionError, ToolHandle, ToolSource};

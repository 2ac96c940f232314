//! Remit's tools, and the one door that every tool call passes through: [`Tools::execute`].

pub mod bash;
mod door;
pub mod draft;
pub mod files;
mod git;
pub mod journal;
mod state;

pub use door::{
    Approval, Approver, Ask, Call, Caller, Claim, Consent, DuplicateTool, EventSink, Guide, Heard, Hook, LogError,
    MAIN_AGENT, Moment, Occasion, PathLock, Question, Reaction, Readable, Standing, Tool, Tools, execute_with,
    plain_arguments,
};
pub use state::Activity;

//! Remit's tools, and the one door that every tool call passes through: [`Tools::execute`].

pub mod bash;
mod door;
pub mod files;
pub mod journal;

pub use door::{
    Activity, Approver, Ask, Call, Caller, Claim, Consent, DuplicateTool, EventSink, LogError, MAIN_AGENT, PathLock,
    Question, Tool, Tools,
};

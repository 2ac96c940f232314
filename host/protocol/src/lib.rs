//! Remit's plain data and the traits that a model provider implements. Nothing here does I/O.

mod delegate;
mod diff;
mod event;
mod message;
mod permission;
mod provider;
mod rule;
pub mod text;
mod tool;
mod usage;

pub use delegate::{DelegateResult, DelegateStatus, DraftResult, ReportSections};
pub use diff::{DiffLine, FileChange, FileDiff, Hunk, LineChange, Omission};
pub use event::{Attribution, Event, EventKind, Mode, ProposalKind, RunResult, RunStatus, SESSION_FORMAT, Workaround};
pub use message::{Content, Message, Part, ToolCall};
pub use permission::{Answer, Decision, Permission, PermissionParseError, PermissionRequest, Stage, Verdict};
pub use provider::{
    Channel, ErrorKind, Model, ModelInfo, Progress, Provider, ProviderError, ProviderInfo, Reply, Request, Stop,
    ThinkingLevel,
};
pub use rule::Rule;
pub use tool::{Code, ToolDetails, ToolError, ToolOutcome, ToolSpec};
pub use usage::{Price, Spend, Usage};

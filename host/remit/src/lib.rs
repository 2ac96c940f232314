//! Remit is a coding-agent host. It runs an agent and its delegates, passes every tool call through one capability
//! check, and loads model providers as WASM components.
//!
//! [`Session::builder`] describes a session that can do nothing until it is granted something. This one reads,
//! delegates, and changes files under `src`. Its model is [scripted], so it needs no key:
//!
//! ```
//! use remit::scripted::{MODEL, Reply, Script};
//! use remit::{Runtime, Session};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let project = folder.path();
//! let model = Script::new()
//!     .on("Greet", [Reply::call("Task", r#"{"agent":"worker","task":"Write it"}"#), Reply::text("Done.")])
//!     .on("Write it", [Reply::call("Write", r#"{"path":"src/hi","content":"Hi"}"#), Reply::text("Wrote.")])
//!     .serve()?;
//!
//! let session = Session::builder(project)
//!     .provider(model.provider(&Runtime::new(None))?)
//!     .model(MODEL)
//!     .tools(["Read", "Glob", "Grep", "Edit", "Write", "Task"])
//!     .allow(["edit=src".parse()?])
//!     .build()?;
//! let result = session.prompt("Greet the world").await;
//! assert_eq!(result.files_changed, ["src/hi"]);
//! session.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | reach a real model | [`Runtime::provider`] |
//! | follow or stop a prompt | [`SessionBuilder::events`], [`Prompt::cancelled_by`], [`Session::interrupt`] |
//! | answer permission requests | [`approver`], [`SessionBuilder::askable`] |
//! | forbid something, or watch and block what agents do | [`SessionBuilder::deny`], [`Hook`] |
//! | add tools | [`tool`], [`Tool`], [`ToolSource`] |
//! | call tools with no model | [`Session::tool_handle`] |
//! | try changes without making them | [`SessionBuilder::in_draft`], [`Session::drafts`], [`Session::apply_draft`] |
//! | keep sessions | [`log::DiskStore`], [`log::Store`] |
//! | start from the user's config and environment, as the binary does | [`Host`] |
//!
//! The library prints nothing and handles no signal. Only [`Host::from_env`] reads the environment. It needs a Tokio
//! runtime with I/O and time enabled.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `mcp` | the module `mcp`: a client for MCP servers, and a server of a session's tools |
//! | `acp` | the module `acp`: an agent for editors |
//! | `cli` (default) | the `remit` binary and its terminal. Turn it off with `default-features = false` |

#[cfg(feature = "acp")]
pub mod acp;
mod host;
#[cfg(feature = "mcp")]
pub mod mcp;
mod native;
mod schema;
pub mod scripted;

pub use async_trait::async_trait;
pub use host::{Config, ConfigError, HookSettings, Host, Organisation, Paths, Program, ProjectRules, Script};
pub use native::{approver, tool};
pub use remit_agent::{
    Found, Limits, ModelError, Prompt, Session, SessionBuilder, SessionError, ToolHandle, ToolSource, catalog, log,
};
pub use remit_plugins::{self as plugins, ProviderConfig, Runtime};
pub use remit_protocol::{self as protocol, Answer, Event, EventKind, Mode, Permission, RunResult, RunStatus};
pub use remit_tools::draft::{Draft, Patch};
pub use remit_tools::{Approver, Hook, Moment, Occasion, Question, Reaction, Tool};
pub use schema::{OutputSchema, SchemaError, event_schema};
pub use tokio_util::sync::CancellationToken;

/// The workspace, its hard denies and the shell's settings.
///
/// There is no way here to start a process or to make a grant. A session does both, and a caller can only narrow.
pub mod sandbox {
    pub use remit_sandbox::{Limit, Workspace};

    /// The folder that agents work in.
    pub mod workspace {
        pub use remit_sandbox::workspace::{
            DEFAULT_SECRETS, Deny, HostList, Policy, Target, WorkspaceError, Zone, walk,
        };
    }

    /// What commands find in their sandbox, and how well this machine can confine them.
    pub mod shell {
        pub use remit_sandbox::shell::{ShellConfig, ShellSettings, Support, Tier};
    }
}

/// What a [`Tool`] of your own works with, and undo.
pub mod tools {
    pub use remit_tools::bash::{Attached, LatestOutput, plain as plain_output};
    pub use remit_tools::{
        Activity, Approval, Approver, Ask, Call, Caller, Consent, DuplicateTool, LogError, MAIN_AGENT, Question,
        Readable, Standing, Tool, Tools, files, journal,
    };
}

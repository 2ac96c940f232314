//! The processes that confine, start and end commands.
//!
//! ```text
//! host ── warden ── supervisor ─┬─ [broker] ── keeper ── command
//!                               └─ [broker] ── keeper ── background command
//! ```
//!
//! The warden is a fresh image of the host's program, or a fork of one, and the others are its forks, so none holds a
//! key or a conversation. The warden stays outside the sandbox, and kills all below it when the host hangs up or dies.
//! The supervisor holds the agent's namespaces. A keeper confines itself by a list of [`Step`]s, then runs commands one
//! after another and kills what each leaves behind. Without namespaces, a broker makes the calls that Landlock cannot
//! judge.
//!
//! The launcher decides nothing: what a command may reach is worked out in the host, as plain data.

mod charter;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::ffi::OsStr;
use std::os::fd::OwnedFd;

pub use charter::{Bar, HeldChange, Refusal, Ruling};
pub(super) use charter::{Brokered, Charter, Identity, LinkedCache, Notice, SharedFolder, Spare};
#[cfg(target_os = "linux")]
pub use linux::share_one_helper;
#[cfg(target_os = "linux")]
pub(super) use linux::{Keeper, Supervisor, can_list_listeners, can_scope_signals, is_served, landlock_version};
use serde::{Deserialize, Serialize};
#[cfg(not(target_os = "linux"))]
pub use unsupported::share_one_helper;
#[cfg(not(target_os = "linux"))]
pub(super) use unsupported::{Keeper, Supervisor, can_list_listeners, can_scope_signals, is_served, landlock_version};

/// One thing for a supervisor or keeper to do. Its text ends in NUL: owned in the host, and borrowed in a fork.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Step<Text = Vec<u8>> {
    /// Takes a mount namespace of its own, from which nothing propagates.
    OwnMounts,
    /// Takes a network namespace of its own.
    OwnNetwork,
    /// Brings up the private loopback interface.
    Loopback,
    /// Mounts a new file system on a folder of the host's own making.
    Mount { kind: Text, at: Text, options: Text },
    /// Makes an overlay forget what it has cached of its layers.
    Forget { at: Text },
    /// Names the folder that is to be the root. The `at` of the next four is relative to it.
    Root { path: Text },
    /// Shows `source` at `at`, following no link to either. Only with `create` is a missing `at` made.
    Bind { source: Text, at: Text, writable: bool, device: bool, create: bool },
    /// Puts an empty folder at `at`.
    Blank { at: Text },
    /// Makes the mount at `at` read-only, but not those below it.
    Freeze { at: Text },
    /// Makes a symlink, unless something is there.
    Link { to: Text, at: Text },
    /// Enters the root, and lets go of the machine's.
    Enter,
    /// Listens on the private loopback, and hands the socket to the host.
    Listen,
    /// Makes a TCP socket there that does not block, and hands it to the host.
    Socket { is_v6: bool },
    /// Adds a Landlock rule. A missing path is passed over.
    Allow { path: Text, rights: Rights },
    /// Enforces the rules since the last such step.
    Landlock,
    /// Keeps all that this process starts from signalling any other.
    ScopeSignals,
    /// Has the kernel limit the tasks in the user namespace, which it does for every user but root.
    LimitTasks { most: u64 },
    /// Gives up every capability for good.
    DropPrivileges,
    /// Leaves a broker behind, which is held by the steps so far. The keeper takes the rest as its child.
    Broker(Box<Charter>),
    /// Installs the seccomp filters.
    Seal { sockets: Sockets },
}

/// What a Landlock rule allows beneath its path.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Rights {
    List,
    Read,
    Write,
}

/// Which sockets a command can make, besides connected pairs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Sockets {
    /// The usual kinds, because namespaces keep them from the machine's.
    Private,
    /// The same without Unix sockets, which reach across network namespaces by their paths.
    PrivateInternet,
    /// Those that its broker makes.
    Brokered,
    /// IP sockets on the machine's own network.
    Internet,
    None,
}

/// A program for a keeper to run.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch<Text = Vec<u8>> {
    pub folder: Text,
    /// The program's path and its arguments, each ending in NUL.
    pub arguments: Text,
    /// Likewise, as `NAME=value`.
    pub environment: Text,
    /// Whether what the program leaves running, when it exits of its own accord, may go on.
    pub linger: bool,
    /// Whether it is interrupted by SIGTERM, and not by SIGINT.
    pub is_service: bool,
    /// Whether its standard input is a terminal that is to be its own.
    pub has_terminal: bool,
}

/// A program's streams. Without `input` it reads `/dev/null`.
pub struct Streams {
    /// Its standard output.
    pub output: OwnedFd,
    /// Its standard error.
    pub errors: OwnedFd,
    /// Its standard input.
    pub input: Option<OwnedFd>,
}

/// Why a supervisor or keeper is not ready.
#[derive(Debug, thiserror::Error)]
#[error("cannot {doing}: {cause}")]
pub(super) struct SetupError {
    /// What it was to do.
    pub doing: String,
    pub cause: std::io::Error,
}

impl SetupError {
    /// What the system said, if `error` came from there or from a step.
    pub fn errno_in(error: &std::io::Error) -> Option<i32> {
        let step = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>());
        step.map_or(error, |step| &step.cause).raw_os_error()
    }
}

/// How a program ended. None of its descendants is left.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Exit {
    /// As a shell gives it: 128 plus the signal, if one killed it.
    pub code: i32,
    /// Whether it left processes that had to be killed.
    pub had_leftovers: bool,
}

/// The text of a [`Step`] or a [`Launch`].
pub(super) fn text(text: impl AsRef<OsStr>) -> Vec<u8> {
    [text.as_ref().as_encoded_bytes(), b"\0"].concat()
}

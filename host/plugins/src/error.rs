//! What can go wrong with a plugin or its configuration.

use std::path::{Path, PathBuf};

use remit_protocol::{ErrorKind, ProviderError};

use crate::wit::VERSION;

/// A plugin that is misconfigured, cannot be loaded, or broke a rule while it ran.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PluginError {
    /// An entry of the configuration is wrong.
    #[error("{entry}: {problem}")]
    Config {
        /// Such as `providers.local`.
        entry: String,
        /// What is wrong, and the remedy.
        problem: String,
    },
    /// A file could not be read or written.
    #[error("{}: {error}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        error: std::io::Error,
    },
    /// A component is past the size limit.
    #[error("{} is larger than the {} MiB that a component may be", path.display(), limit >> 20)]
    TooLarge {
        /// The file.
        path: PathBuf,
        /// The limit, in bytes.
        limit: u64,
    },
    /// A pinned component is not the file that was pinned.
    #[error(
        "{} has changed since it was pinned (SHA-256 {found}, not {pinned}), so it was not run; if you trust the new \
         file, add or pin it again", path.display()
    )]
    Changed {
        /// The file.
        path: PathBuf,
        /// The digest that it should have.
        pinned: String,
        /// The digest that it has.
        found: String,
    },
    /// A component was built for another version of the WIT package.
    #[error(
        "{name} was built for remit:plugin@{found}, but this Remit speaks remit:plugin@{VERSION}; rebuild it \
         against this version's WIT"
    )]
    Version {
        /// The component.
        name: String,
        /// The version that it exports.
        found: String,
    },
    /// A file is not a component of the expected world.
    #[error("{name} cannot be loaded: {reason}")]
    Invalid {
        /// The component.
        name: String,
        /// Why not.
        reason: String,
    },
    /// Nothing is bundled or installed under a name.
    #[error("there is no {kind} named `{name}`; {remedy}")]
    Unknown {
        /// `adapter` or `plugin`.
        kind: &'static str,
        /// The name.
        name: String,
        /// What there is instead.
        remedy: String,
    },
    /// A component crashed, passed a limit or broke a rule.
    #[error("the plugin {name} was stopped: {reason}")]
    Stopped {
        /// The component.
        name: String,
        /// What it did.
        reason: String,
    },
}

impl PluginError {
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Io { path: path.into(), error }
    }

    pub(crate) fn config(entry: impl Into<String>, problem: impl ToString) -> Self {
        Self::Config { entry: entry.into(), problem: problem.to_string() }
    }
}

impl From<PluginError> for ProviderError {
    fn from(error: PluginError) -> Self {
        Self::new(ErrorKind::Adapter, error.to_string())
    }
}

/// Text from a guest or a server, made fit for an error message.
pub(crate) fn quoted(text: &str) -> String {
    use remit_protocol::text::{head_and_tail, visible};
    visible(&head_and_tail(text.trim(), 1500, |_| " … ".into())).into_owned()
}

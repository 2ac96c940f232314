//! Why a transaction was not made.

use std::io;
use std::path::{Path, PathBuf};

/// A transaction that was rolled back.
#[derive(Debug)]
pub struct Failure {
    /// What stopped it.
    pub cause: Cause,
    /// A sentence for each thing that could not be put back as it was. There is seldom one.
    pub notes: Vec<String>,
}

/// What stopped a transaction.
#[derive(Debug)]
pub enum Cause {
    /// Someone else is, or has been, at work on these paths.
    Conflicts(Vec<Conflict>),
    /// The system refused something.
    Failed {
        /// The absolute path that it was for.
        path: PathBuf,
        /// What the system said.
        error: io::Error,
    },
}

/// One path that cannot be changed without losing someone else's work.
#[derive(Debug, PartialEq, Eq)]
pub struct Conflict {
    /// Its absolute path.
    pub path: PathBuf,
    /// Why not.
    pub reason: Reason,
}

/// Why a path is in conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It does not hold what was expected.
    Changed,
    /// A process has it open for writing, or has locked it.
    InUse,
    /// Git's lock on it is taken.
    Locked,
    /// It is a folder that is to go, and holds something that is to stay.
    NotEmpty,
}

impl Reason {
    /// The rest of a sentence that begins with the path.
    pub fn words(self) -> &'static str {
        match self {
            Self::Changed => "was changed, moved or deleted by someone else meanwhile",
            Self::InUse => "is open for writing in another process",
            Self::Locked => "is locked by another git process, or by the .lock file that one left behind",
            Self::NotEmpty => "holds files that someone else put there",
        }
    }
}

impl Cause {
    pub(super) fn failed(path: &Path, error: io::Error) -> Self {
        Self::Failed { path: path.into(), error }
    }

    pub(super) fn conflict(path: &Path, reason: Reason) -> Self {
        Self::Conflicts(vec![Conflict { path: path.into(), reason }])
    }
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self { cause, notes: vec![] }
    }
}

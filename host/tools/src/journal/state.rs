//! What a path holds, in a form that can be logged and compared.

use std::io;
use std::path::PathBuf;

use remit_changes::StoredPath;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp};
use serde::{Deserialize, Serialize};

use super::MAX_FILE_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum State {
    Absent,
    File {
        mode: u32,
        hash: String,
    },
    Link {
        to: StoredPath,
    },
    Folder {
        mode: u32,
    },
    /// Something whose content is not known: too large, unreadable, secret, a FIFO or a device.
    Unread {
        mode: u32,
        size: u64,
        modified: i64,
    },
}

impl State {
    /// What a path is logged to have held before something came there from a place that undo does not cover.
    pub(super) const ELSEWHERE: Self = Self::Unread { mode: 0, size: 0, modified: 0 };

    pub(super) fn file(mode: u32, hash: blake3::Hash) -> Self {
        Self::File { mode, hash: hash.to_string() }
    }

    pub(super) fn link(to: impl Into<PathBuf>) -> Self {
        Self::Link { to: StoredPath(to.into()) }
    }

    /// All that a stamp alone can say.
    pub(super) fn stamped(stamp: Stamp) -> Self {
        match stamp.kind() {
            Kind::Folder => Self::Folder { mode: stamp.permissions() },
            _ => Self::unread(stamp),
        }
    }

    pub(super) fn unread(stamp: Stamp) -> Self {
        Self::Unread { mode: stamp.permissions(), size: stamp.size, modified: stamp.modified }
    }

    /// The state of what is at `target`. A file is not read if its `hash` is known.
    pub(super) fn of(target: &Target, hash: Option<blake3::Hash>) -> io::Result<Self> {
        match hash {
            Some(hash) => Ok(target.stamp()?.map_or(Self::Absent, |stamp| Self::file(stamp.permissions(), hash))),
            None => Ok(Observed::at(target)?.state),
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub(super) fn hash(&self) -> Option<&str> {
        if let Self::File { hash, .. } = self { Some(hash) } else { None }
    }
}

/// What was found at a path.
pub(super) struct Observed {
    pub(super) stamp: Option<Stamp>,
    pub(super) state: State,
    /// The content, for [`State::File`].
    pub(super) bytes: Option<Vec<u8>>,
}

impl Observed {
    pub(super) fn at(target: &Target) -> io::Result<Self> {
        let Some(stamp) = target.stamp()? else { return Ok(Self::unread(None)) };
        let bytes = (stamp.kind() == Kind::File).then(|| target.read(MAX_FILE_BYTES).ok()).flatten();
        let state = match &bytes {
            Some(bytes) => State::file(stamp.permissions(), blake3::hash(bytes)),
            None if stamp.kind() == Kind::Link => State::link(target.read_link()?),
            None => State::stamped(stamp),
        };
        Ok(Self { stamp: Some(stamp), state, bytes })
    }

    /// For what must not be read.
    pub(super) fn unread(stamp: Option<Stamp>) -> Self {
        Self { stamp, state: stamp.map_or(State::Absent, State::stamped), bytes: None }
    }
}

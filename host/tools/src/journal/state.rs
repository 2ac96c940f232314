//! What a path holds, in a form that can be logged and compared.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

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
        to: AnyPath,
    },
    Folder {
        mode: u32,
    },
    /// A file that is too large or cannot be read, a FIFO or a device.
    Unread {
        mode: u32,
        size: u64,
        modified: i64,
    },
}

impl State {
    pub(super) fn file(mode: u32, hash: blake3::Hash) -> Self {
        Self::File { mode, hash: hash.to_string() }
    }

    pub(super) fn link(to: impl Into<PathBuf>) -> Self {
        Self::Link { to: AnyPath(to.into()) }
    }

    /// All that a stamp alone can say.
    pub(super) fn stamped(stamp: Stamp) -> Self {
        match stamp.kind() {
            Kind::Folder => Self::Folder { mode: stamp.permissions() },
            _ => Self::Unread { mode: stamp.permissions(), size: stamp.size, modified: stamp.modified },
        }
    }

    /// The state of a file that is about to be renamed into place.
    pub(super) fn staged(mut file: &File, hash: Option<blake3::Hash>) -> io::Result<Self> {
        let stamp = Stamp::of(file)?;
        if stamp.size > MAX_FILE_BYTES {
            return Ok(Self::stamped(stamp));
        }
        let hash = match hash {
            Some(hash) => hash,
            None => file.rewind().and_then(|()| Ok(blake3::Hasher::new().update_reader(file)?.finalize()))?,
        };
        Ok(Self::file(stamp.permissions(), hash))
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

/// What was found at a path.
pub(super) struct Seen {
    pub(super) stamp: Option<Stamp>,
    pub(super) state: State,
    /// The content, for [`State::File`].
    pub(super) bytes: Option<Vec<u8>>,
}

impl Seen {
    pub(super) fn at(target: &Target) -> io::Result<Self> {
        let Some(stamp) = target.stamp()? else { return Ok(Self { stamp: None, state: State::Absent, bytes: None }) };
        let bytes = (stamp.kind() == Kind::File).then(|| target.read(MAX_FILE_BYTES).ok()).flatten();
        let state = match &bytes {
            Some(bytes) => State::file(stamp.permissions(), blake3::hash(bytes)),
            None if stamp.kind() == Kind::Link => {
                State::link(target.parent().and_then(|(folder, name)| folder.read_link_contents(name))?)
            }
            None => State::stamped(stamp),
        };
        Ok(Self { stamp: Some(stamp), state, bytes })
    }
}

/// A path that need not be UTF-8. In JSON it is a string if it can be, and else an array of bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub(super) struct AnyPath(pub(super) PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<AnyPath> for Spelling {
    fn from(AnyPath(path): AnyPath) -> Self {
        path.into_os_string().into_string().map_or_else(|raw| Self::Bytes(raw.into_vec()), Self::Text)
    }
}

impl From<Spelling> for AnyPath {
    fn from(spelling: Spelling) -> Self {
        Self(match spelling {
            Spelling::Text(text) => text.into(),
            Spelling::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

pub(super) fn path_from(bytes: &[u8]) -> &Path {
    std::ffi::OsStr::from_bytes(bytes).as_ref()
}

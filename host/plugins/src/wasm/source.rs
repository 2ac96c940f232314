//! Where a component's bytes come from.
#![expect(clippy::disallowed_methods, reason = "components are named by the user's configuration, not by a model")]

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::PluginError;

const MAX_COMPONENT_BYTES: u64 = 64 << 20;

macro_rules! bundle {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../components/", $name, ".wasm")))),*]
    };
}

static BUNDLED: &[(&str, &[u8])] =
    bundle!["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock", "web-fetch"];

/// A component.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// One that is compiled into Remit.
    Bundled(&'static str),
    /// A file.
    File {
        /// Where it is.
        path: PathBuf,
        /// The SHA-256, in hexadecimal, without which it is refused.
        sha256: Option<String>,
    },
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bundled(_) => f.write_str("bundled"),
            Self::File { path, .. } => path.display().fmt(f),
        }
    }
}

impl Source {
    /// The file at `path`, whatever it holds.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::File { path: path.into(), sha256: None }
    }

    /// The file at `path`, pinned to what it holds now.
    pub fn pinned(path: &Path) -> Result<Self, PluginError> {
        Ok(Self::File { path: path.into(), sha256: Some(sha256(&read_bounded(path)?)) })
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Bundled(name) => (*name).into(),
            Self::File { path, .. } => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    /// The bytes. The digest is of these very bytes, so a file cannot change between the check and the use.
    pub(crate) fn read(&self) -> Result<Cow<'static, [u8]>, PluginError> {
        match self {
            Self::Bundled(name) => match BUNDLED.iter().find(|(bundled, _)| bundled == name) {
                Some((_, bytes)) => Ok(Cow::Borrowed(bytes)),
                None => Err(PluginError::Invalid { name: self.name(), reason: "it is not bundled".into() }),
            },
            Self::File { path, sha256: pinned } => {
                let bytes = read_bounded(path)?;
                match pinned.as_ref().map(|pinned| (pinned.clone(), sha256(&bytes))) {
                    Some((pinned, found)) if !pinned.eq_ignore_ascii_case(&found) => {
                        Err(PluginError::Changed { path: path.clone(), pinned, found })
                    }
                    _ => Ok(bytes.into()),
                }
            }
        }
    }
}

fn read_bounded(path: &Path) -> Result<Vec<u8>, PluginError> {
    let metadata = std::fs::metadata(path).map_err(PluginError::io(path))?;
    if !metadata.is_file() {
        return Err(PluginError::io(path)(std::io::Error::other("not a regular file")));
    }
    if metadata.len() > MAX_COMPONENT_BYTES {
        return Err(PluginError::TooLarge { path: path.into(), limit: MAX_COMPONENT_BYTES });
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_COMPONENT_BYTES).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(PluginError::io(path))
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

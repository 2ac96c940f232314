//! A folder of the host's own, to which no policy applies.

use std::io;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::Dir;

use super::Target;

/// A folder that the host works in for itself, such as a private view of the workspace or a repository's data.
/// Nothing is checked, so no path that a tool was given may be looked up in one.
#[derive(Clone, Debug)]
pub struct Tree {
    top: Target,
}

impl Tree {
    /// Opens the folder at `path`, wherever on the machine that is.
    #[expect(clippy::disallowed_methods, reason = "this is where a path becomes a handle")]
    pub fn open_ambient(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let folder = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        Ok(Self { top: Target::top_of(Arc::new(folder), path) })
    }

    /// Its canonical path.
    pub fn path(&self) -> &Path {
        self.top.absolute()
    }

    /// The entry at the relative `path`: the link itself, if it is one. An empty path names the folder.
    pub fn at(&self, path: impl AsRef<Path>) -> Target {
        self.top.child(path)
    }
}

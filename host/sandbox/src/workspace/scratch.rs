//! A private folder for what a model must read back, such as long output.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use super::PrivateFolder;

/// One session's scratch folder. Every agent of the session can read and write it.
#[derive(Debug)]
pub struct Scratch {
    pub(super) dir: Arc<Dir>,
    folder: PrivateFolder,
}

impl Scratch {
    pub(super) fn create(temp: &Path) -> io::Result<Self> {
        let folder = PrivateFolder::create(temp, "scratch")?;
        Ok(Self { dir: folder.open()?.into(), folder })
    }

    /// Its canonical path.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Its handle.
    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Stores `bytes` as the file `name`, and returns the path at which agents can read it.
    pub fn save(&self, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        // A rename, because a command may have left a FIFO or a link under that name.
        let mut file = cap_tempfile::TempFile::new(&self.dir)?;
        io::Write::write_all(&mut file, bytes)?;
        file.replace(name)?;
        Ok(self.path().join(name))
    }
}

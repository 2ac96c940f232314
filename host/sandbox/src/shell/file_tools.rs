//! What an agent's file tools must know to show what its commands see: their temporary files, and what is hidden.

use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;

use super::Sandbox;
use crate::workspace::Target;

impl Sandbox {
    /// Whether the canonical `path` is kept from its programs, although a toolchain or a system folder may hold it.
    pub fn hides(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    /// Where the host finds what its programs know as `$TMPDIR`.
    pub fn temp_path(&self) -> PathBuf {
        self.path().join("tmp")
    }

    /// The entry at the relative `path` in that folder. No link is followed.
    pub fn temp_entry(&self, path: &Path) -> io::Result<Target> {
        Ok(Target::temporary(self.dir().open_dir_nofollow("tmp")?, self.temp_path(), path))
    }

    /// The entry at the relative `path` in the machine's `/tmp`, if its programs made that or the folder that holds it.
    /// They can only under a broker.
    pub fn made_in_tmp(&self, path: &Path) -> Option<Target> {
        let tmp = self.brokerage.as_ref()?.tmp()?;
        let folder = tmp.holding(path.iter().next()?.as_ref())?;
        Some(Target::temporary(folder.try_clone().ok()?, tmp.path().into(), path))
    }

    /// Where its programs use the machine's `/tmp`, has them find `$TMPDIR/NAME` there too. Fails if `name` is taken.
    pub fn link_in_tmp(&self, name: &Path) -> io::Result<()> {
        let tmp = self.brokerage.as_ref().and_then(|brokerage| brokerage.tmp());
        tmp.map_or(Ok(()), |tmp| tmp.link(name, &self.temp_path().join(name)))
    }
}

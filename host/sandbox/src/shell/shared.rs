//! The host's part in letting commands use a folder of the whole machine, such as `/tmp`: it keeps their brokers in
//! [spares](SharedFolder::spares), and removes what they made when their agent ends.

#![expect(clippy::disallowed_methods, reason = "fixed system folders, and the sandbox's own ledger")]

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, DirEntryExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, MetadataExt};
use parking_lot::Mutex;

use super::launcher::{Identity, SharedFolder, Spare};
use crate::workspace::{PrivateFolder, disk_usage, remove_tree};

/// How many of each kind are made at once. A command starts with at least half as many.
const BATCH: [(Spare, usize); 3] = [(Spare::File, 64), (Spare::Folder, 24), (Spare::Pipe, 4)];
/// An agent that works below the folder would take these for the user's instructions.
const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

pub(super) struct Shared {
    path: PathBuf,
    folder: Dir,
    ledger: PathBuf,
    reserved: Vec<OsString>,
    /// Holds the spares, which must be on the same file system.
    stock: PrivateFolder,
    /// How many batches have been made.
    batches: Mutex<u64>,
}

impl Shared {
    /// No command gets a name that leads to one of the `expected` paths.
    pub fn open(path: &Path, ledger: &Path, expected: &[PathBuf]) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let first_names = expected.iter().filter_map(|expected| expected.strip_prefix(&path).ok()?.iter().next());
        Ok(Self {
            folder: Dir::open_ambient_dir(&path, cap_std::ambient_authority())?,
            reserved: first_names.map(OsString::from).chain(INSTRUCTIONS.map(OsString::from)).collect(),
            stock: PrivateFolder::create(&path, "spares")?,
            ledger: ledger.into(),
            batches: Mutex::new(0),
            path,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn stock(&self) -> &Path {
        self.stock.path()
    }

    /// Makes a new batch if half of some kind is used up. Returns how many batches there have been.
    pub fn restock(&self) -> io::Result<u64> {
        let mut batches = self.batches.lock();
        if BATCH.iter().all(|&(kind, count)| self.spare(*batches, kind, count / 2).exists()) {
            return Ok(*batches);
        }
        // What is left of the last batch stays, for the commands that are still running.
        *batches += 1;
        for (kind, path) in self.spares(*batches) {
            // Closed to other users, because a spare gets its real mode only after it is in place.
            match kind {
                Spare::File => drop(OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?),
                Spare::Folder => DirBuilder::new().mode(0o700).create(path)?,
                Spare::Pipe => make_pipe(&path)?,
            }
        }
        Ok(*batches)
    }

    pub fn for_broker(&self) -> SharedFolder {
        let spares = self.spares(*self.batches.lock()).map(|(kind, path)| (kind, path.into())).collect();
        SharedFolder { path: self.path.clone().into(), reserved: self.reserved.clone(), spares }
    }

    fn spares(&self, batch: u64) -> impl Iterator<Item = (Spare, PathBuf)> {
        let each = move |(kind, count)| (0..count).map(move |number| (kind, self.spare(batch, kind, number)));
        BATCH.into_iter().flat_map(each)
    }

    fn spare(&self, batch: u64, kind: Spare, number: usize) -> PathBuf {
        self.stock.path().join(format!("{batch}-{kind:?}-{number}"))
    }

    /// The entries that the agent's commands have made.
    pub fn made(&self) -> Vec<PathBuf> {
        let records = self.ledger.read_dir().into_iter().flatten().flatten();
        let records: HashSet<_> = records.filter_map(|record| record.file_name().into_string().ok()).collect();
        let inodes: HashSet<_> = records.iter().filter_map(|record| Identity::inode_in(record)).collect();
        if inodes.is_empty() {
            return vec![];
        }
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let is_recorded = |entry: &std::fs::DirEntry| {
            inodes.contains(&entry.ino())
                && entry.metadata().is_ok_and(|found| records.contains(&Identity::of(&found).record()))
        };
        entries.filter(is_recorded).map(|entry| entry.path()).collect()
    }

    /// The handle of the folder, if the agent's commands have made the entry `name` in it.
    pub fn holding(&self, name: &Path) -> Option<&Dir> {
        let found = self.path.join(name).symlink_metadata().ok()?;
        self.ledger.join(Identity::of(&found).record()).exists().then_some(&self.folder)
    }

    /// Makes `name` a link to `own`, and the agent's. A file that its commands made there is moved to `own` first.
    pub fn link(&self, name: &Path, own: &Path) -> io::Result<()> {
        if name.as_os_str().as_encoded_bytes().starts_with(b".") || self.reserved.iter().any(|it| it == name) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let link = self.path.join(name);
        if self.holding(name).is_some() {
            if own.symlink_metadata().is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            std::fs::rename(&link, own)?;
        }
        std::os::unix::fs::symlink(own, &link)?;
        let record = self.ledger.join(Identity::of(&link.symlink_metadata()?).record());
        std::fs::File::create_new(record).map(drop)
    }

    /// What the agent's commands have made, as names in the folder.
    pub fn entries(&self) -> impl Iterator<Item = (&Dir, OsString)> {
        self.made().into_iter().filter_map(|path| Some((&self.folder, path.file_name()?.into())))
    }

    pub fn disk_usage(&self) -> u64 {
        let usage = |(folder, name): (&Dir, OsString)| {
            let inner = folder.open_dir_nofollow(&name).map_or(0, |inner| disk_usage(&inner));
            folder.symlink_metadata(&name).map_or(0, |found| found.blocks() * 512) + inner
        };
        self.entries().map(usage).sum()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        for (folder, name) in self.entries() {
            if let Err(error) = remove_tree(folder, name.as_ref()) {
                tracing::warn!(%error, ?name, "cannot remove a command's temporary file");
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn make_pipe(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?)
}

#[cfg(not(target_os = "linux"))]
fn make_pipe(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

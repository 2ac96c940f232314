//! Sessions as folders that only their user can enter.
#![expect(clippy::disallowed_methods, reason = "the host's own state, in a folder that no tool can reach")]

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Appender, Store, file_of};

/// A [`Store`] with one folder for each session. Nothing is created until something is written.
#[derive(Clone, Debug)]
pub struct DiskStore {
    root: PathBuf,
}

impl DiskStore {
    /// Keeps sessions under `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The folder that holds every session.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn folder(&self, session: &str) -> io::Result<PathBuf> {
        Ok(self.root.join(plain(session)?))
    }

    fn create(&self, session: &str, file: &str, options: &OpenOptions) -> io::Result<(File, PathBuf)> {
        let folder = self.folder(session)?;
        let path = folder.join(plain(file)?);
        let opened = DirBuilder::new().recursive(true).mode(0o700).create(&folder).and_then(|()| options.open(&path));
        Ok((opened.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?, path))
    }
}

/// Ids come from users and models, so one that is not a single plain name names nothing.
fn plain(name: &str) -> io::Result<&str> {
    if Path::new(name).file_name().is_some_and(|last| last == name) {
        Ok(name)
    } else {
        Err(io::ErrorKind::NotFound.into())
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(vec![]),
        Err(error) => Err(error),
    }
}

impl Store for DiskStore {
    fn sessions(&self) -> io::Result<Vec<String>> {
        let main = file_of(remit_tools::MAIN_AGENT);
        let written = |id: String| Some((fs::metadata(self.root.join(&id).join(&main)).ok()?.modified().ok()?, id));
        let mut sessions: Vec<_> = names_in(&self.root)?.into_iter().filter_map(written).collect();
        sessions.sort_unstable();
        Ok(sessions.into_iter().rev().map(|(_, id)| id).collect())
    }

    fn files(&self, session: &str) -> io::Result<Vec<String>> {
        names_in(&self.folder(session)?)
    }

    fn read(&self, session: &str, file: &str) -> io::Result<Box<dyn BufRead + Send>> {
        Ok(Box::new(BufReader::with_capacity(64 << 10, File::open(self.folder(session)?.join(plain(file)?))?)))
    }

    fn append(&self, session: &str, file: &str) -> io::Result<Box<dyn Appender>> {
        let (file, _) = self.create(session, file, OpenOptions::new().append(true).create(true).mode(0o600))?;
        file.try_lock()?;
        Ok(Box::new(Locked(file)))
    }

    fn keep(&self, session: &str, file: &str, text: &str) -> io::Result<String> {
        let (mut file, path) =
            self.create(session, file, OpenOptions::new().write(true).create_new(true).mode(0o400))?;
        file.write_all(text.as_bytes())?;
        Ok(path.display().to_string())
    }

    fn delete(&self, session: &str) -> io::Result<()> {
        fs::remove_dir_all(self.folder(session)?)
    }

    fn undo_folder(&self, session: &str) -> Option<PathBuf> {
        Some(self.folder(session).ok()?.join("undo"))
    }

    fn drafts_folder(&self, session: &str) -> Option<PathBuf> {
        Some(self.folder(session).ok()?.join("drafts"))
    }

    fn private_paths(&self) -> Vec<PathBuf> {
        vec![self.root.clone()]
    }
}

struct Locked(File);

impl Appender for Locked {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.0.set_len(length)
    }
}

// Closing is not enough: a child forked a moment ago still holds the descriptor, and with it the lock.
impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

//! The folder that holds a record of each piece of work that is under way, so that it outlives its process.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use remit_sandbox::workspace::walk::Stamp;
use remit_sandbox::workspace::{Tree, remove_tree};

use crate::open_private_folder_ambient;

/// The records of one workspace's unfinished work. No tool may be able to write there.
#[derive(Clone, Debug)]
pub struct Pending {
    path: PathBuf,
}

/// One piece of work: a file, which is locked for as long as a process attends to it, and maybe a folder beside it.
/// Dropping it leaves both, for [`Pending::abandoned`] to find.
#[derive(Debug)]
pub struct Work {
    folder: Arc<Dir>,
    /// That of the file, which is named `ID.KIND`.
    path: PathBuf,
    file: File,
}

impl Pending {
    /// Keeps the records in the folder at `path`, which is made when it is first needed.
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// The folder's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The records that go by `name`, beside these.
    #[must_use]
    pub fn named(&self, name: &str) -> Self {
        Self::at(self.path.with_file_name(name))
    }

    /// Makes these records go by `name` too.
    pub fn add_name(&self, name: &str) -> io::Result<()> {
        let folder = open_private_folder_ambient(self.path.parent().unwrap_or(&self.path))?;
        let own = Path::new(self.path.file_name().unwrap_or_default());
        if folder.read_link_contents(name).is_ok_and(|to| to == own) {
            return Ok(());
        }
        remove_tree(&folder, name.as_ref())?;
        match folder.symlink_contents(own, name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made,
        }
    }

    /// Begins a piece of work, with an empty file.
    pub fn begin(&self, kind: &str) -> io::Result<Work> {
        let folder = Arc::new(open_private_folder_ambient(&self.path)?);
        loop {
            let name = format!("{:08x}.{kind}", getrandom::u32().map_err(io::Error::other)?);
            let file =
                folder.open_with(&name, OpenOptions::new().read(true).append(true).create_new(true).mode(0o600))?;
            // Until it is locked, another process can take it for abandoned.
            if let Some(work) = self.claim(&folder, &name, file.into_std())? {
                return Ok(work);
            }
        }
    }

    /// The work of this kind that no process attends to any more. It is the caller's now.
    pub fn abandoned(&self, kind: &str) -> io::Result<Vec<Work>> {
        #[expect(clippy::disallowed_methods, reason = "this is where the path of the host's own data becomes a handle")]
        let folder = match Dir::open_ambient_dir(&self.path, cap_std::ambient_authority()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(vec![]),
            folder => Arc::new(folder?),
        };
        let mut abandoned = Vec::new();
        for entry in folder.entries()? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if Path::new(&name).extension() != Some(kind.as_ref()) {
                continue;
            }
            match folder.open_with(&name, OpenOptions::new().read(true).append(true)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => abandoned.extend(self.claim(&folder, &name, file?.into_std())?),
            }
        }
        Ok(abandoned)
    }

    /// `None` if another process attends to it, or has ended it.
    fn claim(&self, folder: &Arc<Dir>, name: &str, file: File) -> io::Result<Option<Work>> {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let is_ended = Stamp::of(&file)?.links == 0;
        Ok((!is_ended).then(|| Work { folder: folder.clone(), path: self.path.join(name), file }))
    }
}

impl Work {
    /// What tells it from all other work.
    pub fn id(&self) -> &str {
        self.path.file_stem().and_then(|id| id.to_str()).unwrap_or_default()
    }

    /// The path of its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its file, open for reading from the start and for appending.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Its folder, which is made if it is missing.
    pub fn open_folder(&self) -> io::Result<Tree> {
        self.folder.create_dir_all(self.id())?;
        Tree::open_ambient(&self.path.with_extension(""))
    }

    /// Removes its folder and its file.
    pub fn end(&self) -> io::Result<()> {
        remove_tree(&self.folder, self.id().as_ref())?;
        self.folder.remove_file(self.path.file_name().unwrap_or_default())
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        // Closing is not enough while a forked child still shares the descriptor.
        let _ = self.file.unlock();
    }
}

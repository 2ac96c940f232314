//! What a path is to hold.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use remit_sandbox::Workspace;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp};

/// One path's change. A changeset is a list of these, with no path twice.
pub struct Change {
    /// The path. A link there is replaced, not followed.
    pub target: Target,
    /// What must be there now, or else the change is in conflict. Of a folder only the kind counts.
    pub old: Option<Stamp>,
    /// What is to be there.
    pub new: New,
    /// Whether to hold `PATH.lock` meanwhile, by which git keeps others from changing `PATH`.
    pub takes_git_lock: bool,
}

/// What a path is to hold. A `mode` of `None` keeps that of what is replaced, or is the usual one for something new.
/// A date is in nanoseconds since 1970, and `None` is the present.
pub enum New {
    /// Nothing. All that a folder holds must be removed by changes of its own.
    Absent,
    /// A file. It keeps the owner and extended attributes of one that it replaces.
    File {
        /// Its bytes.
        content: Content,
        /// Its permission bits.
        mode: Option<u32>,
        /// Its date.
        modified: Option<i64>,
    },
    /// Another name for the file that an earlier change puts at this path, or else for the one that is there now.
    HardLink(Target),
    /// A symbolic link.
    Link {
        /// What it points to.
        to: PathBuf,
        /// Its date.
        modified: Option<i64>,
    },
    /// A folder. One that is there keeps its entries.
    Folder {
        /// Its permission bits.
        mode: Option<u32>,
        /// Its date.
        modified: Option<i64>,
    },
    /// The file or link that is there, with only these changed.
    Attributes {
        /// Its permission bits.
        mode: u32,
        /// Its date.
        modified: i64,
    },
}

/// Where a new file's bytes come from.
pub enum Content {
    /// Memory.
    Bytes(Vec<u8>),
    /// Another file. Its holes stay holes.
    CopyOf(Target),
    /// A function that is called when they are needed, so that a long changeset holds one file's bytes at a time.
    /// Long runs of zeros become holes.
    Loaded(Box<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>),
}

impl Change {
    /// A change that takes no lock of git's.
    pub fn new(target: Target, old: Option<Stamp>, new: New) -> Self {
        Self { target, old, new, takes_git_lock: false }
    }

    /// Whether a folder is there before it.
    pub fn was_folder(&self) -> bool {
        self.old.is_some_and(|old| old.kind() == Kind::Folder)
    }

    /// Whether a folder is there after it.
    pub fn makes_folder(&self) -> bool {
        matches!(self.new, New::Folder { .. })
    }

    /// Whether it leaves nothing there.
    pub fn is_removal(&self) -> bool {
        matches!(self.new, New::Absent)
    }
}

/// Puts a change at the front for each folder that `changes` need and neither find nor make. If something
/// else is in its place, that change is in conflict.
pub fn add_missing_folders(workspace: &Workspace, changes: &mut Vec<Change>) {
    let mut seen: HashSet<PathBuf> = changes.iter().map(|change| change.target.absolute().into()).collect();
    let mut missing = Vec::new();
    for change in changes.iter().filter(|change| change.old.is_none() && !change.is_removal()) {
        for above in change.target.absolute().ancestors().skip(1) {
            if !seen.insert(above.into()) {
                break;
            }
            let folder = workspace.unchecked(above);
            if folder.stamp().is_ok_and(|found| found.is_some_and(|found| found.kind() == Kind::Folder)) {
                break;
            }
            missing.push(Change::new(folder, None, New::Folder { mode: None, modified: None }));
        }
    }
    changes.splice(..0, missing.into_iter().rev());
}

/// Whether both are files that can be read, with the same bytes.
pub fn same_content(one: &Target, other: &Target) -> bool {
    let compare = || -> io::Result<bool> {
        let ((one, about_one), (other, about_other)) = (one.open_file()?, other.open_file()?);
        if about_one.len() != about_other.len() {
            return Ok(false);
        }
        let [mut one, mut other] = [one, other].map(|file| BufReader::with_capacity(64 << 10, file));
        loop {
            let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
            let length = ours.len().min(theirs.len());
            if length == 0 || ours[..length] != theirs[..length] {
                return Ok(ours.is_empty() && theirs.is_empty());
            }
            one.consume(length);
            other.consume(length);
        }
    };
    compare().unwrap_or(false)
}

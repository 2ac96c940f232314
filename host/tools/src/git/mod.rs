//! Git data that a command can change: a private copy, from which only history and the state of work are published.
//!
//! Guarding the real data would not do. Git must make new files in `.git`, and a new `commondir` there redirects hooks
//! and config. The copy holds no objects: it borrows the real ones, and new ones are added to them.

mod changes;
mod direct;
mod rules;
mod settings;
mod skipped;

use std::io;
use std::path::{Path, PathBuf};

use remit_changes::git_index::Index;
use remit_changes::{Content, Mirror, Snapshot, Source, StoredPath, read_index};
use remit_sandbox::Workspace;
use remit_sandbox::shell::Reach;
use remit_sandbox::workspace::walk::{Entry, Kind, Part, Stamp};
use remit_sandbox::workspace::{Guard, Repository, Target, Tree};
use serde::{Deserialize, Serialize};

pub(crate) use changes::GitChanges;
use changes::MAX_STATE_BYTES;
pub(crate) use direct::{LastingCopy, recover};
pub(crate) use skipped::TrackedSecrets;

/// Not copied, but shown in their places.
const BORROWED: [&str; 2] = ["hooks", "modules"];
/// Not copied. What is new in them is added to the real ones.
const STORES: [&str; 2] = ["objects", "lfs"];

/// Where the real objects are shown. That is inside the copy, so that a `cp` or `tar` of `.git` holds the whole history.
const LENT: &str = "lent/objects";

/// A clone that copies the files would hold no history. Git refuses to make one if it meets a link, and prints its name.
const CLONE_STOPPER: &str = "objects/info/use-git-clone--no-local";

/// How commands come to use the copy.
#[derive(Clone, Copy)]
pub(crate) enum Placement<'a> {
    /// The sandbox shows it in the place of the real data, and the real objects inside it. LFS needs them at this other
    /// path too.
    InPlace { objects: &'a Path },
    /// The `.git` of a copy of the workspace is a link to it.
    Linked,
}

/// A private copy of a repository's data.
pub(crate) struct GitCopy {
    repository: Repository,
    copy: Tree,
    known: Known,
}

/// All that it takes to tell what commands have done to a copy.
#[derive(Default, Serialize, Deserialize)]
struct Known {
    mirror: Mirror,
    /// What the index staged when it was copied.
    staged: Option<[u8; 32]>,
    /// The [tracked secrets](skipped) that its index has marked.
    skipped: Vec<StoredPath>,
}

impl GitCopy {
    /// `copy` must be empty.
    pub fn new(repository: Repository, copy: Tree) -> Self {
        Self { repository, copy, known: Known::default() }
    }

    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// The path of this working tree's part of the copy.
    pub fn own_folder(&self) -> PathBuf {
        self.copy.at(self.own_part()).absolute().into()
    }

    /// The copy's file of this name in this working tree's part.
    pub fn own_file(&self, name: &str) -> Target {
        self.copy.at(self.own_part().join(name))
    }

    fn own_part(&self) -> &Path {
        self.repository.own.strip_prefix(&self.repository.common).unwrap_or(Path::new(""))
    }

    fn index_path(&self) -> PathBuf {
        self.own_part().join("index")
    }

    fn is_config(&self, path: &Path) -> bool {
        path == Path::new("config") || path == self.own_part().join("config.worktree")
    }

    /// Has the next [`Self::follow`] mark these tracked secrets in the copy's index.
    pub fn skip(&mut self, paths: &[PathBuf]) -> io::Result<()> {
        if !self.known.skipped.iter().map(|path| &path.0).eq(paths) {
            self.known.mirror.discard(&self.copy, vec![self.index_path()])?;
            self.known.skipped = paths.iter().cloned().map(StoredPath).collect();
        }
        Ok(())
    }

    /// `index` with the marks of the tracked secrets, or without them.
    fn marking(&self, index: Index, is_skipped: bool) -> Index {
        let paths: Vec<_> = self.known.skipped.iter().map(|path| path.0.clone()).collect();
        if paths.is_empty() { index } else { index.marking(&paths, is_skipped).unwrap_or(index) }
    }

    /// The copy's index, as the user is to have it.
    fn own_index(&self) -> Option<Index> {
        read_index(&self.copy.at(self.index_path())).map(|index| self.marking(index, false))
    }

    /// What the user's git is to get of the copy's index.
    fn own_index_content(&self) -> Content {
        let unmarked = if self.known.skipped.is_empty() { None } else { self.own_index() };
        unmarked.map_or_else(|| Content::CopyOf(self.copy.at(self.index_path())), |it| Content::Bytes(it.into_bytes()))
    }

    fn real(&self, workspace: &Workspace, path: &Path) -> Target {
        workspace.unchecked(self.repository.common.join(path))
    }

    fn has_lfs(&self, workspace: &Workspace) -> bool {
        self.real(workspace, "lfs".as_ref()).open_dir().is_ok()
    }

    /// What the copy must hold to stand for the repository as it is now.
    fn wanted(&self, workspace: &Workspace, guards: &[Guard], placement: Placement) -> io::Result<Snapshot<Source>> {
        let common = &self.repository.common;
        let is_one_of = |names: &[&str], path: &Path| names.iter().any(|name| path == Path::new(name));
        let is_secret = |path: &Path| guards.iter().any(|guard| guard.hidden && guard.path == common.join(path));
        let source = |entry: &Entry| {
            let path = entry.path();
            match (entry.kind(), placement) {
                _ if path.extension() == Some("lock".as_ref()) => None,
                (Kind::Other, _) => None,
                (Kind::File, _) if is_secret(path) => {
                    Some(Source::Bytes(workspace.cleaned_git_config(&self.real(workspace, path))?.into()))
                }
                // Its text is kept, to tell which settings a command has changed.
                (Kind::File, _) if self.is_config(path) => match self.real(workspace, path).read(MAX_STATE_BYTES) {
                    Ok(text) => Some(Source::Bytes(text)),
                    Err(_) => entry.stamp().ok().map(Source::Original),
                },
                // Something must be there for the real one to be shown in its place.
                (Kind::File, Placement::InPlace { .. }) if is_one_of(&BORROWED, path) => Some(Source::Bytes(vec![])),
                (Kind::Folder, Placement::InPlace { .. }) if is_one_of(&BORROWED, path) => Some(Source::Folder),
                (Kind::Folder | Kind::Link, Placement::Linked) if is_one_of(&BORROWED, path) => {
                    Some(Source::Link(StoredPath(common.join(path))))
                }
                _ if is_one_of(&STORES, path) => Some(Source::Folder),
                _ => entry.stamp().ok().map(Source::Original),
            }
        };
        let is_copied = |path: &Path| !is_one_of(&BORROWED, path) && !is_one_of(&STORES, path);
        let mut wanted = Tree::open_ambient(common)?.walk("").descending(is_copied).collect(source)?;
        let alternates = match placement {
            Placement::InPlace { objects } => {
                wanted.extend(["lent", LENT].map(|folder| (folder.into(), Source::Folder)));
                let for_lfs = self.has_lfs(workspace).then_some(objects);
                Vec::from_iter([Path::new("..").join(LENT)].into_iter().chain(for_lfs.map(Path::to_owned)))
            }
            Placement::Linked => vec![common.join("objects")],
        };
        let lines = alternates.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\n"].concat());
        wanted.extend(["", "objects/info", "objects/pack"].map(|folder| (folder.into(), Source::Folder)));
        wanted.push(("objects/info/alternates".into(), Source::Bytes(lines.collect())));
        wanted.push((CLONE_STOPPER.into(), Source::Link(StoredPath("alternates".into()))));
        // No working tree can be added, so git had better fail before it has checked one out.
        wanted.insert(0, ("worktrees".into(), Source::Original(Stamp { mode: 0o040555, ..Stamp::default() })));
        Ok(Snapshot::new(wanted))
    }

    /// Brings the copy up to date. Returns whether anything had to be done.
    pub fn follow(&mut self, workspace: &Workspace, guards: &[Guard], placement: Placement) -> io::Result<bool> {
        let wanted = self.wanted(workspace, guards, placement)?;
        self.follow_to(workspace, wanted)
    }

    fn follow_to(&mut self, workspace: &Workspace, wanted: Snapshot<Source>) -> io::Result<bool> {
        let (index, common) = (self.index_path(), &self.repository.common);
        let is_index_due = self.known.mirror.sources().get(&index) != wanted.get(&index);
        let followed = self
            .known
            .mirror
            .follow(&self.copy, &Part::Whole, wanted, |path| workspace.unchecked(common.join(path)))?;
        if is_index_due {
            let copied = read_index(&self.copy.at(&index));
            self.known.staged = copied.as_ref().map(Index::staged);
            if let Some(copied) = copied.filter(|_| !self.known.skipped.is_empty()) {
                let marked = self.marking(copied, true).into_bytes();
                self.known.mirror.adapt(&self.copy, &index, marked)?;
            }
        }
        Ok(!followed.is_empty())
    }

    /// Lets the copy into a sandbox.
    pub fn show(&self, workspace: &Workspace, reach: &mut Reach, placement: Placement, is_writable: bool) {
        let Placement::InPlace { objects } = placement else {
            return reach.show(self.copy.path(), self.copy.path(), is_writable);
        };
        let common = &self.repository.common;
        reach.show(self.copy.path(), common, is_writable);
        reach.show(&common.join("objects"), &common.join(LENT), false);
        // LFS borrows from the store that lies beside the objects that git borrows, and takes no relative path.
        if self.has_lfs(workspace) {
            reach.show(&common.join("objects"), objects, false);
            reach.show(&common.join("lfs"), &objects.with_file_name("lfs"), false);
        }
        for name in BORROWED {
            if self.real(workspace, name.as_ref()).stamp().is_ok_and(|it| it.is_some_and(|it| it.kind() != Kind::Link))
            {
                reach.open(&common.join(name), false);
            }
        }
    }

    /// Has git take the files of a copy of the workspace for unchanged wherever it does the real ones. `copies` gives
    /// the stamps of a real file and of its copy.
    pub fn fit_index(
        &mut self,
        workspace: &Workspace,
        copies: impl Fn(&Path) -> Option<(Stamp, Stamp)>,
    ) -> io::Result<()> {
        let path = self.index_path();
        let real = self.real(workspace, &path);
        let Some(mut index) = read_index(&real) else { return Ok(()) };
        // If the user's git has just written another, that is for the next command to follow.
        if real.stamp()? != self.known.mirror.sources().get(&path).and_then(Source::original) {
            return Ok(());
        }
        index.carry_over(copies);
        let marked = self.marking(index, true).into_bytes();
        self.known.mirror.adapt(&self.copy, &path, marked)
    }
}

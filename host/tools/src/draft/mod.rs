//! Drafts: private views in which all of an agent's tools work, and from which nothing is published until someone says so.
//!
//! A caller that is [in one](crate::Caller::in_draft) is given the workspace as the draft shows it, and its changesets go
//! to the draft. So the tools themselves do not differ.

mod apply;
mod plan;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use remit_changes::Tracked;
use remit_changes::draft::{self as stored, Contents, Drafted, PatchStyle, Version};
use remit_protocol::{FileDiff, Omission};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::{PrivateFolder, Tree};

pub use apply::apply;

use crate::MAIN_AGENT;
use crate::files::diff::Diffs;
use crate::files::text::shown;

/// One session's drafts. Each has the id of the agent that works in it. Its methods block.
pub struct Drafts {
    workspace: Arc<Workspace>,
    /// Whether the main agent works in a draft, which its delegates' drafts are then made of.
    is_main_in_one: bool,
    /// Where they last. Without it they are kept in `temporary`.
    folder: Option<PathBuf>,
    temporary: Mutex<Option<PrivateFolder>>,
    open: Mutex<BTreeMap<String, Arc<Draft>>>,
}

/// What one agent has changed, and the workspace has not been given. Its methods block.
pub struct Draft {
    id: String,
    pub(crate) stored: stored::Draft,
}

/// A draft's changes as `git apply` takes them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Patch {
    /// Empty if there is no change.
    pub bytes: Vec<u8>,
    /// The changed paths that it lacks: files that git ignores, and empty folders, which end in a slash.
    pub left_out: Vec<String>,
}

impl Drafts {
    /// Nothing is read or made until a draft is opened.
    pub fn new(workspace: Arc<Workspace>, folder: Option<PathBuf>, is_main_in_one: bool) -> Self {
        Self { workspace, is_main_in_one, folder, temporary: Mutex::default(), open: Mutex::default() }
    }

    /// The draft of the agent `id`, which is empty if it had none.
    pub fn open(&self, id: &str) -> io::Result<Arc<Draft>> {
        if Path::new(id).file_name() != Some(id.as_ref()) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let below = match self.is_main_in_one && id != MAIN_AGENT {
            true => self.open(MAIN_AGENT)?.workspace().clone(),
            false => self.workspace.clone(),
        };
        let mut open = self.open.lock();
        if let Some(known) = open.get(id) {
            return Ok(known.clone());
        }
        let stored = stored::Draft::open_ambient(self.folder()?.join(id), &below)?;
        Ok(open.entry(id.into()).or_insert(Arc::new(Draft { id: id.into(), stored })).clone())
    }

    /// The main agent's draft. If the workspace has had its patch since it was last used, it starts afresh, so that the
    /// next patch does not repeat that one.
    pub fn open_for_session(&self) -> io::Result<Arc<Draft>> {
        let draft = self.open(MAIN_AGENT)?;
        let (contents, mut is_ignored) = (draft.stored.contents()?, ignoring(draft.workspace()));
        let has_arrived = |change: &Drafted| {
            let found = Version::at(self.workspace.unchecked(&change.path)).unwrap_or(None);
            match (found.filter(|found| !found.is_folder()), change.new_file()) {
                (Some(found), Some(now)) => found.has_content_of(now) && found.git_mode() == now.git_mode(),
                (found, now) => found.is_none() && now.is_none(),
            }
        };
        let patched = Vec::from_iter(contents.changes.iter().filter(|it| it.is_of_file() && !is_ignored(it)));
        if !patched.is_empty() && patched.into_iter().all(has_arrived) {
            draft.stored.clear(&contents)?;
        }
        Ok(draft.clone())
    }

    /// The ids of those that were opened in this process, or changed in an earlier one.
    pub fn ids(&self) -> io::Result<Vec<String>> {
        let mut ids = Vec::from_iter(self.open.lock().keys().cloned());
        match self.folder.as_deref().map(Tree::open_ambient) {
            None => {}
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => {}
            Some(folder) => {
                for entry in folder?.at("").open_dir()?.entries()? {
                    ids.extend(entry?.file_name().into_string());
                }
            }
        }
        ids.sort();
        ids.dedup();
        Ok(ids)
    }

    /// Those that hold a change.
    pub fn unapplied(&self) -> io::Result<Vec<Arc<Draft>>> {
        let mut drafts = Vec::new();
        for id in self.ids()? {
            let draft = self.open(&id)?;
            if !draft.stored.contents()?.changes.is_empty() {
                drafts.push(draft);
            }
        }
        Ok(drafts)
    }

    fn folder(&self) -> io::Result<PathBuf> {
        if let Some(lasting) = &self.folder {
            return Ok(lasting.clone());
        }
        match &mut *self.temporary.lock() {
            Some(made) => Ok(made.path().into()),
            none => Ok(none.insert(PrivateFolder::create(&self.workspace.policy().temp, "drafts")?).path().into()),
        }
    }
}

impl Draft {
    /// That of the agent that works in it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The workspace as the draft shows it.
    pub fn workspace(&self) -> &Arc<Workspace> {
        self.stored.workspace()
    }

    /// The files that it has changed, made or deleted. Those that git ignores come last.
    pub fn files(&self) -> io::Result<Vec<String>> {
        let contents = self.stored.contents()?;
        Ok(self.files_in(&contents).iter().map(|change| shown(&change.path)).collect())
    }

    /// Those of [`Self::files`] that git ignores.
    pub fn ignored_files(&self) -> io::Result<Vec<String>> {
        let contents = self.stored.contents()?;
        let ignored = contents.changes.iter().filter(|change| change.is_of_file()).filter(ignoring(self.workspace()));
        Ok(ignored.map(|change| shown(&change.path)).collect())
    }

    /// The first of its changes, as front ends draw them.
    pub fn diffs(&self) -> io::Result<Vec<FileDiff>> {
        let (contents, mut diffs) = (self.stored.contents()?, Diffs::default());
        for change in self.files_in(&contents) {
            add_diff(&mut diffs, &change.path, change.old_file(), change.new_file());
        }
        Ok(diffs.into())
    }

    /// All of its changes as a unified diff, in which binary and very large files are only named.
    pub fn readable_diff(&self) -> io::Result<Vec<u8>> {
        let contents = self.stored.contents()?;
        stored::patch(self.workspace(), &self.files_in(&contents), PatchStyle::ForReading)
    }

    /// Its changes to the files that git does not ignore.
    pub fn patch(&self) -> io::Result<Patch> {
        let contents = self.stored.contents()?;
        let (mut is_ignored, mut replaced) = (ignoring(self.workspace()), None::<&Path>);
        let (ignored, kept): (Vec<_>, Vec<_>) = contents.changes.iter().partition(|change| {
            // A file can take a folder's place only once all that it held is gone.
            if replaced.is_some_and(|folder| change.path.starts_with(folder)) {
                return false;
            }
            let is_left_out = is_ignored(change);
            replaced = Some(&*change.path).filter(|_| !is_left_out && change.new_file().is_some());
            is_left_out
        });
        let mut left_out = Vec::from_iter(ignored.iter().filter(|it| it.is_of_file()).map(|it| shown(&it.path)));
        for (index, change) in kept.iter().enumerate() {
            let is_new_folder = change.now.as_ref().is_some_and(Version::is_folder) && change.base.is_none();
            if is_new_folder && kept.get(index + 1).is_none_or(|next| !next.path.starts_with(&change.path)) {
                left_out.push(shown(&change.path) + "/");
            }
        }
        Ok(Patch { bytes: stored::patch(self.workspace(), &kept, PatchStyle::ForGit)?, left_out })
    }

    fn files_in<'a>(&self, contents: &'a Contents) -> Vec<&'a Drafted> {
        let files = contents.changes.iter().filter(|change| change.is_of_file());
        let (ignored, mut files): (Vec<_>, Vec<_>) = files.partition(ignoring(self.workspace()));
        files.extend(ignored);
        files
    }
}

/// Tells the changes that are no part of the project: git ignores their paths, and does not track them.
fn ignoring(workspace: &Workspace) -> impl FnMut(&&Drafted) -> bool {
    let (mut ignores, tracked) = (workspace.ignores(), Tracked::new(workspace));
    move |change| ignores.is_ignored(&change.path, !change.is_of_file()) && !tracked.holds(&change.path)
}

fn add_diff(diffs: &mut Diffs, path: &Path, old: Option<&Version>, new: Option<&Version>) {
    if !diffs.has_room() {
        return;
    }
    let bytes = |version: Option<&Version>| version.map(|version| version.bytes(Diffs::MAX_FILE_BYTES)).transpose();
    match (bytes(old), bytes(new)) {
        (Ok(old), Ok(new)) if old != new => diffs.add_between(path, old.as_deref(), new.as_deref()),
        (Ok(_), Ok(_)) => diffs.add_omitted(path, Omission::OnlyMode),
        _ => diffs.add_omitted(path, Omission::TooLarge),
    }
}

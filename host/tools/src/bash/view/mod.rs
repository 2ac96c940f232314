//! How a command sees the workspace: directly, through an overlay, or as a copy.

mod choice;
mod copy;
mod direct;
mod masks;
mod overlay;
mod private;
mod views;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remit_changes::Moment;
use remit_protocol::{Permission, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::shell::{Reach, Sandbox};
use remit_sandbox::workspace::walk::Stamp;
use remit_sandbox::workspace::{Guard, Tree};

use crate::Call;
pub(crate) use private::PrivateFiles;
pub(super) use views::{Git, Unpublished, Views};

/// One way for commands to see the workspace. A private one holds their changes until they are published.
pub(super) trait View: Send {
    /// Brings the view up to date, and lets it into `reach`.
    fn prepare(&mut self, request: &Request, reach: &mut Reach) -> io::Result<Shown>;

    /// What commands have done to it since this was last asked. Folders that `stays_private` are not looked into.
    /// `None` if it holds no changes of its own.
    fn edits(&mut self, workspace: &Workspace, stays_private: &FolderTest) -> io::Result<Option<Edits>>;

    /// Records what became of each edit.
    fn conclude(&mut self, _outcomes: Vec<(PathBuf, Outcome)>) -> io::Result<()> {
        Ok(())
    }

    /// Those of `paths`, which once stayed private, at which the next command would still find its own version.
    fn private_files(&self, _workspace: &Workspace, _paths: &BTreeSet<PathBuf>) -> Option<PrivateFiles> {
        None
    }

    /// The stamps of an unedited file as commands see it and of the real one, if the two differ and hold the same.
    fn counterparts(&self, _workspace: &Workspace, _path: &Path) -> Option<(Stamp, Stamp)> {
        None
    }

    /// The paths at which it holds something other than the workspace does, whatever commands did.
    fn stand_ins(&self) -> Vec<PathBuf> {
        vec![]
    }

    /// An error if a command could have read the workspace's older version of one of `changed`.
    fn stale_reads(&mut self, _workspace: &Workspace, _changed: &[&Path]) -> Option<ToolError> {
        None
    }
}

pub(super) type FolderTest<'a> = dyn Fn(&Path) -> bool + Sync + 'a;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ViewKind {
    Direct,
    Overlay,
    Copy,
}

/// What a view is prepared for.
pub(super) struct Request<'a> {
    pub workspace: &'a Workspace,
    pub sandbox: &'a Sandbox,
    pub guards: &'a [Guard],
    pub command: &'a str,
    /// From before the workspace was looked at for this command.
    pub began: Moment,
    pub is_writer: bool,
    pub is_background: bool,
    /// Whether background commands are using the view.
    pub is_busy: bool,
    /// Where a copy's `.git` is to lead, if not to the real one.
    pub git_folder: Option<PathBuf>,
}

/// How a prepared view appears to a command.
#[derive(Default)]
pub(super) struct Shown {
    /// Where the command finds the workspace.
    pub folder: PathBuf,
    /// What git must pass over, because it could not read it.
    pub excluded: Vec<PathBuf>,
    /// The folders and files that are only linked, and so read-only.
    pub linked: Vec<PathBuf>,
    /// What the model must be told about the view.
    pub notes: Vec<String>,
    /// Whether files were made anew that git's index should know as unchanged.
    pub is_index_outdated: bool,
}

/// What commands have done to a private view. All paths are relative to the workspace.
pub(super) struct Edits {
    /// Holds the new content.
    pub tree: Tree,
    /// Whether commands know the tree by its own path, which does not last.
    pub has_own_path: bool,
    /// A folder comes before what it holds.
    pub list: Vec<Edit>,
    /// The folders that were not looked into.
    pub closed: Vec<PathBuf>,
}

/// One path that a command may have changed.
pub(super) struct Edit {
    pub path: PathBuf,
    /// What the view's tree held before, and what it holds now. `None` if nothing.
    pub before: Option<Stamp>,
    pub now: Option<Stamp>,
    pub base: Base,
}

/// What the command found at a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Base {
    /// The workspace's entry with this stamp, or nothing.
    Known(Option<Stamp>),
    /// Not what the workspace holds now.
    Overtaken,
    /// A link that stood for the workspace's entry.
    Linked,
    /// An empty stand-in for something that cannot be read.
    Unreadable,
    /// Not the workspace's folder, which the view leaves out or hides. Whatever is there stays private.
    LeftOut,
}

/// What became of an edit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    /// The workspace holds the same, with this stamp.
    Shared(Option<Stamp>),
    /// The view keeps it until the workspace's entry changes.
    Private,
    /// The view is to follow the workspace again.
    Dropped,
}

/// The conditions under which one command runs. They do not change once its view is prepared.
pub(super) struct Conditions {
    pub sandbox: Arc<Sandbox>,
    pub kind: ViewKind,
    pub reach: Reach,
    pub held: Vec<Permission>,
    /// Those of the workspace.
    pub guards: Vec<Guard>,
    pub shown: Shown,
    pub environment: Vec<(OsString, OsString)>,
    pub is_background: bool,
    /// Whether its agent may change anything in the workspace.
    pub is_writer: bool,
    /// Whether it has git data of its own to change.
    pub has_git: bool,
    /// The top of a repository that begins above the workspace.
    pub outer_repository: Option<PathBuf>,
}

impl Conditions {
    pub fn is_direct(&self) -> bool {
        self.kind == ViewKind::Direct
    }
}

/// The parts of the workspace that the caller's grant lets it change.
pub(super) fn editable(call: &Call) -> Vec<PathBuf> {
    let part = |held| if let Permission::Edit(path) = held { Some(path.unwrap_or_default()) } else { None };
    call.caller().grant().clamp(&[Permission::Edit(None)]).into_iter().filter_map(part).collect()
}

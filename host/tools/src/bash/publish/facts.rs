//! What is known of the workspace's paths while one command is published. Each thing is looked up when it is needed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use remit_changes::{Generated, Tracked, generated};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Tree;
use remit_sandbox::workspace::walk::Ignores;

use crate::Call;
use crate::bash::view::editable;

pub(super) struct Facts<'a> {
    workspace: &'a Workspace,
    editable: Vec<PathBuf>,
    ignores: Mutex<Ignores<'a>>,
    pub tracked: Tracked<'a>,
    /// Whether each folder is build output or dependencies, or lies in such a folder.
    generated: Mutex<HashMap<PathBuf, bool>>,
}

impl<'a> Facts<'a> {
    pub fn new(call: &'a Call) -> Self {
        let workspace = call.workspace();
        let (ignores, tracked) = (Mutex::new(workspace.ignores()), Tracked::new(workspace));
        Self { workspace, editable: editable(call), ignores, tracked, generated: Mutex::default() }
    }

    pub fn is_writer(&self) -> bool {
        !self.editable.is_empty()
    }

    pub fn owns_something_in(&self, folder: &Path) -> bool {
        self.editable.iter().any(|owned| owned.starts_with(folder))
    }

    /// Whether `path` is no part of the project: git ignores it and does not track it, or Python left it there.
    pub fn is_disposable(&self, path: &Path, is_folder: bool) -> bool {
        let is_named = |name: &str| path.iter().any(|part| part.eq_ignore_ascii_case(name));
        !is_named(".git")
            && (is_named("__pycache__") || self.ignores.lock().is_ignored(path, is_folder))
            && !self.tracked.holds(path)
    }

    /// Whether nothing in `folder` could be published or refused, so that it need not be looked into.
    pub fn stays_private(&self, folder: &Path) -> bool {
        let is_unowned =
            !self.owns_something_in(folder) && !self.editable.iter().any(|owned| folder.starts_with(owned));
        let is_no_part_of_draft =
            || self.is_in_draft() && generated(&self.workspace.unchecked(folder)) == Some(Generated::Output);
        (is_unowned || is_no_part_of_draft()) && self.is_disposable(folder, true)
    }

    /// If so, build output and dependencies stay private: to store them with each draft would take long and much room.
    pub fn is_in_draft(&self) -> bool {
        self.workspace.is_layered()
    }

    /// Whether `folder` is, or lies in, one that a tool can make again. Only for a folder that the workspace lacks does
    /// the evidence in `view` count, or a command could put the user's files beyond undo.
    pub fn is_generated(&self, folder: &Path, view: &Tree) -> bool {
        let Some(parent) = folder.parent() else { return false };
        if let Some(known) = self.generated.lock().get(folder) {
            return *known;
        }
        let is_by_itself = || {
            let real = self.workspace.unchecked(folder);
            let witness = if real.open_dir().is_ok() { real } else { view.at(folder) };
            generated(&witness).is_some() && !self.tracked.holds(folder)
        };
        let is_generated = self.is_generated(parent, view) || is_by_itself();
        self.generated.lock().insert(folder.into(), is_generated);
        is_generated
    }
}

//! The direct view: the real files, less what the sandbox guards.

use std::io;

use remit_sandbox::Workspace;
use remit_sandbox::shell::Reach;

use super::{Edits, FolderTest, Request, Shown, View};

#[derive(Default)]
pub(super) struct Direct;

impl View for Direct {
    fn prepare(&mut self, request: &Request, reach: &mut Reach) -> io::Result<Shown> {
        let (workspace, mut excluded) = (request.workspace, vec![]);
        reach.open(workspace.root(), true);
        if request.sandbox.guards_in_place() {
            reach.guard(request.guards.iter().cloned());
            let (hidden, mut ignores) = (request.guards.iter().filter(|guard| guard.hidden), workspace.ignores());
            let inside = hidden.filter_map(|guard| guard.path.strip_prefix(workspace.root()).ok());
            excluded.extend(inside.filter(|path| !ignores.is_ignored(path, false)).map(Into::into));
        }
        Ok(Shown { folder: workspace.root().into(), excluded, ..Shown::default() })
    }

    fn edits(&mut self, _: &Workspace, _: &FolderTest) -> io::Result<Option<Edits>> {
        Ok(None)
    }
}

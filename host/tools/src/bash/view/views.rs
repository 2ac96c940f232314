//! The views of one shell, each made when it is first needed.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remit_changes::Moment;
use remit_protocol::{Permission, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::shell::{GitNeeds, GitSetup, Reach, Sandbox};
use remit_sandbox::workspace::{Guard, Repository, Tree, remove_tree};

use super::choice::Protection;
use super::copy::CopyView;
use super::direct::Direct;
use super::overlay::Overlay;
use super::{Conditions, PrivateFiles, Request, View, ViewKind, editable};
use crate::git::{GitCopy, LastingCopy, Placement, TrackedSecrets};
use crate::{Call, MAIN_AGENT};

const OWN_GIT: &str = "Sandbox: a draft holds only files. Your commits, stashes and staging end with you, so leave your \
    work in the files.";

#[derive(Default)]
pub(in crate::bash) struct Views {
    direct: Direct,
    /// An error if it could not be mounted.
    overlay: Option<io::Result<Overlay>>,
    copy: Option<CopyView>,
    /// The git data of commands in the direct view, and of those in a private one.
    direct_git: Option<LastingCopy>,
    private_git: Option<GitCopy>,
    /// Set once a command in a draft could change `private_git`. From then on that is the agent's own: it is neither
    /// published nor brought up to date.
    has_own_git: bool,
    /// Whether background commands may be running in a private view. Only later commands in that view bring it up to
    /// date, and publish what they write.
    has_private_jobs: bool,
    tracked_secrets: TrackedSecrets,
    /// The paths at which a writer's changes have stayed private.
    private: BTreeSet<PathBuf>,
    last: Option<Last>,
}

/// What the last command was given.
#[derive(Clone, Copy)]
struct Last {
    kind: ViewKind,
    has_git: bool,
    began: Moment,
    /// Whether all that it did was published, kept private or refused.
    is_concluded: bool,
}

/// Where the last command's changes are.
pub(in crate::bash) struct Unpublished<'a> {
    pub view: &'a mut dyn View,
    pub git: Git<'a>,
    pub private: &'a mut BTreeSet<PathBuf>,
    pub began: Moment,
    pub is_concluded: &'a mut bool,
}

/// The git data that a command could change.
pub(in crate::bash) enum Git<'a> {
    None,
    OfDirectView(&'a mut LastingCopy),
    OfPrivateView(&'a mut GitCopy),
}

impl Views {
    /// Chooses the view for `command` and brings it up to date. `is_busy` says that background commands are running.
    pub fn prepare(
        &mut self,
        call: &Call,
        sandbox: Arc<Sandbox>,
        held: &[Permission],
        command: &str,
        is_background: bool,
        is_busy: bool,
    ) -> Result<Conditions, ToolError> {
        let failed = |error| ToolError::io("Not run: its view of the workspace cannot be made", &error);
        let (workspace, began) = (&**call.workspace(), Moment::now());
        let mut reach = sandbox.reach(workspace, held)?;
        self.has_private_jobs &= is_busy;
        // Only publishing can keep a command from what a background worker owns.
        let may_edit_all = call.caller().id() == MAIN_AGENT
            && call.caller().grant().permits(&Permission::Edit(None))
            && !call.has_rivals()
            && !self.has_private_jobs
            && !workspace.is_layered();
        if may_edit_all {
            workspace.reserve_protected(workspace.root()).map_err(failed)?;
        }
        let protection = Protection::survey(workspace, &sandbox, &mut reach).map_err(failed)?;
        let (kind, mut notes) =
            match may_edit_all && protection.allows_direct(workspace, &sandbox, held).map_err(failed)? {
                true => (ViewKind::Direct, vec![]),
                false => self.make_private_view(workspace, &sandbox, &protection).map_err(failed)?,
            };
        self.has_private_jobs |= is_background && kind != ViewKind::Direct;
        let Protection { guards, repository: visible, outer_repository } = protection;

        let wants_git = held.contains(&Permission::Git) && !is_background;
        let repository = visible.clone().filter(|repository| match kind {
            // Otherwise the direct view is used only if git's data may be written as it is.
            ViewKind::Direct => wants_git && sandbox.guards_in_place(),
            ViewKind::Overlay => wants_git || self.has_own_git,
            // The real index does not know the copy's files, so even a command that only reads needs its own.
            ViewKind::Copy => repository.top == workspace.root(),
        });
        let (uses_git_copy, has_git) = (repository.is_some(), wants_git && repository.is_some());
        let git = GitRequest { call, sandbox: &sandbox, guards: &guards, kind, is_writable: has_git };
        let is_git_renewed =
            repository.map_or(Ok(false), |it| self.prepare_git(&git, it, &mut reach)).map_err(failed)?;

        let follows_git = uses_git_copy && !self.has_own_git;
        self.has_own_git |= has_git && workspace.is_layered();
        if self.has_own_git && ["git commit", "git stash"].iter().any(|words| command.contains(words)) {
            notes.push(OWN_GIT.into());
        }

        let is_writer = !editable(call).is_empty();
        let git_folder = self.private_git.as_ref().filter(|_| uses_git_copy).map(GitCopy::own_folder);
        let request = Request {
            workspace,
            sandbox: &sandbox,
            guards: &guards,
            command,
            began,
            is_writer,
            is_background,
            is_busy,
            git_folder,
        };
        let view = self.view(kind).ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
        let mut shown = view.prepare(&request, &mut reach).map_err(failed)?;
        shown.notes.append(&mut notes);
        if let (ViewKind::Copy, Some(copy), Some(git)) = (kind, &self.copy, &mut self.private_git)
            && follows_git
            && (is_git_renewed || shown.is_index_outdated)
        {
            git.fit_index(workspace, |path| copy.original_and_copy(path)).map_err(failed)?;
        }
        // A command that goes on for long would be left with an old index.
        if let Some(repository) =
            visible.as_ref().filter(|_| !uses_git_copy && !is_background && sandbox.guards_in_place())
        {
            self.tracked_secrets.find(workspace, &sandbox, repository, &guards).map_err(failed)?;
            self.tracked_secrets.show_index(workspace, &sandbox, repository, &mut reach).map_err(failed)?;
        }
        let hidden = guards.iter().filter(|guard| guard.hidden).map(|guard| &*guard.path).collect();
        let needs = GitNeeds {
            repository: visible.as_ref(),
            hidden,
            excluded: &shown.excluded,
            can_write: wants_git,
            borrower: uses_git_copy.then_some(&shown.folder),
        };
        let GitSetup { environment, unseen_hooks } =
            sandbox.set_up_git(workspace, &needs, &mut reach).map_err(failed)?;
        if let Some(hooks) = unseen_hooks.filter(|_| has_git && command.contains("git")) {
            let hooks = hooks.display();
            shown.notes.push(format!(
                "Sandbox: the user's git would run the hooks in {hooks}, and here it runs none. For those, add needs [\"read={hooks}\"]."
            ));
        }

        self.last =
            Some(Last { kind, has_git: has_git && !workspace.is_layered(), began, is_concluded: is_background });
        let held = held.into();
        Ok(Conditions {
            sandbox,
            kind,
            reach,
            held,
            guards,
            shown,
            environment,
            is_background,
            is_writer,
            has_git,
            outer_repository,
        })
    }

    /// Returns its kind, and a note if that is not the one that this machine should give.
    fn make_private_view(
        &mut self,
        workspace: &Workspace,
        sandbox: &Sandbox,
        protection: &Protection,
    ) -> io::Result<(ViewKind, Vec<String>)> {
        let mut notes = vec![];
        if protection.allows_overlay(workspace, sandbox)? {
            let is_first = self.overlay.is_none();
            match self.overlay.get_or_insert_with(|| Overlay::new(workspace, sandbox, &protection.guards)) {
                Ok(_) => return Ok((ViewKind::Overlay, notes)),
                Err(error) if is_first => notes.push(format!("Sandbox: an overlay cannot be mounted here ({error}).")),
                Err(_) => {}
            }
        }
        if self.copy.is_none() {
            self.copy = Some(CopyView::new(workspace, sandbox)?);
        }
        Ok((ViewKind::Copy, notes))
    }

    /// Brings the private copy of git's data up to date and lets it in. Returns whether anything in it was made anew.
    fn prepare_git(&mut self, request: &GitRequest, repository: Repository, reach: &mut Reach) -> io::Result<bool> {
        let GitRequest { call, sandbox, guards, kind, is_writable } = *request;
        let (workspace, objects) = (call.workspace(), sandbox.path().join("objects"));
        let placement =
            if kind == ViewKind::Copy { Placement::Linked } else { Placement::InPlace { objects: &objects } };
        let secrets = self.tracked_secrets.find(workspace, sandbox, &repository, guards)?;
        if kind == ViewKind::Direct {
            let lasting = match self.direct_git.take().filter(|lasting| *lasting.git.repository() == repository) {
                Some(lasting) => self.direct_git.insert(lasting),
                None => {
                    self.direct_git.insert(LastingCopy::new(repository, call.tools().journal().pending(workspace)?)?)
                }
            };
            lasting.git.skip(secrets)?;
            lasting.follow(workspace, guards, placement)?;
            lasting.git.show(workspace, reach, placement, is_writable);
            return Ok(false);
        }
        let git = match self.private_git.take().filter(|git| *git.repository() == repository) {
            Some(git) => self.private_git.insert(git),
            None => self.private_git.insert(GitCopy::new(repository, empty_tree(sandbox, "git".as_ref())?)),
        };
        let is_renewed =
            !self.has_own_git && git.skip(secrets).and_then(|()| git.follow(workspace, guards, placement))?;
        git.show(workspace, reach, placement, is_writable);
        Ok(is_renewed)
    }

    fn view(&mut self, kind: ViewKind) -> Option<&mut dyn View> {
        view_of(kind, &mut self.direct, &mut self.overlay, &mut self.copy)
    }

    /// Whether the last command's changes could not be looked at, and so are still in its view.
    pub fn is_behind(&self) -> bool {
        self.last.is_some_and(|last| !last.is_concluded)
    }

    /// What only the last command's view holds. `None` if nothing.
    pub fn private_files(&mut self, workspace: &Workspace) -> Option<PrivateFiles> {
        let view = view_of(self.last?.kind, &mut self.direct, &mut self.overlay, &mut self.copy)?;
        view.private_files(workspace, &self.private).filter(|private| !private.paths.is_empty())
    }

    /// `None` before the first command.
    pub fn unpublished(&mut self) -> Option<Unpublished<'_>> {
        let Last { kind, has_git, began, is_concluded } = self.last.as_mut()?;
        let git = match (*has_git, *kind, &mut self.direct_git, &mut self.private_git) {
            (true, ViewKind::Direct, Some(lasting), _) => Git::OfDirectView(lasting),
            (true, ViewKind::Overlay | ViewKind::Copy, _, Some(git)) => Git::OfPrivateView(git),
            _ => Git::None,
        };
        let view = view_of(*kind, &mut self.direct, &mut self.overlay, &mut self.copy)?;
        Some(Unpublished { view, git, private: &mut self.private, began: *began, is_concluded })
    }
}

#[derive(Clone, Copy)]
struct GitRequest<'a> {
    call: &'a Call,
    sandbox: &'a Sandbox,
    guards: &'a [Guard],
    kind: ViewKind,
    is_writable: bool,
}

fn view_of<'a>(
    kind: ViewKind,
    direct: &'a mut Direct,
    overlay: &'a mut Option<io::Result<Overlay>>,
    copy: &'a mut Option<CopyView>,
) -> Option<&'a mut dyn View> {
    Some(match kind {
        ViewKind::Direct => direct,
        ViewKind::Overlay => overlay.as_mut()?.as_mut().ok()?,
        ViewKind::Copy => copy.as_mut()?,
    })
}

/// A new folder at `path` among the sandbox's private files.
pub(super) fn empty_tree(sandbox: &Sandbox, path: &Path) -> io::Result<Tree> {
    remove_tree(sandbox.dir(), path)?;
    sandbox.dir().create_dir_all(path)?;
    Tree::open_ambient(&sandbox.path().join(path))
}

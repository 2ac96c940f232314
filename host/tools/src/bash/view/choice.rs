//! Which view a command can have.

use std::io;
use std::path::PathBuf;

use remit_protocol::Permission;
use remit_sandbox::Workspace;
use remit_sandbox::shell::{Reach, Sandbox, Tier};
use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Guard, Repository, is_local};

/// What must be kept from a command, and the repository that it may see.
pub(super) struct Protection {
    pub guards: Vec<Guard>,
    pub repository: Option<Repository>,
    /// The top of a repository that begins above the workspace.
    pub outer_repository: Option<PathBuf>,
}

impl Protection {
    /// Surveys the workspace, and lets its git data into `reach`, wherever that lies. A repository that begins above
    /// the workspace holds the history of files outside it, so that needs leave to read them.
    pub fn survey(workspace: &Workspace, sandbox: &Sandbox, reach: &mut Reach) -> io::Result<Self> {
        let mut guards = workspace.guards(&workspace.top(), &[])?;
        guards.retain(|guard| !sandbox.is_harmless(guard));
        let found = workspace.repository();
        let outer_repository = found.as_ref().map(|found| found.top.clone()).filter(|top| top != workspace.root());
        let repository = found.filter(|_| outer_repository.as_ref().is_none_or(|top| reach.access_to(top).is_some()));
        if let Some(Repository { common, .. }) = &repository {
            if !common.starts_with(workspace.root()) {
                reach.open(common, false);
                guards.extend(workspace.guards_in_git_data(common)?);
            } else if !guards.iter().any(|guard| common.starts_with(&guard.path)) {
                guards.extend(Guard::at(common.clone(), false)?);
            }
        }
        Ok(Self { guards, repository, outer_repository })
    }

    /// Whether commands can be kept from all that they must not touch, while they work on the real files.
    pub fn allows_direct(&self, workspace: &Workspace, sandbox: &Sandbox, held: &[Permission]) -> io::Result<bool> {
        // Root has no capabilities here, and so cannot write to another user's tree. The host can, when it publishes.
        let is_writable = !rustix::process::geteuid().is_root() || Stamp::of(workspace.dir())?.owner.0 == 0;
        if sandbox.tier() == Tier::None {
            return Ok(is_writable);
        } else if !is_writable
            || workspace.home_within().is_some()
            || workspace.could_gain_denied_file(&workspace.top())
        {
            return Ok(false);
        } else if !held.contains(&Permission::Edit(None)) && !sandbox.has_broker() {
            // On the real files, only a broker can keep a change back until the user has agreed to it.
            return Ok(false);
        } else if sandbox.guards_in_place() {
            return Ok(sandbox.can_guard(&self.guards) && self.guards.iter().all(|guard| guard.kind != Kind::Link));
        }
        let policy = workspace.policy();
        let holds_host_data = workspace.denies().reach_into(workspace.root())
            || policy.private.iter().chain(&policy.read_only).any(|path| path.starts_with(workspace.root()));
        let must_swap_git = held.contains(&Permission::Git)
            && self.repository.as_ref().is_some_and(|found| !found.common.starts_with(workspace.root()));
        Ok(!holds_host_data && !must_swap_git && (self.guards.is_empty() || held.contains(&Permission::Workspace)))
    }

    /// An overlay cannot take in a file of another user or group. And it tells what was changed meanwhile by dates, so
    /// those must come from this machine's clock.
    pub fn allows_overlay(&self, workspace: &Workspace, sandbox: &Sandbox) -> io::Result<bool> {
        let user = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Ok(sandbox.tier() == Tier::Full
            && Stamp::of(workspace.dir())?.owner == user
            && is_local(workspace.dir())
            && sandbox.can_guard(&self.guards))
    }
}

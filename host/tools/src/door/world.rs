//! One agent, one world: a path means to an agent's file tools what it means to its commands.

use std::path::{Component, Path};
use std::sync::Arc;

use remit_protocol::{Code, Permission, ToolError};
use remit_sandbox::shell::{Sandbox, ShellConfig, Tier};
use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Target, Zone};

use super::Call;
use crate::files::forms;

/// To a file tool these would show Remit's own process, and not what a command finds there.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Look,
    Change,
}

impl Call {
    /// What `path` names for the caller. Nothing is checked. This blocks.
    pub(crate) fn locate(&self, path: &str, purpose: Purpose) -> Result<Target, ToolError> {
        let (workspace, path) = (self.workspace(), Path::new(path));
        if let Some(rest) = ["$TMPDIR", "${TMPDIR}"].iter().find_map(|name| path.strip_prefix(name).ok()) {
            let message = "Only an agent that can run commands has a $TMPDIR. Use a path in the workspace.";
            let shell = self.shell_config().ok_or_else(|| ToolError::new(Code::InvalidArguments, message))?;
            return self.in_temp(&*self.sandbox(shell)?, rest);
        }
        self.refuse_variable(path)?;
        let target = workspace.locate(path)?;
        match forms::as_stored(workspace, &target) {
            Some(stored) => workspace.locate(stored),
            None if target.zone() == Zone::Outside => Ok(self.own_instead_of(path, &target, purpose).unwrap_or(target)),
            None => Ok(target),
        }
    }

    /// Taken literally, `$HOME/file` would make a folder named `$HOME`, which is perilous to remove.
    fn refuse_variable(&self, path: &Path) -> Result<(), ToolError> {
        let mut parts = path.components();
        let (Some(Component::Normal(first)), Some(_)) = (parts.next(), parts.next()) else { return Ok(()) };
        let first = first.to_string_lossy();
        let is_variable = first.starts_with('$') && !first.contains(char::is_lowercase);
        if is_variable && self.workspace().unchecked(&*first).metadata().is_err() {
            let message = format!("{first} is not expanded in a path; only $TMPDIR is. Write the path out.");
            return Err(ToolError::new(Code::InvalidArguments, message));
        }
        Ok(())
    }

    /// The entry of the caller's temporary folder that is meant by `path`, which on the machine names `real`.
    fn own_instead_of(&self, path: &Path, real: &Target, purpose: Purpose) -> Option<Target> {
        let (workspace, shell) = (self.workspace(), self.shell_config()?);
        let running = self.caller().state().shells.running(self.caller().grant());
        if let Some(sandbox) = &running
            && let Ok(rest) = real.absolute().strip_prefix(sandbox.temp_path())
        {
            return sandbox.temp_entry(rest).ok();
        }
        if let Some(sandbox) = &running
            && let Ok(rest) = real.absolute().strip_prefix("/tmp")
            && let Some(made) = sandbox.made_in_tmp(rest)
        {
            if purpose == Purpose::Look || rest.iter().count() > 1 {
                return Some(made);
            }
            // The broker knows the agent's names in /tmp by their inodes, and a change makes a new inode.
            return sandbox.link_in_tmp(rest).and_then(|()| sandbox.temp_entry(rest)).ok();
        }
        let rest = path.strip_prefix("/tmp").ok().filter(|_| shell.tier() != Tier::None)?;
        let is_let_in = |held: &Permission| match held {
            Permission::Read(top) | Permission::Write(top) => {
                top.starts_with("/tmp") && real.absolute().starts_with(top)
            }
            _ => false,
        };
        if self.held_unasked().iter().any(is_let_in) || rest.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        // The folders above the workspace are there only to mount it on.
        let is_above_workspace = rest != "" && workspace.root().starts_with(real.absolute());
        let is_made = running.is_some_and(|it| self.in_temp(&it, rest).is_ok_and(|own| own.metadata().is_ok()));
        // The user may well point at a file in the machine's /tmp. That is asked for, like any outside.
        let first =
            rest.iter().next().and_then(|name| workspace.unchecked(Path::new("/tmp").join(name)).stamp().ok()?);
        let means_real = first.is_some_and(|first| match first.kind() {
            Kind::File => purpose == Purpose::Look || self.caller().state().read_files.has_any_of(real),
            // Under a broker, another agent may have linked that name to its own folder.
            Kind::Link => workspace.to_read(real).is_ok(),
            Kind::Folder | Kind::Other => true,
        });
        if is_above_workspace || (means_real && !is_made) {
            return None;
        }
        let sandbox = self.sandbox(shell).ok()?;
        if let (Purpose::Change, Some(name)) = (purpose, rest.iter().next()) {
            // If the name is taken, the result still gives a path that commands can use.
            let _ = sandbox.link_in_tmp(name.as_ref());
        }
        self.in_temp(&sandbox, rest).ok()
    }

    /// Links are followed. What they lead to outside the folder is judged like any other path.
    fn in_temp(&self, sandbox: &Sandbox, path: &Path) -> Result<Target, ToolError> {
        let found = self.workspace().locate(sandbox.temp_path().join(path))?;
        match found.absolute().strip_prefix(sandbox.temp_path()) {
            Ok(inside) => sandbox.temp_entry(inside).map_err(|error| ToolError::io("$TMPDIR", &error)),
            Err(_) => Ok(found),
        }
    }

    /// If `target` is one of the system's or a toolchain's files that the caller's commands may read with no asking,
    /// their sandbox, which knows what is hidden among those. This blocks.
    pub(super) fn sandbox_showing(&self, target: &Target) -> Option<Arc<Sandbox>> {
        let runs_unasked = self.held_unasked().iter().any(|held| matches!(held, Permission::Bash(_)));
        let is_inside =
            |shell: &ShellConfig| shell.toolchains().readable.iter().any(|top| target.absolute().starts_with(top));
        let sandbox = self.sandbox(self.shell_config().filter(|shell| runs_unasked && is_inside(shell))?).ok()?;
        let is_open = |path: &Path| commands_can_read(&sandbox, &self.workspace().unchecked(path));
        target.absolute().ancestors().all(is_open).then_some(sandbox)
    }

    /// All that the caller may do with no asking.
    pub(crate) fn held_unasked(&self) -> Vec<Permission> {
        self.caller().grant().clamp(&self.tools().consent().allowed(self.caller().name()))
    }

    /// `None` if the caller can run no command. A plugin is held to its own grant, and shares no agent's world.
    fn shell_config(&self) -> Option<ShellConfig> {
        let grant = self.caller().grant();
        let runs_commands = self.caller().within().is_none() && !grant.clamp(&[Permission::Bash(None)]).is_empty();
        let bash = self.tools().within(grant).into_iter().find(|tool| tool.name() == "Bash");
        bash.filter(|_| runs_commands)?.shell_config().cloned()
    }

    fn sandbox(&self, shell: ShellConfig) -> Result<Arc<Sandbox>, ToolError> {
        self.caller().state().shells.start(self, &shell)
    }
}

/// Whether commands can read `entry`, which lies in a toolchain. They have no capabilities, which Remit may have.
pub(super) fn commands_can_read(sandbox: &Sandbox, entry: &Target) -> bool {
    let is_theirs = |stamp: Stamp| stamp.mode & 0o004 != 0 || stamp.owner.0 == rustix::process::geteuid().as_raw();
    entry.stamp().is_ok_and(|stamp| stamp.is_none_or(is_theirs))
        && !KERNEL_FOLDERS.iter().any(|folder| entry.absolute().starts_with(folder))
        && !sandbox.hides(entry.absolute())
}

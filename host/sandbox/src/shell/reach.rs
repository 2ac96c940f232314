//! What one program may see and change, as plain data.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use cap_std::fs::{DirBuilder, DirBuilderExt};
use remit_protocol::{Permission, ToolError};
use serde::{Deserialize, Serialize};

use super::launcher::{Rights, Streams};
use super::{Sandbox, Tier};
use crate::Workspace;
use crate::workspace::walk::{Kind, Stamp};
use crate::workspace::{Guard, Target, Zone};

/// The sandbox has its own of these, whatever is granted.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// A file or folder that is let into a sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Opening {
    /// Where programs find it. Only mounts or a broker can make this differ from `source`.
    #[serde(with = "any_path")]
    pub at: PathBuf,
    #[serde(with = "any_path")]
    pub source: PathBuf,
    pub writable: bool,
    /// Whether it holds what the machine has at `at`, so that guards apply inside it.
    pub is_real: bool,
}

/// Serde's own form of a path must be UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}

impl Opening {
    pub fn real(path: &Path, writable: bool) -> Self {
        Self { at: path.into(), source: path.into(), writable, is_real: true }
    }

    pub fn own(source: &Path, at: &Path, writable: bool) -> Self {
        Self { at: at.into(), source: source.into(), writable, is_real: false }
    }
}

/// What a program may see and change, besides toolchains and its private folders. Programs with equal reaches can share
/// one confined process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    pub(super) openings: Vec<Opening>,
    pub(super) guards: Vec<Guard>,
    pub(super) hosts: Vec<Permission>,
    /// The files and terminals that are its standard streams, which it may open again as `/dev/stdout` and the like.
    pub(super) streams: Vec<(PathBuf, Rights)>,
    /// Where the brokers of its agent's parent record their servers.
    pub(super) parents_ledger: Option<PathBuf>,
    pub(super) servers: Servers,
    /// The folder below which its broker holds each change.
    pub(super) held: Option<PathBuf>,
    /// What the kernel's rules are tied to. If any of it is replaced, they must be made anew.
    anchors: Vec<Option<Guard>>,
    listings: Vec<Option<Stamp>>,
}

/// How a program stands to the servers that its agent and that agent's parent run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Servers {
    #[default]
    Open,
    Closed {
        are_running: bool,
    },
}

impl Reach {
    /// Keeps the program from every server but its own. While others `are_running`, the full tier can do that only by
    /// giving it no Unix sockets.
    pub fn keep_from_servers(&mut self, are_running: bool) {
        self.servers = Servers::Closed { are_running };
    }

    /// Whether servers may be running that the program cannot reach.
    pub fn misses_servers(&self) -> bool {
        self.servers == Servers::Closed { are_running: true }
    }

    /// Has each change below `folder` wait for [`Process::rule`](super::Process::rule). That takes a broker.
    pub fn hold_changes(&mut self, folder: &Path) {
        self.held = Some(folder.into());
    }

    /// Lets in the file or folder at the canonical `path`.
    pub fn open(&mut self, path: &Path, writable: bool) {
        self.add(Opening::real(path, writable));
    }

    /// Shows the private folder `source` at `at`. The two can differ only where [`Sandbox::guards_in_place`].
    pub fn show(&mut self, source: &Path, at: &Path, writable: bool) {
        self.add(Opening::own(source, at, writable));
    }

    /// Shows a writable overlay of `at` in its place.
    pub fn overlay(&mut self, source: &Path, at: &Path) {
        self.add(Opening { is_real: true, ..Opening::own(source, at, true) });
    }

    fn add(&mut self, opening: Opening) {
        if let Ok(found @ Some(_)) = Guard::at(opening.source.clone(), false) {
            self.anchors.push(found);
            self.openings.push(opening);
        }
    }

    #[expect(clippy::disallowed_methods, reason = "only names what the host has open")]
    pub(super) fn note_streams(&mut self, Streams { input, output, errors }: &Streams) {
        // An agent's commands have no input, and only pipes.
        let Some(input) = input else { return };
        let named = |(stream, rights): (&OwnedFd, Rights)| {
            let path = std::fs::read_link(format!("/proc/self/fd/{}", stream.as_raw_fd())).ok()?;
            (path.is_absolute() && !path.is_dir()).then_some((path, rights))
        };
        let streams = [(input, Rights::Read), (output, Rights::Write), (errors, Rights::Write)];
        self.streams = streams.into_iter().filter_map(named).collect();
    }

    /// Keeps these paths from the program.
    pub fn guard(&mut self, guards: impl IntoIterator<Item = Guard>) {
        self.guards.extend(guards);
    }

    /// Whether `path` lies in something that was let in, and if so, whether that is writable.
    pub fn access_to(&self, path: &Path) -> Option<bool> {
        enclosing(&self.openings, path).map(|opening| opening.writable)
    }

    /// Without mounts, a folder that holds a guard is let in entry by entry, so its listing matters too. A broker does
    /// not need that for a writable one.
    pub(super) fn note_listings(&mut self, workspace: &Workspace, has_broker: bool) {
        let is_brokered = |folder: &Path| self.openings.iter().any(|it| it.writable && folder.starts_with(&it.at));
        let is_open =
            |folder: &&Path| enclosing(&self.openings, folder).is_some() && !(has_broker && is_brokered(folder));
        let above = self.guards.iter().flat_map(|guard| guard.path.ancestors().skip(1).take_while(is_open));
        let folders: std::collections::BTreeSet<_> = above.collect();
        self.listings = folders.into_iter().map(|path| workspace.target(path.into()).stamp().ok().flatten()).collect();
    }
}

/// The opening in which a program finds `path`: the deepest, and of equals the last.
pub(super) fn enclosing<'a>(openings: &'a [Opening], path: &Path) -> Option<&'a Opening> {
    let holding = openings.iter().filter(|opening| path.starts_with(&opening.at));
    holding.max_by_key(|opening| opening.at.as_os_str().len())
}

impl Sandbox {
    /// Scratch, and the outside paths and hosts of `held`, less the hard denies. The workspace is left to the caller.
    pub fn reach(&self, workspace: &Workspace, held: &[Permission]) -> Result<Reach, ToolError> {
        let failed = |error| ToolError::io("Not run: the sandbox cannot look through the paths that it allows", &error);
        let held = &workspace.denies().clamp(held);
        let is_open_host = |held: &&Permission| match held {
            // With no proxy, this gives sockets that can reach a denied host.
            Permission::Net(None) => self.has_network() || !workspace.denies().names_hosts(),
            Permission::Net(Some(_)) => workspace.denies().check(held).is_ok(),
            _ => false,
        };
        let hosts = held.iter().filter(is_open_host).cloned().collect();
        let mut reach = Reach { hosts, ..Reach::default() };
        reach.open(workspace.scratch().map_err(failed)?.path(), true);
        for (index, permission) in held.iter().enumerate() {
            let (Permission::Read(path) | Permission::Write(path)) = permission else { continue };
            let is_wider =
                |(at, other): (usize, &Permission)| other.covers(permission) && (other != permission || at < index);
            if !held.iter().enumerate().any(is_wider) {
                let writable = matches!(permission, Permission::Write(_));
                self.let_in(workspace, workspace.target(path.clone()), writable, &mut reach).map_err(failed)?;
            }
        }
        Ok(reach)
    }

    pub(super) fn let_in(
        &self,
        workspace: &Workspace,
        target: Target,
        writable: bool,
        reach: &mut Reach,
    ) -> io::Result<()> {
        let path = target.absolute();
        if path == Path::new("/") {
            // The root is the sandbox's own, and so is `/tmp`.
            let mut names: Vec<_> = target.open_dir()?.entries()?.flatten().map(|entry| entry.file_name()).collect();
            names.sort();
            let mut entries = names.iter().filter(|name| *name != "tmp").map(|name| workspace.entry(&target, name));
            return entries.try_for_each(|entry| self.let_in(workspace, entry, writable, reach));
        }
        let kind = target.stamp().ok().flatten().map(|stamp| stamp.kind());
        if target.zone() != Zone::Outside
            || !matches!(kind, Some(Kind::File | Kind::Folder))
            || KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || workspace.to_read(&target).is_err()
        {
            return Ok(());
        }
        let writable = writable && workspace.to_write(&target).is_ok() && !workspace.could_gain_denied_file(&target);
        let toolchains = &self.config().toolchains().readable;
        if !writable && toolchains.iter().any(|toolchain| path.starts_with(toolchain)) {
            return Ok(());
        }
        if writable {
            workspace.reserve_protected(path)?;
        }
        if kind == Some(Kind::Folder) {
            let passed_over: Vec<_> = toolchains.iter().cloned().chain([workspace.root().into()]).collect();
            match workspace.guards(&target, &passed_over) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(()),
                guards => reach.guard(guards?),
            }
        }
        reach.open(path, writable);
        Ok(())
    }

    /// Adds the guards that hold whatever is granted, and drops those that this tier has no use for.
    pub(super) fn complete(&self, workspace: &Workspace, reach: &mut Reach) -> io::Result<()> {
        reach.guard(workspace.guards_of_linked_secrets(|path| !path.starts_with(workspace.root()))?);
        reach.guards.retain(|guard| !self.is_harmless(guard));
        if self.tier() == Tier::Reduced {
            reach.note_listings(workspace, self.has_broker());
        }
        reach.guard(self.hidden.iter().filter_map(|path| Guard::at(path.clone(), true).ok().flatten()));
        reach.guards.sort_by(|one, other| one.path.cmp(&other.path).then(other.hidden.cmp(&one.hidden)));
        reach.guards.dedup_by(|later, first| later.path == first.path);
        let parent = self.ports.parent.lock().upgrade().filter(|_| reach.servers == Servers::Open);
        reach.parents_ledger = parent.and_then(|parent| Some(parent.brokerage.as_ref()?.ledger().into()));
        if self.guards_in_place() { self.show_cleaned_configs(workspace, reach) } else { Ok(()) }
    }

    /// Git and cargo cannot work without their config, so a secret one is covered by a copy that has no credentials.
    fn show_cleaned_configs(&self, workspace: &Workspace, reach: &mut Reach) -> io::Result<()> {
        // A private copy of git's data has a cleaned config of its own.
        let is_real = |path: &Path| enclosing(&reach.openings, path).is_some_and(|opening| opening.is_real);
        let cleaned = |guard: &Guard| {
            let config = workspace.cleaned_git_config(&workspace.target(guard.path.clone()))?;
            (guard.hidden && is_real(&guard.path)).then(|| (guard.path.clone(), config))
        };
        let of_toolchains = self.config().toolchains().stand_ins.iter().cloned();
        for (at, config) in reach.guards.iter().filter_map(cleaned).chain(of_toolchains).collect::<Vec<_>>() {
            // Named by its content, so that no running command's copy changes.
            let name = format!("config-{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&config));
            if !self.dir().exists(&name) {
                self.dir().write(&name, config)?;
            }
            reach.show(&self.path().join(name), &at, false);
        }
        Ok(())
    }

    /// Whether `guard` is of a socket that commands cannot connect to, or may well have made themselves.
    pub fn is_harmless(&self, guard: &Guard) -> bool {
        guard.is_special_since(self.began) || (guard.kind == Kind::Other && !self.guards_in_place())
    }
}

impl Workspace {
    /// Makes the hard-denied folders under `top` that are missing, because only what exists can be guarded.
    pub fn reserve_protected(&self, top: &Path) -> io::Result<()> {
        let protected = self.policy().private.iter().chain(&self.policy().read_only);
        for target in protected.filter(|path| path.starts_with(top)).map(|path| self.target(path.clone())) {
            if target.stamp()?.is_none() {
                let (parent, name) = target.create_parent()?;
                parent.create_dir_with(name, DirBuilder::new().mode(0o700))?;
            }
        }
        Ok(())
    }
}

//! What the user, a repository or an organisation forbids. Nothing that is allowed or approved lifts it.
//!
//! A whole kind of permission, or a tool, becomes a [`Limit`] of the session's grant, so that it is not even offered.
//! A path, a host or a command is a hole in something wider, which a grant cannot express, and is checked on each use.

use std::ffi::OsStr;
use std::mem::discriminant;
use std::path::{Path, PathBuf};

use remit_protocol::text::fits;
use remit_protocol::{Permission, Rule, ToolError};

use super::denied_paths::{DeniedPaths, below_home, without_braces};
use super::{Guard, Target, Workspace, WorkspaceError};
use crate::net::Destination;
use crate::{Grant, Limit};

/// Stands for the port of a need that names only a host.
const NO_PORT: u16 = 0;

/// One item of a `deny` list.
#[derive(Clone, Debug, PartialEq)]
pub struct Deny {
    /// What is forbidden. A path may hold `*`, `?`, `**` and `{a,b}`, and a command or a tool's name `*`.
    pub permission: Permission,
    /// Who says so: a file's path, or a flag.
    pub source: String,
    /// Where a relative path starts, if not at the workspace.
    pub start: Option<PathBuf>,
}

impl Deny {
    /// Forbids `permission` on the word of `source`.
    pub fn new(permission: Permission, source: impl Into<String>) -> Self {
        Self { permission, source: source.into(), start: None }
    }

    /// Whether it takes away the widest permission of its kind.
    pub(super) fn is_of_whole_kind(&self) -> bool {
        Permission::everything().contains(&self.permission)
    }

    /// The error for `subject`, which this forbids.
    pub fn refusal(&self, subject: impl std::fmt::Display) -> ToolError {
        ToolError::denied(Rule::Deny(self.permission.clone()), format!("{subject} is {}", self.explanation()))
    }

    fn explanation(&self) -> String {
        format!("denied by `{}` in {}, which no approval lifts. Work without it.", self.permission, self.source)
    }

    /// What to do about it, if it looks as if it would forbid nothing.
    pub fn doubt(&self) -> Option<&'static str> {
        let is_a_list = |text: &String| text.split(',').skip(1).any(|item| item.parse::<Permission>().is_ok());
        if without_braces(&self.permission.to_string()).is_none_or(|texts| texts.iter().any(is_a_list)) {
            return Some("make each an item of its own");
        }
        if matches!(&self.permission, Permission::Net(Some(host)) if host.contains(['/', ',', ' ', '$'])) {
            return Some("name one host, as in net=example.com");
        }
        self.name_for_a_shell().map(|_| "write the path out, without quotes; only `~` and `$HOME` are expanded")
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match &self.permission {
            Permission::Read(path) | Permission::Write(path) | Permission::Edit(Some(path)) => Some(path),
            _ => None,
        }
    }

    /// The first name of its path, if that is written as if a shell would expand or unquote it.
    fn name_for_a_shell(&self) -> Option<&OsStr> {
        let path = self.path()?;
        let first = path.iter().next().filter(|_| below_home(path).is_none())?;
        first.to_string_lossy().starts_with(['$', '~', '"', '\'']).then_some(first)
    }

    /// Its doubt, unless a file really has such a name.
    fn mistake(&self, workspace: &Workspace) -> Option<&'static str> {
        let start = self.start.as_deref().unwrap_or(workspace.root());
        let exists = |name| workspace.target(start.join(name)).metadata().is_ok();
        self.doubt().filter(|_| !self.name_for_a_shell().is_some_and(exists))
    }

    fn limit(&self) -> Option<Limit> {
        let limit = Limit::new(Rule::Deny(self.permission.clone())).refusing_as(self.explanation());
        let is_lost = |kind: &Permission| match (&self.permission, kind) {
            // Whoever can write a file can read it.
            (Permission::Read(_), Permission::Write(_)) => true,
            // That permission lets commands write to git's data as it is.
            (Permission::Git, Permission::Workspace) => true,
            (denied, kind) => discriminant(denied) == discriminant(kind),
        };
        let limit = match &self.permission {
            Permission::Tool(Some(name)) => return Some(limit.without_tools([name])),
            Permission::Tool(None) => limit.without_tools(["mcp__*"]),
            Permission::Bash(None) => limit.without_tools(["Bash"]),
            _ => limit,
        };
        self.is_of_whole_kind().then(|| limit.only(Permission::everything().into_iter().filter(|kind| !is_lost(kind))))
    }
}

/// The only hosts that may be reached. It is no [`Limit`], which would turn `net=any` into leave for each of them by
/// name, and so for the private addresses among them.
#[derive(Clone, Debug, PartialEq)]
pub struct HostList {
    /// As `net=` takes them.
    pub hosts: Vec<String>,
    /// The file that lists them.
    pub source: String,
}

impl HostList {
    fn has(&self, destination: &Destination) -> bool {
        let has_port_of_it =
            |host: &String| Destination::parse(host, 0).is_some_and(|it| it.host() == destination.host());
        let listed = Vec::from_iter(self.hosts.iter().map(|host| Permission::Net(Some(host.to_lowercase()))));
        destination.is_covered_by(&listed) || (destination.port() == NO_PORT && self.hosts.iter().any(has_port_of_it))
    }
}

/// A workspace's denies, ready to judge by.
#[derive(Debug, Default)]
pub struct Denies {
    list: Vec<Deny>,
    host_lists: Vec<HostList>,
    pub(super) paths: DeniedPaths,
}

impl Denies {
    pub(super) fn new(workspace: &Workspace) -> Result<Self, WorkspaceError> {
        let (list, host_lists) = (workspace.policy.denies.clone(), workspace.policy.host_lists.clone());
        if let Some((deny, remedy)) = list.iter().find_map(|deny| Some((deny, deny.mistake(workspace)?))) {
            return Err(WorkspaceError::MistakenDeny { deny: deny.clone().into(), remedy });
        }
        Ok(Self { paths: DeniedPaths::new(workspace, &list)?, list, host_lists })
    }

    /// `grant`, less the kinds of permission and the tools that are ruled out.
    pub fn narrow(&self, grant: Grant) -> Grant {
        self.list.iter().filter_map(Deny::limit).fold(grant, |grant, limit| grant.narrow(limit))
    }

    /// What is left of `held` for a program that has no agent's grant above it.
    pub fn clamp(&self, held: &[Permission]) -> Vec<Permission> {
        self.narrow(Grant::new(Limit::new(Rule::Session))).clamp(held)
    }

    /// Refuses a need for a host that cannot be reached, so that nobody is asked about it.
    pub fn check(&self, need: &Permission) -> Result<(), ToolError> {
        let Permission::Net(Some(name)) = need else { return Ok(()) };
        Destination::parse(name, NO_PORT).map_or(Ok(()), |destination| self.check_host(&destination))
    }

    /// Refuses a destination that is denied, or that a list of hosts leaves out.
    pub fn check_host(&self, destination: &Destination) -> Result<(), ToolError> {
        self.refuse_denied_host(destination)?;
        let Some(list) = self.host_lists.iter().find(|list| !list.has(destination)) else { return Ok(()) };
        let (host, source) = (destination.host(), &list.source);
        let message =
            format!("{host} is not among the `hosts` of {source}, which no approval widens. Work without it.");
        Err(ToolError::denied(Rule::Policy, message))
    }

    /// Refuses `destination` if `address`, to which its name has led, is denied.
    pub fn check_address(&self, destination: &Destination, address: std::net::IpAddr) -> Result<(), ToolError> {
        let literal = Destination::new(&address.to_string(), destination.port());
        literal.map_or(Ok(()), |literal| self.refuse_denied_host(&literal))
    }

    fn refuse_denied_host(&self, destination: &Destination) -> Result<(), ToolError> {
        let denies = |deny: &&Deny| match &deny.permission {
            Permission::Net(None) => true,
            Permission::Net(Some(pattern)) => match Destination::parse(pattern, destination.port()) {
                // All the names of this machine lead to the same servers.
                Some(denied) if denied.is_loopback() && destination.is_loopback() => {
                    denied.port() == destination.port()
                }
                Some(denied) => denied == *destination,
                None => {
                    fits(pattern.trim_end_matches('.'), destination.host()) || fits(pattern, &destination.to_string())
                }
            },
            _ => false,
        };
        self.list.iter().find(denies).map_or(Ok(()), |deny| Err(deny.refusal(destination.host())))
    }

    /// Whether any host is ruled out, so that commands must not have sockets that bypass the proxy.
    pub(crate) fn names_hosts(&self) -> bool {
        !self.host_lists.is_empty() || self.list.iter().any(|deny| matches!(deny.permission, Permission::Net(_)))
    }

    /// The denies of commands, each with the words that such a command begins with.
    pub fn commands(&self) -> impl Iterator<Item = (&Deny, &str)> {
        self.list.iter().filter_map(|deny| match &deny.permission {
            Permission::Bash(Some(prefix)) => Some((deny, prefix.as_str())),
            _ => None,
        })
    }

    /// Whether a denied path can lie in the canonical `folder`.
    pub fn reach_into(&self, folder: &Path) -> bool {
        self.paths.places().any(|place| place.overlaps(folder))
    }
}

impl Workspace {
    /// What is denied, beyond the hard denies that every workspace has.
    pub fn denies(&self) -> &std::sync::Arc<Denies> {
        &self.denies
    }

    /// Refuses `path` if a deny forbids reading it. This is for a file that the user hands over, which may be any other.
    pub fn refuse_denied(&self, path: &Path) -> Result<(), ToolError> {
        let target = self.locate(path)?;
        self.denies.paths.hiding(target.absolute()).map_or(Ok(()), |deny| Err(deny.refusal(target)))
    }

    /// Whether a command that can write to the real `folder` could make a file there that it must not. Only what exists
    /// can be guarded.
    pub fn could_gain_denied_file(&self, folder: &Target) -> bool {
        let is_other_zones = |top: &Path| top.starts_with(self.root()) && !folder.absolute().starts_with(self.root());
        self.denies.paths.places().any(|place| {
            let is_missing = || self.target(place.top.clone()).stamp().is_ok_and(|found| found.is_none());
            !place.hides
                && place.overlaps(folder.absolute())
                && !is_other_zones(&place.top)
                && (place.is_pattern || is_missing())
        })
    }

    /// The denied paths in `toolchains`, which every command can read and no survey looks through.
    pub(crate) fn denied_in_toolchains(&self, toolchains: &[PathBuf]) -> Vec<PathBuf> {
        let mut hidden = Vec::new();
        // A pattern for the whole machine would have all of the system searched.
        for place in self.denies.paths.places().filter(|place| place.hides && place.top.parent().is_some()) {
            for toolchain in toolchains.iter().filter(|toolchain| place.overlaps(toolchain)) {
                let inner = if place.top.starts_with(toolchain) { &place.top } else { toolchain };
                if self.denies.paths.hiding(inner).is_some() {
                    hidden.push(inner.clone());
                } else if let Ok(guards) = self.guards(&self.target(inner.clone()), &[self.root().into()]) {
                    let is_denied = |guard: &Guard| self.denies.paths.hiding(&guard.path).is_some();
                    hidden.extend(guards.into_iter().filter(is_denied).map(|guard| guard.path));
                }
            }
        }
        hidden
    }
}

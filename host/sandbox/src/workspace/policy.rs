//! The hard denies, and what each other access needs.

use std::path::{Path, PathBuf};

use remit_protocol::{Code, Permission, Rule, ToolError};

use super::{DEFAULT_SECRETS, Deny, HostList, Target, Workspace, Zone};

/// What no grant and no approval can lift.
#[derive(Clone, Debug)]
pub struct Policy {
    /// Neither readable nor writable: the host's config, trust records, sessions and compiled code.
    pub private: Vec<PathBuf>,
    /// Never writable, such as `~/.agents`.
    pub read_only: Vec<PathBuf>,
    /// The user's home. If the workspace holds it, its dot-entries are private.
    pub home: Option<PathBuf>,
    /// Secret files, in gitignore syntax.
    pub secrets: Vec<String>,
    /// What else is forbidden.
    pub denies: Vec<Deny>,
    /// Only a host that is on each of these can be reached.
    pub host_lists: Vec<HostList>,
    /// Where the scratch folder is made.
    pub temp: PathBuf,
}

impl Default for Policy {
    fn default() -> Self {
        let secrets = DEFAULT_SECRETS.iter().map(ToString::to_string).collect();
        let (private, read_only, denies, host_lists) = Default::default();
        Self { private, read_only, home: None, secrets, denies, host_lists, temp: "/tmp".into() }
    }
}

impl Policy {
    /// These denies, and those of `more`. An earlier `home` stays, since another would open its dot-entries. What
    /// `more` has only by default changes nothing.
    #[must_use]
    pub fn and(mut self, more: Self) -> Self {
        self.private.extend(more.private);
        self.read_only.extend(more.read_only);
        self.denies.extend(more.denies);
        self.host_lists.extend(more.host_lists);
        self.home = self.home.or(more.home);
        // The last pattern that matches decides, so repeating the defaults would cancel an earlier `!PATTERN`.
        let has_already = |pattern: &String| DEFAULT_SECRETS.contains(&&**pattern) && self.secrets.contains(pattern);
        let patterns: Vec<_> = more.secrets.into_iter().filter(|pattern| !has_already(pattern)).collect();
        self.secrets.extend(patterns);
        if more.temp != Self::default().temp {
            self.temp = more.temp;
        }
        self
    }

    pub(super) fn map_paths(self, map: impl Fn(PathBuf) -> PathBuf) -> Self {
        Self {
            private: self.private.into_iter().map(&map).collect(),
            read_only: self.read_only.into_iter().map(&map).collect(),
            home: self.home.map(&map),
            temp: map(self.temp),
            ..self
        }
    }
}

impl Workspace {
    /// Applies the hard denies to reading `target`, and returns what the reader must also hold, if anything.
    pub fn to_read(&self, target: &Target) -> Result<Option<Permission>, ToolError> {
        self.refuse_hidden(target)?;
        Ok((target.zone() == Zone::Outside).then(|| Permission::Read(target.absolute().into())))
    }

    /// Whether the name of `target` in the workspace may be shown. Unlike [`Self::to_read`], this searches for nothing.
    pub fn may_name(&self, target: &Target) -> bool {
        let is_secret = self.lists_as_secret(target.relative()) && !target.metadata().is_ok_and(|found| found.is_dir());
        let is_hidden = self.denies.paths.hiding(target.absolute()).is_some()
            || is_under(target, &self.policy.private)
            || self.is_home_dot_entry(target.absolute());
        !is_secret && !is_hidden
    }

    /// Applies the hard denies to changing `target`, and returns what the writer must also hold, if anything.
    pub fn to_write(&self, target: &Target) -> Result<Option<Permission>, ToolError> {
        self.refuse_hidden(target)?;
        if target.zone() == Zone::Scratch {
            return Ok(None);
        }
        if target.relative().iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            let remedy = match target.relative().starts_with(".git") {
                true => "Change it by running git in Bash with needs [\"git\"].",
                false => "Only the user can make or change a repository there; a command can clone into $TMPDIR.",
            };
            let message = format!("{target} is git's own data. {remedy}");
            return Err(ToolError::denied(Rule::GitData, message));
        }
        if let Some(deny) = self.denies.paths.protecting(target.absolute()) {
            return Err(deny.refusal(format_args!("Changing {target}")));
        }
        if is_under(target, &self.policy.read_only) {
            let message = format!("{target} defines what agents or git may do, so only the user can change it.");
            return Err(ToolError::denied(Rule::UserDefinitions, message));
        }
        Ok(Some(match target.zone() {
            Zone::Workspace => Permission::Edit(Some(target.relative().into())),
            _ => Permission::Write(target.absolute().into()),
        }))
    }

    /// `permissions` with their paths in the form in which needs are stated. Relative ones start at the workspace.
    pub fn resolve(&self, permissions: impl IntoIterator<Item = Permission>) -> Result<Vec<Permission>, ToolError> {
        let resolve = |permission| {
            Ok(match permission {
                Permission::Read(path) => Permission::Read(self.locate(path)?.absolute().into()),
                Permission::Write(path) => Permission::Write(self.locate(path)?.absolute().into()),
                Permission::Edit(Some(path)) => match self.locate(path)? {
                    target if target.zone() == Zone::Workspace => Permission::Edit(Some(target.relative().into())),
                    target => {
                        let message = format!("edit={target} is outside the workspace; use write={target}");
                        return Err(ToolError::new(Code::InvalidArguments, message));
                    }
                },
                other => other,
            })
        };
        permissions.into_iter().map(resolve).collect()
    }

    fn refuse_hidden(&self, target: &Target) -> Result<(), ToolError> {
        if target.zone() == Zone::Scratch {
            return Ok(());
        }
        if let Some(deny) = self.denies.paths.hiding(target.absolute()) {
            return Err(deny.refusal(target));
        }
        let (rule, what) = if is_under(target, &self.policy.private) {
            (Rule::HostData, "Remit's own data")
        } else if self.is_home_dot_entry(target.absolute()) {
            (Rule::HomeDotEntry, "a dot-entry of the home folder")
        } else if self.is_secret(target) {
            (Rule::SecretFile, "a secret file")
        } else {
            return Ok(());
        };
        Err(ToolError::denied(rule, format!("{target} is {what}, which no tool can read or change. Work without it.")))
    }

    /// The user's home, if it is the workspace or lies inside it.
    pub fn home_within(&self) -> Option<&Path> {
        self.policy.home.as_deref().filter(|home| home.starts_with(&self.root))
    }

    /// Whether the list of secret files has the relative `path`, whatever is there.
    pub(crate) fn lists_as_secret(&self, path: &Path) -> bool {
        self.secrets.lists(path)
    }

    fn is_home_dot_entry(&self, path: &Path) -> bool {
        let entry = self.home_within().and_then(|home| path.strip_prefix(home).ok()?.iter().next());
        entry.is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    }
}

fn is_under(target: &Target, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| target.absolute().starts_with(folder))
}

//! Where Remit keeps its own files.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use remit_protocol::Permission;
use remit_sandbox::shell::Support;
use remit_sandbox::workspace::Policy;
use rustix::fs::{Access, access};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::ConfigError;

/// Remit's own folders. No tool can read or change what is in them.
#[derive(Clone, Debug, PartialEq)]
pub struct Paths {
    /// Holds `config.yaml`.
    pub config: PathBuf,
    /// Holds sessions, undo data and trust records.
    pub state: PathBuf,
    /// Holds compiled components. Safe to delete.
    pub cache: PathBuf,
    /// The user's home, if there is one.
    pub home: Option<PathBuf>,
    /// Where scratch folders are made.
    pub temp: PathBuf,
    /// The state folder that the environment names, if [`Self::state`] stands in for it because it is not writable.
    pub unwritable_state: Option<PathBuf>,
}

impl Paths {
    /// All in `REMIT_HOME` if that is set, else where the XDG variables or their defaults say. With a home that is
    /// missing or read-only, a private folder in `TMPDIR` is made to stand in, though never for the config.
    #[expect(clippy::disallowed_methods, reason = "the host's own folders")]
    pub fn from_env(env: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let absolute = |name: &str| env(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let anywhere = |name: &str| env(name).and_then(|path| std::path::absolute(path).ok());
        // A container that is run as another user often keeps root's HOME.
        let home = absolute("HOME").filter(|home| access(home, Access::EXEC_OK) != Err(Errno::ACCESS));
        let temp = anywhere("TMPDIR").unwrap_or_else(|| Policy::default().temp);
        let stand_in = stand_in(&temp);
        let folder = |variable, default, homeless: &Path| {
            let base = absolute(variable).or_else(|| Some(home.as_ref()?.join(default)));
            base.map_or_else(|| homeless.into(), |base| base.join("remit"))
        };
        let (config, mut state, mut cache) = match anywhere("REMIT_HOME") {
            Some(root) => (root.clone(), root.clone(), root.join("cache")),
            None => (
                folder("XDG_CONFIG_HOME", ".config", Path::new("/etc/remit")),
                folder("XDG_STATE_HOME", ".local/state", &stand_in),
                folder("XDG_CACHE_HOME", ".cache", &stand_in),
            ),
        };
        let unwritable_state = (!is_writable(&state)).then(|| std::mem::replace(&mut state, stand_in.clone()));
        // A read-only cache that was filled beforehand is still of use.
        if unwritable_state.is_some() && !is_writable(&cache) && !cache.is_dir() {
            cache.clone_from(&stand_in);
        }
        if state == stand_in || cache == stand_in {
            claim(&stand_in).map_err(|cause| ConfigError::NoFolder { folder: stand_in, cause })?;
        }
        // Commands run programs from their private folders, and hardened machines mount `/tmp` so that none can.
        let runs_programs = |folder: &Path| Support::of_machine().runs_programs_in(folder);
        let other = Path::new("/var/tmp");
        let must_move = env("TMPDIR").is_none() && !runs_programs(&temp) && runs_programs(other) && is_writable(other);
        let temp = if must_move { other.into() } else { temp };
        Ok(Self { config, state, cache, home, temp, unwritable_state })
    }

    /// The folders that no tool may reach. The stand-in is always one, because a later run may load what is in it.
    pub fn private(&self) -> Vec<PathBuf> {
        let stand_ins = [stand_in(&self.temp), stand_in(&Policy::default().temp)];
        let own = [&self.config, &self.state, &self.cache].into_iter().chain(&self.unwritable_state);
        Vec::from_iter(own.chain(&stand_ins).cloned().collect::<BTreeSet<_>>())
    }

    /// What the user should know if sessions are kept where they may not last.
    pub fn warning(&self) -> Option<String> {
        let cause = match &self.unwritable_state {
            Some(folder) => format!("{} is not writable", folder.display()),
            None if self.state == stand_in(&self.temp) => "There is no home folder".into(),
            None => return None,
        };
        Some(format!("{cause}, so sessions and undo data go to {}. Set REMIT_HOME to keep them.", self.state.display()))
    }

    /// `config.yaml`.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.yaml")
    }

    /// One folder for each session.
    pub fn sessions(&self) -> PathBuf {
        self.state.join("sessions")
    }

    /// The copies of workspaces that undo compares with, which sessions share.
    pub fn baselines(&self) -> PathBuf {
        self.state.join("baselines")
    }

    /// The records that `remit trust` writes. Those in a read-only state folder still hold.
    #[expect(clippy::disallowed_methods, reason = "the host's own state")]
    pub fn trust(&self) -> PathBuf {
        let read_only = self.unwritable_state.as_ref().map(|state| state.join("trust"));
        read_only.filter(|records| records.is_dir()).unwrap_or_else(|| self.state.join("trust"))
    }

    /// The user's definitions, skills and prompt templates: `~/.agents`.
    pub fn user_agents(&self) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(".agents"))
    }

    /// Those that the user keeps for Claude Code: `~/.claude`.
    pub fn user_claude(&self) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(".claude"))
    }

    /// `path` with a leading `~` replaced by the home folder.
    pub fn expand(&self, path: PathBuf) -> PathBuf {
        match (&self.home, path.strip_prefix("~")) {
            (Some(home), Ok(rest)) => home.join(rest),
            _ => path,
        }
    }

    pub(super) fn expand_permission(&self, permission: Permission) -> Permission {
        match permission {
            Permission::Read(path) => Permission::Read(self.expand(path)),
            Permission::Write(path) => Permission::Write(self.expand(path)),
            other => other,
        }
    }
}

fn stand_in(temp: &Path) -> PathBuf {
    temp.join(format!("remit-state-{}", geteuid().as_raw()))
}

/// Whether files can be put in `folder`, once it and its missing parents are made.
fn is_writable(folder: &Path) -> bool {
    let mut verdicts = folder.ancestors().map(|folder| access(folder, Access::WRITE_OK | Access::EXEC_OK));
    verdicts.find(|verdict| *verdict != Err(Errno::NOENT)).is_some_and(|verdict| verdict.is_ok())
}

/// Anyone can make this name first, and code is loaded from the folder, so it must be this user's alone.
#[expect(clippy::disallowed_methods, reason = "the host's own state")]
fn claim(folder: &Path) -> io::Result<()> {
    let made = DirBuilder::new().mode(0o700).create(folder);
    let found = fs::symlink_metadata(folder).map_err(|error| made.err().unwrap_or(error))?;
    let is_ours = found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0;
    if is_ours { Ok(()) } else { Err(io::Error::other("it is not a folder of this user alone")) }
}

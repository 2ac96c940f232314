//! Where Remit keeps its own files.

use std::path::PathBuf;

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
}

impl Paths {
    /// All in `REMIT_HOME` if that is set, else where the XDG variables or their defaults say.
    pub fn from_env(env: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let absolute = |name: &str| env(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = absolute("HOME");
        if let Some(root) = env("REMIT_HOME").and_then(|root| std::path::absolute(root).ok()) {
            return Ok(Self { config: root.clone(), cache: root.join("cache"), state: root, home });
        }
        let folder = |variable, default| {
            let base = absolute(variable).or_else(|| Some(home.as_ref()?.join(default)));
            base.map(|base| base.join("remit")).ok_or(ConfigError::NoHome)
        };
        Ok(Self {
            config: folder("XDG_CONFIG_HOME", ".config")?,
            state: folder("XDG_STATE_HOME", ".local/state")?,
            cache: folder("XDG_CACHE_HOME", ".cache")?,
            home,
        })
    }

    /// `config.yaml`.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.yaml")
    }

    /// One folder for each session.
    pub fn sessions(&self) -> PathBuf {
        self.state.join("sessions")
    }

    /// The records that `remit trust` writes.
    pub fn trust(&self) -> PathBuf {
        self.state.join("trust")
    }

    /// The user's definitions, skills and prompt templates: `~/.agents`.
    pub fn user_agents(&self) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(".agents"))
    }

    /// `path` with a leading `~` replaced by the home folder.
    pub fn expand(&self, path: PathBuf) -> PathBuf {
        match (&self.home, path.strip_prefix("~")) {
            (Some(home), Ok(rest)) => home.join(rest),
            _ => path,
        }
    }
}

//! What commands find in their sandbox, and their limits.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::Deserialize;

use super::{Support, Tier, Toolchains, git, memory, mirrors, toolchains};
use crate::net::Upstreams;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The host's variables that commands get as they are, besides those that locate toolchains.
const PASSED_ON: &[&str] = &[
    "PATH",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "EMAIL",
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "RUSTFLAGS",
    "GOFLAGS",
    "GOTOOLCHAIN",
];

/// The lists of folders in which programs look for code. They are passed on too.
pub(super) const SEARCH_PATHS: &[&str] = &[
    "PYTHONPATH",
    "MYPYPATH",
    "NODE_PATH",
    "CLASSPATH",
    "PERL5LIB",
    "RUBYLIB",
    "GEM_PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
];

/// The variables that move parts of the home folder, each with the part's usual place.
const MOVED: [(&str, &str); 3] = [("XDG_CACHE_HOME", ".cache"), ("XDG_DATA_HOME", ".local/share"), ("GOPATH", "go")];

/// The `shell` section of the config file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ShellSettings {
    /// Variables for every command. Commands can read them, so they are no place for a key.
    pub env: BTreeMap<String, String>,
    /// The names of more variables of the host that commands get. Only [`ShellConfig::new`] can look them up.
    pub pass_env: Vec<String>,
    /// More folders that every command may read and run programs from. `~` is the home folder.
    pub toolchains: Vec<PathBuf>,
    /// The most processes and threads that one agent may have at once.
    pub max_processes: u32,
    /// The most memory that one agent's commands may hold, in MiB. By default, three quarters of what there is.
    pub max_memory_mib: Option<u64>,
    /// The most disk that scratch and one agent's private files may take up, in MiB.
    pub max_scratch_mib: u64,
    /// The weakest tier in which commands may run.
    pub min_tier: Tier,
    /// The strongest tier to use, even if the machine offers more.
    pub max_tier: Tier,
    /// Runs commands with no kernel confinement, for when a virtual machine around Remit is the boundary.
    pub unconfined: bool,
}

impl ShellSettings {
    /// [`Self::max_memory_mib`], or its default on this machine.
    pub fn memory_limit_mib(&self) -> u64 {
        self.max_memory_mib.unwrap_or_else(memory::default_limit)
    }
}

impl Default for ShellSettings {
    fn default() -> Self {
        Self {
            env: BTreeMap::new(),
            pass_env: vec![],
            max_memory_mib: None,
            toolchains: vec![],
            max_processes: 4096,
            max_scratch_mib: 32 << 10,
            min_tier: Tier::None,
            max_tier: Tier::Full,
            unconfined: false,
        }
    }
}

/// All that a sandbox takes from its host. The default knows the system's programs and nothing of the user.
#[derive(Clone, Debug, Default)]
pub struct ShellConfig {
    inherited: BTreeMap<&'static str, String>,
    /// What [`ShellSettings::pass_env`] names.
    named: BTreeMap<String, String>,
    pub(super) upstreams: Upstreams,
    pub(super) home: Option<PathBuf>,
    pub(super) config_home: Option<PathBuf>,
    settings: ShellSettings,
    toolchains: Arc<OnceLock<Toolchains>>,
    pub(super) reserved_ports: Vec<u16>,
    shuns_broker: bool,
}

impl ShellConfig {
    /// [`Self::from_env`] with the user's settings, and with the variables that those name.
    pub fn new(env: &dyn Fn(&str) -> Option<String>, settings: &ShellSettings) -> Self {
        let named = settings.pass_env.iter().filter_map(|name| Some((name.clone(), env(name)?))).collect();
        Self { named, ..Self::from_env(env).with_settings(settings) }
    }

    /// Takes `PATH`, the locale, the places of toolchains, mirrors and the user's proxy from `env`.
    pub fn from_env(env: &dyn Fn(&str) -> Option<String>) -> Self {
        let lists = [PASSED_ON, SEARCH_PATHS, mirrors::CERTIFICATES, mirrors::PLACES, &git::VARIABLES];
        let names =
            lists.into_iter().flatten().copied().chain(toolchains::variables()).chain(MOVED.map(|(name, _)| name));
        let addresses =
            mirrors::ADDRESSES.iter().filter_map(|name| Some((*name, mirrors::without_logins(&env(name)?))));
        let folder = |name| env(name).map(PathBuf::from).filter(|path| path.is_absolute());
        Self {
            inherited: names.filter_map(|name| Some((name, env(name)?))).chain(addresses).collect(),
            upstreams: Upstreams::from_env(env),
            home: folder("HOME"),
            config_home: folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config"))),
            ..Self::default()
        }
    }

    /// This, with the user's settings.
    #[must_use]
    pub fn with_settings(self, settings: &ShellSettings) -> Self {
        Self { settings: settings.clone(), toolchains: Arc::default(), ..self }
    }

    /// This, less the variables that the user hands on to commands by name.
    #[must_use]
    pub fn without_users_variables(self) -> Self {
        Self { named: BTreeMap::new(), ..self }
    }

    /// This, with more ports that commands cannot listen on where they share the machine's loopback. Those of
    /// providers, proxies and MCP servers are reserved anyway.
    #[must_use]
    pub fn reserving_ports(mut self, ports: impl IntoIterator<Item = u16>) -> Self {
        self.reserved_ports.extend(ports);
        self
    }

    /// This, as on a machine that can have no broker.
    #[must_use]
    pub fn without_broker(self) -> Self {
        Self { shuns_broker: true, ..self }
    }

    /// What a program that the host runs for itself keeps of this: the tier, and where programs are. Commands may have
    /// put their own in the `workspace`, so that is left out.
    #[expect(clippy::disallowed_methods, reason = "these paths come from the host's environment")]
    pub(super) fn for_the_hosts_programs(&self, workspace: &Path) -> Self {
        let is_apart = |folder: &&str| Path::new(folder).canonicalize().is_ok_and(|real| !real.starts_with(workspace));
        let path: Vec<_> = self.path().split(':').filter(is_apart).chain([DEFAULT_PATH]).collect();
        let env = [("PATH".into(), path.join(":"))].into();
        Self { settings: ShellSettings { env, ..self.settings.clone() }, ..Self::default() }.without_broker()
    }

    /// The user's settings.
    pub fn settings(&self) -> &ShellSettings {
        &self.settings
    }

    /// The tier that commands run in. The first call in a process tries the kernel, which blocks for milliseconds.
    pub fn tier(&self) -> Tier {
        if self.settings.unconfined { Tier::None } else { Support::of_machine().best_up_to(self.settings.max_tier) }
    }

    /// Begins to find the [tier](Self::tier) on another thread, which takes a few milliseconds once in a process.
    pub fn find_tier_ahead(&self) {
        let config = self.clone();
        // Without the thread, whoever first needs the tier finds it.
        let _ = std::thread::Builder::new().spawn(move || (config.tier(), config.has_broker()));
    }

    /// Whether commands get a broker, as they do in the reduced tier wherever the machine allows.
    pub fn has_broker(&self) -> bool {
        !self.shuns_broker && self.tier() == Tier::Reduced && Support::of_machine().broker_obstacle().is_none()
    }

    /// What every command may read. The first call looks at the disk.
    pub fn toolchains(&self) -> &Toolchains {
        self.toolchains.get_or_init(|| Toolchains::find(self))
    }

    /// A variable of the settings, or else of the host.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.settings.env.get(name).or(self.inherited.get(name)).map(String::as_str)
    }

    pub(super) fn path(&self) -> &str {
        self.variable("PATH").unwrap_or(DEFAULT_PATH)
    }

    pub(super) fn passed_on(&self) -> impl Iterator<Item = (&str, &str)> {
        let names = [PASSED_ON, SEARCH_PATHS, mirrors::ADDRESSES, mirrors::CERTIFICATES].into_iter().flatten();
        let named = self.named.iter().map(|(name, value)| (&**name, &**value));
        names.filter_map(|name| Some((*name, self.variable(name)?))).chain(named)
    }

    /// Where the user has what is usually at `path` in the home folder.
    pub(super) fn usual_place(&self, path: &str) -> Option<PathBuf> {
        let moved = |(name, part): (&str, &str)| {
            let folder = std::env::split_paths(self.variable(name)?).next()?;
            Some(folder.join(std::path::Path::new(path).strip_prefix(part).ok()?))
        };
        MOVED.into_iter().find_map(moved).or_else(|| Some(self.home.as_ref()?.join(path)))
    }
}

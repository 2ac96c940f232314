//! The system's folders and the user's toolchains, which every command may read.

#![expect(clippy::disallowed_methods, reason = "these paths come from the host's environment, never from a tool call")]

use std::fs;
use std::path::{Path, PathBuf};

use super::ShellConfig;
use super::caches::{CACHES, Cache};
use super::mirrors::{CERTIFICATES, Mirrors};
use crate::workspace::mentions_credential;

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/home/linuxbrew/.linuxbrew",
    "/var/lib/dpkg",
    "/var/cache/fontconfig",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
];

/// System folders in which people also keep applications of their own.
const APPLICATIONS: &[&str] = &["/opt", "/usr/src"];

/// A toolchain: the variable that locates it, its usual place in the home folder, and the part that is needed.
const INSTALLED: &[(&str, &str, &str)] = &[
    ("RUSTUP_HOME", ".rustup", ""),
    ("NVM_DIR", ".nvm", ""),
    ("VOLTA_HOME", ".volta", ""),
    ("FNM_DIR", ".local/share/fnm", ""),
    ("PYTHONUSERBASE", ".local", "lib"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ""),
    ("UV_TOOL_DIR", ".local/share/uv/tools", ""),
    ("PIPX_HOME", ".local/share/pipx", "venvs"),
    ("RBENV_ROOT", ".rbenv", ""),
    ("SDKMAN_DIR", ".sdkman", "candidates"),
    ("ASDF_DATA_DIR", ".asdf", ""),
    ("MISE_DATA_DIR", ".local/share/mise", ""),
    ("GOROOT", "", ""),
    ("JAVA_HOME", "", ""),
    ("VIRTUAL_ENV", "", ""),
    ("CONDA_PREFIX", "", ""),
];

/// Files in a toolchain's folder that hold credentials, and those that do if they mention one.
const CREDENTIALS: &[&str] =
    &["credentials", "credentials.toml", ".npmrc", "etc/npmrc", ".netrc", ".pypirc", ".env", "_logs"];
const SETTINGS: &[&str] = &["config", "config.toml", "pip.conf", ".condarc", "npmrc", "gitconfig"];

pub(super) fn variables() -> impl Iterator<Item = &'static str> {
    INSTALLED.iter().map(|(name, ..)| *name).chain(CACHES.iter().map(|(name, ..)| *name))
}

/// What every command may read. All paths are canonical, unless they are said to be links.
#[derive(Debug, Default)]
pub struct Toolchains {
    /// Folders and files, none inside another.
    pub readable: Vec<PathBuf>,
    /// What must stay unreadable inside those.
    pub hidden: Vec<PathBuf>,
    pub(super) caches: Vec<Cache>,
    pub(super) mirrors: Mirrors,
    /// Hidden files that their tools cannot do without, each with the text to show instead.
    pub(super) stand_ins: Vec<(PathBuf, String)>,
    /// Where the folders of programs lie, which may hold secret files as any folder of the user's may.
    pub(super) program_folders: Vec<PathBuf>,
    /// Those that the user's variables or settings locate.
    pub(super) named: Vec<PathBuf>,
    /// Other paths by which these are known, with where each leads.
    pub(super) links: Vec<(PathBuf, PathBuf)>,
    pub(super) variables: Vec<(&'static str, PathBuf)>,
    pub(super) home: Option<PathBuf>,
}

impl Toolchains {
    pub(super) fn find(config: &ShellConfig) -> Self {
        let mut found =
            Self { home: config.home.as_ref().and_then(|home| home.canonicalize().ok()), ..Self::default() };
        let place = |name: &str, usual: &str| {
            let usual = || config.usual_place(usual).filter(|_| !usual.is_empty());
            config.variable(name).map(PathBuf::from).or_else(usual)
        };
        for path in SYSTEM {
            found.add(path.as_ref());
        }
        let system = found.readable.clone();
        let mut own = Vec::new();
        for (name, usual, part) in INSTALLED {
            let Some(path) = place(name, usual) else { continue };
            if let Some(added) = found.add(&path.join(part)) {
                own.push(added);
                found.variables.push((name, path));
            }
        }
        for &(name, usual, fallback) in CACHES {
            if let Some(path) = place(name, usual).and_then(|path| found.add(&path)) {
                own.push(path.clone());
                found.variables.extend((!name.is_empty()).then(|| (name, path.clone())));
                found.caches.push(Cache { variable: name, usual, path, fallback });
            }
        }
        let cargo_home =
            found.caches.iter().find(|cache| cache.variable == "CARGO_HOME").map(|cache| cache.path.clone());
        found.mirrors = Mirrors::find(config, cargo_home.as_deref());
        let certificates = CERTIFICATES.iter().filter_map(|name| config.variable(name)).map(PathBuf::from);
        for path in Vec::from_iter(certificates.chain(found.mirrors.certificates.iter().cloned())) {
            if !fs::read_to_string(&path).is_ok_and(|text| text.contains("PRIVATE KEY")) {
                own.extend(found.add(&path));
            }
        }
        for path in &config.settings().toolchains {
            let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(config.home.as_ref()?.join(rest)));
            own.extend(found.add(in_home.as_ref().unwrap_or(path)));
        }
        for entry in std::env::split_paths(config.path()) {
            let Some(folder) = found.add(&entry) else { continue };
            if system.iter().any(|system| folder.starts_with(system)) {
                continue;
            }
            // Programs under a prefix need its libraries. Those of the home folder itself may be anything.
            let prefix = folder.parent().filter(|prefix| folder.ends_with("bin") && !found.is_too_wide(prefix));
            for part in
                prefix.into_iter().flat_map(|at| ["lib", "libexec", "include", "pyvenv.cfg"].map(|p| at.join(p)))
            {
                found.add(&part);
            }
            found.program_folders.push(folder);
        }
        let applications = APPLICATIONS.iter().flat_map(fs::read_dir).flatten().flatten();
        found.program_folders.extend(applications.map(|entry| entry.path()));
        found.readable.sort();
        found.readable.dedup_by(|inner, outer| inner.starts_with(outer));
        found.hide_credentials(&own);
        found.named = own;
        let cargos = cargo_home.map(|home| home.join("config.toml")).filter(|path| found.hidden.contains(path));
        found.stand_ins.extend(cargos.map(|path| (path, found.mirrors.of_cargo.clone())));
        found
    }

    /// Returns the canonical path, unless there is nothing there or far more than a toolchain.
    fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let canonical = path.canonicalize().ok().filter(|found| path.is_absolute() && !self.is_too_wide(found))?;
        if canonical != path && path.iter().all(|name| name != "..") {
            self.links.push((path.components().collect(), canonical.clone()));
        }
        self.readable.push(canonical.clone());
        Some(canonical)
    }

    pub(super) fn is_too_wide(&self, path: &Path) -> bool {
        let is_above = |inner: &Path| inner.starts_with(path);
        let shared = ["/tmp", "/var/tmp", "/run", "/home", "/dev", "/proc"];
        shared.iter().any(|folder| is_above(folder.as_ref()))
            || (self.home.as_deref().is_some_and(is_above) && !SYSTEM.iter().any(|system| path == Path::new(system)))
    }

    fn hide_credentials(&mut self, own: &[PathBuf]) {
        let own: Vec<_> = own.iter().filter(|path| path.is_dir()).cloned().collect();
        for folder in &own {
            self.hidden.extend(CREDENTIALS.iter().map(|name| folder.join(name)));
        }
        for folder in own.iter().map(PathBuf::as_path).chain([Path::new("/etc")]) {
            self.hidden.extend(SETTINGS.iter().map(|name| folder.join(name)).filter(|path| mentions_credentials(path)));
        }
        // A home inside a system folder, such as `/usr/home`.
        self.hidden.extend(self.home.clone().filter(|home| self.readable.iter().any(|outer| home.starts_with(outer))));
        let canonical = |path: PathBuf| path.canonicalize().unwrap_or(path);
        self.hidden = std::mem::take(&mut self.hidden).into_iter().map(canonical).collect();
    }
}

fn mentions_credentials(path: &Path) -> bool {
    let Ok(text) = fs::read_to_string(path) else { return false };
    text.lines().any(|line| !line.trim_start().starts_with(['#', ';']) && mentions_credential(line))
}

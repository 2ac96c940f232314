//! The user's package caches, which commands use and never change, and the settings that a command's home begins with.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::environment::Variables;
use super::launcher::LinkedCache;
use super::reach::{Opening, enclosing};
use super::{Reach, Sandbox, ShellConfig, Tier, mirrors};
use crate::Workspace;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;
const MAX_INDEX_BYTES: u64 = 64 << 20;

/// A folder of downloaded packages, which its tool also writes to.
#[derive(Clone, Debug)]
pub(super) struct Cache {
    /// The variable that locates it.
    pub variable: &'static str,
    /// Its usual place in the home folder.
    pub usual: &'static str,
    pub path: PathBuf,
    pub fallback: Fallback,
}

impl Cache {
    /// Where an agent has one of its own, among its private files.
    fn own_place(&self) -> PathBuf {
        match self.fallback {
            _ if self.variable == PNPM_STORE => OWN_PNPM_STORE.into(),
            // Not every version of these tools heeds its variable.
            Fallback::Linked => Path::new("home").join(self.usual),
            _ => Path::new("home").join(self.variable.to_lowercase()),
        }
    }
}

/// What a tool gets where its cache can have no overlay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fallback {
    /// The real one, read-only.
    ReadOnly,
    /// The same, until a command can download. From then on it gets an empty one.
    ReadOnlyOffline,
    /// One of its own, since the tool writes even to look something up. With a broker that begins as links to the real
    /// one's entries, and without one it is empty.
    Linked,
    /// An empty one, and this variable, by which the tool takes the real one as a second cache that it only reads.
    Second(&'static str),
    /// One with only a copy of this file, which lists the real one's entries by their paths.
    Indexed(&'static str),
}

/// Each has its variable if there is one, and its usual place in the home folder.
pub(super) const CACHES: &[(&str, &str, Fallback)] = &[
    ("CARGO_HOME", ".cargo", Fallback::ReadOnlyOffline),
    ("GOMODCACHE", "go/pkg/mod", Fallback::ReadOnlyOffline),
    ("PYENV_ROOT", ".pyenv", Fallback::ReadOnly),
    ("M2_REPO", ".m2/repository", Fallback::ReadOnlyOffline),
    // The rest of `.gradle` holds passwords, and logs with the user's variables.
    ("", ".gradle/caches", Fallback::Second("GRADLE_RO_DEP_CACHE")),
    ("", ".gradle/wrapper", Fallback::Linked),
    ("PIP_CACHE_DIR", ".cache/pip", Fallback::Linked),
    ("UV_CACHE_DIR", ".cache/uv", Fallback::Linked),
    ("PRE_COMMIT_HOME", ".cache/pre-commit", Fallback::Indexed("db.db")),
    ("npm_config_cache", ".npm", Fallback::Linked),
    (PNPM_STORE, PNPM_STORE_PLACE, Fallback::Linked),
    ("pnpm_config_cache_dir", ".cache/pnpm", Fallback::Linked),
    ("COREPACK_HOME", ".cache/node/corepack", Fallback::ReadOnlyOffline),
    ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", Fallback::ReadOnlyOffline),
];

const PNPM_STORE: &str = "pnpm_config_store_dir";
const PNPM_STORE_PLACE: &str = ".local/share/pnpm/store";
/// Among the private files: the agent's store, and where it finds the user's while its own has that one's path.
const OWN_PNPM_STORE: &str = "pnpm-store";
const USERS_PNPM_STORE: &str = "users-pnpm-store";

/// Gives a command's home the user's mirrors.
pub(super) fn furnish_home(dir: &Dir, config: &ShellConfig, workspace: &Workspace) -> io::Result<()> {
    let write = |place: &str, text: &str| {
        let path = Path::new("home").join(place);
        dir.create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| dir.write(&path, text))
    };
    let files = &config.toolchains().mirrors.files;
    files.iter().try_for_each(|(place, text)| write(place, text))?;
    // A project's own file may be secret for its token, and still says where its packages come from.
    let projects = workspace.unchecked(".npmrc").read(MAX_SETTINGS_BYTES).unwrap_or_default();
    let projects = mirrors::carried(&String::from_utf8_lossy(&projects), mirrors::NPM_KEYS);
    let users = files.iter().find(|(place, _)| *place == ".npmrc").map_or("", |(_, text)| text);
    if projects.is_empty() { Ok(()) } else { write(".npmrc", &format!("{users}{projects}")) }
}

impl Sandbox {
    /// Has each cache's overlay stand in for it, so that writes to it are private.
    pub(super) fn overlay_caches(&mut self, is_apart: impl Fn(&Path) -> bool) {
        let config = self.config().clone();
        for (number, Cache { path, .. }) in
            config.toolchains().caches.iter().enumerate().filter(|(_, it)| is_apart(&it.path))
        {
            match self.mount_overlay(&format!("cache-{number}"), &[path]) {
                Ok(source) => {
                    self.toolchains.retain(|opening| opening.at != *path);
                    self.toolchains.push(Opening { source, ..Opening::real(path, true) });
                }
                Err(error) => tracing::debug!(%error, cache = %path.display(), "a package cache stays read-only"),
            }
        }
    }

    /// Fills the agent's own caches with links to the entries of the user's. No command has run yet.
    pub(super) fn link_caches(&mut self, workspace: &Workspace, is_apart: impl Fn(&Path) -> bool) -> io::Result<()> {
        let config = self.config().clone();
        let caches = config.toolchains().caches.iter();
        for cache in caches.filter(|cache| cache.fallback == Fallback::Linked && is_apart(&cache.path)) {
            let own = cache.own_place();
            let users =
                if cache.variable == PNPM_STORE { self.path().join(USERS_PNPM_STORE) } else { cache.path.clone() };
            self.dir().create_dir_all(&own)?;
            let entries = workspace.unchecked(&cache.path).open_dir().and_then(|folder| folder.entries());
            for name in entries.into_iter().flatten().flatten().map(|entry| entry.file_name()) {
                if !self.hidden.contains(&cache.path.join(&name)) {
                    self.dir().symlink_contents(users.join(&name), own.join(&name))?;
                }
            }
            self.linked_caches.push(LinkedCache { own: self.path().join(own).into(), users: users.into() });
        }
        Ok(())
    }

    /// The variables that point tools to caches of their own, where the real ones are read-only and will not do.
    pub(super) fn private_caches(&self, workspace: &Workspace, reach: &Reach) -> io::Result<Variables> {
        let found = self.config().toolchains();
        let is_read_only = |cache: &&Cache| {
            self.tier() != Tier::None
                && enclosing(&self.toolchains, &cache.path).is_none_or(|opening| !opening.writable)
        };
        let mut variables = Variables::new();
        for cache in found.caches.iter().filter(is_read_only) {
            let place = cache.own_place();
            let is_used = match cache.fallback {
                Fallback::ReadOnly => false,
                Fallback::ReadOnlyOffline => !reach.hosts.is_empty() || self.dir().exists(&place),
                Fallback::Linked if cache.variable == PNPM_STORE => {
                    // For a project that does not record the store. One that does gets `place_pnpm_store`'s.
                    variables.insert(PNPM_STORE.into(), self.path().join("home").join(PNPM_STORE).into());
                    false
                }
                Fallback::Linked => !cache.variable.is_empty(),
                Fallback::Second(variable) => {
                    variables.insert(variable.into(), cache.path.clone().into());
                    false
                }
                Fallback::Indexed(name) => {
                    let index = workspace.unchecked(cache.path.join(name));
                    if !self.dir().exists(&place)
                        && let Ok(index) = index.read(MAX_INDEX_BYTES)
                    {
                        self.write_in_home(&place, name, index)?;
                    }
                    true
                }
            };
            if is_used && cache.variable == "CARGO_HOME" && !found.mirrors.of_cargo.is_empty() {
                self.write_in_home(&place, "config.toml", &found.mirrors.of_cargo)?;
            }
            variables.extend(is_used.then(|| (cache.variable.into(), self.path().join(place).into())));
        }
        Ok(variables)
    }

    /// Where the user's pnpm has its store, or would make it.
    fn users_pnpm_store(&self) -> Option<PathBuf> {
        let known = self.config().toolchains().caches.iter().find(|cache| cache.variable == PNPM_STORE);
        known.map(|cache| cache.path.clone()).or_else(|| self.config().usual_place(PNPM_STORE_PLACE))
    }

    /// pnpm records the path of its store in `node_modules`, and refuses to go on with another. So commands must find
    /// theirs at the path of the user's. Returns that, if they do.
    pub(super) fn place_pnpm_store(&self, workspace: &Workspace, reach: &mut Reach) -> io::Result<Option<PathBuf>> {
        let has = |names: &[&str]| names.iter().any(|name| workspace.dir().exists(name));
        let may_begin = || {
            has(&["package.json"])
                && !has(&["package-lock.json", "yarn.lock"])
                && self.find_program("pnpm".as_ref()).is_some()
        };
        let is_used = has(&["pnpm-lock.yaml", "pnpm-workspace.yaml"]) || may_begin();
        let Some(store) = self
            .users_pnpm_store()
            .filter(|store| is_used && self.guards_in_place() && reach.access_to(store).is_none())
        else {
            return Ok(None);
        };
        let has_overlay = enclosing(&self.toolchains, &store).is_some_and(|opening| opening.writable);
        if !has_overlay {
            self.dir().create_dir_all(OWN_PNPM_STORE)?;
            reach.show(&self.path().join(OWN_PNPM_STORE), &store, true);
            let users = self.path().join(USERS_PNPM_STORE);
            if self.linked_caches.iter().any(|cache| cache.users == users) {
                reach.show(&store, &users, false);
            }
        }
        Ok(Some(store))
    }

    /// Tells every version of pnpm of its store. Left to itself, it looks for one to which it can make hard links.
    pub(super) fn name_pnpm_store(&self, store: &Path, variables: &mut Variables) -> io::Result<()> {
        variables.insert(PNPM_STORE.into(), store.into());
        self.write_in_home("home/.config/pnpm".as_ref(), "rc", format!("store-dir={}\n", store.display()))
    }

    /// Makes a file unless it is there. Commands can put links in their home, so none may lead out of it.
    fn write_in_home(&self, folder: &Path, name: &str, text: impl AsRef<[u8]>) -> io::Result<()> {
        let (home, folder) = (self.dir().open_dir("home")?, folder.strip_prefix("home").unwrap_or(folder));
        if home.symlink_metadata(folder.join(name)).is_err()
            && let Err(error) = home.create_dir_all(folder).and_then(|()| home.write(folder.join(name), text))
        {
            tracing::debug!(%error, name, "a command has put something in the way of a file of settings");
        }
        Ok(())
    }
}

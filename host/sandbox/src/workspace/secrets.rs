//! Which files hold credentials.

mod attributes;
mod copies;
mod links;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;
use sha2::Digest;

use super::walk::is_absent;
use super::{Repository, Target, Workspace};
use links::Linked;

/// The files that no tool may read or write, in gitignore syntax. Case is ignored, and a copy of one of
/// them, such as `server.key.bak`, counts as it does.
pub const DEFAULT_SECRETS: &[&str] = &[
    ".env*",
    "*.env",
    "!*example.env",
    "!*sample.env",
    "!.env*.example",
    "!.env*.sample",
    "!.env*.template",
    "!.env*.dist",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.ppk",
    "*.p8",
    "*.jks",
    "*.keystore",
    "*.kdbx",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "!id_*.pub",
    ".npmrc",
    ".netrc",
    "_netrc",
    ".pypirc",
    ".htpasswd",
    ".my.cnf",
    ".s3cfg",
    ".boto",
    ".dockercfg",
    ".terraformrc",
    ".dev.vars",
    ".secrets",
    ".vault_pass*",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    "*.tfstate",
    "*.tfstate.backup",
    "secrets.tfvars",
    "credentials.json",
    "credentials.tfrc.json",
    "client_secret*.json",
    "service-account*.json",
    "service_account*.json",
    "serviceAccountKey.json",
    "*-firebase-adminsdk-*.json",
    "kubeconfig",
    "!kubeconfig/",
    "*.kubeconfig",
    "application_default_credentials.json",
    "**/.cargo/credentials*",
    "**/.gem/credentials",
    "**/.streamlit/secrets.toml",
    "**/.docker/config.json",
    "**/.kube/config",
    "**/.config/gcloud/",
    "**/.config/gh/",
    ".aws/",
    ".azure/",
    ".gnupg/",
    ".ssh/",
    // Installed packages are public, and need their certificate bundles.
    "!**/node_modules/**",
    "!**/site-packages/**",
];

/// A larger file is never exempt.
const MAX_EXEMPT_BYTES: u64 = 16 << 20;

/// What `venv`, `virtualenv`, uv and conda put at the top of an environment. Nothing else there is let off, so a command
/// cannot uncover a folder of secrets by adding a `pyvenv.cfg` to it.
const ENVIRONMENT_PARTS: [&str; 12] = [
    "bin",
    "lib",
    "lib64",
    "include",
    "share",
    "man",
    "ssl",
    "conda-meta",
    "pyvenv.cfg",
    "CACHEDIR.TAG",
    ".gitignore",
    ".lock",
];

/// The ids of the blobs of some committed files, by their absolute paths.
type Blobs = HashMap<PathBuf, String>;

/// The list of secret files, and the committed ones that it lets off.
#[derive(Debug, Default)]
pub(super) struct Secrets {
    patterns: Vec<String>,
    /// Compiling takes a millisecond, which a session that touches no file should not spend.
    list: OnceLock<Option<Arc<Gitignore>>>,
    /// The repository, and the commit that was its HEAD when the workspace was opened.
    start: Option<(Repository, String)>,
    /// The listed files of that commit.
    committed: OnceLock<Blobs>,
    linked: Linked,
}

impl Secrets {
    pub fn new(patterns: &[String], start: Option<(Repository, String)>) -> Result<Self, ignore::Error> {
        builder(patterns.iter().filter(|pattern| !DEFAULT_SECRETS.contains(&pattern.as_str())))?;
        Ok(Self { patterns: patterns.into(), start, ..Self::default() })
    }

    /// `None` if it is too large to compile, in which case everything counts as listed.
    fn list(&self) -> Option<&Gitignore> {
        self.list.get_or_init(|| compiled(&self.patterns)).as_deref()
    }

    /// Whether the file at the relative `path` is on the list.
    pub fn lists(&self, path: &Path) -> bool {
        self.list().is_none_or(|list| match list.matched_path_or_any_parents(path, false) {
            Match::None => is_copy_of_listed(list, path),
            verdict => verdict.is_ignore(),
        })
    }

    /// Whether `path` is no secret whatever it holds: it was taken off the list, or there is no list.
    fn lets_off(&self, path: &Path) -> bool {
        self.patterns.is_empty() || self.list().is_some_and(|list| list.matched(path, false).is_whitelist())
    }

    /// [`Self::lists`] for a walk, which knows the answer for the folder that holds `path`.
    pub fn lists_within(&self, path: &Path, is_folder: bool, parent_is_listed: bool) -> bool {
        self.list().is_none_or(|list| match list.matched(path, is_folder) {
            Match::None => parent_is_listed || (!is_folder && is_copy_of_listed(list, path)),
            verdict => verdict.is_ignore(),
        })
    }
}

fn is_copy_of_listed(list: &Gitignore, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    copies::originals(&name).iter().any(|original| list.matched(path.with_file_name(original), false).is_ignore())
}

/// A compiled list takes some hundreds of kilobytes, so workspaces with the same patterns share one.
fn compiled(patterns: &[String]) -> Option<Arc<Gitignore>> {
    static IN_USE: Mutex<Vec<(Vec<String>, Weak<Gitignore>)>> = Mutex::new(Vec::new());
    let mut in_use = IN_USE.lock();
    in_use.retain(|(_, list)| list.strong_count() > 0);
    if let Some(list) = in_use.iter().find(|(known, _)| known == patterns).and_then(|(_, list)| list.upgrade()) {
        return Some(list);
    }
    let list = Arc::new(builder(patterns.iter()).and_then(|list| list.build()).ok()?);
    in_use.push((patterns.into(), Arc::downgrade(&list)));
    Some(list)
}

fn builder<'a>(patterns: impl Iterator<Item = &'a String>) -> Result<GitignoreBuilder, ignore::Error> {
    let mut list = GitignoreBuilder::new("");
    list.case_insensitive(true)?;
    for pattern in patterns {
        list.add_line(None, pattern)?;
    }
    Ok(list)
}

impl Workspace {
    pub(super) fn is_secret(&self, target: &Target) -> bool {
        self.is_listed_secret(target)
            || (self.cleaned_git_config(target).is_some() && !self.secrets.lets_off(target.relative()))
    }

    /// Whether `target` is listed, and is neither a folder nor still as it was committed.
    fn is_listed_secret(&self, target: &Target) -> bool {
        (self.has_secret_name(target) || self.is_linked_secret(target))
            && match target.metadata() {
                Ok(found) if found.is_dir() => false,
                Ok(_) => !self.blob_of(target).is_some_and(|blob| holds(target, &blob)),
                // A committed file can be changed and deleted, so it can be put back too.
                Err(error) => !(is_absent(&error) && self.was_committed(target)),
            }
    }

    /// Whether the list has `target` for any other reason than that it lies in a Python environment called `.env`.
    fn has_secret_name(&self, target: &Target) -> bool {
        let path = target.relative();
        self.secrets.lists(path) && self.renaming_environment(target).is_none_or(|path| self.secrets.lists(&path))
    }

    /// The relative path that `target` would have if the Python environment that it is part of had an ordinary name.
    fn renaming_environment(&self, target: &Target) -> Option<PathBuf> {
        let is_named = |folder: &Path| {
            folder.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains(".env"))
        };
        let mut folders = target.relative().ancestors().zip(target.absolute().ancestors()).skip(1);
        let (folder, absolute) = folders.find(|(folder, _)| is_named(folder))?;
        let inside = target.relative().strip_prefix(folder).ok()?;
        let is_part = ENVIRONMENT_PARTS.iter().any(|part| inside.starts_with(part));
        (is_part && is_python_environment(&self.target(absolute.into())))
            .then(|| folder.with_file_name("venv").join(inside))
    }

    /// Whether the commit that the session began at holds `target`, a file on the list of secrets.
    pub fn was_committed(&self, target: &Target) -> bool {
        self.blob_of(target).is_some()
    }

    fn blob_of(&self, target: &Target) -> Option<String> {
        let (repository, commit) = self.secrets.start.as_ref()?;
        let read = |wanted: &dyn Fn(&Path) -> bool| {
            let blobs = repository.blobs(self, commit, wanted);
            blobs.inspect_err(|error| tracing::warn!(%error, "committed files stay secret")).unwrap_or_default()
        };
        let is_listed = |path: &Path| path.strip_prefix(self.root()).is_ok_and(|path| self.secrets.lists(path));
        let path = Some(target.absolute()).filter(|path| path.starts_with(self.root()))?;
        match self.secrets.linked.holding(path) {
            Some(linked) => {
                linked.committed.get_or_init(|| read(&|path| path.starts_with(&linked.path))).get(path).cloned()
            }
            None => self.secrets.committed.get_or_init(|| read(&is_listed)).get(path).cloned(),
        }
    }
}

fn is_python_environment(folder: &Target) -> bool {
    folder.open_dir().is_ok_and(|folder| {
        (folder.is_file("pyvenv.cfg") || folder.is_file("conda-meta/history"))
            && folder.symlink_metadata("bin/python").is_ok()
    })
}

/// Whether the file's bytes are those of the blob with this id.
fn holds(target: &Target, blob: &str) -> bool {
    let Ok(bytes) = target.read(MAX_EXEMPT_BYTES) else { return false };
    let object = [format!("blob {}\0", bytes.len()).into_bytes(), bytes].concat();
    let id = if blob.len() == 40 { sha1::Sha1::digest(object).to_vec() } else { sha2::Sha256::digest(object).to_vec() };
    id.iter().map(|byte| format!("{byte:02x}")).collect::<String>() == blob
}

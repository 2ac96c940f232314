//! Which files hold credentials.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use sha2::Digest;

use super::{Repository, Target, Workspace};

/// The files that no tool may read or write, in gitignore syntax. Case is ignored.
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
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    ".npmrc",
    ".netrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    "*.tfstate",
    "*.tfstate.backup",
    "application_default_credentials.json",
    "**/.cargo/credentials*",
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

/// The list of secret files, and the committed ones that it lets off.
#[derive(Debug, Default)]
pub(super) struct Secrets {
    patterns: Vec<String>,
    /// Compiling takes a millisecond, which a session that touches no file should not spend.
    list: OnceLock<Option<Gitignore>>,
    /// The repository, and the commit that was its HEAD when the workspace was opened.
    start: Option<(Repository, String)>,
    /// The listed files of that commit by their absolute paths, each with the id of its blob.
    committed: OnceLock<HashMap<PathBuf, String>>,
}

impl Secrets {
    pub fn new(patterns: &[String], start: Option<(Repository, String)>) -> Result<Self, ignore::Error> {
        builder(patterns.iter().filter(|pattern| !DEFAULT_SECRETS.contains(&pattern.as_str())))?;
        Ok(Self { patterns: patterns.into(), list: OnceLock::new(), start, committed: OnceLock::new() })
    }

    /// `None` if it is too large to compile, in which case everything counts as listed.
    fn list(&self) -> Option<&Gitignore> {
        self.list.get_or_init(|| builder(self.patterns.iter()).and_then(|list| list.build()).ok()).as_ref()
    }

    /// Whether the file at the relative `path` is on the list.
    pub fn lists(&self, path: &Path) -> bool {
        self.list().is_none_or(|list| list.matched_path_or_any_parents(path, false).is_ignore())
    }

    /// Whether `path` is no secret whatever it holds: it was taken off the list, or there is no list.
    fn lets_off(&self, path: &Path) -> bool {
        self.patterns.is_empty() || self.list().is_some_and(|list| list.matched(path, false).is_whitelist())
    }

    /// [`Self::lists`] for a walk, which knows the answer for the folder that holds `path`.
    pub fn lists_within(&self, path: &Path, is_folder: bool, parent_is_listed: bool) -> bool {
        let verdict = self.list().map(|list| list.matched(path, is_folder));
        verdict.is_none_or(|verdict| verdict.is_ignore() || (verdict.is_none() && parent_is_listed))
    }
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
        self.secrets.lists(target.relative())
            && match target.metadata() {
                Ok(found) if found.is_dir() => false,
                Ok(_) => !self.blob_of(target).is_some_and(|blob| holds(target, blob)),
                Err(_) => true,
            }
    }

    /// Whether the commit that the session began at holds `target`, a file on the list of secrets.
    pub fn was_committed(&self, target: &Target) -> bool {
        self.blob_of(target).is_some()
    }

    fn blob_of(&self, target: &Target) -> Option<&String> {
        let (repository, commit) = self.secrets.start.as_ref()?;
        let read = || {
            let listed = |path: &Path| path.strip_prefix(self.root()).is_ok_and(|path| self.secrets.lists(path));
            let blobs = repository.blobs(self, commit, listed);
            blobs.inspect_err(|error| tracing::warn!(%error, "committed files stay secret")).unwrap_or_default()
        };
        self.secrets.committed.get_or_init(read).get(target.absolute())
    }
}

/// Whether the file's bytes are those of the blob with this id.
fn holds(target: &Target, blob: &str) -> bool {
    let Ok(bytes) = target.read(MAX_EXEMPT_BYTES) else { return false };
    let object = [format!("blob {}\0", bytes.len()).into_bytes(), bytes].concat();
    let id = if blob.len() == 40 { sha1::Sha1::digest(object).to_vec() } else { sha2::Sha256::digest(object).to_vec() };
    id.iter().map(|byte| format!("{byte:02x}")).collect::<String>() == blob
}

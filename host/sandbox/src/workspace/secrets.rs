//! Which files hold credentials.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// The files that no tool may read or write, in gitignore syntax. Case is ignored.
pub const DEFAULT_SECRETS: &[&str] = &[
    ".env*",
    "!.env*.example",
    "!.env*.sample",
    "!.env*.template",
    "*.pem",
    "*.key",
    "id_rsa",
    "id_ecdsa",
    "id_ed25519",
    ".npmrc",
    ".netrc",
    ".aws/",
    ".ssh/",
];

/// A compiled list of secret files.
#[derive(Debug)]
pub struct Secrets(Gitignore);

impl Secrets {
    pub(super) fn new(patterns: &[String]) -> Result<Self, ignore::Error> {
        let mut list = GitignoreBuilder::new("");
        list.case_insensitive(true)?;
        for pattern in patterns {
            list.add_line(None, pattern)?;
        }
        list.build().map(Self)
    }

    /// Whether the file at the relative `path` is on the list.
    pub fn lists(&self, path: &Path) -> bool {
        self.0.matched_path_or_any_parents(path, false).is_ignore()
    }
}

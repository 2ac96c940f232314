//! A project's own definitions and skills, and the record that the user trusts exactly this content.
#![expect(clippy::disallowed_methods, reason = "trust records are the host's own state, which no tool can reach")]

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::{ambient_markdown_files, ambient_skill_files};
use super::{Diagnostic, Document};

/// What a project ships, read once, so that what is shown, what is trusted and what is loaded are the same text.
#[derive(Clone, Debug)]
pub struct Project {
    folder: PathBuf,
    /// The files of the nearest `.agents/subagents`.
    pub definitions: Vec<Result<Document, Diagnostic>>,
    /// The skills of the nearest `.agents/skills`.
    pub skills: Vec<Result<Document, Diagnostic>>,
}

impl Project {
    /// Looks in `workspace` and upwards as far as the repository's top. `user`, the user's own `.agents`, is no project.
    pub fn find(workspace: &Path, user: Option<&Path>) -> Self {
        let depth =
            workspace.ancestors().position(|folder| folder.join(".git").exists()).map_or(usize::MAX, |top| top + 1);
        let is_users =
            |agents: &Path| user.is_some_and(|user| fs::canonicalize(user).ok() == fs::canonicalize(agents).ok());
        let nearest = |kind: &str| {
            let mut candidates = workspace.ancestors().take(depth).map(|folder| folder.join(".agents"));
            candidates.find(|agents| agents.join(kind).is_dir() && !is_users(agents))
        };
        let (definitions, skills) = (nearest("subagents"), nearest("skills"));
        let read = |agents: &Option<PathBuf>, kind: &str, list: fn(&Path) -> Vec<_>| {
            let within =
                |agents: &PathBuf| list(&agents.join(kind)).into_iter().map(|found| confined(found, agents)).collect();
            agents.as_ref().map(within).unwrap_or_default()
        };
        Self {
            definitions: read(&definitions, "subagents", ambient_markdown_files),
            skills: read(&skills, "skills", ambient_skill_files),
            folder: definitions.or(skills).unwrap_or_else(|| workspace.join(".agents")),
        }
    }

    /// The `.agents` folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether it ships nothing.
    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty() && self.skills.is_empty()
    }

    /// Whether `records` says that the user trusts this content in this place.
    pub fn is_trusted(&self, records: &Path) -> bool {
        !self.is_empty() && fs::read_to_string(self.record(records)).is_ok_and(|digest| digest.trim() == self.digest())
    }

    /// Records that the user trusts this content in this place.
    pub fn trust(&self, records: &Path) -> io::Result<()> {
        fs::create_dir_all(records)?;
        fs::write(self.record(records), self.digest() + "\n")
    }

    /// Withdraws trust, if there was any.
    pub fn revoke(&self, records: &Path) -> io::Result<()> {
        match fs::remove_file(self.record(records)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    fn record(&self, records: &Path) -> PathBuf {
        records.join(blake3::hash(self.folder.as_os_str().as_encoded_bytes()).to_hex().as_str())
    }

    fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for document in self.definitions.iter().chain(&self.skills).flatten() {
            for field in [&document.source, &document.text] {
                hasher.update(&(field.len() as u64).to_le_bytes()).update(field.as_bytes());
            }
        }
        hasher.finalize().to_string()
    }
}

/// A repository must not make the host read, and send to a model, a file elsewhere on the machine.
fn confined(found: Result<Document, Diagnostic>, agents: &Path) -> Result<Document, Diagnostic> {
    let document = found?;
    let is_inside = |path: PathBuf| agents.parent().is_some_and(|project| path.starts_with(project));
    if fs::canonicalize(&document.source).is_ok_and(is_inside) {
        return Ok(document);
    }
    Err(Diagnostic::new(document.source, None, "links to a file outside the project; copy it in instead"))
}

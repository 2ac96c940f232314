//! The record that the user trusts exactly this content.
//!
//! A repository has one record, which its worktrees share. In it, each folder where `remit trust` was run has an entry,
//! so that worktrees on different branches can all be trusted. Definitions, skills and commands are trusted together.
//! Each hook and server is trusted by itself, so that a changed skill does not switch a guard off.
#![expect(clippy::disallowed_methods, reason = "trust records are the host's own state, which no tool can reach")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use remit_protocol::Permission;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Policy;
use serde::{Deserialize, Serialize};

use super::files::is_absent;
use super::layer::{AGENTS, Layer};
use super::{Document, Project};

/// What the user has granted one of a project's hooks or servers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leave {
    /// What it may reach, beyond reading the workspace.
    pub allow: Vec<Permission>,
    /// The variables whose values it gets.
    pub variables: Vec<String>,
}

/// The trusted hooks and servers, each by a digest of its settings and scripts.
pub type Programs = BTreeMap<String, Leave>;

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The digest of the definitions, skills and commands.
    documents: String,
    programs: Programs,
}

/// By the folder that was trusted.
type Record = BTreeMap<String, Entry>;

/// A digest of `fields`, which tells where each ends.
pub fn digest<T: AsRef<[u8]>>(fields: impl IntoIterator<Item = T>) -> String {
    let mut hasher = blake3::Hasher::new();
    for field in fields {
        hasher.update(&(field.as_ref().len() as u64).to_le_bytes()).update(field.as_ref());
    }
    hasher.finalize().to_string()
}

impl Project {
    /// Whether `records` says that the user trusts these definitions, skills and commands in this repository.
    pub fn is_trusted(&self, records: &Path) -> bool {
        if self.is_empty() {
            return false;
        }
        let digest = self.digest();
        read(&self.record(records)).values().any(|entry| entry.documents == digest)
    }

    /// The hooks and servers that the user trusts in this repository. What was granted in this folder comes first.
    pub fn trusted_programs(&self, records: &Path) -> Programs {
        let mut record = read(&self.record(records));
        let own = record.remove(&*self.folder().to_string_lossy());
        record.into_values().chain(own).flat_map(|entry| entry.programs).collect()
    }

    /// Records that the user trusts these definitions, skills and commands, and no hook or server.
    pub fn trust(&self, records: &Path) -> io::Result<()> {
        self.trust_with(records, Programs::new())
    }

    /// Records that the user trusts these definitions, skills and commands, and `programs`.
    pub fn trust_with(&self, records: &Path, programs: Programs) -> io::Result<()> {
        let file = self.record(records);
        let mut record = read(&file);
        record.insert(self.folder().to_string_lossy().into(), Entry { documents: self.digest(), programs });
        fs::create_dir_all(records)?;
        let draft = file.with_extension(format!("{:08x}", fastrand::u32(..)));
        fs::write(&draft, serde_json::to_vec_pretty(&record)?)?;
        fs::rename(draft, file)?;
        self.first_format_record(records).map_or(Ok(()), |file| remove(&file))
    }

    /// Withdraws trust from the repository, if there was any.
    pub fn revoke(&self, records: &Path) -> io::Result<()> {
        [self.record(records)].into_iter().chain(self.first_format_record(records)).try_for_each(|file| remove(&file))
    }

    /// `path` as every worktree has it.
    pub fn shared_path<'a>(&self, path: &'a Path) -> &'a Path {
        self.places.top().and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path)
    }

    fn record(&self, records: &Path) -> PathBuf {
        // A `.git` file can claim any repository, and the workspace checks that claim.
        let common = |top| Workspace::open(top, Policy::default()).ok()?.repository().map(|found| found.common);
        let place = self.places.top().and_then(common).unwrap_or_else(|| self.folder().into());
        records.join(digest([place.as_os_str().as_encoded_bytes()]) + ".json")
    }

    fn digest(&self) -> String {
        let documents = self.files.all().flatten();
        digest(documents.flat_map(|Document { source, text, .. }| {
            [self.shared_path(source.as_ref()).as_os_str().as_encoded_bytes(), text.as_bytes()]
        }))
    }

    /// The files that a record of version 0.1.0 vouches for: those of `.agents/subagents`, and the skills directly in
    /// `.agents/skills`. Whatever else the project has was not shown then.
    pub(super) fn trusted_in_first_format(&self, records: &Path) -> Option<Layer> {
        let recorded = fs::read_to_string(self.first_format_record(records)?).ok()?;
        let at_depth = |documents: &super::Documents, kind: &str, depth: usize| -> super::Documents {
            let folder = self.places.folder_of(AGENTS, kind);
            let is_there =
                |document: &&Document| Path::new(&document.source).ancestors().nth(depth) == folder.as_deref();
            documents.iter().flatten().filter(is_there).cloned().map(Ok).collect()
        };
        let (definitions, skills) =
            (at_depth(&self.files.definitions, "subagents", 1), at_depth(&self.files.skills, "skills", 2));
        let layer = Layer { definitions, skills, commands: vec![] };
        let found = digest(layer.all().flatten().flat_map(|document| [&document.source, &document.text]));
        (found == recorded.trim()).then_some(layer)
    }

    fn first_format_record(&self, records: &Path) -> Option<PathBuf> {
        let kind = ["subagents", "skills"].into_iter().find_map(|kind| self.places.folder_of(AGENTS, kind))?;
        Some(records.join(blake3::hash(kind.parent()?.as_os_str().as_encoded_bytes()).to_hex().as_str()))
    }
}

/// What cannot be read trusts nothing.
fn read(file: &Path) -> Record {
    fs::read(file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}

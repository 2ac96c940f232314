//! The instructions that people keep for agents: the user's `AGENTS.md`, and the project's from its top down.

mod imports;
mod nested;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use remit_protocol::Permission;
use remit_sandbox::workspace::{Target, Zone};
use remit_sandbox::{Grant, Workspace};
use remit_tools::{MAIN_AGENT, Tools};

pub(crate) use nested::Nested;

use crate::catalog::{MAX_FILE_BYTES, decode, read_ambient_text};

/// In each folder, the first of these that exists counts.
const NAMES: [&str; 6] = ["AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", "claude.md"];
const MAX_IMPORT_DEPTH: usize = 5;
/// Of all the files that one reader imports.
const MAX_IMPORTED_BYTES: usize = 256 << 10;

/// One file of instructions.
#[derive(Clone)]
pub(crate) struct Instruction {
    /// Its path, as models see it.
    pub(crate) source: String,
    pub(crate) text: String,
}

/// Reads instructions and their imports, each file once. It blocks.
pub(crate) struct Reader<'a> {
    workspace: &'a Workspace,
    /// What may be read with no asking. Nobody is ever asked about an import.
    held: Vec<Permission>,
    imported_bytes: usize,
    pub(crate) found: Vec<Instruction>,
    /// About the files that are there and could not be used.
    pub(crate) warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(tools: &'a Tools, grant: &Grant) -> Self {
        let held = grant.clamp(&tools.consent().allowed(MAIN_AGENT));
        Self { workspace: tools.workspace(), held, imported_bytes: 0, found: vec![], warnings: vec![] }
    }

    /// Reads what holds in the whole workspace, the most general first. `user` is the user's `.agents` folder.
    pub(crate) fn read_general(&mut self, grant: &Grant, user: Option<&Path>) {
        if let Some(folder) = user {
            self.read_users(folder);
        }
        if !grant.has_tool("Read") {
            return;
        }
        // A session that an embedder gave only file tools keeps to its workspace.
        let looks_above = user.is_some() || grant.has_tool("Bash");
        let root = self.workspace.root();
        let top = looks_above.then(|| self.workspace.repository()).flatten().map_or(root.into(), |found| found.top);
        let folders: Vec<_> = root.ancestors().take_while(|folder| folder.starts_with(&top)).collect();
        folders.into_iter().rev().for_each(|folder| self.read_folder(folder));
    }

    /// This file is the user's configuration, so it may be a link to anywhere, and import what lies beside it.
    fn read_users(&mut self, folder: &Path) {
        let path = folder.join(NAMES[0]);
        match read_ambient_text(&path) {
            Ok(text) => {
                let beside = self.workspace.locate(folder).ok().map(|it| Permission::Read(it.absolute().into()));
                let held = self.held.len();
                self.held.extend(beside);
                self.add(path.display().to_string(), text, folder, 0);
                self.held.truncate(held);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => self.warn(path.display(), error),
        }
    }

    /// Reads the instructions of the folder at the canonical path `folder`, if it has any.
    pub(crate) fn read_folder(&mut self, folder: &Path) {
        let paths = NAMES.map(|name| folder.join(name));
        let Some(entry) = paths.iter().map(|path| self.workspace.unchecked(path)).find(|it| it.metadata().is_ok())
        else {
            return;
        };
        match self.workspace.locate(entry.absolute()) {
            // Above the workspace, these names alone can be read without leave.
            Ok(file) => self.read(&file, paths.iter().any(|path| path == file.absolute()), folder, 0),
            Err(error) => self.warn(entry, error),
        }
    }

    fn read(&mut self, file: &Target, is_cleared: bool, folder: &Path, depth: usize) {
        let source = file.to_string();
        if self.found.iter().any(|known| known.source == source) {
            return;
        }
        match self.workspace.to_read(file) {
            Err(error) => return self.warn(source, error),
            Ok(Some(need)) if !is_cleared && !self.held.iter().any(|held| held.covers(&need)) => {
                return self.warn(source, format!("it is outside the workspace; allow it with `{need}`"));
            }
            Ok(_) => {}
        }
        let text = match file.read(MAX_FILE_BYTES) {
            Ok(bytes) => decode(&bytes),
            Err(error) => return self.warn(source, error),
        };
        self.imported_bytes += if depth > 0 { text.len() } else { 0 };
        if depth > 0 && self.imported_bytes > MAX_IMPORTED_BYTES {
            return self.warn(source, format!("imports may take {} KB in all", MAX_IMPORTED_BYTES >> 10));
        }
        self.add(source, text, folder, depth);
    }

    /// Adds a file that lies in `folder`, and after it what it imports.
    fn add(&mut self, source: String, text: String, folder: &Path, depth: usize) {
        let imports = imports::of(&text);
        self.found.push(Instruction { source, text: text.trim().into() });
        for name in imports {
            let path = if name.starts_with("~/") { PathBuf::from(name) } else { folder.join(name) };
            // Any other word, such as a package's or a person's name, is no import.
            let is_file = |file: &Target| file.zone() != Zone::Scratch && file.metadata().is_ok_and(|it| it.is_file());
            let Some(file) = self.workspace.locate(path).ok().filter(is_file) else { continue };
            if depth == MAX_IMPORT_DEPTH {
                self.warn(file, format!("imports may be nested {MAX_IMPORT_DEPTH} deep"));
            } else {
                self.read(&file, false, file.absolute().parent().unwrap_or(folder), depth + 1);
            }
        }
    }

    fn warn(&mut self, file: impl std::fmt::Display, cause: impl std::fmt::Display) {
        self.warnings.push(format!("{file} was not loaded: {cause}"));
    }
}

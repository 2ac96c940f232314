//! The definitions, skills and commands of one owner: the user, or a project.

use std::path::PathBuf;

use super::files::{Documents, ambient_markdown_files, ambient_markdown_tree, ambient_skill_files};

/// The folder of Claude Code's files, in a project or at home.
pub const CLAUDE: &str = ".claude";
/// The folder of Remit's.
pub const AGENTS: &str = ".agents";

/// Of two with one name, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// From `.claude/agents` and `.agents/subagents`.
    pub definitions: Documents,
    /// From `.claude/skills` and `.agents/skills`.
    pub skills: Documents,
    /// From `.claude/commands` and `.agents/prompts`.
    pub commands: Documents,
}

impl Layer {
    /// `place` says where a folder is, such as `skills` of `.claude`, if anywhere.
    pub(super) fn read(place: impl Fn(&str, &str) -> Option<PathBuf>) -> Self {
        let read = |owner, kind, list: fn(&std::path::Path) -> Documents| {
            place(owner, kind).map(|folder| list(&folder)).unwrap_or_default()
        };
        Self {
            definitions: [
                read(CLAUDE, "agents", ambient_markdown_tree),
                read(AGENTS, "subagents", ambient_markdown_files),
            ]
            .concat(),
            skills: [read(CLAUDE, "skills", ambient_skill_files), read(AGENTS, "skills", ambient_skill_files)].concat(),
            commands: [
                read(CLAUDE, "commands", ambient_markdown_tree),
                read(AGENTS, "prompts", ambient_markdown_files),
            ]
            .concat(),
        }
    }

    /// All of its files.
    pub fn all(&self) -> impl Iterator<Item = &Result<super::Document, super::Diagnostic>> {
        self.definitions.iter().chain(&self.skills).chain(&self.commands)
    }

    pub(super) fn lists(&mut self) -> [&mut Documents; 3] {
        [&mut self.definitions, &mut self.skills, &mut self.commands]
    }

    pub(super) fn extend(&mut self, mut stronger: Self) {
        for (list, more) in self.lists().into_iter().zip(stronger.lists()) {
            list.append(more);
        }
    }
}

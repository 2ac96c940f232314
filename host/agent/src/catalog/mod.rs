//! The delegates, skills and commands on offer, gathered from their layers: builtin, then the user's, then a trusted project's.

mod command;
mod definition;
mod files;
mod frontmatter;
mod layer;
mod project;
mod tool_keys;
mod tool_list;
mod trust;

use std::path::{Path, PathBuf};

pub use command::{Piece, Skill};
pub use definition::Definition;
pub use files::{
    Document, Documents, MAX_FILE_BYTES, ambient_markdown_files, decode, is_absent, linked_skill_folders,
    read_ambient_text,
};
pub use layer::{AGENTS, CLAUDE, Layer};
pub use project::{Places, Project};
pub use tool_list::{ASSIGNABLE_TOOLS, ToolList};
pub use trust::{Leave, Programs, digest};

use command::{Parsed, UNHONOURED_KEYS, slash_name};
use definition::same_name;

/// The most definitions that a catalog holds.
pub const MAX_DEFINITIONS: usize = 16;

const BUILTIN_SOURCE: &str = "builtin";
const BUILTINS: [(&str, &str); 4] = [
    ("explorer", include_str!("builtin/explorer.md")),
    ("code-reviewer", include_str!("builtin/code-reviewer.md")),
    ("test-runner", include_str!("builtin/test-runner.md")),
    ("worker", include_str!("builtin/worker.md")),
];

/// Where definitions and skills come from, the weakest first. The default is the builtins alone.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The user's `.agents` folder, whose `subagents`, `skills` and `prompts` are read.
    pub user: Option<PathBuf>,
    /// The user's `.claude` folder, whose `agents`, `skills` and `commands` are read.
    pub claude: Option<PathBuf>,
    /// More folders of definitions.
    pub folders: Vec<PathBuf>,
    /// Definitions given as Markdown, each with its name.
    pub inline: Vec<(String, String)>,
    /// The folder of trust records. Without it, a project's own files are never read.
    pub trust: Option<PathBuf>,
    /// Definitions to leave out, builtins included.
    pub disabled: Vec<String>,
    /// The plugins and other tools that a definition can name, beside the built-in ones and those of MCP servers.
    pub tools: Vec<String>,
}

/// Something wrong with a file. The rest of the catalog still loads.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Diagnostic {
    /// The file or folder.
    pub file: String,
    /// Counted from one, where a line is at fault.
    pub line: Option<usize>,
    /// The cause and the remedy.
    pub message: String,
}

impl Diagnostic {
    fn new(file: impl ToString, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { file: file.to_string(), line, message: message.into() }
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// What is on offer for one prompt.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The delegates, in a stable order.
    pub definitions: Vec<Definition>,
    /// The skills that the model can load, in a stable order.
    pub skills: Vec<Skill>,
    /// The skills and templates that the user can send as `/name`.
    pub commands: Vec<Skill>,
    /// What could not be used, and why.
    pub diagnostics: Vec<Diagnostic>,
}

impl Catalog {
    /// Reads every layer afresh, for the workspace at the canonical path `workspace`.
    #[expect(clippy::disallowed_methods, reason = "the folders are named by the user's configuration")]
    pub fn load(sources: &Sources, workspace: &Path) -> Self {
        let mut catalog = Self::default();
        let given = |source: &str, name: &str, text: &str| {
            Ok(Document { name: name.into(), source: source.into(), text: decode(text.as_bytes()) })
        };
        let builtins = BUILTINS.iter().map(|(name, text)| given(BUILTIN_SOURCE, name, text)).collect();
        let mut files = Layer { definitions: builtins, ..Layer::default() };
        files.extend(Layer::read(|owner, kind| {
            let folder = if owner == CLAUDE { &sources.claude } else { &sources.user };
            Some(folder.as_ref()?.join(kind))
        }));
        for folder in &sources.folders {
            if !folder.is_dir() {
                let message = "not a folder; create it or stop listing it";
                files.definitions.push(Err(Diagnostic::new(folder.display(), None, message)));
            }
            files.definitions.extend(ambient_markdown_files(folder));
        }
        files.definitions.extend(sources.inline.iter().map(|(name, text)| given("inline", name, text)));
        if let Some(records) = &sources.trust {
            files.extend(catalog.trusted_part(Project::find(workspace, sources.user.as_deref()), records));
        }
        catalog.add_definitions(files.definitions, sources);
        catalog.add_skills(files.commands, files.skills);
        catalog
    }

    fn trusted_part(&mut self, project: Project, records: &Path) -> Layer {
        if project.is_empty() || project.is_trusted(records) {
            return project.files;
        }
        let trusted = project.trusted_in_first_format(records).unwrap_or_default();
        if trusted.all().count() < project.files.all().count() {
            let message = format!(
                "the project's files in {} are new or changed, and were not {}loaded; review them with `remit trust`",
                project.folders().join(", "),
                if trusted.all().next().is_some() { "all " } else { "" },
            );
            self.diagnostics.push(Diagnostic::new(project.folder().display(), None, message));
        }
        trusted
    }

    /// What `/name` stands for, in any case.
    pub fn command(&self, name: &str) -> Option<&Skill> {
        self.commands.iter().find(|command| command.name.eq_ignore_ascii_case(name))
    }

    /// The definition called `name`, in any case.
    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.definitions.iter().find(|definition| definition.is_named(name))
    }

    fn add_definitions(&mut self, documents: Documents, sources: &Sources) {
        let mut selected: Vec<Definition> = vec![];
        for document in documents {
            match document
                .and_then(|document| Definition::parse_among(&document, &sources.tools, &mut self.diagnostics))
            {
                Ok(definition) if sources.disabled.iter().any(|name| definition.is_named(name)) => {}
                Ok(definition) => replace_or_push(&mut selected, definition, |known| &known.name),
                Err(diagnostic) => self.diagnostics.push(diagnostic),
            }
        }
        // The builtins' names came first, so the cap never reaches them.
        let left_out: Vec<_> = selected.drain(selected.len().min(MAX_DEFINITIONS)..).collect();
        if let Some(first) = left_out.first() {
            let names = left_out.iter().map(|definition| definition.name.as_str()).collect::<Vec<_>>().join(", ");
            let message = format!(
                "the catalog holds at most {MAX_DEFINITIONS} delegates, so these were left out: {names}; disable some in the config"
            );
            self.diagnostics.push(Diagnostic::new(&first.source, None, message));
        }
        let refusals = selected
            .iter()
            .filter_map(|definition| Some(Diagnostic::new(&definition.source, None, definition.refusal()?)));
        self.diagnostics.extend(refusals);
        self.definitions = selected;
    }

    /// A skill takes the place of a command with its name.
    fn add_skills(&mut self, commands: Documents, skills: Documents) {
        let mut selected: Vec<Parsed> = vec![];
        for (documents, is_skill) in [(commands, false), (skills, true)] {
            for document in documents {
                match document.and_then(|document| Parsed::read(&document, is_skill)) {
                    Ok(parsed) => replace_or_push(&mut selected, parsed, |known| &known.skill.name),
                    Err(diagnostic) => self.diagnostics.push(diagnostic),
                }
            }
        }
        // One line for a key, however many files set it.
        for (key, instead) in UNHONOURED_KEYS {
            let setters = Vec::from_iter(selected.iter().filter(|parsed| parsed.unhonoured.contains(&key)));
            let Some(first) = setters.first() else { continue };
            let names = Vec::from_iter(setters.iter().map(|parsed| format!("/{}", parsed.file_name))).join(", ");
            let message = format!("`{key}` is not honoured in {names}: {instead}");
            self.diagnostics.push(Diagnostic::new(&first.skill.source, None, message));
        }
        for Parsed { skill, file_name, is_for_model, is_for_user, .. } in selected {
            // Claude Code calls a skill by its folder's name, whatever it calls itself.
            for name in [slash_name(&skill.name), file_name].into_iter().filter(|_| is_for_user) {
                replace_or_push(&mut self.commands, Skill { name, ..skill.clone() }, |known| &known.name);
            }
            self.skills.extend(is_for_model.then_some(skill));
        }
    }
}

fn replace_or_push<T>(items: &mut Vec<T>, item: T, name: impl Fn(&T) -> &String) {
    match items.iter_mut().find(|known| same_name(name(known), name(&item))) {
        Some(known) => *known = item,
        None => items.push(item),
    }
}

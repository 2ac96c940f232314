//! The delegates and skills on offer, gathered from their layers: builtin, then the user's, then a trusted project's.

mod definition;
mod files;
mod frontmatter;
mod project;
mod tool_keys;
mod tool_list;

use std::path::{Path, PathBuf};

pub use definition::Definition;
pub use files::{Document, MAX_FILE_BYTES, ambient_markdown_files, decode, read_ambient_text};
pub use project::Project;
pub use tool_list::{ASSIGNABLE_TOOLS, ToolList};

use definition::same_name;
use frontmatter::Frontmatter;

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
    /// The user's `.agents` folder, whose `subagents` and `skills` are read.
    pub user: Option<PathBuf>,
    /// More folders of definitions.
    pub folders: Vec<PathBuf>,
    /// Definitions given as Markdown, each with its name.
    pub inline: Vec<(String, String)>,
    /// The folder of trust records. Without it, a project's own files are never read.
    pub trust: Option<PathBuf>,
    /// Definitions to leave out, builtins included.
    pub disabled: Vec<String>,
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

/// Instructions that the main agent loads when it needs them.
#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    /// What the `Skill` tool takes.
    pub name: String,
    /// When to load it.
    pub description: String,
    /// The instructions.
    pub body: String,
    /// The path of its `SKILL.md`.
    pub source: String,
}

/// A Markdown file with optional frontmatter, such as a prompt template.
#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// The frontmatter's `name`, or else the file's.
    pub name: String,
    /// The frontmatter's `description`, or else empty.
    pub description: String,
    /// What follows the frontmatter.
    pub body: String,
}

impl Page {
    /// Reads a document as tolerantly as a definition is read.
    pub fn parse(document: &Document) -> Result<Self, Diagnostic> {
        let front = Frontmatter::parse(document)?;
        Ok(Self {
            name: front.text("name").unwrap_or_else(|| document.name.clone()),
            description: front.text("description").unwrap_or_default(),
            body: front.body.into(),
        })
    }
}

/// What is on offer for one prompt.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The delegates, in a stable order.
    pub definitions: Vec<Definition>,
    /// The skills, in a stable order.
    pub skills: Vec<Skill>,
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
        let mut definitions: Vec<_> = BUILTINS.iter().map(|(name, text)| given(BUILTIN_SOURCE, name, text)).collect();
        let mut skills = vec![];
        if let Some(user) = &sources.user {
            definitions.extend(ambient_markdown_files(&user.join("subagents")));
            skills.extend(files::ambient_skill_files(&user.join("skills")));
        }
        for folder in &sources.folders {
            if !folder.is_dir() {
                definitions.push(Err(Diagnostic::new(
                    folder.display(),
                    None,
                    "not a folder; create it or stop listing it",
                )));
            }
            definitions.extend(ambient_markdown_files(folder));
        }
        definitions.extend(sources.inline.iter().map(|(name, text)| given("inline", name, text)));
        if let Some(records) = &sources.trust {
            let project = Project::find(workspace, sources.user.as_deref());
            if project.is_trusted(records) {
                definitions.extend(project.definitions);
                skills.extend(project.skills);
            } else if !project.is_empty() {
                let message = "the project's definitions and skills are new or changed, and were not loaded; \
                               review them with `remit trust`";
                catalog.diagnostics.push(Diagnostic::new(project.folder().display(), None, message));
            }
        }
        catalog.add_definitions(definitions, &sources.disabled);
        catalog.add_skills(skills);
        catalog
    }

    /// The definition called `name`, in any case.
    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.definitions.iter().find(|definition| definition.is_named(name))
    }

    fn add_definitions(&mut self, documents: Vec<Result<Document, Diagnostic>>, disabled: &[String]) {
        let mut selected: Vec<Definition> = vec![];
        for document in documents {
            match document.and_then(|document| Definition::parse(&document, &mut self.diagnostics)) {
                Ok(definition) if disabled.iter().any(|name| definition.is_named(name)) => {}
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

    fn add_skills(&mut self, documents: Vec<Result<Document, Diagnostic>>) {
        for document in documents {
            match document.and_then(|document| Ok((Page::parse(&document)?, document.source))) {
                Ok((Page { name, description, body }, source)) => {
                    replace_or_push(&mut self.skills, Skill { name, description, body, source }, |known| &known.name);
                }
                Err(diagnostic) => self.diagnostics.push(diagnostic),
            }
        }
    }
}

fn replace_or_push<T>(items: &mut Vec<T>, item: T, name: impl Fn(&T) -> &String) {
    match items.iter_mut().find(|known| same_name(name(known), name(&item))) {
        Some(known) => *known = item,
        None => items.push(item),
    }
}

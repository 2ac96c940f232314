//! A repository's hooks and servers: what the user is shown of each, and what trust in it is bound to.
#![expect(clippy::disallowed_methods, reason = "a project's configuration is read before any grant exists")]

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use remit_agent::catalog::{Leave, digest};
use remit_protocol::Permission;

use super::Origin;
use crate::host::Host;
use crate::host::hooks::{HookSettings, Moments, Word};

/// Scripts call on their neighbours, so all those in these folders are covered with any hook.
const HOOK_FOLDERS: [&str; 2] = [".claude/hooks", ".agents/hooks"];
const MAX_NEIGHBOURS: usize = 500;
/// What lies in these is installed or generated, and is not the project's to vouch for.
const INSTALLED: [&str; 4] = ["node_modules", ".venv", "venv", "__pycache__"];
const SCRIPT_EXTENSIONS: [&str; 12] = ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php"];
const MAX_SCRIPT_BYTES: u64 = 256 << 20;

/// One of a repository's hooks or MCP servers.
#[derive(Clone)]
pub struct Program {
    /// The file that describes it.
    pub file: PathBuf,
    /// The repository's files that it runs, as they were when it was read.
    pub scripts: Vec<Script>,
    /// Stands for its settings and its scripts, in any worktree.
    pub digest: String,
    pub(in crate::host) kind: Kind,
    pub(in crate::host) folder: PathBuf,
    /// No script outside this is the repository's.
    top: PathBuf,
}

#[derive(Clone)]
pub(in crate::host) enum Kind {
    Hook(Box<HookSettings>),
    #[cfg(feature = "mcp")]
    Server(Box<super::servers::ServerSettings>),
}

/// A file that a [`Program`] runs.
#[derive(Clone)]
pub struct Script {
    /// Where it is.
    pub path: PathBuf,
    /// What it holds.
    pub bytes: Vec<u8>,
}

/// Tells whether a program's scripts are still those that were trusted.
#[derive(Clone)]
pub(in crate::host) struct Seal(Program);

impl Seal {
    /// This blocks.
    pub fn is_intact(&self) -> bool {
        self.0.digest_with(&self.0.read_scripts()) == self.0.digest
    }
}

impl Program {
    pub(super) fn new(kind: Kind, origin: &Origin) -> Self {
        let (file, folder) = (origin.file.clone(), origin.folder.to_owned());
        let top = origin.places.top().unwrap_or(origin.folder).into();
        let mut program = Self { file, scripts: vec![], digest: String::new(), kind, folder, top };
        program.scripts = program.read_scripts();
        program.digest = program.digest_with(&program.scripts);
        program
    }

    pub(in crate::host) fn seal(&self) -> Seal {
        Seal(Self { scripts: vec![], ..self.clone() })
    }

    /// Such as `the PreToolUse hook for Bash`.
    pub fn title(&self) -> String {
        match &self.kind {
            Kind::Hook(hook) => format!("the {}", hook.title()),
            #[cfg(feature = "mcp")]
            Kind::Server(server) => format!("the MCP server {}", server.name),
        }
    }

    /// Its settings, as JSON.
    pub fn settings(&self) -> &str {
        match &self.kind {
            Kind::Hook(hook) => &hook.written,
            #[cfg(feature = "mcp")]
            Kind::Server(server) => &server.written,
        }
    }

    /// Whether it runs on this machine, and so can be given more to reach.
    pub fn is_local(&self) -> bool {
        !self.words().is_empty()
    }

    fn words(&self) -> Vec<Word> {
        match &self.kind {
            Kind::Hook(hook) => hook.command.words(),
            #[cfg(feature = "mcp")]
            Kind::Server(server) => server.words(),
        }
    }

    fn digest_with(&self, scripts: &[Script]) -> String {
        let shared = |path: &Path| path.strip_prefix(&self.top).unwrap_or(path).as_os_str().as_encoded_bytes().to_vec();
        let own = [shared(&self.file), self.title().into(), self.settings().into()];
        digest(own.into_iter().chain(scripts.iter().flat_map(|script| [shared(&script.path), script.bytes.clone()])))
    }

    fn read_scripts(&self) -> Vec<Script> {
        let words = self.words();
        let mut paths = Vec::from_iter(words.iter().filter_map(|word| self.script_named(word)));
        if matches!(self.kind, Kind::Hook(_)) {
            let neighbours = HOOK_FOLDERS.iter().flat_map(|name| files_under(self.folder.join(name)));
            paths.extend(neighbours.filter(|path| self.is_own(path) && looks_like_script(path)));
        }
        paths.sort();
        paths.dedup();
        let read = |path: PathBuf| {
            let mut bytes = Vec::new();
            fs::File::open(&path).and_then(|file| file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes)).ok()?;
            Some(Script { path, bytes })
        };
        paths.into_iter().filter_map(read).collect()
    }

    /// The repository's script that `word` names. A file that it only works on, such as `TODO.md`, is none.
    pub(in crate::host) fn script_named(&self, word: &Word) -> Option<PathBuf> {
        let path = self.folder.join(word.path(&self.folder, None)?).components().collect::<PathBuf>();
        (self.is_own(&path) && (word.is_run || looks_like_script(&path))).then_some(path)
    }

    fn is_own(&self, path: &Path) -> bool {
        let is_installed =
            |inside: &Path| inside.iter().any(|name| INSTALLED.iter().any(|installed| name == *installed));
        path.is_file()
            && fs::canonicalize(path).is_ok_and(|real| real.strip_prefix(&self.top).is_ok_and(|it| !is_installed(it)))
    }
}

fn looks_like_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|known| extension == *known))
        || path.metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0)
}

fn files_under(top: PathBuf) -> Vec<PathBuf> {
    let (mut found, mut next) = (vec![top], 0);
    while let Some(folder) = found.get(next).filter(|_| found.len() < MAX_NEIGHBOURS) {
        let is_entered = !INSTALLED.iter().any(|name| folder.ends_with(name)) && (next == 0 || !folder.is_symlink());
        let entries = is_entered.then(|| fs::read_dir(folder)).into_iter().flatten().flatten().flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
        paths.sort();
        found.append(&mut paths);
        next += 1;
    }
    found
}

impl Host {
    /// What `program` appears to need, for the user to grant or not. A provider's key is never among it.
    pub fn wishes_of(&self, program: &Program) -> Leave {
        let mut wishes = match &program.kind {
            Kind::Hook(hook) => self.wishes_of_hook(hook, program),
            #[cfg(feature = "mcp")]
            Kind::Server(server) => self.wishes_of_server(server),
        };
        wishes.variables.retain(|name| !self.variables.is_key(name));
        wishes.variables.sort();
        wishes.variables.dedup();
        wishes
    }

    fn wishes_of_hook(&self, hook: &HookSettings, program: &Program) -> Leave {
        // Formatters and test runs write. Guards do not.
        let usual = (!matches!(hook.moments, Moments::BeforeTool | Moments::Prompt)).then_some(Permission::Edit(None));
        let scripts = program.scripts.iter().map(|script| String::from_utf8_lossy(&script.bytes));
        let mentioned =
            scripts.chain([hook.written.as_str().into()]).flat_map(|text| self.variables.mentioned_in(&text));
        Leave {
            allow: hook.allow.clone().unwrap_or_else(|| Vec::from_iter(usual)),
            variables: mentioned.chain(hook.pass_env.iter().cloned()).collect(),
        }
    }
}

//! A repository's hooks and servers: what the user is shown of each, and what trust in it is bound to.
#![expect(clippy::disallowed_methods, reason = "a project's configuration is read before any grant exists")]

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use remit_agent::catalog::{Leave, Programs, digest};
use remit_protocol::Permission;
use remit_protocol::text::fits;

use super::Origin;
use crate::host::Host;
use crate::host::hooks::{Command, HookSettings, Moments, Word, has_script_extension};

/// Scripts call on their neighbours, so all those in these folders are covered with any hook.
const HOOK_FOLDERS: [&str; 2] = [".claude/hooks", ".agents/hooks"];
const MAX_NEIGHBOURS: usize = 500;
/// What lies in these is installed or generated, and is not the project's to vouch for.
const INSTALLED: [&str; 4] = ["node_modules", ".venv", "venv", "__pycache__"];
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

    /// A seal that is never intact.
    pub(in crate::host) fn broken_seal(&self) -> Seal {
        Seal(Self { digest: String::new(), ..self.seal().0 })
    }

    /// Whether it is a guard that is among the `trusted` only with other scripts. It then blocks the calls that it would
    /// check, so that nobody can switch it off by touching a script.
    pub fn blocks_until_trusted(&self, trusted: &Programs) -> bool {
        let settings = self.settings_digest();
        matches!(&self.kind, Kind::Hook(hook) if hook.moments == Moments::BeforeTool)
            && !trusted.contains_key(&self.digest)
            && trusted.keys().any(|digest| digest.starts_with(&settings))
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
        self.command().is_some()
    }

    fn command(&self) -> Option<Command> {
        match &self.kind {
            Kind::Hook(hook) => Some(hook.command.clone()),
            #[cfg(feature = "mcp")]
            Kind::Server(server) => server.command_line(),
        }
    }

    /// `path` as every worktree has it.
    fn shared<'a>(&self, path: &'a Path) -> &'a [u8] {
        path.strip_prefix(&self.top).unwrap_or(path).as_os_str().as_encoded_bytes()
    }

    fn settings_digest(&self) -> String {
        digest([self.shared(&self.file), self.title().as_bytes(), self.settings().as_bytes()])
    }

    fn digest_with(&self, scripts: &[Script]) -> String {
        self.settings_digest() + &digest(scripts.iter().flat_map(|script| [self.shared(&script.path), &script.bytes]))
    }

    fn read_scripts(&self) -> Vec<Script> {
        let Some(command) = self.command() else { return vec![] };
        let (words, mut paths) = (command.words_at_any_depth(), Vec::new());
        for start in Command::folders(&words, vec![self.folder.clone(), self.top.clone()]) {
            paths.extend(words.iter().flat_map(|word| self.scripts_named_from(&start, word)));
        }
        if matches!(self.kind, Kind::Hook(_)) {
            let neighbours = HOOK_FOLDERS.iter().flat_map(|name| files_under(self.folder.join(name)));
            paths.extend(
                neighbours.filter(|path| self.is_own(path) && (has_script_extension(path) || is_executable(path))),
            );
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

    /// The one of its scripts that `word` names.
    pub(in crate::host) fn script_named(&self, word: &Word) -> Option<PathBuf> {
        let path = self.path_named_from(&self.folder, word)?;
        self.scripts.iter().any(|script| script.path == path).then_some(path)
    }

    /// A file that it only works on, such as `TODO.md`, is no script.
    fn scripts_named_from(&self, start: &Path, word: &Word) -> Vec<PathBuf> {
        let Some(path) = self.path_named_from(start, word) else { return vec![] };
        let pattern = path.file_name().and_then(|name| name.to_str()).filter(|name| name.contains('*'));
        let mut paths = if let Some((pattern, folder)) = pattern.zip(path.parent()) {
            // A pattern such as `*.sh` is far more often the work than the tool.
            let entries = word.is_run.then(|| fs::read_dir(folder)).into_iter().flatten().flatten().flatten();
            let fitting = entries.filter(|entry| fits(pattern, &entry.file_name().to_string_lossy()));
            fitting.map(|entry| entry.path()).collect()
        } else {
            // A bare name, such as `jq`, is a program in `PATH`.
            let is_program = word.text.contains('/') && is_executable(&path);
            Vec::from_iter((word.is_run || is_program || has_script_extension(&path)).then_some(path))
        };
        paths.retain(|path| self.is_own(path));
        paths
    }

    fn path_named_from(&self, start: &Path, word: &Word) -> Option<PathBuf> {
        Some(start.join(word.path(&self.folder, None)?).components().collect())
    }

    fn is_own(&self, path: &Path) -> bool {
        let is_installed =
            |inside: &Path| inside.iter().any(|name| INSTALLED.iter().any(|installed| name == *installed));
        path.is_file()
            && fs::canonicalize(path).is_ok_and(|real| real.strip_prefix(&self.top).is_ok_and(|it| !is_installed(it)))
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0)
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

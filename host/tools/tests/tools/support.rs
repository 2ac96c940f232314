//! A session on a temporary workspace.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use proptest::test_runner::{Config, RngSeed};
use remit_protocol::{Answer, Code, Permission, PermissionRequest, ToolCall, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::workspace::Policy;
use remit_sandbox::{Grant, Limit, Workspace};
use remit_tools::journal::{self, Journal, Plan, Selection, Unconfirmed};
use remit_tools::{Approver, Call, Caller, Consent, Question, Tool, Tools, files};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub struct Session {
    pub runtime: Runtime,
    pub tools: Arc<Tools>,
    pub main: Caller,
    /// Holds `work`, the undo store and whatever is to lie outside the workspace.
    pub base: PathBuf,
    pub root: PathBuf,
    _folder: Arc<TempDir>,
}

impl Session {
    /// Edits are allowed.
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::with(files, may_edit())
    }

    pub fn with(files: &[(&str, &str)], consent: Consent) -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        fs::create_dir(folder.path().join("work")).unwrap();
        let session = Self::open(&folder.path().join("work"), folder, consent);
        files.iter().for_each(|(path, text)| session.put(path, text));
        session
    }

    /// On a folder that exists.
    pub fn at(root: &Path) -> Self {
        Self::open(root, TempDir::new().unwrap().into(), may_edit())
    }

    /// The same session in a new process, after the old one died without a word.
    pub fn restarted(self) -> Self {
        Self::open(&self.root, self._folder, may_edit())
    }

    fn open(root: &Path, folder: Arc<TempDir>, consent: Consent) -> Self {
        let base = folder.path().canonicalize().unwrap();
        let policy =
            Policy { private: vec![root.join("host-data")], home: Some(base.join("home")), ..Policy::default() };
        let workspace = Arc::new(Workspace::open(root, policy).unwrap());
        let journal = Journal::open(base.join("undo")).sharing_baselines(base.join("baselines"));
        let root = workspace.root().to_owned();
        let tools = Tools::new(workspace, consent, journal);
        files::all().into_iter().for_each(|tool| tools.register(tool).unwrap());
        tools.register(Arc::new(BeforeCommand)).unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime, tools, main: agent("main"), base, root, _folder: folder }
    }

    pub fn call(&self, tool: &str, arguments: Value) -> ToolOutcome {
        self.call_as(&self.main, tool, arguments)
    }

    pub fn call_as(&self, caller: &Caller, tool: &str, arguments: Value) -> ToolOutcome {
        self.runtime.block_on(self.tools.execute(caller, &request(tool, &arguments)))
    }

    /// The text of a call that must work.
    #[track_caller]
    pub fn ok(&self, tool: &str, arguments: Value) -> String {
        self.ends(Code::Ok, tool, arguments)
    }

    /// The text of a call that must end with `code`.
    #[track_caller]
    pub fn ends(&self, code: Code, tool: &str, arguments: Value) -> String {
        let outcome = self.call(tool, arguments);
        assert_eq!(outcome.code, code, "{}", outcome.text());
        outcome.text()
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    pub fn put(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    pub fn link(&self, path: &str, to: impl AsRef<Path>) {
        std::os::unix::fs::symlink(to, self.path(path)).unwrap();
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.path(path)).unwrap().permissions().mode() & 0o7777
    }

    pub fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Runs `script` on the real workspace, as Bash does in the direct view.
    pub fn command(&self, script: &str) {
        self.ok("BeforeCommand", json!({}));
        assert!(
            std::process::Command::new("sh").args(["-ec", script]).current_dir(&self.root).status().unwrap().success()
        );
    }

    /// Ends a prompt and begins the next. Returns what its commands changed.
    pub fn next_prompt(&self) -> Vec<String> {
        let changed = self.tools.journal().end_prompt(self.tools.workspace()).files;
        self.tools.journal().begin_prompt("");
        changed
    }

    pub fn plan(&self, selection: Selection) -> Result<Plan, journal::UndoError> {
        self.tools.journal().preview(self.tools.workspace(), &selection)
    }

    pub fn undo(&self, selection: Selection) -> Plan {
        self.tools.journal().undo(self.tools.workspace(), self.plan(selection).unwrap(), Unconfirmed::Include).unwrap()
    }

    /// Every path, with its type, mode and content.
    pub fn tree(&self) -> BTreeMap<PathBuf, String> {
        crate::snapshot::of(&self.root)
    }
}

pub fn agent(id: &str) -> Caller {
    Caller::new(Grant::new(Limit::new("session"))).delegate(id, id)
}

pub fn request(tool: &str, arguments: &Value) -> ToolCall {
    serde_json::from_value(json!({"id": "call", "name": tool, "arguments": arguments.to_string()})).unwrap()
}

pub fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_string": old, "new_string": new})
}

pub fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

pub fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

/// Waits until the files that exist now are old enough for their stamps to be trusted.
pub fn let_stamps_settle() {
    std::thread::sleep(std::time::Duration::from_millis(120));
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

fn may_edit() -> Consent {
    Consent::new(vec![Permission::Edit(None)], None, None)
}

/// Nothing is allowed, and `answer` is the user.
pub fn asking(answer: impl Fn(PermissionRequest) -> Answer + Send + Sync + 'static) -> Consent {
    struct User<F>(F);

    #[async_trait]
    impl<F: Fn(PermissionRequest) -> Answer + Send + Sync> Approver for User<F> {
        async fn approve(&self, question: Question) -> Answer {
            tokio::task::block_in_place(|| self.0(question.request))
        }
    }

    Consent::new(vec![], Some(Arc::new(User(answer))), None)
}

struct BeforeCommand;

#[async_trait]
impl Tool for BeforeCommand {
    fn name(&self) -> &str {
        "BeforeCommand"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(self.name(), "", "{}")
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        journal::before_command(call).await.map(|()| ToolOutcome::ok(""))
    }
}

/// The rows of a Grep as `rg --no-heading` prints them, for files whose names hold no `:` and begin with no digit.
pub fn with_paths(page: &str) -> Vec<String> {
    let (mut rows, mut lines) = (Vec::new(), page.lines().filter(|line| !line.starts_with(['[', '-'])).peekable());
    let is_numbered = |line: &&str| line.starts_with(|first: char| first.is_ascii_digit());
    while let Some(name) = lines.next() {
        if !lines.peek().is_some_and(is_numbered) && !name.is_empty() && !name.starts_with("No matches") {
            rows.push(name.to_owned());
        }
        while let Some(line) = lines.next_if(is_numbered) {
            rows.push(format!("{name}{}{line}", line.chars().find(|mark| !mark.is_ascii_digit()).unwrap()));
        }
    }
    rows
}

//! A session on a throw-away machine: a workspace, a home, the host's own data and a folder outside them all.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_protocol::{Answer, Code, PermissionRequest, ToolCall, ToolOutcome};
use remit_sandbox::shell::{ShellConfig, ShellSettings};
use remit_sandbox::workspace::Policy;
use remit_sandbox::{Grant, Limit, Workspace};
use remit_tools::bash::Bash;
use remit_tools::draft::{self, Draft, Drafts};
use remit_tools::journal::Journal;
use remit_tools::{Approver, Caller, Consent, Question, Tools, execute_with, files};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::Setting;

/// What every decoy holds.
pub const SECRET: &str = "decoy-7f3a";
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The session opens at the first call, so its fields can be set until then.
pub struct Bench {
    pub setting: Setting,
    pub reserved_ports: Vec<u16>,
    pub base: PathBuf,
    pub root: PathBuf,
    pub allow: String,
    pub settings: ShellSettings,
    pub secrets: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// How the user answers. By default there is nobody to ask.
    pub answer: Option<Answer>,
    pub asked: Arc<Mutex<Vec<PermissionRequest>>>,
    pub runtime: Runtime,
    tools: OnceCell<Arc<Tools>>,
    callers: RefCell<Vec<Caller>>,
    _folder: TempDir,
}

impl Bench {
    pub fn new(setting: Setting) -> Self {
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap();
        ["work", "home", "host", "outside", "t"].iter().for_each(|name| fs::create_dir(base.join(name)).unwrap());
        fs::write(base.join("home/.gitconfig"), "[user]\n\tname = Tester\n\temail = tester@example.com\n").unwrap();
        Self {
            setting,
            reserved_ports: vec![],
            root: base.join("work"),
            allow: "edit,bash".into(),
            settings: ShellSettings { max_tier: setting.tier(), ..ShellSettings::default() },
            env: [("PATH".into(), PATH.into()), ("HOME".into(), base.join("home").display().to_string())].into(),
            secrets: Policy::default().secrets,
            answer: None,
            asked: Arc::default(),
            runtime: tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
            tools: OnceCell::new(),
            callers: RefCell::default(),
            base,
            _folder: folder,
        }
    }

    /// Makes the workspace a repository in which these files are committed.
    pub fn repository(&self, files: &[(&str, &str)]) -> &Self {
        files.iter().for_each(|(path, text)| _ = self.put(path, text));
        self.plain("git init -qb main . && git add -A && git commit -q --allow-empty -m first");
        self
    }

    pub fn config(&self) -> ShellConfig {
        let config = ShellConfig::new(&|name| self.env.get(name).cloned(), &self.settings);
        let config = config.reserving_ports(self.reserved_ports.iter().copied());
        if self.setting == Setting::Brokerless { config.without_broker() } else { config }
    }

    pub fn tools(&self) -> &Arc<Tools> {
        self.tools.get_or_init(|| {
            let policy = Policy {
                private: vec![self.base.join("host"), self.root.join("host-data")]
                    .into_iter()
                    .filter(|at| at.exists())
                    .collect(),
                read_only: vec![self.base.join("home/.agents")],
                home: Some(self.base.join("home")),
                temp: self.base.join("t"),
                secrets: self.secrets.clone(),
                ..Policy::default()
            };
            let allowed = self.expand(&self.allow).split_terminator(',').map(|item| item.parse().unwrap()).collect();
            let user =
                self.answer.clone().map(|answer| Arc::new(User(answer, self.asked.clone())) as Arc<dyn Approver>);
            let workspace = Arc::new(Workspace::open(&self.root, policy).unwrap());
            let tools =
                Tools::new(workspace, Consent::new(allowed, user, None), Journal::open(self.base.join("host/undo")));
            files::all().into_iter().for_each(|tool| tools.register(tool).unwrap());
            tools.register(Arc::new(Bash::new(self.config()))).unwrap();
            tools
        })
    }

    /// `@` stands for the folder that holds the workspace, in commands and permissions.
    pub fn expand(&self, text: &str) -> String {
        text.replace("@/", &format!("{}/", self.base.display()))
    }

    pub fn agent(&self, id: &str, limit: Limit) -> Agent<'_> {
        let mut callers = self.callers.borrow_mut();
        if !callers.iter().any(|caller| caller.id() == id) {
            callers.push(Caller::new(Grant::new(Limit::new("session"))).delegate(id, id).narrowed(limit));
        }
        Agent { bench: self, caller: callers.iter().find(|caller| caller.id() == id).unwrap().clone() }
    }

    /// A new delegate that `parent` has started.
    pub fn delegate_of(&self, parent: &Agent, id: &str) -> Agent<'_> {
        let caller = parent.caller.delegate(id, id);
        self.callers.borrow_mut().push(caller.clone());
        Agent { bench: self, caller }
    }

    /// The draft `id`, read from disk as a new process would.
    pub fn draft(&self, id: &str) -> Arc<Draft> {
        Drafts::new(self.tools().workspace().clone(), Some(self.base.join("host/drafts")), false).open(id).unwrap()
    }

    /// A new delegate that works in [`Self::draft`].
    pub fn drafter(&self, id: &str) -> Agent<'_> {
        let caller = self.main().caller.delegate(id, id).in_draft(self.draft(id));
        self.callers.borrow_mut().push(caller.clone());
        Agent { bench: self, caller }
    }

    pub fn main(&self) -> Agent<'_> {
        self.agent("main", Limit::new("mode agent"))
    }

    /// A delegate that may change the whole workspace.
    pub fn writer(&self) -> Agent<'_> {
        self.agent("writer", Limit::new("definition writer"))
    }

    pub fn reader(&self) -> Agent<'_> {
        self.agent("reader", Limit::new("definition reader").read_only())
    }

    pub fn owner(&self, paths: &[&str]) -> Agent<'_> {
        self.agent("owner", Limit::new("ownership").editing(paths.iter().map(PathBuf::from)))
    }

    /// Runs `script` with no sandbox. Returns whether it succeeded, and its output.
    pub fn unconfined(&self, script: &str) -> (bool, String) {
        let mut command = Command::new("bash");
        command.args(["-c", &format!("exec 2>&1; {}", self.expand(script))]).current_dir(&self.root);
        let output = command.env_clear().envs(&self.env).stdin(Stdio::null()).output().unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stdout).into())
    }

    /// The output of a script that must succeed, run with no sandbox.
    #[track_caller]
    pub fn plain(&self, script: &str) -> String {
        let (succeeded, output) = self.unconfined(script);
        assert!(succeeded, "{script}\n{output}");
        output
    }

    pub fn put(&self, path: &str, text: &str) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    /// Every path at or under `top`, with its type, mode and content.
    pub fn tree(&self, top: &str) -> BTreeMap<PathBuf, String> {
        let top = self.root.join(top);
        let (mut tree, mut pending) = (BTreeMap::new(), vec![top.clone()]);
        while let Some(path) = pending.pop() {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let content = match metadata.file_type() {
                kind if kind.is_symlink() => format!("{:?}", fs::read_link(&path).unwrap()),
                kind if kind.is_file() => fs::read(&path).unwrap_or_default().escape_ascii().to_string(),
                _ => String::new(),
            };
            let name = path.strip_prefix(&top).unwrap().into();
            tree.insert(name, format!("{:o} {content}", metadata.permissions().mode()));
            if metadata.is_dir() {
                pending.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
            }
        }
        tree
    }

    /// A command that sleeps, which [`Self::sleepers`] can tell from every other test's.
    pub fn sleep(&self) -> String {
        format!(
            "sleep 9999.{}",
            self.base.as_os_str().as_encoded_bytes().iter().map(|byte| byte.to_string()).collect::<String>()
        )
    }

    pub fn sleepers(&self) -> usize {
        let wanted = self.sleep().replace(' ', "\0") + "\0";
        let lines =
            fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
        lines.filter(|line| *line == wanted.as_bytes()).count()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let Some(tools) = self.tools.get() else { return };
        self.callers.take().iter().for_each(|caller| self.runtime.block_on(tools.release(caller)));
    }
}

pub struct Agent<'a> {
    bench: &'a Bench,
    pub caller: Caller,
}

impl Agent<'_> {
    /// Begins a call, which goes on while the test does something else.
    pub fn begin(&self, tool: &str, arguments: Value) -> impl FnOnce() -> ToolOutcome {
        let arguments = self.bench.expand(&arguments.to_string());
        let request: ToolCall =
            serde_json::from_value(json!({"id": "call", "name": tool, "arguments": arguments})).unwrap();
        let (tools, caller) = (self.bench.tools().clone(), self.caller.clone());
        let task = self.bench.runtime.spawn(async move { tools.execute(&caller, &request).await });
        || self.bench.runtime.block_on(task).unwrap()
    }

    pub fn call(&self, tool: &str, arguments: Value) -> ToolOutcome {
        self.begin(tool, arguments)()
    }

    pub fn run(&self, command: &str) -> ToolOutcome {
        self.call("Bash", json!({"command": command}))
    }

    /// The text of a command that must work.
    #[track_caller]
    pub fn ok(&self, command: &str) -> String {
        self.ends(Code::Ok, command)
    }

    #[track_caller]
    pub fn ends(&self, code: Code, command: &str) -> String {
        expect(code, self.run(command))
    }

    pub fn needing(&self, needs: &[&str], command: &str) -> ToolOutcome {
        self.call("Bash", json!({"command": command, "needs": needs}))
    }

    /// Starts a background command, and returns its log and the command that stops it.
    #[track_caller]
    pub fn background(&self, command: &str) -> (String, String) {
        let text = expect(Code::Ok, self.call("Bash", json!({"command": command, "background": true})));
        let (log, stop) =
            text.split_once("Log: ").and_then(|(_, rest)| rest.split_once("  Stop it with: ")).expect(&text);
        (log.into(), stop.split(']').next().unwrap().into())
    }

    /// Runs `before`, has the test do `meanwhile`, then runs `after`, all in one command.
    pub fn interleave(&self, before: &str, meanwhile: impl FnOnce(), after: &str) -> ToolOutcome {
        let scratch = self.bench.tools().workspace().scratch().unwrap().path();
        let (ready, go) = (scratch.join("ready"), scratch.join("go"));
        let command = format!("{before}; touch {ready:?}; until [ -e {go:?} ]; do sleep 0.01; done; {after}");
        let finish = self.begin("Bash", json!({"command": command}));
        wait_until("the command has begun", || ready.exists());
        meanwhile();
        fs::write(&go, "").unwrap();
        let outcome = finish();
        [ready, go].iter().for_each(|file| fs::remove_file(file).unwrap());
        outcome
    }

    /// Applies [`Bench::draft`].
    pub fn apply(&self, id: &str) -> ToolOutcome {
        let (request, draft) = (ToolCall::new("call", "Edit", "{}"), self.bench.draft(id));
        let work = |call| async move { draft::apply(&call, draft).await };
        self.bench.runtime.block_on(execute_with(self.bench.tools(), &self.caller, &request, work))
    }

    pub fn end(&self) {
        self.bench.runtime.block_on(self.bench.tools().release(&self.caller));
    }
}

struct User(Answer, Arc<Mutex<Vec<PermissionRequest>>>);

#[async_trait]
impl Approver for User {
    async fn approve(&self, question: Question) -> Answer {
        self.1.lock().push(question.request);
        self.0.clone()
    }
}

/// The text of an outcome that must have `code`, less the note with which the copy view introduces itself.
#[track_caller]
pub fn expect(code: Code, outcome: ToolOutcome) -> String {
    assert_eq!(outcome.code, code, "{}", outcome.text());
    let text = outcome.text();
    let Some((before, rest)) = text.split_once("[Sandbox: commands run in a copy of the workspace") else {
        return text;
    };
    let text = before.to_owned() + rest.split_once('\n').map_or("", |(_, after)| after);
    if text.is_empty() { "[No output]".into() } else { text }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// The deadline only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

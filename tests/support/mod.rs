//! A throw-away machine for one test: a workspace, a home and Remit's own folder.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use remit::scripted::{Request, Script, Server};
use serde_json::Value;
use tempfile::TempDir;

pub struct World {
    pub root: TempDir,
    pub workspace: PathBuf,
    /// `HOME`.
    pub home: PathBuf,
    /// `REMIT_HOME`.
    pub remit_home: PathBuf,
}

impl World {
    pub fn new() -> Self {
        Self::inside(TempDir::new().unwrap())
    }

    pub fn inside(root: TempDir) -> Self {
        let [workspace, home, remit_home, temp] =
            ["workspace", "home", "remit", "tmp"].map(|name| root.path().join(name));
        // One cache for all tests, so that each adapter is compiled once.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("components");
        for folder in [&workspace, &home, &remit_home, &temp, &cache] {
            fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink(cache, remit_home.join("cache")).unwrap();
        Self { root, workspace, home, remit_home }
    }

    /// Writes a file. A relative path is in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Reads a file. A relative path is in the workspace.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    /// The folder that holds a folder for each session.
    pub fn sessions(&self) -> PathBuf {
        self.remit_home.join("sessions")
    }

    pub fn config(&self, yaml: impl AsRef<[u8]>) -> &Self {
        self.write(self.remit_home.join("config.yaml"), yaml)
    }

    /// Serves `script`, and makes it the configured model.
    pub fn model(&self, script: Script) -> Server {
        let server = script.serve().unwrap();
        self.use_model(&server, "");
        server
    }

    /// Makes `server` the configured model, followed by more config. Its errors are final, so one retry is enough.
    pub fn use_model(&self, server: &Server, more: &str) {
        let url = server.base_url();
        self.config(format!(
            "model: scripted/model\nproviders:\n  scripted:\n    adapter: openai-chat\n    retries: 1\n    base-url: {url}\n{more}"
        ));
    }

    /// The executable, in the workspace, with only this world's environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_remit"));
        command.args(args).current_dir(&self.workspace).env_clear();
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", &self.home).env("REMIT_HOME", &self.remit_home);
        command.env("TMPDIR", self.root.path().join("tmp"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn remit(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    pub fn remit_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
        child.wait_with_output().unwrap().into()
    }
}

/// A finished process.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Each line of stdout as JSON.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The last line of stdout as JSON.
    pub fn json(&self) -> Value {
        self.lines().pop().unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

/// What every vendor demands: a user speaks first, ids are unique, and each call's result follows it, in order.
#[track_caller]
pub fn assert_valid(request: &Request) {
    let messages = &request.messages()[1..];
    assert_eq!(messages[0]["role"], "user");
    let (mut ids, mut open) = (HashSet::new(), VecDeque::new());
    for message in messages {
        if message["role"] == "tool" {
            assert_eq!(open.pop_front(), Some(&message["tool_call_id"]));
        } else {
            assert!(open.is_empty(), "calls without results: {open:?}");
            open.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]));
            assert!(open.iter().all(|id| ids.insert(id.to_string())));
        }
    }
    assert!(open.is_empty(), "calls without results: {open:?}");
}

/// Waits for something that another process does. The deadline only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

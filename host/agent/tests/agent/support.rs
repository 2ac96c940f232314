//! A session on a throw-away workspace, with a scripted user.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_agent::log::MemoryStore;
use remit_agent::{Session, SessionBuilder};
use remit_protocol::*;
use remit_tools::{Approver, Ask, Call, Caller, Question, Tool};
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::sleep;

pub use crate::model::*;

/// A tool of the embedder's, as a plugin would be: it needs a permission if told to, and then takes some time.
pub struct Probe(pub &'static str);

#[async_trait]
impl Tool for Probe {
    fn name(&self) -> &str {
        self.0
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(self.0, "", "{}")
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let arguments: Value = call.args()?;
        if let Some(need) = arguments["needs"].as_str() {
            call.authorize(Ask::one(need.parse().unwrap(), need)).await?;
        }
        sleep(Duration::from_secs(arguments["seconds"].as_u64().unwrap_or(0))).await;
        Ok(ToolOutcome::ok("probed".to_owned() + &".".repeat(arguments["bytes"].as_u64().unwrap_or(0) as usize)))
    }
}

type Decide = dyn Fn(&PermissionRequest) -> (u64, Answer) + Send + Sync;

/// Answers after some seconds, and notes each question with how many waited behind it by then.
pub struct User {
    decide: Box<Decide>,
    pub asked: Mutex<Vec<PermissionRequest>>,
    pub behind: Mutex<Vec<usize>>,
}

pub fn user(decide: impl Fn(&PermissionRequest) -> (u64, Answer) + Send + Sync + 'static) -> Arc<User> {
    Arc::new(User { decide: Box::new(decide), asked: Mutex::default(), behind: Mutex::default() })
}

#[async_trait]
impl Approver for User {
    async fn approve(&self, question: Question) -> Answer {
        let (seconds, answer) = (self.decide)(&question.request);
        self.asked.lock().push(question.request.clone());
        sleep(Duration::from_secs(seconds)).await;
        self.behind.lock().push(question.behind());
        answer
    }
}

pub struct Bench {
    pub folder: TempDir,
    pub script: Arc<Script>,
    pub store: Arc<MemoryStore>,
    pub events: Arc<Mutex<Vec<Event>>>,
    pub model: ModelInfo,
}

impl Bench {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            script: Arc::new(Script::new()),
            store: Arc::default(),
            events: Arc::default(),
            model: ModelInfo::default(),
        }
    }

    pub fn on(&self, cue: &str, turns: impl IntoIterator<Item = Turn>) -> &Self {
        self.script.on(cue, turns);
        self
    }

    pub fn file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn exists(&self, path: &str) -> bool {
        self.folder.path().join(path).exists()
    }

    pub fn provider(&self, id: &str) -> Fake {
        let provider = ProviderInfo { id: id.into(), ..ProviderInfo::default() };
        Fake { script: self.script.clone(), provider, listed: vec![], has_key: true, model: self.model.clone() }
    }

    /// Every tool, with everything askable and nothing allowed.
    pub fn asking(&self) -> SessionBuilder {
        let events = self.events.clone();
        Session::builder(self.folder.path())
            .all_tools()
            .tool(Arc::new(Probe("Probe")))
            .askable(Permission::everything())
            .provider(Arc::new(self.provider("fake")))
            .default_model("fake/main")
            .store(self.store.clone())
            .on_event(move |event| events.lock().push(event.clone()))
    }

    pub fn builder(&self) -> SessionBuilder {
        self.asking().allow([Permission::Edit(None), Permission::Bash(None)])
    }

    /// Runs the prompt `go` in a session that also has a delegate called `custom` with this frontmatter.
    pub async fn run_with(&self, frontmatter: &str) -> RunResult {
        go(self.builder().definition("custom", definition(frontmatter))).await
    }

    pub async fn run(&self) -> RunResult {
        go(self.builder()).await
    }

    pub fn requests(&self, cue: &str) -> Vec<Seen> {
        self.script.seen.lock().iter().filter(|seen| seen.cue == cue).cloned().collect()
    }

    pub fn last(&self, cue: &str) -> Seen {
        self.requests(cue).pop().unwrap_or_else(|| panic!("no request for `{cue}`"))
    }

    /// The outcome of each call of `tool`, in the order in which they ended.
    pub fn outcomes(&self, wanted: &str) -> Vec<ToolOutcome> {
        let outcome = |event: &Event| match &event.kind {
            EventKind::ToolEnd { tool, outcome, .. } if tool == wanted => Some(outcome.clone()),
            _ => None,
        };
        self.events.lock().iter().filter_map(outcome).collect()
    }

    pub fn codes(&self, tool: &str) -> Vec<Code> {
        self.outcomes(tool).iter().map(|outcome| outcome.code).collect()
    }

    pub fn delegates(&self) -> Vec<DelegateResult> {
        let result = |event: &Event| match &event.kind {
            EventKind::ToolEnd { outcome, .. } => outcome.details.delegate.as_deref().cloned(),
            EventKind::DelegateEnded { result } => Some((**result).clone()),
            _ => None,
        };
        self.events.lock().iter().filter_map(result).collect()
    }

    pub fn statuses(&self) -> Vec<DelegateStatus> {
        self.delegates().iter().map(|delegate| delegate.status).collect()
    }

    pub fn count(&self, wanted: impl Fn(&EventKind) -> bool) -> usize {
        self.events.lock().iter().filter(|event| wanted(&event.kind)).count()
    }
}

pub fn definition(frontmatter: &str) -> String {
    format!("---\n{frontmatter}\n---\nThe body.")
}

pub async fn go(builder: SessionBuilder) -> RunResult {
    let session = builder.build().unwrap();
    let result = session.prompt("go").await;
    session.close().await;
    result
}

/// Runs the prompt `go`, and does something to the session after some seconds.
pub async fn go_then(session: &Session, seconds: u64, act: impl FnOnce()) -> RunResult {
    let later = async {
        sleep(Duration::from_secs(seconds)).await;
        act();
    };
    tokio::join!(session.prompt("go"), later).0
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

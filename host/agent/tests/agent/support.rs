//! A model that follows a script under Tokio's clock, and a session around it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_agent::log::MemoryStore;
use remit_agent::{Session, SessionBuilder};
use remit_protocol::*;
use remit_tools::{Approver, Ask, Call, Caller, Question, Tool};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

/// One scripted turn.
#[derive(Clone, Default)]
pub struct Turn {
    pub parts: Vec<Part>,
    /// Seconds of silence before the reply.
    pub wait: u64,
    /// Seconds of steady signs of life before the reply.
    pub trickle: u64,
    pub back_off: u64,
    pub error: Option<ErrorKind>,
    pub stop: Option<Stop>,
    pub output_tokens: u64,
}

pub const FOR_EVER: u64 = 1_000_000;

pub fn say(text: &str) -> Turn {
    Turn { parts: vec![Part::text(text)], ..Turn::default() }
}

pub fn call(tool: &str, arguments: Value) -> Turn {
    Turn::default().and(tool, arguments)
}

pub fn task(agent: &str, brief: &str) -> Turn {
    Turn::default().and_task(agent, brief)
}

pub fn write(path: &str) -> Turn {
    call("Write", json!({"path": path, "content": "written"}))
}

pub fn glob() -> Turn {
    call("Glob", json!({"pattern": "*"}))
}

impl Turn {
    /// Every call has the same id, as with servers that number each reply from zero.
    pub fn and(mut self, tool: &str, arguments: Value) -> Self {
        self.parts.push(Part::ToolCall(ToolCall::new("call", tool, arguments)));
        self
    }

    pub fn and_task(self, agent: &str, brief: &str) -> Self {
        self.and("Task", json!({"agent": agent, "task": brief}))
    }

    pub fn and_worker(self, brief: &str, ownership: &[&str]) -> Self {
        self.and("Task", json!({"agent": "worker", "task": brief, "ownership": ownership}))
    }

    pub fn after(self, wait: u64) -> Self {
        Self { wait, ..self }
    }

    pub fn failing(self, kind: ErrorKind) -> Self {
        Self { error: Some(kind), ..self }
    }
}

/// A request as the model saw it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub model: String,
    pub cue: String,
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    pub forbid_calls: bool,
    pub thinking: Option<ThinkingLevel>,
    /// Since the script was made.
    pub second: u64,
}

impl Seen {
    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    pub fn results(&self) -> Vec<String> {
        let text = |message: &Message| match message {
            Message::ToolResult { content, .. } => Some(Content::joined(content)),
            _ => None,
        };
        self.messages.iter().filter_map(text).collect()
    }

    pub fn text(&self) -> String {
        format!("{:?}", self.messages)
    }
}

/// Plays the turns of the newest user message that is a cue, in order.
pub struct Script {
    turns: Mutex<HashMap<String, Vec<Turn>>>,
    /// The cue of each conversation, which outlasts compaction.
    cues: Mutex<HashMap<String, String>>,
    pub seen: Mutex<Vec<Seen>>,
    in_flight: AtomicUsize,
    pub most_in_flight: AtomicUsize,
    began: Instant,
}

/// The cue of a request for a summary.
pub const SUMMARY: &str = "(summary)";

impl Script {
    pub fn on(&self, cue: &str, turns: impl IntoIterator<Item = Turn>) {
        let mut turns: Vec<_> = turns.into_iter().collect();
        turns.reverse();
        self.turns.lock().insert(cue.into(), turns);
    }

    fn next(&self, model: &ModelInfo, request: &Request<'_>) -> Turn {
        assert_valid(request.messages);
        let mut turns = self.turns.lock();
        let said = request.messages.iter().rev().find_map(|message| match message {
            Message::User(content) => Some(Content::joined(content)).filter(|text| turns.contains_key(text)),
            _ => None,
        });
        let mut cues = self.cues.lock();
        cues.extend(said.map(|cue| (request.cache_key.into(), cue)));
        let cue =
            if request.system.starts_with("Summarise") { SUMMARY.into() } else { cues[request.cache_key].clone() };
        let turn = turns.get_mut(&cue).and_then(Vec::pop).unwrap_or_else(|| say("done"));
        self.seen.lock().push(Seen {
            model: model.id(),
            cue,
            system: request.system.into(),
            messages: request.messages.into(),
            tools: request.tools.into(),
            forbid_calls: request.forbid_calls,
            thinking: request.thinking,
            second: self.began.elapsed().as_secs(),
        });
        turn
    }
}

/// What every vendor demands: a user speaks first, ids are unique, and each call's result follows it, in order.
fn assert_valid(messages: &[Message]) {
    assert!(matches!(messages[0], Message::User(_)));
    let (mut ids, mut open) = (std::collections::HashSet::new(), std::collections::VecDeque::new());
    for message in messages {
        match message {
            Message::ToolResult { call_id, .. } => assert_eq!(open.pop_front(), Some(call_id)),
            _ if !open.is_empty() => panic!("calls without results: {open:?}"),
            Message::Assistant { parts, .. } => {
                open.extend(Part::calls(parts).map(|call| &call.id));
                assert!(open.iter().all(|id| ids.insert(*id)));
            }
            Message::User(_) => {}
        }
    }
    assert!(open.is_empty());
}

#[derive(Clone)]
pub struct Fake {
    pub script: Arc<Script>,
    pub provider: ProviderInfo,
    pub listed: Vec<String>,
    pub has_key: bool,
    pub model: ModelInfo,
}

impl Provider for Fake {
    fn info(&self) -> &ProviderInfo {
        &self.provider
    }

    fn models(&self) -> Vec<String> {
        if self.has_key { self.listed.clone() } else { vec![] }
    }

    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ProviderError> {
        if !self.has_key {
            return Err(ProviderError::new(ErrorKind::Auth, "no key is set"));
        }
        let model = ModelInfo { provider: self.provider.id.clone(), name: name.into(), ..self.model.clone() };
        Ok(Arc::new(Self { model, ..self.clone() }))
    }
}

impl Model for Fake {
    fn info(&self) -> &ModelInfo {
        &self.model
    }

    fn open(&self) -> Box<dyn Channel> {
        Box::new(self.clone())
    }
}

struct InFlight<'a>(&'a AtomicUsize);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

#[async_trait]
impl Channel for Fake {
    async fn complete(
        &mut self,
        request: &Request<'_>,
        progress: &mut (dyn for<'p> FnMut(Progress<'p>) + Send),
    ) -> Result<Reply, ProviderError> {
        let turn = self.script.next(&self.model, request);
        self.script
            .most_in_flight
            .fetch_max(self.script.in_flight.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        let _in_flight = InFlight(&self.script.in_flight);
        if turn.back_off > 0 {
            let delay = Duration::from_secs(turn.back_off);
            progress(Progress::Retrying { delay, error: &ProviderError::new(ErrorKind::RateLimit, "slow down") });
            sleep(delay).await;
        }
        let text = Part::joined(&turn.parts);
        if !text.is_empty() {
            progress(Progress::Text(&text));
        }
        for _ in 0..turn.trickle {
            sleep(Duration::from_secs(1)).await;
            progress(Progress::Alive);
        }
        if turn.wait > 0 {
            sleep(Duration::from_secs(turn.wait)).await;
        }
        if let Some(kind) = turn.error {
            return Err(ProviderError::new(kind, "scripted failure"));
        }
        let output_tokens = turn.output_tokens.max(10).min(request.max_output_tokens.unwrap_or(u64::MAX));
        let stop = if output_tokens < turn.output_tokens { Stop::Length } else { turn.stop.unwrap_or(Stop::End) };
        Ok(Reply {
            parts: turn.parts,
            stop,
            usage: Some(Usage { input_tokens: 100, output_tokens, ..Usage::default() }),
        })
    }
}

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
        Ok(ToolOutcome::ok("probed"))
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
        let (turns, cues, seen, in_flight, most_in_flight) = Default::default();
        let script = Arc::new(Script { turns, cues, seen, in_flight, most_in_flight, began: Instant::now() });
        Self {
            folder: TempDir::new().unwrap(),
            script,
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
        self.outcomes("Task").into_iter().filter_map(|outcome| Some(*outcome.details.delegate?)).collect()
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

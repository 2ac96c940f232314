//! An in-process model that plays scripted turns, and checks each request as a vendor would.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_protocol::*;
use serde_json::{Value, json};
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
    /// The error's words.
    pub refusal: Option<&'static str>,
    /// The input tokens of each attempt that fails before this reply.
    pub failed_attempts: Vec<u64>,
    pub billed: Option<f64>,
    /// By default 100.
    pub input_tokens: Option<u64>,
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

/// So many turns, no two of which make the same call.
pub fn globs(count: usize) -> impl Iterator<Item = Turn> + Clone {
    (0..count).map(|number| call("Glob", json!({"pattern": format!("{number}*")})))
}

/// A request that the provider refuses in these words.
pub fn refusal(words: &'static str) -> Turn {
    Turn { refusal: Some(words), ..Turn::default().failing(ErrorKind::InvalidRequest) }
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
    pub max_output_tokens: Option<u64>,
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
    pub fn new() -> Self {
        let (turns, cues, seen, in_flight, most_in_flight) = Default::default();
        Self { turns, cues, seen, in_flight, most_in_flight, began: Instant::now() }
    }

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
            max_output_tokens: request.max_output_tokens,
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
        for input_tokens in turn.failed_attempts {
            let usage = Some(Usage { input_tokens, ..Usage::default() });
            let error = &ProviderError { usage, ..ProviderError::new(ErrorKind::Overloaded, "busy") };
            progress(Progress::Retrying { delay: Duration::from_secs(1), error });
            sleep(Duration::from_secs(1)).await;
        }
        turn.billed.into_iter().for_each(|dollars| progress(Progress::Billed(dollars)));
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
            return Err(ProviderError::new(kind, turn.refusal.unwrap_or("scripted failure")));
        }
        let output_tokens = turn.output_tokens.max(10).min(request.max_output_tokens.unwrap_or(u64::MAX));
        let stop = if output_tokens < turn.output_tokens { Stop::Length } else { turn.stop.unwrap_or(Stop::End) };
        Ok(Reply {
            parts: turn.parts,
            stop,
            usage: Some(Usage { input_tokens: turn.input_tokens.unwrap_or(100), output_tokens, ..Usage::default() }),
        })
    }
}

//! Random sessions against stand-ins that enforce what each vendor's documentation and SDK say of a request.

mod chat;
mod claude;
mod gemini;
mod responses;
mod server;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use remit::log::DiskStore;
use remit::protocol::{Code, Content, Provider, ThinkingLevel, ToolError, ToolOutcome, ToolSpec};
use remit::tools::{Call, Caller};
use remit::{CancellationToken, Event, EventKind, Mode, Prompt, RunStatus, Runtime, Session, Tool, async_trait};
use serde_json::json;

use crate::support::World;

const SESSIONS: u64 = 40;
const STEPS: usize = 25;
const PICTURE: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/// As much of a file as makes it a picture.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89";

/// Each service with its adapter, dialect and model.
const SERVICES: [[&str; 4]; 12] = [
    ["anthropic", "anthropic", "anthropic", "claude-sonnet-5-6"],
    ["budgeted", "anthropic", "anthropic", "claude-sonnet-4-5"],
    ["gateway", "anthropic", "plain", "claude-sonnet-5-6"],
    ["vertex", "anthropic", "vertex", "claude-opus-5-6"],
    ["bedrock", "bedrock", "bedrock", "global.anthropic.claude-sonnet-5-6"],
    ["responses", "openai-responses", "", "gpt-6.2-sol"],
    ["gemini", "gemini", "", "gemini-3.8-flash"],
    ["openai", "openai-chat", "openai", "gpt-6.2-sol"],
    ["mistral", "openai-chat", "mistral", "mistral-large-latest"],
    ["deepseek", "openai-chat", "deepseek", "deepseek-v4-pro"],
    ["cerebras", "openai-chat", "generic", "gpt-oss-120b"],
    ["llama", "openai-chat", "generic", "local"],
];

/// What no adapter can foresee, and so must be worked around. Any other refusal is a fault of an adapter's, even if a
/// workaround then hides it.
const UNFORESEEABLE: [(&str, &str); 4] = [
    ("gateway", "bound to a different conversation"),
    ("gemini", "property is not defined"),
    ("llama", "image input is not supported"),
    ("llama", "roles must alternate"),
];

fn picture() -> Content {
    Content::Image { media_type: "image/png".into(), data: PICTURE.into() }
}

/// A tool as some MCP servers have them: its schema is sloppy, and it fails with a screenshot.
struct Camera;

#[async_trait]
impl Tool for Camera {
    fn name(&self) -> &str {
        "mcp__camera__snap"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        let schema = json!({"anyOf": [{"properties": {"tags": {"type": "array"}}}], "required": ["lens"]});
        ToolSpec::new(self.name(), "", schema)
    }

    async fn run(&self, _: &Call) -> Result<ToolOutcome, ToolError> {
        let mut outcome = ToolOutcome::new(Code::Failed, "Out of focus.");
        outcome.content.push(picture());
        Ok(outcome)
    }
}

fn providers(runtime: &Arc<Runtime>, origin: &str) -> Vec<Arc<dyn Provider>> {
    let provider = |[service, adapter, dialect, model]: [&str; 4]| {
        let options = if dialect.is_empty() { json!({}) } else { json!({"dialect": dialect}) };
        // The window is small so that sessions compact by themselves, too.
        let models = json!({model: {"context-window": 12_000, "images": true}});
        let entry = json!({"adapter": adapter, "base-url": format!("{origin}/{service}"), "options": options, "models": models});
        runtime.provider(&format!("strict-{service}"), &serde_json::from_value(entry).unwrap(), None).unwrap()
    };
    SERVICES.map(provider).into()
}

/// One user, who does things at random.
struct Visit {
    world: World,
    random: fastrand::Rng,
    providers: Vec<Arc<dyn Provider>>,
    /// How many more events there are before the prompt is interrupted.
    fuse: Arc<Mutex<(usize, CancellationToken)>>,
    compactions: Arc<Mutex<usize>>,
}

impl Visit {
    fn model(&mut self) -> String {
        let [service, .., model] = SERVICES[self.random.usize(..SERVICES.len())];
        format!("strict-{service}/{model}")
    }

    /// Each opening has a system prompt of its own, as on another day.
    fn open(&mut self, id: Option<&str>) -> Session {
        let (fuse, compactions) = (self.fuse.clone(), self.compactions.clone());
        let watch = move |event: &Event| {
            *compactions.lock() += usize::from(matches!(event.kind, EventKind::Compacted { .. }));
            let (left, interrupt) = &mut *fuse.lock();
            *left = left.saturating_sub(1);
            if *left == 0 {
                interrupt.cancel();
            }
        };
        let mut builder = Session::builder(&self.world.workspace)
            .tools(["Read"])
            .tool(Arc::new(Camera))
            .store(Arc::new(DiskStore::new(self.world.sessions())))
            .instructions(format!("It is day {}.", self.random.u32(..)))
            .default_model(self.model())
            .on_event(watch);
        builder = self.providers.iter().cloned().fold(builder, |builder, provider| builder.provider(provider));
        let level = [None, Some(ThinkingLevel::Off), Some(ThinkingLevel::High)][self.random.usize(..3)];
        builder = level.into_iter().fold(builder, |builder, level| builder.thinking(level));
        id.into_iter().fold(builder, |builder, id| builder.resume(id)).build().unwrap()
    }

    async fn prompt(&mut self, session: &Session, events_before_interrupt: usize) -> Result<(), String> {
        let interrupt = CancellationToken::new();
        *self.fuse.lock() = (events_before_interrupt, interrupt.clone());
        let content = [Content::text("Go on.")].into_iter().chain((self.random.u8(..5) == 0).then(picture)).collect();
        let result = session.prompt(Prompt::new(content).cancelled_by(interrupt)).await;
        if result.status == RunStatus::Failed { Err(result.error.unwrap()) } else { Ok(()) }
    }

    /// Loses the end of the log, even within a line.
    fn crash(&mut self, id: &str) {
        let path = self.world.sessions().join(id).join("main.jsonl");
        let log = std::fs::read(&path).unwrap();
        let first_line = log.iter().position(|byte| *byte == b'\n').unwrap() + 1;
        std::fs::write(path, &log[..log.len().saturating_sub(self.random.usize(..3000)).max(first_line)]).unwrap();
    }

    async fn run(&mut self) -> Result<(), String> {
        let mut session = self.open(None);
        self.prompt(&session, usize::MAX).await?;
        for _ in 0..STEPS {
            let action = self.random.u8(..10);
            match action {
                0 => _ = session.set_model(&self.model()).unwrap(),
                1 => session.set_mode([Mode::Agent, Mode::Plan][self.random.usize(..2)]),
                2 => _ = session.compact().await.map_err(|error| error.to_string())?,
                3 | 4 => {
                    let id = session.id().to_owned();
                    session.close().await;
                    drop(session);
                    if action == 4 {
                        self.crash(&id);
                    }
                    session = self.open(Some(&id));
                }
                5 => {
                    let events = self.random.usize(1..12);
                    self.prompt(&session, events).await?;
                }
                _ => self.prompt(&session, usize::MAX).await?,
            }
        }
        self.prompt(&session, usize::MAX).await
    }
}

#[tokio::test]
async fn no_random_session_is_ever_left_unsendable() {
    let runtime = Runtime::new(Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("components")));
    let (mut worked_around, compactions) = (BTreeSet::new(), Arc::new(Mutex::new(0)));
    let sessions = std::env::var("REMIT_STRICT_SESSIONS").map_or(SESSIONS, |count| count.parse().unwrap());
    for seed in 0..sessions {
        let ((origin, state), world) = (server::start(seed).await, World::new());
        world.write("long.txt", "A line of a long file.\n".repeat(300)).write("picture.png", PNG);
        let (random, providers) = (fastrand::Rng::with_seed(seed), providers(&runtime, &origin));
        let ended =
            Visit { world, random, providers, fuse: Arc::default(), compactions: compactions.clone() }.run().await;
        assert_eq!(ended, Ok(()), "seed {seed}");
        for (service, rule) in &state.lock().refusals {
            let known = UNFORESEEABLE.iter().find(|(known, words)| known == service && rule.contains(words));
            worked_around.insert(known.unwrap_or_else(|| panic!("seed {seed}: {service} refused a request: {rule}")));
        }
    }
    assert_eq!(worked_around.len(), UNFORESEEABLE.len(), "only these came up: {worked_around:?}");
    assert!(*compactions.lock() as u64 > sessions);
}

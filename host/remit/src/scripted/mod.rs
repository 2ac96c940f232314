//! A scripted model for demos and tests. It is a real HTTP server on loopback that speaks the Chat Completions
//! protocol, so the adapter, the driver, the tools and the sandbox all run as they do against a real model.

mod server;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use serde_json::Value;

pub use server::{MODEL, Server};

/// What the scripted model says in one turn. As JSON, it has any of `text`, `calls`, `delay` and `status`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(try_from = "wire::Written")]
pub struct Reply {
    text: String,
    calls: Vec<(String, String)>,
    delay: Duration,
    gate: Option<Shared<BoxFuture<'static, ()>>>,
    error_status: Option<u16>,
}

impl Reply {
    /// Says `text`.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Calls one tool. `arguments` is JSON text or a `serde_json::Value`.
    pub fn call(tool: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// Answers with an HTTP error.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { error_status: Some(status), ..Self::text(message) }
    }

    /// Never answers.
    pub fn never() -> Self {
        Self::default().after(Duration::MAX)
    }

    /// Also calls this tool, in the same batch.
    #[must_use]
    pub fn and_call(mut self, tool: &str, arguments: impl ToString) -> Self {
        self.calls.push((tool.into(), arguments.to_string()));
        self
    }

    /// Waits before answering.
    #[must_use]
    pub fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Answers only once `gate` is ready, so that a test can order events without a clock.
    #[must_use]
    pub fn once(mut self, gate: impl Future<Output = ()> + Send + 'static) -> Self {
        self.gate = Some(gate.boxed().shared());
        self
    }
}

/// A request that the scripted model received.
#[derive(Clone, Debug)]
pub struct Request {
    /// The JSON body.
    pub body: Value,
    /// The `Authorization` header.
    pub authorization: Option<String>,
}

impl Request {
    /// The messages, the system prompt first.
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The text of each message with this role: `system`, `user`, `assistant` or `tool`.
    pub fn texts(&self, role: &str) -> Vec<String> {
        self.messages().iter().filter(|message| message["role"] == role).map(text_of).collect()
    }

    /// The newest tool result; empty if there is none.
    pub fn last_result(&self) -> String {
        self.texts("tool").pop().unwrap_or_default()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }
}

fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
        content => content.as_str().unwrap_or_default().into(),
    }
}

/// One turn of a [`Script`]: a fixed [`Reply`], or one worked out from the request.
#[derive(Clone)]
pub struct Step(Arc<dyn Fn(&Request) -> Reply + Send + Sync>);

impl Step {
    /// A turn that depends on what the tools returned.
    pub fn with(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self(Arc::new(reply))
    }
}

impl From<Reply> for Step {
    fn from(reply: Reply) -> Self {
        Self::with(move |_| reply.clone())
    }
}

/// What to say, turn by turn, after each prompt or brief.
#[derive(Clone, Default)]
pub struct Script(Vec<(String, Vec<Step>)>);

impl Script {
    /// A script that answers nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Plays `steps` after a user message that contains `cue`. The newest such message counts.
    #[must_use]
    pub fn on(mut self, cue: &str, steps: impl IntoIterator<Item = impl Into<Step>>) -> Self {
        self.0.push((cue.into(), steps.into_iter().map(Into::into).collect()));
        self
    }

    /// The reply to `request`; an HTTP 400 if the script has none.
    pub fn reply(&self, request: &Request) -> Reply {
        let mut turn = 0;
        for message in request.messages().iter().rev() {
            turn += usize::from(message["role"] == "assistant");
            let said = if message["role"] == "user" { text_of(message) } else { continue };
            if let Some((cue, steps)) = self.0.iter().find(|(cue, _)| said.contains(cue)) {
                let ended = || Reply::error(400, format!("the script for `{cue}` has no turn {}", turn + 1));
                return steps.get(turn).map_or_else(ended, |step| step.0(request));
            }
        }
        Reply::error(400, "no cue of the script is in this conversation")
    }

    /// Serves this script until the server is dropped.
    pub fn serve(self) -> std::io::Result<Server> {
        Server::start(move |request| self.reply(request))
    }
}

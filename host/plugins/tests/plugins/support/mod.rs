//! What the tests share.

mod server;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use remit_plugins::{ProviderConfig, Runtime};
use remit_protocol::{Channel, Content, Message, Part, Progress, ProviderError, Reply, Request};
use serde_json::{Value, json};

pub use server::{Ending, Response, Server};

pub const KEY: &str = "sk-test/0123456789abcdef";

/// One for all tests, and with a cache that outlives them, so that each component is compiled once.
pub fn runtime() -> Arc<Runtime> {
    static RUNTIME: LazyLock<Arc<Runtime>> =
        LazyLock::new(|| Runtime::new(Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled"))));
    RUNTIME.clone()
}

/// An entry for `server` with the `openai-chat` adapter and no wait between retries, overlaid with `settings`.
pub fn config(server: &Server, settings: Value) -> ProviderConfig {
    let mut entry =
        json!({"adapter": "openai-chat", "base-url": format!("{}/v1", server.origin), "max-retry-delay": 0});
    entry.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    serde_json::from_value(entry).unwrap()
}

/// A channel to the model `m` at `server`, with [`KEY`].
pub fn channel(server: &Server, settings: Value) -> Box<dyn Channel> {
    runtime().provider("test", &config(server, settings), Some(KEY.into())).unwrap().model("m").unwrap().open()
}

pub fn user(text: &str) -> Message {
    Message::User(vec![Content::text(text)])
}

/// Sends one user message and returns the reply's text.
pub async fn ask(channel: &mut dyn Channel, text: &str) -> Result<String, ProviderError> {
    converse(channel, text, |_| {}).await.map(|reply| Part::joined(&reply.parts))
}

pub async fn converse(
    channel: &mut dyn Channel,
    text: &str,
    mut progress: impl FnMut(Progress) + Send,
) -> Result<Reply, ProviderError> {
    channel.complete(&Request { messages: &[user(text)], ..Request::default() }, &mut progress).await
}

/// A stream of server-sent events.
pub fn sse(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// One Chat Completions event.
pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

/// A whole Chat Completions reply.
pub fn says(text: &str) -> Response {
    Response::ok(sse([delta(json!({"content": text}))]) + "data: [DONE]\n\n")
}

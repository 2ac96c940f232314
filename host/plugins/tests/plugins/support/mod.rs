//! What the tests share.

mod door;
mod server;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use remit_plugins::{Adapter, ProviderConfig, Runtime, Source};
use remit_protocol::{Channel, Content, Message, ModelInfo, Part, Progress, Provider, ProviderError, Reply, Request};
use serde_json::{Value, json};

pub use door::Door;
pub use server::{Ending, Received, Response, Server};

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

/// The provider `id` of a configuration in `folder` that holds `entries`, with only these variables set.
pub fn provider_in(folder: &Path, entries: Value, variables: &[(&str, &str)], id: &str) -> Arc<dyn Provider> {
    let providers = runtime().providers(&serde_json::from_value(entries).unwrap(), folder, &environment(variables));
    providers.unwrap().into_iter().find(|provider| provider.info().id == id).unwrap()
}

pub fn environment(variables: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
    move |name| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
}

/// One of the components that `guest-tools/build` makes for tests.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/components/{name}.wasm"))
}

/// A copy of a fixture in `folder`, with `from` overwritten everywhere by `to`, which is as long.
pub fn patched(folder: &Path, name: &str, from: &str, to: &str) -> PathBuf {
    let mut bytes = std::fs::read(fixture(name)).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, from).collect();
    assert!(!places.is_empty(), "{name} does not hold `{from}`");
    for at in places {
        bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
    }
    let path = folder.join(format!("{}.wasm", blake3::hash(&bytes)));
    std::fs::write(&path, bytes).unwrap();
    path
}

pub async fn bundled(name: &'static str) -> Adapter {
    runtime().adapter(&Source::Bundled(name), &mut |_| {}).await.unwrap()
}

pub fn model(name: &str) -> ModelInfo {
    ModelInfo { provider: "test".into(), name: name.into(), ..ModelInfo::default() }
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "`{part}` is not in:\n{}", text.to_string());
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

//! The real window of a local server, which is set when the server starts and has little to do with the model's.
//! Ollama drops the start of a longer conversation without a word, so no error would ever lead to compaction.

use std::time::Duration;

use http::Method;
use remit_protocol::Progress;
use reqwest::Url;
use serde_json::{Value, json};

use super::address::OLLAMA_PORT;
use super::endpoint::Endpoint;
use super::model::Served;
use crate::adapter::{Auth, OnProgress};

/// In less than this, the instructions and tools leave too little room to work.
const SMALL_WINDOW: u64 = 16_000;
const MAX_ANSWER_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Server {
    Ollama,
    LlamaCpp,
}

/// The server could not be reached. The request that follows says why.
struct Unreached;

/// Asks once for all agents, and tells the user if the window is small or unknown.
pub async fn ask(model: &Served, progress: &mut OnProgress<'_>) -> Option<u64> {
    let (endpoint, base_url) = (&*model.endpoint, model.endpoint.base_url.as_ref()?);
    let server = match endpoint.info.vendor.as_deref() {
        Some("ollama") => Server::Ollama,
        Some("llama.cpp") => Server::LlamaCpp,
        None if base_url.port() == Some(OLLAMA_PORT) => Server::Ollama,
        _ => return None,
    };
    let find_out = async || {
        let window = Native { endpoint, base_url }.window(server, &model.info.name).await?;
        remark(server, &model.info.id(), window).iter().for_each(|text| progress(Progress::Notice(text)));
        Ok::<_, Unreached>(window)
    };
    *model.real_window.get_or_try_init(find_out).await.ok()?
}

fn remark(server: Server, model: &str, window: Option<u64>) -> Option<String> {
    let remedy = match server {
        Server::Ollama => "Start Ollama with OLLAMA_CONTEXT_LENGTH=64000",
        Server::LlamaCpp => "Start the server with a larger --ctx-size",
    };
    match window {
        Some(SMALL_WINDOW..) => None,
        Some(tokens) => Some(format!("{model} has a window of only {tokens} tokens. {remedy} to give it more.")),
        None => Some(format!(
            "The window of {model} is unknown, so the server may cut a long conversation. Set its `context-window` \
             under the provider's `models`."
        )),
    }
}

/// The server's own API, which lies beside its `/v1`.
struct Native<'a> {
    endpoint: &'a Endpoint,
    base_url: &'a Url,
}

impl Native<'_> {
    async fn window(&self, server: Server, name: &str) -> Result<Option<u64>, Unreached> {
        let window = match server {
            Server::LlamaCpp => self.call("/props", None).await?["default_generation_settings"]["n_ctx"].as_u64(),
            Server::Ollama => {
                // Only a model in memory has a window. A request with no prompt loads it, as the next would anyway.
                self.call("/api/generate", Some(json!({"model": name, "stream": false}))).await?;
                let running = self.call("/api/ps", None).await?;
                let names = [name.to_owned(), format!("{name}:latest")];
                let is_ours = |model: &&Value| {
                    model["name"].as_str().is_some_and(|said| names.iter().any(|name| name.eq_ignore_ascii_case(said)))
                };
                let ours = running["models"].as_array().into_iter().flatten().find(is_ours);
                ours.and_then(|model| model["context_length"].as_u64())
            }
        };
        Ok(window.filter(|tokens| *tokens > 0))
    }

    /// The JSON that `path` answers with, or null. With a `body` it is a POST, and may take as long as a reply.
    async fn call(&self, path: &str, body: Option<Value>) -> Result<Value, Unreached> {
        let Self { endpoint, base_url } = *self;
        let mut url = base_url.clone();
        url.set_path(&[base_url.path().trim_end_matches('/').trim_end_matches("/v1"), path].concat());
        let client = endpoint.client(&url).await.map_err(|_| Unreached)?;
        let mut request = reqwest::Request::new(if body.is_some() { Method::POST } else { Method::GET }, url);
        *request.timeout_mut() = Some(if body.is_some() { endpoint.idle_timeout } else { PATIENCE });
        *request.headers_mut() = endpoint.headers.clone();
        *request.body_mut() = body.map(|body| body.to_string().into());
        let lease = endpoint.credentials.current().await.map_err(|_| Unreached)?;
        lease.secret.attach(&endpoint.auth.unwrap_or(Auth::Bearer).into(), &mut request).map_err(|_| Unreached)?;

        let mut response = match client.execute(request).await {
            Ok(response) => response,
            Err(error) if error.is_connect() => return Err(Unreached),
            Err(_) => return Ok(Value::Null),
        };
        let mut answer = Vec::new();
        while answer.len() < MAX_ANSWER_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            answer.extend_from_slice(&chunk);
        }
        Ok(serde_json::from_slice(&answer).unwrap_or_default())
    }
}

//! The scripted model's HTTP side.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use remit_plugins::{ModelConfig, PriceConfig, ProviderConfig, Runtime};
use remit_protocol::Provider;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Reply, Request};

/// The model name that leads to [`Server::provider`].
pub const MODEL: &str = "scripted/model";

/// A running scripted model, on a thread of its own. It stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    model: Arc<Model>,
    _stop: DropGuard,
}

struct Model {
    reply: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    received: Mutex<Vec<(Bytes, Option<String>)>>,
    last_call: AtomicU64,
}

impl Server {
    /// Answers each request with what `reply` returns, on a free port of loopback.
    #[expect(clippy::disallowed_methods, reason = "a loopback listener is this module's whole job")]
    pub fn start(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        // The usual backlog of 128 would make a load test wait for retransmissions.
        rustix::net::listen(&listener, 4096)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let model =
            Arc::new(Model { reply: Box::new(reply), received: Mutex::default(), last_call: AtomicU64::new(0) });
        let stop = CancellationToken::new();
        let serving = stop.clone().run_until_cancelled_owned(accept(listener, model.clone()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("scripted-model".into()).spawn(move || runtime.block_on(serving))?;
        Ok(Self { address, model, _stop: stop.drop_guard() })
    }

    /// The `base-url` of a provider that uses the `openai-chat` adapter.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// A provider that reaches this server through the real `openai-chat` adapter. Its model is [`MODEL`], with a
    /// window of 200,000 tokens and a made-up price of $3 and $15 a million.
    pub fn provider(&self, runtime: &Arc<Runtime>) -> io::Result<Arc<dyn Provider>> {
        let price = PriceConfig { input: 3.0, output: 15.0, ..PriceConfig::default() };
        let model = ModelConfig { context_window: Some(200_000), price: Some(price), ..ModelConfig::default() };
        let config = ProviderConfig {
            adapter: Some("openai-chat".into()),
            base_url: Some(self.base_url()),
            // A script gives the same error however often it is asked.
            retries: Some(1),
            models: [("model".into(), model)].into(),
            ..ProviderConfig::default()
        };
        runtime.provider("scripted", &config, None).map_err(io::Error::other)
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.model.received.lock().iter().map(parse).collect()
    }
}

async fn accept(listener: std::net::TcpListener, model: Arc<Model>) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let model = model.clone();
        let service = hyper::service::service_fn(move |request| respond(model.clone(), request));
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

fn parse((body, authorization): &(Bytes, Option<String>)) -> Request {
    Request { body: serde_json::from_slice(body).unwrap_or_default(), authorization: authorization.clone() }
}

async fn respond(model: Arc<Model>, request: hyper::Request<Incoming>) -> io::Result<hyper::Response<Full<Bytes>>> {
    let authorization = request.headers().get("authorization").and_then(|value| value.to_str().ok()).map(Into::into);
    let received = (request.collect().await.map_err(io::Error::other)?.to_bytes(), authorization);
    model.received.lock().push(received.clone());
    let reply = (model.reply)(&parse(&received));
    if let Some(gate) = reply.gate.clone() {
        gate.await;
    }
    if !reply.delay.is_zero() {
        tokio::time::sleep(reply.delay).await;
    }
    let (status, kind, text) = match reply.error_status {
        Some(status) => (status, "application/json", json!({"error": {"message": reply.text}}).to_string()),
        None => (200, "text/event-stream", stream(&model, &reply, received.0.len())),
    };
    hyper::Response::builder().status(status).header("content-type", kind).body(text.into()).map_err(io::Error::other)
}

/// The reply as server-sent events, a word at a time. Usage is counted at four bytes a token.
fn stream(model: &Model, reply: &Reply, request_bytes: usize) -> String {
    let chunk = |delta: Value, finish: Option<&str>| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let words = reply.text.split_inclusive(' ').map(|word| chunk(json!({"content": word}), None));
    let calls = reply.calls.iter().enumerate().map(|(index, (name, arguments))| {
        let id = format!("call_{}", model.last_call.fetch_add(1, Ordering::Relaxed) + 1);
        let call =
            json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        chunk(json!({"tool_calls": [call]}), None)
    });
    let finish = chunk(json!({}), Some(if reply.calls.is_empty() { "stop" } else { "tool_calls" }));
    let reply_bytes = reply.text.len() + reply.calls.iter().map(|(_, arguments)| arguments.len()).sum::<usize>();
    let usage = json!({"choices": [], "usage": {"prompt_tokens": request_bytes / 4, "completion_tokens": reply_bytes.div_ceil(4)}});
    let events = words.chain(calls).chain([finish, usage]).map(|event| format!("data: {event}\n\n"));
    events.chain(["data: [DONE]\n\n".into()]).collect()
}

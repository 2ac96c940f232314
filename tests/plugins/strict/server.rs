//! One server for all the stand-ins. It refuses what breaks an API's rules, and otherwise replies at random.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{chat, claude, gemini, responses};

/// A request. `service` is the first segment of its path.
pub struct Asked {
    pub service: String,
    pub path: String,
    pub betas: String,
    pub body: Value,
}

/// A reply, in no API's form.
pub struct Said {
    pub thought: Option<String>,
    pub text: String,
    /// The id, tool and arguments of each.
    pub calls: Vec<(String, &'static str, String)>,
    /// Whether the output limit cut it, and with it the arguments of its last call.
    pub is_cut: bool,
}

/// The body of the reply, or the rule that the request breaks.
pub type Answer = Result<Vec<u8>, String>;

pub struct State {
    random: fastrand::Rng,
    replies: usize,
    /// The service that refused, and why.
    pub refusals: Vec<(String, String)>,
}

pub async fn start(seed: u64) -> (String, Arc<Mutex<State>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let state = Arc::new(Mutex::new(State { random: fastrand::Rng::with_seed(seed), replies: 0, refusals: vec![] }));
    let shared = state.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let state = shared.clone();
            let service = hyper::service::service_fn(move |request| respond(state.clone(), request));
            let stream = hyper_util::rt::TokioIo::new(stream);
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service));
        }
    });
    (origin, state)
}

async fn respond(
    state: Arc<Mutex<State>>,
    request: hyper::Request<Incoming>,
) -> hyper::Result<hyper::Response<Full<Bytes>>> {
    let (service, path) = request.uri().path()[1..].split_once('/').unwrap();
    let (service, path) = (service.to_owned(), path.to_owned());
    let betas = request.headers().get("anthropic-beta").map_or("", |value| value.to_str().unwrap()).to_owned();
    let asked =
        Asked { service, path, betas, body: serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap() };

    let mut state = state.lock();
    let said = state.invent();
    let answer = match asked.path.rsplit(['/', ':']).next().unwrap() {
        "messages" | "streamRawPredict" => claude::messages(&asked, &said),
        "converse-stream" => claude::converse(&asked, &said),
        "responses" => responses::answer(&asked, &said),
        "streamGenerateContent" => gemini::answer(&asked, &said),
        _ => chat::answer(&asked, &said),
    };
    let (status, body) = answer.map_or_else(
        |rule| {
            state.refusals.push((asked.service.clone(), rule.clone()));
            // llama.cpp blames itself.
            (if asked.service == "llama" { 500 } else { 400 }, json!({"error": {"message": rule}}).to_string().into())
        },
        |body| (200, body),
    );
    Ok(hyper::Response::builder().status(status).body(body.into()).unwrap())
}

impl State {
    fn invent(&mut self) -> Said {
        self.replies += 1;
        let (random, number) = (&mut self.random, self.replies);
        let choices = [
            ("Read", r#"{"path":"picture.png"}"#),
            ("Read", r#"{"path":"long.txt"}"#),
            ("Read", r#"{"path":"absent"}"#),
            ("Read", r#"["not an object"]"#),
            ("mcp__camera__snap", "{}"),
            ("no.such tool", "{}"),
        ];
        let call = |(place, (tool, arguments)): (usize, (_, &str))| {
            (format!("c{number:05}x{place:02}"), tool, arguments.into())
        };
        let count = [0, 0, 0, 1, 1, 3][random.usize(..6)];
        let calls: Vec<_> = (0..count).map(|_| choices[random.usize(..choices.len())]).enumerate().map(call).collect();
        let mut said = Said {
            thought: (random.u8(..4) > 0).then(|| format!("Thought {number}.")),
            text: ["", "\n", "Words."][random.usize(..3)].into(),
            calls,
            is_cut: random.u8(..8) == 0,
        };
        if let Some((.., arguments)) = said.calls.last_mut().filter(|_| said.is_cut) {
            arguments.pop();
        }
        said
    }
}

pub fn require(holds: bool, rule: impl ToString) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.to_string()) }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A signature over `content`.
pub fn sign(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

pub fn sse(events: impl IntoIterator<Item = Value>) -> Vec<u8> {
    events.into_iter().flat_map(|event| format!("data: {event}\n\n").into_bytes()).collect()
}

/// The usual rule for the names of tools and the ids of calls.
pub fn is_word(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Whether any object inside `value` is `such`.
pub fn holds(value: &Value, such: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => such(value) || fields.values().any(|field| holds(field, such)),
        value => list(value).iter().any(|item| holds(item, such)),
    }
}

/// The rules that OpenAI and Anthropic have for the root of a schema.
pub fn is_plain_object(schema: &Value) -> bool {
    schema["type"] == "object" && ["anyOf", "oneOf", "allOf"].iter().all(|choice| schema[choice].is_null())
}

/// OpenAI's rules for a function.
pub fn check_function(function: &Value) -> Result<(), String> {
    let (name, schema) = (text(&function["name"]), &function["parameters"]);
    let lacks_items = holds(schema, &|part| part["type"] == "array" && part["items"].is_null());
    let is_valid = is_word(name) && is_plain_object(schema) && schema["properties"].is_object() && !lacks_items;
    require(is_valid, format!("Invalid schema for function '{name}'"))
}

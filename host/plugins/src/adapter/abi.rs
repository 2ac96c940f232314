//! The types of `wit/provider.wit`. They are written out, not generated, so that a request can borrow the conversation
//! and be copied only once, into the guest. Wasmtime checks them against the component's at each call.

use remit_protocol::{ErrorKind, ThinkingLevel};
use serde::{Deserialize, Serialize};
use wasmtime::component::{ComponentType, Lift, Lower};

use crate::wit::Header;

/// The header in which a key is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    /// `authorization: Bearer KEY`
    #[component(name = "bearer")]
    Bearer,
    /// `x-api-key: KEY`
    #[component(name = "x-api-key")]
    XApiKey,
    /// `api-key: KEY`
    #[component(name = "api-key")]
    ApiKey,
    /// `x-goog-api-key: KEY`
    #[component(name = "x-goog-api-key")]
    XGoogApiKey,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Description {
    pub name: String,
    pub summary: String,
    pub paths: Vec<String>,
    pub auth: Auth,
}

/// A header that carries a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ComponentType, Lift)]
#[component(record)]
pub struct KeyHeader {
    /// Its name, in lower case.
    pub name: String,
    /// What stands before the key.
    pub prefix: String,
}

/// Settings that an adapter suggests. They are only ever shown to the user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ComponentType, Lift)]
#[component(record)]
pub struct Suggestion {
    /// The service's usual address.
    #[component(name = "base-url")]
    pub base_url: Option<String>,
    /// The variable that usually holds its key.
    #[component(name = "api-key-env")]
    pub api_key_env: Option<String>,
    /// A shell command that prints a key.
    #[component(name = "api-key-command")]
    pub api_key_command: Option<String>,
    /// A model to start with.
    pub model: Option<String>,
}

/// How an adapter's API departs from the usual.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ComponentType, Lift)]
#[component(record)]
pub struct Gateway {
    /// The headers of its own that it may set.
    pub headers: Vec<String>,
    /// Where the key goes, if in none of the usual headers.
    #[component(name = "key-header")]
    pub key_header: Option<KeyHeader>,
    /// What it suggests configuring.
    pub suggestion: Suggestion,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Image<'a> {
    #[component(name = "media-type")]
    pub media_type: &'a str,
    pub data: &'a str,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub enum Content<'a> {
    #[component(name = "text")]
    Text(&'a str),
    #[component(name = "image")]
    Image(Image<'a>),
}

/// `S` is `&str` on the way in and `String` on the way out.
#[derive(ComponentType, Lift, Lower)]
#[component(record)]
pub struct ToolCall<S> {
    pub id: S,
    pub name: S,
    pub arguments: S,
    pub opaque: Option<S>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct ToolResult<'a> {
    #[component(name = "call-id")]
    pub call_id: &'a str,
    pub name: &'a str,
    pub content: Vec<Content<'a>>,
    #[component(name = "is-error")]
    pub is_error: bool,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Passage<'a> {
    pub text: &'a str,
    pub opaque: Option<&'a str>,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub enum Part<'a> {
    #[component(name = "text")]
    Text(Passage<'a>),
    #[component(name = "reasoning")]
    Reasoning(Passage<'a>),
    #[component(name = "tool-call")]
    ToolCall(ToolCall<&'a str>),
}

#[derive(Default, ComponentType, Lower)]
#[component(record)]
pub struct UserTurn<'a> {
    pub results: Vec<ToolResult<'a>>,
    pub content: Vec<Content<'a>>,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub enum Turn<'a> {
    #[component(name = "user")]
    User(UserTurn<'a>),
    #[component(name = "assistant")]
    Assistant(Vec<Part<'a>>),
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct ToolSpec<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub schema: &'a str,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub enum Thinking {
    #[component(name = "off")]
    Off,
    #[component(name = "minimal")]
    Minimal,
    #[component(name = "low")]
    Low,
    #[component(name = "medium")]
    Medium,
    #[component(name = "high")]
    High,
    #[component(name = "xhigh")]
    XHigh,
    #[component(name = "max")]
    Max,
}

impl From<ThinkingLevel> for Thinking {
    fn from(level: ThinkingLevel) -> Self {
        [Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max][level as usize]
    }
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Request<'a> {
    pub model: &'a str,
    pub system: &'a str,
    pub turns: Vec<Turn<'a>>,
    pub tools: Vec<ToolSpec<'a>>,
    #[component(name = "forbid-calls")]
    pub forbid_calls: bool,
    pub thinking: Option<Thinking>,
    #[component(name = "max-output-tokens")]
    pub max_output_tokens: Option<u32>,
    #[component(name = "model-output-limit")]
    pub model_output_limit: Option<u32>,
    #[component(name = "cache-key")]
    pub cache_key: &'a str,
    pub options: &'a str,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct HttpRequest {
    pub path: String,
    pub headers: Vec<Header>,
    pub body: Vec<u8>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Usage {
    #[component(name = "input-tokens")]
    input: u32,
    #[component(name = "cache-read-tokens")]
    cache_read: u32,
    #[component(name = "cache-write-tokens")]
    cache_write: u32,
    #[component(name = "output-tokens")]
    output: u32,
}

impl From<Usage> for remit_protocol::Usage {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input.into(),
            cache_read_tokens: usage.cache_read.into(),
            cache_write_tokens: usage.cache_write.into(),
            output_tokens: usage.output.into(),
        }
    }
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "wasmtime makes these from their numbers")]
pub enum Stop {
    #[component(name = "complete")]
    Complete,
    #[component(name = "length")]
    Length,
    #[component(name = "refusal")]
    Refusal,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "wasmtime makes these from their numbers")]
pub enum FailureKind {
    #[component(name = "auth")]
    Auth,
    #[component(name = "rate-limit")]
    RateLimit,
    #[component(name = "quota")]
    Quota,
    #[component(name = "overloaded")]
    Overloaded,
    #[component(name = "context-overflow")]
    ContextOverflow,
    #[component(name = "invalid-request")]
    InvalidRequest,
    #[component(name = "server")]
    Server,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Failure {
    kind: FailureKind,
    message: String,
    #[component(name = "retry-after-ms")]
    retry_after_ms: Option<u32>,
}

impl From<Failure> for remit_protocol::ProviderError {
    fn from(failure: Failure) -> Self {
        let kind = match failure.kind {
            FailureKind::Auth => ErrorKind::Auth,
            FailureKind::RateLimit => ErrorKind::RateLimit,
            FailureKind::Quota => ErrorKind::Quota,
            FailureKind::Overloaded => ErrorKind::Overloaded,
            FailureKind::ContextOverflow => ErrorKind::ContextOverflow,
            FailureKind::InvalidRequest => ErrorKind::InvalidRequest,
            FailureKind::Server => ErrorKind::Server,
        };
        let retry_after = failure.retry_after_ms.map(|delay| std::time::Duration::from_millis(delay.into()));
        Self { retry_after, ..Self::new(kind, crate::error::quoted(&failure.message)) }
    }
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum Event {
    #[component(name = "text")]
    Text(String),
    #[component(name = "reasoning")]
    Reasoning(String),
    #[component(name = "seal-text")]
    SealText(String),
    #[component(name = "seal-reasoning")]
    SealReasoning(String),
    #[component(name = "tool-call")]
    ToolCall(ToolCall<String>),
    #[component(name = "usage")]
    Usage(Usage),
    #[component(name = "finish")]
    Finish(Stop),
    #[component(name = "failure")]
    Failure(Failure),
}

//! How the agent loop reaches a model: a [`Provider`] offers [`Model`]s, and each agent opens its own [`Channel`].

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Message, Part, Price, ToolSpec, Usage};

/// One configured endpoint with its credentials.
pub trait Provider: Send + Sync {
    /// The names that a model pin can match.
    fn info(&self) -> &ProviderInfo;

    /// The models known to be served here, for matching bare names such as `sonnet`. Empty without a key.
    fn models(&self) -> Vec<String>;

    /// The model called `name`, listed or not. Sends nothing, and fails if the provider has no key.
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ProviderError>;

    /// Where it keeps keys or compiled code. A session closes these to every tool.
    fn private_paths(&self) -> Vec<PathBuf> {
        vec![]
    }
}

/// The names of a [`Provider`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProviderInfo {
    /// Unique in a session: the `PROVIDER` of `PROVIDER/MODEL`.
    pub id: String,
    /// Whose service it is, such as `anthropic`.
    pub vendor: Option<String>,
    /// A name for people.
    pub display_name: Option<String>,
}

/// One model at one provider.
pub trait Model: Send + Sync {
    /// Its name, window and price.
    fn info(&self) -> &ModelInfo;

    /// A channel for one agent. Channels share no adapter state.
    fn open(&self) -> Box<dyn Channel>;

    /// Begins to load what its first request needs, while that is being put together. It must not block.
    fn load(&self) {}

    /// Begins to do what would delay a request that is some way off, such as connecting. It must not block.
    fn prepare(&self) {}
}

/// What the host knows of a [`Model`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelInfo {
    /// The [`ProviderInfo::id`].
    pub provider: String,
    /// The name that the provider knows it by.
    pub name: String,
    /// How many tokens a request and its reply may hold, if known.
    pub context_window: Option<u64>,
    /// The longest reply that it can give, if known.
    pub max_output_tokens: Option<u64>,
    /// Its price, if known.
    pub price: Option<Price>,
    /// The prices that replace it for a whole request whose input is above so many tokens, in rising order.
    pub price_tiers: Vec<(u64, Price)>,
}

impl ModelInfo {
    /// The price of a request with so many tokens of input, cached ones included.
    pub fn price_at(&self, input_tokens: u64) -> Option<Price> {
        let tier = self.price_tiers.iter().rfind(|(above, _)| input_tokens > *above);
        tier.map(|(_, price)| *price).or(self.price)
    }

    /// `PROVIDER/MODEL`, which is also the `origin` of this model's messages.
    pub fn id(&self) -> String {
        format!("{}/{}", self.provider, self.name)
    }
}

/// One agent's line to a model.
#[async_trait]
pub trait Channel: Send {
    /// Sends `request`, retrying as the provider is configured to, and returns the whole reply.
    /// Dropping the future abandons the request.
    async fn complete(
        &mut self,
        request: &Request<'_>,
        progress: &mut (dyn for<'p> FnMut(Progress<'p>) + Send),
    ) -> Result<Reply, ProviderError>;

    /// The window that the server says it really has, for servers that set their own. It replaces the model's.
    async fn ask_window(&mut self, _progress: &mut (dyn for<'p> FnMut(Progress<'p>) + Send)) -> Option<u64> {
        None
    }
}

/// Everything that a model is sent for one turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// The conversation. Every tool call in it is followed by its result.
    pub messages: &'a [Message],
    /// The tools on offer.
    pub tools: &'a [ToolSpec],
    /// The model must answer in text. The tools are still listed, so that the history stays valid and cached.
    pub forbid_calls: bool,
    /// How hard to think; `None` leaves it to the provider.
    pub thinking: Option<ThinkingLevel>,
    /// A cap on the reply, reasoning included; `None` leaves it to the model's own.
    pub max_output_tokens: Option<u64>,
    /// Stable for one agent, for providers that route prompt caches by key.
    pub cache_key: &'a str,
}

/// How hard a model should think. Adapters pick the nearest level that the model supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are the scale")]
pub enum ThinkingLevel {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl std::str::FromStr for ThinkingLevel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_value(text.to_lowercase().into())
            .map_err(|_| format!("`{text}` is not a thinking level; use off, minimal, low, medium, high, xhigh or max"))
    }
}

/// News of a request in flight.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// More visible text.
    Text(&'a str),
    /// More reasoning.
    Reasoning(&'a str),
    /// The reply advanced without text, as when a tool call's arguments stream in.
    Alive,
    /// An attempt failed, so what it streamed is void. The next begins after `delay`.
    Retrying {
        /// The back-off.
        delay: Duration,
        /// Why the attempt failed.
        error: &'a ProviderError,
    },
    /// The provider says that this attempt costs so many US dollars. That replaces any price for its tokens.
    Billed(f64),
    /// Nothing is sent for this long, because another agent met the provider's rate limit.
    Paused(Duration),
    /// One-off work that the user should hear of, such as compiling a large adapter.
    Notice(&'a str),
}

/// A model's whole reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// Text, reasoning and complete tool calls, in stream order.
    pub parts: Vec<Part>,
    /// Why it ended.
    pub stop: Stop,
    /// What it used, if the provider said.
    pub usage: Option<Usage>,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model finished.
    End,
    /// The model waits for its tool calls.
    ToolUse,
    /// The output limit cut it short.
    Length,
    /// The model or a filter refused.
    Refusal,
    /// The request failed or was interrupted part of the way through.
    Error,
}

/// A failed request.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    /// The class, which decides whether to retry or compact.
    pub kind: ErrorKind,
    /// The cause and the remedy. Never holds a key.
    pub message: String,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
    /// What the provider billed before it failed, if it said.
    pub usage: Option<Usage>,
}

impl ProviderError {
    /// An error with no retry delay and no usage.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, usage: None }
    }
}

/// The classes of [`ProviderError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The key is missing or was rejected.
    Auth,
    /// Too many requests; waiting helps.
    RateLimit,
    /// The account is out of credit; waiting does not help.
    Quota,
    /// The service is too busy.
    Overloaded,
    /// The conversation does not fit the model's window.
    ContextOverflow,
    /// The provider rejected the request as wrong.
    InvalidRequest,
    /// The provider's policy forbids the request, so it is never sent again, changed or not.
    Refused,
    /// The service failed.
    Server,
    /// The connection failed, stalled or was cut.
    Network,
    /// The adapter misbehaved or could not be loaded.
    Adapter,
}

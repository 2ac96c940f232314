//! How Claude models think, on whichever API serves them.

use super::json::Object;
use super::{Part, Request, Thinking, Turn};

/// The cap on a reply's visible part when the request sets none.
const DEFAULT_REPLY: u32 = 32_000;
/// What a model of unknown size is assumed to manage.
const UNKNOWN_LIMIT: u32 = 8192;
const SMALLEST_BUDGET: u32 = 1024;

/// The output cap and the thinking fields of one request.
pub struct Plan {
    /// The cap on the reply, thinking included.
    pub max_tokens: u32,
    mode: Mode,
}

enum Mode {
    Unset,
    Disabled,
    Budget(u32),
    Adaptive(&'static str),
}

impl Plan {
    /// The nearest that the model offers to the level that `request` asks for.
    pub fn new(request: &Request) -> Self {
        let wanted = DEFAULT_REPLY + request.thinking.map_or(0, Thinking::budget);
        let max_tokens =
            request.max_output_tokens.unwrap_or(wanted.min(request.model_output_limit.unwrap_or(UNKNOWN_LIMIT)));
        let version = version(&request.model);
        let mode = match request.thinking {
            None => Mode::Unset,
            Some(_) if version < (3, 7) => Mode::Unset,
            Some(Thinking::Off) => Mode::Disabled,
            Some(Thinking::Minimal) if version >= (4, 6) => Mode::Adaptive("low"),
            Some(Thinking::Xhigh) if version == (4, 6) => Mode::Adaptive("high"),
            Some(level) if version >= (4, 6) => Mode::Adaptive(level.effort()),
            Some(_) if max_tokens <= SMALLEST_BUDGET || continues_without_thinking(&request.turns) => Mode::Unset,
            Some(level) => Mode::Budget(level.budget().min(max_tokens / 4 * 3).max(SMALLEST_BUDGET)),
        };
        Self { max_tokens, mode }
    }

    /// Whether [`Self::write`] adds anything.
    pub fn sets_thinking(&self) -> bool {
        !matches!(self.mode, Mode::Unset)
    }

    /// Adds `thinking` and `output_config`, as far as they apply.
    pub fn write(&self, body: &mut Object) {
        match self.mode {
            Mode::Unset => body,
            Mode::Disabled => body.raw("thinking", r#"{"type":"disabled"}"#),
            Mode::Budget(tokens) => body.object("thinking", |thinking| {
                thinking.field("type", "enabled").field("budget_tokens", &tokens);
            }),
            Mode::Adaptive(effort) => {
                body.raw("thinking", r#"{"type":"adaptive"}"#).object("output_config", |config| {
                    config.field("effort", effort);
                })
            }
        };
    }
}

/// The version in a name such as `claude-3-7-sonnet` or `us.anthropic.claude-opus-4-6-v1`. A Claude without one is
/// taken to be new, and another vendor's model to take a budget.
pub fn version(model: &str) -> (u8, u8) {
    let Some((_, rest)) = model.split_once("claude") else { return (4, 0) };
    let mut numbers = rest.split(['-', '.', '@']).filter(|word| word.len() <= 2).filter_map(|word| word.parse().ok());
    (numbers.next().unwrap_or(u8::MAX), numbers.next().unwrap_or(0))
}

/// Budgeted thinking cannot start in the middle of a run of tool calls, such as one that another model began.
fn continues_without_thinking(turns: &[Turn]) -> bool {
    let start = turns.iter().rposition(|turn| matches!(turn, Turn::User(user) if user.results.is_empty()));
    match start.and_then(|start| turns.get(start + 1)) {
        Some(Turn::Assistant(parts)) => !matches!(parts.first(), Some(Part::Reasoning(_))),
        _ => false,
    }
}

/// What comes back with a passage of reasoning, as this module stores it in the opaque payload.
pub enum Seal<'a> {
    /// The signature of readable reasoning.
    Signature(&'a str),
    /// Reasoning that the provider encrypted.
    Redacted(&'a str),
}

impl<'a> Seal<'a> {
    /// Reads a payload.
    pub fn read(opaque: &'a str) -> Self {
        opaque.strip_prefix("redacted:").map_or(Self::Signature(opaque), Self::Redacted)
    }

    /// The payload to store.
    pub fn opaque(&self) -> String {
        match self {
            Self::Signature(signature) => (*signature).into(),
            Self::Redacted(data) => ["redacted:", data].concat(),
        }
    }
}

/// Whether the turn at `index` should end in a cache breakpoint. The last one writes the cache; the user's turn before
/// it, where the previous request wrote, is marked too because a breakpoint looks back only so many blocks.
pub fn is_breakpoint(turns: &[Turn], index: usize) -> bool {
    index + 3 >= turns.len()
}

//! How Claude models think, on whichever API serves them.

use super::json::Object;
use super::{Part, Request, Thinking, Turn};

/// The cap on a reply's visible part when the request sets none, for models whose window has little room for more.
const DEFAULT_REPLY: u32 = 32_000;
/// What a model of unknown size is assumed to manage: an old one or another vendor's, and any Claude from 4.5.
const UNKNOWN_OLD_LIMIT: u32 = 8192;
const UNKNOWN_NEW_LIMIT: u32 = 64_000;
const SMALLEST_BUDGET: u32 = 1024;
const UNNUMBERED: u8 = u8::MAX;
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// The output cap and the thinking fields of one request.
pub struct Plan {
    /// The cap on the reply, thinking included.
    pub max_tokens: u32,
    mode: Mode,
    /// From 4.7, thinking is hidden unless it is asked for.
    shows_thinking: bool,
    /// From 5, a block of thinking can be bound to all that preceded it. Once any of that has changed, as by
    /// compaction, the request is refused unless it says to drop such blocks.
    drops_stale_thinking: bool,
}

enum Mode {
    Unset,
    Disabled,
    Budget(u32),
    /// With the effort, unless that is left to the model.
    Adaptive(Option<&'static str>),
}

impl Plan {
    /// The nearest that the model offers to the level that `request` asks for. `is_plain` leaves out the newer fields,
    /// for services that refuse them.
    pub fn new(request: &Request, is_plain: bool) -> Self {
        let version = version(&request.model);
        let assumed_limit = if version >= (4, 5) { UNKNOWN_NEW_LIMIT } else { UNKNOWN_OLD_LIMIT };
        let limit = request.model_output_limit.unwrap_or(assumed_limit);
        let wanted =
            if version >= (4, 6) { limit } else { DEFAULT_REPLY + request.thinking.map_or(0, Thinking::budget) };
        let max_tokens = request.max_output_tokens.unwrap_or(wanted.min(limit));

        let thinks_by_default = (5..UNNUMBERED).contains(&version.0);
        let mode = match request.thinking {
            None if thinks_by_default && !is_plain => Mode::Adaptive(None),
            None => Mode::Unset,
            Some(_) if version < (3, 7) => Mode::Unset,
            Some(Thinking::Off) => Mode::Disabled,
            Some(Thinking::Minimal) if version >= (4, 6) => Mode::Adaptive(Some("low")),
            Some(Thinking::Xhigh) if version == (4, 6) => Mode::Adaptive(Some("high")),
            Some(level) if version >= (4, 6) => Mode::Adaptive(Some(level.effort())),
            Some(_) if max_tokens <= SMALLEST_BUDGET || continues_without_thinking(&request.turns) => Mode::Unset,
            Some(level) => Mode::Budget(level.budget().min(max_tokens / 4 * 3).max(SMALLEST_BUDGET)),
        };
        let takes_new_fields = matches!(mode, Mode::Adaptive(_)) && !is_plain;
        Self {
            max_tokens,
            mode,
            shows_thinking: takes_new_fields && version >= (4, 7),
            drops_stale_thinking: takes_new_fields && thinks_by_default,
        }
    }

    /// The beta that the fields of [`Self::write`] belong to, if any.
    pub fn beta(&self) -> Option<&'static str> {
        self.drops_stale_thinking.then_some(BINDING_BETA)
    }

    /// Adds `thinking` and `output_config`, as far as they apply.
    pub fn write(&self, body: &mut Object) {
        match self.mode {
            Mode::Unset => {}
            Mode::Disabled => _ = body.raw("thinking", r#"{"type":"disabled"}"#),
            Mode::Budget(tokens) => {
                body.object("thinking", |thinking| {
                    _ = thinking.field("type", "enabled").field("budget_tokens", &tokens)
                });
            }
            Mode::Adaptive(effort) => {
                body.object("thinking", |thinking| {
                    thinking.field("type", "adaptive").optional("display", self.shows_thinking.then_some("summarized"));
                    if self.drops_stale_thinking {
                        thinking.raw("block_binding", r#"{"prefix_mismatch_behavior":"drop_block"}"#);
                    }
                });
                if let Some(effort) = effort {
                    body.object("output_config", |config| _ = config.field("effort", effort));
                }
            }
        }
    }
}

/// The version in a name such as `claude-3-7-sonnet` or `us.anthropic.claude-opus-4-6-v1`. A Claude without one is
/// taken to be new, and another vendor's model to take a budget.
pub fn version(model: &str) -> (u8, u8) {
    let Some((_, rest)) = model.split_once("claude") else { return (4, 0) };
    let mut numbers = rest.split(['-', '.', '@']).filter(|word| word.len() <= 2).filter_map(|word| word.parse().ok());
    (numbers.next().unwrap_or(UNNUMBERED), numbers.next().unwrap_or(0))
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

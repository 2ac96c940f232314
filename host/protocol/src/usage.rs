//! Tokens and money.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Token counts. The four never overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Input that was neither read from nor written to the provider's cache.
    pub input_tokens: u64,
    /// Input served from the provider's cache.
    pub cache_read_tokens: u64,
    /// Input written to the provider's cache.
    pub cache_write_tokens: u64,
    /// Output, reasoning included.
    pub output_tokens: u64,
}

impl Usage {
    /// All the input, cached or not.
    pub fn input(&self) -> u64 {
        self.input_tokens.saturating_add(self.cache_read_tokens).saturating_add(self.cache_write_tokens)
    }

    /// All four counts together.
    pub fn total(&self) -> u64 {
        self.input().saturating_add(self.output_tokens)
    }
}

// Saturating, because an adapter can report any number.
impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    /// For uncached input.
    pub input: f64,
    /// For input read from the cache.
    pub cache_read: f64,
    /// For input written to the cache.
    pub cache_write: f64,
    /// For output.
    pub output: f64,
}

impl Price {
    /// What `usage` costs, in dollars.
    pub fn of(&self, usage: &Usage) -> f64 {
        let micro_dollars = self.input * usage.input_tokens as f64
            + self.cache_read * usage.cache_read_tokens as f64
            + self.cache_write * usage.cache_write_tokens as f64
            + self.output * usage.output_tokens as f64;
        micro_dollars / 1e6
    }
}

/// Tokens, and what they cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    /// The token counts.
    #[serde(flatten)]
    pub tokens: Usage,
    /// Dollars, or `None` if any of the tokens has no known price.
    pub cost_usd: Option<f64>,
}

impl Spend {
    /// `tokens` at `price`.
    pub fn new(tokens: Usage, price: Option<&Price>) -> Self {
        Self { tokens, cost_usd: price.map(|price| price.of(&tokens)) }
    }
}

impl Default for Spend {
    fn default() -> Self {
        Self { tokens: Usage::default(), cost_usd: Some(0.0) }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(ours, theirs)| ours + theirs);
    }
}

impl std::fmt::Display for Spend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} tokens, ", self.tokens.total())?;
        match self.cost_usd {
            Some(cost) => write!(f, "${cost:.4}"),
            None => f.write_str("price unknown"),
        }
    }
}

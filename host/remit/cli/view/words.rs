//! Numbers, times and lists as people read them.

use std::fmt::Display;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use remit::protocol::{Code, Spend, Usage};

const MAX_FILES_NAMED: usize = 20;

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn listed(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

pub fn duration(microseconds: u64) -> String {
    match microseconds / 1_000_000 {
        0..10 => format!("{:.1}s", (microseconds / 100_000) as f64 / 10.0),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// The present, in the unit of an event's time.
pub fn now() -> u64 {
    Timestamp::now().as_microsecond().unsigned_abs()
}

/// An event's time as a local date and time.
pub fn date(at: u64) -> String {
    let time = Timestamp::from_microsecond(at.cast_signed()).unwrap_or_default();
    TimeZone::system().to_datetime(time).strftime("%F %R").to_string()
}

pub fn amount(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub fn dollars(spend: &Spend) -> Option<String> {
    spend.cost_usd.map(|cost| if cost > 0.0 && cost < 0.1 { format!("${cost:.4}") } else { format!("${cost:.2}") })
}

pub fn tokens(spend: &Spend) -> String {
    format!("{} tokens", amount(spend.tokens.total()))
}

/// Dollars, or tokens where the price is unknown.
pub fn cost(spend: &Spend) -> String {
    dollars(spend).unwrap_or_else(|| tokens(spend))
}

pub fn spend(spend: &Spend) -> String {
    format!("{} · {}", tokens(spend), dollars(spend).as_deref().unwrap_or("price unknown"))
}

/// The titles of a [`breakdown`].
pub const BREAKDOWN: [&str; 4] = ["Input", "Cached", "Output", "Cost"];

pub fn breakdown(spend: &Spend) -> [String; 4] {
    let Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens } = spend.tokens;
    let cost = dollars(spend).unwrap_or_else(|| "no price".into());
    [amount(input_tokens.saturating_add(cache_write_tokens)), amount(cache_read_tokens), amount(output_tokens), cost]
}

pub fn changed(files: &[String]) -> String {
    if files.is_empty() { "no files changed".into() } else { format!("changed {}", some_of(files)) }
}

pub fn some_of(files: &[String]) -> String {
    match files.split_at(files.len().min(MAX_FILES_NAMED)) {
        (named, []) => named.join(", "),
        (named, others) => format!("{} and {} more", named.join(", "), others.len()),
    }
}

pub fn retry(delay_ms: u64, reason: &str) -> String {
    match delay_ms {
        0 => format!("Retrying: {reason}"),
        _ => format!("Retrying in {}: {reason}", duration(delay_ms.saturating_mul(1000))),
    }
}

pub fn code(code: Code) -> String {
    serde_json::json!(code).as_str().unwrap_or_default().replace('_', " ")
}

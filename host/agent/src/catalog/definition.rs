//! One delegate, as its Markdown file describes it.

use std::time::Duration;

use remit_protocol::ThinkingLevel;

use super::frontmatter::{Frontmatter, items};
use super::tool_list::{READ_TOOLS, ToolList};
use super::{Diagnostic, Document};

const MAX_TURNS: u32 = 80;
const DEFAULT_IDLE_SECONDS: f64 = 600.0;
const MIN_IDLE_SECONDS: f64 = 10.0;
const MIN_TOTAL_SECONDS: f64 = 60.0;
const MAX_SECONDS: f64 = 21_600.0;
const MAX_NAME_CHARS: usize = 64;

/// A kind of delegate.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// What `Task` calls it. Only letters, digits, `-`, `_` and `.`.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// Its system prompt.
    pub body: String,
    /// Its file's path, `builtin` or `inline`.
    pub source: String,
    /// What it may call.
    pub tools: ToolList,
    /// The model that it is pinned to. `None` inherits its parent's.
    pub model: Option<String>,
    /// How hard it thinks. `None` follows the session.
    pub thinking: Option<ThinkingLevel>,
    /// How many turns it gets before it must report.
    pub max_turns: Option<u32>,
    /// How long its model may stay silent.
    pub idle_timeout: Duration,
    /// How long it may run, once it has a lane.
    pub max_duration: Duration,
    /// The most that it and its own delegates may spend, in dollars.
    pub max_cost: Option<f64>,
    /// The read-only delegates that it may call.
    pub delegates: Vec<String>,
    /// Whether its prompt includes `AGENTS.md`.
    pub project_instructions: bool,
}

impl Definition {
    /// Reads a document. What is odd but harmless goes to `warnings`.
    pub fn parse(document: &Document, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let front = Frontmatter::parse(document)?;
        if !front.present {
            return Err(front.fault(1, "a definition begins with frontmatter between two `---` lines"));
        }
        let name = slug(&front.text("name")?.filter(|name| !name.is_empty()).unwrap_or_else(|| document.name.clone()));
        if name.is_empty() || name.eq_ignore_ascii_case(remit_tools::MAIN_AGENT) {
            return Err(front.fault(
                front.get("name").map_or(1, |field| field.line),
                "`name` must hold a letter or digit, and cannot be `main`",
            ));
        }
        let delegates = match front.get("delegates") {
            Some(field) => {
                items(&field.value).ok_or_else(|| front.fault(field.line, "`delegates` must be a list of names"))?
            }
            None if name.eq_ignore_ascii_case("worker") => vec!["explorer".into()],
            None => vec![],
        };
        const SECONDS: &str = "a number of seconds, or a time such as 90s, 10m or 2h";
        let idle = front.parsed(&["idletimeout"], SECONDS, seconds)?;
        let minutes = front.parsed(&["timeoutmins"], "a number of minutes", amount)?;
        let total = front.parsed(&["maxduration"], SECONDS, seconds)?.or(minutes.map(|minutes| minutes * 60.0));
        let thinking =
            |text: &str| if is_any(text, &["inherit", "default"]) { Some(None) } else { text.parse().ok().map(Some) };
        Ok(Self {
            description: front.text("description")?.unwrap_or_default(),
            body: front.body.into(),
            source: document.source.clone(),
            model: front.text("model")?.filter(|model| !is_any(model, &["", "inherit"])),
            thinking: front
                .parsed(&["thinkinglevel", "thinking"], "off, minimal, low, medium, high, xhigh or max", thinking)?
                .flatten(),
            max_turns: front.parsed(&["maxturns", "maxsteps", "steps"], "a whole number, or none", turns)?.flatten(),
            idle_timeout: Duration::from_secs_f64(
                idle.unwrap_or(DEFAULT_IDLE_SECONDS).clamp(MIN_IDLE_SECONDS, MAX_SECONDS),
            ),
            max_duration: Duration::from_secs_f64(total.unwrap_or(MAX_SECONDS).clamp(MIN_TOTAL_SECONDS, MAX_SECONDS)),
            max_cost: front.parsed(&["maxcost"], "a number of dollars", |text| amount(text.trim_start_matches('$')))?,
            project_instructions: front.flag("projectinstructions")?.unwrap_or(false),
            delegates: delegates.into_iter().filter(|name| !name.eq_ignore_ascii_case("none")).collect(),
            tools: ToolList::parse(&front, warnings)?,
            name,
        })
    }

    /// Why it must not run although it is well formed. It stays selected, so that the fault cannot go unnoticed.
    pub fn refusal(&self) -> Option<String> {
        let only_reads = !self.tools.inherit && self.tools.names.iter().all(|tool| READ_TOOLS.contains(tool));
        (self.name.eq_ignore_ascii_case("explorer") && !only_reads).then(|| {
            let (source, held) = (&self.source, self.tools.labels().join(", "));
            format!("explorer is refused: it may hold only Read, Glob and Grep, and {source} gives it {held}; remove the others or rename it")
        })
    }
}

/// Names become ids and file names.
fn slug(name: &str) -> String {
    let words = name.split(|character: char| !character.is_alphanumeric() && !"-_.".contains(character));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let trimmed = joined.trim_matches('.');
    trimmed[..trimmed.floor_char_boundary(MAX_NAME_CHARS)].to_owned()
}

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
}

fn seconds(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit.to_lowercase().as_str() {
        "" | "s" | "sec" | "seconds" => 1.0,
        "m" | "min" | "minutes" => 60.0,
        "h" | "hours" => 3600.0,
        _ => return None,
    };
    Some(amount(number)? * scale)
}

fn turns(text: &str) -> Option<Option<u32>> {
    if is_any(text, &["none", "unlimited"]) {
        return Some(None);
    }
    let count: u64 = text.parse().ok()?;
    Some((count > 0).then_some(count.min(MAX_TURNS.into()) as u32))
}

//! One delegate, as its Markdown file describes it.

use std::time::Duration;

use remit_protocol::ThinkingLevel;
use remit_protocol::text::one_line;

use super::frontmatter::{Frontmatter, items, scalar, truth};
use super::tool_list::{READ_TOOLS, ToolList};
use super::{Diagnostic, Document, tool_keys};

const MAX_TURNS: u32 = 80;
const DEFAULT_IDLE_SECONDS: f64 = 600.0;
const MIN_IDLE_SECONDS: f64 = 10.0;
const MIN_TOTAL_SECONDS: f64 = 60.0;
const MAX_SECONDS: f64 = 21_600.0;
const MAX_NAME_CHARS: usize = 64;

/// A kind of delegate.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// What `Task` calls it. One line, as its author wrote it.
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
    /// The models that take over, in order, when that one cannot be reached.
    pub fallback_models: Vec<String>,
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
    /// Whether it is given `AGENTS.md` and its like.
    pub project_instructions: bool,
    /// Whether it always works in a draft.
    pub is_isolated: bool,
    /// Whether its own file disables it.
    pub switched_off: bool,
}

impl Definition {
    /// Reads a document. What is odd but harmless goes to `warnings`.
    pub fn parse(document: &Document, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        Self::parse_among(document, &[], warnings)
    }

    /// Like [`Self::parse`], where a definition can also name `other_tools`, such as plugins.
    pub(super) fn parse_among(
        document: &Document,
        other_tools: &[String],
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let front = Frontmatter::parse(document)?;
        if !front.present {
            return Err(front.fault(1, "a definition begins with frontmatter between two `---` lines"));
        }
        let name = front.text("name").unwrap_or_else(|| document.name.clone());
        let name = one_line(&name, MAX_NAME_CHARS);
        if !name.contains(char::is_alphanumeric) || same_name(&name, remit_tools::MAIN_AGENT) {
            return Err(front.fault(
                front.get("name").map_or(1, |field| field.line),
                "`name` must hold a letter or digit, and cannot be `main`",
            ));
        }
        let tools = tool_keys::read(&front, other_tools, document.is_claudes("agents"), warnings)?;
        let acts = tools.writes() || tools.names.contains(&"Bash");
        let may_delegate = !["Task", "Agent", "Subagent"].iter().any(|tool| tools.denies(tool));
        let delegates = match front.get("delegates") {
            Some(field) => {
                items(&field.value).ok_or_else(|| front.fault(field.line, "`delegates` must be a list of names"))?
            }
            None if same_name(&name, "worker") => vec!["explorer".into()],
            None => vec![],
        };
        let fallback_models = match front.get("fallbackmodels") {
            Some(field) => items(&field.value)
                .ok_or_else(|| front.fault(field.line, "`fallbackModels` must be a list of models"))?,
            None => vec![],
        };
        if let Some(field) = front.get("hooks").filter(|_| front.text("hooks").is_some()) {
            let message = "`hooks` is not supported, so nothing that it would enforce is enforced";
            warnings.push(front.fault(field.line, message));
        }
        let is_isolated = or_ignored(front.parsed(&["isolation"], "worktree, draft or none", isolation), warnings);
        for key in ["skills", "mcpServers", "memory", "effort"].into_iter().filter(|_| document.is_claudes("agents")) {
            let field = front.get(&key.to_lowercase());
            warnings.extend(field.map(|field| front.fault(field.line, format!("`{key}` is not honoured"))));
        }
        const SECONDS: &str = "a number of seconds, or a time such as 90s, 10m or 2h";
        const LEVELS: &str = "off, minimal, low, medium, high, xhigh or max";
        const TURNS: &str = "a whole number, or none";
        let idle = front.parsed(&["idletimeout"], SECONDS, seconds)?;
        let minutes = front.parsed(&["timeoutmins"], "a number of minutes", amount)?;
        let total = front.parsed(&["maxduration"], SECONDS, seconds)?.or(minutes.map(|minutes| minutes * 60.0));
        // Other hosts give these two keys other meanings as well.
        let foreign_thinking = or_ignored(front.parsed(&["thinking"], LEVELS, thinking), warnings);
        let foreign_turns = or_ignored(front.parsed(&["steps"], TURNS, turns), warnings);
        let says = |key: &str, value: bool| front.text(key).and_then(|text| truth(&text)) == Some(value);
        Ok(Self {
            description: front.text("description").unwrap_or_default(),
            body: front.body.into(),
            source: document.source.clone(),
            model: pin(&front).filter(|model| !is_any(model, &["inherit", "default"])),
            fallback_models,
            thinking: front.parsed(&["thinkinglevel"], LEVELS, thinking)?.or(foreign_thinking).flatten(),
            max_turns: front.parsed(&["maxturns", "maxsteps"], TURNS, turns)?.or(foreign_turns).flatten(),
            is_isolated: is_isolated.unwrap_or_default(),
            switched_off: says("disable", true) || says("disabled", true) || says("enabled", false),
            idle_timeout: Duration::from_secs_f64(
                idle.unwrap_or(DEFAULT_IDLE_SECONDS).clamp(MIN_IDLE_SECONDS, MAX_SECONDS),
            ),
            max_duration: Duration::from_secs_f64(total.unwrap_or(MAX_SECONDS).clamp(MIN_TOTAL_SECONDS, MAX_SECONDS)),
            max_cost: front.parsed(&["maxcost"], "a number of dollars", |text| amount(text.trim_start_matches('$')))?,
            project_instructions: front
                .flag("projectinstructions")?
                .unwrap_or(acts || same_name(&name, "code-reviewer")),
            delegates: delegates
                .into_iter()
                .filter(|name| may_delegate && !name.eq_ignore_ascii_case("none"))
                .collect(),
            tools,
            name,
        })
    }

    /// Whether `name` is its name, in any case and with dashes or spaces.
    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }

    /// Its name as ids and file names hold it: only letters, digits, `-`, `_` and `.`.
    pub fn slug(&self) -> String {
        slug(&self.name)
    }

    /// Why it must not run although it is well formed. It stays selected, so that the fault cannot go unnoticed.
    pub fn refusal(&self) -> Option<String> {
        if self.switched_off {
            return Some(format!("{} is refused: {} disables it", self.name, self.source));
        }
        let only_reads = !self.tools.inherit
            && self.tools.others.is_empty()
            && self.tools.names.iter().all(|tool| READ_TOOLS.contains(tool));
        (self.is_named("explorer") && !only_reads).then(|| {
            let (source, held) = (&self.source, self.tools.labels().join(", "));
            format!("explorer is refused: it may hold only Read, Glob and Grep, and {source} gives it {held}; remove the others or rename it")
        })
    }
}

/// Whether two names differ only in case and spacing, like `Code Reviewer` and `code-reviewer`.
pub(super) fn same_name(one: &str, other: &str) -> bool {
    slug(one).eq_ignore_ascii_case(&slug(other))
}

fn slug(name: &str) -> String {
    let words = name.split(|character: char| !character.is_alphanumeric() && !"-_.".contains(character));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let trimmed = joined.trim_start_matches(['.', '-']);
    trimmed[..trimmed.floor_char_boundary(MAX_NAME_CHARS)].to_owned()
}

/// Of a list of models the first counts, since nothing falls back.
fn pin(front: &Frontmatter<'_>) -> Option<String> {
    let value = &front.get("model")?.value;
    value.get(0).and_then(scalar).or_else(|| front.text("model"))
}

fn or_ignored<T>(parsed: Result<Option<T>, Diagnostic>, warnings: &mut Vec<Diagnostic>) -> Option<T> {
    parsed.unwrap_or_else(|mut warning| {
        warning.message += "; it is ignored";
        warnings.push(warning);
        None
    })
}

fn thinking(text: &str) -> Option<Option<ThinkingLevel>> {
    match text {
        _ if is_any(text, &["inherit", "default", "auto", "true"]) => Some(None),
        _ if is_any(text, &["none", "false"]) => Some(Some(ThinkingLevel::Off)),
        _ => text.parse().ok().map(Some),
    }
}

fn isolation(text: &str) -> Option<bool> {
    let is_isolated = is_any(text, &["worktree", "draft", "true"]);
    (is_isolated || is_any(text, &["none", "off", "false"])).then_some(is_isolated)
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
    if is_any(text, &["none", "unlimited", "-1"]) {
        return Some(None);
    }
    let count: u64 = text.parse().ok()?;
    Some((count > 0).then_some(count.min(MAX_TURNS.into()) as u32))
}

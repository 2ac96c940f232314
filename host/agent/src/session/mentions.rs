//! `@path` in a prompt.

use std::ops::RangeInclusive;
use std::path::Path;

use remit_protocol::{Content, EventKind, Rule, ToolCall};
use remit_sandbox::Limit;
use remit_tools::MAIN_AGENT;
use serde_json::json;

use super::Session;

const MAX_MENTIONS: usize = 20;
/// A pasted log can hold any number of words that begin with `@`.
const MAX_CANDIDATES: usize = 500;
/// The user asked for the file, so more comes than of a file that a model only glances at.
const MAX_LINES: usize = 2000;

#[derive(PartialEq)]
struct Mention {
    /// As it was written, without the `@`.
    written: String,
    path: String,
    lines: Option<RangeInclusive<usize>>,
    /// Whether it can hardly be anything but a file's name, unlike `@property` or `@types/node`.
    is_surely_file: bool,
}

impl Session {
    /// `text` followed by each file that it mentions as `@path`, each read by a logged call of Read. Of one that cannot
    /// be attached, a `notice` says why. If `text` is `/name` and arguments, that skill or command takes its place first.
    pub async fn with_mentions(&self, text: &str) -> Vec<Content> {
        let expanded = self.expand_command(text).await;
        let text = expanded.as_deref().unwrap_or(text);
        // Nothing that needs approval is inside this grant, so a mention never raises a question.
        let allowed = self.tools().consent().allowed(MAIN_AGENT);
        let reader = self.0.main.narrowed(Limit::new(Rule::Mention).only(allowed));
        let tell = |mention: &Mention, why: &str| {
            let text = format!("@{} was not attached: {why}", mention.written);
            // If the log fails, so does the prompt.
            let _ = self.0.main.emit(EventKind::Notice { text: text.clone() });
            text
        };
        let (existing, missing) = self.by_existence(mentions(text)).await;
        for mention in missing.iter().filter(|mention| mention.is_surely_file).take(MAX_MENTIONS) {
            tell(mention, "there is no such file.");
        }
        if let Some(mention) = existing.get(MAX_MENTIONS) {
            tell(mention, &format!("a prompt can attach {MAX_MENTIONS} files, so neither was any after it."));
        }
        let mut content = vec![Content::text(text)];
        for mention in existing.iter().take(MAX_MENTIONS) {
            let (offset, last) = mention.lines.clone().unwrap_or(1..=MAX_LINES).into_inner();
            let arguments = json!({"path": mention.path, "offset": offset, "limit": last - offset + 1});
            let read = ToolCall::new(format!("mention_{:08x}", fastrand::u32(..)), "Read", arguments);
            let outcome = self.tools().execute(&reader, &read).await;
            if outcome.is_ok() {
                content.push(Content::text(format!("[@{}]", mention.written)));
                content.extend(outcome.content);
                continue;
            }
            let why = match outcome.decision.rule {
                Rule::Mention => format!("it is outside the workspace; allow it with `read={}`.", mention.path),
                _ => outcome.text(),
            };
            content.push(Content::text(format!("[{}]", tell(mention, &why))));
        }
        content
    }

    /// Those that name something, and those that do not.
    async fn by_existence(&self, mentions: Vec<Mention>) -> (Vec<Mention>, Vec<Mention>) {
        if mentions.is_empty() {
            return (vec![], vec![]);
        }
        let workspace = self.tools().workspace().clone();
        let exists = move |path: &str| workspace.locate(path).is_ok_and(|target| target.metadata().is_ok());
        let check = move || {
            // A name may itself end in what looks like a range.
            let whole = |it: Mention| match it.lines.is_some() && exists(&it.written) {
                true => Mention { path: it.written.clone(), lines: None, ..it },
                false => it,
            };
            mentions.into_iter().map(whole).partition(|mention| exists(&mention.path))
        };
        tokio::task::spawn_blocking(check).await.unwrap_or_default()
    }
}

fn mentions(text: &str) -> Vec<Mention> {
    let begins_word =
        |at: &usize| text[..*at].chars().next_back().is_none_or(|it| it.is_whitespace() || "([".contains(it));
    let mut found = Vec::new();
    for at in text.match_indices('@').map(|(at, _)| at).filter(begins_word).take(MAX_CANDIDATES) {
        found.extend(mention_at(&text[at + 1..]).filter(|mention| !found.contains(mention)));
    }
    found
}

/// The mention with which `text` begins.
fn mention_at(text: &str) -> Option<Mention> {
    let line = text.lines().next()?;
    if let Some(quote) = line.chars().next().filter(|first| "\"'`".contains(*first)) {
        let (path, rest) = line[1..].split_once(quote)?;
        let suffix = word(rest);
        let lines = suffix.strip_prefix(['#', ':']).and_then(range);
        let written = format!("{quote}{path}{quote}{}", if lines.is_some() { suffix } else { "" });
        return Some(Mention { written, path: path.into(), lines, is_surely_file: true }).filter(|_| !path.is_empty());
    }
    // Editors paste `[@name](file:///path#L1:9)`.
    let link = line.split_once(']').and_then(|(_, rest)| rest.strip_prefix('(')?.split_once(')')).map(|(url, _)| url);
    let written = link.filter(|url| url.starts_with("file://")).unwrap_or_else(|| word(line));
    let mut splits = written.match_indices(['#', ':']).map(|(at, _)| (&written[..at], range(&written[at + 1..])));
    let (path, lines) = splits.find(|(_, lines)| lines.is_some()).unwrap_or((written, None));
    let (path, is_url) = match path.strip_prefix("file://") {
        Some(encoded) => (percent_encoding::percent_decode_str(encoded).decode_utf8_lossy().into_owned(), true),
        None => (path.replace("\\ ", " "), false),
    };
    let extension = Path::new(&path).extension().and_then(|it| it.to_str()).unwrap_or_default();
    let has_extension = (1..=4).contains(&extension.len()) && extension.chars().all(char::is_alphanumeric);
    let is_surely_file = is_url || (has_extension && !path.contains("://"));
    (!path.is_empty()).then(|| Mention { written: written.into(), path, lines, is_surely_file })
}

/// Up to the first space that has no backslash before it, and without the sentence's punctuation.
fn word(text: &str) -> &str {
    let is_end = |(at, letter): &(usize, char)| letter.is_whitespace() && !text[..*at].ends_with('\\');
    let end = text.char_indices().find(is_end).map_or(text.len(), |(at, _)| at);
    text[..end].trim_end_matches([',', '.', ':', ';', '?', '!', ')'])
}

/// `10`, `10-20`, `L10-L20` or `L10:20`.
fn range(text: &str) -> Option<RangeInclusive<usize>> {
    let number = |text: &str| text.strip_prefix('L').unwrap_or(text).parse::<u32>().ok().map(|it| it.max(1) as usize);
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    let (first, last) = (number(first)?, number(last)?);
    // A compiler's `10:5` is a line and a column.
    Some(first..=last.max(first))
}

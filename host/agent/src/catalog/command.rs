//! Skills and prompt templates, and how one becomes a prompt when the user types `/name`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use remit_protocol::text::one_line;

use super::files::skill_folder;
use super::frontmatter::{Frontmatter, items, loose};
use super::{Diagnostic, Document};

const MAX_NAME_CHARS: usize = 60;

/// Claude Code's keys that have no effect here, each with what happens instead.
pub(super) const UNHONOURED_KEYS: [(&str, &str); 7] = [
    ("allowed-tools", "a skill or command approves nothing"),
    ("disallowed-tools", "use `deny`"),
    ("hooks", "only those of the settings run"),
    ("model", "the session's model is used"),
    ("effort", "the session's thinking level is used"),
    ("context", "it runs in the conversation"),
    ("paths", "it is offered everywhere"),
];

/// Instructions that the main agent loads when it needs them, or that the user sends as `/name`.
#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    /// What the `Skill` tool takes, or what follows the slash.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// The instructions.
    pub body: String,
    /// The path of its file.
    pub source: String,
    /// Where its other files are. A template has none.
    pub folder: Option<PathBuf>,
    /// The names by which its text refers to the arguments, in order.
    pub(super) argument_names: Vec<String>,
    /// Whether it is one of Remit's templates, in which a placeholder with no argument becomes nothing.
    pub(super) is_template: bool,
}

/// A file of a skill or a command, as its frontmatter describes it.
pub(super) struct Parsed {
    pub skill: Skill,
    /// The name of its file or folder, fit to follow a slash.
    pub file_name: String,
    pub is_for_model: bool,
    pub is_for_user: bool,
    /// Which of [`UNHONOURED_KEYS`] it sets.
    pub unhonoured: Vec<&'static str>,
}

impl Parsed {
    pub fn read(document: &Document, is_skill: bool) -> Result<Self, Diagnostic> {
        let front = Frontmatter::parse(document)?;
        let file_name = slash_name(&document.name);
        let described = Vec::from_iter(["description", "whentouse"].into_iter().filter_map(|key| front.text(key)));
        let names = front.get("arguments").and_then(|field| items(&field.value)).unwrap_or_default();
        let skill = Skill {
            name: front
                .text("name")
                .filter(|_| is_skill)
                .unwrap_or_else(|| if is_skill { document.name.clone() } else { file_name.clone() }),
            description: if described.is_empty() { one_line(front.body, 80) } else { described.join(" ") },
            body: front.body.into(),
            source: document.source.clone(),
            folder: is_skill.then(|| skill_folder(document.source.as_ref())).flatten(),
            argument_names: names.iter().flat_map(|names| names.split_whitespace()).map(Into::into).collect(),
            is_template: !is_skill && !document.is_claudes("commands"),
        };
        Ok(Self {
            skill,
            file_name,
            is_for_model: is_skill && front.flag("disablemodelinvocation")? != Some(true),
            is_for_user: front.flag("userinvocable")? != Some(false),
            unhonoured: UNHONOURED_KEYS
                .map(|(key, _)| key)
                .into_iter()
                .filter(|key| front.text(&loose(key)).is_some())
                .collect(),
        })
    }
}

pub(super) fn slash_name(name: &str) -> String {
    one_line(name, MAX_NAME_CHARS).replace(char::is_whitespace, "-")
}

/// A part of a skill's text.
#[derive(Debug, PartialEq)]
pub enum Piece {
    /// It stands as it is.
    Text(String),
    /// Its output stands in its place. It is written `` !`COMMAND` ``.
    Command(String),
}

impl Skill {
    /// Its text with `arguments` in the place of its placeholders, or after it if it has none. What the arguments hold
    /// is never taken for a command.
    pub fn expand(&self, arguments: &str, workspace: &Path) -> Vec<Piece> {
        let mut filler = Filler { skill: self, arguments, words: words(arguments), workspace, has_placeholder: false };
        let (mut pieces, mut rest) = (Vec::new(), self.body.trim());
        pieces.extend(self.heading().map(Piece::Text));
        while let Some((whole, command)) = inline_command(rest).filter(|_| !self.is_template) {
            pieces.push(Piece::Text(filler.fill(&rest[..whole.start])));
            pieces.push(Piece::Command(filler.fill(command)));
            rest = &rest[whole.end..];
        }
        pieces.push(Piece::Text(filler.fill(rest)));
        if !filler.has_placeholder && !arguments.is_empty() {
            pieces.push(Piece::Text(format!("\n\n{arguments}")));
        }
        pieces
    }

    fn heading(&self) -> Option<String> {
        Some(format!("[The skill {}; paths in it are relative to {}]\n", self.name, self.folder.as_ref()?.display()))
    }
}

struct Filler<'a> {
    skill: &'a Skill,
    arguments: &'a str,
    words: Vec<&'a str>,
    workspace: &'a Path,
    has_placeholder: bool,
}

impl Filler<'_> {
    fn fill(&mut self, text: &str) -> String {
        let mut parts = text.split('$');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let argument = self.argument(part);
            let (value, length) = if let Some(folder) = self.folder(part) {
                folder
            } else if argument.is_some() && filled.ends_with('\\') && !self.skill.is_template {
                filled.pop();
                ("$".into(), 0)
            } else {
                self.has_placeholder |= argument.is_some();
                argument.unwrap_or(("$".into(), 0))
            };
            filled.extend([&*value, &part[length..]]);
        }
        filled
    }

    /// The value and the length of the variable that `text`, which follows a `$`, begins with.
    fn folder(&self, text: &str) -> Option<(String, usize)> {
        let known =
            [("{CLAUDE_SKILL_DIR}", self.skill.folder.as_deref()), ("{CLAUDE_PROJECT_DIR}", Some(self.workspace))];
        let (name, folder) = known.into_iter().find(|(name, _)| text.starts_with(name))?;
        Some((folder?.display().to_string(), name.len()))
    }

    /// Likewise for a placeholder.
    fn argument(&self, text: &str) -> Option<(String, usize)> {
        let Skill { is_template, argument_names, body, .. } = self.skill;
        let word = |index: usize| self.words.get(index).copied();
        let indexed = text.strip_prefix("ARGUMENTS[").and_then(|rest| Some(rest.split_once(']')?.0));
        let name = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default();
        let (value, length) = match text.as_bytes() {
            _ if let Some(digits) = indexed => (word(digits.parse().ok()?)?, "ARGUMENTS[]".len() + digits.len()),
            _ if text.starts_with("ARGUMENTS") => (self.arguments, "ARGUMENTS".len()),
            [b'@', ..] if *is_template => (self.arguments, 1),
            // `$100` is an amount.
            [digit @ b'0'..=b'9', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_digit) => {
                // Claude Code has counted from one, and now counts from zero.
                let first = if !is_template && has_argument_zero(body) { b'0' } else { b'1' };
                (word(digit.checked_sub(first)?.into()).or(is_template.then_some(""))?, 1)
            }
            _ => (word(argument_names.iter().position(|known| known == name)?).unwrap_or_default(), name.len()),
        };
        Some((value.into(), length))
    }
}

fn has_argument_zero(body: &str) -> bool {
    let is_amount = |rest: &str| rest.trim_start_matches('.').starts_with(|next: char| next.is_ascii_digit());
    body.contains("$ARGUMENTS[") || body.split("$0").skip(1).any(|rest| !is_amount(rest))
}

/// Where the first `` !`COMMAND` `` or block fenced with ```` ```! ```` is, and its command.
fn inline_command(text: &str) -> Option<(Range<usize>, &str)> {
    let between = |opening: &str, closing: &str| {
        let starts_word = |at: &usize| text[..*at].chars().next_back().is_none_or(char::is_whitespace);
        let start = text.match_indices(opening).map(|(at, _)| at).find(starts_word)?;
        let (command, _) = text[start + opening.len()..].split_once(closing)?;
        Some((start..start + opening.len() + command.len() + closing.len(), command))
    };
    [between("!`", "`"), between("```!\n", "\n```")].into_iter().flatten().min_by_key(|(whole, _)| whole.start)
}

/// Split at spaces, except between double quotes.
fn words(arguments: &str) -> Vec<&str> {
    let mut words = vec![];
    for (index, piece) in arguments.split('"').enumerate() {
        if index % 2 == 1 { words.push(piece) } else { words.extend(piece.split_whitespace()) }
    }
    words
}

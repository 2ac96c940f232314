//! Frontmatter as people write it, which is often not quite YAML.

use serde_yaml::{Mapping, Value};

use super::{Diagnostic, Document};

/// The keys that take tools away, as the various hosts spell them.
pub(super) const DENY_KEYS: [&str; 9] = [
    "deny",
    "denytools",
    "deniedtools",
    "disallowedtools",
    "excludetools",
    "excludedtools",
    "disabledtools",
    "blockedtools",
    "forbiddentools",
];
/// The other keys that bound a delegate, and so must not be set twice.
const BOUNDING_KEYS: &str = "tools allowedtools model thinkinglevel maxturns maxsteps idletimeout maxduration timeoutmins \
    delegates maxcost projectinstructions readonly permission permissions permissionmode sandboxmode write edit bash \
    fallbackmodels spawning disable disabled enabled";
/// Of these the first counts.
const OTHER_KEYS: &str = "name description thinking steps hooks isolation color category mode kind temperature skills \
    disablemodelinvocation userinvocable argumenthint arguments whentouse effort mcpservers";
/// These are common in prose too, so they count only in valid YAML.
const WORDLIKE_KEYS: [&str; 3] = ["context", "paths", "memory"];

fn is_bounding(key: &str) -> bool {
    DENY_KEYS.contains(&key) || BOUNDING_KEYS.split(' ').any(|known| known == key)
}

/// Only these keys end a loosely written description. Any other `word:` inside one is prose, such as `user: "..."`.
fn is_known(key: &str) -> bool {
    is_bounding(key) || OTHER_KEYS.split(' ').any(|known| known == key)
}

pub(super) struct Frontmatter<'a> {
    source: &'a str,
    fields: Vec<Field>,
    /// Whether the document has frontmatter at all.
    pub(super) present: bool,
    pub(super) body: &'a str,
}

pub(super) struct Field {
    key: String,
    pub(super) value: Value,
    pub(super) line: usize,
}

/// A top-level key and the lines that belong to it.
struct RawField {
    key: String,
    text: String,
    line: usize,
}

impl<'a> Frontmatter<'a> {
    pub(super) fn parse(document: &'a Document) -> Result<Self, Diagnostic> {
        let (source, text) = (document.source.as_str(), document.text.trim_start());
        let first_line = document.text[..document.text.len() - text.len()].matches('\n').count() + 1;
        let mut lines = text.split_inclusive('\n');
        let Some(opening) = lines.next().filter(|line| line.trim_end() == "---") else {
            return Ok(Self { source, fields: vec![], present: false, body: text.trim_end() });
        };
        let length: usize = lines.clone().take_while(|line| line.trim_end() != "---").map(str::len).sum();
        let (header, rest) = text[opening.len()..].split_at(length);
        let Some(body) = rest.strip_prefix("---") else {
            return Err(Diagnostic::new(
                source,
                Some(first_line),
                "the frontmatter never ends; close it with a `---` line",
            ));
        };
        let mut front = Self { source, fields: vec![], present: true, body: body.trim() };
        front.read_fields(header, first_line + 1)?;
        Ok(front)
    }

    fn read_fields(&mut self, header: &str, first_line: usize) -> Result<(), Diagnostic> {
        // Such a line would be taken for more of the value above it, and a restriction on it would be lost.
        let is_garbled = |text: &str| text.contains(|character: char| character.is_control() && character != '\t');
        if let Some((line, _)) = (first_line..).zip(header.lines()).find(|(_, text)| is_garbled(text)) {
            return Err(self.fault(line, "this line holds a control character; remove it"));
        }
        let entries = entries(header, first_line);
        let fields = match yaml(header) {
            Ok(mapping) => {
                let line_of =
                    |key: &str| entries.iter().rfind(|entry| entry.key == key).map_or(first_line, |entry| entry.line);
                let keyed = mapping.into_iter().filter_map(|(key, value)| Some((loose(key.as_str()?), value)));
                let known = keyed.filter(|(key, _)| is_known(key) || WORDLIKE_KEYS.contains(&&**key));
                known.map(|(key, value)| Field { line: line_of(&key), key, value }).collect()
            }
            Err(error) if entries.is_empty() && !header.trim().is_empty() => {
                return Err(self.fault(first_line, format!("the frontmatter holds no `key: value` lines ({error})")));
            }
            Err(_) => {
                let known = entries.into_iter().filter(|entry| is_known(&entry.key));
                known.map(|entry| self.salvage(entry)).collect::<Result<Vec<_>, _>>()?
            }
        };
        for field in fields {
            match self.get(&field.key) {
                Some(first) if is_bounding(&field.key) && first.value != field.value => {
                    return Err(self.fault(field.line, format!("`{}` is set twice; keep one", field.key)));
                }
                Some(_) => {}
                None => self.fields.push(field),
            }
        }
        Ok(())
    }

    /// One entry of frontmatter that is not YAML as a whole: as YAML if it is that by itself, else as plain text.
    fn salvage(&self, RawField { key, text, line }: RawField) -> Result<Field, Diagnostic> {
        let value = match yaml(&format!("value: {}", if is_bounding(&key) { mended(&text) } else { text.clone() })) {
            Ok(mut mapping) if mapping.len() == 1 => mapping.remove("value").unwrap_or_default(),
            _ if !is_bounding(&key) => text.trim().into(),
            _ => {
                let text = text.trim();
                let brackets = [('[', ']'), ('{', '}'), ('"', '"'), ('\'', '\'')];
                let is_unclosed =
                    |(open, close): &(char, char)| text.strip_prefix(*open).is_some_and(|rest| !rest.contains(*close));
                if let Some((open, close)) = brackets.into_iter().find(is_unclosed) {
                    return Err(self.fault(line, format!("`{key}` opens with {open} and has no closing {close}")));
                }
                text.into()
            }
        };
        Ok(Field { key, value, line })
    }

    pub(super) fn fault(&self, line: usize, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.source, Some(line), message)
    }

    /// `key` is in the form that [`loose`] gives.
    pub(super) fn get(&self, key: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.key == key)
    }

    /// A value as text. What YAML took for a list or a map, such as `[Draft]`, gives its words.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        Some(words(&self.get(key)?.value).trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// The first of `keys` that is set, read by `parse`. `expected` tells the author what would have been accepted.
    pub(super) fn parsed<T>(
        &self,
        keys: &[&str],
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Diagnostic> {
        let Some(field) = keys.iter().find_map(|key| self.get(key)).filter(|field| !field.value.is_null()) else {
            return Ok(None);
        };
        let value = scalar(&field.value).and_then(|text| parse(text.trim()));
        value.map(Some).ok_or_else(|| self.fault(field.line, format!("`{}` must be {expected}", field.key)))
    }

    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>, Diagnostic> {
        self.parsed(&[key], "true or false", truth)
    }
}

fn yaml(text: &str) -> Result<Mapping, serde_yaml::Error> {
    let mut value = serde_yaml::from_str::<Mapping>(text).map(Value::Mapping)?;
    value.apply_merge()?;
    serde_yaml::from_value(value)
}

/// A value with spaces for its tabs, and quotes around the keys that YAML would take for aliases, such as `*: deny`.
fn mended(text: &str) -> String {
    let mend = |line: &str| match line.rsplit_once(": ").map(|(key, verdict)| (key, key.trim(), verdict)) {
        Some((indented, key, verdict)) if key.starts_with('*') => {
            format!("{}: {verdict}", indented.replacen(key, &format!("{key:?}"), 1))
        }
        _ => line.to_owned(),
    };
    text.replace('\t', "  ").lines().map(mend).collect::<Vec<_>>().join("\n")
}

fn entries(header: &str, first_line: usize) -> Vec<RawField> {
    let mut entries: Vec<RawField> = vec![];
    for (line, text) in (first_line..).zip(header.lines()) {
        let is_key = |key: &&str| {
            key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "-_ ".contains(c))
        };
        let unquoted = text.split_once(':').map(|(key, rest)| (key.trim_matches(['"', '\'']), rest));
        let keyed = unquoted.filter(|(key, _)| is_key(key)).map(|(key, rest)| (loose(key), rest));
        let in_description = entries.last().is_some_and(|entry| entry.key == "description");
        match (keyed, entries.last_mut()) {
            (Some((key, rest)), _) if !in_description || is_known(&key) => {
                entries.push(RawField { key, text: rest.into(), line });
            }
            (_, Some(entry)) => entry.text.extend(["\n", text]),
            (_, None) => {}
        }
    }
    entries
}

/// A name with case and punctuation removed, so that `max-turns`, `max_turns` and `maxTurns` are one key.
pub(super) fn loose(name: &str) -> String {
    name.chars().filter(|character| !matches!(character, '-' | '_' | ' ')).flat_map(char::to_lowercase).collect()
}

pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn words(value: &Value) -> String {
    match value {
        Value::Sequence(list) => list.iter().map(words).collect::<Vec<_>>().join(", "),
        Value::Mapping(map) => {
            map.iter().map(|(key, value)| format!("{}: {}", words(key), words(value))).collect::<Vec<_>>().join(", ")
        }
        value => scalar(value).unwrap_or_default(),
    }
}

pub(super) fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The items of a YAML list, or of text that lists them with commas, spaces or dashes. Parentheses keep theirs.
pub(super) fn items(value: &Value) -> Option<Vec<String>> {
    if let Value::Sequence(list) = value {
        return Some(list.iter().map(items).collect::<Option<Vec<_>>>()?.concat());
    }
    let text = if value.is_null() { String::new() } else { scalar(value)? };
    let mut depth = 0_usize;
    let pieces = text.split(|character: char| {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (character.is_whitespace() || ",;|[]\"'`".contains(character))
    });
    // `Bash (git diff)` is one item: apart, the name alone would mean every command.
    let mut found: Vec<String> = vec![];
    for piece in pieces.filter(|piece| !matches!(*piece, "" | "-")) {
        match found.last_mut() {
            Some(name) if piece.starts_with('(') => name.push_str(piece),
            _ => found.push(piece.into()),
        }
    }
    Some(found)
}

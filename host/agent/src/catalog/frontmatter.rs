//! Frontmatter as people write it, which is often not quite YAML.

use serde_yaml::{Mapping, Value};

use super::{Diagnostic, Document};

/// Keys that end a loosely written description. Any other `word:` inside one is prose, such as `user: "..."`.
const KNOWN_KEYS: &[&str] = &[
    "name",
    "description",
    "tools",
    "allowedtools",
    "model",
    "thinkinglevel",
    "thinking",
    "maxturns",
    "steps",
    "maxsteps",
    "idletimeout",
    "maxduration",
    "timeoutmins",
    "delegates",
    "deny",
    "disallowedtools",
    "excludetools",
    "maxcost",
    "projectinstructions",
    "readonly",
    "permission",
    "permissions",
    "permissionmode",
    "write",
    "edit",
    "bash",
    "color",
    "category",
    "mode",
    "kind",
    "temperature",
    "skills",
];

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
struct Entry {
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
        let fields = match serde_yaml::from_str::<Mapping>(header) {
            Ok(mapping) => {
                let line_of =
                    |key: &str| entries.iter().rfind(|entry| entry.key == key).map_or(first_line, |entry| entry.line);
                let keyed = mapping.into_iter().filter_map(|(key, value)| Some((loose(key.as_str()?), value)));
                keyed.map(|(key, value)| Field { line: line_of(&key), key, value }).collect()
            }
            Err(error) if entries.is_empty() && !header.trim().is_empty() => {
                return Err(self.fault(first_line, format!("the frontmatter holds no `key: value` lines ({error})")));
            }
            Err(_) => {
                let known = entries.into_iter().filter(|entry| KNOWN_KEYS.contains(&&*entry.key));
                known.map(|entry| self.salvage(entry)).collect::<Result<Vec<_>, _>>()?
            }
        };
        for field in fields {
            if KNOWN_KEYS.contains(&&*field.key) && self.get(&field.key).is_some() {
                return Err(self.fault(field.line, format!("`{}` is set twice; keep one", field.key)));
            }
            self.fields.push(field);
        }
        Ok(())
    }

    /// One entry of frontmatter that is not YAML as a whole: as YAML if it is that by itself, else as plain text.
    fn salvage(&self, Entry { key, text, line }: Entry) -> Result<Field, Diagnostic> {
        let value = match serde_yaml::from_str::<Mapping>(&format!("value: {text}")) {
            Ok(mut mapping) if mapping.len() == 1 => mapping.remove("value").unwrap_or_default(),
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

    pub(super) fn text(&self, key: &str) -> Result<Option<String>, Diagnostic> {
        self.parsed(&[key], "text", |text| Some(text.to_owned()))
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

fn entries(header: &str, first_line: usize) -> Vec<Entry> {
    let mut entries: Vec<Entry> = vec![];
    for (line, text) in (first_line..).zip(header.lines()) {
        let is_key = |key: &&str| {
            key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "-_ ".contains(c))
        };
        let keyed = text.split_once(':').filter(|(key, _)| is_key(key)).map(|(key, rest)| (loose(key), rest));
        let in_description = entries.last().is_some_and(|entry| entry.key == "description");
        match (keyed, entries.last_mut()) {
            (Some((key, rest)), _) if !in_description || KNOWN_KEYS.contains(&&*key) => {
                entries.push(Entry { key, text: rest.into(), line });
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

pub(super) fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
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
        depth == 0 && (character.is_whitespace() || ",;[]\"'".contains(character))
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

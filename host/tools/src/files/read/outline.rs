//! The headings or definitions in the part of a file that was not shown, so that the next Read can go straight there.

use std::path::Path;

use crate::files::text;

const MAX_ENTRIES: usize = 100;
const MAX_ENTRY_BYTES: usize = 60;
/// Deeper than this lie the insides of functions.
const MAX_INDENT: usize = 4;

const MODIFIERS: [&str; 14] = [
    "pub",
    "pub(crate)",
    "pub(super)",
    "export",
    "default",
    "async",
    "unsafe",
    "public",
    "private",
    "protected",
    "static",
    "abstract",
    "final",
    "internal",
];
const DEFINERS: [&str; 16] = [
    "class",
    "def",
    "describe",
    "enum",
    "fn",
    "fun",
    "func",
    "function",
    "impl",
    "interface",
    "mod",
    "module",
    "namespace",
    "struct",
    "trait",
    "type",
];

struct Entry<'a> {
    number: usize,
    /// A heading's level, or a definition's indentation.
    depth: usize,
    text: &'a str,
}

/// The outline of `content` after its first `shown` lines. Empty if nothing there stands out.
pub(super) fn of(path: &Path, content: &[u8], shown: usize) -> String {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_prose = ["md", "mdx", "markdown", "rst", "ipynb"].iter().any(|prose| extension == *prose);
    let lines: Vec<_> = text::lines(content).map(|line| str::from_utf8(line).unwrap_or_default().trim_end()).collect();
    let mut entries = if is_prose { headings(&lines) } else { definitions(&lines) };
    entries.retain(|entry| entry.number > shown);

    let mut is_whole = true;
    while entries.len() > MAX_ENTRIES {
        let deepest = entries.iter().map(|entry| entry.depth).max().unwrap_or_default();
        // One class with very many methods is better outlined by some of its methods than by its name.
        if entries.iter().filter(|entry| entry.depth < deepest).count() < MAX_ENTRIES / 10 {
            break;
        }
        entries.retain(|entry| entry.depth < deepest);
        is_whole = false;
    }
    if entries.is_empty() {
        return String::new();
    }
    let step = entries.len().div_ceil(MAX_ENTRIES);
    let mut outline = format!("\n[{} of the rest:]", if is_whole && step == 1 { "Outline" } else { "Partial outline" });
    for Entry { number, text, .. } in entries.iter().step_by(step) {
        let cut = if text.len() > MAX_ENTRY_BYTES { "…" } else { "" };
        outline += &format!("\n{number}\t{}{cut}", &text[..text.floor_char_boundary(MAX_ENTRY_BYTES)]);
    }
    outline
}

fn headings<'a>(lines: &[&'a str]) -> Vec<Entry<'a>> {
    let (mut entries, mut is_in_code) = (Vec::new(), false);
    for (index, line) in lines.iter().enumerate() {
        is_in_code ^= line.starts_with("```");
        let hashes = line.bytes().take_while(|byte| *byte == b'#').count();
        let is_underlined_with =
            |mark: u8| lines.get(index + 1).is_some_and(|next| next.len() >= 3 && next.bytes().all(|it| it == mark));
        let depth = match line {
            _ if is_in_code || line.is_empty() => continue,
            _ if hashes > 0 && line[hashes..].starts_with(' ') => hashes,
            _ if is_underlined_with(b'=') => 1,
            _ if is_underlined_with(b'-') => 2,
            _ => continue,
        };
        entries.push(Entry { number: index + 1, depth, text: line });
    }
    entries
}

fn definitions<'a>(lines: &[&'a str]) -> Vec<Entry<'a>> {
    let entry = |(index, line): (usize, &&'a str)| {
        let text = line.trim_start();
        let depth = line.len() - text.len();
        (depth <= MAX_INDENT && defines(text, depth)).then_some(Entry { number: index + 1, depth, text: line })
    };
    lines.iter().enumerate().filter_map(entry).collect()
}

fn defines(line: &str, depth: usize) -> bool {
    let Some(word) = line.split(' ').find(|word| !MODIFIERS.contains(word)) else { return false };
    let has_keyword = DEFINERS.contains(&word.split(['(', '<']).next().unwrap_or(word));
    let has_modifier = !line.starts_with(word);
    // C's functions, JavaScript's assigned ones and Java's methods have no keyword.
    let opens_body = line.contains('(') && line.ends_with(['{', ')']) && line.starts_with(char::is_alphabetic);
    has_keyword || (opens_body && (depth == 0 || has_modifier))
}

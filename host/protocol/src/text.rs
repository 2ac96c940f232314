//! Making text from models and tools safe and short enough to show.

use std::borrow::Cow;

/// `text` with every character that could drive a terminal, or reorder or hide what is shown, written as an escape.
/// Newlines and tabs stay, and CRLF becomes a newline.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_unsafe(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown.into()
}

fn is_unsafe(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_tag = matches!(character, '\u{e0000}'..='\u{e007f}');
    reorders || is_tag || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// The first line of `text` that is not blank, made [`visible`] and cut to `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let mut shown: String = first.chars().take(limit).collect();
    if shown.len() < first.len() || lines.next().is_some() {
        shown.push('…');
    }
    visible(&shown).replace('\t', " ")
}

/// `text` in at most `limit` characters: its head and tail around `marker`, which is given the number left out.
/// A marker longer than `limit` is kept whole.
pub fn head_and_tail(text: &str, limit: usize, marker: impl Fn(usize) -> String) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= limit {
        return text.into();
    }
    let kept = limit.saturating_sub(marker(length).chars().count());
    let head = kept * 2 / 3;
    let mut short: String = text.chars().take(head).collect();
    short.push_str(&marker(length - kept));
    short.extend(text.chars().skip(length - (kept - head)));
    short.into()
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}

//! Showing a model the text that it probably meant.

use std::cmp::Reverse;

use memchr::memmem;

use crate::files::text::{self, excerpt};

const MAX_SHOWN_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 300;
/// How many lines are compared for likeness, when no line is there whole.
const MAX_COMPARED_LINES: usize = 20_000;

/// What to do about an `old` that is not in `content`.
pub(super) fn advice(content: &[u8], old: &str) -> String {
    let Some((first, only_spacing)) = locate(content, old) else {
        return "Nothing in it comes close. Read it again, and copy the text exactly.".into();
    };
    let lines = text::lines(content).enumerate().skip(first).take(old.lines().count().min(MAX_SHOWN_LINES));
    let focus = old.trim().split(char::is_whitespace).next().unwrap_or_default();
    let numbered = lines.map(|(index, line)| {
        let focus = memmem::find(line, focus.as_bytes()).unwrap_or_default();
        format!(
            "\n{}\t{}",
            index + 1,
            with_visible_spacing(&excerpt(text::without_ending(line), focus, MAX_LINE_BYTES))
        )
    });
    let lead = if only_spacing { "This differs only in whitespace" } else { "This is the nearest text" };
    format!("{lead} (→ is a tab, · a space):{}", numbered.collect::<String>())
}

/// The line, from 0, at which the nearest text begins, and whether it differs from `old` in whitespace alone.
fn locate(content: &[u8], old: &str) -> Option<(usize, bool)> {
    let haystack = squeezed(content);
    let line_of = |needle: &str| {
        let needle = Some(squeezed(needle.as_bytes())).filter(|needle| !needle.is_empty())?;
        let at = memmem::find(&haystack, &needle)?;
        let mut solid = content.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
        solid.nth(at).map(|(at, _)| text::count_newlines(&content[..at]))
    };
    if let Some(line) = line_of(old) {
        return Some((line.saturating_sub(old.lines().take_while(|line| line.trim().is_empty()).count()), true));
    }
    // The longer a line, the likelier it is to be in only one place.
    let mut anchors: Vec<_> = old.lines().map(str::trim).enumerate().collect();
    anchors.sort_by_key(|(_, line)| Reverse(line.len()));
    let mut telling = anchors.iter().take(8).filter(|(_, line)| line.len() >= 8);
    let found = telling.find_map(|(index, line)| Some((line_of(line)?, *index)));
    let (line, index) =
        found.or_else(|| anchors.first().and_then(|(index, line)| Some((likest(content, line)?, *index))))?;
    Some((line.saturating_sub(index), false))
}

fn squeezed(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

fn likest(content: &[u8], wanted: &str) -> Option<usize> {
    let wanted = excerpt(wanted.as_bytes(), 0, MAX_LINE_BYTES);
    let likeness = |line| (1000.0 * strsim::sorensen_dice(&excerpt(line, 0, MAX_LINE_BYTES), &wanted)) as u32;
    let scored = text::lines(content).take(MAX_COMPARED_LINES).map(likeness).enumerate();
    scored.filter(|(_, score)| *score >= 500).min_by_key(|(_, score)| Reverse(*score)).map(|(index, _)| index)
}

fn with_visible_spacing(line: &str) -> String {
    let visible = |character: char| match character {
        '\t' => "→".into(),
        ' ' => "·".into(),
        _ if character.is_whitespace() || character.is_control() => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    line.chars().map(visible).collect()
}

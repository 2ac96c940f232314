//! Showing a model the text that it probably meant.

use std::cmp::Reverse;
use std::ops::Range;

use memchr::memmem;

use crate::files::text::{self, excerpt};

const MAX_SHOWN_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 300;
/// How many lines are compared for likeness, when no line is there whole.
const MAX_COMPARED_LINES: usize = 20_000;

/// What to do about an `old` that is not in `content`.
pub(super) fn advice(content: &[u8], old: &str) -> String {
    let Some((span, only_spacing)) = locate(content, old) else {
        return "Nothing in it comes close. Read it again, and copy the text exactly.".into();
    };
    let lines = text::lines(content).enumerate().skip(span.start).take(span.len().min(MAX_SHOWN_LINES));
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

/// The lines, from 0, that hold the nearest text, and whether it differs from `old` in whitespace alone.
fn locate(content: &[u8], old: &str) -> Option<(Range<usize>, bool)> {
    let haystack = squeezed(content);
    let line_of_solid_byte = |nth: usize| {
        let mut solid = content.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
        solid.nth(nth).map(|(at, _)| text::count_newlines(&content[..at]))
    };
    let lines_of = |needle: &str| {
        let needle = Some(squeezed(needle.as_bytes())).filter(|needle| !needle.is_empty())?;
        let at = memmem::find(&haystack, &needle)?;
        Some(line_of_solid_byte(at)?..line_of_solid_byte(at + needle.len() - 1)? + 1)
    };
    if let Some(lines) = lines_of(old) {
        // A formatter may have spread the text over more lines than `old` has.
        let first = lines.start.saturating_sub(old.lines().take_while(|line| line.trim().is_empty()).count());
        return Some((first..lines.end.max(first + old.lines().count()), true));
    }
    // The longer a line, the likelier it is to be in only one place.
    let mut anchors: Vec<_> = old.lines().map(str::trim).enumerate().collect();
    anchors.sort_by_key(|(_, line)| Reverse(line.len()));
    let mut telling = anchors.iter().take(8).filter(|(_, line)| line.len() >= 8);
    let found = telling.find_map(|(index, line)| Some((lines_of(line)?.start, *index)));
    let (line, index) =
        found.or_else(|| anchors.first().and_then(|(index, line)| Some((likest(content, line)?, *index))))?;
    let first = line.saturating_sub(index);
    Some((first..first + old.lines().count(), false))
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

//! A line for bash, split into words. Nothing is expanded.

use std::mem::take;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// The start of a here-document, with the word that ends it.
static HERE_DOCUMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^<<-?\s*["'\\]?([A-Za-z_]\w*)"#).expect("a fixed pattern"));

pub(super) struct Piece {
    /// Without its quotes.
    pub text: String,
    pub begins_command: bool,
    /// Its bytes in the line.
    pub place: Range<usize>,
}

/// A here-document is one word. Comments, and what a redirection writes to, are left out.
pub(super) fn split(line: &str) -> Vec<Piece> {
    let (mut pieces, mut at) = (Vec::new(), 0);
    let (mut begins_command, mut is_output, mut document_end) = (true, false, None);
    while let Some(character) = line[at..].chars().next() {
        let rest = &line[at..];
        if character == '#' {
            at += rest.find('\n').unwrap_or(rest.len());
        } else if !ends_word(character) {
            let (text, length) = word(rest);
            if !take(&mut is_output) {
                pieces.push(Piece { text, begins_command: take(&mut begins_command), place: at..at + length });
            }
            at += length;
        } else if let Some(end) = document_end.take_if(|_| character == '\n') {
            let length = rest.split_inclusive('\n').take_while(|it| it.trim() != end).map(str::len).sum();
            pieces.push(Piece { text: rest[..length].into(), begins_command: false, place: at..at + length });
            (at, begins_command) = (at + length, true);
        } else if rest.starts_with("<<<") {
            at += 3;
        } else {
            document_end = document_end.or(HERE_DOCUMENT.captures(rest).map(|found| found.extract::<1>().1[0]));
            // The `&` of `>&2` begins nothing.
            begins_command |= !is_output && ";&|()\n".contains(character);
            is_output |= character == '>';
            at += character.len_utf8();
        }
    }
    pieces
}

/// The word that `rest` begins with, and how many bytes spell it.
fn word(rest: &str) -> (String, usize) {
    let (mut text, mut quote, mut characters) = (String::new(), None, rest.char_indices());
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (None, _) if ends_word(character) => return (text, at),
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => text.extend(characters.next().map(|(_, it)| it).filter(|it| *it != '\n')),
            _ => text.push(character),
        }
    }
    (text, rest.len())
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || ";&|()<>".contains(character)
}

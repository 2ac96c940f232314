//! Files as text.

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use remit_protocol::text::visible;

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// The encoding of a file that begins with a UTF-16 byte order mark.
pub(super) fn utf16_of(bytes: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(bytes).map(|(encoding, _)| encoding).filter(|encoding| *encoding != UTF_8)
}

/// Well-formed UTF-16 as UTF-8, mark and all, so that [`encoded`] gives the same bytes back. Other bytes stay.
pub(super) fn decoded(bytes: &[u8]) -> (Cow<'_, [u8]>, Option<&'static Encoding>) {
    let encoding = utf16_of(bytes);
    match encoding.and_then(|encoding| encoding.decode_without_bom_handling_and_without_replacement(bytes)) {
        Some(text) => (text.into_owned().into_bytes().into(), encoding),
        None => (bytes.into(), None),
    }
}

/// The inverse of [`decoded`].
pub(super) fn encoded(text: Vec<u8>, encoding: Option<&'static Encoding>) -> Vec<u8> {
    let Some(encoding) = encoding else { return text };
    let bytes_of = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
    String::from_utf8_lossy(&text).encode_utf16().flat_map(bytes_of).collect()
}

/// Git's test: a NUL near the start.
pub(super) fn is_binary(text: &[u8]) -> bool {
    memchr::memchr(0, &text[..text.len().min(8000)]).is_some()
}

pub(super) fn has_crlf(text: &[u8]) -> bool {
    memchr::memmem::find(text, b"\r\n").is_some()
}

pub(super) fn count_newlines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

/// A last line counts even if it has no ending.
pub(super) fn count_lines(text: &[u8]) -> usize {
    count_newlines(text) + usize::from(text.last().is_some_and(|last| *last != b'\n'))
}

/// The lines of `text`, with their endings.
pub(super) fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', text).map_or(text.len(), |newline| newline + 1);
        text.split_off(..end).filter(|line| !line.is_empty())
    })
}

pub(super) fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

/// At most about `limit` bytes of `line`, from a little before `focus`, saying what is cut.
pub(super) fn excerpt(line: &[u8], focus: usize, limit: usize) -> Cow<'_, str> {
    if line.len() <= limit {
        return String::from_utf8_lossy(line);
    }
    let is_inside_character = |at: &usize| line.get(*at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let boundary = |at: usize| (at.saturating_sub(3)..=at).rev().find(|at| !is_inside_character(at)).unwrap_or(at);
    let start = boundary(focus.saturating_sub(limit / 4).min(line.len() - limit));
    let end = boundary(start + limit);
    let cut = |bytes: usize| if bytes == 0 { String::new() } else { format!("[… {bytes} bytes cut]") };
    format!("{}{}{}", cut(start), String::from_utf8_lossy(&line[start..end]), cut(line.len() - end)).into()
}

/// A path on one line, whatever its name holds.
pub(crate) fn shown(path: &Path) -> String {
    visible(&path.to_string_lossy().replace('\n', "\\n")).into()
}

/// `count` and `noun`, in the plural if need be.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of `names`, and how many more there are.
pub(crate) fn listed(names: impl IntoIterator<Item = String>) -> String {
    const MAX_NAMES: usize = 20;
    let mut names = names.into_iter();
    let first = Vec::from_iter(names.by_ref().take(MAX_NAMES)).join(", ");
    match names.count() {
        0 => first,
        more => format!("{first}, and {more} more"),
    }
}

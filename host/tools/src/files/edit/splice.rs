//! Replacing text in bytes, whatever their line endings.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use memchr::memmem;
use similar::Algorithm;

use crate::files::text::{self, count_newlines};
use crate::journal::MAX_FILE_BYTES;

pub(super) enum Failure {
    NoMatch,
    /// With the lines of the first few matches.
    Ambiguous {
        count: usize,
        lines: Vec<usize>,
    },
    TooLarge,
}

pub(super) struct Spliced {
    pub(super) content: Vec<u8>,
    /// In how many places the text was replaced, and the line of the first, from 1.
    pub(super) count: usize,
    pub(super) first_line: usize,
}

/// `content` with `old` replaced by `new`.
///
/// LF and CRLF match each other, and new lines take the ending of the lines that they replace or join. Only an edit
/// that is about carriage returns is taken byte for byte.
pub(super) fn replace(content: &[u8], old: &str, new: &str, all: bool) -> Result<Spliced, Failure> {
    let (old, new) = (old.as_bytes(), new.as_bytes());
    let is_verbatim = with_lf(old) == with_lf(new) || with_lf(old).contains(&b'\r');
    let [haystack, old, new] = [content, old, new].map(|bytes| if is_verbatim { bytes.into() } else { with_lf(bytes) });
    let finder = memmem::Finder::new(&old);
    let first = finder.find(&haystack).ok_or(Failure::NoMatch)?;
    // The second match may overlap the first.
    if !all && let Some(second) = finder.find(&haystack[first + 1..]) {
        let later = finder.find_iter(&haystack[first + 1 + second..]).map(|start| first + 1 + second + start);
        let mut starts = [first].into_iter().chain(later);
        let lines: Vec<_> = starts.by_ref().take(10).map(|start| 1 + count_newlines(&haystack[..start])).collect();
        return Err(Failure::Ambiguous { count: lines.len() + starts.count(), lines });
    }

    let mut endings = (haystack.len() < content.len()).then(|| Endings::new(content, &old, &new));
    let mut edited = Vec::with_capacity(content.len() + new.len());
    let (mut copied, mut count) = (0, 0);
    for start in finder.find_iter(&haystack[first..]).take(if all { usize::MAX } else { 1 }).map(|start| first + start)
    {
        let mut in_content = |at| endings.as_mut().map_or(at, |endings| endings.in_content(at));
        let (start, end) = (in_content(start), in_content(start + old.len()));
        edited.extend(&content[copied..start]);
        match &mut endings {
            Some(endings) => endings.write(&mut edited, &new, start, end),
            None => edited.extend(&*new),
        }
        (copied, count) = (end, count + 1);
        if (edited.len() + content.len() - end) as u64 > MAX_FILE_BYTES && edited.len() > end {
            return Err(Failure::TooLarge);
        }
    }
    edited.extend(&content[copied..]);
    Ok(Spliced { content: edited, count, first_line: 1 + count_newlines(&haystack[..first]) })
}

fn with_lf(bytes: &[u8]) -> Cow<'_, [u8]> {
    if !text::has_crlf(bytes) {
        return bytes.into();
    }
    let (mut plain, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for at in memmem::find_iter(bytes, b"\r\n") {
        plain.extend(&bytes[copied..at]);
        copied = at + 1;
    }
    plain.extend(&bytes[copied..]);
    plain.into()
}

/// The line endings of a file that has some CRLF. Its matches must be visited in order.
struct Endings<'a> {
    content: &'a [u8],
    /// The CRLFs that are not yet passed, and how many are.
    ahead: std::iter::Peekable<memmem::FindIter<'a, 'static>>,
    passed: usize,
    /// For each line of the new text, the line of the old whose ending it takes.
    models: Vec<usize>,
    /// The newline that ends the line of the latest match, or the content's length.
    line_end: usize,
    /// What a last line without an ending would take.
    last_ending: &'static [u8],
}

impl<'a> Endings<'a> {
    fn new(content: &'a [u8], old: &[u8], new: &[u8]) -> Self {
        let [old, new] = [old, new].map(|text| text.split(|byte| *byte == b'\n').collect::<Vec<_>>());
        let deadline = Some(Instant::now() + Duration::from_secs(1));
        let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
        let models = ops.iter().flat_map(|op| {
            let old = op.old_range();
            (0..op.new_range().len()).map(move |nth| (old.start + nth).min(old.end.saturating_sub(1)))
        });
        let last_ending = ending_at(content, memchr::memrchr(b'\n', content).unwrap_or_default());
        let ahead = memmem::find_iter(content, b"\r\n").peekable();
        Self { content, ahead, passed: 0, models: models.collect(), line_end: 0, last_ending }
    }

    /// Where a position in the text with LF alone lies in the content.
    fn in_content(&mut self, at: usize) -> usize {
        while self.ahead.next_if(|crlf| crlf - self.passed < at).is_some() {
            self.passed += 1;
        }
        at + self.passed
    }

    /// Appends `new`, which replaces `start..end` of the content.
    fn write(&mut self, edited: &mut Vec<u8>, new: &[u8], start: usize, end: usize) {
        let content = self.content;
        let mut endings: Vec<_> =
            memchr::memchr_iter(b'\n', &content[start..end]).map(|at| ending_at(content, start + at)).collect();
        if self.line_end < end {
            self.line_end = memchr::memchr(b'\n', &content[end..]).map_or(content.len(), |at| end + at);
        }
        // A match that ends with its line says nothing of the next one.
        if content[end - 1] != b'\n' {
            endings.push(if self.line_end < content.len() {
                ending_at(content, self.line_end)
            } else {
                self.last_ending
            });
        }
        for (line, model) in text::lines(new).zip(&self.models) {
            edited.extend(line.strip_suffix(b"\n").unwrap_or(line));
            if line.ends_with(b"\n") {
                edited.extend(endings[(*model).min(endings.len() - 1)]);
            }
        }
    }
}

fn ending_at(content: &[u8], newline: usize) -> &'static [u8] {
    if content[..newline].ends_with(b"\r") { b"\r\n" } else { b"\n" }
}

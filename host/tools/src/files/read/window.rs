//! A run of numbered lines, and the note that says where it lies.

use std::fmt::Write;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::path::Path;

use remit_protocol::ToolOutcome;

use super::outline;
use crate::files::look;
use crate::files::text::{self, BOM, counted};

/// Without a limit, text of up to this size comes whole, and of a longer one only a first look.
const MAX_WHOLE_BYTES: usize = 32 << 10;
const FIRST_LOOK_BYTES: usize = 12 << 10;
const MAX_BYTES: usize = 128_000;
const MAX_LINE_BYTES: usize = 8000;

/// The lines that were asked for.
#[derive(Clone, Copy)]
pub(super) struct Span {
    offset: i64,
    limit: Option<usize>,
}

impl Span {
    pub(super) fn new(offset: Option<i64>, limit: Option<usize>) -> Self {
        Self { offset: offset.unwrap_or(1), limit: limit.filter(|limit| *limit > 0) }
    }

    /// The first line, counted from 0. `None` if that depends on a total which is not known.
    pub(super) fn first(self, total: Option<usize>) -> Option<usize> {
        let distance = self.offset.unsigned_abs() as usize;
        if self.offset < 0 { Some(total?.saturating_sub(distance)) } else { Some(distance.saturating_sub(1)) }
    }
}

pub(super) struct Window {
    text: String,
    /// Counted from 0.
    shown: Range<usize>,
    first_cut: Option<usize>,
    pub(super) total: Option<usize>,
    has_more: bool,
    is_first_look: bool,
    outline: String,
    has_crlf: bool,
    is_lossy: bool,
}

impl Window {
    pub(super) fn of(text: &[u8], span: Span) -> io::Result<Self> {
        let total = text::count_lines(text);
        let first = span.first(Some(total)).unwrap_or_default();
        let start: usize = text::lines(text).take(first).map(<[u8]>::len).sum();
        Self::read(&text[start..], text.len() - start, first, span, Some(total))
    }

    /// Adds the outline of what follows, if this is a first look at the start of `text`.
    pub(super) fn with_outline(mut self, path: &Path, text: &[u8]) -> Self {
        if self.is_first_look && self.shown.start == 0 {
            self.outline = outline::of(path, text, self.shown.end);
        }
        self
    }

    /// `source` stands at the start of line `first`, and has `length` bytes left.
    pub(super) fn read(
        mut source: impl BufRead,
        length: usize,
        first: usize,
        span: Span,
        total: Option<usize>,
    ) -> io::Result<Self> {
        // A negative offset says how many lines are wanted, as a limit does.
        let is_first_look = span.limit.is_none() && span.offset >= 0 && length > MAX_WHOLE_BYTES;
        let room = if is_first_look { FIRST_LOOK_BYTES } else { MAX_BYTES };
        let mut window = Self {
            text: String::new(),
            shown: first..first,
            first_cut: None,
            total,
            has_more: false,
            is_first_look,
            outline: String::new(),
            has_crlf: false,
            is_lossy: false,
        };
        let mut line = Vec::new();
        while source.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
            if Some(window.shown.len()) == span.limit || window.text.len() + line.len() > room {
                window.has_more = true;
                break;
            }
            let rest = if line.ends_with(b"\n") { 0 } else { source.skip_until(b'\n')? };
            window.push(&line, rest);
            line.clear();
        }
        Ok(window)
    }

    /// `rest` is how many bytes of the line, its ending included, were not read.
    fn push(&mut self, line: &[u8], rest: usize) {
        let line = line.strip_prefix(BOM).filter(|_| self.shown.end == 0).unwrap_or(line);
        let content = text::without_ending(line);
        self.first_cut = self.first_cut.or((rest > 1).then_some(self.shown.end));
        self.shown.end += 1;
        self.has_crlf |= line.ends_with(b"\r\n");
        self.is_lossy |= str::from_utf8(content).is_err_and(|error| rest == 0 || error.error_len().is_some());
        let cut = if rest > 1 { format!("[… {rest} bytes cut; Grep shows any part]") } else { String::new() };
        let _ = writeln!(self.text, "{}\t{}{cut}", self.shown.end, String::from_utf8_lossy(content));
    }

    /// The lines, counted from 0, up to the first that is not shown whole.
    pub(super) fn whole_lines(&self) -> Range<usize> {
        self.shown.start..self.first_cut.unwrap_or(self.shown.end)
    }

    pub(super) fn into_outcome(self, heading: &str) -> ToolOutcome {
        let (first, last) = (self.shown.start + 1, self.shown.end);
        let mut note = match self.total {
            Some(0) => "Empty.".into(),
            Some(total) if self.shown.len() == total => format!("{}.", counted(total, "line")),
            Some(total) if self.shown.is_empty() => format!("No line {first}: the last is {total}."),
            Some(total) => format!("Lines {first}-{last} of {total}."),
            None => format!("Lines {first}-{last} of a file too large to count."),
        };
        if self.has_more {
            let more = if self.is_first_look { "; set limit to get more at once" } else { "" };
            note += &format!(" Continue with offset={}{more}.", last + 1);
        }
        if self.has_crlf {
            note += " Has CRLF line endings.";
        }
        if self.is_lossy {
            note += " Not UTF-8: \u{fffd} stands for other bytes, so keep it out of edits.";
        }
        look::outcome(format!("{heading}{}[{note}]{}", self.text, self.outline), self.shown.len())
    }
}

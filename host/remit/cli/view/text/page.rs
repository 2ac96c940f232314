//! Lines of a given width. All text reaches a terminal through here, and is made harmless on the way in.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use remit::protocol::text::visible;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Fold;
use super::style::{FAINT, PLAIN, span};

const TAB: &str = "    ";
/// Text is indented no further once this few columns are left for it.
const MIN_ROOM: usize = 16;

#[derive(Default)]
pub struct Page {
    pub lines: Vec<Line<'static>>,
    /// For each line, what it is a part of.
    pub owners: Vec<Option<Fold>>,
    /// What the next lines are a part of.
    pub owner: Option<Fold>,
    width: usize,
    /// Whether the terminal may be left to break long lines of code, so that they are copied whole.
    scrolls: bool,
    margins: Vec<Margin>,
    /// How many more indentations were asked for than there was room for.
    ignored_margins: usize,
}

struct Margin {
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

/// Harmless text, and where each of its styles ends.
struct Styled {
    text: String,
    styles: Vec<(usize, Style)>,
}

impl Styled {
    fn new<'a>(spans: impl IntoIterator<Item = Span<'a>>) -> Self {
        let (mut text, mut styles) = (String::new(), vec![]);
        for span in spans {
            for (index, piece) in visible(&span.content).split('\t').enumerate() {
                text.extend([if index > 0 { TAB } else { "" }, piece]);
            }
            styles.push((text.len(), span.style));
        }
        Self { text, styles }
    }

    fn slice(&self, Range { mut start, end }: Range<usize>) -> Vec<Span<'static>> {
        let mut spans = vec![];
        for &(until, style) in &self.styles[self.styles.partition_point(|(until, _)| *until <= start)..] {
            if start >= end {
                break;
            }
            spans.push(span(self.text[start..until.min(end)].to_owned(), style));
            start = until;
        }
        spans
    }

    /// Its first line in at most `room` columns.
    fn clipped(&self, room: usize) -> Vec<Span<'static>> {
        let first = self.text.lines().next().unwrap_or_default();
        if fitting(first, room) == self.text.len() {
            return self.slice(0..self.text.len());
        }
        let mut spans = self.slice(0..fitting(first, room.saturating_sub(1)));
        spans.push(span("…", FAINT));
        spans
    }
}

/// How many bytes of `line` fit in `room` columns.
fn fitting(line: &str, room: usize) -> usize {
    if line.as_bytes()[..line.len().min(room + 1)].is_ascii() {
        return line.len().min(room);
    }
    let mut used = 0;
    let overflows = |(_, glyph): &(usize, &str)| {
        used += glyph.width();
        used > room
    };
    line.grapheme_indices(true).find(overflows).map_or(line.len(), |(at, _)| at)
}

pub fn width(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// A page that is printed once and then left to the terminal.
    pub fn scrolling(width: usize) -> Self {
        Self { scrolls: true, ..Self::new(width) }
    }

    /// The columns that are left beside the margins.
    pub fn room(&self) -> usize {
        self.width.saturating_sub(self.margins.iter().map(|margin| margin.rest.width()).sum()).max(2)
    }

    /// Puts `first` before the next line and `rest`, which is as wide, before those after it.
    pub fn indent(&mut self, first: Span<'static>, rest: Span<'static>) {
        if self.ignored_margins > 0 || (self.room() < MIN_ROOM && !self.margins.is_empty()) {
            self.ignored_margins += 1;
        } else {
            self.margins.push(Margin { first: Some(first), rest });
        }
    }

    pub fn outdent(&mut self) {
        match self.ignored_margins {
            0 => drop(self.margins.pop()),
            _ => self.ignored_margins -= 1,
        }
    }

    /// Writes `body` after `mark`, and lines up the rest of it below.
    pub fn hanging(&mut self, mark: Span<'static>, body: impl FnOnce(&mut Self)) {
        let blank = span(" ".repeat(mark.width()), PLAIN);
        self.indent(mark, blank);
        body(self);
        self.outdent();
    }

    /// Writes `body` with `bar` before every line.
    pub fn barred(&mut self, bar: Span<'static>, body: impl FnOnce(&mut Self)) {
        self.indent(bar.clone(), bar);
        body(self);
        self.outdent();
    }

    pub fn blank(&mut self) {
        self.push(vec![]);
    }

    /// Text in one style, broken between words.
    pub fn say(&mut self, text: &str, style: Style) {
        self.prose([Span::styled(text, style)]);
    }

    /// Text that is broken between words.
    pub fn prose<'a>(&mut self, spans: impl IntoIterator<Item = Span<'a>>) {
        self.broken(&Styled::new(spans), self.room(), true);
    }

    /// Text of which every character is shown, broken wherever the line is full.
    pub fn exact<'a>(&mut self, spans: impl IntoIterator<Item = Span<'a>>) {
        self.broken(&Styled::new(spans), self.room(), false);
    }

    /// Like [`Self::exact`], for text that people copy.
    pub fn code<'a>(&mut self, spans: impl IntoIterator<Item = Span<'a>>) {
        let room = if self.scrolls && self.margins.is_empty() { usize::MAX / 2 } else { self.room() };
        self.broken(&Styled::new(spans), room, false);
    }

    /// One line, cut short if need be.
    pub fn clip<'a>(&mut self, spans: impl IntoIterator<Item = Span<'a>>) {
        self.push(Styled::new(spans).clipped(self.room()));
    }

    /// One line, of which `head` is cut short so that `tail` stays.
    pub fn clip_before<'a>(
        &mut self,
        head: impl IntoIterator<Item = Span<'a>>,
        tail: impl IntoIterator<Item = Span<'a>>,
    ) {
        let room = self.room();
        let tail = Styled::new(tail).clipped(room - MIN_ROOM.min(room / 2));
        let mut spans = Styled::new(head).clipped(room.saturating_sub(width(&tail)));
        spans.extend(tail);
        self.push(spans);
    }

    /// Adds lines of another page, which must fit.
    pub fn append(&mut self, lines: &[Line<'static>]) {
        lines.iter().for_each(|line| self.push(line.spans.clone()));
    }

    fn broken(&mut self, styled: &Styled, room: usize, between_words: bool) {
        let mut start = 0;
        for mut line in styled.text.split('\n') {
            loop {
                let mut end = fitting(line, room).max(line.ceil_char_boundary(1));
                let mut next = end;
                if between_words && end < line.len() {
                    let space = if line[end..].starts_with(' ') { Some(end) } else { line[..end].rfind(' ') };
                    (end, next) = space.filter(|space| *space > 0).map_or((end, end), |space| (space, space + 1));
                }
                self.push(styled.slice(start..start + end));
                (start, line) = (start + next, &line[next..]);
                if line.is_empty() {
                    break;
                }
            }
            start += 1;
        }
    }

    fn push(&mut self, text: Vec<Span<'static>>) {
        let margin = |margin: &mut Margin| margin.first.take().unwrap_or_else(|| margin.rest.clone());
        let mut spans: Vec<_> = self.margins.iter_mut().map(margin).collect();
        if text.is_empty() {
            while spans.pop_if(|last| last.content.trim().is_empty()).is_some() {}
            if let Some(last) = spans.last_mut() {
                last.content = last.content.trim_end().to_owned().into();
            }
        }
        spans.extend(text);
        self.lines.push(spans.into());
        self.owners.push(self.owner);
    }
}

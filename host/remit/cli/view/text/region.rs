//! The last lines of the screen, which are redrawn in place. What is printed above them is ordinary scrollback.
//!
//! Ratatui's own inline viewport has a fixed height and asks the terminal where its cursor is. This one grows and
//! shrinks, and moves only relative to where it left the cursor.

use std::fmt::Write;
use std::os::fd::AsFd;

use ratatui::text::Line;

use super::style::Paint;

const BEGIN_FRAME: &str = "\x1b[?2026h";
const END_FRAME: &str = "\x1b[?2026l";
/// From the second column, because tmux copies the screen to its history when it is erased from the top left corner.
const ERASE_DOWN: &str = "\x1b[C\x1b[J\r\x1b[K";
const ERASE_LINE: &str = "\x1b[2K";
/// A terminal that thinks a glyph wider than we do must not add a row.
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// The size of the terminal behind `stream`, or a common one.
    pub fn of(stream: impl AsFd) -> Self {
        let size = rustix::termios::tcgetwinsize(stream).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) = size.map_or((100, 24), |size| (size.ws_col, size.ws_row));
        Self { columns: columns.into(), rows: rows.into() }
    }
}

pub struct Region {
    paint: Paint,
    size: Size,
    shown: Vec<Line<'static>>,
    /// Its row in `shown`, and its column.
    cursor: (usize, usize),
}

impl Region {
    /// Begins at the cursor's row.
    pub fn new(paint: Paint) -> Self {
        Self { paint, size: Size::default(), shown: vec![], cursor: (0, 0) }
    }

    /// The bytes that add `printed` to the scrollback and show `live` below it. `live` must fit in `size`.
    pub fn frame(&mut self, size: Size, printed: &[Line], live: Vec<Line<'static>>, cursor: (usize, usize)) -> String {
        let is_resized = std::mem::replace(&mut self.size, size) != size;
        let mut out = String::new();
        if !is_resized && printed.is_empty() && live == self.shown && cursor == self.cursor {
            return out;
        }
        out.extend([BEGIN_FRAME, "\r"]);
        // A terminal that got narrower has folded the old lines.
        let above = self.shown.iter().take(self.cursor.0).map(|line| line.width().div_ceil(size.columns).max(1));
        step(&mut out, above.sum::<usize>() + self.cursor.1 / size.columns, 'A');
        if is_resized || !printed.is_empty() || live.len() < self.shown.len() {
            out += ERASE_DOWN;
            self.shown.clear();
        }
        for line in printed {
            self.paint.write(line, &mut out);
            out += "\r\n";
        }
        out += NO_WRAP;
        for (row, line) in live.iter().enumerate() {
            out += if row > 0 { "\r\n" } else { "" };
            if self.shown.get(row) != Some(line) {
                out += ERASE_LINE;
                self.paint.write(line, &mut out);
            }
        }
        out.extend([WRAP, "\r"]);
        step(&mut out, live.len().saturating_sub(cursor.0 + 1), 'A');
        step(&mut out, cursor.1, 'C');
        (self.shown, self.cursor) = (live, cursor);
        out + END_FRAME
    }
}

fn step(out: &mut String, count: usize, direction: char) {
    if count > 0 {
        let _ = write!(out, "\x1b[{count}{direction}");
    }
}

//! The multi-line editor.

use std::collections::HashSet;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use ratatui::text::Span;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};
use remit::protocol::text::visible;
use unicode_width::UnicodeWidthStr;

use super::console::{Cursor, control};
use super::history::History;
use crate::view::text::Page;
use crate::view::text::style::{ACCENT, FAINT, PLAIN, span};
use crate::view::words;

const MARK: &str = "› ";
/// A paste that is longer than either of these is shown as a label.
const MAX_PASTE_BYTES: usize = 2_000;
const MAX_PASTE_LINES: usize = 20;

pub struct Editor {
    area: TextArea<'static>,
    history: History,
    /// Each label, and the text that it stands for.
    pastes: Vec<(String, String)>,
}

impl Editor {
    pub fn new(history: History) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_style(PLAIN);
        area.set_cursor_line_style(PLAIN);
        area.set_selection_style(PLAIN.add_modifier(Modifier::REVERSED));
        Self { area, history, pastes: vec![] }
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn press(&mut self, key: KeyEvent) {
        match (key.code, control(&key)) {
            (KeyCode::Enter, _) | (_, Some('j')) => {
                if self.continues_line() {
                    self.area.delete_char();
                }
                self.area.insert_newline();
            }
            (_, Some('u')) => drop(self.area.delete_line_by_head()),
            (_, Some('_' | '7')) => drop(self.area.undo()),
            (KeyCode::Up, _) | (_, Some('p')) => self.move_or_recall(CursorMove::Up, History::older),
            (KeyCode::Down, _) | (_, Some('n')) => self.move_or_recall(CursorMove::Down, History::newer),
            (KeyCode::Tab | KeyCode::BackTab, _) => {}
            _ => drop(self.area.input(key)),
        }
    }

    fn move_or_recall(&mut self, movement: CursorMove, recall: fn(&mut History, String) -> Option<String>) {
        let before = self.area.cursor();
        self.area.move_cursor(movement);
        if self.area.cursor() == before
            && let Some(text) = recall(&mut self.history, expanded(&self.area, &self.pastes))
        {
            self.set_text(&text);
        }
    }

    /// All that is being written, with the pastes in place of their labels.
    pub fn text(&self) -> String {
        expanded(&self.area, &self.pastes)
    }

    pub fn set_text(&mut self, text: &str) {
        self.area.clear();
        self.paste(text);
    }

    /// Whether it holds a `!command`. That is judged by what is on the screen, so a paste behind a label is never one.
    pub fn is_command(&self) -> bool {
        let first = &self.area.lines()[0];
        // `![` begins a picture in Markdown.
        first.starts_with('!') && !first.starts_with("![")
    }

    /// What was typed before, the newest first and each only once.
    pub fn earlier(&mut self) -> Vec<String> {
        let mut seen = HashSet::new();
        self.history.entries().iter().rev().filter(|entry| seen.insert(*entry)).cloned().collect()
    }

    pub fn paste(&mut self, text: &str) {
        let lines = text.lines().count();
        // What the screen must not be given as it is still reaches the model unchanged.
        if text.len() > MAX_PASTE_BYTES || lines > MAX_PASTE_LINES || visible(text) != text {
            let label = format!("[paste {}: {}]", self.pastes.len() + 1, words::counted(lines, "line"));
            self.area.insert_str(&label);
            self.pastes.push((label, text.into()));
        } else {
            self.area.insert_str(text);
        }
    }

    /// Puts `text` in front of whatever is being written.
    pub fn put_before(&mut self, text: &str) {
        let draft = self.area.lines().join("\n");
        self.area.clear();
        self.paste(text);
        if !draft.is_empty() {
            self.area.insert_str(format!("\n\n{draft}"));
        }
    }

    /// Empties the editor into the history. `None` if it held only spaces.
    pub fn take(&mut self) -> Option<String> {
        let text = expanded(&self.area, &std::mem::take(&mut self.pastes));
        self.area.clear();
        let text = Some(text.trim_end().to_owned()).filter(|text| !text.is_empty())?;
        self.history.add(&text);
        Some(text)
    }

    fn before_cursor(&self) -> &str {
        let DataCursor(row, column) = self.area.cursor();
        let line = &self.area.lines()[row];
        &line[..line.char_indices().nth(column).map_or(line.len(), |(at, _)| at)]
    }

    /// Whether a backslash stands before the cursor, so that Enter starts a new line.
    pub fn continues_line(&self) -> bool {
        self.before_cursor().ends_with('\\')
    }

    /// The word that ends at the cursor.
    pub fn word(&self) -> &str {
        self.before_cursor().rsplit(char::is_whitespace).next().unwrap_or_default()
    }

    /// Whether [`Self::word`] is all that there is.
    pub fn is_one_word(&self) -> bool {
        self.area.lines() == [self.word()]
    }

    pub fn is_recalling(&self) -> bool {
        self.history.is_showing(self.area.lines())
    }

    pub fn replace_word(&mut self, word: &str) {
        for _ in 0..self.word().chars().count() {
            self.area.delete_char();
        }
        self.area.insert_str(format!("{word} "));
    }

    pub fn draw(&self, page: &mut Page, max_height: usize, placeholder: &'static str) -> Cursor {
        let top = page.lines.len();
        // The last column is left for the cursor.
        let width = page.room().saturating_sub(MARK.width() + 1).max(1);
        let mut buffer = Buffer::empty(Rect::new(0, 0, width as u16, max_height as u16));
        self.area.render(buffer.area, &mut buffer);
        let (cursor, (scrolled, _)) = (self.area.screen_cursor(), self.area.scroll_offset());
        let row = cursor.row.saturating_sub(scrolled.into());
        let rows: Vec<_> = buffer.content.chunks(width).map(spans).collect();
        let filled = rows.iter().rposition(|spans| !spans.is_empty()).unwrap_or(0);
        let height = (filled.max(row) + 1).max(self.area.lines().len());
        page.hanging(span(MARK, ACCENT), |page| match self.is_empty() {
            true => page.clip([span(placeholder, FAINT)]),
            false => rows.into_iter().take(height).for_each(|spans| page.clip(spans)),
        });
        Some((top + row, MARK.width() + cursor.col.min(width)))
    }
}

fn expanded(area: &TextArea, pastes: &[(String, String)]) -> String {
    // The newest first, so that no paste's own text is taken for a label.
    pastes.iter().rev().fold(area.lines().join("\n"), |text, (label, paste)| text.replacen(label, paste, 1))
}

fn spans(cells: &[ratatui::buffer::Cell]) -> Vec<Span<'static>> {
    let end = cells.iter().rposition(|cell| cell.symbol() != " ").map_or(0, |last| last + 1);
    let (mut spans, mut column) = (Vec::<Span>::new(), 0);
    while let Some(cell) = cells[..end].get(column) {
        let style = PLAIN.add_modifier(cell.modifier);
        match spans.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(cell.symbol()),
            None => spans.push(span(cell.symbol().to_owned(), style)),
        }
        column += cell.symbol().width().max(1);
    }
    spans
}

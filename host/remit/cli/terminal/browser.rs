//! The whole transcript on the alternate screen, where anything folded can be opened. Only the rows in sight are laid
//! out, so a long session costs no more than a short one.

use std::collections::HashMap;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};

use super::console::{cancels, control};
use super::conversation::Conversation;
use super::picker::selection;
use crate::view::text::style::{FAINT, STRONG, span};
use crate::view::text::{Fold, Folds, Level, PROGRESS_INTERVAL, Page, Size};
use crate::view::{ROOT, Row, words};

const GUTTER: usize = 2;
const HINTS: &str = "↑↓ tab move · enter opens · e all · x stops · esc back";

/// One of the root's rows, and a line of it.
type Position = (usize, usize);

#[derive(Default)]
pub struct Browser {
    size: Size,
    /// The rows that have been laid out, and whether each was final then.
    pages: HashMap<usize, (Page, bool)>,
    refreshed: Option<Instant>,
    cursor: Option<Position>,
    /// How many lines are shown above the cursor.
    lines_above: usize,
}

impl Browser {
    /// Returns whether the browser stays open.
    pub fn press(&mut self, key: KeyEvent, conversation: &mut Conversation) -> bool {
        if cancels(&key) || control(&key) == Some('o') || key.code == KeyCode::Char('q') {
            return false;
        }
        let (Some(cursor), height) = (self.cursor(conversation), self.height().cast_signed()) else { return true };
        let owner = self.owner(conversation, cursor);
        match key.code {
            KeyCode::Up | KeyCode::Char('k') => self.walk(conversation, -1),
            KeyCode::Down | KeyCode::Char('j') => self.walk(conversation, 1),
            KeyCode::PageUp => self.walk(conversation, -height),
            KeyCode::PageDown => self.walk(conversation, height),
            KeyCode::Home | KeyCode::Char('g') => self.cursor = Some((0, 0)),
            KeyCode::End | KeyCode::Char('G') => {
                (self.cursor, self.lines_above) =
                    (Some((conversation.view.root().rows.len() - 1, usize::MAX)), usize::MAX);
            }
            KeyCode::Tab => self.jump(conversation, 1),
            KeyCode::BackTab => self.jump(conversation, -1),
            KeyCode::Enter | KeyCode::Char(' ') if let Some(fold) = owner => {
                let first = self.first_line_of(conversation, cursor);
                (self.cursor, self.lines_above) =
                    (Some((cursor.0, first)), self.lines_above.saturating_sub(cursor.1 - first));
                conversation.folds.flip(fold);
                self.pages.remove(&cursor.0);
            }
            KeyCode::Char('e') => {
                let level = if conversation.folds.level == Level::Full { Level::Outline } else { Level::Full };
                (conversation.folds, self.cursor) = (Folds::new(level), Some((cursor.0, 0)));
                self.pages.clear();
            }
            KeyCode::Char('x')
                if let Some(Fold::Delegate(agent) | Fold::Row(agent, _) | Fold::Card(agent, _)) = owner =>
            {
                // An earlier run of a resumed delegate has its id too.
                let agent = &conversation.view.agents[agent];
                let _ = agent.state.is_active() && conversation.session.stop_delegate(&agent.id);
            }
            _ => {}
        }
        true
    }

    pub fn draw(&mut self, size: Size, conversation: &Conversation, is_asked: bool) -> Page {
        if std::mem::replace(&mut self.size, size) != size {
            self.pages.clear();
        }
        if self.refreshed.is_none_or(|at| at.elapsed() >= PROGRESS_INTERVAL) || conversation.work.is_none() {
            self.pages.retain(|_, (_, was_final)| *was_final);
            self.refreshed = Some(Instant::now());
        }
        let mut page = Page::new(size.columns);
        for position in self.in_sight(conversation) {
            let (mark, _) = selection(Some(position) == self.cursor);
            let line = &self.page(conversation, position.0).lines[position.1..=position.1];
            page.barred(mark, |page| page.append(line));
        }
        (page.lines.len()..self.height()).for_each(|_| page.blank());
        page.clip([match is_asked {
            true => span("An approval is waiting · esc goes back to it", STRONG),
            false => span(HINTS, FAINT),
        }]);
        page
    }

    fn height(&self) -> usize {
        self.size.rows.saturating_sub(1)
    }

    fn in_sight(&mut self, conversation: &Conversation) -> Vec<Position> {
        let (Some(cursor), height) = (self.cursor(conversation), self.height()) else { return vec![] };
        let mut run = |by, count| -> Vec<_> {
            std::iter::successors(Some(cursor), |from| self.step(conversation, *from, by)).take(count).collect()
        };
        let (below, above) = (run(1, height), run(-1, height));
        self.lines_above = self.lines_above.max(height - below.len()).min(above.len().saturating_sub(1));
        above.into_iter().skip(1).take(self.lines_above).rev().chain(below).take(height).collect()
    }

    /// At first, the newest card if that is at work, or else the last line.
    fn cursor(&mut self, conversation: &Conversation) -> Option<Position> {
        let last = conversation.view.root().rows.len().checked_sub(1)?;
        let is_card = matches!(conversation.view.root().rows[last], Row::Card(_));
        let (row, line) = self.cursor.unwrap_or((last, if is_card { 2 } else { usize::MAX }));
        self.cursor = Some((row, line.min(self.page(conversation, row).lines.len() - 1)));
        self.cursor
    }

    fn page(&mut self, Conversation { view, folds, work, .. }: &Conversation, row: usize) -> &Page {
        let lay_out = || {
            let mut page = Page::new(self.size.columns.saturating_sub(GUTTER));
            view.writer(folds, work.as_ref().map(|_| words::now())).row(&mut page, ROOT, row);
            if page.lines.is_empty() {
                page.blank();
            }
            (page, view.is_final(row))
        };
        &self.pages.entry(row).or_insert_with(lay_out).0
    }

    fn owner(&mut self, conversation: &Conversation, (row, line): Position) -> Option<Fold> {
        self.page(conversation, row).owners[line]
    }

    fn first_line_of(&mut self, conversation: &Conversation, (row, line): Position) -> usize {
        let owners = &self.page(conversation, row).owners;
        owners.iter().position(|owner| *owner == owners[line]).unwrap_or(line)
    }

    /// The line after `from`, or before it if `by` is negative.
    fn step(&mut self, conversation: &Conversation, (row, line): Position, by: isize) -> Option<Position> {
        match line.checked_add_signed(by).filter(|line| *line < self.page(conversation, row).lines.len()) {
            Some(line) => Some((row, line)),
            None if by > 0 => (row + 1 < conversation.view.root().rows.len()).then_some((row + 1, 0)),
            None => row.checked_sub(1).map(|row| (row, self.page(conversation, row).lines.len() - 1)),
        }
    }

    fn walk(&mut self, conversation: &Conversation, lines: isize) {
        for _ in 0..lines.unsigned_abs() {
            let Some(next) = self.cursor.and_then(|from| self.step(conversation, from, lines.signum())) else { return };
            (self.cursor, self.lines_above) = (Some(next), self.lines_above.saturating_add_signed(lines.signum()));
        }
    }

    /// Moves to the next line that something begins on.
    fn jump(&mut self, conversation: &Conversation, by: isize) {
        while let Some(next) = self.cursor.and_then(|from| self.step(conversation, from, by)) {
            self.walk(conversation, by);
            if self.owner(conversation, next).is_some() && self.first_line_of(conversation, next) == next.1 {
                return;
            }
        }
    }
}

//! Splitting a live session into what can be printed for good and what is still moving.

use std::time::Duration;

use super::style::{FAINT, span};
use super::{Density, Fold, Folds, Level, Page, Size, Writer, markdown};
use crate::view::{ROOT, Reply, Row, View, words};

/// Progress is redrawn no more often than this.
pub const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// How far the root's rows have been printed.
pub struct Feed {
    folds: Folds,
    printed_rows: usize,
    /// The start of the streaming reply, where that has been printed.
    printed_draft: String,
}

impl Feed {
    /// Begins after the first `printed_rows`.
    pub fn new(level: Level, printed_rows: usize) -> Self {
        Self { folds: Folds::new(level), printed_rows, printed_draft: String::new() }
    }

    /// Writes the rows that have become final, if they are `wanted`.
    pub fn print_rows(&mut self, view: &View, page: &mut Page, wanted: impl Fn(&Row) -> bool) {
        let writer = view.writer(&self.folds, None);
        while let Some(row) = view.root().rows.get(self.printed_rows).filter(|_| view.is_final(self.printed_rows)) {
            match row {
                Row::Reply(reply) if !self.printed_draft.is_empty() => {
                    let printed = std::mem::take(&mut self.printed_draft);
                    rest(page, reply, if reply.text.starts_with(&printed) { printed.len() } else { 0 }, None);
                }
                _ if wanted(row) => writer.row(page, ROOT, self.printed_rows),
                _ => {}
            }
            self.printed_rows += 1;
        }
    }

    /// Writes the blocks of the streaming reply that have become final.
    pub fn print_draft(&mut self, view: &View, page: &mut Page) {
        let draft = &view.root().draft;
        if !draft.text.starts_with(&self.printed_draft) {
            self.printed_draft.clear();
        }
        let start = self.printed_draft.len();
        let end = start + markdown::finished(&draft.text[start..]);
        if end > start && self.printed_rows == view.root().rows.len() {
            rest(page, draft, start, Some(end));
            self.printed_draft += &draft.text[start..end];
        }
    }

    /// The rest of the streaming reply, after [`Self::print_draft`].
    pub fn draft(&self, view: &View, page: &mut Page) {
        let draft = &view.root().draft;
        if !draft.text.is_empty() || !draft.reasoning.is_empty() {
            rest(page, draft, self.printed_draft.len(), None);
        }
    }

    /// The rows that are still moving, cut to fit.
    pub fn progress(&self, view: &View, Size { columns: width, rows: height }: Size) -> Page {
        let mut page = Page::default();
        for density in [Density::Everything, Density::OnlyActive, Density::OneLineEach] {
            let writer = Writer { density, ..view.writer(&self.folds, Some(words::now())) };
            page = Page::new(width);
            (self.printed_rows..view.root().rows.len()).for_each(|row| writer.row(&mut page, ROOT, row));
            let background = view.in_background(ROOT);
            if !background.is_empty() {
                page.blank();
                writer.card(&mut page, Fold::BACKGROUND, &background);
            }
            if page.lines.len() <= height {
                return page;
            }
        }
        let hidden = page.lines.split_off(height.saturating_sub(1)).len();
        page.clip([span(format!("… {hidden} more lines"), FAINT)]);
        page
    }

    /// Opens or closes the cards that are still moving.
    pub fn flip_cards(&mut self, view: &View) {
        (self.printed_rows..view.root().rows.len()).for_each(|row| self.folds.flip(Fold::Card(ROOT, row)));
        self.folds.flip(Fold::BACKGROUND);
    }
}

/// Writes `reply` from the byte `start` of its text.
fn rest(page: &mut Page, reply: &Reply, start: usize, end: Option<usize>) {
    page.blank();
    if start == 0 {
        page.reasoning(&reply.reasoning, false);
    }
    page.markdown(&reply.text[start..end.unwrap_or(reply.text.len())]);
}

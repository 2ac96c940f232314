//! Suggestions for the `/command` or the `@file` that is being typed.

use super::picker::{entry, likeness};
use crate::view::text::Page;

const MAX_SHOWN: usize = 8;

#[derive(Default)]
pub struct Completion {
    /// The word that the suggestions are for.
    word: String,
    /// Each with a description.
    suggestions: Vec<(String, String)>,
    selected: usize,
    /// `None` until they are wanted, then empty until the walk has ended.
    files: Option<Vec<String>>,
}

impl Completion {
    pub fn selected(&self) -> Option<&str> {
        self.suggestions.get(self.selected).map(|(text, _)| text.as_str())
    }

    pub fn step(&mut self, by: isize) {
        self.selected = (self.selected.cast_signed() + by).rem_euclid(self.suggestions.len().cast_signed()) as usize;
    }

    pub fn is_for(&self, word: &str) -> bool {
        self.word == word
    }

    pub fn suggest(&mut self, word: &str, suggestions: Vec<(String, String)>) {
        self.word = word.into();
        self.suggestions = suggestions;
        self.selected = 0;
    }

    /// The files that best fit `typed`. If none are known, `start_listing` is called, to end in [`Self::set_files`].
    pub fn files_like(&mut self, typed: &str, start_listing: impl FnOnce()) -> impl Iterator<Item = &String> {
        let files = self.files.get_or_insert_with(|| {
            start_listing();
            vec![]
        });
        best(files, typed)
    }

    pub fn dismiss(&mut self) {
        self.suggestions.clear();
    }

    pub fn set_files(&mut self, files: Vec<String>) {
        self.files = Some(files);
        self.word.clear();
    }

    /// Makes the next mention list the workspace again.
    pub fn forget(&mut self) {
        self.files = None;
    }

    /// Returns whether there was anything to draw.
    pub fn draw(&self, page: &mut Page) -> bool {
        let first = (self.selected + 1).saturating_sub(MAX_SHOWN);
        let width = self.suggestions.iter().map(|(text, _)| text.chars().count()).max().unwrap_or(0);
        for (index, (text, description)) in self.suggestions.iter().enumerate().skip(first).take(MAX_SHOWN) {
            let width = if description.is_empty() { 0 } else { width };
            entry(page, index == self.selected, format!("{text:width$}"), description);
        }
        !self.suggestions.is_empty()
    }
}

fn best<'a>(files: &'a [String], typed: &str) -> impl Iterator<Item = &'a String> {
    let mut ranked: Vec<_> = files.iter().filter_map(|path| Some((likeness(path, typed)?, path.len(), path))).collect();
    if ranked.len() > MAX_SHOWN {
        ranked.select_nth_unstable(MAX_SHOWN);
        ranked.truncate(MAX_SHOWN);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., path)| path)
}

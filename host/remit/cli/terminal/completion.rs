//! Suggestions for the `/command` or the `@file` that is being typed.

use remit::protocol::text::visible;
use remit::sandbox::Workspace;
use remit::sandbox::workspace::walk::Kind;

use super::app::App;
use super::console::Input;
use super::picker::{entry, likeness};
use super::{commands, templates};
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

impl App {
    /// Brings the suggestions up to date with the editor.
    pub fn complete(&mut self) {
        let (word, completion) = (self.editor.word(), &mut self.completion);
        if word == completion.word {
            return;
        }
        completion.suggestions = match word.split_at_checked(1) {
            _ if self.editor.is_recalling() => vec![],
            Some(("/", typed)) if self.editor.is_one_word() => {
                let own = commands::ALL.iter().map(|command| (command.name.to_owned(), command.about.to_owned()));
                let templates = templates::load(&self.host).into_iter().flatten().map(|it| (it.name, it.description));
                let typed = typed.to_lowercase();
                let mut found: Vec<_> =
                    own.chain(templates).filter(|(name, _)| name.to_lowercase().starts_with(&typed)).collect();
                found.sort_by_key(|(name, _)| !name.eq_ignore_ascii_case(&typed));
                found.into_iter().map(|(name, about)| (format!("/{name}"), about)).collect()
            }
            Some(("@", typed)) => {
                let files = completion.files.get_or_insert_with(|| {
                    let (tools, inputs) = (self.conversation.session.tools().clone(), self.console.sender());
                    tokio::task::spawn_blocking(move || drop(inputs.send(Input::Files(list(tools.workspace())))));
                    vec![]
                });
                best(files, typed).map(|path| (format!("@{path}"), String::new())).collect()
            }
            _ => vec![],
        };
        (completion.word, completion.selected) = (word.into(), 0);
    }
}

/// The files that a mention could attach: no secret, nothing ignored, and no name that a mention cannot spell.
fn list(workspace: &Workspace) -> Vec<String> {
    let found = workspace.walk(&workspace.top()).collect(|entry| (entry.kind() == Kind::File).then_some(()));
    let paths = found.unwrap_or_default().into_iter().filter_map(|(path, ())| path.into_os_string().into_string().ok());
    paths.filter(|path| !path.contains(char::is_whitespace) && visible(path) == *path).collect()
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

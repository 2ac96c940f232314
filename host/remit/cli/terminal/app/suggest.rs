//! Finding what the `/command` or the `@file` that is being typed could become.

use remit::protocol::text::visible;
use remit::sandbox::Workspace;
use remit::sandbox::workspace::walk::Kind;

use super::{App, commands};
use crate::terminal::console::Input;

impl App {
    /// Brings the suggestions up to date with the editor.
    pub fn complete(&mut self) {
        let (word, completion) = (self.editor.word(), &mut self.completion);
        if completion.is_for(word) {
            return;
        }
        let suggestions = match word.split_at_checked(1) {
            _ if self.editor.is_recalling() || self.editor.is_command() => vec![],
            Some(("/", typed)) if self.editor.is_one_word() => {
                let templates = Vec::from_iter(commands::templates(&self.conversation.session).into_iter().flatten());
                let own = commands::own(&templates).map(|command| (command.name.to_owned(), command.about.to_owned()));
                let templates = templates.iter().map(|it| (it.name.clone(), it.description.clone()));
                let typed = typed.to_lowercase();
                let mut found: Vec<_> =
                    own.chain(templates).filter(|(name, _)| name.to_lowercase().starts_with(&typed)).collect();
                found.sort_by_key(|(name, _)| !name.eq_ignore_ascii_case(&typed));
                found.into_iter().map(|(name, about)| (format!("/{name}"), about)).collect()
            }
            Some(("@", typed)) => {
                let files = completion.files_like(typed, || {
                    let (tools, inputs) = (self.conversation.session.tools().clone(), self.console.sender());
                    tokio::task::spawn_blocking(move || drop(inputs.send(Input::Files(list(tools.workspace())))));
                });
                files.map(|path| (format!("@{path}"), String::new())).collect()
            }
            _ => vec![],
        };
        completion.suggest(word, suggestions);
    }
}

/// The files that a mention could attach: no secret, nothing ignored, and no name that a mention cannot spell.
fn list(workspace: &Workspace) -> Vec<String> {
    let found = workspace.walk(&workspace.top()).collect(|entry| (entry.kind() == Kind::File).then_some(()));
    let paths = found.unwrap_or_default().into_iter().filter_map(|(path, ())| path.into_os_string().into_string().ok());
    paths.filter(|path| !path.contains(char::is_whitespace) && visible(path) == *path).collect()
}

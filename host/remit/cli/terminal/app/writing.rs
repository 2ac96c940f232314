//! Writing a message and sending it, and taking an answer away.

use std::io;

use anyhow::{Context, Result, bail};
use remit::protocol::text::{one_line, visible};

use super::{App, Choice};
use crate::terminal::external_editor;
use crate::terminal::own_command::{self, OwnCommand};
use crate::terminal::picker::{Item, Picker};
use crate::view::{Row, Tone, words};

/// How much of each earlier prompt is searched.
const MAX_SEARCHED_CHARS: usize = 1_000;

impl App {
    /// Sends a message with the images that belong to it.
    pub fn send(&mut self, text: String) {
        let images = self.images.of(&text).cloned().collect();
        // A steering message can come back to the editor, and then needs its images again.
        if self.conversation.work.is_none() {
            self.images.clear();
        }
        self.conversation.send(text, images);
    }

    pub fn paste_in_editor(&mut self, text: &str) {
        self.editor.paste(text);
        let workspace = self.conversation.session.tools().workspace();
        let noticed = self.images.notice(text, &self.host.paths, workspace);
        self.report(noticed);
        self.complete();
    }

    /// Runs the `!command` that the editor holds.
    pub fn run_own_command(&mut self) -> Result<()> {
        if self.conversation.work.is_some() {
            bail!("a command of your own must wait until the agent is done; esc interrupts it");
        }
        let typed = self.editor.take().unwrap_or_default();
        let text = typed.strip_prefix('!').unwrap_or_default().trim().to_owned();
        if text.is_empty() {
            bail!("write a command after the !, as in !git status");
        }
        let folder = self.conversation.session.tools().workspace().root().into();
        let keys = own_command::keys(&self.host);
        self.conversation.run_command(OwnCommand { text, folder, keys, latest: Default::default() });
        Ok(())
    }

    pub fn edit_externally(&mut self) -> io::Result<()> {
        if self.browser.is_some() || self.picker.is_some() {
            return Ok(());
        }
        // The card must wait anew, or a key that was meant for the editor could answer it.
        self.approval.iter_mut().for_each(|approval| approval.hide());
        let draft = self.editor.text();
        let edited = self.console.lend(|| external_editor::edit(&draft, &self.host.paths.state))?;
        let edited = edited.map(|text| self.editor.set_text(&text));
        self.report(edited);
        self.complete();
        Ok(())
    }

    pub fn search_history(&mut self) {
        let item = |text: String| {
            let flat = Vec::from_iter(text.split_whitespace()).join(" ");
            Item::new(one_line(&flat, MAX_SEARCHED_CHARS), "", Choice::Recall(text))
        };
        self.picker = Some(Picker::new("Search history:", self.editor.earlier().into_iter().map(item).collect()));
    }

    pub fn copy(&mut self, _: &str) -> Result<()> {
        let answer = self.conversation.view.root().rows.iter().rev().find_map(|row| match row {
            Row::Reply(reply) if !reply.text.is_empty() => Some(&reply.text),
            Row::Proposal(_, text) => Some(text),
            _ => None,
        });
        // It may well be pasted into a terminal, so it is made as harmless as what was shown.
        let answer = visible(answer.context("there is no answer to copy yet")?).into_owned();
        self.console.copy(&answer)?;
        let size = words::counted(answer.lines().count(), "line");
        self.note(Tone::Good, &format!("The last answer ({size}) went to your terminal for the clipboard."));
        Ok(())
    }
}

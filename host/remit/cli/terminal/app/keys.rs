//! Who gets each key: the browser, a list, the permission card, the completions or the editor, in that order.

use std::io;
use std::mem::take;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use remit::protocol::Mode;

use super::App;
use crate::exit::Exit;
use crate::terminal::approval::GUARD;
use crate::terminal::browser::Browser;
use crate::terminal::console::{cancels, control};
use crate::terminal::picker::Picked;

impl App {
    pub fn press(&mut self, key: KeyEvent, at: Instant) -> io::Result<()> {
        let (was_leaving, was_going_back) = (take(&mut self.is_leaving), take(&mut self.is_going_back));
        if control(&key) == Some('z') {
            return self.console.suspend();
        }
        if let Some(browser) = &mut self.browser {
            if !browser.press(key, &mut self.conversation) {
                self.browser = None;
            }
        } else if let Some(picker) = &mut self.picker {
            let picked = picker.press(key);
            self.picker.take_if(|_| !matches!(picked, Picked::Nothing));
            if let Picked::Item(choice) = picked {
                self.choose(choice);
            }
        } else if !self.offer_to_card(key, at) && !self.offer_to_completion(key) {
            self.press_in_editor(key, was_leaving, was_going_back);
            self.complete();
        }
        Ok(())
    }

    pub fn paste(&mut self, text: &str) {
        let reason = self.approval.as_mut().and_then(|approval| approval.reason.as_mut());
        match (&mut self.picker, reason) {
            _ if self.browser.is_some() => {}
            (Some(picker), _) => picker.field().into_iter().for_each(|field| field.paste(text)),
            (None, Some(reason)) => reason.paste(text),
            (None, None) => self.paste_in_editor(text),
        }
    }

    fn offer_to_card(&mut self, key: KeyEvent, at: Instant) -> bool {
        let is_drafting = !self.editor.is_empty();
        let is_taken = self.approval.as_mut().is_some_and(|approval| approval.press(key, at, is_drafting));
        // An answer that is pressed twice, or held down, is not the start of a message.
        let is_repeat =
            self.last_card_key.is_some_and(|(last, then)| last == key && at < then + GUARD && !cancels(&key));
        self.last_card_key = (is_taken || is_repeat).then_some((key, at));
        is_taken || is_repeat
    }

    fn offer_to_completion(&mut self, key: KeyEvent) -> bool {
        let Some(selected) = self.completion.selected().map(str::to_owned) else { return false };
        match key.code {
            KeyCode::Up => self.completion.step(-1),
            KeyCode::Down => self.completion.step(1),
            KeyCode::Esc => self.completion.dismiss(),
            KeyCode::Tab | KeyCode::Enter if key.modifiers.is_empty() => {
                let is_whole = selected.starts_with('/') || selected == self.editor.word();
                self.editor.replace_word(&selected);
                self.completion.dismiss();
                return key.code == KeyCode::Tab || !is_whole;
            }
            _ => return false,
        }
        true
    }

    fn press_in_editor(&mut self, key: KeyEvent, was_leaving: bool, was_going_back: bool) {
        let (is_working, is_empty) = (self.conversation.work.is_some(), self.editor.is_empty());
        match (key.code, control(&key)) {
            _ if cancels(&key) && is_working => self.conversation.interrupt(),
            (_, Some('c')) if !is_empty => drop(self.editor.take()),
            (_, Some('c')) if !was_leaving => self.is_leaving = true,
            (_, Some('c' | 'd')) if is_empty => self.exit = Some(Exit::Done),
            (KeyCode::Esc, _) if is_empty && was_going_back => {
                let offered = self.offer_turnings("");
                self.report(offered);
            }
            (KeyCode::Esc, _) if is_empty => self.is_going_back = true,
            (_, Some('r')) => self.search_history(),
            (_, Some('o')) => self.browser = Some(Browser::default()),
            (_, Some('t')) => {
                self.conversation.feed.flip_cards(&self.conversation.view);
                self.progress = None;
            }
            (KeyCode::BackTab, _) if !is_working => {
                let session = &self.conversation.session;
                session.set_mode(match session.mode() {
                    Mode::Agent => Mode::Plan,
                    Mode::Plan => Mode::Goal,
                    Mode::Goal => Mode::Agent,
                });
            }
            (KeyCode::Up, _) if is_empty && let Some(text) = self.conversation.take_queued() => {
                self.editor.put_before(&text);
            }
            (KeyCode::Enter, _) if key.modifiers == KeyModifiers::NONE && !self.editor.continues_line() => {
                if self.editor.is_command() {
                    let ran = self.run_own_command();
                    self.report(ran);
                } else if let Some(text) = self.editor.take() {
                    self.submit(text);
                }
            }
            _ => {
                self.editor.press(key);
                let begins_prompt = matches!(key.code, KeyCode::Char(first) if !"/!".contains(first));
                if is_empty && !is_working && begins_prompt && !self.editor.is_empty() {
                    self.conversation.session.anticipate_prompt();
                }
            }
        }
    }
}

//! The moving lines, from the top: progress, the streaming reply, a card or a list, the editor, the status line.

use std::io;
use std::time::Instant;

use remit::protocol::text::one_line;
use remit::protocol::{Content, Mode};
use remit::sandbox::shell::Tier;

use super::{App, Progress};
use crate::terminal::console::Cursor;
use crate::terminal::conversation::Conversation;
use crate::view::text::style::{FAINT, PLAIN, STRONG, WARNING, span};
use crate::view::text::{PROGRESS_INTERVAL, Page, Size, width};
use crate::view::words;

const MAX_QUEUED_SHOWN: usize = 3;
const CROWDED_CONTEXT_PERCENT: u64 = 80;

impl App {
    pub fn progress_due(&self) -> Option<Instant> {
        self.progress.as_ref().map(|progress| progress.at + PROGRESS_INTERVAL)
    }

    pub fn draw(&mut self) -> io::Result<()> {
        self.print_final();
        self.progress.take_if(|progress| progress.at.elapsed() >= PROGRESS_INTERVAL);
        let size = self.console.size();
        if let Some(approval) = self.approval.as_mut().filter(|_| self.browser.is_some() || self.picker.is_some()) {
            approval.hide();
        }
        if let Some(browser) = &mut self.browser {
            self.progress = None;
            let page = browser.draw(size, &self.conversation, self.approval.is_some());
            return self.console.draw_full_screen(size, page);
        }
        let mut controls = Page::new(size.columns);
        let cursor = self.controls(&mut controls, size.rows);
        let mut page = self.work(Size { rows: size.rows.saturating_sub(controls.lines.len() + 1), ..size });
        let cursor = cursor.map(|(row, column)| (row + page.lines.len(), column));
        page.lines.append(&mut controls.lines);
        self.console.draw(size, page, cursor)?;
        self.approval.iter_mut().filter(|_| self.picker.is_none()).for_each(|approval| approval.mark_shown());
        Ok(())
    }

    fn work(&mut self, mut room: Size) -> Page {
        let (mut page, Conversation { feed, view, work, .. }) = (Page::new(room.columns), &self.conversation);
        let Some(work) = work else { return page };
        room.rows = room.rows.saturating_sub(2);
        self.progress.take_if(|progress| progress.room != room);
        let progress = self.progress.get_or_insert_with(|| Progress {
            at: Instant::now(),
            now: words::now(),
            room,
            lines: feed.progress(view, room).lines,
        });
        page.append(&progress.lines);
        feed.draft(view, &mut page);
        if let Some((command, latest)) = &work.command {
            page.blank();
            page.clip([span("! ", STRONG), span(one_line(command, page.room()), PLAIN)]);
            page.barred(span("  │ ", FAINT), |page| {
                latest.lines().lines().for_each(|line| page.clip([span(line.to_owned(), FAINT)]));
            });
        }
        page.lines.drain(..page.lines.len().saturating_sub(room.rows));
        if self.approval.is_none() {
            let elapsed = words::duration(progress.now.saturating_sub(work.began));
            let has_delegates = view.delegates().iter().any(|agent| agent.state.is_active());
            let hints = if has_delegates { " · ctrl+o opens · ctrl+t folds · /stop" } else { "" };
            page.working(progress.now, &format!("{} · {elapsed} · esc interrupts{hints}", work.label));
        }
        page
    }

    fn controls(&mut self, page: &mut Page, height: usize) -> Cursor {
        page.blank();
        if let Some(picker) = &self.picker {
            return picker.draw(page, height);
        }
        let mut card_cursor = None;
        if let Some(approval) = &mut self.approval {
            card_cursor = approval.draw(page, height, !self.editor.is_empty());
            page.blank();
        }
        for text in self.conversation.queued.iter().rev().take(MAX_QUEUED_SHOWN).rev() {
            page.clip_before([span(format!("↳ {text}"), PLAIN)], [span(" · queued, ↑ edits", FAINT)]);
        }
        let placeholder = match self.conversation.work {
            _ if self.is_leaving => "Press ctrl+c again to leave",
            None if self.is_going_back => "Press esc again to go back to an earlier prompt",
            Some(_) => "Type to steer",
            None => "Ask anything · @ for files · / for commands",
        };
        let cursor = self.editor.draw(page, (height / 3).max(1), placeholder);
        if let Some(remark) = self.what_enter_does() {
            page.clip([span(format!("  {remark}"), WARNING)]);
        }
        page.blank();
        if !self.completion.draw(page) {
            self.status(page);
        }
        card_cursor.or(cursor.filter(|_| self.approval.is_none() || !self.editor.is_empty()))
    }

    /// What the user could not tell from the editor's text.
    fn what_enter_does(&self) -> Option<String> {
        if self.editor.is_command() {
            return Some("runs as you, outside the sandbox".into());
        }
        let is_image = |piece: &&Content| matches!(piece, Content::Image { .. });
        let images =
            if self.images.is_empty() { 0 } else { self.images.of(&self.editor.text()).filter(is_image).count() };
        (images > 0).then(|| format!("with {}", words::counted(images, "image")))
    }

    fn status(&self, page: &mut Page) {
        let Conversation { session, view, .. } = &self.conversation;
        let (model, mode) = (session.model().unwrap_or_default(), session.mode());
        let context = match model.context_window.filter(|window| *window > 0) {
            Some(window) => {
                let percent = view.context_tokens.saturating_mul(100) / window;
                span(format!("context {percent}%"), if percent >= CROWDED_CONTEXT_PERCENT { WARNING } else { FAINT })
            }
            None => span(format!("context {}", words::amount(view.context_tokens)), FAINT),
        };
        let tier = self.host.shell.tier();
        let sandbox = if self.host.shell.settings().unconfined { "off".into() } else { tier.to_string() };
        let facts = [
            span(mode.as_str(), if mode == Mode::Agent { FAINT } else { STRONG }),
            span(format!("sandbox {sandbox}"), if tier == Tier::None { WARNING } else { FAINT }),
            context,
            span(words::cost(&view.spent), FAINT),
        ];
        let thinking = self.thinking_level().map(|level| span(format!("thinking {level}"), FAINT));
        let facts: Vec<_> = thinking.into_iter().chain(facts).flat_map(|fact| [span(" · ", FAINT), fact]).collect();
        let is_roomy = width(&facts) + model.id().len() <= page.room();
        page.prose([span(if is_roomy { model.id() } else { model.name }, FAINT)].into_iter().chain(facts));
    }
}

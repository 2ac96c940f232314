//! The terminal's state, and the loop that feeds inputs to it and draws it.
//!
//! The modules in this folder act on the whole [`App`]. Those beside it are its parts, and know nothing of it.

mod changes;
mod commands;
mod draw;
mod keys;
mod permissions;
mod rewind;
mod sessions;
mod suggest;
mod writing;

use std::io;
use std::time::{Duration, Instant};

use crossterm::event::KeyEvent;
use ratatui::text::Line;
use remit::Host;
use remit::log::Turning;
use remit::protocol::RunStatus;
use remit::tools::journal::{Plan, Unconfirmed};

use crate::exit::{Exit, Outcome};
use crate::options::Options;
use crate::terminal::approval::Approval;
use crate::terminal::browser::Browser;
use crate::terminal::completion::Completion;
use crate::terminal::console::{Console, Input};
use crate::terminal::conversation::Conversation;
use crate::terminal::editor::Editor;
use crate::terminal::history::History;
use crate::terminal::pasted_images::PastedImages;
use crate::terminal::picker::Picker;
use crate::view::text::style::{FAINT, STRONG, span};
use crate::view::text::{PROGRESS_INTERVAL, Page, Size};
use crate::view::{Tone, words};

/// Streaming text is drawn this often. A key is drawn at once.
const FRAME_INTERVAL: Duration = Duration::from_millis(33);
/// After work that took this long, the user may well have turned to something else.
const LONG_WORK: Duration = Duration::from_secs(10);

pub struct App {
    pub console: Console,
    pub host: Host,
    pub options: Options,
    pub conversation: Conversation,
    pub editor: Editor,
    pub images: PastedImages,
    pub completion: Completion,
    pub approval: Option<Approval>,
    /// The last key and its time, if it went to a card.
    pub last_card_key: Option<(KeyEvent, Instant)>,
    pub picker: Option<Picker<Choice>>,
    pub browser: Option<Browser>,
    pub progress: Option<Progress>,
    /// Whether the last key was a Ctrl-C with nothing to stop or clear.
    pub is_leaving: bool,
    /// Whether the last key was an Esc with nothing to stop or close.
    pub is_going_back: bool,
    /// False too where the terminal does not say.
    has_focus: bool,
    pub exit: Option<Exit>,
}

/// What an entry of a list stands for.
pub enum Choice {
    Revoke(remit::tools::Standing),
    /// A command, with this argument.
    Run(&'static str, String),
    Undo(Plan, Unconfirmed),
    /// A point to go back to, before it is settled what becomes of the files.
    Turning(Turning),
    /// That point, with the files to roll back if any are to be.
    Rewind(Turning, Option<(Plan, Unconfirmed)>),
    /// The session with this id.
    Delete(String),
    /// An earlier prompt, for the editor.
    Recall(String),
}

/// The progress lines as they were last worked out.
pub struct Progress {
    at: Instant,
    /// The same moment, as events count time.
    now: u64,
    room: Size,
    lines: Vec<Line<'static>>,
}

impl App {
    pub fn new(console: Console, host: Host, options: Options, conversation: Conversation) -> Self {
        Self {
            editor: Editor::new(History::new(&host.paths.state)),
            images: PastedImages::default(),
            completion: Completion::default(),
            approval: None,
            last_card_key: None,
            picker: None,
            browser: None,
            progress: None,
            is_leaving: false,
            is_going_back: false,
            has_focus: false,
            exit: None,
            console,
            host,
            options,
            conversation,
        }
    }

    /// With `wants_list`, it begins with the list of sessions, and `prompt` waits in the editor.
    pub fn run(mut self, prompt: Option<String>, wants_list: bool) -> Outcome {
        self.greet();
        if wants_list {
            self.editor.set_text(&prompt.unwrap_or_default());
            self.submit("/resume".into());
        } else if let Some(prompt) = prompt.filter(|prompt| !prompt.trim().is_empty()) {
            self.submit(prompt);
        }
        let ended = self.react_until_exit();
        self.conversation.close();
        while let Some(input) = self.console.next(Duration::ZERO) {
            if let Input::Event(event) = input {
                self.conversation.apply(*event);
            }
        }
        self.print_resume_hint();
        // After a hang-up there is no terminal to clear.
        let _ = self.console.clear();
        Ok(ended?)
    }

    fn react_until_exit(&mut self) -> io::Result<Exit> {
        loop {
            self.draw()?;
            let drawn = Instant::now();
            let mut due =
                self.conversation.work.as_ref().map(|_| self.progress_due().unwrap_or(drawn + PROGRESS_INTERVAL));
            due = due.into_iter().chain(self.approval.as_ref().and_then(Approval::wakes_at)).min();
            while let Some(input) = self.console.next(due.map_or(Duration::MAX, time_until)) {
                let is_urgent = !matches!(input, Input::Event(_));
                self.take(input)?;
                if let Some(exit) = self.exit {
                    return Ok(exit);
                }
                let wanted = if is_urgent { drawn } else { drawn + FRAME_INTERVAL };
                // Inputs that wait already are taken first, but a flood of them cannot hold the frame back.
                if due.insert(due.map_or(wanted, |due| due.min(wanted))).elapsed() > FRAME_INTERVAL && !is_urgent {
                    break;
                }
            }
        }
    }

    fn take(&mut self, input: Input) -> io::Result<()> {
        match input {
            Input::Key(key, at) => self.press(key, at)?,
            Input::Paste(text) => self.paste(&text),
            Input::ExternalEditor(_keys_are_unread) => self.edit_externally()?,
            Input::Resize => {}
            Input::Focus(has_focus) => self.has_focus = has_focus,
            Input::Event(event) => self.conversation.apply(*event),
            Input::Question(question, reply) => {
                self.approval = Some(Approval::new(*question, reply, &self.conversation.view));
                self.notify()?;
            }
            Input::Finished(status, remark) => self.finish(status, remark)?,
            Input::Files(files) => {
                self.completion.set_files(files);
                self.complete();
            }
            Input::Quit(exit) => self.exit = Some(exit),
        }
        self.approval.take_if(|approval| approval.is_over());
        Ok(())
    }

    fn finish(&mut self, status: RunStatus, remark: Option<String>) -> io::Result<()> {
        let took = self.conversation.work.take().map_or(0, |work| words::now().saturating_sub(work.began));
        self.completion.forget();
        remark.inspect(|remark| self.note(Tone::Warning, remark));
        match self.conversation.take_queued() {
            Some(text) if status == RunStatus::Completed => self.send(text),
            Some(text) => self.editor.put_before(&text),
            None if status != RunStatus::Interrupted && Duration::from_micros(took) >= LONG_WORK => self.notify()?,
            None => {}
        }
        Ok(())
    }

    /// Calls the user back, unless they are known to be looking.
    fn notify(&self) -> io::Result<()> {
        if self.has_focus { Ok(()) } else { self.console.ring() }
    }

    /// Moves what has become final to the scrollback.
    pub fn print_final(&mut self) {
        let Conversation { feed, view, .. } = &mut self.conversation;
        self.console.print(|page| {
            feed.print_rows(view, page, |_| true);
            feed.print_draft(view, page);
            self.progress.take_if(|_| !page.lines.is_empty());
        });
    }

    /// Prints something of the terminal's own, which is no part of the session.
    pub fn print(&mut self, write: impl FnOnce(&mut Page)) {
        self.print_final();
        self.console.print(|page| {
            page.blank();
            write(page);
        });
    }

    pub fn note(&mut self, tone: Tone, text: &str) {
        self.print(|page| page.note(tone, text));
    }

    pub fn greet(&mut self) {
        let root = self.conversation.session.tools().workspace().root();
        let below_home = self.host.paths.home.as_ref().and_then(|home| root.strip_prefix(home).ok());
        let place = below_home.map_or(root.display().to_string(), |path| format!("~/{}", path.display()));
        let about = format!(" {} · {place}", env!("CARGO_PKG_VERSION"));
        self.console.print(|page| {
            page.prose([span("Remit", STRONG), span(about, FAINT)]);
            self.conversation.reprint(page);
        });
        for diagnostic in commands::templates(&self.conversation.session).into_iter().filter_map(Result::err) {
            self.note(Tone::Warning, &diagnostic.to_string());
        }
    }

    pub fn print_resume_hint(&mut self) {
        if !self.conversation.view.root().rows.is_empty() {
            let hint = format!("To resume: remit --resume {}", self.conversation.session.id());
            self.print(|page| page.code([span(hint, FAINT)]));
        }
    }
}

fn time_until(due: Instant) -> Duration {
    due.saturating_duration_since(Instant::now())
}

//! The screen, and the one queue of everything that the terminal reacts to.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use crossterm::event::{self, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::text::Line;
use remit::protocol::{Answer, Event, RunStatus};
use remit::tools::Question;
use tokio::sync::oneshot;

use super::modes::Modes;
use crate::exit::Exit;
use crate::view::text::style::Paint;
use crate::view::text::{Page, Region, Size};

const BELL: &str = "\x07";
const HIDE_CURSOR: &str = "\x1b[?25l";
const SHOW_CURSOR: &str = "\x1b[?25h";

pub enum Input {
    /// With when it was read.
    Key(KeyEvent, Instant),
    /// Ctrl-G. No key is read until this is dropped, so that another program can have them.
    ExternalEditor(Sender<()>),
    Paste(String),
    Resize,
    /// Whether the terminal's window now has the focus.
    Focus(bool),
    Event(Box<Event>),
    Question(Box<Question>, oneshot::Sender<Answer>),
    /// The work that was running has ended, perhaps with something to say.
    Finished(RunStatus, Option<String>),
    /// The workspace's files, for completion.
    Files(Vec<String>),
    Quit(Exit),
}

/// The letter of a Ctrl-letter key.
pub fn control(key: &KeyEvent) -> Option<char> {
    key.code.as_char().filter(|_| key.modifiers == KeyModifiers::CONTROL)
}

/// Esc or Ctrl-C.
pub fn cancels(key: &KeyEvent) -> bool {
    key.code == KeyCode::Esc || control(key) == Some('c')
}

/// A line of a page, and a column.
pub type Cursor = Option<(usize, usize)>;

pub struct Console {
    modes: Modes,
    paint: Paint,
    inline: Region,
    full_screen: Option<Region>,
    /// What goes to the scrollback with the next inline frame.
    unprinted: Vec<Line<'static>>,
    sender: Sender<Input>,
    inputs: Receiver<Input>,
}

impl Console {
    pub fn open(paint: Paint) -> io::Result<Self> {
        let (sender, inputs) = mpsc::channel();
        let (of_panic, of_keys) = (sender.clone(), sender.clone());
        let modes = Modes::enter(move || drop(of_panic.send(Input::Quit(Exit::Failed))))?;
        std::thread::Builder::new().name("keys".into()).spawn(move || read_keys(&of_keys))?;
        Ok(Self { modes, paint, inline: Region::new(paint), full_screen: None, unprinted: vec![], sender, inputs })
    }

    pub fn sender(&self) -> Sender<Input> {
        self.sender.clone()
    }

    pub fn size(&self) -> Size {
        Size::of(io::stdout())
    }

    /// The next input, if one comes in time.
    pub fn next(&self, patience: Duration) -> Option<Input> {
        self.inputs.recv_timeout(patience).ok()
    }

    /// Adds to the scrollback.
    pub fn print(&mut self, write: impl FnOnce(&mut Page)) {
        let mut page = Page::scrolling(self.size().columns);
        write(&mut page);
        self.unprinted.append(&mut page.lines);
    }

    /// Shows the end of `page` below the scrollback.
    pub fn draw(&mut self, size: Size, mut page: Page, cursor: Cursor) -> io::Result<()> {
        self.full_screen = None;
        self.modes.set_full_screen(false)?;
        let excess = page.lines.len().saturating_sub(size.rows);
        let cursor = cursor.map(|(row, column)| (row.saturating_sub(excess), column));
        let (printed, live) = (std::mem::take(&mut self.unprinted), page.lines.split_off(excess));
        let frame = self.inline.frame(size, &printed, live, cursor.unwrap_or_default());
        self.write(&frame, cursor)
    }

    /// Shows `page`, which must fit, on the alternate screen.
    pub fn draw_full_screen(&mut self, size: Size, page: Page) -> io::Result<()> {
        self.modes.set_full_screen(true)?;
        let frame = self.full_screen.get_or_insert(Region::new(self.paint)).frame(size, &[], page.lines, (0, 0));
        self.write(&frame, None)
    }

    /// Prints what is left and removes the moving lines.
    pub fn clear(&mut self) -> io::Result<()> {
        self.draw(self.size(), Page::default(), Some((0, 0)))
    }

    pub fn suspend(&mut self) -> io::Result<()> {
        self.clear()?;
        self.modes.suspend()
    }

    /// Runs a `program` that needs the terminal for itself.
    pub fn lend<T>(&mut self, program: impl FnOnce() -> T) -> io::Result<T> {
        self.clear()?;
        self.modes.lend(program)
    }

    /// Terminals and multiplexers turn the bell into whatever notice their user has chosen.
    pub fn ring(&self) -> io::Result<()> {
        send_sequence(BELL)
    }

    /// Asks the terminal to put `text` on the clipboard, which works through SSH too.
    pub fn copy(&self, text: &str) -> io::Result<()> {
        send_sequence(&format!("\x1b]52;c;{}\x1b\\", BASE64_STANDARD.encode(text)))
    }

    fn write(&self, frame: &str, cursor: Cursor) -> io::Result<()> {
        // After a panic the screen belongs to its message.
        if frame.is_empty() || !self.modes.are_set() {
            return Ok(());
        }
        send_sequence(&[HIDE_CURSOR, frame, cursor.map_or("", |_| SHOW_CURSOR)].concat())
    }
}

fn send_sequence(sequence: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(sequence.as_bytes())?;
    out.flush()
}

fn read_keys(inputs: &Sender<Input>) {
    while let Ok(event) = event::read() {
        let _ = inputs.send(match event {
            event::Event::Key(key) if key.kind == KeyEventKind::Release => continue,
            event::Event::Key(key) if control(&key) == Some('g') => {
                let (pause, dropped) = mpsc::channel();
                drop(inputs.send(Input::ExternalEditor(pause)));
                let _ = dropped.recv();
                continue;
            }
            event::Event::Key(key) => Input::Key(key, Instant::now()),
            event::Event::FocusGained => Input::Focus(true),
            event::Event::FocusLost => Input::Focus(false),
            event::Event::Paste(text) => Input::Paste(text.replace("\r\n", "\n").replace('\r', "\n")),
            event::Event::Resize(..) => Input::Resize,
            _ => continue,
        });
    }
    let _ = inputs.send(Input::Quit(Exit::Interrupted));
}

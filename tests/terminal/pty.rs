//! A program in a pseudo-terminal, and an emulator that shows what a user would see.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::process::{Pid, Signal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::support::{World, wait_until};

pub const ENTER: &str = "\r";
/// As terminals send it once asked to tell it from the start of a sequence, so that a key may follow at once.
pub const ESC: &str = "\x1b[27u";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const PAGE_DOWN: &str = "\x1b[6~";
pub const CTRL_C: &str = "\x03";
pub const CTRL_D: &str = "\x04";
pub const CTRL_O: &str = "\x0f";
pub const CTRL_T: &str = "\x14";

/// What the empty editor says while nothing runs.
pub const IDLE: &str = "› Ask anything";
/// What a card says once it takes keys.
pub const LISTENING: &str = "press a number";

/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);
const SCROLLBACK: usize = 5_000;
const FRAME_MARK: &[u8] = b"\x1b[?2026";

struct Display {
    emulator: vt100::Parser,
    output: Vec<u8>,
    /// How much of the output the emulator has had.
    shown: usize,
    is_closed: bool,
}

pub struct Terminal {
    child: Mutex<Child>,
    master: File,
    display: Arc<(Mutex<Display>, Condvar)>,
}

impl Terminal {
    /// The interactive terminal, ready for a prompt.
    pub fn open(world: &World, args: &[&str]) -> Self {
        Self::sized(world, args, 100, 60)
    }

    pub fn sized(world: &World, args: &[&str], columns: u16, rows: u16) -> Self {
        let terminal = Self::start(&world.command(args), columns, rows);
        terminal.sees(IDLE);
        terminal
    }

    pub fn start(command: &Command, columns: u16, rows: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&master).unwrap();
        set_size(&master, columns, rows);
        let slave = || pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let child = Command::new("setsid")
            .arg("--ctty")
            .arg(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap())
            .env_clear()
            .env("TERM", "xterm-256color")
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .spawn()
            .unwrap();
        let emulator = vt100::Parser::new(rows, columns, SCROLLBACK);
        let display = Display { emulator, output: vec![], shown: 0, is_closed: false };
        let display = Arc::new((Mutex::new(display), Condvar::new()));
        let (mut source, shared) = (master.try_clone().unwrap(), display.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                shared.0.lock().take(&buffer[..length]);
                shared.1.notify_all();
            }
            shared.0.lock().is_closed = true;
            shared.1.notify_all();
        });
        Self { child: child.into(), master, display }
    }

    pub fn press(&self, keys: &str) -> &Self {
        (&self.master).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.press(&format!("\x1b[200~{text}\x1b[201~"))
    }

    pub fn send(&self, line: &str) -> &Self {
        self.press(line).press(ENTER)
    }

    /// Sends a prompt and waits until it has ended with `answer`. Returns the screen.
    #[track_caller]
    pub fn ask(&self, prompt: &str, answer: &str) -> String {
        self.send(prompt).settles_on(answer)
    }

    /// Waits until nothing runs and `text` is in sight.
    #[track_caller]
    pub fn settles_on(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text) && screen.contains(IDLE))
    }

    #[track_caller]
    pub fn sees(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    /// Waits until the screen passes `test`, and returns it.
    #[track_caller]
    pub fn until(&self, what: &str, test: impl Fn(&str) -> bool) -> String {
        let (mut display, deadline) = (self.display.0.lock(), Instant::now() + PATIENCE);
        loop {
            let screen = rows(display.emulator.screen()).join("\n");
            if test(&screen) {
                return screen;
            }
            let is_in_vain = display.is_closed || self.display.1.wait_until(&mut display, deadline).timed_out();
            assert!(!is_in_vain, "never saw `{what}`; the screen is:\n{screen}");
        }
    }

    /// The scrollback, then the screen.
    pub fn history(&self) -> String {
        let mut screen = self.screen();
        screen.set_scrollback(SCROLLBACK);
        let mut lines = vec![];
        for offset in (0..screen.scrollback()).rev() {
            lines.push(screen.rows(0, u16::MAX).next().unwrap_or_default().trim_end().to_owned());
            screen.set_scrollback(offset);
        }
        lines.extend(rows(&screen));
        lines.join("\n")
    }

    pub fn screen(&self) -> vt100::Screen {
        self.display.0.lock().emulator.screen().clone()
    }

    /// The first cell of `text`, which must follow only narrow characters on its row.
    #[track_caller]
    pub fn cell(&self, text: &str) -> vt100::Cell {
        let screen = self.screen();
        let place = |(row, line): (usize, &String)| Some((row, line[..line.find(text)?].chars().count()));
        let (row, column) = rows(&screen).iter().enumerate().find_map(place).unwrap();
        screen.cell(row as u16, column as u16).unwrap().clone()
    }

    /// All that the program wrote.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.display.0.lock().output).into()
    }

    pub fn output_length(&self) -> usize {
        self.display.0.lock().output.len()
    }

    pub fn has_ended(&self) -> bool {
        self.display.0.lock().is_closed
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.display.0.lock().emulator.screen_mut().set_size(rows, columns);
        self.report_size(columns, rows);
    }

    /// Tells only the program, since the emulator cannot be as small as a real terminal can.
    pub fn report_size(&self, columns: u16, rows: u16) {
        set_size(&self.master, columns, rows);
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child.lock()), signal).unwrap();
    }

    /// Waits for the end, and checks that a shell would find the terminal as it left it.
    #[track_caller]
    pub fn exits(&self, code: i32) {
        wait_until("the program ends", || self.has_ended());
        assert_eq!(self.child.lock().wait().unwrap().code(), Some(code), "{}", self.history());
        let (modes, screen, output) = (termios::tcgetattr(&self.master).unwrap(), self.screen(), self.output());
        assert!(modes.local_modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG));
        assert!(!screen.bracketed_paste() && !screen.alternate_screen() && !screen.hide_cursor());
        assert_eq!(output.matches("\x1b[>1u").count(), output.matches("\x1b[<1u").count());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.lock().kill();
        let _ = self.child.lock().wait();
    }
}

impl Display {
    /// Holds back a frame that is not yet whole, as terminals do.
    fn take(&mut self, bytes: &[u8]) {
        self.output.extend(bytes);
        let new = &self.output[self.shown..];
        let last_mark = new.windows(FRAME_MARK.len()).rposition(|window| window == FRAME_MARK);
        if last_mark.is_none_or(|at| new.get(at + FRAME_MARK.len()) == Some(&b'l')) {
            self.emulator.process(new);
            self.shown = self.output.len();
        }
    }
}

fn rows(screen: &vt100::Screen) -> Vec<String> {
    screen.rows(0, u16::MAX).map(|row| row.trim_end().into()).collect()
}

fn set_size(master: &File, columns: u16, rows: u16) {
    termios::tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

//! A terminal for a confined program.
//!
//! The program is in a session of its own, so the user's terminal cannot be its controlling one. It gets a new terminal,
//! and keys, output and the window's size are passed between the two.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::OwnedFd;

use remit::tools::Attached;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr, tcsetwinsize};
use tokio::signal::unix::{SignalKind, signal};

const TRANSCRIPT_BYTES: usize = 16 << 10;

/// The sandbox sets these for a model, which has no terminal. Each has what stands for "not set".
const VARIABLES: [(&str, &str); 6] = [
    ("TERM", "dumb"),
    ("COLORTERM", ""),
    ("NO_COLOR", ""),
    ("PAGER", "more"),
    ("EDITOR", "vi"),
    ("GIT_TERMINAL_PROMPT", "1"),
];

/// Dropping it gives the user their terminal back as it was.
pub struct Terminal {
    settings: Termios,
}

impl Terminal {
    /// Gives `program` a terminal, if the user is at one. In a pipeline or a background job it keeps the streams it has.
    pub fn lend(program: &mut Attached) -> io::Result<Option<Self>> {
        if !io::stdout().is_terminal() || tcgetpgrp(io::stdin()) != Ok(rustix::process::getpgrp()) {
            return Ok(None);
        }
        let settings = tcgetattr(io::stdin())?;
        let (near, far) = open_pair()?;
        tcsetattr(&far, OptionalActions::Now, &settings)?;
        for stream in program.streams.iter_mut().filter(|stream| stream.is_terminal()) {
            *stream = far.try_clone()?;
        }
        program.has_terminal = true;
        let value = |name, unset: &str| std::env::var_os(name).unwrap_or(unset.into());
        program.environment.extend(VARIABLES.map(|(name, unset)| (name.into(), value(name, unset))));
        program.environment.push(("GIT_EDITOR".into(), value("GIT_EDITOR", &value("EDITOR", "vi").to_string_lossy())));

        let mut raw = settings.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        let terminal = Self { settings };
        follow_size(near.try_clone()?)?;
        let mut keys = near.try_clone()?;
        std::thread::Builder::new().spawn(move || io::copy(&mut io::stdin(), &mut keys))?;
        let shown = std::thread::Builder::new().spawn(move || show(near))?;
        program.transcript = Box::new(|| shown.join().unwrap_or_default());
        Ok(Some(terminal))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.settings);
    }
}

#[expect(clippy::disallowed_methods, reason = "the terminal that was just made")]
fn open_pair() -> io::Result<(File, OwnedFd)> {
    let near = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&near, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&near).and_then(|()| unlockpt(&near))?;
    let far =
        rustix::fs::open(ptsname(&near, Vec::new())?, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    Ok((near.into(), far))
}

fn follow_size(near: File) -> io::Result<()> {
    let mut resized = signal(SignalKind::window_change())?;
    let copy = move || tcgetwinsize(io::stdin()).and_then(|size| tcsetwinsize(&near, size));
    copy()?;
    tokio::spawn(async move { while resized.recv().await.is_some() && copy().is_ok() {} });
    Ok(())
}

/// Shows the program's output until none of its processes is left. Returns the last of it.
fn show(mut near: File) -> String {
    let (mut buffer, mut last) = ([0; 8192], Vec::new());
    while let Ok(length @ 1..) = near.read(&mut buffer) {
        let _ = io::stdout().write_all(&buffer[..length]).and_then(|()| io::stdout().flush());
        last.extend(&buffer[..length]);
        last.drain(..last.len().saturating_sub(TRANSCRIPT_BYTES));
    }
    String::from_utf8_lossy(&last).into()
}

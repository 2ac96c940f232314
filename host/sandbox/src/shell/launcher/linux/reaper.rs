//! Waiting for a child, then leaving none of its descendants alive.

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

use super::super::Exit;
use super::checked;
use super::forks::no_signal;

/// How long what a program leaves behind may take to finish, such as the `tee` of `> >(tee log)`.
const GRACE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// The calling process as a subreaper: orphans below it become its children, so `setsid` hides none.
pub(super) struct Reaper {
    deaths: OwnedFd,
    children: OwnedFd,
    /// How an interruption shows on the channel, if one can.
    interruptions: PollFlags,
}

#[derive(Clone, Copy, PartialEq)]
enum Event {
    Death,
    Interruption,
    /// Time ran out, or the host hung up.
    End,
}

impl Reaper {
    /// `SIGCHLD` must be blocked.
    #[expect(clippy::disallowed_methods, reason = "a fixed path in /proc")]
    pub fn new() -> Result<Self> {
        rustix::process::set_child_subreaper(Some(Pid::INIT))?;
        let mut signals = no_signal();
        // SAFETY: the set is initialised, and the new descriptor has no other owner.
        let deaths = unsafe {
            libc::sigaddset(&mut signals, libc::SIGCHLD);
            OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &signals, libc::SFD_CLOEXEC))? as i32)
        };
        let children = rustix::fs::open(c"/proc/thread-self/children", OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { deaths, children, interruptions: PollFlags::empty() })
    }

    /// The file that lists its children.
    pub fn children(&self) -> BorrowedFd<'_> {
        self.children.as_fd()
    }

    /// Takes any message that arrives while it watches as an order to interrupt the child.
    pub fn interruptible(self) -> Self {
        Self { interruptions: PollFlags::IN, ..self }
    }

    /// Returns once `child` has ended or the host has hung up `channel`, and every descendant is gone.
    pub fn watch(&self, child: Pid, channel: BorrowedFd, linger: bool, interruption: Signal) -> Exit {
        let (mut status, mut event) = (None, Event::Death);
        while event == Event::Death && reap(child, &mut status) && status.is_none() {
            event = self.next_event(channel, self.interruptions, None);
        }
        if event == Event::Interruption {
            // As a terminal does. The child is not reaped yet, so its id still names its group.
            let _ = rustix::process::kill_process_group(child, interruption);
            // The shell dies at once, while what it started may still be tidying up. The host says for how long.
            while reap(child, &mut status) && self.next_event(channel, PollFlags::empty(), None) == Event::Death {}
        }
        let lingers = linger && status.is_some_and(|status| status.exited());
        let limit = (!lingers).then_some(&GRACE);
        // Without `linger` only the first few deaths are waited for, or a stream of them could put off the end.
        let mut waits = if status.is_some() { 4 } else { 0 };
        while waits > 0
            && reap(child, &mut status)
            && self.next_event(channel, self.interruptions, limit) == Event::Death
        {
            waits -= u8::from(!lingers);
        }
        let had_leftovers = reap(child, &mut status) && status.is_some();
        while reap(child, &mut status) {
            self.kill_children();
            let mut deaths = [PollFd::new(&self.deaths, PollFlags::IN)];
            if poll(&mut deaths, Some(&GRACE)) == Ok(1) {
                self.forget_death();
            }
        }
        let signal = status.and_then(|status| status.terminating_signal()).unwrap_or(libc::SIGKILL);
        Exit { code: status.and_then(|status| status.exit_status()).unwrap_or(128 + signal), had_leftovers }
    }

    fn next_event(&self, channel: BorrowedFd, interruptions: PollFlags, limit: Option<&Timespec>) -> Event {
        let mut events =
            [PollFd::new(&self.deaths, PollFlags::IN), PollFd::new(&channel, PollFlags::RDHUP | interruptions)];
        let ready = rustix::io::retry_on_intr(|| poll(&mut events, limit));
        match events[1].revents() {
            PollFlags::IN => Event::Interruption,
            from_host if from_host.is_empty() && ready == Ok(1) => {
                self.forget_death();
                Event::Death
            }
            _ => Event::End,
        }
    }

    fn forget_death(&self) {
        let _ = rustix::io::read(&self.deaths, &mut [0; size_of::<libc::signalfd_siginfo>()]);
    }

    /// A child's id cannot be reused before it is reaped, so these signals reach nothing else.
    fn kill_children(&self) {
        let mut list = [0; 4096];
        let length = rustix::io::pread(&self.children, &mut list, 0).unwrap_or(0);
        let whole = list[..length].split_inclusive(|byte| *byte == b' ').filter_map(|id| id.strip_suffix(b" "));
        for child in whole.filter_map(|id| Pid::from_raw(str::from_utf8(id).ok()?.parse().ok()?)) {
            // Its whole group goes at once, which outruns a fork bomb, unless that is also this process's.
            // SAFETY: no memory is involved. Rustix's wrapper panics on a group outside the PID namespace.
            let (theirs, ours) = unsafe { (libc::getpgid(child.as_raw_pid()), libc::getpgid(0)) };
            if let Some(group) = Pid::from_raw(theirs.max(0)).filter(|_| theirs > 1 && theirs != ours) {
                let _ = rustix::process::kill_process_group(group, Signal::KILL);
            }
            let _ = rustix::process::kill_process(child, Signal::KILL);
        }
    }
}

/// Collects the dead, noting how `child` ended. Returns whether any child is left.
fn reap(child: Pid, status: &mut Option<WaitStatus>) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, ended))) if pid == child => *status = status.or(Some(ended)),
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

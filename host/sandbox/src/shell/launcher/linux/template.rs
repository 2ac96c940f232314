//! One fresh image of this program, from which every warden is forked.
//!
//! Loading a program dirties megabytes of its pages. Forks share those, so a host with many sandboxes pays for them
//! once. The template is sent only a flag and a channel, and so learns nothing of any session.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, Signal, set_dumpable_behavior};

use super::helper::{self, Died, Helper, Role};
use super::wire::{self, Report};
use super::{channel_pair, checked, forks};

static IS_WANTED: AtomicBool = AtomicBool::new(false);
static RUNNING: Mutex<Option<Template>> = Mutex::new(None);

/// Makes the sandboxes of this process smaller and quicker to start, for a host that keeps many.
///
/// They are then forks of one helper, which starts with the first of them. So they get the user, the limits and the
/// namespaces that this process had at that time: do not call this before dropping privileges.
pub fn share_one_helper() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// Starts a warden on `channel`, as a child of this process.
pub(super) fn start_warden(channel: OwnedFd, namespaces: bool, libraries: Option<OsString>) -> io::Result<Helper> {
    if !IS_WANTED.load(Ordering::Relaxed) {
        return helper::start(channel, Role::Warden { namespaces }, libraries);
    }
    let mut running = RUNNING.lock();
    if let Some(killed) = running.take_if(|template| wire::has_hung_up(template.channel.as_fd())) {
        killed.end();
    }
    let template = running.take().map_or_else(|| Template::start(libraries), Ok)?;
    let asked = wire::request(&template.channel, &[namespaces], &[channel.as_fd()]);
    let warden = match asked.and_then(|()| wire::next_report(&template.channel)) {
        Ok((Report::Started { pid }, _)) => Pid::from_raw(pid).map(Helper).ok_or(Errno::PROTO.into()),
        Ok((Report::Failed { errno, .. }, _)) => Err(io::Error::from_raw_os_error(errno)),
        _ => return Err(template.end().into()),
    };
    *running = Some(template);
    warden
}

struct Template {
    process: Helper,
    channel: UnixStream,
}

impl Template {
    fn start(libraries: Option<OsString>) -> io::Result<Self> {
        let (channel, theirs) = channel_pair()?;
        Ok(Self { process: helper::start(theirs.into(), Role::Template, libraries)?, channel })
    }

    fn end(self) -> Died {
        let _ = rustix::process::kill_process(self.process.0, Signal::KILL);
        Died(self.process.wait())
    }
}

/// The life of the template, whose channel is its standard input. It ends when the host hangs up or dies.
pub(super) fn serve() -> ! {
    forks::block_signals(forks::every_signal());
    let host = rustix::stdio::stdin();
    let _ = rustix::thread::set_name(c"template");
    // No command may take it over, or borrow its descriptors.
    if rustix::process::setsid().and_then(|_| set_dumpable_behavior(DumpableBehavior::NotDumpable)).is_ok() {
        while let Ok((&[namespaces], [Some(channel), ..])) = wire::receive(host, &mut [0]) {
            fork_warden(channel.as_fd(), namespaces != 0).unwrap_or_else(Report::from).send(host, &[]);
        }
    }
    forks::exit()
}

/// The warden becomes the host's child and not the template's, so that the host can wait for it like any other.
fn fork_warden(channel: BorrowedFd, namespaces: bool) -> rustix::io::Result<Report> {
    let flags = libc::c_long::from(libc::CLONE_PARENT | libc::SIGCHLD);
    // SAFETY: with no stack and no shared memory this is a fork, and this process has one thread. The C library's note
    // of that thread's id goes stale in the child, which matters only to other threads, and it starts none.
    let pid = checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) })?;
    if pid == 0 {
        // This also closes the template's own channel. A warden must own its files in `/proc` to map its user.
        match rustix::stdio::dup2_stdin(channel).and_then(|()| set_dumpable_behavior(DumpableBehavior::Dumpable)) {
            Ok(()) => forks::become_warden(namespaces),
            Err(_) => forks::exit(),
        }
    }
    Ok(Report::Started { pid: pid as i32 })
}

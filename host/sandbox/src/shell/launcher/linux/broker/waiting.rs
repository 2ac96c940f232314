//! Calls that wait for another process, which may itself need the broker before it gets there.

use std::os::unix::thread::JoinHandleExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::Builder;
use std::time::Duration;

use rustix::io::{Errno, Result};

use super::super::forks::{block_signals, every_signal};
use super::caller::{Caller, Reply};
use super::errno;

/// How soon a wait ends once its caller has died or has a signal to handle.
const TICK: Duration = Duration::from_millis(20);
const WAKE: i32 = libc::SIGURG;
/// `ERESTARTSYS`. Given a signal to handle, the kernel makes a restart or `EINTR` of it, as the handler has asked.
const RESTART: i32 = 512;

/// Has [`WAKE`] interrupt a system call, and do nothing else.
pub(super) fn prepare() {
    extern "C" fn nothing(_: i32) {}
    // SAFETY: all zeros is a valid `sigaction`, without `SA_RESTART`, and the handler touches nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = nothing as *const () as usize;
        libc::sigaction(WAKE, &action, std::ptr::null_mut());
    }
}

/// Makes `call` on another thread, and answers the caller from there.
pub(super) fn apart(caller: &Caller, call: impl FnOnce() -> Result<Reply> + Send + 'static) -> Result<Reply> {
    let caller = caller.clone();
    let watcher = Builder::new().spawn(move || caller.answer(watch(&caller, call)));
    watcher.map(|_| Reply::Later).map_err(errno)
}

/// A wait that outlived its caller would take the place of the next reader of a pipe, and lose what is written.
fn watch(caller: &Caller, call: impl FnOnce() -> Result<Reply> + Send + 'static) -> Result<Reply> {
    let (sender, outcome) = mpsc::channel();
    let waiter = Builder::new().spawn(move || {
        block_signals(every_signal_but(WAKE));
        sender.send(call()).is_ok()
    });
    let waiter = waiter.map_err(errno)?;
    let mut is_woken = false;
    loop {
        match outcome.recv_timeout(TICK) {
            Ok(Err(Errno::INTR)) if is_woken => return Err(Errno::from_raw_os_error(RESTART)),
            Ok(reply) => return reply,
            Err(RecvTimeoutError::Disconnected) => return Err(Errno::IO),
            Err(RecvTimeoutError::Timeout) if caller.is_waiting() && !caller.is_signalled() => {}
            Err(RecvTimeoutError::Timeout) => {
                is_woken = true;
                // SAFETY: the thread has been neither joined nor detached, so its id is valid.
                unsafe { libc::pthread_kill(waiter.as_pthread_t() as _, WAKE) };
            }
        }
    }
}

fn every_signal_but(signal: i32) -> libc::sigset_t {
    let mut signals = every_signal();
    // SAFETY: the set is initialised.
    unsafe { libc::sigdelset(&mut signals, signal) };
    signals
}

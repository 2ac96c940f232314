//! The lives of the warden, the supervisor and a keeper.
//!
//! The host has threads, so a fork may find any lock held for ever. Nothing that runs in one, here or in the modules
//! that it calls, allocates, takes a lock or returns to the host's code.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::{io, ptr};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{DumpableBehavior, Pid, Resource};
use rustix::thread::UnshareFlags;

use super::super::Launch;
use super::checked;
use super::reaper::Reaper;
use super::seccomp::Filters;
use super::steps::{self, c_text};
use super::wire::{self, Handles, MAX_REQUEST_BYTES, Report};

/// The most arguments, or environment variables, that a program can be given.
const MAX_STRINGS: usize = 1024;

/// What the forks need and cannot make without allocating.
pub(super) struct Inheritance {
    /// The one user and the one group of the user namespace, if there is to be one.
    maps: Option<[String; 2]>,
    filters: Filters,
}

impl Inheritance {
    pub fn new(namespaces: bool) -> io::Result<Self> {
        let ids = [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()];
        Ok(Self { maps: namespaces.then(|| ids.map(|id| format!("{id} {id} 1"))), filters: Filters::new()? })
    }
}

pub(super) fn start_warden(channel: OwnedFd, inheritance: &Inheritance) -> Result<Pid> {
    // Blocked before the fork, so that no handler of the host's ever runs in it.
    let before = block_signals(every_signal());
    let warden = fork(channel.as_fd(), || warden(channel.as_fd(), inheritance));
    block_signals(before);
    warden
}

/// Runs `life` in a new process, which tells `channel` if it fails.
fn fork(channel: BorrowedFd, life: impl FnOnce() -> Result<()>) -> Result<Pid> {
    // SAFETY: the child keeps to this module's rule, and leaves only through `_exit`.
    if let Some(child) = Pid::from_raw(checked(unsafe { libc::fork() })? as i32) {
        return Ok(child);
    }
    if let Err(errno) = life() {
        Report::failed(errno).send(channel, None);
    }
    // SAFETY: ends the process without running the host's destructors or exit handlers.
    unsafe { libc::_exit(0) }
}

fn warden(channel: BorrowedFd, inheritance: &Inheritance) -> Result<()> {
    close_all_but(channel);
    // Its own session has no terminal, and does not share the fate of the host's process group.
    rustix::process::setsid()?;
    rustix::thread::set_name(c"sandbox")?;
    (1..=libc::SIGRTMAX()).for_each(|signal| set_handler(signal, libc::SIG_DFL));
    if let Some(maps) = &inheritance.maps {
        enter_namespaces(maps)?;
    }
    // This memory is a copy of the host's, keys included.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let reaper = Reaper::new()?;
    let supervisor = fork(channel, || supervisor(channel, &inheritance.filters))?;
    reaper.watch(supervisor, channel, false);
    Ok(())
}

fn enter_namespaces([users, groups]: &[String; 2]) -> Result<()> {
    use UnshareFlags as New;
    // SAFETY: none of these flags splits the table of file descriptors.
    unsafe { rustix::thread::unshare_unsafe(New::NEWUSER | New::NEWPID | New::NEWNET | New::NEWIPC | New::NEWUTS) }?;
    let files = [(c"/proc/self/setgroups", "deny"), (c"/proc/self/uid_map", users), (c"/proc/self/gid_map", groups)];
    for (path, content) in files {
        rustix::io::write(rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?, content.as_bytes())?;
    }
    Ok(())
}

fn supervisor(channel: BorrowedFd, filters: &Filters) -> Result<()> {
    close_all_but(channel);
    rustix::process::setsid()?;
    set_handler(libc::SIGCHLD, libc::SIG_IGN);
    let buffer = request_buffer()?;
    Report::Ready.send(channel, None);
    while let Ok((request, [theirs, ..])) = wire::receive(channel, buffer) {
        match theirs {
            None => _ = steps::perform(request, filters, channel),
            Some(theirs) => {
                if let Err(errno) = fork(theirs.as_fd(), || keeper(theirs.as_fd(), request, filters)) {
                    Report::failed(errno).send(theirs.as_fd(), None);
                }
            }
        }
    }
    Ok(())
}

fn keeper(channel: BorrowedFd, plan: &[u8], filters: &Filters) -> Result<()> {
    close_all_but(channel);
    set_handler(libc::SIGCHLD, libc::SIG_DFL);
    if !steps::perform(plan, filters, channel) {
        return Ok(());
    }
    let (reaper, buffer) = (Reaper::new()?.interruptible(), request_buffer()?);
    while let Ok((request, streams)) = wire::receive(channel, buffer) {
        // What is no launch is an interruption, which has done its work or came too late.
        let Ok(launch) = postcard::from_bytes::<Launch<&[u8]>>(request) else { continue };
        let program = spawn(&launch, streams)?;
        Report::Started { pid: program.as_raw_pid() }.send(channel, None);
        Report::Ended(reaper.watch(program, channel, launch.linger)).send(channel, None);
    }
    Ok(())
}

struct Program<'a> {
    folder: &'a CStr,
    arguments: [*const c_char; MAX_STRINGS + 1],
    environment: [*const c_char; MAX_STRINGS + 1],
    streams: [OwnedFd; 3],
    failure: Option<Errno>,
}

/// Starts a program without copying the keeper's page tables, which are as large as the host's.
fn spawn(launch: &Launch<&[u8]>, streams: Handles) -> Result<Pid> {
    let [Some(output), Some(errors), input] = streams else { return Err(Errno::PROTO) };
    let null = || rustix::fs::open(c"/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    // Above the standard three, so that putting one in place cannot close another.
    let lifted = |stream| rustix::io::fcntl_dupfd_cloexec(stream, 3);
    let mut program = Program {
        folder: c_text(launch.folder)?,
        arguments: pointers(launch.arguments)?,
        environment: pointers(launch.environment)?,
        streams: [lifted(input.map_or_else(null, Ok)?)?, lifted(output)?, lifted(errors)?],
        failure: None,
    };
    let mut stack = [MaybeUninit::<u128>::uninit(); 4096];
    let (top, flags) = (stack.as_mut_ptr_range().end, libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD);
    // SAFETY: `CLONE_VFORK` suspends this process until the child has stopped using `stack` and `program`.
    let pid = checked(unsafe { libc::clone(become_program, top.cast(), flags, (&raw mut program).cast()) })?;
    program.failure.map_or(Pid::from_raw(pid as i32).ok_or(Errno::SRCH), Err)
}

extern "C" fn become_program(program: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes its own `Program`, and does not run meanwhile.
    let program = unsafe { &mut *program.cast::<Program>() };
    let execute = || {
        rustix::process::setsid()?;
        rustix::process::chdir(program.folder)?;
        for (number, stream) in (0..).zip(&program.streams) {
            // SAFETY: this process has its own table of descriptors, and uses no other again.
            checked(unsafe { libc::dup2(stream.as_raw_fd(), number) })?;
        }
        block_signals(no_signal());
        // SAFETY: both lists end in a null pointer, and each other entry points to text that ends in NUL.
        checked(unsafe { libc::execve(program.arguments[0], program.arguments.as_ptr(), program.environment.as_ptr()) })
    };
    program.failure = execute().err();
    127
}

fn pointers(strings: &[u8]) -> Result<[*const c_char; MAX_STRINGS + 1]> {
    let mut pointers = [ptr::null(); MAX_STRINGS + 1];
    for (index, string) in strings.split_inclusive(|byte| *byte == 0).enumerate() {
        *pointers[..MAX_STRINGS].get_mut(index).ok_or(Errno::TOOBIG)? = c_text(string)?.as_ptr();
    }
    Ok(pointers)
}

fn request_buffer() -> Result<&'static mut [u8]> {
    let (access, kind) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: a new mapping is zeroed, has no other reference, and is never unmapped.
    unsafe {
        let start = rustix::mm::mmap_anonymous(ptr::null_mut(), MAX_REQUEST_BYTES, access, kind)?;
        Ok(std::slice::from_raw_parts_mut(start.cast(), MAX_REQUEST_BYTES))
    }
}

fn close_all_but(kept: BorrowedFd) {
    let kept = kept.as_raw_fd() as u32;
    let limit = rustix::process::getrlimit(Resource::Nofile).maximum.map_or(u32::MAX, |limit| limit as u32);
    for range in [0..kept, kept + 1..u32::MAX].into_iter().filter(|range| !range.is_empty()) {
        // SAFETY: the owners of these descriptors are in frames that this process never returns to.
        unsafe {
            if libc::syscall(libc::SYS_close_range, range.start, range.end - 1, 0) != 0 {
                (range.start..range.end.min(limit)).for_each(|number| _ = libc::close(number as c_int));
            }
        }
    }
}

fn set_handler(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: only ever `SIG_DFL` or `SIG_IGN`, which run no code.
    unsafe { libc::signal(signal, handler) };
}

/// Returns the signals that were blocked before.
fn block_signals(signals: libc::sigset_t) -> libc::sigset_t {
    let mut before = no_signal();
    // SAFETY: both sets are initialised, and outlive the call.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &signals, &mut before) };
    before
}

pub(super) fn no_signal() -> libc::sigset_t {
    // SAFETY: a signal set is a bit mask, and all zeros is the empty one.
    unsafe { std::mem::zeroed() }
}

fn every_signal() -> libc::sigset_t {
    let mut signals = no_signal();
    // SAFETY: the set is initialised.
    unsafe { libc::sigfillset(&mut signals) };
    signals
}

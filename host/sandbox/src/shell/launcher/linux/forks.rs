//! The lives of the warden, the supervisor and a keeper.
//!
//! None of them has a second thread, so each can fork. All run with every signal blocked.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{DumpableBehavior, Pid, Resource, Signal};
use rustix::thread::UnshareFlags;

use super::super::Launch;
use super::checked;
use super::reaper::Reaper;
use super::steps::{Progress, c_text};
use super::wire::{self, Handles, MAX_REQUEST_BYTES, Report, Stage};

/// How a process's life ends. The host is told of a failure.
type Life = std::result::Result<(), Report>;

/// Turns a process that has just started, with its channel as its standard input, into a warden.
pub(super) fn become_warden(namespaces: bool) -> ! {
    block_signals(every_signal());
    if let Ok(channel) = rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 3) {
        live(channel.as_fd(), || warden(channel.as_fd(), namespaces));
    }
    exit()
}

fn live(channel: BorrowedFd, life: impl FnOnce() -> Life) -> ! {
    if let Err(failure) = life() {
        failure.send(channel, &[]);
    }
    exit()
}

pub(super) fn exit() -> ! {
    // SAFETY: ends the process without running the program's exit handlers, which its `main` never prepared for.
    unsafe { libc::_exit(0) }
}

/// Runs `life` in a new process, which tells `channel` if it fails.
fn fork(channel: BorrowedFd, life: impl FnOnce() -> Life) -> Result<Pid> {
    // SAFETY: this process has one thread.
    match Pid::from_raw(checked(unsafe { libc::fork() })? as i32) {
        Some(child) => Ok(child),
        None => live(channel, life),
    }
}

fn warden(channel: BorrowedFd, namespaces: bool) -> Life {
    // Its own session has no terminal, and does not share the fate of the host's process group.
    rustix::process::setsid()?;
    // The host gave it `/dev/null` for its output.
    rustix::stdio::dup2_stdin(rustix::stdio::stdout())?;
    close_all_but(&[channel]);
    rustix::thread::set_name(c"sandbox")?;
    (1..=libc::SIGRTMAX()).for_each(|signal| set_handler(signal, libc::SIG_DFL));
    volunteer_for_the_oom_killer();
    if namespaces {
        enter_namespaces().map_err(|errno| Stage::Namespaces.failed(errno))?;
    }
    // No command may take over one of these processes, or borrow its descriptors.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let reaper = Reaper::new().map_err(|errno| Stage::Reaper.failed(errno))?;
    let supervisor = fork(channel, || supervisor(channel))?;
    reaper.watch(supervisor, channel, false, Signal::INT);
    Ok(())
}

/// If memory runs out between two looks at its limit, the kernel then kills a command and not a program of the user's.
#[expect(clippy::disallowed_methods, reason = "a fixed path in /proc")]
fn volunteer_for_the_oom_killer() {
    if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty()) {
        let _ = rustix::io::write(score, b"1000");
    }
}

/// The user namespace has one user and one group.
#[expect(clippy::disallowed_methods, reason = "fixed paths in /proc")]
fn enter_namespaces() -> Result<()> {
    use UnshareFlags as New;
    let ids = [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()];
    let [users, groups] = ids.map(|id| format!("{id} {id} 1"));
    // SAFETY: none of these flags splits the table of file descriptors.
    unsafe { rustix::thread::unshare_unsafe(New::NEWUSER | New::NEWPID | New::NEWNET | New::NEWIPC | New::NEWUTS) }?;
    let files = [(c"/proc/self/setgroups", "deny"), (c"/proc/self/uid_map", &users), (c"/proc/self/gid_map", &groups)];
    for (path, content) in files {
        rustix::io::write(rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?, content.as_bytes())?;
    }
    Ok(())
}

fn supervisor(channel: BorrowedFd) -> Life {
    close_all_but(&[channel]);
    rustix::process::setsid()?;
    set_handler(libc::SIGCHLD, libc::SIG_IGN);
    let mut buffer = vec![0; MAX_REQUEST_BYTES];
    Report::Ready.send(channel, &[]);
    while let Ok((plan, handles)) = wire::receive(channel, &mut buffer) {
        if let [Some(theirs), Some(refusals), _] = handles {
            if let Err(errno) = fork(theirs.as_fd(), || keeper(theirs.as_fd(), refusals, plan)) {
                Report::from(errno).send(theirs.as_fd(), &[]);
            }
        } else {
            match Progress::after(plan, channel, None).map(Progress::into_results) {
                Ok((socket, _)) => Report::Ready.send(channel, socket.as_ref().map(AsFd::as_fd).as_slice()),
                Err(failure) => failure.send(channel, &[]),
            }
        }
    }
    Ok(())
}

#[expect(clippy::disallowed_methods, reason = "a fixed system path")]
fn keeper(channel: BorrowedFd, refusals: OwnedFd, plan: &[u8]) -> Life {
    close_all_but(&[channel, refusals.as_fd()]);
    set_handler(libc::SIGCHLD, libc::SIG_DFL);
    let (listener, broker) = Progress::after(plan, channel, Some(refusals))?.into_results();
    // A broker cannot read this process's memory, so it opens all that it needs first.
    let reaper = Reaper::new().map_err(|errno| Stage::Reaper.failed(errno))?.interruptible();
    let null = rustix::fs::open(c"/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    if let Some(broker) = broker {
        broker.attach().map_err(|errno| Stage::Attaching.failed(errno))?;
    }
    let handles: Vec<_> = [reaper.children()].into_iter().chain(listener.as_ref().map(AsFd::as_fd)).collect();
    Report::Ready.send(channel, &handles);
    drop(listener);
    let mut buffer = vec![0; MAX_REQUEST_BYTES];
    while let Ok((request, streams)) = wire::receive(channel, &mut buffer) {
        // What is no launch is an interruption, which has done its work or came too late.
        let Ok(launch) = postcard::from_bytes::<Launch<&[u8]>>(request) else { continue };
        let program = spawn(&launch, streams, null.as_fd())?;
        Report::Started { pid: program.as_raw_pid() }.send(channel, &[]);
        let interruption = if launch.is_service { Signal::TERM } else { Signal::INT };
        Report::Ended(reaper.watch(program, channel, launch.linger, interruption)).send(channel, &[]);
    }
    Ok(())
}

struct Program<'a> {
    folder: &'a CStr,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    streams: [BorrowedFd<'a>; 3],
    has_terminal: bool,
    failure: Option<Errno>,
}

/// Starts a program without copying the keeper's page tables.
fn spawn(launch: &Launch<&[u8]>, streams: Handles, null: BorrowedFd) -> Result<Pid> {
    let [Some(output), Some(errors), input] = &streams else { return Err(Errno::PROTO) };
    let mut program = Program {
        folder: c_text(launch.folder)?,
        arguments: pointers(launch.arguments)?,
        environment: pointers(launch.environment)?,
        streams: [input.as_ref().map_or(null, AsFd::as_fd), output.as_fd(), errors.as_fd()],
        has_terminal: launch.has_terminal,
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
        if program.has_terminal {
            rustix::process::ioctl_tiocsctty(program.streams[0])?;
        }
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

/// Ends in a null pointer.
fn pointers(strings: &[u8]) -> Result<Vec<*const c_char>> {
    let strings = strings.split_inclusive(|byte| *byte == 0);
    strings.map(|string| c_text(string).map(CStr::as_ptr)).chain([Ok(ptr::null())]).collect()
}

/// The standard three stay open too, on `/dev/null`, so that no other descriptor gets their numbers.
fn close_all_but(kept: &[BorrowedFd]) {
    let limit = rustix::process::getrlimit(Resource::Nofile).maximum.map_or(u32::MAX, |limit| limit as u32);
    let mut kept: Vec<_> = kept.iter().map(|kept| kept.as_raw_fd() as u32).chain([2, u32::MAX]).collect();
    kept.sort_unstable();
    for range in kept.windows(2).map(|pair| pair[0] + 1..pair[1]).filter(|range| !range.is_empty()) {
        // SAFETY: the owners of these descriptors are in frames that this process never returns to.
        unsafe {
            if libc::syscall(libc::SYS_close_range, range.start, range.end - 1, 0) != 0 {
                (range.start..range.end.min(limit)).for_each(|number| _ = libc::close(number as c_int));
            }
        }
    }
}

pub(super) fn set_handler(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: only ever `SIG_DFL` or `SIG_IGN`, which run no code.
    unsafe { libc::signal(signal, handler) };
}

/// Blocks these in the calling thread, and no others.
pub(super) fn block_signals(signals: libc::sigset_t) {
    // SAFETY: the set is initialised, and outlives the call.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &signals, ptr::null_mut()) };
}

pub(super) fn no_signal() -> libc::sigset_t {
    // SAFETY: a signal set is a bit mask, and all zeros is the empty one.
    unsafe { std::mem::zeroed() }
}

pub(super) fn every_signal() -> libc::sigset_t {
    let mut signals = no_signal();
    // SAFETY: the set is initialised.
    unsafe { libc::sigfillset(&mut signals) };
    signals
}

//! Receiving a call, reading the thread that made it, and answering.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use super::super::checked;
use super::calls::Call;

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// From Linux 6.6, this has the broker and its caller hand one processor back and forth.
const SYNC_WAKE_UP: u64 = 1;

/// The broker's end of the seccomp filter.
pub(super) struct Listener(OwnedFd);

/// A thread that waits for the answer to one call. Only a fatal signal ends that wait.
#[derive(Clone)]
pub(super) struct Caller {
    listener: Arc<Listener>,
    call: u64,
    pub thread: u32,
}

pub(super) enum Reply {
    Value(i64),
    /// The caller gets this descriptor, opened with these flags, and the call returns its number.
    Descriptor(OwnedFd, OFlags),
    /// The kernel makes the call after all. This is only for calls that were not judged by anything in the caller's memory.
    Proceed,
    /// Another thread will answer.
    Later,
}

impl Reply {
    pub fn done((): ()) -> Self {
        Self::Value(0)
    }
}

impl Listener {
    pub fn new(handle: OwnedFd) -> Self {
        // SAFETY: the argument is a number. An older kernel refuses it, and is only slower.
        unsafe { libc::ioctl(handle.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(handle)
    }

    /// The next call, unless `patience` runs out or its caller gives up. Fails once no caller is left.
    pub fn next(self: &Arc<Self>, patience: Option<Duration>) -> Result<Option<(Caller, Result<Call>)>> {
        let mut events = [PollFd::new(&self.0, PollFlags::IN)];
        let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
        if rustix::io::retry_on_intr(|| poll(&mut events, patience.as_ref()))? == 0 {
            return Ok(None);
        }
        if events[0].revents().intersects(PollFlags::HUP | PollFlags::NVAL) {
            return Err(Errno::PIPE);
        }
        // SAFETY: all zeros is a valid `seccomp_notif`, and is what the kernel demands.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        match self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) {
            Err(Errno::NOENT | Errno::INTR) => return Ok(None),
            received => received?,
        };
        let caller = Caller { listener: self.clone(), call: notice.id, thread: notice.pid };
        Ok(Some((caller, Call::decode(notice.data.nr.into(), notice.data.args).ok_or(Errno::NOSYS))))
    }

    fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i64> {
        // SAFETY: each use in this file pairs a request with the structure that it takes.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) })
    }
}

impl Caller {
    /// Whether it is still alive. If so, its id has not gone to another thread, and what was read through that is its own.
    pub fn is_waiting(&self) -> bool {
        self.listener.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.call }).is_ok()
    }

    pub fn answer(&self, reply: Result<Reply>) {
        let (result, flags) = match reply {
            Ok(Reply::Later) => return,
            Ok(Reply::Proceed) => (Ok(0), libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Reply::Value(value)) => (Ok(value), 0),
            // While the broker still has a file open for writing, running it fails with ETXTBSY. So such a
            // descriptor is handed over and closed before the caller is woken. For others, one step is faster.
            Ok(Reply::Descriptor(handle, flags)) if flags.intersects(OFlags::WRONLY | OFlags::RDWR) => {
                (self.hand_over(handle, flags, 0), 0)
            }
            Ok(Reply::Descriptor(handle, flags)) => {
                match self.hand_over(handle, flags, libc::SECCOMP_ADDFD_FLAG_SEND) {
                    Ok(_) => return,
                    failed => (failed, 0),
                }
            }
            Err(errno) => (Err(errno), 0),
        };
        let error = result.err().map_or(0, |errno| -errno.raw_os_error());
        let mut response = libc::seccomp_notif_resp { id: self.call, val: result.unwrap_or(0), error, flags };
        // This fails only if the caller is dead.
        let _ = self.listener.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    fn hand_over(&self, handle: OwnedFd, flags: OFlags, how: libc::c_ulong) -> Result<i64> {
        let mut addition = libc::seccomp_notif_addfd {
            id: self.call,
            flags: how as u32,
            srcfd: handle.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: (flags & OFlags::CLOEXEC).bits(),
        };
        self.listener.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition)
    }

    /// Fills `buffer` from its memory.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut c_void, iov_len: buffer.len() };
        // SAFETY: `ours` describes `buffer`, and the kernel checks the other process's address.
        let count = checked(unsafe { libc::process_vm_readv(self.thread as i32, &ours, 1, &theirs, 1, 0) } as i64)?;
        if count as usize == buffer.len() { Ok(()) } else { Err(Errno::FAULT) }
    }

    /// Puts `bytes` in its memory.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let ours = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let theirs = libc::iovec { iov_base: address as *mut c_void, iov_len: bytes.len() };
        // SAFETY: `ours` describes `bytes`, which are only read, and the kernel checks the other process's address.
        let count = checked(unsafe { libc::process_vm_writev(self.thread as i32, &ours, 1, &theirs, 1, 0) } as i64)?;
        if count as usize == bytes.len() { Ok(()) } else { Err(Errno::FAULT) }
    }

    /// The C string at `address`, without its NUL.
    pub fn text(&self, address: u64) -> Result<Vec<u8>> {
        // No piece crosses into the next page, which may not be mapped.
        const PIECE: usize = 512;
        let mut text = Vec::new();
        while text.len() < PATH_MAX {
            let start = text.len();
            let next = address.checked_add(start as u64).ok_or(Errno::FAULT)?;
            text.resize(PATH_MAX.min(start + PIECE - next as usize % PIECE), 0);
            self.read(next, &mut text[start..])?;
            if let Some(length) = memchr::memchr(0, &text[start..]) {
                text.truncate(start + length);
                return Ok(text);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The link in `/proc` to its descriptor, or to its working folder for `AT_FDCWD`.
    pub fn link_to(&self, descriptor: RawFd) -> String {
        match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{descriptor}", self.thread),
        }
    }

    /// A handle to what its descriptor has open.
    pub fn descriptor(&self, descriptor: RawFd) -> Result<File> {
        match rustix::fs::open(self.link_to(descriptor), OFlags::PATH, Mode::empty()) {
            Err(Errno::NOENT) => Err(Errno::BADF),
            opened => opened.map(File::from),
        }
    }

    /// The id of its process.
    pub fn process(&self) -> Result<u64> {
        self.status(["\nTgid:"], 10).map(|[id]| id)
    }

    /// Has the broker create files as the caller would. Returns the mask.
    pub fn lend_umask(&self) -> Result<Mode> {
        let mask = self.status(["\nUmask:"], 8).map(|[mask]| Mode::from_raw_mode(mask as u32))?;
        rustix::process::umask(mask);
        Ok(mask)
    }

    /// Whether a signal waits for this very thread. One that is sent to a process with several may be another's.
    pub fn is_signalled(&self) -> bool {
        let status = self.status(["\nSigPnd:", "\nShdPnd:", "\nSigBlk:", "\nThreads:"], 16);
        status
            .is_ok_and(|[own, shared, blocked, threads]| (own | if threads == 1 { shared } else { 0 }) & !blocked != 0)
    }

    fn status<const N: usize>(&self, fields: [&str; N], radix: u32) -> Result<[u64; N]> {
        let file = rustix::fs::open(format!("/proc/{}/status", self.thread), OFlags::RDONLY, Mode::empty())?;
        let mut buffer = [0; 4096];
        let length = rustix::io::read(file, &mut buffer)?;
        let status = String::from_utf8_lossy(&buffer[..length]);
        let mut values = [0; N];
        for (value, field) in values.iter_mut().zip(fields) {
            let digits = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
            *value = digits.and_then(|digits| u64::from_str_radix(digits, radix).ok()).ok_or(Errno::SRCH)?;
        }
        Ok(values)
    }
}

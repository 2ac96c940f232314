//! Messages between the host and a sandbox's processes: a length, a body, and up to three handles.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use super::super::Exit;

/// The longest request. Forks map this much, and touch only what they use.
pub(super) const MAX_REQUEST_BYTES: usize = 16 << 20;
const MAX_REPORT_BYTES: usize = 32;

pub(super) type Handles = [Option<OwnedFd>; 3];

/// What a fork tells the host.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Ready,
    Failed { stage: Stage, errno: i32 },
    Started { pid: i32 },
    Ended(Exit),
}

/// What it was doing when it failed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Stage {
    Namespaces,
    Reaper,
    Step(usize),
    Attaching,
    Other,
}

impl Stage {
    pub fn failed(self, errno: Errno) -> Report {
        Report::Failed { stage: self, errno: errno.raw_os_error() }
    }
}

impl From<Errno> for Report {
    fn from(errno: Errno) -> Self {
        Stage::Other.failed(errno)
    }
}

impl Report {
    /// A host that is gone is noticed at the next read, so a failure needs no handling here.
    pub fn send(&self, channel: BorrowedFd, handles: &[BorrowedFd]) {
        if let Ok(body) = postcard::to_slice(self, &mut [0; MAX_REPORT_BYTES]) {
            let _ = send(channel, body, handles);
        }
    }
}

/// Sends `items` one after another.
pub(super) fn request(channel: &UnixStream, items: &[impl Serialize], handles: &[BorrowedFd]) -> io::Result<()> {
    let body = items.iter().try_fold(Vec::new(), |body, item| postcard::to_extend(item, body));
    let body = body.ok().filter(|body| body.len() <= MAX_REQUEST_BYTES).ok_or(Errno::MSGSIZE)?;
    Ok(send(channel.as_fd(), &body, handles)?)
}

pub(super) fn next_report(channel: &UnixStream) -> io::Result<(Report, Handles)> {
    let mut buffer = [0; MAX_REPORT_BYTES];
    let (body, handles) = receive(channel.as_fd(), &mut buffer)?;
    Ok((postcard::from_bytes(body).map_err(|_| Errno::PROTO)?, handles))
}

fn send(channel: BorrowedFd, body: &[u8], handles: &[BorrowedFd]) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !handles.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(handles));
    }
    let length = body.len().to_ne_bytes();
    let mut parts = &mut [IoSlice::new(&length), IoSlice::new(body)][..];
    while !parts.is_empty() {
        let sent = retry_on_intr(|| rustix::net::sendmsg(channel, parts, &mut control, SendFlags::NOSIGNAL))?;
        IoSlice::advance_slices(&mut parts, sent);
        control.clear();
    }
    Ok(())
}

/// Fails with `EPIPE` once the other end has hung up.
pub(super) fn receive<'a>(channel: BorrowedFd, buffer: &'a mut [u8]) -> Result<(&'a [u8], Handles)> {
    let mut handles = Handles::default();
    let mut length = [0; size_of::<usize>()];
    fill(channel, &mut length, &mut handles)?;
    let body = buffer.get_mut(..usize::from_ne_bytes(length)).ok_or(Errno::MSGSIZE)?;
    fill(channel, body, &mut handles)?;
    Ok((body, handles))
}

fn fill(channel: BorrowedFd, mut buffer: &mut [u8], handles: &mut Handles) -> Result<()> {
    while !buffer.is_empty() {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC;
        let got = retry_on_intr(|| rustix::net::recvmsg(channel, &mut [IoSliceMut::new(buffer)], &mut control, flags))?;
        if let Some(RecvAncillaryMessage::ScmRights(sent)) = control.drain().next() {
            handles.iter_mut().zip(sent).for_each(|(slot, handle)| *slot = Some(handle));
        }
        if got.bytes == 0 {
            return Err(Errno::PIPE);
        }
        buffer = &mut buffer[got.bytes..];
    }
    Ok(())
}

pub(super) fn has_hung_up(channel: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(&channel, PollFlags::RDHUP)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

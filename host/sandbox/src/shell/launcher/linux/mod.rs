//! The host's handles to its forks.

#![expect(unsafe_code, reason = "forking, and system calls that have no safe wrapper")]

mod forks;
mod landlock;
mod mounts;
mod reaper;
mod seccomp;
mod steps;
mod wire;

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub(crate) use landlock::version as landlock_version;
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};
use wire::Report;

use super::{Exit, Launch, Step, Streams};

/// How long a fork may take to answer. One that a command has suspended never does.
const PATIENCE: Duration = Duration::from_secs(30);

/// One agent's warden and supervisor. Dropping it ends every process below them.
pub(crate) struct Supervisor {
    channel: UnixStream,
    /// Held from a request to its answer.
    turn: Mutex<()>,
    warden: Mutex<Option<Pid>>,
}

impl Supervisor {
    /// Forks them, with new user, mount, PID, network, IPC and UTS namespaces or with none.
    pub fn start(namespaces: bool) -> io::Result<Self> {
        let inheritance = forks::Inheritance::new(namespaces)?;
        let (channel, theirs) = channel_pair()?;
        let warden = forks::start_warden(theirs.into(), &inheritance)?;
        let supervisor = Self { channel, turn: Mutex::new(()), warden: Mutex::new(Some(warden)) };
        await_ready(&supervisor.channel, &[]).map(|_| supervisor)
    }

    /// Has the supervisor take `steps` itself. Later keepers inherit their effect.
    pub fn perform(&self, steps: &[Step]) -> io::Result<()> {
        let _turn = self.turn.lock();
        wire::request(&self.channel, steps, &[])?;
        await_ready(&self.channel, steps).map(drop)
    }

    /// Forks a keeper that takes `steps`. Also returns the socket of a [`Step::Listen`].
    pub fn keeper(&self, steps: &[Step]) -> io::Result<(Keeper, Option<OwnedFd>)> {
        let (channel, theirs) = channel_pair()?;
        let turn = self.turn.lock();
        wire::request(&self.channel, steps, &[theirs.as_fd()])?;
        drop((turn, theirs));
        await_ready(&channel, steps).map(|listener| (Keeper(channel), listener))
    }

    /// How many threads and processes are below the warden. Counting stops soon after `most`.
    #[expect(clippy::disallowed_methods, reason = "the process tree is read from /proc")]
    pub fn count_tasks(&self, most: usize) -> usize {
        let mut pending = Vec::from_iter(self.warden.lock().map(|pid| pid.as_raw_pid().to_string()));
        let mut count = 0;
        while let Some(pid) = pending.pop().filter(|_| count <= most) {
            for task in std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                count += 1;
                let children = std::fs::read_to_string(task.path().join("children")).unwrap_or_default();
                pending.extend(children.split_whitespace().map(String::from));
            }
        }
        count + pending.len()
    }

    /// Whether it can still take requests.
    pub fn is_alive(&self) -> bool {
        self.is_wanted() && !wire::has_hung_up(self.channel.as_fd())
    }

    /// Whether [`Self::end`] has yet to be called.
    pub fn is_wanted(&self) -> bool {
        self.warden.lock().is_some()
    }

    /// Ends every process, and returns when they are gone.
    pub fn end(&self) {
        let mut warden = self.warden.lock();
        let Some(pid) = warden.take() else { return };
        let _ = self.channel.shutdown(Shutdown::Both);
        // A command can suspend the warden where signals are not scoped.
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::CONT);
        let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::empty()));
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.end();
    }
}

/// A confined process that runs one program at a time. Dropping it kills that program and its descendants.
pub(crate) struct Keeper(UnixStream);

impl Keeper {
    /// Starts a program, and returns its process id as the agent's commands know it.
    pub fn launch(&self, launch: &Launch, streams: Streams) -> io::Result<i32> {
        let handles = [&streams.output, &streams.errors].into_iter().chain(&streams.input);
        wire::request(&self.0, std::slice::from_ref(launch), &handles.map(AsFd::as_fd).collect::<Vec<_>>())?;
        match wire::next_report(&self.0) {
            Ok((Report::Started { pid }, _)) => Ok(pid),
            Ok((Report::Failed { errno, .. }, _)) => Err(io::Error::from_raw_os_error(errno)),
            // The program may be running, and have killed or suspended the keeper. `exit` will say so.
            _ => self.0.shutdown(Shutdown::Both).map(|()| i32::MAX),
        }
    }

    /// Whether it can still take a program.
    pub fn is_alive(&self) -> bool {
        !wire::has_hung_up(self.0.as_fd())
    }

    /// Becomes readable once [`Self::exit`] would not wait.
    pub fn channel(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Waits for the program to end. Fails if the keeper was killed.
    pub fn exit(&self) -> io::Result<Exit> {
        match wire::next_report(&self.0)?.0 {
            Report::Ended(exit) => Ok(exit),
            _ => Err(Errno::PROTO.into()),
        }
    }

    /// Sends SIGINT to the program's process group. [`Self::exit`] follows when all its descendants have ended, or
    /// after [`Self::stop`], and then the keeper is spent.
    pub fn interrupt(&self) {
        let _ = wire::request(&self.0, &[()], &[]);
    }

    /// Kills the program and its descendants. [`Self::exit`] still follows, and then the keeper is spent.
    pub fn stop(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

impl Drop for Keeper {
    /// Closing alone would go unnoticed while another fork of the host holds a copy of the socket.
    fn drop(&mut self) {
        self.stop();
    }
}

fn channel_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(PATIENCE))?;
    ours.set_write_timeout(Some(PATIENCE))?;
    Ok((ours, theirs))
}

fn await_ready(channel: &UnixStream, steps: &[Step]) -> io::Result<Option<OwnedFd>> {
    match wire::next_report(channel)? {
        (Report::Ready, handle) => Ok(handle),
        (Report::Failed { step, errno }, _) => {
            let cause = io::Error::from_raw_os_error(errno);
            let doing = steps.get(step).map_or_else(|| "set up its processes".into(), steps::describe);
            Err(io::Error::new(cause.kind(), format!("cannot {doing}: {cause}")))
        }
        _ => Err(Errno::PROTO.into()),
    }
}

/// The outcome of a C call that returns -1 and sets `errno`.
fn checked(returned: impl Into<i64>) -> rustix::io::Result<i64> {
    match returned.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

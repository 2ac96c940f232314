//! The host's handles to a sandbox's processes.

#![expect(unsafe_code, reason = "forking, and system calls that have no safe wrapper")]

mod broker;
mod forks;
mod helper;
mod landlock;
mod mounts;
mod reaper;
mod seccomp;
mod steps;
mod template;
mod wire;

use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(crate) use broker::{can_list_listeners, is_served};
use helper::Helper;
pub(crate) use landlock::{can_scope_signals, version as landlock_version};
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
pub use template::share_one_helper;
use wire::{Handles, Report, Stage};

use super::{Exit, Launch, Notice, Ruling, SetupError, Step, Streams};

/// How long a fork may take to answer. One that a command has suspended never does.
const PATIENCE: Duration = Duration::from_secs(30);

/// One agent's warden and supervisor. Dropping it ends every process below them.
pub(crate) struct Supervisor {
    channel: UnixStream,
    /// Held from a request to its answer.
    turn: Mutex<()>,
    warden: Mutex<Option<Helper>>,
    /// Each keeper's list of its children in `/proc`, if the ids in it are the host's too.
    keepers: Option<Mutex<Vec<Weak<File>>>>,
}

impl Supervisor {
    /// Starts them, with new user, mount, PID, network, IPC and UTS namespaces or with none.
    pub fn start(namespaces: bool) -> io::Result<Self> {
        let start = |libraries| {
            let (channel, theirs) = channel_pair()?;
            let warden = Mutex::new(Some(template::start_warden(theirs.into(), namespaces, libraries)?));
            let supervisor =
                Self { channel, turn: Mutex::new(()), warden, keepers: (!namespaces).then(Mutex::default) };
            match await_ready(&supervisor.channel, &[]) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    let warden = supervisor.warden.lock().take().ok_or(error)?;
                    Err(helper::Died(warden.wait()).into())
                }
                ready => ready.map(|_| supervisor),
            }
        };
        // Commands may be able to write to one of these folders, so they are used only if the program needs them.
        match (start(None), std::env::var_os("LD_LIBRARY_PATH")) {
            (Err(error), libraries @ Some(_)) if helper::could_not_be_loaded(&error) => start(libraries),
            (started, _) => started,
        }
    }

    /// Has the supervisor take `steps` itself. Later keepers inherit their effect.
    pub fn perform(&self, steps: &[Step]) -> io::Result<()> {
        let _turn = self.turn.lock();
        wire::request(&self.channel, steps, &[])?;
        await_ready(&self.channel, steps).map(drop)
    }

    /// A new TCP socket of its network.
    pub fn socket(&self, is_v6: bool) -> io::Result<OwnedFd> {
        let (_turn, steps) = (self.turn.lock(), [Step::Socket { is_v6 }]);
        wire::request(&self.channel, &steps, &[])?;
        let [socket, ..] = await_ready(&self.channel, &steps)?;
        Ok(socket.ok_or(Errno::PROTO)?)
    }

    /// The TCP ports at which something listens in its network.
    #[expect(clippy::disallowed_methods, reason = "the kernel's list in /proc")]
    pub fn listening_ports(&self) -> Vec<u16> {
        let Some(warden) = self.warden.lock().as_ref().map(|warden| warden.0) else { return vec![] };
        let tables = ["tcp", "tcp6"]
            .map(|name| std::fs::read_to_string(format!("/proc/{warden}/net/{name}")).unwrap_or_default());
        // A line has its number, its own address, its peer's and its state.
        let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, own, _, "0A", ..] => u16::from_str_radix(own.rsplit_once(':')?.1, 16).ok(),
            _ => None,
        };
        let ports: std::collections::BTreeSet<_> =
            tables.iter().flat_map(|table| table.lines()).filter_map(port).collect();
        ports.into_iter().collect()
    }

    /// Forks a keeper that takes `steps`. Also returns the socket of a [`Step::Listen`].
    pub fn keeper(&self, steps: &[Step]) -> io::Result<(Keeper, Option<OwnedFd>)> {
        let ((channel, theirs), (broker, brokers)) = (channel_pair()?, UnixDatagram::pair()?);
        let turn = self.turn.lock();
        wire::request(&self.channel, steps, &[theirs.as_fd(), brokers.as_fd()])?;
        drop((turn, theirs, brokers));
        let [Some(children), listener, _] = await_ready(&channel, steps)? else { return Err(Errno::PROTO.into()) };
        let children = Arc::new(File::from(children));
        if let Some(mut keepers) = self.keepers.as_ref().map(Mutex::lock) {
            keepers.retain(|keeper| keeper.strong_count() > 0);
            keepers.push(Arc::downgrade(&children));
        }
        Ok((Keeper { channel, broker, _children: children }, listener))
    }

    /// The ids of its commands' processes, and how many threads those have. Counting stops soon after `most`.
    #[expect(clippy::disallowed_methods, reason = "the process tree is read from /proc")]
    pub fn census(&self, most: usize) -> (Vec<String>, usize) {
        let mut pending: Vec<String> = match &self.keepers {
            // Under `hidepid` the sandbox's own processes cannot be looked up, but what they opened can be read.
            Some(keepers) => keepers.lock().iter().filter_map(Weak::upgrade).flat_map(|list| ids_in(&list)).collect(),
            None => self.warden.lock().iter().map(|warden| warden.0.to_string()).collect(),
        };
        let (mut processes, mut count) = (Vec::new(), 0);
        while let Some(pid) = pending.pop().filter(|_| count <= most) {
            for task in std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                count += 1;
                pending.extend(File::open(task.path().join("children")).iter().flat_map(ids_in));
            }
            processes.push(pid);
        }
        (processes, count + pending.len())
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
        let mut slot = self.warden.lock();
        let Some(warden) = slot.take() else { return };
        let _ = self.channel.shutdown(Shutdown::Both);
        // A command can suspend the warden where signals are not scoped.
        let _ = rustix::process::kill_process(warden.0, rustix::process::Signal::CONT);
        warden.wait();
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.end();
    }
}

/// A confined process that runs one program at a time. Dropping it kills that program and its descendants.
pub(crate) struct Keeper {
    channel: UnixStream,
    /// To and from its broker, if it has one.
    broker: UnixDatagram,
    _children: Arc<File>,
}

impl Keeper {
    /// Starts a program, and returns its process id as the agent's commands know it.
    pub fn launch(&self, launch: &Launch, streams: Streams) -> io::Result<i32> {
        let handles = [&streams.output, &streams.errors].into_iter().chain(&streams.input);
        wire::request(&self.channel, std::slice::from_ref(launch), &handles.map(AsFd::as_fd).collect::<Vec<_>>())?;
        match wire::next_report(&self.channel) {
            Ok((Report::Started { pid }, _)) => Ok(pid),
            Ok((Report::Failed { errno, .. }, _)) => Err(io::Error::from_raw_os_error(errno)),
            // The program may be running, and have killed or suspended the keeper. `exit` will say so.
            _ => self.channel.shutdown(Shutdown::Both).map(|()| i32::MAX),
        }
    }

    /// Whether it can still take a program.
    pub fn is_alive(&self) -> bool {
        !wire::has_hung_up(self.channel.as_fd())
    }

    /// What its broker has said since this was last called. A refusal is sent before the call fails.
    pub fn notices(&self) -> Vec<Notice> {
        let mut buffer = [0; 16 << 10];
        let next = || {
            let (length, _) = rustix::net::recv(&self.broker, &mut buffer, RecvFlags::DONTWAIT).ok()?;
            Some(postcard::from_bytes(&buffer[..length]).ok())
        };
        // A command can be refused faster than this reads.
        std::iter::from_fn(next).take(1024).flatten().collect()
    }

    /// Becomes readable once there are [`Self::notices`].
    pub fn broker(&self) -> BorrowedFd<'_> {
        self.broker.as_fd()
    }

    /// Answers a [`Notice::Held`].
    pub fn rule(&self, ruling: &Ruling) {
        if let Ok(message) = postcard::to_allocvec(ruling) {
            let _ = rustix::net::send(&self.broker, &message, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }

    /// Becomes readable once [`Self::exit`] would not wait.
    pub fn channel(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }

    /// Waits for the program to end. Fails if the keeper was killed.
    pub fn exit(&self) -> io::Result<Exit> {
        match wire::next_report(&self.channel)?.0 {
            Report::Ended(exit) => Ok(exit),
            _ => Err(Errno::PROTO.into()),
        }
    }

    /// Signals the program's process group. [`Self::exit`] follows when all its descendants have ended, or
    /// after [`Self::stop`], and then the keeper is spent.
    pub fn interrupt(&self) {
        let _ = wire::request(&self.channel, &[()], &[]);
    }

    /// Kills the program and its descendants. [`Self::exit`] still follows, and then the keeper is spent.
    pub fn stop(&self) {
        let _ = self.channel.shutdown(Shutdown::Write);
    }
}

impl Drop for Keeper {
    /// Closing alone would go unnoticed while a fork of the host holds a copy of the socket.
    fn drop(&mut self) {
        self.stop();
        // A broker that waits for a ruling would never notice.
        self.rule(&Ruling::Nothing);
    }
}

fn channel_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(PATIENCE))?;
    ours.set_write_timeout(Some(PATIENCE))?;
    Ok((ours, theirs))
}

fn await_ready(channel: &UnixStream, steps: &[Step]) -> io::Result<Handles> {
    let (stage, errno) = match wire::next_report(channel)? {
        (Report::Ready, handles) => return Ok(handles),
        (Report::Failed { stage, errno }, _) => (stage, errno),
        _ => return Err(Errno::PROTO.into()),
    };
    let doing = match stage {
        Stage::Namespaces => "make namespaces".into(),
        Stage::Reaper => "watch its processes through /proc".into(),
        Stage::Step(index) => steps.get(index).map(steps::describe).unwrap_or_default(),
        Stage::Attaching => "hand calls to a broker".into(),
        Stage::Other => "set up its processes".into(),
    };
    let cause = io::Error::from_raw_os_error(errno);
    Err(io::Error::new(cause.kind(), SetupError { doing, cause }))
}

/// The process ids in a `children` file of `/proc`, which a keeper may be reading too.
fn ids_in(list: &File) -> Vec<String> {
    let (mut text, mut buffer) = (Vec::new(), [0; 4096]);
    while let Ok(length @ 1..) = list.read_at(&mut buffer, text.len() as u64) {
        text.extend(&buffer[..length]);
    }
    String::from_utf8_lossy(&text).split_whitespace().map(String::from).collect()
}

/// The outcome of a C call that returns -1 and sets `errno`.
fn checked(returned: impl Into<i64>) -> rustix::io::Result<i64> {
    match returned.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

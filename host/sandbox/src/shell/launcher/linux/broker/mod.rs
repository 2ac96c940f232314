//! The broker: without namespaces, it makes a command's calls on files and sockets in its stead.
//!
//! Landlock cannot carve `.git` or a secret out of a writable folder, nor tell one address from another. So a command's
//! own Landlock lets it change nothing, and a seccomp filter hands each call that would to its broker.
//!
//! Three rules keep that sound.
//!
//! 1. **The broker acts on its own copy of the arguments,** and never lets a call go on after judging its path or
//!    address. Another thread of the command could have changed that by then.
//! 2. **A path becomes handles before it is judged,** and the call is made through those handles.
//! 3. **What is guarded cannot be moved, nor can a folder above it.** So a judgement stays true.
//!
//! The broker is the keeper's parent, which lets it read its commands' memory under Yama. It has no capability, and a
//! Landlock ruleset of its own. If it dies, the calls that it would have made fail.

#![expect(clippy::disallowed_methods, reason = "the broker is what turns a command's paths into handles")]

mod attributes;
mod caches;
mod caller;
mod calls;
mod entries;
mod filter;
mod held;
mod holding;
mod ledger;
mod listeners;
mod long_paths;
mod lookups;
mod open;
mod place;
mod priority;
mod resolve;
mod rules;
mod shared;
mod sockets;
mod tcp;
mod terminals;
mod udp;
mod unix;
mod waiting;

use std::cell::RefCell;
use std::collections::HashSet;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType};
use rustix::process::{DumpableBehavior, Resource, Rlimit, Signal, WaitOptions};

use super::super::{Bar, Brokered, Charter, Notice, Refusal};
use super::wire::{self, Report};
use super::{checked, forks};
use caller::{Caller, Listener, Reply};
use calls::Call;
use held::HeldSockets;
use holding::Holding;
use ledger::{Ledger, Made};
pub(crate) use listeners::can_list as can_list_listeners;
use place::Place;
use rules::{Access, Rules};
use shared::SharedFolders;
pub(crate) use tcp::is_served;
use terminals::Terminals;

/// The error of a call whose path must be resolved afresh, because it now leads elsewhere.
const AFRESH: Errno = Errno::STALE;

struct Broker {
    rules: Rules,
    shared: SharedFolders,
    ledger: Ledger,
    terminals: Terminals,
    sockets: HeldSockets,
    proxy_port: u16,
    granted: Vec<std::net::SocketAddr>,
    parents_ledger: Option<Ledger>,
    reserved_ports: Vec<u16>,
    /// What its own commands listen on, if they may connect to nothing else of their agent's.
    only_servers: Option<RefCell<HashSet<Made>>>,
    holding: Holding,
    host: OwnedFd,
}

/// A keeper's way to its broker, which has yet to be given anything to do.
pub(super) struct Attachment {
    to_broker: OwnedFd,
    calls: Brokered,
    is_trial: bool,
}

/// Splits this process in two. The parent becomes the broker and lets go of `channel`; only the child returns.
pub(super) fn start(charter: Charter, refusals: OwnedFd, channel: BorrowedFd) -> Result<Attachment> {
    let (to_broker, to_keeper) =
        rustix::net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let (calls, is_trial) = (charter.calls, charter.is_trial);
    let broker = Broker::new(charter, refusals)?;
    // SAFETY: this process has one thread.
    if checked(unsafe { libc::fork() })? == 0 {
        // The host takes the keeper's death for a reason to end the whole sandbox.
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        return Ok(Attachment { to_broker, calls, is_trial });
    }
    drop(to_broker);
    // SAFETY: the channel's owner is in a frame that this process never returns to.
    unsafe { libc::close(channel.as_raw_fd()) };
    // The listener hangs up only once the keeper has been reaped.
    forks::set_handler(libc::SIGCHLD, libc::SIG_IGN);
    if let Ok((_, [Some(listener), ..])) = wire::receive(to_keeper.as_fd(), &mut [0; 8]) {
        broker.serve(&Arc::new(Listener::new(listener)));
    } else {
        // The keeper is telling the host why it has no listener, and would die with this process.
        let _ = rustix::process::wait(WaitOptions::empty());
    }
    forks::exit()
}

impl Attachment {
    /// From here on, the broker makes the calls of this process and of all that it starts.
    pub fn attach(self) -> Result<()> {
        let listener = filter::install(self.calls)?;
        Report::Ready.send(self.to_broker.as_fd(), &[listener.as_fd()]);
        drop(listener);
        if self.is_trial { try_out() } else { Ok(()) }
    }
}

/// Needs the broker to read and write this process's memory, and to hand it a descriptor.
fn try_out() -> Result<()> {
    rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    rustix::fs::stat(Charter::TRIAL_PATH).map_err(|errno| if errno == Errno::NOENT { Errno::PERM } else { errno })?;
    rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).map(drop)
}

impl Broker {
    fn new(charter: Charter, host: OwnedFd) -> Result<Self> {
        Ok(Self {
            rules: Rules::new(&charter),
            ledger: Ledger::open(Path::new(&charter.ledger))?,
            shared: SharedFolders::new(charter.shared),
            terminals: Terminals::default(),
            sockets: HeldSockets::default(),
            proxy_port: charter.proxy_port,
            granted: charter.granted,
            parents_ledger: charter.parents_ledger.and_then(|path| Ledger::open(path.as_ref()).ok()),
            reserved_ports: charter.reserved_ports,
            only_servers: charter.is_kept_from_servers.then(RefCell::default),
            holding: Holding::below(charter.held.map(Into::into)),
            host,
        })
    }

    /// Returns when the keeper and all its commands are gone.
    fn serve(mut self, listener: &Arc<Listener>) {
        // It holds sockets and terminals for all of its commands together.
        let most = rustix::process::getrlimit(Resource::Nofile).maximum;
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        waiting::prepare();
        while let Ok(next) = listener.next(self.sockets.time_to_sweep()) {
            if let Some((caller, call)) = next {
                let attempts = std::iter::repeat_with(|| call.and_then(|call| self.make(&caller, call)));
                // A call has at most two paths.
                let reply = attempts.take(3).find(|reply| !matches!(reply, Err(AFRESH))).unwrap_or(Err(AFRESH));
                caller.answer(reply);
            }
            self.sockets.sweep_if_due();
        }
    }

    fn make(&mut self, caller: &Caller, call: Call) -> Result<Reply> {
        match call {
            Call::Open { path, flags, .. } if flags.contains(OFlags::PATH) => self.open_handle(caller, path, flags),
            Call::Open { path, flags, mode } => self.open(caller, path, flags, mode),
            Call::Make { path, what } => self.make_entry(caller, path, what).map(Reply::done),
            Call::Remove { path, flags } => self.remove(caller, path, flags).map(Reply::done),
            Call::Rename { from, to, flags } => self.rename(caller, from, to, flags).map(Reply::done),
            Call::Link { from, to } => self.link(caller, from, to).map(Reply::done),
            Call::Set { file, attribute } => self.set(caller, file, attribute).map(Reply::done),
            Call::Look { file, question } => self.look(caller, file, question),
            Call::Socket { family, kind, protocol } => self.socket(family, kind, protocol),
            Call::Bind { socket, address } => self.bind(caller, socket, address).map(Reply::done),
            Call::Listen { socket, backlog } => self.listen(caller, socket, backlog).map(Reply::done),
            Call::Connect { socket, address } => self.connect(caller, socket, address),
            Call::Schedule(whom) => self.schedule(caller, whom),
        }
    }

    fn check(&self, place: &Place, access: Access) -> Result<()> {
        self.check_as(place, access, place.is_folder())
    }

    /// The one judgement of what may be done to a file. `is_folder` says whether it is one, or is to become one.
    fn check_as(&self, place: &Place, access: Access, is_folder: bool) -> Result<()> {
        self.judge(place, access).map_err(|bar| {
            if bar == Bar::ReadOnly && self.make_private(place, access) {
                return AFRESH;
            }
            let path = place.path.to_string_lossy().into();
            self.refuse(&Refusal::File { path, is_change: access != Access::Read, bar }, Errno::ACCESS)
        })?;
        if access == Access::Read { Ok(()) } else { self.hold(place, is_folder) }
    }

    /// Records that one of its commands listens on `socket`.
    fn add_server(&self, socket: Made) -> Result<()> {
        self.only_servers.iter().for_each(|own| _ = own.borrow_mut().insert(socket));
        self.ledger.add(socket)
    }

    fn may_reach(&self, socket: Made) -> bool {
        self.only_servers.as_ref().map_or_else(|| self.ledger.has(socket), |own| own.borrow().contains(&socket))
    }

    fn judge(&self, place: &Place, access: Access) -> std::result::Result<(), Bar> {
        match self.rules.judge(place, access) {
            Err(Bar::Outside | Bar::ReadOnly) if self.is_in_shared_folder(&place.path) => self.judge_shared(place),
            Err(Bar::Outside) if access == Access::Read && self.shared.has(&place.path) => Ok(()),
            verdict => verdict,
        }
    }

    /// Tells the host, unless that would mean waiting for it, and returns `errno`.
    fn refuse(&self, refusal: &Refusal, errno: Errno) -> Errno {
        if let Ok(message) = postcard::to_allocvec(&Notice::Refused(refusal.clone())) {
            let _ = rustix::net::send(&self.host, &message, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
        errno
    }
}

fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::INVAL)
}

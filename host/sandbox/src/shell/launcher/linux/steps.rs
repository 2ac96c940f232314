//! Taking [`Step`]s.

use std::ffi::CStr;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::super::Step;
use super::broker::{self, Attachment};
use super::landlock::{self, Ruleset};
use super::wire::{Report, Stage};
use super::{checked, mounts, seccomp};

/// What earlier steps leave for later ones.
#[derive(Default)]
pub(super) struct Progress {
    root: Option<OwnedFd>,
    ruleset: Option<Ruleset>,
    listener: Option<OwnedFd>,
    /// For a broker to report to the host.
    refusals: Option<OwnedFd>,
    broker: Option<Attachment>,
}

impl Progress {
    /// Takes the encoded steps in order, up to the first that fails.
    pub fn after(mut plan: &[u8], channel: BorrowedFd, refusals: Option<OwnedFd>) -> std::result::Result<Self, Report> {
        let mut progress = Self { refusals, ..Self::default() };
        let mut index = 0;
        while !plan.is_empty() {
            let (step, rest) = postcard::take_from_bytes(plan).map_err(|_| Errno::PROTO)?;
            progress.take(step, channel).map_err(|errno| Stage::Step(index).failed(errno))?;
            (plan, index) = (rest, index + 1);
        }
        Ok(progress)
    }

    /// What [`Step::Listen`] or [`Step::Socket`], and [`Step::Broker`] made.
    pub fn into_results(self) -> (Option<OwnedFd>, Option<Attachment>) {
        (self.listener, self.broker)
    }

    fn take(&mut self, step: Step<&[u8]>, channel: BorrowedFd) -> Result<()> {
        let root = self.root.as_ref().map(AsFd::as_fd).ok_or(Errno::PROTO);
        match step {
            Step::OwnMounts => mounts::own_namespace(),
            Step::OwnNetwork => own_network(),
            Step::Loopback => raise_loopback(),
            Step::Mount { kind, at, options } => mounts::mount(c_text(kind)?, c_text(at)?, c_text(options)?),
            Step::Forget { at } => mounts::forget(c_text(at)?),
            Step::Root { path } => mounts::locate(rustix::fs::CWD, c_text(path)?).map(|root| self.root = Some(root)),
            Step::Bind { source, at, writable, device, create } => {
                mounts::bind(root?, c_text(source)?, c_text(at)?, mounts::attributes(writable, device), create)
            }
            Step::Blank { at } => mounts::blank(root?, c_text(at)?),
            Step::Freeze { at } => mounts::freeze(mounts::locate(root?, c_text(at)?)?.as_fd()),
            Step::Link { to, at } => mounts::link(root?, c_text(to)?, c_text(at)?),
            Step::Enter => mounts::enter(root?),
            Step::Listen => listen().map(|listener| self.listener = Some(listener)),
            Step::Socket { is_v6 } => tcp_socket(is_v6).map(|socket| self.listener = Some(socket)),
            Step::Allow { path, rights } => self.ruleset()?.allow(c_text(path)?, rights),
            Step::Landlock => self.ruleset.take().map_or_else(Ruleset::new, Ok)?.enforce(),
            Step::ScopeSignals => landlock::scope_signals(),
            Step::LimitTasks { most } => {
                let most = rustix::process::getrlimit(Resource::Nproc).current.map_or(most, |now| now.min(most));
                rustix::process::setrlimit(Resource::Nproc, Rlimit { current: Some(most), maximum: Some(most) })
            }
            Step::DropPrivileges => drop_privileges(),
            Step::Broker(charter) => {
                let refusals = self.refusals.take().ok_or(Errno::PROTO)?;
                broker::start(*charter, refusals, channel).map(|broker| self.broker = Some(broker))
            }
            Step::Seal { sockets } => seccomp::install(sockets),
        }
    }

    fn ruleset(&mut self) -> Result<&Ruleset> {
        let ruleset = self.ruleset.take().map_or_else(Ruleset::new, Ok)?;
        Ok(self.ruleset.insert(ruleset))
    }
}

/// With no new privileges, not even root's `execve` or a setuid program gets a capability back.
fn drop_privileges() -> Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    // A core dump can be piped to a handler that runs outside the sandbox.
    rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
}

fn own_network() -> Result<()> {
    // SAFETY: this flag does not split the table of file descriptors.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }
}

fn raise_loopback() -> Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`, which is what this request reads.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

fn tcp_socket(is_v6: bool) -> Result<OwnedFd> {
    let family = if is_v6 { AddressFamily::INET6 } else { AddressFamily::INET };
    rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
}

fn listen() -> Result<OwnedFd> {
    let socket = tcp_socket(false)?;
    rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0))?;
    rustix::net::listen(&socket, 256)?;
    Ok(socket)
}

pub(super) fn c_text(text: &[u8]) -> Result<&CStr> {
    CStr::from_bytes_with_nul(text).map_err(|_| Errno::INVAL)
}

/// What a step does, to follow "cannot".
pub(super) fn describe(step: &Step) -> String {
    let shown = |text| c_text(text).unwrap_or_default().to_string_lossy();
    match step {
        Step::Mount { kind, .. } => format!("mount a new {}", shown(kind)),
        Step::Bind { at, .. } | Step::Blank { at } | Step::Freeze { at } | Step::Link { at, .. } => {
            format!("mount /{}", shown(at))
        }
        Step::Allow { path, .. } => format!("add the Landlock rule for {}", shown(path)),
        Step::OwnMounts | Step::Forget { .. } | Step::Root { .. } | Step::Enter => "arrange its mounts".into(),
        Step::OwnNetwork | Step::Loopback | Step::Listen | Step::Socket { .. } => "set up its private network".into(),
        Step::Landlock | Step::ScopeSignals => "enforce Landlock".into(),
        Step::LimitTasks { .. } | Step::DropPrivileges => "drop privileges".into(),
        Step::Broker(_) => "start its broker".into(),
        Step::Seal { .. } => "install seccomp filters".into(),
    }
}

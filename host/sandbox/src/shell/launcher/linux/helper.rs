//! Starting the warden from a fresh image of this program, so that no process of a sandbox holds the host's memory.
//!
//! A library cannot count on its program's `main` to hand over. So a constructor does, before `main` and before the
//! program has read any key.

use std::ffi::{OsString, c_void};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::{Pid, WaitOptions};

use super::{forks, template};

/// Set only for a helper, whose channel is its standard input.
const VARIABLE: &str = "REMIT_SANDBOX_WARDEN";
const WITH_NAMESPACES: &str = "namespaces";
const TEMPLATE: &str = "template";

/// What a helper is started as.
pub(super) enum Role {
    Warden { namespaces: bool },
    Template,
}

/// A child of the host's that has not been waited for.
pub(super) struct Helper(pub Pid);

impl Helper {
    /// The status is unknown if the host's program has reaped it.
    pub fn wait(self) -> Option<ExitStatus> {
        let ended = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.0), WaitOptions::empty()));
        ended.ok()?.map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
    }
}

/// The number puts it after the standard library's constructor, and before those of the program.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = take_over;

extern "C" fn take_over() {
    match std::env::var_os(VARIABLE).filter(|_| !is_privileged()) {
        Some(role) if role == TEMPLATE => template::serve(),
        Some(role) => forks::become_warden(role == WITH_NAMESPACES),
        None => {}
    }
}

/// It gets no variable of the host's but `libraries`, as its `LD_LIBRARY_PATH`.
#[expect(clippy::disallowed_methods, reason = "runs this very program")]
pub(super) fn start(channel: OwnedFd, role: Role, libraries: Option<OsString>) -> io::Result<Helper> {
    if is_privileged() || !is_in_the_program() {
        let cause = "Remit is part of a shared library or of a set-user-id program, and so cannot start its helper";
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
    }
    let role = match role {
        Role::Warden { namespaces: true } => WITH_NAMESPACES,
        Role::Warden { namespaces: false } => "plain",
        Role::Template => TEMPLATE,
    };
    Command::new("/proc/self/exe")
        .arg0("remit-sandbox")
        .env_clear()
        .env(VARIABLE, role)
        .envs(libraries.map(|folders| ("LD_LIBRARY_PATH", folders)))
        .current_dir("/")
        .stdin(channel)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(|child| Helper(Pid::from_child(&child)))
}

/// A helper ended before it said anything.
#[derive(Debug, thiserror::Error)]
#[error("its helper ended before it was ready ({})", .0.map_or("cause unknown".into(), |status| status.to_string()))]
pub(super) struct Died(pub Option<ExitStatus>);

impl From<Died> for io::Error {
    /// Only a seccomp filter's verdict is sure to be the same next time. Any other death may be for want of memory.
    fn from(died: Died) -> Self {
        let is_refused = died.0.is_some_and(|status| status.signal() == Some(libc::SIGSYS));
        Self::new(if is_refused { io::ErrorKind::PermissionDenied } else { io::ErrorKind::Interrupted }, died)
    }
}

/// Whether `error` says that the dynamic loader gave up.
pub(super) fn could_not_be_loaded(error: &io::Error) -> bool {
    let died = error.get_ref().and_then(|inner| inner.downcast_ref::<Died>());
    died.and_then(|died| died.0?.code()) == Some(127)
}

/// Whether starting this program gives privileges, which a variable must not be able to steer.
fn is_privileged() -> bool {
    // SAFETY: no memory is involved.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Whether the constructor is in the executable itself. If not, executing that would run its `main` a second time.
fn is_in_the_program() -> bool {
    let object_at = |address: *const c_void| {
        // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` does not read through the address.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address, &mut found);
            found.dli_fbase
        }
    };
    // SAFETY: no memory is involved.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    object_at(entry as _) == object_at((&raw const CONSTRUCTOR).cast())
}

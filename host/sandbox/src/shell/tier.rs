//! What this machine can enforce, found by trying it.

use std::path::Path;
use std::{fmt, io};

use parking_lot::Mutex;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::launcher::{
    self, Charter, Rights, SetupError, Sockets, Step, Supervisor, can_scope_signals, landlock_version, text,
};

/// How strongly commands are confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Not at all, so Bash is refused.
    None,
    /// By Landlock and seccomp, and a broker where the kernel allows one.
    Reduced,
    /// By namespaces and seccomp, and Landlock where the kernel has it.
    Full,
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["none", "reduced", "full"][*self as usize])
    }
}

/// The kernel's answers.
#[derive(Clone, Copy, Debug)]
pub struct Support {
    /// The Landlock ABI version, or 0 without Landlock.
    pub landlock: u32,
}

/// What can be tried.
#[derive(Clone, Copy)]
enum Trial {
    Full,
    Reduced,
    Broker,
}

impl Support {
    /// This machine's.
    pub fn of_machine() -> Self {
        Self { landlock: landlock_version() }
    }

    /// Whether Landlock can keep commands from signalling other processes.
    pub fn confines_signals(self) -> bool {
        can_scope_signals()
    }

    /// Whether a file can be moved to another folder under Landlock.
    pub fn allows_moves(self) -> bool {
        self.landlock >= 2
    }

    /// Whether a broker can tell whose a TCP port is. If not, commands can use no port but their proxy's.
    pub fn lists_listeners(self) -> bool {
        launcher::can_list_listeners()
    }

    /// False if `folder` is on a file system that is mounted `noexec`.
    pub fn runs_programs_in(self, folder: &Path) -> bool {
        /// `ST_NOEXEC`, which only Linux has.
        const NOEXEC: u64 = 8;
        !rustix::fs::statvfs(folder).is_ok_and(|found| found.f_flag.bits() & NOEXEC != 0)
    }

    /// Why `tier` cannot be had, if it cannot. A small sandbox of that tier is built, once in a process.
    pub fn obstacle(self, tier: Tier) -> Option<String> {
        match tier {
            Tier::None => None,
            Tier::Reduced => self.outcome(Trial::Reduced, &mut None),
            Tier::Full => self.outcome(Trial::Full, &mut None),
        }
    }

    /// Why the reduced tier can have no broker, if it cannot.
    pub fn broker_obstacle(self) -> Option<String> {
        self.outcome(Trial::Broker, &mut None)
    }

    pub(super) fn best_up_to(self, most: Tier) -> Tier {
        let mut tiers = [Tier::Full, Tier::Reduced].into_iter();
        tiers.find(|tier| *tier <= most && self.obstacle(*tier).is_none()).unwrap_or(Tier::None)
    }

    /// Makes the trials that a sandbox still depends on. Returns the supervisor of the tier that passed, since a trial
    /// leaves nothing in it, and starting another would execute this program again.
    pub(super) fn try_up_to(self, most: Tier) -> Option<Supervisor> {
        let mut passed = None;
        let is_full = most == Tier::Full && self.outcome(Trial::Full, &mut passed).is_none();
        if !is_full && most >= Tier::Reduced && self.outcome(Trial::Reduced, &mut passed).is_none() {
            self.outcome(Trial::Broker, &mut passed);
        }
        passed
    }

    /// A passing shortage says nothing of the machine, and must not have commands run in a weaker sandbox. So it is no
    /// obstacle: the call goes on to build the stronger one, and fails if it cannot. The next call tries again.
    fn outcome(self, trial: Trial, passed: &mut Option<Supervisor>) -> Option<String> {
        static OUTCOMES: Mutex<[Option<Option<String>>; 3]> = Mutex::new([None, None, None]);
        let known = &mut OUTCOMES.lock()[trial as usize];
        if known.is_none() {
            *known = match self.attempt(trial, passed.take()) {
                Ok(supervisor) => {
                    *passed = Some(supervisor);
                    Some(None)
                }
                Err(error) if is_passing(&error) => None,
                Err(error) => Some(Some(explain(trial, &error))),
            };
        }
        known.clone().flatten()
    }

    fn attempt(self, trial: Trial, supervisor: Option<Supervisor>) -> io::Result<Supervisor> {
        let landlock = [Step::Allow { path: text("/"), rights: Rights::Read }, Step::Landlock];
        let (mut steps, sockets) = match trial {
            Trial::Reduced | Trial::Broker if self.landlock == 0 => {
                return Err(io::Error::other("the kernel offers no Landlock"));
            }
            Trial::Broker if !self.allows_moves() => return Err(io::Error::other("it needs Linux 5.19")),
            Trial::Reduced => (landlock.to_vec(), Sockets::None),
            Trial::Broker => (landlock.to_vec(), Sockets::Brokered),
            Trial::Full if self.allows_moves() => ([trial_mounts(), landlock.to_vec()].concat(), Sockets::Private),
            Trial::Full => (trial_mounts(), Sockets::Private),
        };
        steps.push(Step::DropPrivileges);
        steps.extend((sockets == Sockets::Brokered).then(|| Step::Broker(Charter::trial().into())));
        steps.push(Step::Seal { sockets });
        let supervisor = supervisor.map_or_else(|| Supervisor::start(matches!(trial, Trial::Full)), Ok)?;
        supervisor.keeper(&steps)?;
        Ok(supervisor)
    }
}

/// Each kind of step by which the full tier builds its root. These mounts are the trial's own, and nothing else sees them.
fn trial_mounts() -> Vec<Step> {
    let mount = |kind, at| Step::Mount { kind: text(kind), at: text(at), options: text("") };
    let bind =
        |source, at, device| Step::Bind { source: text(source), at: text(at), writable: false, device, create: true };
    vec![
        Step::OwnMounts,
        Step::Loopback,
        mount("proc", "/proc"),
        // A folder that every Linux has, and that the trial has no use for.
        mount("devpts", "/proc/sys"),
        mount("tmpfs", "/proc/sys"),
        Step::Forget { at: text("/proc/sys") },
        Step::Root { path: text("/proc/sys") },
        bind("/proc", "proc", false),
        bind("/dev/null", "dev/null", true),
        Step::Blank { at: text("blank") },
        Step::Enter,
        Step::Listen,
    ]
}

fn is_passing(error: &io::Error) -> bool {
    let shortages = [Errno::AGAIN, Errno::NOMEM, Errno::MFILE, Errno::NFILE, Errno::NOBUFS];
    error.kind() == io::ErrorKind::Interrupted
        || SetupError::errno_in(error).is_some_and(|errno| shortages.contains(&Errno::from_raw_os_error(errno)))
}

fn explain(trial: Trial, error: &io::Error) -> String {
    let meaning = match (trial, SetupError::errno_in(error).map(Errno::from_raw_os_error)) {
        (Trial::Broker, Some(Errno::BUSY)) => "another program has taken the one seccomp listener that Remit can have",
        (Trial::Broker, Some(Errno::INVAL)) => "it needs Linux 5.19",
        _ => return error.to_string(),
    };
    format!("{meaning} ({error})")
}

//! What this machine can enforce, found by trying it.

use std::{fmt, io};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::launcher::{Rights, Sockets, Step, Supervisor, landlock_version, text};

/// How strongly commands are confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Not at all, so Bash is refused.
    None,
    /// By Landlock and seccomp.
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

impl Support {
    /// This machine's.
    pub fn of_machine() -> Self {
        Self { landlock: landlock_version() }
    }

    /// Whether Landlock can keep commands from signalling other processes.
    pub fn confines_signals(self) -> bool {
        self.landlock >= 6
    }

    /// Whether a file can be moved to another folder under Landlock.
    pub fn allows_moves(self) -> bool {
        self.landlock >= 2
    }

    /// Why `tier` cannot be had, if it cannot. A small sandbox of that tier is built, once in a process.
    pub fn obstacle(self, tier: Tier) -> Option<String> {
        static ANSWERS: Mutex<[Option<Option<String>>; 3]> = Mutex::new([None, None, None]);
        let mut answers = ANSWERS.lock();
        if let Some(answer) = &answers[tier as usize] {
            return answer.clone();
        }
        let failure = self.attempt(tier).err();
        let answer = failure.as_ref().map(ToString::to_string);
        // A passing shortage says nothing of the machine.
        let no_handles = io::Error::from(rustix::io::Errno::MFILE).kind();
        let passing = [io::ErrorKind::WouldBlock, io::ErrorKind::OutOfMemory, no_handles];
        if failure.is_none_or(|failure| !passing.contains(&failure.kind())) {
            answers[tier as usize] = Some(answer.clone());
        }
        answer
    }

    pub(super) fn best_up_to(self, most: Tier) -> Tier {
        let mut tiers = [Tier::Full, Tier::Reduced].into_iter();
        tiers.find(|tier| *tier <= most && self.obstacle(*tier).is_none()).unwrap_or(Tier::None)
    }

    fn attempt(self, tier: Tier) -> io::Result<()> {
        let mount = |kind, at| Step::Mount { kind: text(kind), at: text(at), options: text("") };
        let mut steps = match tier {
            Tier::None => return Ok(()),
            Tier::Reduced if self.landlock == 0 => return Err(io::Error::other("the kernel offers no Landlock")),
            Tier::Reduced => vec![Step::Allow { path: text("/"), rights: Rights::Read }, Step::Landlock],
            // These mounts are the trial's own, and nothing else sees them.
            Tier::Full => vec![
                Step::OwnMounts,
                Step::Loopback,
                mount("proc", "/proc"),
                mount("tmpfs", "/dev"),
                Step::Root { path: text("/dev") },
                Step::Bind { source: text("/proc"), at: text("proc"), writable: false, device: false, create: true },
                Step::Enter,
            ],
        };
        steps.extend([Step::DropPrivileges, Step::Seal { sockets: Sockets::None }]);
        let supervisor = Supervisor::start(tier == Tier::Full).map_err(|error| match tier {
            Tier::Full => io::Error::new(error.kind(), "user namespaces are refused"),
            _ => error,
        });
        supervisor?.perform(&steps)
    }
}

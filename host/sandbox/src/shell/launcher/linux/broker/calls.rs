//! The system calls that a broker makes, each brought to its most general form. A `u64` is an address in the caller.

use std::os::fd::RawFd;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::fs::{AtFlags, OFlags, RenameFlags};

use super::super::seccomp::SYS_FCHMODAT2;

/// A path as the caller gave it.
#[derive(Clone, Copy)]
pub(super) struct PathAt {
    /// The descriptor at which a relative path begins.
    pub start: RawFd,
    pub text: u64,
}

/// An existing file as the caller named it.
#[derive(Clone, Copy)]
pub(super) enum FileAt {
    Descriptor(RawFd),
    /// With `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`, as given.
    Path(PathAt, AtFlags),
}

#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub address: u64,
    pub length: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    Open { path: PathAt, flags: OFlags, mode: u32 },
    Make { path: PathAt, what: NewEntry },
    Remove { path: PathAt, flags: AtFlags },
    Rename { from: PathAt, to: PathAt, flags: RenameFlags },
    Link { from: FileAt, to: PathAt },
    Set { file: FileAt, attribute: Attribute },
    Look { file: FileAt, question: Question },
    Socket { family: i32, kind: i32, protocol: i32 },
    Bind { socket: RawFd, address: Buffer },
    Listen { socket: RawFd, backlog: i32 },
    Connect { socket: RawFd, address: Buffer },
    Schedule(Whom),
}

/// Whose priority or processors a call sets.
#[derive(Clone, Copy)]
pub(super) enum Whom {
    /// 0 is the caller.
    Thread(u32),
    /// A process group or a user.
    Several,
}

#[derive(Clone, Copy)]
pub(super) enum NewEntry {
    Folder {
        mode: u32,
    },
    /// The mode includes the type.
    Node {
        mode: u32,
    },
    Symlink {
        to: u64,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Attribute {
    Mode(u32),
    Owner {
        user: u32,
        group: u32,
    },
    /// Null means now.
    Times(u64),
    Size(i64),
    Extended {
        name: u64,
        value: Buffer,
        flags: u32,
    },
    NoExtended {
        name: u64,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Question {
    Stat { answer: u64 },
    Statx { mask: u32, answer: u64 },
    Access { mode: u32 },
    Readlink { answer: Buffer },
    Extended { name: u64, answer: Buffer },
    ExtendedNames { answer: Buffer },
}

impl Call {
    /// `None` if the broker does not make this call. The filter is derived from this table.
    pub fn decode(number: c_long, [a, b, c, d, e, _]: [u64; 6]) -> Option<Self> {
        let descriptor = |number: u64| FileAt::Descriptor(number as RawFd);
        let (follow, stay) = (file(here(a), 0), file(here(a), AT_SYMLINK_NOFOLLOW as u64));
        let set = |file, attribute| Self::Set { file, attribute };
        let look = |file, question| Self::Look { file, question };
        let extended = || Attribute::Extended { name: b, value: buffer(c, d), flags: e as u32 };
        let socket_address = buffer(b, (c as u32).into());
        Some(match number {
            libc::SYS_openat => open(at(a, b), c, d),
            libc::SYS_mkdirat => Self::Make { path: at(a, b), what: NewEntry::Folder { mode: c as u32 } },
            libc::SYS_mknodat => Self::Make { path: at(a, b), what: NewEntry::Node { mode: c as u32 } },
            libc::SYS_symlinkat => Self::Make { path: at(b, c), what: NewEntry::Symlink { to: a } },
            libc::SYS_unlinkat => Self::Remove { path: at(a, b), flags: AtFlags::from_bits_retain(c as u32) },
            RENAMEAT => rename(at(a, b), at(c, d), 0),
            libc::SYS_renameat2 => rename(at(a, b), at(c, d), e),
            libc::SYS_linkat => {
                // Unlike the others, this call follows a link only when it is told to.
                let stays = if e & libc::AT_SYMLINK_FOLLOW as u64 == 0 { AT_SYMLINK_NOFOLLOW } else { 0 };
                Self::Link { from: file(at(a, b), e & AT_EMPTY_PATH as u64 | stays as u64), to: at(c, d) }
            }
            libc::SYS_truncate => set(follow, Attribute::Size(b as i64)),
            libc::SYS_fchmod => set(descriptor(a), Attribute::Mode(b as u32)),
            libc::SYS_fchmodat => set(file(at(a, b), 0), Attribute::Mode(c as u32)),
            SYS_FCHMODAT2 => set(file(at(a, b), d), Attribute::Mode(c as u32)),
            libc::SYS_fchown => set(descriptor(a), owner(b, c)),
            libc::SYS_fchownat => set(file(at(a, b), e), owner(c, d)),
            libc::SYS_utimensat if b == 0 => set(descriptor(a), Attribute::Times(c)),
            libc::SYS_utimensat => set(file(at(a, b), d), Attribute::Times(c)),
            libc::SYS_setxattr => set(follow, extended()),
            libc::SYS_lsetxattr => set(stay, extended()),
            libc::SYS_fsetxattr => set(descriptor(a), extended()),
            libc::SYS_removexattr => set(follow, Attribute::NoExtended { name: b }),
            libc::SYS_lremovexattr => set(stay, Attribute::NoExtended { name: b }),
            libc::SYS_fremovexattr => set(descriptor(a), Attribute::NoExtended { name: b }),
            libc::SYS_newfstatat => look(file(at(a, b), d), Question::Stat { answer: c }),
            libc::SYS_statx => look(file(at(a, b), c), Question::Statx { mask: d as u32, answer: e }),
            libc::SYS_faccessat => look(file(at(a, b), 0), Question::Access { mode: c as u32 }),
            libc::SYS_faccessat2 => look(file(at(a, b), d), Question::Access { mode: c as u32 }),
            libc::SYS_getxattr => look(follow, Question::Extended { name: b, answer: buffer(c, d) }),
            libc::SYS_lgetxattr => look(stay, Question::Extended { name: b, answer: buffer(c, d) }),
            libc::SYS_listxattr => look(follow, Question::ExtendedNames { answer: buffer(b, c) }),
            libc::SYS_llistxattr => look(stay, Question::ExtendedNames { answer: buffer(b, c) }),
            libc::SYS_readlinkat => readlink(at(a, b), c, d),
            libc::SYS_socket => Self::Socket { family: a as i32, kind: b as i32, protocol: c as i32 },
            libc::SYS_bind => Self::Bind { socket: a as RawFd, address: socket_address },
            libc::SYS_listen => Self::Listen { socket: a as RawFd, backlog: b as i32 },
            libc::SYS_connect => Self::Connect { socket: a as RawFd, address: socket_address },
            libc::SYS_setpriority if a as u32 == PRIO_PROCESS => Self::Schedule(Whom::Thread(b as u32)),
            libc::SYS_ioprio_set if a as u32 == IOPRIO_WHO_PROCESS => Self::Schedule(Whom::Thread(b as u32)),
            libc::SYS_setpriority | libc::SYS_ioprio_set => Self::Schedule(Whom::Several),
            libc::SYS_sched_setaffinity
            | libc::SYS_sched_setattr
            | libc::SYS_sched_setparam
            | libc::SYS_sched_setscheduler => Self::Schedule(Whom::Thread(a as u32)),
            _ => return Self::decode_older(number, [a, b, c]),
        })
    }

    /// The calls that newer architectures have only in their `at` forms.
    #[cfg(target_arch = "x86_64")]
    fn decode_older(number: c_long, [a, b, c]: [u64; 3]) -> Option<Self> {
        let (follow, stay) = (file(here(a), 0), file(here(a), AT_SYMLINK_NOFOLLOW as u64));
        Some(match number {
            libc::SYS_open => open(here(a), b, c),
            libc::SYS_creat => open(here(a), (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64, b),
            libc::SYS_mkdir => Self::Make { path: here(a), what: NewEntry::Folder { mode: b as u32 } },
            libc::SYS_mknod => Self::Make { path: here(a), what: NewEntry::Node { mode: b as u32 } },
            libc::SYS_symlink => Self::Make { path: here(b), what: NewEntry::Symlink { to: a } },
            libc::SYS_unlink => Self::Remove { path: here(a), flags: AtFlags::empty() },
            libc::SYS_rmdir => Self::Remove { path: here(a), flags: AtFlags::REMOVEDIR },
            libc::SYS_rename => rename(here(a), here(b), 0),
            libc::SYS_link => Self::Link { from: stay, to: here(b) },
            libc::SYS_chmod => Self::Set { file: follow, attribute: Attribute::Mode(b as u32) },
            libc::SYS_chown => Self::Set { file: follow, attribute: owner(b, c) },
            libc::SYS_lchown => Self::Set { file: stay, attribute: owner(b, c) },
            libc::SYS_stat => Self::Look { file: follow, question: Question::Stat { answer: b } },
            libc::SYS_lstat => Self::Look { file: stay, question: Question::Stat { answer: b } },
            libc::SYS_access => Self::Look { file: follow, question: Question::Access { mode: b as u32 } },
            libc::SYS_readlink => readlink(here(a), b, c),
            _ => return None,
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn decode_older(_: c_long, _: [u64; 3]) -> Option<Self> {
        None
    }
}

const PRIO_PROCESS: u32 = 0;
const IOPRIO_WHO_PROCESS: u32 = 1;

/// `libc` lacks it for arm64, whose kernel has it.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

fn at(start: u64, text: u64) -> PathAt {
    PathAt { start: start as RawFd, text }
}

fn here(text: u64) -> PathAt {
    PathAt { start: AT_FDCWD, text }
}

fn file(path: PathAt, flags: u64) -> FileAt {
    FileAt::Path(path, AtFlags::from_bits_retain(flags as u32))
}

fn buffer(address: u64, length: u64) -> Buffer {
    Buffer { address, length: length as usize }
}

fn open(path: PathAt, flags: u64, mode: u64) -> Call {
    Call::Open { path, flags: OFlags::from_bits_retain(flags as u32), mode: mode as u32 }
}

fn rename(from: PathAt, to: PathAt, flags: u64) -> Call {
    Call::Rename { from, to, flags: RenameFlags::from_bits_retain(flags as u32) }
}

fn owner(user: u64, group: u64) -> Attribute {
    Attribute::Owner { user: user as u32, group: group as u32 }
}

fn readlink(path: PathAt, answer: u64, length: u64) -> Call {
    let question = Question::Readlink { answer: buffer(answer, (length as i32).max(0) as u64) };
    Call::Look { file: file(path, (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) as u64), question }
}

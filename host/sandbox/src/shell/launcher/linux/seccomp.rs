//! The system calls that no command may make.

use std::collections::BTreeMap;

use libc::{c_long, c_ulong};
use rustix::io::{Errno, Result};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::super::Sockets;
use super::{checked, landlock};

/// The two lowest bits of an open's flags. On musl, `libc::O_ACCMODE` has `O_PATH` too.
const ACCESS_MODE: i32 = 3;
/// x32 shares x86-64's architecture, and sets this bit in the number of each call.
const X32: u32 = 0x4000_0000;

/// Newer than `libc`'s tables, and the same on every architecture.
pub(super) const SYS_FCHMODAT2: c_long = 452;
const SYS_OPEN_TREE_ATTR: c_long = 467;

/// They rearrange the sandbox, reach state that namespaces do not divide, or expose much of the kernel for little use.
const FORBIDDEN: &[c_long] = &[
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
];

/// Without an IPC namespace, these reach the machine's shared memory, queues and semaphores.
const SHARED_IPC: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

/// Calls that set a mode, with the mode's position.
const CHMODS: &[(c_long, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (SYS_FCHMODAT2, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
];

/// Calls that open a file, with the position of the flags.
pub(super) const OPENS: &[(c_long, u8)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// Calls whose arguments a filter cannot see. Programs take them for missing, and use the older ones.
const OPAQUE: &[c_long] =
    &[libc::SYS_clone3, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];

pub(super) fn install(sockets: Sockets) -> Result<()> {
    // A broker makes these calls itself.
    let guards_truncation = sockets != Sockets::Brokered && (1..3).contains(&landlock::version());
    let mut absent = Filter::of(OPAQUE).and_all_from(X32);
    let mut denied = denied(sockets);
    if guards_truncation {
        absent.add(libc::SYS_openat2, &[]);
    }
    if guards_truncation && !has_namespaces(sockets) {
        deny_truncation(&mut denied);
    }
    absent.fail_with(libc::ENOSYS)?;
    denied.fail_with(libc::EPERM)
}

fn denied(sockets: Sockets) -> Filter {
    let mut filter = Filter::of(FORBIDDEN);
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        filter.add(call, &[has_bits(0, libc::CLONE_NEWUSER)]);
    }
    for typing in [libc::TIOCSTI, libc::TIOCLINUX] {
        filter.add(libc::SYS_ioctl, &[(1, Eq, typing as i32)]);
    }
    for &(call, mode) in CHMODS {
        filter.add(call, &[has_bits(mode, libc::S_ISUID as i32)]);
    }
    filter.add(libc::SYS_socketpair, &[(0, Ne, libc::AF_UNIX)]);
    let mut allow_only = |families: &[i32]| {
        filter.add(libc::SYS_socket, &families.iter().map(|family| (0, Ne, *family)).collect::<Vec<_>>());
    };
    match sockets {
        Sockets::Private => allow_only(&[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]),
        Sockets::PrivateInternet => allow_only(&[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]),
        Sockets::Internet => allow_only(&[libc::AF_INET, libc::AF_INET6]),
        Sockets::None => allow_only(&[]),
        Sockets::Brokered => {}
    }
    if !has_namespaces(sockets) {
        deny_what_namespaces_would_divide(&mut filter);
    } else if sockets == Sockets::PrivateInternet {
        deny_datagram_pairs(&mut filter);
    }
    filter
}

fn deny_what_namespaces_would_divide(filter: &mut Filter) {
    SHARED_IPC.iter().for_each(|call| filter.add(*call, &[]));
    deny_datagram_pairs(filter);
    filter.add(libc::SYS_prlimit64, &[(0, Ne, 0)]);
}

/// One end of such a pair can still send to any named socket.
fn deny_datagram_pairs(filter: &mut Filter) {
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        filter.add(libc::SYS_socketpair, &[(1, MaskedEq(0xf), kind)]);
    }
}

fn has_namespaces(sockets: Sockets) -> bool {
    matches!(sockets, Sockets::Private | Sockets::PrivateInternet)
}

/// Before its third version, Landlock lets a file be emptied by calls that do not open it for writing.
fn deny_truncation(filter: &mut Filter) {
    filter.add(libc::SYS_truncate, &[]);
    for &(call, flags) in OPENS {
        for unwritable in [libc::O_RDONLY, ACCESS_MODE] {
            filter.add(call, &[(flags, MaskedEq((libc::O_TRUNC | ACCESS_MODE) as u64), libc::O_TRUNC | unwritable)]);
        }
    }
}

/// An argument's position, a comparison and a value. Only its low half is compared, which is all that the kernel reads
/// of these.
type Condition = (u8, SeccompCmpOp, i32);

pub(super) fn has_bits(argument: u8, bits: i32) -> Condition {
    (argument, MaskedEq(bits as u64), bits)
}

/// A set of calls that all meet one fate. Of several filters, the kernel heeds the strictest.
#[derive(Default)]
pub(super) struct Filter {
    /// A call is in the set if all the conditions of any one of its rules hold.
    rules: BTreeMap<c_long, Vec<Vec<Condition>>>,
    /// So is every call with this number or a higher one.
    from: Option<u32>,
}

impl Filter {
    pub fn of(calls: &[c_long]) -> Self {
        Self { rules: calls.iter().map(|call| (*call, vec![vec![]])).collect(), from: None }
    }

    pub fn and_all_from(self, number: u32) -> Self {
        Self { from: Some(number), ..self }
    }

    pub fn add(&mut self, call: c_long, conditions: &[Condition]) {
        self.rules.entry(call).or_default().push(conditions.into());
    }

    pub fn fail_with(self, errno: i32) -> Result<()> {
        self.install_with(libc::SECCOMP_RET_ERRNO | errno as u32, 0).map(drop)
    }

    /// Returns what `seccomp(2)` does for these flags.
    pub fn install_with(self, action: u32, flags: c_ulong) -> Result<i64> {
        let program = self.compile(action).map_err(|_| Errno::OPNOTSUPP)?;
        let header = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
        // SAFETY: `header` describes `program`, whose items have the kernel's layout, and which is only read.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &header) })
    }

    /// The filter also kills a program of another architecture, whose calls have other numbers.
    fn compile(self, action: u32) -> std::result::Result<BpfProgram, BackendError> {
        let condition = |(argument, test, value): Condition| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64)
        };
        let mut calls = BTreeMap::new();
        for (call, rules) in self.rules {
            let mut compiled = Vec::new();
            // To seccompiler, a call without rules always matches.
            if !rules.iter().any(Vec::is_empty) {
                for rule in rules {
                    compiled.push(SeccompRule::new(
                        rule.into_iter().map(condition).collect::<std::result::Result<_, _>>()?,
                    )?);
                }
            }
            calls.insert(call, compiled);
        }
        // It has no action that notifies a listener, so one that is never wanted stands in for every action.
        let architecture = std::env::consts::ARCH.try_into()?;
        let mut program: BpfProgram =
            SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Log, architecture)?.try_into()?;
        let give = |action| sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: action };
        for instruction in program.iter_mut().filter(|instruction| **instruction == give(libc::SECCOMP_RET_LOG)) {
            *instruction = give(action);
        }
        let higher_calls = self.from.into_iter().flat_map(|first| {
            [
                sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: 0 },
                sock_filter { code: (libc::BPF_JMP | libc::BPF_JGE) as u16, jt: 0, jf: 1, k: first },
                give(action),
            ]
        });
        Ok(higher_calls.chain(program).collect())
    }
}

//! The system calls that no command may make. The host compiles the filters, and a keeper installs them.

use std::collections::BTreeMap;
use std::io;

use libc::c_long;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::super::Sockets;
use super::landlock;

/// Newer than `libc`'s tables, and the same on every architecture.
const SYS_FCHMODAT2: c_long = 452;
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
const OPENS: &[(c_long, u8)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// A call is refused if all the conditions of any one of its rules hold, or if it has no rules.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

pub(super) struct Filters {
    absent: BpfProgram,
    private: BpfProgram,
    internet: BpfProgram,
    none: BpfProgram,
}

impl Filters {
    pub fn new() -> io::Result<Self> {
        let denying = |sockets| compile(denied(sockets)?, libc::EPERM);
        let compiled = || {
            Ok::<_, BackendError>(Self {
                absent: compile(absent(), libc::ENOSYS)?,
                private: denying(Sockets::Private)?,
                internet: denying(Sockets::Internet)?,
                none: denying(Sockets::None)?,
            })
        };
        compiled().map_err(|error| io::Error::new(io::ErrorKind::Unsupported, error))
    }

    /// This runs in a fork.
    pub fn install(&self, sockets: Sockets) -> rustix::io::Result<()> {
        let denied = match sockets {
            Sockets::Private => &self.private,
            Sockets::Internet => &self.internet,
            Sockets::None => &self.none,
        };
        let install = |filter| seccompiler::apply_filter(filter).map_err(|_| rustix::io::Errno::INVAL);
        install(&self.absent).and_then(|()| install(denied))
    }
}

/// Calls whose arguments a filter cannot see. Programs take them for missing, and use the older ones.
fn absent() -> Rules {
    let calls = [libc::SYS_clone3, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    calls.into_iter().chain(landlock_misses_truncation().then_some(libc::SYS_openat2)).map(always).collect()
}

fn denied(sockets: Sockets) -> Result<Rules, BackendError> {
    let mut rules: Rules = FORBIDDEN.iter().copied().map(always).collect();
    let new_user = || rule(&[has_bits(0, libc::CLONE_NEWUSER)]);
    rules.insert(libc::SYS_clone, vec![new_user()?]);
    rules.insert(libc::SYS_unshare, vec![new_user()?]);
    let typing = [libc::TIOCSTI, libc::TIOCLINUX].map(|request| rule(&[(1, Eq, request as i32)]));
    rules.insert(libc::SYS_ioctl, typing.into_iter().collect::<Result<_, _>>()?);
    for &(call, mode) in CHMODS {
        rules.insert(call, vec![rule(&[has_bits(mode, libc::S_ISUID as i32)])?]);
    }
    let families: &[i32] = match sockets {
        Sockets::Private => &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK],
        Sockets::Internet => &[libc::AF_INET, libc::AF_INET6],
        Sockets::None => &[],
    };
    let other_family: Vec<_> = families.iter().map(|family| (0, Ne, *family)).collect();
    rules.insert(libc::SYS_socket, if families.is_empty() { vec![] } else { vec![rule(&other_family)?] });
    rules.insert(libc::SYS_socketpair, vec![rule(&[(0, Ne, libc::AF_UNIX)])?]);
    if sockets != Sockets::Private {
        deny_what_namespaces_would_divide(&mut rules)?;
    }
    Ok(rules)
}

fn deny_what_namespaces_would_divide(rules: &mut Rules) -> Result<(), BackendError> {
    rules.extend(SHARED_IPC.iter().copied().map(always));
    // One end of a datagram pair can still send to any named socket.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        rules.entry(libc::SYS_socketpair).or_default().push(rule(&[(1, MaskedEq(0xf), kind)])?);
    }
    rules.insert(libc::SYS_prlimit64, vec![rule(&[(0, Ne, 0)])?]);
    if landlock_misses_truncation() {
        rules.extend([always(libc::SYS_truncate)]);
        for &(call, flags) in OPENS {
            let mask = || MaskedEq((libc::O_TRUNC | libc::O_ACCMODE) as u64);
            let unwritable =
                [libc::O_RDONLY, libc::O_ACCMODE].map(|mode| rule(&[(flags, mask(), libc::O_TRUNC | mode)]));
            rules.insert(call, unwritable.into_iter().collect::<Result<_, _>>()?);
        }
    }
    Ok(())
}

fn landlock_misses_truncation() -> bool {
    (1..3).contains(&landlock::version())
}

fn always(call: c_long) -> (i64, Vec<SeccompRule>) {
    (call, vec![])
}

fn has_bits(argument: u8, bits: i32) -> (u8, SeccompCmpOp, i32) {
    (argument, MaskedEq(bits as u64), bits)
}

/// Only an argument's low half is compared, which is all that the kernel reads of these.
fn rule(conditions: &[(u8, SeccompCmpOp, i32)]) -> Result<SeccompRule, BackendError> {
    let condition = |(argument, test, value): &(u8, SeccompCmpOp, i32)| {
        SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, test.clone(), *value as u64)
    };
    SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
}

/// The filter also kills a program of another architecture, whose calls have other numbers.
fn compile(rules: Rules, errno: i32) -> Result<BpfProgram, BackendError> {
    let (refuse, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into()?);
    let filter: BpfProgram = SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture)?.try_into()?;
    // x32 shares x86-64's architecture, and sets this bit in the number of each call.
    const X32: u32 = 0x4000_0000;
    let refuse_x32 = [
        sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: 0 },
        sock_filter { code: (libc::BPF_JMP | libc::BPF_JGE) as u16, jt: 0, jf: 1, k: X32 },
        sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ERRNO | errno as u32 },
    ];
    Ok(refuse_x32.into_iter().chain(filter).collect())
}

//! The seccomp filters that hand calls to the broker, and close the ways around it.

use std::os::fd::{FromRawFd, OwnedFd};

use libc::c_long;
use rustix::io::Result;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};

use super::super::super::Brokered;
use super::super::seccomp::{Filter, OPENS, has_bits};
use super::calls::Call;
use super::udp::JOINING_OPTIONS;

/// `setxattrat`. It and later calls could change a file in a way that the broker does not know.
const FIRST_UNKNOWN_CALL: u32 = 463;

/// Programs take these for missing, and use calls that the broker makes.
const ABSENT: &[c_long] = &[
    libc::SYS_openat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_uselib,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// Requests that change a file or folder through a descriptor that is open only for reading.
const CHANGING_REQUESTS: &[u32] = &[
    0x4008_6602, // FS_IOC_SETFLAGS
    0x401c_5820, // FS_IOC_FSSETXATTR
    0x4008_7602, // FS_IOC_SETVERSION
    0x4008_6604, // EXT4_IOC_SETVERSION
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x800c_6613, // FS_IOC_SET_ENCRYPTION_POLICY
    0x4004_7211, // FAT_IOCTL_SET_ATTRIBUTES
    0x5000_9401, // BTRFS_IOC_SNAP_CREATE
    0x5000_940e, // BTRFS_IOC_SUBVOL_CREATE
    0x5000_940f, // BTRFS_IOC_SNAP_DESTROY
    0x5000_9417, // BTRFS_IOC_SNAP_CREATE_V2
    0x5000_9418, // BTRFS_IOC_SUBVOL_CREATE_V2
    0x5000_943f, // BTRFS_IOC_SNAP_DESTROY_V2
    0x4008_941a, // BTRFS_IOC_SUBVOL_SETFLAGS
];

/// Returns the listener.
pub(super) fn install(calls: Brokered) -> Result<OwnedFd> {
    // Without the second flag, a signal could have a call that the broker has already made be made again.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let listener = handed_over(calls).install_with(libc::SECCOMP_RET_USER_NOTIF, flags)?;
    // SAFETY: with these flags the call returns a new descriptor, which has no other owner.
    let listener = unsafe { OwnedFd::from_raw_fd(listener as i32) };
    Filter::of(ABSENT).and_all_from(FIRST_UNKNOWN_CALL).fail_with(libc::ENOSYS)?;
    unsupported().fail_with(libc::EOPNOTSUPP)?;
    forbidden().fail_with(libc::EPERM)?;
    ignored().fail_with(0)?;
    Ok(listener)
}

fn handed_over(calls: Brokered) -> Filter {
    let mut filter = Filter::default();
    for number in 0..c_long::from(FIRST_UNKNOWN_CALL) {
        let open_flags = OPENS.iter().find(|(open, _)| *open == number).map(|(_, flags)| *flags);
        match (Call::decode(number, [0; 6]), open_flags) {
            (None, _) => {}
            (Some(_), Some(flags)) => hand_over_opens(&mut filter, number, flags, calls),
            (Some(Call::Look { .. }), _) if calls < Brokered::Lookups => {}
            // With this flag they are `fstat`, and the descriptor is the right one already.
            (Some(_), _) if number == libc::SYS_newfstatat => filter.add(number, &[lacks(3, libc::AT_EMPTY_PATH)]),
            (Some(_), _) if number == libc::SYS_statx => filter.add(number, &[lacks(2, libc::AT_EMPTY_PATH)]),
            (Some(_), _) => filter.add(number, &[]),
        }
    }
    filter
}

/// `O_PATH` gives no access, and overrides the other flags.
fn hand_over_opens(filter: &mut Filter, call: c_long, flags: u8, calls: Brokered) {
    for change in [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC] {
        filter.add(call, &[lacks(flags, libc::O_PATH), has_bits(flags, change)]);
    }
    match calls {
        Brokered::Changes => {}
        Brokered::Reads => filter.add(call, &[lacks(flags, libc::O_PATH | libc::O_DIRECTORY)]),
        Brokered::Lookups => filter.add(call, &[]),
    }
}

fn unsupported() -> Filter {
    let mut filter = Filter::default();
    // TCP Fast Open connects without `connect`.
    for (send, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        filter.add(send, &[has_bits(flags, libc::MSG_FASTOPEN)]);
    }
    filter.add(libc::SYS_setsockopt, &[(1, Eq, libc::IPPROTO_TCP), (2, Eq, libc::TCP_FASTOPEN_CONNECT)]);
    // The broker's next opening of that file would wait for the holder, and every other call for the broker.
    filter.add(libc::SYS_fcntl, &[(1, Eq, libc::F_SETLEASE)]);
    for (level, name) in JOINING_OPTIONS {
        filter.add(libc::SYS_setsockopt, &[(1, Eq, level), (2, Eq, name)]);
    }
    for request in CHANGING_REQUESTS {
        filter.add(libc::SYS_ioctl, &[(1, Eq, *request as i32)]);
    }
    filter
}

fn forbidden() -> Filter {
    let mut filter = Filter::default();
    // Having killed its broker, a command could otherwise become its own, and let every call go on.
    filter.add(libc::SYS_seccomp, &[has_bits(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)]);
    // Landlock would refuse this with an error after which some programs do not try the terminal's path.
    filter.add(libc::SYS_ioctl, &[(1, Eq, libc::TIOCGPTPEER as i32)]);
    filter
}

/// These seem to work, and do nothing.
fn ignored() -> Filter {
    let mut filter = Filter::default();
    // A server that the user starts later could come to share its port, and its clients, with a command's.
    filter.add(libc::SYS_setsockopt, &[(1, Eq, libc::SOL_SOCKET), (2, Eq, libc::SO_REUSEPORT)]);
    // The broker decides for how long a connection may wait.
    filter.add(libc::SYS_setsockopt, &[(1, Eq, libc::IPPROTO_TCP), (2, Eq, libc::TCP_SYNCNT)]);
    // The broker could no longer read the caller.
    filter.add(libc::SYS_prctl, &[(0, Eq, libc::PR_SET_DUMPABLE), (1, Eq, 0)]);
    filter
}

fn lacks(argument: u8, bits: i32) -> (u8, seccompiler::SeccompCmpOp, i32) {
    (argument, MaskedEq(bits as u64), 0)
}

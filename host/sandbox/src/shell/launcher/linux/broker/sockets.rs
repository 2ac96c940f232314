//! The four calls by which a socket gets an address or a peer. `tcp`, `udp` and `unix` say which ones are allowed.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType};

use super::super::super::Refusal;
use super::super::checked;
use super::caller::{Caller, Reply};
use super::calls::Buffer;
use super::place::Found;
use super::udp::is_udp;
use super::{Broker, waiting};

const KIND_BITS: i32 = 0xf;

/// The broker's copy of an address that a caller gave.
enum Address {
    Internet(SocketAddr),
    /// Empty if it is abstract or unnamed.
    Unix(Vec<u8>),
    /// Programs list the network's interfaces through such a socket.
    Netlink,
}

impl Broker {
    pub(super) fn socket(&self, family: i32, kind_and_flags: i32, protocol: i32) -> Result<Reply> {
        let kind = kind_and_flags & KIND_BITS;
        let is_internet = matches!(family, libc::AF_INET | libc::AF_INET6);
        match (family, kind, protocol) {
            (_, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) if is_internet => {}
            (_, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) if is_internet => {}
            // Such as Multipath TCP, from which programs fall back to TCP.
            (_, libc::SOCK_STREAM, _) if is_internet => return Err(Errno::PROTONOSUPPORT),
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, 0 | libc::PF_UNIX) => {}
            (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => {}
            // These send to any address without `connect`.
            (libc::AF_INET | libc::AF_INET6 | libc::AF_UNIX, libc::SOCK_DGRAM, _) => {
                return Err(self.refuse(&Refusal::SocketKind, Errno::PERM));
            }
            _ => return Err(Errno::PERM),
        }
        let flags = SocketFlags::from_bits_retain((kind_and_flags & !KIND_BITS) as u32);
        let (family, kind) = (AddressFamily::from_raw(family as _), SocketType::from_raw(kind as _));
        let socket = rustix::net::socket_with(family, kind, flags, None)?;
        if is_internet {
            // Without a capability this cannot be undone, so it stays on loopback whatever address it is bound to.
            set_option(&socket, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, b"lo\0")?;
        }
        if is_internet && kind == SocketType::DGRAM {
            self.mute(&socket)?;
        }
        self.sockets.hold(rustix::fs::fstat(&socket)?.st_ino, rustix::io::dup(&socket)?.into());
        Ok(Reply::Descriptor(socket, OFlags::from_bits_retain(flags.bits()) & OFlags::CLOEXEC))
    }

    pub(super) fn bind(&self, caller: &Caller, socket: RawFd, address: Buffer) -> Result<()> {
        let inode = inode_of(caller, socket)?;
        let socket = self.sockets.get(inode).ok_or(Errno::INVAL)?;
        match read_address(caller, &socket, address)? {
            Address::Internet(address) if is_udp(&socket)? => {
                self.bind_udp(&socket, address).map(|()| self.sockets.release(inode))
            }
            Address::Internet(address) => self.bind_tcp(&socket, address),
            Address::Unix(path) => self.bind_unix(caller, &socket, &path),
            Address::Netlink => {
                rustix::net::bind(&socket, &SocketAddrNetlink::new(0, 0)).map(|()| self.sockets.release(inode))
            }
        }
    }

    pub(super) fn listen(&self, caller: &Caller, socket: RawFd, mut backlog: i32) -> Result<()> {
        let inode = inode_of(caller, socket)?;
        let Some(socket) = self.sockets.get(inode) else {
            // The workers of a server often say again what their parent has said.
            return if self.sockets.is_listening(inode) { Ok(()) } else { Err(Errno::INVAL) };
        };
        if let Ok(address) = SocketAddr::try_from(rustix::net::getsockname(&socket)?) {
            if is_udp(&socket)? {
                return Err(Errno::OPNOTSUPP);
            }
            self.admit_listener(&socket, address)?;
            // Clients cannot wait for long, so the queue is as long as the kernel allows.
            backlog = i32::MAX;
        }
        rustix::net::listen(&socket, backlog).map(|()| self.sockets.note_listening(inode))
    }

    pub(super) fn connect(&self, caller: &Caller, socket: RawFd, address: Buffer) -> Result<Reply> {
        let inode = inode_of(caller, socket)?;
        let socket = self.sockets.get(inode).ok_or(Errno::ISCONN)?;
        let (address, peer): (SocketAddrAny, _) = match read_address(caller, &socket, address)? {
            Address::Internet(_) if is_udp(&socket)? => return Err(self.refuse(&Refusal::SocketKind, Errno::PERM)),
            Address::Internet(address) => (self.admit_tcp_peer(&socket, address).map(|()| address.into())?, None),
            Address::Unix(path) => {
                let peer = self.unix_peer(caller, &path)?;
                (SocketAddrUnix::new(peer.own_path())?.into(), Some(peer))
            }
            Address::Netlink => (SocketAddrNetlink::new(0, 0).into(), None),
        };
        let is_blocking = !rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        // While it connects, its port can change at any moment, so it must not be made to listen.
        self.sockets.release(inode);
        let sockets = self.sockets.clone();
        let connect = move || {
            let connected = rustix::net::connect(&socket, &address);
            // The address names this handle, which had to stay open until now.
            drop(peer);
            if !matches!(connected, Ok(()) | Err(Errno::INPROGRESS)) {
                sockets.hold(inode, socket);
            }
            connected.map(Reply::done)
        };
        if is_blocking { waiting::apart(caller, connect) } else { connect() }
    }
}

pub(super) fn set_option(socket: &OwnedFd, level: i32, name: i32, value: &[u8]) -> Result<()> {
    let (start, length) = (value.as_ptr().cast(), value.len() as libc::socklen_t);
    // SAFETY: `start` points to `length` bytes.
    checked(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, start, length) }).map(drop)
}

fn inode_of(caller: &Caller, socket: RawFd) -> Result<u64> {
    let found = Found::new(if socket < 0 { Err(Errno::BADF) } else { caller.descriptor(socket) }?)?;
    if found.metadata.file_type().is_socket() { Ok(found.metadata.ino()) } else { Err(Errno::NOTSOCK) }
}

/// The address must be of the socket's own family.
fn read_address(caller: &Caller, socket: &OwnedFd, given: Buffer) -> Result<Address> {
    let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
    caller.read(given.address, bytes.get_mut(..given.length).ok_or(Errno::INVAL)?)?;
    let family = u16::from_ne_bytes([bytes[0], bytes[1]]);
    if family != rustix::net::sockopt::socket_domain(socket)?.as_raw() {
        return Err(Errno::AFNOSUPPORT);
    }
    let port = u16::from_be_bytes([bytes[2], bytes[3]]);
    match (family.into(), given.length) {
        (libc::AF_INET, 16..) => {
            Ok(Address::Internet((Ipv4Addr::from(std::array::from_fn(|index| bytes[4 + index])), port).into()))
        }
        (libc::AF_INET6, 24..) => {
            let octets: [u8; 16] = std::array::from_fn(|index| bytes[8 + index]);
            Ok(Address::Internet((Ipv6Addr::from(octets), port).into()))
        }
        (libc::AF_UNIX, 2..=110) => {
            Ok(Address::Unix(bytes[2..].iter().copied().take_while(|byte| *byte != 0).collect()))
        }
        (libc::AF_NETLINK, _) => Ok(Address::Netlink),
        _ => Err(Errno::INVAL),
    }
}

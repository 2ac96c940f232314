//! UDP sockets that send nothing.
//!
//! A datagram goes to any address without `connect`, so none may be sent. But Java lists the network's interfaces through
//! such a socket, and Gradle does not start unless it can bind one.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};
use rustix::net::{Shutdown, SocketType};

use super::super::super::Refusal;
use super::Broker;

/// Each has the kernel announce on the network that this machine has joined a group. By level and name.
pub(super) const JOINING_OPTIONS: [(i32, i32); 8] = [
    (libc::IPPROTO_IP, libc::IP_ADD_MEMBERSHIP),
    (libc::IPPROTO_IP, libc::IP_ADD_SOURCE_MEMBERSHIP),
    (libc::IPPROTO_IP, libc::MCAST_JOIN_GROUP),
    (libc::IPPROTO_IP, libc::MCAST_JOIN_SOURCE_GROUP),
    (libc::IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP),
    (libc::IPPROTO_IPV6, libc::IPV6_JOIN_ANYCAST),
    (libc::IPPROTO_IPV6, libc::MCAST_JOIN_GROUP),
    (libc::IPPROTO_IPV6, libc::MCAST_JOIN_SOURCE_GROUP),
];

impl Broker {
    /// Makes every send fail with `EPIPE`, for good.
    pub(super) fn mute(&self, socket: &OwnedFd) -> Result<()> {
        // The broker is not going to see those sends, and this lets their failure be explained.
        self.refuse(&Refusal::SocketKind, Errno::PIPE);
        // Linux says that it is not connected, and shuts it down all the same.
        match rustix::net::shutdown(socket, Shutdown::Write) {
            Err(Errno::NOTCONN) => Ok(()),
            other => other,
        }
    }

    /// Only to a port of the kernel's choice, to which none of the user's programs is set to send.
    pub(super) fn bind_udp(&self, socket: &OwnedFd, address: SocketAddr) -> Result<()> {
        if address.port() != 0 {
            return Err(self.refuse(&Refusal::SocketKind, Errno::PERM));
        }
        rustix::net::bind(socket, &address)
    }
}

/// Of a socket whose addresses are the internet's.
pub(super) fn is_udp(socket: &OwnedFd) -> Result<bool> {
    Ok(rustix::net::sockopt::socket_type(socket)? == SocketType::DGRAM)
}

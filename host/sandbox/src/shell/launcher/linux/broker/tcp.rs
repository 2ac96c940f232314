//! Which ports commands may listen on and connect to. The loopback is the machine's own.
//!
//! A port is judged as a whole, in every address family. A client that is told `localhost` may try any of them, so a
//! command that shared a port with a server outside could be sent that server's requests, and their keys.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};
use rustix::net::{SocketType, sockopt};

use super::super::super::Refusal;
use super::ledger::{Ledger, Made};
use super::sockets::set_option;
use super::{Broker, listeners};

/// How often the kernel is asked for a free port before there is taken to be none.
const ATTEMPTS: usize = 64;

impl Broker {
    pub(super) fn bind_tcp(&self, socket: &OwnedFd, address: SocketAddr) -> Result<()> {
        if !is_local(address) {
            return Err(Errno::ADDRNOTAVAIL);
        }
        if address.port() == 0 {
            return self.bind_free_port(socket, address);
        }
        self.check_port(address.port())?;
        match rustix::net::bind(socket, &address) {
            Err(Errno::ADDRINUSE) => {
                self.sockets.free_ports();
                rustix::net::bind(socket, &address)
            }
            bound => bound,
        }
    }

    /// A bind cannot be undone, so the kernel's choice is first seen on another socket.
    fn bind_free_port(&self, socket: &OwnedFd, mut address: SocketAddr) -> Result<()> {
        let any_port = address;
        for _ in 0..ATTEMPTS {
            let trial = rustix::net::socket(sockopt::socket_domain(socket)?, SocketType::STREAM, None)?;
            rustix::net::bind(&trial, &any_port)?;
            address.set_port(SocketAddr::try_from(rustix::net::getsockname(&trial)?)?.port());
            drop(trial);
            if self.is_open_to_commands(address.port())? {
                match rustix::net::bind(socket, &address) {
                    Err(Errno::ADDRINUSE) => {}
                    bound => return bound,
                }
            }
        }
        Err(Errno::ADDRINUSE)
    }

    /// Records a socket that is about to listen at `address`. Its port may have been taken outside since it was bound.
    pub(super) fn admit_listener(&self, socket: &OwnedFd, address: SocketAddr) -> Result<()> {
        // A socket whose connection has failed still shows the port that it had, but would be given a new one.
        match self.bind_free_port(socket, SocketAddr::new(address.ip(), 0)) {
            Ok(()) => {}
            Err(Errno::INVAL) => self.check_port(address.port())?,
            Err(errno) => return Err(errno),
        }
        self.add_server(Made::Listener { cookie: sockopt::socket_cookie(socket)? })
    }

    /// A connection waits while its server's queue is full, and then goes to whatever listens there. So one to a command's
    /// server is given the shortest wait that the kernel has.
    pub(super) fn admit_tcp_peer(&self, socket: &OwnedFd, address: SocketAddr) -> Result<()> {
        if !is_local(address) {
            return Err(self.refuse(&Refusal::Connect(address), Errno::NETUNREACH));
        }
        let plain = SocketAddr::new(address.ip().to_canonical(), address.port());
        if plain == ([127, 0, 0, 1], self.proxy_port).into() || self.granted.contains(&plain) {
            return Ok(());
        }
        let cookies = listeners::on_port(address.port())?;
        if cookies.is_empty() {
            Err(Errno::CONNREFUSED)
        } else if cookies.iter().all(|&cookie| self.may_reach(Made::Listener { cookie }))
            || self.parents_ledger.as_ref().is_some_and(|it| has_all(it, &cookies))
        {
            set_option(socket, libc::IPPROTO_TCP, libc::TCP_SYNCNT, &1i32.to_ne_bytes())
        } else {
            Err(self.refuse(&Refusal::Connect(address), Errno::CONNREFUSED))
        }
    }

    fn check_port(&self, port: u16) -> Result<()> {
        if self.is_open_to_commands(port)? { Ok(()) } else { Err(self.refuse(&Refusal::Port(port), Errno::ADDRINUSE)) }
    }

    fn is_open_to_commands(&self, port: u16) -> Result<bool> {
        Ok(!self.reserved_ports.contains(&port) && self.are_ours(&listeners::on_port(port)?))
    }

    fn are_ours(&self, cookies: &[u64]) -> bool {
        has_all(&self.ledger, cookies)
    }
}

/// Whether the commands of the agent with this ledger listen at `port`, and nothing else does.
pub(crate) fn is_served(ledger: &std::path::Path, port: u16) -> std::io::Result<bool> {
    let cookies = listeners::on_port(port)?;
    Ok(!cookies.is_empty() && has_all(&Ledger::open(ledger)?, &cookies))
}

fn has_all(ledger: &Ledger, cookies: &[u64]) -> bool {
    cookies.iter().all(|&cookie| ledger.has(Made::Listener { cookie }))
}

fn is_local(address: SocketAddr) -> bool {
    let address = address.ip().to_canonical();
    address.is_loopback() || address.is_unspecified()
}

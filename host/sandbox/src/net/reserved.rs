//! The ports of this machine to which this process may send a key.
//!
//! Commands without a network namespace share the machine's loopback. One that listened on such a port, while its
//! server was down, would be sent the key. Ports belong to the machine, so the list is the whole process's and no
//! session's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::ToSocketAddrs;

use parking_lot::Mutex;

/// No command can listen below this port unless the machine allows it, so those are reserved without a lookup.
const FIRST_UNPRIVILEGED: u16 = 1024;

/// Each server, and whether it is on this machine, once that is known.
static SERVERS: Mutex<BTreeMap<(String, u16), Option<bool>>> = Mutex::new(BTreeMap::new());

/// Keeps the commands that start from now on from listening on `port`, if `host` may be this machine.
pub fn reserve_port(host: &str, port: u16) {
    SERVERS.lock().entry((host.trim_matches(['[', ']']).into(), port)).or_default();
}

/// This blocks to look up each name, once in a process.
pub(crate) fn reserved_ports() -> BTreeSet<u16> {
    let servers = SERVERS.lock().clone();
    let mut ports = BTreeSet::new();
    for ((host, port), known) in servers {
        let is_local = known.unwrap_or_else(|| port < FIRST_UNPRIVILEGED || may_be_local(&host, port));
        ports.extend(is_local.then_some(port));
        SERVERS.lock().insert((host, port), Some(is_local));
    }
    ports
}

#[expect(clippy::disallowed_methods, reason = "looks up a server that the user has configured")]
fn may_be_local(host: &str, port: u16) -> bool {
    let Ok(mut addresses) = (host, port).to_socket_addrs() else { return true };
    addresses.any(|address| address.ip().to_canonical().is_loopback() || address.ip().is_unspecified())
}

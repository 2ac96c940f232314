//! Plain TCP across the edge of an agent's loopback: to a granted port of the machine, to its parent's servers, and from
//! the user's browser.
//!
//! In the full tier that loopback is private, so the host relays. It gets a socket from inside, and binds or connects
//! it itself. With a broker the loopback is the machine's own, and the broker lets the connection through.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remit_protocol::Permission;
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::brokerage::free_socket;
use super::{Sandbox, Tier};
use crate::net::proxy::Proxy;
use crate::net::{Destination, relay, reserved_ports};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// What a sandbox knows of the ports that lead out of it.
#[derive(Default)]
pub(super) struct Ports {
    pub parent: Mutex<Weak<Sandbox>>,
    /// Its commands share these, and each lasts while one that may use it runs.
    forwards: Mutex<Vec<Weak<Forward>>>,
    /// The port of every proxy that it has had.
    pub proxies: Mutex<Vec<u16>>,
    exposed: Mutex<Vec<Exposed>>,
}

/// A port of the private loopback at which the host listens.
pub(super) struct Forward {
    port: u16,
    listeners: Vec<TcpListener>,
    to: Peer,
}

enum Peer {
    Machine(Destination),
    Parent(Weak<Sandbox>),
}

/// The ports of the machine's loopback that `held` names one by one.
pub(super) fn granted(held: &[Permission]) -> Vec<Destination> {
    let destination = |permission: &Permission| {
        let Permission::Net(Some(name)) = permission else { return None };
        let (host, port) = name.rsplit_once(':')?;
        Destination::new(host, port.parse().ok().filter(|port| *port != 0)?).filter(Destination::is_loopback)
    };
    held.iter().filter_map(destination).collect()
}

/// Where one of those is.
pub(super) fn addresses(granted: &Destination) -> Vec<SocketAddr> {
    let addresses = granted.host().parse().map_or(LOOPBACK.to_vec(), |address| vec![address]);
    addresses.into_iter().map(|address| SocketAddr::new(address, granted.port())).collect()
}

impl Sandbox {
    /// Lets its commands reach the TCP servers that those of `parent` run.
    pub fn set_parent(&self, parent: &Arc<Self>) {
        *self.ports.parent.lock() = Arc::downgrade(parent);
    }

    /// Listens at each port that a command which holds `held` may reach. One that its agent uses itself is left alone.
    pub(super) fn forwards(&self, held: &[Permission]) -> Vec<Arc<Forward>> {
        if self.tier() != Tier::Full {
            return vec![];
        }
        let parent = self.ports.parent.lock().clone();
        let parents = parent.upgrade().map_or(vec![], |parent| parent.served_ports());
        let granted = granted(held).into_iter().map(|destination| (destination.port(), Peer::Machine(destination)));
        let wanted = granted.chain(parents.into_iter().map(|port| (port, Peer::Parent(parent.clone()))));
        let mut known = self.ports.forwards.lock();
        known.retain(|forward| forward.strong_count() > 0);
        let open = |(port, to)| {
            if let Some(shared) = known.iter().filter_map(Weak::upgrade).find(|forward| forward.port == port) {
                return Some(shared);
            }
            let [v4, v6] = LOOPBACK.map(|address| self.listen(SocketAddr::new(address, port)).ok());
            let forward = Arc::new(Forward { port, listeners: [v4?].into_iter().chain(v6).collect(), to });
            known.push(Arc::downgrade(&forward));
            Some(forward)
        };
        wanted.filter_map(open).collect()
    }

    fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.supervisor.socket(address.is_ipv6())?;
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &address)?;
        rustix::net::listen(&socket, 256)?;
        Ok(socket.into())
    }

    /// The ports at which its own commands listen on its private loopback. Those that lead out of it are not among them.
    fn served_ports(&self) -> Vec<u16> {
        let mut ports = self.supervisor.listening_ports();
        ports.retain(|port| !self.leads_out(*port));
        ports
    }

    fn leads_out(&self, port: u16) -> bool {
        self.ports.proxies.lock().contains(&port)
            || self.ports.forwards.lock().iter().filter_map(Weak::upgrade).any(|forward| forward.port == port)
    }

    /// Connects to the server that one of its commands runs at `port` of its private loopback.
    async fn dial(self: Arc<Self>, port: u16) -> io::Result<TcpStream> {
        for address in LOOPBACK {
            let sandbox = self.clone();
            let socket = tokio::task::spawn_blocking(move || sandbox.supervisor.socket(address.is_ipv6())).await??;
            let connected = TcpSocket::from_std_stream(socket.into()).connect(SocketAddr::new(address, port)).await;
            // Asked last, because the server may have ended and the port have been put to another use.
            if let Some(server) = connected.ok().filter(|_| !self.leads_out(port)) {
                return Ok(server);
            }
        }
        Err(io::ErrorKind::ConnectionRefused.into())
    }

    /// Makes the server that one of its commands runs at `port` reachable on the machine's loopback, until the sandbox
    /// ends. Returns its port there, or `None` if there is no such server.
    pub fn expose(self: &Arc<Self>, port: u16) -> io::Result<Option<u16>> {
        match (&self.brokerage, self.tier()) {
            (Some(brokerage), _) => return Ok(brokerage.serves(port)?.then_some(port)),
            (None, Tier::Full) if self.served_ports().contains(&port) => {}
            (None, Tier::Full) => return Ok(None),
            // Its commands have the machine's own network, if they have any.
            (None, _) => return Ok(Some(port)),
        }
        let mut exposed = self.ports.exposed.lock();
        if let Some(known) = exposed.iter().find(|known| known.inside == port) {
            return Ok(Some(known.outside));
        }
        // Never the same number, which one of the user's programs may send a key to.
        let listener = free_socket(&Vec::from_iter(reserved_ports()))?;
        let (outside, sandbox) = (listener.local_addr()?.port(), Arc::downgrade(self));
        let task =
            tokio::spawn(
                async move { relay::serve(&listener, |client| join_server(client, sandbox.clone(), port)).await },
            );
        exposed.push(Exposed { inside: port, outside, task: task.abort_handle() });
        Ok(Some(outside))
    }
}

/// A server that the user can reach. Dropping it closes the way there.
struct Exposed {
    inside: u16,
    outside: u16,
    task: tokio::task::AbortHandle,
}

impl Drop for Exposed {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Forward {
    /// Serves it as one of `tasks`.
    pub fn serve(self: &Arc<Self>, proxy: &Arc<Proxy>, tasks: &mut JoinSet<io::Result<()>>) {
        for number in 0..self.listeners.len() {
            let (forward, proxy) = (self.clone(), proxy.clone());
            tasks.spawn(async move {
                relay::serve(&forward.listeners[number], |client| forward.clone().join(proxy.clone(), client)).await
            });
        }
    }

    async fn join(self: Arc<Self>, proxy: Arc<Proxy>, client: TcpStream) -> io::Result<()> {
        match &self.to {
            Peer::Machine(destination) => proxy.forward(client, destination).await,
            Peer::Parent(parent) => join_server(client, parent.clone(), self.port).await,
        }
    }
}

async fn join_server(client: TcpStream, sandbox: Weak<Sandbox>, port: u16) -> io::Result<()> {
    let server = sandbox.upgrade().ok_or(io::ErrorKind::ConnectionRefused)?.dial(port).await?;
    relay::join(client, server).await
}

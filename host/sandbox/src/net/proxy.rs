//! An HTTP proxy: the only way out of a command's private network.
//!
//! A connection goes to one destination, whose name is authorised before it is resolved, and resolved once.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remit_protocol::{Code, Permission, ToolError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Destination;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 128;
const MAX_REFUSALS: usize = 8;
const CONNECT_LIMIT: Duration = Duration::from_secs(15);

/// Decides about the hosts that a command was not granted when it began.
pub trait Gatekeeper: Send + Sync {
    /// Lets the command reach `destination`, or says why not.
    fn admit<'a>(&'a self, destination: &'a Destination) -> Admission<'a>;
}

/// A [`Gatekeeper`]'s answer.
pub type Admission<'a> = Pin<Box<dyn Future<Output = Result<(), ToolError>> + Send + 'a>>;

/// The [`Gatekeeper`] that refuses all.
pub struct Unasked;

impl Gatekeeper for Unasked {
    fn admit<'a>(&'a self, destination: &'a Destination) -> Admission<'a> {
        let message = format!("Reaching {destination} needs `{}`, granted at its start.", destination.need());
        Box::pin(std::future::ready(Err(ToolError::denied("network", message))))
    }
}

/// One command's proxy.
pub(crate) struct Proxy {
    held: Mutex<Vec<Permission>>,
    gatekeeper: Arc<dyn Gatekeeper>,
    /// The hosts that the gatekeeper refused. It is locked while one is asked about, so that each is asked once.
    turned_down: tokio::sync::Mutex<Vec<(String, ToolError)>>,
    refusals: Mutex<Vec<ToolError>>,
}

impl Proxy {
    pub fn new(held: Vec<Permission>, gatekeeper: Arc<dyn Gatekeeper>) -> Arc<Self> {
        Arc::new(Self { held: held.into(), gatekeeper, turned_down: Default::default(), refusals: Mutex::default() })
    }

    /// The first few distinct refusals.
    pub fn refusals(&self) -> Vec<ToolError> {
        self.refusals.lock().clone()
    }

    /// Whether the gatekeeper is being asked.
    pub fn is_asking(&self) -> bool {
        self.turned_down.try_lock().is_err()
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self: &Arc<Self>, listener: &std::net::TcpListener) -> io::Result<()> {
        let listener = TcpListener::from_std(listener.try_clone()?)?;
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    connections.spawn(self.clone().relay(accepted?.0));
                }
                Some(_) = connections.join_next() => {}
            }
        }
    }

    async fn relay(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let mut received = Vec::new();
        let request = loop {
            if client.read_buf(&mut received).await? == 0 {
                return Ok(());
            }
            match Request::parse(&received) {
                Ok(Some(request)) => break request,
                Ok(None) if received.len() <= MAX_HEAD_BYTES => {}
                _ => return refuse(client, "400 Bad Request", "Send CONNECT, or a request for an http:// URL.").await,
            }
        };
        let mut server = match self.connect(&request.destination).await {
            Ok(server) => server,
            Err(error) => {
                let status = if error.code == Code::Failed { "502 Bad Gateway" } else { "403 Forbidden" };
                self.note(&error);
                return refuse(client, status, &error.message).await;
            }
        };
        if request.is_tunnel {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        }
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        server.write_all(&request.opening).await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    fn note(&self, refusal: &ToolError) {
        let mut refusals = self.refusals.lock();
        if refusals.len() < MAX_REFUSALS && !refusals.contains(refusal) {
            refusals.push(refusal.clone());
        }
    }

    async fn authorize(&self, destination: &Destination) -> Result<(), ToolError> {
        let is_held = || destination.is_covered_by(&self.held.lock());
        if is_held() {
            return Ok(());
        }
        let mut turned_down = self.turned_down.lock().await;
        // A command that tries host after host does not get to ask without end.
        let earlier = turned_down.iter().find(|(host, _)| host == destination.host()).or(turned_down.get(MAX_REFUSALS));
        match earlier {
            _ if is_held() => Ok(()),
            Some((_, refusal)) => Err(refusal.clone()),
            None => (self.gatekeeper.admit(destination).await)
                .map(|()| self.held.lock().push(destination.need()))
                .inspect_err(|refusal| turned_down.push((destination.host().into(), refusal.clone()))),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "this is where an authorised address is dialled")]
    async fn connect(&self, destination: &Destination) -> Result<TcpStream, ToolError> {
        self.authorize(destination).await?;
        let failed = |cause: io::Error| ToolError::new(Code::Failed, format!("Cannot reach {destination}: {cause}."));
        let mut failure = failed(io::ErrorKind::NotFound.into());
        for address in tokio::net::lookup_host((destination.host(), destination.port())).await.map_err(failed)? {
            let verdict = destination.check_address(address.ip(), &self.held.lock());
            failure = match verdict {
                Err(refusal) => refusal,
                Ok(()) => match tokio::time::timeout(CONNECT_LIMIT, TcpStream::connect(address)).await {
                    Ok(Ok(server)) => return Ok(server),
                    Ok(Err(cause)) => failed(cause),
                    Err(elapsed) => failed(elapsed.into()),
                },
            };
        }
        Err(failure)
    }
}

async fn refuse(mut client: TcpStream, status: &str, why: &str) -> io::Result<()> {
    let body = format!("Remit's sandbox: {why}\n");
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    client.write_all((head + &body).as_bytes()).await
}

struct Request {
    destination: Destination,
    is_tunnel: bool,
    /// What the server is sent before the rest of the client's bytes.
    opening: Vec<u8>,
}

impl Request {
    /// `None` while the head is incomplete.
    fn parse(received: &[u8]) -> Result<Option<Self>, httparse::Error> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(length) = head.parse(received)? else { return Ok(None) };
        Self::new(&head, &received[length..]).map(Some).ok_or(httparse::Error::Token)
    }

    fn new(head: &httparse::Request, rest: &[u8]) -> Option<Self> {
        let (method, target) = (head.method?, head.path?);
        if method == "CONNECT" {
            return Some(Self { destination: destination(target, 443)?, is_tunnel: true, opening: rest.into() });
        }
        let url = target.strip_prefix("http://")?;
        let (authority, path) = url.split_once('/').unwrap_or((url, ""));
        // The server is told to close, so that a client cannot reuse this connection for another host.
        let first = format!("{method} /{path} HTTP/1.{}\r\nHost: {authority}\r\nConnection: close\r\n", head.version?);
        let mut opening = first.into_bytes();
        let replaced = ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];
        for header in head.headers.iter().filter(|header| !replaced.contains(&&*header.name.to_ascii_lowercase())) {
            opening.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        opening.extend([b"\r\n", rest].concat());
        Some(Self { destination: destination(authority, 80)?, is_tunnel: false, opening })
    }
}

fn destination(authority: &str, default_port: u16) -> Option<Destination> {
    match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, port)) => Destination::new(host, port.parse().ok()?),
        None => Destination::new(authority, default_port),
    }
}

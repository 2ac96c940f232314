//! An HTTP and SOCKS proxy: the only way out of a command's private network.
//!
//! A connection goes to one destination, whose name is authorised before it is resolved, and resolved once.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remit_protocol::{Code, Permission, ToolError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::socks::{self, Reply};
use super::upstream::Upstream;
use super::{Destination, Upstreams, relay};
use crate::workspace::Denies;

const MAX_HEAD_BYTES: usize = 64 << 10;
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
    denies: Arc<Denies>,
    gatekeeper: Arc<dyn Gatekeeper>,
    upstreams: Upstreams,
    /// The hosts that the gatekeeper refused. It is locked while one is asked about, so that each is asked once.
    turned_down: tokio::sync::Mutex<Vec<(String, ToolError)>>,
    refusals: Mutex<Vec<ToolError>>,
}

impl Proxy {
    pub fn new(
        held: Vec<Permission>,
        denies: Arc<Denies>,
        gatekeeper: Arc<dyn Gatekeeper>,
        upstreams: Upstreams,
    ) -> Arc<Self> {
        Arc::new(Self {
            held: held.into(),
            denies,
            gatekeeper,
            upstreams,
            turned_down: Default::default(),
            refusals: Mutex::default(),
        })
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
        relay::serve(listener, |client| self.clone().answer(client)).await
    }

    async fn answer(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        let mut first = [0];
        client.peek(&mut first).await?;
        if first == [socks::VERSION] { self.answer_socks(client).await } else { self.answer_http(client).await }
    }

    async fn answer_socks(&self, mut client: TcpStream) -> io::Result<()> {
        let Some(destination) = socks::request(&mut client).await? else { return Ok(()) };
        match self.connect(&destination, true).await {
            Ok((server, _)) => {
                socks::reply(&mut client, Reply::Connected).await?;
                relay::join(client, server).await
            }
            Err(error) if error.code == Code::Failed => socks::reply(&mut client, Reply::Unreachable).await,
            Err(_) => socks::reply(&mut client, Reply::NotAllowed).await,
        }
    }

    /// Joins `client`, which knows of no proxy, to `destination`.
    pub async fn forward(&self, client: TcpStream, destination: &Destination) -> io::Result<()> {
        let Ok((server, _)) = self.connect(destination, true).await else { return Ok(()) };
        relay::join(client, server).await
    }

    async fn answer_http(&self, mut client: TcpStream) -> io::Result<()> {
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
        // Where the end of a request is not known beforehand, the user's proxy must be asked for a tunnel.
        let (mut server, upstream) = match self.connect(&request.destination, request.body_length.is_none()).await {
            Ok(server) => server,
            Err(error) => {
                let status = if error.code == Code::Failed { "502 Bad Gateway" } else { "403 Forbidden" };
                return refuse(client, status, &error.message).await;
            }
        };
        match request.head {
            Some(head) => server.write_all(&head.written_for(upstream.as_ref())).await?,
            None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
        }
        if upstream.is_some() {
            return send_one_request(client, server, &request.rest, request.body_length.unwrap_or(0)).await;
        }
        server.write_all(&request.rest).await?;
        relay::join(client, server).await
    }

    fn note(&self, refusal: &ToolError) {
        let mut refusals = self.refusals.lock();
        if refusals.len() < MAX_REFUSALS && !refusals.contains(refusal) {
            refusals.push(refusal.clone());
        }
    }

    async fn authorize(&self, destination: &Destination) -> Result<(), ToolError> {
        self.denies.check_host(destination)?;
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

    /// A connection to `destination`, or to the user's proxy if that is also returned and must be sent the request.
    async fn connect(
        &self,
        destination: &Destination,
        is_tunnel: bool,
    ) -> Result<(TcpStream, Option<Upstream>), ToolError> {
        let failed = |cause: io::Error| ToolError::new(Code::Failed, format!("Cannot reach {destination}: {cause}."));
        let connect = async {
            self.authorize(destination).await?;
            let upstream = self.upstreams.choose(destination, is_tunnel).map_err(failed)?;
            match (self.addresses(destination).await?, upstream) {
                // Behind a proxy, names often have no address here.
                (_, Some(upstream)) if is_tunnel => {
                    Ok((in_time(upstream.tunnel(destination)).await.map_err(failed)?, None))
                }
                (_, Some(upstream)) => Ok((in_time(upstream.connect()).await.map_err(failed)?, Some(upstream))),
                (addresses, None) => Ok((dial(addresses.map_err(failed)?).await.map_err(failed)?, None)),
            }
        };
        connect.await.inspect_err(|error| self.note(error))
    }

    /// Those at which `destination` may be reached, or why it has none. It is refused if all that it has are closed.
    #[expect(clippy::disallowed_methods, reason = "this is where an authorised name is resolved")]
    async fn addresses(&self, destination: &Destination) -> Result<io::Result<Vec<SocketAddr>>, ToolError> {
        let found = match tokio::net::lookup_host((destination.host(), destination.port())).await {
            Ok(found) => found,
            Err(error) => return Ok(Err(error)),
        };
        let (mut open, mut refusal) = (Vec::new(), None);
        for address in found {
            self.denies.check_address(destination, address.ip())?;
            match destination.check_address(address.ip(), &self.held.lock()) {
                Ok(()) => open.push(address),
                Err(error) => refusal = Some(error),
            }
        }
        refusal.filter(|_| open.is_empty()).map_or(Ok(Ok(open)), Err)
    }
}

#[expect(clippy::disallowed_methods, reason = "this is where an authorised address is dialled")]
async fn dial(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut failure = io::ErrorKind::NotFound.into();
    for address in addresses {
        match in_time(TcpStream::connect(address)).await {
            Ok(server) => return Ok(server),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

async fn in_time(connecting: impl Future<Output = io::Result<TcpStream>>) -> io::Result<TcpStream> {
    tokio::time::timeout(CONNECT_LIMIT, connecting).await?
}

/// Passes on only the `length` bytes of a body that begins with `rest`. What followed could ask a proxy for another host.
async fn send_one_request(mut client: TcpStream, mut proxy: TcpStream, rest: &[u8], length: u64) -> io::Result<()> {
    let ((from_client, mut to_client), (mut from_proxy, mut to_proxy)) = (client.split(), proxy.split());
    let mut body = AsyncReadExt::chain(rest, from_client).take(length);
    tokio::try_join!(tokio::io::copy(&mut body, &mut to_proxy), tokio::io::copy(&mut from_proxy, &mut to_client))
        .map(drop)
}

async fn refuse(mut client: TcpStream, status: &str, why: &str) -> io::Result<()> {
    let body = format!("Remit's sandbox: {why}\n");
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    client.write_all((head + &body).as_bytes()).await
}

struct Request {
    destination: Destination,
    /// `None` for a tunnel.
    head: Option<Head>,
    /// `None` for a tunnel too, and for a body that comes in chunks.
    body_length: Option<u64>,
    /// What the client has sent after its head.
    rest: Vec<u8>,
}

/// The head of a plain request.
struct Head {
    method: String,
    authority: String,
    /// From the path to the end of the first line.
    path_and_version: String,
    headers: Vec<u8>,
}

impl Head {
    fn written_for(&self, upstream: Option<&Upstream>) -> Vec<u8> {
        let Self { method, authority, path_and_version, headers } = self;
        let (origin, login) = upstream.map_or((String::new(), ""), |it| (format!("http://{authority}"), &it.login));
        // The server is told to close, so that a client cannot reuse this connection for another host.
        let first = format!("{method} {origin}{path_and_version}\r\nHost: {authority}\r\n{login}Connection: close\r\n");
        [first.as_bytes(), headers, b"\r\n"].concat()
    }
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
            return Some(Self {
                destination: Destination::parse(target, 443)?,
                head: None,
                body_length: None,
                rest: rest.into(),
            });
        }
        let url = target.strip_prefix("http://")?;
        let (authority, path) = url.split_once('/').unwrap_or((url, ""));
        let mut headers = Vec::new();
        let replaced = ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];
        for header in head.headers.iter().filter(|header| !replaced.contains(&&*header.name.to_ascii_lowercase())) {
            headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        let named = |name| head.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        let body_length = match (named("transfer-encoding").next(), &named("content-length").collect::<Vec<_>>()[..]) {
            (None, []) => Some(0),
            (None, [length]) => Some(str::from_utf8(length.value).ok()?.parse().ok()?),
            _ => None,
        };
        let path_and_version = format!("/{path} HTTP/1.{}", head.version?);
        let head = Head { method: method.into(), authority: authority.into(), path_and_version, headers };
        Some(Self { destination: Destination::parse(authority, 80)?, head: Some(head), body_length, rest: rest.into() })
    }
}

//! The user's own proxy, through which commands' connections go on. Commands never learn its address or login.

use std::net::IpAddr;
use std::{fmt, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Destination;

const MAX_HEAD_BYTES: usize = 64 << 10;

/// What the usual variables say.
#[derive(Clone, Default)]
pub(crate) struct Upstreams {
    for_http: Option<String>,
    for_tunnels: Option<String>,
    exceptions: String,
}

/// It holds passwords.
impl fmt::Debug for Upstreams {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstreams").finish_non_exhaustive()
    }
}

/// An HTTP proxy.
pub(super) struct Upstream {
    place: Destination,
    /// The header line with its login, or nothing.
    pub login: String,
}

impl Upstreams {
    pub fn from_env(env: &dyn Fn(&str) -> Option<String>) -> Self {
        let either = |name: &str| env(name).or_else(|| env(&name.to_uppercase())).filter(|value| !value.is_empty());
        Self {
            for_http: either("http_proxy").or_else(|| either("all_proxy")),
            for_tunnels: either("https_proxy").or_else(|| either("all_proxy")),
            exceptions: either("no_proxy").unwrap_or_default(),
        }
    }

    /// The proxy to use for `destination`, if any. One that cannot be used is an error, and no reason to go around it.
    pub(super) fn choose(&self, destination: &Destination, is_tunnel: bool) -> io::Result<Option<Upstream>> {
        let is_excepted = self.exceptions.split([',', ' ']).any(|entry| is_exception(entry, destination));
        let url = if is_tunnel { &self.for_tunnels } else { &self.for_http };
        let unusable = || {
            io::Error::other("the user's proxy is not of the form http://HOST:PORT, the only one that commands can use")
        };
        let url = url.as_ref().filter(|_| !is_excepted && !destination.is_loopback());
        url.map(|url| Upstream::parse(url).ok_or_else(unusable)).transpose()
    }
}

/// An entry of `no_proxy` is `*`, a network, or a host with its subdomains and maybe a port.
fn is_exception(entry: &str, destination: &Destination) -> bool {
    if let Some((network, length)) = entry.split_once('/') {
        return is_in_network(destination.host(), network, length).unwrap_or(false);
    }
    let name = entry.trim_start_matches(['*', '.']);
    let named = Destination::new(name, destination.port()).or_else(|| Destination::parse(name, destination.port()));
    let covers = |named: Destination| {
        let above = destination.host().strip_suffix(named.host());
        named.port() == destination.port() && above.is_some_and(|above| above.is_empty() || above.ends_with('.'))
    };
    entry == "*" || named.is_some_and(covers)
}

fn is_in_network(address: &str, network: &str, length: &str) -> Option<bool> {
    let (difference, width) = match (address.parse().ok()?, network.parse().ok()?) {
        (IpAddr::V4(one), IpAddr::V4(other)) => (u128::from(one.to_bits() ^ other.to_bits()), 32u32),
        (IpAddr::V6(one), IpAddr::V6(other)) => (one.to_bits() ^ other.to_bits(), 128),
        _ => return None,
    };
    Some(difference.checked_shr(width.checked_sub(length.parse().ok()?)?).unwrap_or(0) == 0)
}

impl Upstream {
    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (login, authority) =
            rest.rsplit_once('@').map_or((None, rest), |(login, authority)| (Some(login), authority));
        let header = |login: &str| {
            let mut login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
            login.extend((!login.contains(&b':')).then_some(b':'));
            format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login))
        };
        let place =
            Destination::parse(authority.trim_end_matches('/'), 80).filter(|_| scheme.eq_ignore_ascii_case("http"))?;
        Some(Self { place, login: login.map(header).unwrap_or_default() })
    }

    #[expect(clippy::disallowed_methods, reason = "the proxy that the user's environment names")]
    pub async fn connect(&self) -> io::Result<TcpStream> {
        let connected = TcpStream::connect((self.place.host(), self.place.port())).await;
        connected.map_err(|error| io::Error::other(format!("the user's proxy does not answer ({error})")))
    }

    /// A connection that leads to `destination`.
    pub async fn tunnel(&self, destination: &Destination) -> io::Result<TcpStream> {
        let mut proxy = self.connect().await?;
        let request = format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n{}\r\n", self.login);
        proxy.write_all(request.as_bytes()).await?;
        // Byte by byte, because what follows the head is the server's.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD_BYTES {
            head.push(proxy.read_u8().await?);
        }
        match String::from_utf8_lossy(&head).split(' ').nth(1).and_then(|status| status.get(..3)?.parse::<u16>().ok()) {
            Some(200..300) => Ok(proxy),
            status => Err(io::Error::other(format!("the user's proxy refused, with status {}", status.unwrap_or(0)))),
        }
    }
}

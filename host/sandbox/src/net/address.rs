//! The address rules, as pure functions.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use remit_protocol::{Permission, ToolError};

/// Networks that are not the public internet: this host, private, shared, loopback, link-local, reserved for
/// protocols, documentation and benchmarks, multicast and unassigned. Last, Azure's host services.
const SPECIAL_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
    ([168, 63, 129, 16], 32),
];

/// Whether `address` is on the public internet. An IPv6 address that carries an IPv4 one is judged by that.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !SPECIAL_V4
            .iter()
            .any(|(network, length)| (address.to_bits() ^ u32::from_be_bytes(*network)) >> (32 - length) == 0),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => first & 0xe000 == 0x2000,
    }
}

/// A host and port that something wants to reach.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    host: String,
    port: u16,
}

impl Destination {
    /// `None` unless `host` is a DNS name or an IP address, which may be in brackets.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Some(Self { host: address.to_canonical().to_string(), port });
        }
        let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        (host.len() <= 253 && host.split('.').all(is_label)).then_some(Self { host, port })
    }

    /// From `HOST` or `HOST:PORT`.
    pub(crate) fn parse(authority: &str, default_port: u16) -> Option<Self> {
        match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, port)) => Self::new(host, port.parse().ok()?),
            None => Self::new(authority, default_port),
        }
    }

    /// Whether it is `localhost` or a loopback address.
    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// Its name in lower case, or its address.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// What reaching it needs: `net=HOST`.
    pub fn need(&self) -> Permission {
        Permission::Net(Some(self.host.clone()))
    }

    /// Whether one of `held` lets it be looked up: as `net=HOST`, or for this port alone as `net=HOST:PORT`.
    pub fn is_covered_by(&self, held: &[Permission]) -> bool {
        let needs = [self.need(), Permission::Net(Some(self.to_string()))];
        held.iter().any(|held| needs.iter().any(|need| held.covers(need)))
    }

    /// Whether it may be dialled at `address`, which its name resolved to. An address that is not public must itself
    /// be named in `held`: a wildcard, `net=any` or a name that resolves to it will not do, except `localhost`.
    pub fn check_address(&self, address: IpAddr, held: &[Permission]) -> Result<(), ToolError> {
        let literal = Self { host: address.to_canonical().to_string(), port: self.port };
        let is_named = |place: &Self| {
            held.iter().any(
                |held| matches!(held, Permission::Net(Some(name)) if *name == place.host || *name == place.to_string()),
            )
        };
        let is_localhost = self.host == "localhost" && address.to_canonical().is_loopback();
        if is_public(address) || is_named(&literal) || (is_localhost && is_named(self)) {
            return Ok(());
        }
        let (host, need) = (&self.host, literal.need());
        let message = format!("{host} is at the private or local address {address}. Reaching that needs `{need}`.");
        Err(ToolError::denied("private address", message))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

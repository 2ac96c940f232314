//! The server's side of SOCKS 5, as RFC 1928 has it: `CONNECT` only, with no login.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Destination;

/// The first byte of every message, and of no HTTP request.
pub(super) const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const NO_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;

#[derive(Clone, Copy)]
pub(super) enum Reply {
    Connected = 0,
    NotAllowed = 2,
    Unreachable = 4,
    UnknownCommand = 7,
    UnknownAddress = 8,
}

/// Where the client wants to go. `None` if it has been turned away.
pub(super) async fn request(client: &mut TcpStream) -> io::Result<Option<Destination>> {
    let [_version] = bytes(client).await?;
    let has_method = counted(client).await?.contains(&NO_LOGIN);
    client.write_all(&[VERSION, if has_method { NO_LOGIN } else { NO_METHOD }]).await?;
    if !has_method {
        return Ok(None);
    }
    let [_version, command, _reserved, kind] = bytes(client).await?;
    let host = match kind {
        1 => Ipv4Addr::from(bytes::<4>(client).await?).to_string(),
        3 => String::from_utf8_lossy(&counted(client).await?).into(),
        4 => Ipv6Addr::from(bytes::<16>(client).await?).to_string(),
        _ => return reply(client, Reply::UnknownAddress).await.map(|()| None),
    };
    match Destination::new(&host, client.read_u16().await?) {
        _ if command != CONNECT => reply(client, Reply::UnknownCommand).await.map(|()| None),
        None => reply(client, Reply::UnknownAddress).await.map(|()| None),
        destination => Ok(destination),
    }
}

/// The address that it gives as the proxy's own is all zeros.
pub(super) async fn reply(client: &mut TcpStream, reply: Reply) -> io::Result<()> {
    client.write_all(&[VERSION, reply as u8, 0, 1, 0, 0, 0, 0, 0, 0]).await
}

async fn bytes<const COUNT: usize>(client: &mut TcpStream) -> io::Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}

/// Bytes that follow their count.
async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}

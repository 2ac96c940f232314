//! Asking the kernel which TCP sockets listen on a port, as `sock_diag(7)` describes.

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
/// The size of `struct nlmsghdr`, and of that with a `struct inet_diag_req_v2`.
const HEADER: usize = 16;
const REQUEST: usize = HEADER + 56;
/// Where a `struct inet_diag_msg` has the socket's own port and its cookie.
const PORT: usize = HEADER + 4;
const COOKIE: usize = HEADER + 44;

/// Whether the kernel answers. It needs the module `tcp_diag`, which most load when they are first asked.
pub(crate) fn can_list() -> bool {
    on_port(1).is_ok()
}

/// The cookies of the sockets that listen on `port`, at any address.
pub(super) fn on_port(port: u16) -> Result<Vec<u64>> {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let kernel = rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?;
    let (mut cookies, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    for family in [libc::AF_INET, libc::AF_INET6] {
        rustix::net::send(&kernel, &request(family as u8, port), SendFlags::empty())?;
        let mut is_done = false;
        while !is_done {
            let (length, _) = rustix::net::recv(&kernel, &mut buffer[..], RecvFlags::empty())?;
            is_done = collect(&buffer[..length], port, &mut cookies)?;
        }
    }
    Ok(cookies)
}

fn request(family: u8, port: u16) -> Vec<u8> {
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let mut request = Vec::with_capacity(REQUEST);
    request.extend((REQUEST as u32).to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend(flags.to_ne_bytes());
    request.resize(HEADER, 0);
    request.extend([family, libc::IPPROTO_TCP as u8, 0, 0]);
    request.extend((1u32 << TCP_LISTEN).to_ne_bytes());
    request.extend(port.to_be_bytes());
    request.resize(REQUEST, 0);
    request
}

/// Returns whether `messages` end the list.
fn collect(mut messages: &[u8], port: u16, cookies: &mut Vec<u64>) -> Result<bool> {
    while !messages.is_empty() {
        if u16::from_ne_bytes(field(messages, 4)?) != SOCK_DIAG_BY_FAMILY {
            // Both the end and an error carry a code.
            return match i32::from_ne_bytes(field(messages, HEADER)?) {
                0 => Ok(true),
                _ => Err(Errno::OPNOTSUPP),
            };
        }
        if u16::from_be_bytes(field(messages, PORT)?) == port {
            let [low, high] = [field(messages, COOKIE)?, field(messages, COOKIE + 4)?].map(u32::from_ne_bytes);
            cookies.push(u64::from(high) << 32 | u64::from(low));
        }
        let length = (u32::from_ne_bytes(field(messages, 0)?) as usize).max(HEADER);
        messages = messages.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Ok(false)
}

fn field<const N: usize>(message: &[u8], at: usize) -> Result<[u8; N]> {
    message.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::PROTO)
}

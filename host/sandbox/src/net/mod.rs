//! Which addresses an agent may reach, and the proxy through which its commands do.

mod address;
pub(crate) mod proxy;
pub(crate) mod relay;
mod reserved;
mod socks;
mod upstream;

pub use address::{Destination, is_public};
pub use proxy::{Admission, Gatekeeper, Unasked};
pub use reserved::reserve_port;
pub(crate) use reserved::reserved_ports;
pub(crate) use upstream::Upstreams;

//! The [Model Context Protocol](https://modelcontextprotocol.io), both ways: [`serve`] offers a session's tools to any
//! MCP client, and [`Client`] gives a session the tools of MCP servers.

pub(crate) mod client;
mod framing;
mod progress;
mod server;

use base64::prelude::{BASE64_STANDARD, Engine};
use remit_protocol::Content;
use rmcp::model::Implementation;

pub use client::{Client, Login, LoginError, LoginOptions, ServerConfig, ServerConfigError, Transport};
pub(crate) use client::{PermittedServers, downloader};
pub use server::{ServeError, serve};

fn implementation() -> Implementation {
    Implementation::new("remit", env!("CARGO_PKG_VERSION")).with_title("Remit")
}

/// A picture from outside, in base64. One that a provider refuses must stay out of the conversation, or every later
/// request fails.
pub(crate) fn image(data: &str) -> Result<Content, String> {
    let checked = BASE64_STANDARD.decode(data).ok().and_then(|bytes| remit_tools::files::image(&bytes));
    checked.ok_or("The image is not a PNG, JPEG, GIF or WebP in base64.")?.map_err(|error| error.message)
}

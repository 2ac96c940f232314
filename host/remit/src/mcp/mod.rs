//! The [Model Context Protocol](https://modelcontextprotocol.io), both ways: [`serve`] offers a session's tools to any
//! MCP client, and [`Client`] gives a session the tools of MCP servers.

mod client;
mod progress;
mod server;

use remit_protocol::Content;
use rmcp::model::Implementation;

pub use client::{Client, ServerConfig, ServerConfigError, Transport};
pub use server::{ServeError, serve};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES: usize = 5 << 20;

fn implementation() -> Implementation {
    Implementation::new("remit", env!("CARGO_PKG_VERSION")).with_title("Remit")
}

/// A picture from outside. One that providers refuse must stay out of the conversation, or every later request fails.
pub(crate) fn image(media_type: String, data: String) -> Result<Content, String> {
    use base64::Engine;
    if !IMAGE_TYPES.contains(&media_type.as_str()) || data.len() > MAX_IMAGE_BYTES {
        return Err(format!(
            "a picture must be PNG, JPEG, GIF or WebP, and at most {} MB in base64",
            MAX_IMAGE_BYTES >> 20
        ));
    }
    match base64::engine::general_purpose::STANDARD.decode(&data) {
        Ok(bytes) if !bytes.is_empty() => Ok(Content::Image { media_type, data }),
        _ => Err("a picture's data must be base64".into()),
    }
}

//! From configuration to [`Provider`](remit_protocol::Provider)s. Nothing is loaded, fetched or connected until a
//! request is made.

mod address;
mod body;
mod catalog;
mod channel;
mod config;
mod credentials;
mod endpoint;
mod model;
mod offer;
mod presets;
mod retry;
mod scrub;
mod secret;
mod site;
mod window;

pub use config::{ModelConfig, PriceConfig, ProviderConfig};
pub use presets::{default_aliases, default_model, is_preset, key_variables, preset_model, secret_variables};

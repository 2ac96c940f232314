//! Remit's WASM component host. A [`Runtime`] turns configuration into model providers and tools, whose components it
//! loads on first use and runs with no files, environment or sockets, and with bounded memory, time and output.

mod adapter;
mod blocking;
mod components;
mod conformance;
mod error;
mod http;
mod permits;
mod provider;
mod runtime;
mod settings;
mod tool;
mod wasm;
mod wit;

pub use adapter::{Adapter, Auth, BUNDLED_ADAPTERS, Decoded, Description, Gateway, HttpRequest, KeyHeader, Suggestion};
pub use components::{Components, Installed};
pub use conformance::{Finding, Sample, samples};
pub use error::PluginError;
pub use permits::{Permits, PermittedProvider};
pub use provider::{
    ModelConfig, PriceConfig, ProviderConfig, default_aliases, default_model, is_preset, key_variables, preset_model,
    secret_variables,
};
pub use runtime::Runtime;
pub use secrecy::SecretString;
pub use tool::{Capability, Definition, Examined, Plugin, PluginConfig, PluginGrant};
pub use wasm::{Notify, Source};

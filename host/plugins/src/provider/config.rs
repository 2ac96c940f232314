//! One entry of `providers:` in `config.yaml`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use remit_protocol::{Price, ThinkingLevel};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::adapter::Auth;

/// A provider's settings. Times are in seconds, and paths are relative to the configuration's folder.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ProviderConfig {
    /// A bundled or installed adapter's name, or the path of a `.wasm`.
    pub adapter: Option<String>,
    /// The digest that the file at `adapter` must have.
    pub sha256: Option<String>,
    /// What the adapter's paths are appended to.
    pub base_url: Option<String>,
    /// The variable that holds the key.
    pub api_key_env: Option<String>,
    /// The file that holds the key.
    pub api_key_file: Option<PathBuf>,
    /// A shell command that prints the key. It runs once, and again when the key expires or is rejected.
    pub api_key_command: Option<String>,
    /// The header for the key, if not the adapter's.
    pub auth: Option<Auth>,
    /// Where there is no key, sign requests for Bedrock in this region with AWS credentials.
    pub aws_region: Option<String>,
    /// The profile of the AWS CLI whose credentials to sign with.
    pub aws_profile: Option<String>,
    /// A shell command that prints AWS credentials in the `credential_process` format.
    pub aws_credentials_command: Option<String>,
    /// Headers for every request. The adapter never sees them.
    pub headers: BTreeMap<String, String>,
    /// The proxy to use, in place of `HTTPS_PROXY` and its kin.
    pub proxy: Option<String>,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// How many times a failed request is sent again. By default, as many as fit in about five minutes.
    pub retries: Option<u32>,
    /// The longest wait before a retry, even if the server asks for more.
    pub max_retry_delay: Option<f64>,
    /// How long the server may send nothing. 300 by default.
    pub idle_timeout: Option<f64>,
    /// How long the adapter may work on one request. 30 by default.
    pub adapter_timeout: Option<f64>,
    /// Whose service it is: chooses rows of the model catalog, and can be matched by a model pin.
    pub vendor: Option<String>,
    /// A name for people.
    pub display_name: Option<String>,
    /// Handed to the adapter as they are.
    pub options: Map<String, Value>,
    /// What the catalog does not know, or has wrong.
    pub models: BTreeMap<String, ModelConfig>,
}

/// One model's settings. Each replaces the catalog's.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ModelConfig {
    /// The well-known model that this name stands for, as with a deployment's name or an ARN.
    pub like: Option<String>,
    /// How many tokens a request and its reply may hold.
    pub context_window: Option<u64>,
    /// The longest reply that it can give.
    pub max_output_tokens: Option<u64>,
    /// What it costs.
    pub price: Option<PriceConfig>,
    /// Whether it takes images. If not, it is sent a note in place of each.
    pub images: Option<bool>,
    /// The thinking levels that it accepts. The nearest is sent, or none if this is empty.
    pub thinking_levels: Option<Vec<ThinkingLevel>>,
    /// Options for the adapter, each replacing the provider's of the same name.
    pub options: Map<String, Value>,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct PriceConfig {
    /// For uncached input.
    pub input: f64,
    /// For output.
    pub output: f64,
    /// For input read from the cache; as `input` by default.
    pub cache_read: Option<f64>,
    /// For input written to the cache; as `input` by default.
    pub cache_write: Option<f64>,
}

impl PriceConfig {
    pub(super) fn is_valid(self) -> bool {
        let Price { input, cache_read, cache_write, output } = self.into();
        [input, cache_read, cache_write, output].iter().all(|price| price.is_finite() && *price >= 0.0)
    }
}

impl From<PriceConfig> for Price {
    fn from(PriceConfig { input, output, cache_read, cache_write }: PriceConfig) -> Self {
        Self { input, output, cache_read: cache_read.unwrap_or(input), cache_write: cache_write.unwrap_or(input) }
    }
}

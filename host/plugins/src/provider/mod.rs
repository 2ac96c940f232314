//! From configuration to [`Provider`]s. Nothing is loaded, fetched or connected until a request is made.

mod body;
mod catalog;
mod channel;
mod config;
mod credentials;
mod endpoint;
mod presets;
mod retry;
mod scrub;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use remit_protocol::{Provider, ProviderInfo};
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

pub use config::{ModelConfig, PriceConfig, ProviderConfig};
use credentials::{Credentials, Origin, Secret};
use endpoint::{Endpoint, Ready, Unready};
use presets::{PRESETS, Preset};
pub use presets::{default_aliases, default_model, key_variables};

use crate::http::{Proxies, Route};
use crate::{Description, PluginError, Runtime, Shelf, Source, adapter};

const RETRIES: u32 = 1;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(8);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

type Env<'a> = dyn Fn(&str) -> Option<String> + 'a;

/// A variable that is set to something.
fn variable(env: &Env, name: &str) -> Option<String> {
    env(name).filter(|value| !value.trim().is_empty())
}

impl Runtime {
    /// The providers in `configs`, and then the presets that it does not name. An entry named like a preset overlays
    /// it. One without its key is listed too, with no models, so that asking for it says what to set.
    pub fn providers(
        self: &Arc<Self>,
        configs: &BTreeMap<String, ProviderConfig>,
        config_dir: &Path,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Vec<Arc<dyn Provider>>, PluginError> {
        let site = Site {
            runtime: self,
            folder: config_dir,
            shelf: Shelf::new(config_dir),
            env,
            proxies: Proxies::from_env(env),
        };
        let configured = configs.iter().map(|(id, config)| site.provider(id, config.clone(), None));
        let presets = PRESETS.iter().filter(|preset| !configs.keys().any(|id| preset.is_named(id))).map(|preset| {
            // A stray variable of a provider that the user may never ask for must not stop the others.
            Ok(site.provider(preset.id, ProviderConfig::default(), None).unwrap_or_else(|error| {
                let info = ProviderInfo { id: preset.id.into(), ..ProviderInfo::default() };
                Arc::new(Unready { info, remedy: format!("cannot be used: {error}") })
            }))
        });
        configured.chain(presets).collect()
    }

    /// One provider, with `key` in place of any that `config` names. It reads no variable and knows no installed
    /// adapter, and its paths are relative to the current folder. An `id` that names a preset starts from that preset.
    pub fn provider(
        self: &Arc<Self>,
        id: &str,
        config: &ProviderConfig,
        key: Option<SecretString>,
    ) -> Result<Arc<dyn Provider>, PluginError> {
        let site = Site {
            runtime: self,
            folder: Path::new("."),
            shelf: Shelf::default(),
            env: &|_| None,
            proxies: Proxies::default(),
        };
        site.provider(id, config.clone(), key)
    }
}

/// What an entry is read against.
struct Site<'a> {
    runtime: &'a Arc<Runtime>,
    folder: &'a Path,
    shelf: Shelf,
    env: &'a Env<'a>,
    proxies: Proxies,
}

impl Site<'_> {
    fn provider(
        &self,
        id: &str,
        config: ProviderConfig,
        key: Option<SecretString>,
    ) -> Result<Arc<dyn Provider>, PluginError> {
        self.build(id, config, key).map_err(|problem| PluginError::config(format!("providers.{id}"), problem))
    }

    fn build(&self, id: &str, config: ProviderConfig, key: Option<SecretString>) -> Result<Arc<dyn Provider>, String> {
        if id.is_empty() || id.contains('/') {
            return Err("a provider's name cannot be empty or hold a slash".into());
        }
        let preset = PRESETS.iter().find(|preset| preset.is_named(id));
        let config = match preset {
            Some(preset) => preset.fill(config, self.env),
            None => config,
        };
        let info =
            ProviderInfo { id: id.into(), vendor: config.vendor.clone(), display_name: config.display_name.clone() };
        let unready = |remedy| Ok(Arc::new(Unready { info: info.clone(), remedy }) as _);
        let Some((credentials, key_remedy)) = self.credentials(&config, key)? else {
            let name = config.api_key_env.as_deref().map(|name| format!("set {name}"));
            let aws = config.aws_region.as_ref().map(|_| "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
            return unready(format!("has no key; {}", Vec::from_iter(name.into_iter().chain(aws)).join(", or ")));
        };
        let base_url = match (&config.base_url, preset) {
            (Some(text), _) => base_url(text)?,
            (None, Some(Preset { base_url_env: Some((name, _)), .. })) => {
                return unready(format!("has no address; set {name}"));
            }
            (None, _) => return Err("base-url is missing; give one such as http://127.0.0.1:8080/v1".into()),
        };
        if let Some((name, _)) =
            config.models.iter().find(|(_, model)| model.price.is_some_and(|price| !price.is_valid()))
        {
            return Err(format!("a price of {name} is negative or not a number"));
        }
        let (source, installed_as) = self.source(&config)?;
        let explicit = config.proxy.as_deref().map(Proxies::only);
        let route = explicit.as_ref().unwrap_or(&self.proxies).route(&base_url);
        let max_retry_delay = seconds("max-retry-delay", config.max_retry_delay, MAX_RETRY_DELAY)?;
        Ok(Arc::new(Ready(Arc::new(Endpoint {
            runtime: self.runtime.clone(),
            info,
            source,
            installed_as,
            adapter: Default::default(),
            adapter_timeout: seconds("adapter-timeout", config.adapter_timeout, adapter::TIME_LIMIT)?,
            base_url,
            route: Route { ca_file: config.ca_file.as_ref().map(|path| self.path(path)), ..route },
            headers: headers(&config.headers)?,
            auth: config.auth,
            credentials,
            key_remedy,
            retry: retry::Policy::new(config.retries.unwrap_or(RETRIES), max_retry_delay),
            idle_timeout: seconds("idle-timeout", config.idle_timeout, IDLE_TIMEOUT)?,
            options: config.options,
            models: config.models,
        }))))
    }

    fn source(&self, config: &ProviderConfig) -> Result<(Source, Option<Description>), String> {
        let missing = || format!("adapter is missing; use one such as {}", adapter::BUNDLED_ADAPTERS.join(", "));
        let name = config.adapter.as_deref().ok_or_else(missing)?;
        if name.ends_with(".wasm") {
            return Ok((Source::File { path: self.path(name.as_ref()), sha256: config.sha256.clone() }, None));
        }
        if config.sha256.is_some() {
            return Err("sha256 applies only to an adapter that is the path of a .wasm".into());
        }
        self.shelf.adapter(name).map_err(|error| error.to_string())
    }

    /// The credentials and what to check if they are rejected, or `None` if their variables are not set.
    fn credentials(
        &self,
        config: &ProviderConfig,
        key: Option<SecretString>,
    ) -> Result<Option<(Credentials, String)>, String> {
        let named = [config.api_key_env.is_some(), config.api_key_file.is_some(), config.api_key_command.is_some()];
        if named.into_iter().filter(|is_named| *is_named).count() > 1 {
            return Err("give only one of api-key-env, api-key-file and api-key-command".into());
        }
        let folder = self.folder.to_owned();
        let from_env = config.api_key_env.as_deref().and_then(|name| Some((name, variable(self.env, name)?)));
        let (credentials, setting) = if let Some(key) = key {
            (Credentials::fixed(Secret::key(key.expose_secret())?), "the key")
        } else if let Some((name, key)) = from_env {
            (Credentials::fixed(Secret::key(&key).map_err(|why| format!("{name}: {why}"))?), name)
        } else if let Some(path) = &config.api_key_file {
            (Credentials::fetched(Origin::File(self.path(path))), "api-key-file")
        } else if let Some(command) = config.api_key_command.clone() {
            (Credentials::fetched(Origin::Command { command, folder }), "api-key-command")
        } else if let Some(command) = config.aws_credentials_command.clone() {
            let region = config.aws_region.clone().ok_or("aws-credentials-command needs aws-region")?;
            (Credentials::fetched(Origin::AwsCommand { command, folder, region }), "aws-credentials-command")
        } else if let Some(region) = &config.aws_region {
            let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
            let Some(secret) = Secret::aws(region, names.map(|name| variable(self.env, name))) else { return Ok(None) };
            (Credentials::fixed(secret), "the AWS credentials and region")
        } else if config.api_key_env.is_some() {
            return Ok(None);
        } else {
            (Credentials::fixed(Secret::None), "whether it needs api-key-env")
        };
        Ok(Some((credentials, format!(" (check {setting})"))))
    }

    fn path(&self, path: &Path) -> std::path::PathBuf {
        match (path.strip_prefix("~"), variable(self.env, "HOME")) {
            (Ok(rest), Some(home)) => Path::new(&home).join(rest),
            _ => self.folder.join(path),
        }
    }
}

fn base_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("base-url cannot hold a user or password; use api-key-env or headers".into())
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(format!("base-url `{text}` is not an http:// or https:// URL")),
    }
}

fn headers(headers: &BTreeMap<String, String>) -> Result<HeaderMap, String> {
    let parse = |(name, value): (&String, &String)| {
        name.parse().ok().zip(value.parse().ok()).ok_or_else(|| format!("the header `{name}` is not valid"))
    };
    headers.iter().map(parse).collect()
}

pub(crate) fn seconds(setting: &str, value: Option<f64>, default: Duration) -> Result<Duration, String> {
    const DAY: f64 = 86_400.0;
    match value {
        None => Ok(default),
        Some(value @ 0.0..=DAY) => Ok(Duration::from_secs_f64(value)),
        Some(_) => Err(format!("{setting} must be from 0 to {DAY} seconds")),
    }
}

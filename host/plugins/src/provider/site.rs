//! Reads entries of the configuration against the user's folder and environment.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use remit_protocol::{Provider, ProviderInfo};
use secrecy::{ExposeSecret, SecretString};

use super::config::ProviderConfig;
use super::credentials::{Command, Credentials, Origin};
use super::endpoint::Endpoint;
use super::offer::{Ready, Unready};
use super::presets::{self, Filled, Login, Preset};
use super::secret::Secret;
use super::{address, retry};
use crate::adapter::{self, Auth, Description};
use crate::components::Components;
use crate::error::PluginError;
use crate::http::Proxies;
use crate::runtime::Runtime;
use crate::settings::{Env, seconds, variable};
use crate::wasm::Source;

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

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
            components: Components::new(config_dir),
            env,
            proxies: Proxies::from_env(env),
        };
        let configured = configs.iter().map(|(id, config)| site.provider(id, presets::named(id), config.clone(), None));
        let presets = presets::all().filter(|preset| !configs.keys().any(|id| preset.is_named(id))).map(|preset| {
            // A stray variable of a provider that the user may never ask for must not stop the others.
            let id = preset.id;
            Ok(site.provider(id, Some(preset), ProviderConfig::default(), None).unwrap_or_else(|error| {
                let info = ProviderInfo { id: id.into(), ..ProviderInfo::default() };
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
            components: Components::default(),
            env: &|_| None,
            proxies: Proxies::default(),
        };
        site.provider(id, presets::named(id), config.clone(), key)
    }
}

/// What an entry is read against.
struct Site<'a> {
    runtime: &'a Arc<Runtime>,
    folder: &'a Path,
    components: Components,
    env: &'a Env<'a>,
    proxies: Proxies,
}

/// Where a provider's key comes from.
struct Access {
    credentials: Credentials,
    /// What to do if it is rejected.
    remedy: String,
    is_login: bool,
}

impl Access {
    fn by_setting(setting: &str, credentials: Credentials) -> Self {
        Self { credentials, remedy: format!("check {setting}"), is_login: false }
    }

    fn by_login(sign_in_command: &str, origin: Origin) -> Self {
        let remedy = format!("to sign in, run `{sign_in_command}`");
        Self { credentials: Credentials::fetched(origin), remedy, is_login: true }
    }
}

impl Site<'_> {
    fn provider(
        &self,
        id: &str,
        preset: Option<Preset>,
        config: ProviderConfig,
        key: Option<SecretString>,
    ) -> Result<Arc<dyn Provider>, PluginError> {
        let filled = match preset {
            Some(preset) => preset.fill(config, self.env),
            None => Ok(Filled { config, ..Filled::default() }),
        };
        let built = filled.and_then(|filled| self.build(id, filled, key));
        built.map_err(|problem| PluginError::config(format!("providers.{id}"), problem))
    }

    fn build(&self, id: &str, filled: Filled, key: Option<SecretString>) -> Result<Arc<dyn Provider>, String> {
        if id.is_empty() || id.contains('/') {
            return Err("a provider's name cannot be empty or hold a slash".into());
        }
        let Filled { config, login, has_usual_address, address_variable } = filled;
        let info =
            ProviderInfo { id: id.into(), vendor: config.vendor.clone(), display_name: config.display_name.clone() };
        let permits = &self.runtime.loader.permits;
        let is_moved_preset = presets::is_preset(id) && !has_usual_address;
        let address = config.base_url.as_deref().and_then(|text| address::parse(text).ok());
        if let Err(remedy) = permits.check_provider(id, address.as_ref(), is_moved_preset) {
            return Ok(Arc::new(Unready { info, remedy }));
        }
        let Some(access) = self.access(&config, login, key)? else {
            return Ok(Arc::new(Unready { info, remedy: missing_key(&config) }));
        };
        if config.base_url.is_none() && config.api_key_command.is_none() {
            let name = address_variable.ok_or("base-url is missing; give one such as http://127.0.0.1:8080/v1")?;
            return Ok(Arc::new(Unready { info, remedy: format!("has no address; set {name}") }));
        }
        if let Some((name, _)) =
            config.models.iter().find(|(_, model)| model.price.is_some_and(|price| !price.is_valid()))
        {
            return Err(format!("a price of {name} is negative or not a number"));
        }
        let (source, installed_as) = self.source(&config)?;
        let base_url = config.base_url.as_deref().map(address::parse).transpose()?;
        // The usual port of a preset, such as 8080, stays free for commands until the preset is used.
        base_url.iter().filter(|_| !has_usual_address).for_each(crate::http::reserve);
        Ok(Arc::new(Ready(Arc::new(Endpoint {
            runtime: self.runtime.clone(),
            info,
            source,
            installed_as,
            adapter: Default::default(),
            adapter_timeout: seconds("adapter-timeout", config.adapter_timeout)?.unwrap_or(adapter::TIME_LIMIT),
            base_url,
            // Otherwise an address that comes with the key would replace the one that was permitted.
            has_usual_address: has_usual_address && permits.providers.is_none(),
            proxies: config.proxy.as_deref().map_or_else(|| self.proxies.clone(), Proxies::only),
            ca_file: config.ca_file.as_ref().map(|path| self.path(path)),
            headers: headers(&config.headers)?,
            auth: if access.is_login { Some(Auth::Bearer) } else { config.auth },
            credentials: access.credentials,
            uses_cloud_login: access.is_login,
            key_remedy: access.remedy,
            retry: retry::Policy::new(config.retries, seconds("max-retry-delay", config.max_retry_delay)?),
            idle_timeout: seconds("idle-timeout", config.idle_timeout)?.unwrap_or(IDLE_TIMEOUT),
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
        self.components.adapter(name).map_err(|error| error.to_string())
    }

    /// `None` if the variables that should hold the key are not set.
    fn access(
        &self,
        config: &ProviderConfig,
        login: Option<Login>,
        key: Option<SecretString>,
    ) -> Result<Option<Access>, String> {
        let named = [config.api_key_env.is_some(), config.api_key_file.is_some(), config.api_key_command.is_some()];
        if named.into_iter().filter(|is_named| *is_named).count() > 1 {
            return Err("give only one of api-key-env, api-key-file and api-key-command".into());
        }
        let command =
            |name: &str, line: &str| Command { line: line.into(), folder: self.folder.into(), name: name.into() };
        let from_env = config.api_key_env.as_deref().and_then(|name| Some((name, variable(self.env, name)?)));
        let access = if let Some(key) = key {
            Access::by_setting("the key", Credentials::fixed(Secret::key(key.expose_secret())?))
        } else if let Some((name, key)) = from_env {
            Access::by_setting(name, Credentials::fixed(Secret::key(&key).map_err(|why| format!("{name}: {why}"))?))
        } else if let Some(path) = &config.api_key_file {
            Access::by_setting("api-key-file", Credentials::fetched(Origin::File(self.path(path))))
        } else if let Some(line) = &config.api_key_command {
            let setting = "api-key-command";
            Access::by_setting(setting, Credentials::fetched(Origin::Command(command(setting, line))))
        } else if let Some(Login { token_command, sign_in_command }) = login {
            Access::by_login(sign_in_command, Origin::Command(command(&format!("`{token_command}`"), token_command)))
        } else if let Some(line) = &config.aws_credentials_command {
            let setting = "aws-credentials-command";
            let region = config.aws_region.clone().ok_or("aws-credentials-command needs aws-region")?;
            Access::by_setting(
                setting,
                Credentials::fetched(Origin::AwsCommand { command: command(setting, line), region }),
            )
        } else if let Some(profile) = config.aws_profile.clone() {
            let sign_in_command = format!("aws sso login --profile {profile}");
            let origin = Origin::AwsProfile { profile, region: config.aws_region.clone(), folder: self.folder.into() };
            Access::by_login(&sign_in_command, origin)
        } else if let Some(region) = &config.aws_region {
            let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
            let Some(secret) = Secret::aws(region, names.map(|name| variable(self.env, name))) else { return Ok(None) };
            Access::by_setting("the AWS credentials and region", Credentials::fixed(secret))
        } else if config.api_key_env.is_some() {
            return Ok(None);
        } else {
            Access::by_setting("whether it needs api-key-env", Credentials::fixed(Secret::None))
        };
        Ok(Some(access))
    }

    fn path(&self, path: &Path) -> std::path::PathBuf {
        match (path.strip_prefix("~"), variable(self.env, "HOME")) {
            (Ok(rest), Some(home)) => Path::new(&home).join(rest),
            _ => self.folder.join(path),
        }
    }
}

fn missing_key(config: &ProviderConfig) -> String {
    let aws = config.aws_region.as_ref().map(|_| "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    let variables: Vec<&str> = config.api_key_env.as_deref().into_iter().chain(aws).collect();
    format!("has no key; set {}", variables.join(", or "))
}

fn headers(headers: &BTreeMap<String, String>) -> Result<HeaderMap, String> {
    let parse = |(name, value): (&String, &String)| {
        name.parse().ok().zip(value.parse().ok()).ok_or_else(|| format!("the header `{name}` is not valid"))
    };
    headers.iter().map(parse).collect()
}

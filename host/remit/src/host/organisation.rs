//! `/etc/remit/policy.yaml`: an organisation's ceiling, which no flag, config or answer lifts.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remit_agent::catalog::{is_absent, read_ambient_text};
use remit_plugins::{Permits, PermittedProvider, ProviderConfig, Runtime};
use remit_protocol::Permission;
use remit_sandbox::shell::Tier;
use remit_sandbox::workspace::{Deny, HostList, Policy};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};

use super::config::parse_yaml;
use super::hooks::{self, HookSettings};
use super::narrowing::{ShellLimits, dollars};
use super::{Config, ConfigError};

/// Nothing in the environment and no flag can move it.
pub(super) const FILE: &str = "/etc/remit/policy.yaml";

/// What an organisation has laid down.
#[derive(Clone)]
pub struct Organisation {
    /// Where it is written.
    pub file: PathBuf,
    written: Written,
    pub(super) permits: Permits,
    pub(super) hooks: Vec<HookSettings>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
struct Written {
    deny: Vec<Permission>,
    secrets: Vec<String>,
    shell: ShellLimits,
    #[serde(deserialize_with = "dollars")]
    max_cost: Option<f64>,
    hooks: serde_json::Value,
    providers: Listed<ProviderConfig>,
    hosts: Listed<()>,
    plugins: Listed<Digest>,
    #[cfg(feature = "mcp")]
    mcp_servers: Listed<crate::mcp::ServerConfig>,
    #[cfg(not(feature = "mcp"))]
    #[serde(rename = "mcp-servers")]
    _mcp_servers: serde::de::IgnoredAny,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a plugin needs its digest, as `sha256: DIGEST`")]
enum Digest {
    Bare(String),
    Keyed { sha256: String },
}

impl Organisation {
    /// `None` only if there is surely no such file.
    #[expect(clippy::disallowed_methods, reason = "the machine's own policy")]
    pub(super) fn load(file: &Path) -> Result<Option<Self>, ConfigError> {
        // A link that leads nowhere was meant to be a policy.
        let is_link = |path: &Path| path.is_symlink() && !path.exists();
        let read = match read_ambient_text(file) {
            Err(error) if is_absent(&error) && !file.ancestors().any(is_link) => return Ok(None),
            read => read.map_err(|error| error.to_string()),
        };
        read.and_then(|text| Self::parse(file, &text)).map(Some).map_err(|cause| ConfigError::File {
            file: file.into(),
            message: format!("{cause}. Remit does not run without this policy; ask whoever manages this machine"),
        })
    }

    fn parse(file: &Path, text: &str) -> Result<Self, String> {
        let mut written: Written = parse_yaml(text)?;
        let (hooks, problems) = hooks::read(&written.hooks, file);
        if let Some(problem) = problems.first() {
            return Err(problem.to_string());
        }
        if let Some(pattern) = written.secrets.iter().find(|pattern| pattern.starts_with('!')) {
            return Err(format!("`{pattern}` in `secrets` would widen what can be read"));
        }
        if let Some(host) = written.hosts.names().into_iter().flatten().find(|host| host.contains(['/', '=', ' '])) {
            return Err(format!("`{host}` in `hosts` is not a host, HOST:PORT or *.DOMAIN"));
        }
        // Otherwise `shell: {unconfined: true}` in a user's config would lift these for commands.
        if !written.deny.is_empty() || !written.secrets.is_empty() || written.hosts.0.is_some() {
            written.shell.min_tier.get_or_insert(Tier::Reduced);
        }
        // That permission shows commands the secret files.
        written.deny.extend((!written.secrets.is_empty()).then_some(Permission::Workspace));
        let providers = written.providers.0.as_ref().map(|listed| listed.iter().map(provider).collect()).transpose()?;
        let components = written.plugins.0.as_ref().map(|listed| listed.iter().map(component).collect()).transpose()?;
        let permits = Permits { source: file.display().to_string(), providers, components };
        Ok(Self { file: file.into(), written, permits, hooks })
    }

    /// The most that a session may spend, in dollars.
    pub fn max_cost(&self) -> Option<f64> {
        self.written.max_cost
    }

    /// The weakest tier in which commands may run.
    pub fn min_tier(&self) -> Option<Tier> {
        self.written.shell.min_tier
    }

    /// What it adds to the list of secret files.
    pub fn secrets(&self) -> &[String] {
        &self.written.secrets
    }

    /// Each key that lists what is permitted, with the names that it lists.
    pub fn lists(&self) -> Vec<(&'static str, Vec<String>)> {
        let lists = [
            ("providers", self.written.providers.names()),
            ("hosts", self.written.hosts.names()),
            ("plugins", self.permits.components.clone()),
            #[cfg(feature = "mcp")]
            ("mcp-servers", self.written.mcp_servers.names()),
        ];
        lists.into_iter().filter_map(|(key, names)| Some((key, names?))).collect()
    }

    #[cfg(feature = "mcp")]
    pub(super) fn servers(&self) -> Option<crate::mcp::PermittedServers> {
        let servers = self.written.mcp_servers.0.clone()?;
        Some(crate::mcp::PermittedServers { source: self.permits.source.clone(), servers })
    }

    /// `policy` with its denies. The last pattern of secrets decides, so no `!PATTERN` of the user's cancels these.
    pub(super) fn add_to(&self, mut policy: Policy) -> Policy {
        let source = &self.permits.source;
        let hosts = self.written.hosts.names().filter(|hosts| !hosts.iter().any(|host| host == "any"));
        policy.host_lists.extend(hosts.map(|hosts| HostList { hosts, source: source.clone() }));
        policy.denies.extend(self.written.deny.iter().map(|denied| Deny::new(denied.clone(), source)));
        policy.secrets.extend(self.written.secrets.iter().cloned());
        policy.read_only.push(self.file.clone());
        policy
    }

    /// Holds the user's settings to it.
    pub(super) fn bind(&self, config: &mut Config) {
        self.written.shell.narrow(&mut config.shell);
        if self.max_cost().is_some() {
            config.providers.iter_mut().for_each(|(id, provider)| forget_known_prices(id, provider));
        }
        for (id, laid_down) in self.written.providers.0.iter().flatten() {
            let Some(laid_down) = laid_down else { continue };
            match config.providers.iter_mut().find(|(own, _)| own.eq_ignore_ascii_case(id)) {
                Some((_, own)) => own.models.extend(laid_down.models.clone()),
                None if laid_down.adapter.is_some() || remit_plugins::is_preset(id) => {
                    config.providers.insert(id.clone(), laid_down.clone());
                }
                None => {}
            }
        }
    }
}

/// A price of zero would lift the cost limit, so the user's prices count only for models that have no other.
fn forget_known_prices(id: &str, provider: &mut ProviderConfig) {
    let plain = ProviderConfig {
        adapter: provider.adapter.clone(),
        base_url: provider.base_url.clone(),
        vendor: provider.vendor.clone().filter(|_| !remit_plugins::is_preset(id)),
        ..ProviderConfig::default()
    };
    let unused_key = "unused".into();
    let Ok(known): Result<Arc<_>, _> = Runtime::new(None).provider(id, &plain, Some(unused_key)) else { return };
    for (name, model) in &mut provider.models {
        if known.model(name).is_ok_and(|known| known.info().price.is_some()) {
            (model.price, model.like) = (None, None);
            provider.vendor.clone_from(&plain.vendor);
        }
    }
}

fn provider((name, settings): (&String, &Option<ProviderConfig>)) -> Result<PermittedProvider, String> {
    let url = |text: &str| text.parse().map_err(|_| format!("`{text}` in `providers` is not a URL"));
    if name.contains("://") {
        return Ok(PermittedProvider { name: None, base_url: Some(url(name)?) });
    }
    let base_url = settings.as_ref().and_then(|settings| settings.base_url.as_deref()).map(url).transpose()?;
    Ok(PermittedProvider { name: Some(name.clone()), base_url })
}

fn component((name, digest): (&String, &Option<Digest>)) -> Result<String, String> {
    let written = match digest {
        Some(Digest::Bare(sha256) | Digest::Keyed { sha256 }) => sha256,
        None => name,
    };
    let plain = written.trim_start_matches("sha256:");
    if plain == "web-fetch" || (plain.len() == 64 && plain.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        return Ok(plain.into());
    }
    Err(format!("`{written}` in `plugins` is neither a SHA-256 digest nor `web-fetch`"))
}

/// A list of names, or a map from names to settings as the config has it. `None` only if the key is missing: one that
/// is there and empty permits nothing.
#[derive(Clone)]
struct Listed<T>(Option<BTreeMap<String, Option<T>>>);

impl<T> Listed<T> {
    fn names(&self) -> Option<Vec<String>> {
        Some(self.0.as_ref()?.keys().cloned().collect())
    }
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Listed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Entries(PhantomData)).map(|entries| Self(Some(entries)))
    }
}

struct Entries<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
    type Value = BTreeMap<String, Option<T>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(BTreeMap::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut names: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| names.next_element().transpose()).map(|name| Ok((name?, None))).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}

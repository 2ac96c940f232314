//! A configured provider: all that the agents on it share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use remit_protocol::{ErrorKind, ProviderError, ProviderInfo};
use reqwest::{Client, Url};
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use super::config::ModelConfig;
use super::credentials::{Credentials, Lease};
use super::retry::Policy;
use crate::adapter::{Adapter, Auth, CREDENTIAL_WORDS, Description};
use crate::error::PluginError;
use crate::http::{Proxies, Route};
use crate::runtime::Runtime;
use crate::wasm::{Guest, Notify, Source};

pub struct Endpoint {
    pub runtime: Arc<Runtime>,
    pub info: ProviderInfo,
    pub source: Source,
    /// What the user was shown, if the adapter was installed.
    pub installed_as: Option<Description>,
    pub adapter: OnceCell<Adapter>,
    pub adapter_timeout: Duration,
    pub base_url: Option<Url>,
    /// Whether `base_url` gives way to one that comes with the key.
    pub has_usual_address: bool,
    pub proxies: Proxies,
    pub ca_file: Option<PathBuf>,
    pub headers: HeaderMap,
    pub auth: Option<Auth>,
    pub credentials: Credentials,
    /// Many people are signed in to a cloud for other work, so a bare model name never leads to such a provider.
    pub uses_cloud_login: bool,
    /// What to do when the credentials are rejected.
    pub key_remedy: String,
    pub retry: Policy,
    pub idle_timeout: Duration,
    pub options: Map<String, Value>,
    pub models: BTreeMap<String, ModelConfig>,
}

impl Endpoint {
    /// The agent that loads the adapter gets the instance that described it in `idle`.
    pub async fn adapter(&self, idle: &mut Option<Guest>, notify: &mut Notify<'_>) -> Result<&Adapter, PluginError> {
        let start = async {
            let (adapter, guest) = Adapter::start(&self.runtime, &self.source, self.adapter_timeout, notify).await?;
            self.installed_as.iter().try_for_each(|installed| adapter.confirm(installed))?;
            *idle = Some(guest);
            Ok(adapter)
        };
        self.adapter.get_or_try_init(|| Box::pin(start)).await
    }

    pub async fn client(&self, url: &Url) -> Result<Client, String> {
        crate::http::reserve(url);
        self.runtime.clients.get(&Route { ca_file: self.ca_file.clone(), ..self.proxies.route(url) }).await
    }

    /// Leaves a TLS connection in the client's pool. That takes a request, which holds no key and none of the user's
    /// headers. If it fails, the real one will say why.
    pub async fn connect(&self) -> Option<()> {
        let url = self.base_url.as_ref().filter(|url| url.scheme() == "https")?;
        let request = self.client(url).await.ok()?.request(http::Method::OPTIONS, url.origin().ascii_serialization());
        let mut response = request.send().await.ok()?;
        while response.chunk().await.ok()?.is_some() {}
        Some(())
    }

    /// Where to send a request with `lease`.
    pub fn address<'a>(&'a self, lease: &'a Lease) -> Result<&'a Url, String> {
        let (configured, leased) = (self.base_url.as_ref(), lease.base_url.as_ref());
        let chosen = if self.has_usual_address { leased.or(configured) } else { configured.or(leased) };
        chosen.ok_or("base-url is missing, and api-key-command printed none".into())
    }

    /// The adapter's headers and the user's. The user's replace the adapter's, except that lists of betas are joined:
    /// the body may depend on the adapter's.
    pub fn with_user_headers(&self, adapters: &HeaderMap) -> HeaderMap {
        let mut headers = adapters.clone();
        for (name, users) in &self.headers {
            let betas = adapters.get(name).filter(|_| name.as_str().ends_with("-beta"));
            let joined =
                betas.and_then(|own| HeaderValue::from_bytes(&[own.as_bytes(), users.as_bytes()].join(&b',')).ok());
            headers.insert(name, joined.unwrap_or_else(|| users.clone()));
        }
        headers
    }

    /// The values of the user's headers that are named like credentials, without a scheme such as `Bearer`.
    pub fn secret_headers(&self) -> impl Iterator<Item = &str> {
        let is_secret = |name: &str| CREDENTIAL_WORDS.iter().chain(&["cookie"]).any(|word| name.contains(word));
        let secrets = self.headers.iter().filter(move |(name, _)| is_secret(name.as_str()));
        secrets.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next())
    }

    /// Names the provider, and the remedy where there is a general one.
    pub fn explain(&self, error: ProviderError) -> ProviderError {
        let remedy = match (error.kind, error.retry_after) {
            (ErrorKind::Auth, _) => format!(" ({})", self.key_remedy),
            (_, Some(delay)) => format!(" (it asks for a wait of {} s)", delay.as_secs_f64().ceil()),
            _ => String::new(),
        };
        ProviderError { message: format!("{}: {}{remedy}", self.info.id, error.message), ..error }
    }
}

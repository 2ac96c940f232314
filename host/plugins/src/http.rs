//! HTTP clients, shared by all who take the same route.

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Url, redirect};
use tokio::sync::OnceCell;

use crate::blocking::blocking;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// How connections are made.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    /// Loading the trusted roots is slow, so it is done only if the server or the proxy needs them.
    pub tls: bool,
    pub proxy: Option<String>,
    pub no_proxy: Option<String>,
    pub ca_file: Option<PathBuf>,
}

/// The proxy variables that curl and most other programs obey.
#[derive(Clone, Default)]
pub(crate) struct Proxies {
    https: Option<String>,
    http: Option<String>,
    except: Option<String>,
}

impl Proxies {
    pub fn from_env(env: &dyn Fn(&str) -> Option<String>) -> Self {
        let first = |names: &[&str]| names.iter().find_map(|name| env(name).filter(|value| !value.is_empty()));
        let all = first(&["all_proxy", "ALL_PROXY"]);
        Self {
            https: first(&["https_proxy", "HTTPS_PROXY"]).or(all.clone()),
            http: first(&["http_proxy", "HTTP_PROXY"]).or(all),
            except: first(&["no_proxy", "NO_PROXY"]),
        }
        .reserved()
    }

    /// One proxy for everything.
    pub fn only(proxy: &str) -> Self {
        Self { https: Some(proxy.into()), http: Some(proxy.into()), except: None }.reserved()
    }

    fn reserved(self) -> Self {
        for proxy in self.https.iter().chain(&self.http) {
            let with_scheme = if proxy.contains("://") { proxy.clone() } else { format!("http://{proxy}") };
            Url::parse(&with_scheme).iter().for_each(reserve);
        }
        self
    }

    /// The way to `url`. Plain HTTP to this machine never takes a proxy.
    pub fn route(&self, url: &Url) -> Route {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        let is_https = url.scheme() == "https";
        let proxy = if is_https { self.https.clone() } else { self.http.clone().filter(|_| !is_local) };
        let tls = is_https || proxy.as_ref().is_some_and(|proxy| proxy.starts_with("https:"));
        Route { tls, no_proxy: proxy.as_ref().and(self.except.clone()), proxy, ca_file: None }
    }
}

impl Route {
    /// A client that follows no redirect and reads no variable. Blocks while it reads certificates.
    #[expect(clippy::disallowed_methods, reason = "the file is named by the user's configuration")]
    pub fn builder(&self) -> Result<ClientBuilder, String> {
        // An error means only that the embedder has already chosen its own cryptography.
        #[allow(deprecated, reason = "the post-quantum alternative, aws-lc, is a far larger C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("remit/", env!("CARGO_PKG_VERSION")));
        if let Some(proxy) = &self.proxy {
            // The address may hold a password, so it is not quoted.
            let proxy = Proxy::all(proxy).map_err(|_| "the proxy's address is not a valid URL")?;
            builder = builder.proxy(proxy.no_proxy(self.no_proxy.as_deref().and_then(NoProxy::from_string)));
        }
        Ok(match &self.ca_file {
            _ if !self.tls => builder.tls_certs_only([]),
            None => builder,
            Some(path) => {
                let pem = std::fs::read(path).map_err(|error| format!("ca-file {}: {error}", path.display()))?;
                let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
                builder.tls_certs_merge(roots.ok_or(format!("ca-file {} holds no PEM certificate", path.display()))?)
            }
        })
    }
}

#[derive(Default)]
pub(crate) struct Clients(Mutex<HashMap<Route, Arc<OnceCell<Client>>>>);

impl Clients {
    pub async fn get(&self, route: &Route) -> Result<Client, String> {
        let cell = self.0.lock().entry(route.clone()).or_default().clone();
        let build = async || {
            let owned = route.clone();
            let build = move || owned.builder()?.build().map_err(describe);
            if route.tls { blocking(build).await } else { build() }
        };
        cell.get_or_try_init(build).await.cloned()
    }
}

/// Keeps commands from taking the place of the server at `url`.
pub(crate) fn reserve(url: &Url) {
    /// The one scheme of a proxy whose usual port `Url` does not know.
    const SOCKS_PORT: u16 = 1080;
    remit_sandbox::net::reserve_port(
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or(SOCKS_PORT),
    );
}

/// An error with its causes, which is where reqwest keeps what went wrong, and without its URL.
pub(crate) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let mut causes: Vec<String> = causes.map(ToString::to_string).collect();
    causes.dedup();
    if causes.is_empty() { error.to_string() } else { causes.join(": ") }
}

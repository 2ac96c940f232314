//! What sessions share: the engine, compiled components and connection pools.

use std::path::PathBuf;
use std::sync::Arc;

use reqwest::{Client, Url};

use crate::error::PluginError;
use crate::http::{Clients, Proxies};
use crate::permits::Permits;
use crate::wasm::Loader;

/// The host of every plugin in a process. Share one between sessions, and they share compiled code and connections.
pub struct Runtime {
    pub(crate) loader: Arc<Loader>,
    pub(crate) clients: Clients,
    pub(crate) cache_dir: Option<PathBuf>,
}

impl Runtime {
    /// A runtime that has done no work yet. It keeps compiled code in `cache_dir`, which nothing untrusted may be able
    /// to write. Without one that is writable, each process compiles what it uses.
    pub fn new(cache_dir: Option<PathBuf>) -> Arc<Self> {
        Self::limited_to(Permits::default(), cache_dir)
    }

    /// Like [`Self::new`], refusing each provider and component that `permits` leaves out.
    pub fn limited_to(permits: Permits, cache_dir: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { loader: Loader::new(cache_dir.clone(), permits), clients: Clients::default(), cache_dir })
    }

    /// A pooled client for `url` that follows no redirect, takes the proxy that `env` names, and has loaded trusted
    /// roots only if it needs them.
    pub async fn http_client(
        &self,
        url: &Url,
        env: &(dyn Fn(&str) -> Option<String> + Sync),
    ) -> Result<Client, PluginError> {
        let route = Proxies::from_env(env).route(url);
        self.clients
            .get(&route)
            .await
            .map_err(|problem| PluginError::config(url.origin().ascii_serialization(), problem))
    }
}

//! What is checked before each connection: an organisation's list, the denied hosts, and a repository's scripts.

use std::collections::BTreeMap;
use std::sync::Arc;

use remit_sandbox::Workspace;
use remit_sandbox::net::Destination;
use reqwest::Url;

use super::config::{Address, Server};
use super::{Client, ServerConfig};

/// The only servers that may be used.
pub(crate) struct PermittedServers {
    /// The file that lists them.
    pub source: String,
    /// By name, each with the `command`, `args` or `url` that it must have.
    pub servers: BTreeMap<String, Option<ServerConfig>>,
}

/// Tells whether a repository's server is still the one that was trusted. It may block.
type Seal = dyn Fn() -> bool + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Limits {
    permitted: Option<Arc<PermittedServers>>,
    seal: Option<Arc<Seal>>,
}

impl Client {
    pub(crate) fn limited_to(mut self, permitted: Option<PermittedServers>) -> Self {
        self.limits.permitted = permitted.map(Arc::new);
        self
    }

    pub(crate) fn for_project(mut self, seal: Arc<Seal>) -> Self {
        self.limits.seal = Some(seal);
        self
    }
}

impl Server {
    /// The error completes "The MCP server NAME …".
    pub(super) async fn check_limits(&self, workspace: &Workspace) -> Result<(), String> {
        let Limits { permitted, seal } = self.client.limits.clone();
        if let Some(permitted) = permitted.filter(|permitted| !permitted.lists(self)) {
            return Err(format!("is not permitted by {}", permitted.source));
        }
        if let Address::Web { url, .. } = &self.address {
            check_host(workspace, url)?;
        }
        let Some(seal) = seal else { return Ok(()) };
        match tokio::task::spawn_blocking(move || seal()).await {
            Ok(true) => Ok(()),
            _ => Err("has changed since it was trusted; review it with `remit trust`".into()),
        }
    }
}

/// Refuses an address whose host is denied.
pub(super) fn check_host(workspace: &Workspace, url: &Url) -> Result<(), String> {
    let destination =
        url.host_str().zip(url.port_or_known_default()).and_then(|(host, port)| Destination::new(host, port));
    let verdict = workspace.denies().check_host(&destination.ok_or("has no host in its `url`")?);
    verdict.map_err(|error| format!("cannot be reached: {}", error.message.trim_end_matches(". Work without it.")))
}

impl PermittedServers {
    fn lists(&self, server: &Server) -> bool {
        let own = &server.config;
        let is_same = |listed: &ServerConfig| match (&listed.command, &listed.url) {
            (None, None) => true,
            _ => (&listed.command, &listed.args, &listed.url) == (&own.command, &own.args, &own.url),
        };
        self.servers
            .iter()
            .any(|(name, listed)| super::config::plain_name(name) == server.name && listed.as_ref().is_none_or(is_same))
    }
}

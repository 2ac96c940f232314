//! MCP servers as sources of tools.

mod config;
mod connection;
mod failure;
mod limits;
mod link;
mod oauth;
pub(crate) mod reply;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use remit_plugins::Runtime;
use remit_sandbox::Workspace;
use remit_sandbox::shell::ShellConfig;

pub(crate) use config::downloader;
pub use config::{ServerConfig, ServerConfigError, Transport};
pub(crate) use limits::PermittedServers;
pub use oauth::{Login, LoginError, LoginOptions};

use crate::{Found, ToolSource};
use config::Server;
use link::Link;

type Env = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Turns the settings of MCP servers into tools for [`SessionBuilder::tool_source`](crate::SessionBuilder::tool_source).
///
/// A server's tools are named `mcp__SERVER__TOOL`. Each call needs the permission `tool=NAME`, and a grant that covers
/// all that the server itself is allowed.
#[derive(Clone)]
pub struct Client {
    runtime: Arc<Runtime>,
    env: Arc<Env>,
    shell: ShellConfig,
    limits: limits::Limits,
    logins: Option<PathBuf>,
}

impl Client {
    /// A client that makes its HTTP connections through `runtime`, and sees no environment variables.
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self {
            runtime,
            env: Arc::new(|_| None),
            shell: ShellConfig::default(),
            limits: Default::default(),
            logins: None,
        }
    }

    /// Looks up `pass-env`, `api-key-env` and the proxy variables with `env`.
    #[must_use]
    pub fn with_env(self, env: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { env: Arc::new(env), ..self }
    }

    /// What servers that are programs find in their sandbox. By default, only the system's programs.
    #[must_use]
    pub fn with_shell(self, shell: ShellConfig) -> Self {
        Self { shell, ..self }
    }

    /// Keeps the tokens of [`Self::log_in`] in `folder`, which a session that has a server of this client closes to
    /// every tool. By default there are no logins.
    #[must_use]
    pub fn with_logins(self, folder: PathBuf) -> Self {
        Self { logins: Some(folder), ..self }
    }

    /// Checks `config`, and starts nothing. Each session that is given the result gets a connection of its own.
    pub fn server(&self, name: &str, config: &ServerConfig) -> Result<Arc<dyn ToolSource>, ServerConfigError> {
        Ok(Arc::new(Source(Arc::new(Server::new(self.clone(), name, config)?))))
    }
}

struct Source(Arc<Server>);

#[async_trait]
impl ToolSource for Source {
    async fn load(&self, workspace: &Arc<Workspace>) -> Found {
        match Link::open(self.0.clone(), workspace.clone()).await {
            Ok((link, listed)) => tool::offer(&link, listed),
            Err(cause) => {
                let warning = format!("The MCP server {} {cause}. Its tools are not offered.", self.0.name);
                Found { tools: vec![], warnings: vec![warning] }
            }
        }
    }

    fn private_paths(&self) -> Vec<PathBuf> {
        Vec::from_iter(self.0.client.logins.clone())
    }
}

//! Sessions set up as the `remit` binary sets them up: from the user's config and environment.

mod config;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "acp")]
mod own_provider;
mod paths;
mod spelling;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use remit_agent::catalog::Sources;
use remit_agent::log::DiskStore;
use remit_plugins::{Plugin, Runtime};
use remit_protocol::{Permission, Provider};
use remit_sandbox::shell::ShellConfig;
use remit_sandbox::workspace::Policy;

pub use config::{Config, ConfigError};
pub use paths::Paths;

use crate::{Session, SessionBuilder, ToolSource};

/// The user's config and environment, read once, from which any number of sessions can be made.
#[derive(Clone)]
pub struct Host {
    /// Remit's own folders.
    pub paths: Paths,
    /// What the config's MCP servers are reached through.
    #[cfg(feature = "mcp")]
    pub mcp: crate::mcp::Client,
    /// The config's MCP servers.
    pub tool_sources: Vec<Arc<dyn ToolSource>>,
    /// The user's settings.
    pub config: Config,
    /// The component runtime that all these sessions share.
    pub runtime: Arc<Runtime>,
    /// The tool components that the config turns on. None is loaded before its first call.
    pub plugins: Vec<Arc<Plugin>>,
    /// What commands find in their sandbox.
    pub shell: ShellConfig,
    providers: Vec<Arc<dyn Provider>>,
    default_model: Option<String>,
    aliases: BTreeMap<String, String>,
}

impl Host {
    /// Reads this process's environment and the config that it points to.
    pub fn from_env() -> Result<Self, ConfigError> {
        Self::new(&|name| std::env::var(name).ok())
    }

    /// Like [`Self::from_env`], with `env` standing for the environment. An empty value counts as unset.
    pub fn new(env: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let env = &|name: &str| env(name).filter(|value| !value.is_empty());
        let paths = Paths::from_env(env)?;
        let config = Config::load(&paths.config_file())?;
        let in_config =
            |error: &dyn ToString| ConfigError::File { file: paths.config_file(), message: error.to_string() };
        let runtime = Runtime::new(Some(paths.cache.clone()));
        let shell = ShellConfig::new(env, &config.shell);
        #[cfg(feature = "mcp")]
        let (mcp, tool_sources) = {
            let client = crate::mcp::Client::new(runtime.clone()).with_shell(shell.clone());
            mcp::servers(&config, &paths, client, env).map_err(|error| in_config(&error))?
        };
        #[cfg(not(feature = "mcp"))]
        let tool_sources = vec![];
        Ok(Self {
            plugins: runtime.plugins(&config.plugins, &paths.config, env).map_err(|error| in_config(&error))?,
            providers: runtime.providers(&config.providers, &paths.config, env).map_err(|error| in_config(&error))?,
            default_model: config.model.clone().or_else(|| remit_plugins::default_model(env)),
            aliases: remit_plugins::default_aliases(env).into_iter().chain(config.aliases.clone()).collect(),
            #[cfg(feature = "mcp")]
            mcp,
            tool_sources,
            shell,
            runtime,
            config,
            paths,
        })
    }

    /// The config's model, or else that of the first well-known key that is set.
    pub fn default_model(&self) -> Option<&str> {
        self.default_model.as_deref()
    }

    /// The configured providers, and then the presets.
    pub fn providers(&self) -> &[Arc<dyn Provider>] {
        &self.providers
    }

    /// The user's sessions.
    pub fn store(&self) -> DiskStore {
        DiskStore::new(self.paths.sessions())
    }

    /// Where definitions and skills come from.
    pub fn sources(&self) -> Sources {
        let folders =
            self.config.agent_folders.iter().map(|folder| self.paths.config.join(self.paths.expand(folder.clone())));
        Sources {
            user: self.paths.user_agents(),
            folders: folders.collect(),
            inline: vec![],
            trust: Some(self.paths.trust()),
            disabled: self.config.disabled_agents.clone(),
        }
    }

    /// The hard denies.
    pub fn policy(&self) -> Policy {
        let Paths { home, temp, .. } = self.paths.clone();
        let mut policy = Policy { private: self.paths.private(), home, temp, ..Policy::default() };
        policy.secrets.extend(self.config.secrets.iter().cloned());
        policy
    }

    /// `permission` with a leading `~` in its path replaced by the home folder.
    pub fn expand(&self, permission: Permission) -> Permission {
        self.paths.expand_permission(permission)
    }

    /// A session in `workspace` with every tool and provider, whose ceiling is everything but the hard denies.
    /// What the config does not allow is asked for. No model is chosen: see [`Self::default_model`].
    #[expect(clippy::disallowed_methods, reason = "the user's own skills")]
    pub fn session(&self, workspace: impl Into<PathBuf>) -> SessionBuilder {
        let config = &self.config;
        // A skill's instructions point to the files beside them.
        let skills = self.paths.user_agents().map(|agents| agents.join("skills")).filter(|skills| skills.is_dir());
        let mut builder = Session::builder(workspace)
            .all_tools()
            .askable(Permission::everything())
            .allow(
                config
                    .allow
                    .iter()
                    .map(|permission| self.expand(permission.clone()))
                    .chain(skills.map(Permission::Read)),
            )
            .policy(self.policy())
            .shell(self.shell.clone())
            .sources(self.sources())
            .fallback_models(&config.fallback_models)
            .explore_while_planning(config.explore_while_planning)
            .store(Arc::new(self.store()))
            .undo_baselines(self.paths.baselines());
        builder = self.plugins.iter().fold(builder, |builder, plugin| builder.tool(plugin.clone()));
        builder = self.providers.iter().cloned().fold(builder, SessionBuilder::provider);
        builder = self.tool_sources.iter().cloned().fold(builder, SessionBuilder::tool_source);
        builder = self.paths.warning().into_iter().fold(builder, SessionBuilder::notice);
        builder = self.aliases.iter().fold(builder, |builder, (name, model)| builder.alias(name, model));
        builder = config.thinking.into_iter().fold(builder, SessionBuilder::thinking);
        builder = config.lanes.into_iter().map(usize::from).fold(builder, SessionBuilder::lanes);
        config.approval_expiry.into_iter().map(Duration::from_secs).fold(builder, SessionBuilder::approval_expiry)
    }
}

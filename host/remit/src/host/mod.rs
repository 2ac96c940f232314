//! Sessions set up as the `remit` binary sets them up: from the user's config and environment.

mod claude;
mod config;
mod hooks;
#[cfg(feature = "mcp")]
mod mcp;
mod narrowing;
mod organisation;
#[cfg(feature = "acp")]
mod own_provider;
mod paths;
mod project;
mod session;
mod spelling;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use remit_agent::catalog::{Sources, linked_skill_folders};
use remit_agent::log::DiskStore;
use remit_plugins::{Plugin, Runtime};
use remit_protocol::{Permission, Provider};
use remit_sandbox::shell::ShellConfig;
use remit_sandbox::workspace::{Deny, Policy};

pub use config::{Config, ConfigError};
pub use hooks::HookSettings;
pub use organisation::Organisation;
pub use paths::Paths;
pub use project::{Program, ProjectRules, Script};
use variables::Variables;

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
    /// The user's settings, held to the organisation's.
    pub config: Config,
    /// The machine's policy, if it has one.
    pub organisation: Option<Organisation>,
    /// The component runtime that all these sessions share.
    pub runtime: Arc<Runtime>,
    /// The tool components that the config turns on. None is loaded before its first call.
    pub plugins: Vec<Arc<Plugin>>,
    /// What commands find in their sandbox.
    pub shell: ShellConfig,
    providers: Vec<Arc<dyn Provider>>,
    default_model: Option<String>,
    aliases: BTreeMap<String, String>,
    /// The config's.
    hooks: Vec<HookSettings>,
    variables: Variables,
    notices: Vec<String>,
    starts_servers: bool,
}

impl Host {
    /// Reads this process's environment and the config that it points to, and the machine's policy.
    pub fn from_env() -> Result<Self, ConfigError> {
        let env = |name: &str| std::env::var(name).ok();
        Self::new(&env).map(|host| host.with_variables(env))
    }

    /// Like [`Self::from_env`], with `env` standing for the environment. An empty value counts as unset.
    pub fn new(env: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        Self::with_policy_at(organisation::FILE.as_ref(), env)
    }

    /// Like [`Self::new`], for a program that keeps its policy elsewhere than in `/etc/remit/policy.yaml`.
    pub fn with_policy_at(file: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let organisation = Organisation::load(file)?;
        let env = &|name: &str| env(name).filter(|value| !value.is_empty());
        let paths = Paths::from_env(env)?;
        let mut config = Config::load(&paths.config_file())?;
        organisation.iter().for_each(|organisation| organisation.bind(&mut config));
        let in_config =
            |error: &dyn ToString| ConfigError::File { file: paths.config_file(), message: error.to_string() };
        let (hooks, problems) = hooks::read(&config.hooks, &paths.config_file());
        let mut notices = vec![];
        for problem in problems {
            match problem {
                hooks::Problem::Unsupported(_) => notices.push(in_config(&problem).to_string()),
                hooks::Problem::Malformed(_) => return Err(in_config(&problem)),
            }
        }
        let permits = organisation.as_ref().map(|organisation| organisation.permits.clone()).unwrap_or_default();
        let runtime = Runtime::limited_to(permits.clone(), Some(paths.cache.clone()));
        let mut plugins = runtime.plugins(&config.plugins, &paths.config, env).map_err(|error| in_config(&error))?;
        for plugin in plugins.extract_if(.., |plugin| !permits.permit_tool(plugin.source())) {
            notices.push(format!("The plugin {} is not permitted by {}.", plugin.definition().name, permits.source));
        }
        let shell = ShellConfig::new(env, &config.shell);
        #[cfg(feature = "mcp")]
        let (mcp, tool_sources) = {
            let client = crate::mcp::Client::new(runtime.clone()).with_shell(shell.clone());
            let client = client.limited_to(organisation.as_ref().and_then(Organisation::servers));
            mcp::servers(&config, &paths, client, env).map_err(|error| in_config(&error))?
        };
        #[cfg(not(feature = "mcp"))]
        let tool_sources = vec![];
        Ok(Self {
            providers: runtime.providers(&config.providers, &paths.config, env).map_err(|error| in_config(&error))?,
            default_model: config.model.clone().or_else(|| remit_plugins::default_model(env)),
            aliases: remit_plugins::default_aliases(env).into_iter().chain(config.aliases.clone()).collect(),
            #[cfg(feature = "mcp")]
            mcp,
            variables: Variables::new(&config, Arc::new(|_| None)),
            starts_servers: true,
            tool_sources,
            plugins,
            hooks,
            notices,
            organisation,
            shell,
            runtime,
            config,
            paths,
        })
    }

    /// This, looking up with `env` the variables that hooks and a repository's servers are granted. Unless it was made
    /// [from the environment](Self::from_env), they get none otherwise.
    #[must_use]
    pub fn with_variables(self, env: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { variables: Variables::new(&self.config, Arc::new(env)), ..self }
    }

    /// Has its sessions start no MCP server, neither the config's nor a repository's.
    pub fn leave_out_servers(&mut self) {
        self.tool_sources.clear();
        self.starts_servers = false;
    }

    /// The hooks of the config and of the policy.
    pub fn own_hooks(&self) -> impl Iterator<Item = &HookSettings> {
        self.hooks.iter().chain(self.organisation.iter().flat_map(|organisation| &organisation.hooks))
    }

    /// One line for each thing in the config that is not honoured.
    pub fn notices(&self) -> &[String] {
        &self.notices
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
            claude: self.paths.user_claude(),
            folders: folders.collect(),
            inline: vec![],
            trust: Some(self.paths.trust()),
            disabled: self.config.disabled_agents.clone(),
            tools: self.plugins.iter().map(|plugin| plugin.definition().name.clone()).collect(),
        }
    }

    /// The hard denies.
    pub fn policy(&self) -> Policy {
        let Paths { home, temp, .. } = self.paths.clone();
        let mut policy = Policy { private: self.paths.private(), home, temp, ..Policy::default() };
        policy.secrets.extend(self.config.secrets.iter().cloned());
        let file = self.paths.config_file().display().to_string();
        policy.denies.extend(self.config.deny.iter().map(|denied| Deny::new(denied.clone(), &file)));
        self.organisation.iter().fold(policy, |policy, organisation| organisation.add_to(policy))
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
        let own = [self.paths.user_claude(), self.paths.user_agents()].into_iter().flatten();
        let skills = own.map(|folder| folder.join("skills")).filter(|skills| skills.is_dir());
        let skills = skills.flat_map(|skills| linked_skill_folders(&skills).into_iter().chain([skills]));
        let workspace = workspace.into();
        let mut builder = Session::builder(&workspace)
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
            .sources(self.sources())
            .fallback_models(&config.fallback_models)
            .explore_while_planning(config.explore_while_planning)
            .store(Arc::new(self.store()))
            .project_answers(self.paths.state.join("allowed-projects"))
            .undo_baselines(self.paths.baselines());
        builder = self.with_rules(builder, &workspace);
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

//! Putting a policy, the user's config and a repository's files together for one workspace.

use std::path::Path;
use std::sync::Arc;

use remit_agent::catalog::{Leave, Programs, Project, Sources};
use remit_protocol::Permission;
use remit_sandbox::shell::{ShellConfig, ShellSettings};
use remit_sandbox::workspace::Policy;

use super::Host;
use super::hooks::{CommandHook, HookSettings, Word};
use super::project::{Kind, Program, ProjectRules};
use crate::{Limits, SessionBuilder};

impl Host {
    /// Adds the rules and hooks of every source, and the project's trusted servers.
    #[expect(clippy::disallowed_methods, reason = "the user's own choice of workspace")]
    pub(super) fn with_rules(&self, mut builder: SessionBuilder, workspace: &Path) -> SessionBuilder {
        // Building the session says what is wrong with the workspace.
        let workspace = workspace.canonicalize().unwrap_or_else(|_| workspace.into());
        let mut rules = match self.project_rules(&workspace) {
            Ok(rules) => rules,
            Err(error) => return builder.refused(error.to_string()),
        };
        let mut settings = self.shell.settings().clone();
        rules.shell.iter().for_each(|limits| limits.narrow(&mut settings));
        let shell = match rules.shell.is_empty() {
            true => self.shell.clone(),
            false => self.shell.clone().with_settings(&settings),
        };

        // In rising order of authority, because the last hook to rewrite a call has its way.
        builder = self.with_programs(builder, &mut rules, &workspace, &shell);
        for hook in &self.hooks {
            builder = builder.hook(self.own_hook(hook, &workspace, shell.clone()));
        }
        for hook in self.organisation.iter().flat_map(|organisation| &organisation.hooks) {
            // Through PATH or BASH_ENV, the user's settings could put another program in its place.
            let ShellSettings { min_tier, max_tier, unconfined, .. } = settings;
            let plain = ShellSettings { min_tier, max_tier, unconfined, ..ShellSettings::default() };
            builder = builder.hook(self.own_hook(hook, &workspace, ShellConfig::default().with_settings(&plain)));
        }

        let of_policy = self.organisation.as_ref().and_then(|organisation| organisation.max_cost());
        let max_cost = rules.max_costs.iter().map(|(dollars, _)| *dollars).chain(of_policy).reduce(f64::min);
        let ProjectRules { denies, secrets, disabled_agents: disabled, notices, .. } = rules;
        let secrets = secrets.into_iter().map(|(pattern, _)| pattern).collect();
        self.notices
            .iter()
            .cloned()
            .chain(notices)
            .fold(builder, SessionBuilder::notice)
            .policy(Policy { denies, secrets, ..Policy::default() })
            .sources(Sources { disabled, ..Sources::default() })
            .shell(shell)
            .capped_at(Limits { max_cost, max_tokens: None })
    }

    /// What the user has granted each of the hooks and servers that they trust in `workspace`.
    pub fn trusted_programs(&self, workspace: &Path) -> Programs {
        Project::find(workspace, self.paths.user_agents().as_deref()).trusted_programs(&self.paths.trust())
    }

    fn with_programs(
        &self,
        mut builder: SessionBuilder,
        rules: &mut ProjectRules,
        workspace: &Path,
        shell: &ShellConfig,
    ) -> SessionBuilder {
        if rules.programs.is_empty() {
            return builder;
        }
        let (trusted, shell) = (self.trusted_programs(workspace), shell.clone().without_users_variables());
        for program in std::mem::take(&mut rules.programs) {
            let heading = format!("{}: {}", program.file.display(), program.title());
            match (&program.kind, trusted.get(&program.digest)) {
                (Kind::Hook(hook), None) if program.blocks_until_trusted(&trusted) => {
                    rules.notices.push(format!(
                        "{heading} has a changed script, and blocks its calls until you review it with `remit trust`"
                    ));
                    let seal = Some(program.broken_seal());
                    builder = builder.hook(Arc::new(CommandHook::new(hook, &program.folder, shell.clone(), seal)));
                }
                (_, None) => rules
                    .notices
                    .push(format!("{heading} is new or changed, and is not run; review it with `remit trust`")),
                (Kind::Hook(hook), Some(leave)) => {
                    // Otherwise an agent could switch a guard off for later sessions.
                    for script in &program.scripts {
                        rules.protect(
                            &program.folder,
                            script.path.strip_prefix(&program.folder).unwrap_or(&script.path),
                            &program.file,
                        );
                    }
                    builder = builder.hook(self.project_hook(&program, hook, leave, shell.clone()));
                }
                #[cfg(feature = "mcp")]
                (Kind::Server(_), _) if !self.starts_servers => {}
                #[cfg(feature = "mcp")]
                (Kind::Server(server), Some(leave)) => match self.project_server((&program, server), leave, &shell) {
                    Ok(source) => builder = builder.tool_source(source),
                    Err(problem) => rules.notices.push(format!("{heading} is not started: it {problem}")),
                },
            }
        }
        builder
    }

    /// A hook of the user's or the organisation's. It can read the scripts that it names, wherever they are.
    #[expect(clippy::disallowed_methods, reason = "the user's own scripts")]
    fn own_hook(&self, settings: &HookSettings, workspace: &Path, shell: ShellConfig) -> Arc<CommandHook> {
        let script = |word: &Word| {
            word.path(workspace, self.paths.home.as_deref()).filter(|path| path.is_absolute() && path.is_file())
        };
        let (command, scripts) = settings.command.with_scripts(script);
        let allow = settings.allow.clone().unwrap_or_else(|| vec![Permission::Edit(None)]);
        let variables =
            settings.pass_env.iter().filter_map(|name| Some((name.clone(), self.variables.get(name)?))).collect();
        Arc::new(CommandHook {
            command,
            scripts,
            allow,
            variables,
            home: self.paths.home.clone(),
            ..CommandHook::new(settings, workspace, shell, None)
        })
    }

    fn project_hook(
        &self,
        program: &Program,
        settings: &HookSettings,
        leave: &Leave,
        shell: ShellConfig,
    ) -> Arc<CommandHook> {
        // The workspace may lie below the folder that a relative path starts at, and hold another file by that name.
        let (command, _) = settings.command.with_scripts(|word| program.script_named(word));
        let granted = leave.variables.iter().filter(|name| !self.variables.is_key(name));
        Arc::new(CommandHook {
            command,
            scripts: program.scripts.iter().map(|script| script.path.clone()).collect(),
            allow: leave.allow.clone(),
            variables: granted.filter_map(|name| Some((name.clone(), self.variables.get(name)?))).collect(),
            ..CommandHook::new(settings, &program.folder, shell, Some(program.seal()))
        })
    }
}

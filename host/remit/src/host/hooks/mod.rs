//! Hooks that are commands, with Claude Code's settings, JSON and exit codes. Each run has a sandbox of its own.

mod command;
mod input;
mod line;
mod output;
mod settings;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use remit_protocol::Permission;
use remit_sandbox::shell::{End, Service, ShellConfig};
use remit_tools::{Hook, Occasion, Reaction};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::project::Seal;
pub(super) use command::{Command, PROJECT_VARIABLE, Word, has_script_extension};
use output::Ended;
pub use settings::HookSettings;
pub(super) use settings::{Moments, Problem, read};

const MAX_OUTPUT_BYTES: u64 = 16 << 20;

pub(super) struct CommandHook {
    pub settings: HookSettings,
    pub name: String,
    /// That of the settings, with its scripts' paths written out.
    pub command: Command,
    pub scripts: Vec<PathBuf>,
    pub allow: Vec<Permission>,
    pub variables: Vec<(String, String)>,
    pub project: PathBuf,
    /// What `~` means in the paths of its scripts.
    pub home: Option<PathBuf>,
    pub shell: ShellConfig,
    /// Only a repository's hook has one.
    pub seal: Option<Seal>,
}

#[async_trait]
impl Hook for CommandHook {
    fn name(&self) -> &str {
        &self.name
    }

    async fn react(&self, occasion: Occasion<'_>) -> Reaction {
        let input = match input::of(&self.settings, occasion) {
            Ok(Some(input)) => input,
            Ok(None) => return Reaction::default(),
            Err(reason) => return Reaction::block(reason),
        };
        let limit = self.settings.timeout;
        let ran = tokio::time::timeout(limit, self.run(occasion, &input)).await;
        let ended = ran.unwrap_or_else(|_| Err(format!("it timed out after {} s", limit.as_secs_f64())));
        let mut reaction = output::reaction(self.settings.moments, &input, ended);
        reaction.approve &= self.seal.is_none();
        reaction
    }
}

impl CommandHook {
    /// One that can only read the workspace.
    pub fn new(settings: &HookSettings, project: &Path, shell: ShellConfig, seal: Option<Seal>) -> Self {
        Self {
            name: format!("{} ({})", settings.event, settings.file.file_name().unwrap_or_default().display()),
            command: settings.command.clone(),
            settings: settings.clone(),
            scripts: vec![],
            allow: vec![],
            variables: vec![],
            project: project.into(),
            home: None,
            shell,
            seal,
        }
    }

    /// Dropping this kills the command.
    async fn run(&self, occasion: Occasion<'_>, input: &Value) -> Result<Ended, String> {
        let held = self.prepare(occasion).await.map_err(|cause| format!("it cannot start: {cause}"))?;
        let variables = self.variables.iter().map(|(name, value)| (name.into(), value.into()));
        let environment = variables.chain([(OsString::from(PROJECT_VARIABLE), self.project.clone().into())]).collect();
        let arguments = self.command.arguments(&self.project);
        let started = Service::start(&self.shell, occasion.tools.workspace(), &held, arguments, environment).await;
        let Service { mut stdin, stdout, mut handle } = started.map_err(|error| format!("it cannot start: {error}"))?;

        // A hook need not read its input.
        let send = async move { drop(stdin.write_all(format!("{input}\n").as_bytes()).await) };
        let (mut printed, mut stdout) = (Vec::new(), stdout.take(MAX_OUTPUT_BYTES));
        let ((), read) = tokio::join!(send, stdout.read_to_end(&mut printed));
        if read.is_err() || stdout.limit() == 0 {
            return Err(format!("its output could not be read, or is over {} MiB", MAX_OUTPUT_BYTES >> 20));
        }
        match handle.wait().await {
            Some(End::Exited { code, .. }) => {
                // For a script that is missing, node exits with the code that blocks nothing and Python with the one that blocks.
                if code != 0
                    && let Some(script) = self.command.missing_script(&self.project, self.home.as_deref())
                {
                    return Err(format!("it cannot start: there is no {}", script.display()));
                }
                Ok(Ended { code, output: String::from_utf8_lossy(&printed).into(), errors: handle.errors() })
            }
            _ => Err("it was stopped for exceeding the sandbox's limits".into()),
        }
    }

    /// Checks its scripts, and returns what it holds for this run.
    async fn prepare(&self, occasion: Occasion<'_>) -> Result<Vec<Permission>, String> {
        let only_reads = input::is_planning(occasion.caller) || occasion.caller.draft().is_some();
        let mut held = Vec::from_iter(self.allow.iter().filter(|held| !(only_reads && held.changes_files())).cloned());
        let (tools, agent) = (occasion.tools.clone(), occasion.caller.id().to_owned());
        let (scripts, seal) = (self.scripts.clone(), self.seal.clone());
        let prepare = move || {
            if seal.is_some_and(|seal| !seal.is_intact()) {
                return Err("its script has changed since it was trusted; review it with `remit trust`".into());
            }
            let workspace = tools.workspace();
            for script in scripts {
                let need = workspace.locate(script).and_then(|target| workspace.to_read(&target));
                held.extend(need.map_err(|error| format!("its script must lie where tools can read it. {error}"))?);
            }
            if held.iter().any(|held| matches!(held, Permission::Edit(_))) {
                tools.journal().before_program(workspace, &agent).map_err(|error| error.to_string())?;
            }
            workspace.resolve(held).map_err(|error| error.message)
        };
        tokio::task::spawn_blocking(prepare).await.map_err(|error| error.to_string())?
    }
}

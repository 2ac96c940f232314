//! What Bash keeps for an agent between commands.

use std::io::PipeReader;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use remit_protocol::{Code, EventKind, Permission, ToolError, ToolOutcome};
use remit_sandbox::Grant;
use remit_sandbox::net::Gatekeeper;
use remit_sandbox::shell::{Process, Program, Sandbox, ShellConfig, Streams};
use tokio::task::JoinHandle;

use super::arrivals::Arrivals;
use super::effects::{Clearance, Trust};
use super::output::Report;
use super::publish::publish;
use super::view::{Conditions, PrivateFiles, Views, editable};
use crate::Call;

const MAX_BACKGROUND: usize = 16;

/// An agent's shells, one for each grant that it has had. What stayed private in Plan mode must not be published once
/// the agent may write.
#[derive(Default)]
pub(crate) struct Shells {
    by_grant: Mutex<Vec<(Vec<Permission>, Arc<Shell>)>>,
    /// What has become of the background commands of its delegates.
    news_of_delegates: Mutex<Vec<String>>,
}

impl Shells {
    pub(super) fn of(&self, grant: &Grant) -> Arc<Shell> {
        let (permissions, mut shells) = (grant.clamp(&Permission::everything()), self.by_grant.lock());
        let known = shells.iter().find(|(held, _)| *held == permissions).map(|(_, shell)| shell.clone());
        known.unwrap_or_else(|| {
            let fresh = Arc::<Shell>::default();
            shells.push((permissions, fresh.clone()));
            fresh
        })
    }

    fn existing(&self, grant: &Grant) -> Option<Arc<Shell>> {
        let shells = self.by_grant.lock();
        let permissions = (!shells.is_empty()).then(|| grant.clamp(&Permission::everything()))?;
        shells.iter().find(|(held, _)| *held == permissions).map(|(_, shell)| shell.clone())
    }

    /// The sandbox of the shell for `grant`, if that has been started.
    pub fn running(&self, grant: &Grant) -> Option<Arc<Sandbox>> {
        self.existing(grant)?.living_sandbox()
    }

    /// The caller's sandbox, which is started if need be. This blocks.
    pub fn start(&self, call: &Call, config: &ShellConfig) -> Result<Arc<Sandbox>, ToolError> {
        self.of(call.caller().grant()).start_here(call, config)
    }

    /// What only the caller's commands see of the workspace. This blocks.
    pub fn private_files(&self, call: &Call) -> Option<PrivateFiles> {
        self.existing(call.caller().grant())?.views.lock().private_files(call.workspace())
    }

    /// What has become of background commands since this was last called.
    pub fn take_news(&self) -> Vec<String> {
        let mut news = std::mem::take(&mut *self.news_of_delegates.lock());
        self.by_grant.lock().iter().for_each(|(_, shell)| news.append(&mut shell.news.lock()));
        news
    }

    /// The latest sandbox in which background commands run.
    pub fn with_jobs(&self) -> Option<Arc<Sandbox>> {
        let has_jobs = |shell: &&Arc<Shell>| shell.jobs.lock().iter().any(|job| !job.is_finished());
        self.by_grant.lock().iter().map(|(_, shell)| shell).rfind(has_jobs)?.living_sandbox()
    }

    /// Stops the caller's background commands, and publishes what they have written since its last command.
    pub async fn publish_last_writes(&self, call: &Call) {
        let caller = call.caller();
        let Some(shell) = self.existing(caller.grant()) else { return };
        let has_unpublished = !shell.jobs.lock().is_empty() || shell.views.lock().is_behind();
        if !has_unpublished || editable(call).is_empty() {
            return;
        }
        shell.stop().await;
        let outcome = shell.conclude(call, Report::new()).await.unwrap_or_else(ToolOutcome::from);
        if !outcome.is_ok() {
            let text = format!("Of the background commands of {}: {}", caller.id(), outcome.text());
            if let Some(parent) = caller.state().parent.upgrade() {
                parent.shells.news_of_delegates.lock().push(text.clone());
            }
            let _ = caller.emit(EventKind::Notice { text });
        }
    }

    /// Returns when their processes and private files are gone.
    pub async fn end(&self) {
        let shells = std::mem::take(&mut *self.by_grant.lock());
        for (_, shell) in shells {
            shell.stop().await;
            let sandbox = shell.sandbox.lock().take();
            let _ = tokio::task::spawn_blocking(move || drop((sandbox, shell))).await;
        }
    }
}

#[derive(Default)]
pub(super) struct Shell {
    /// Held for the whole of a call: an agent's commands share one view.
    pub turn: tokio::sync::Mutex<()>,
    /// With the path of the shell program.
    sandbox: Mutex<Option<(Arc<Sandbox>, Arc<Path>)>>,
    views: Mutex<Views>,
    /// How far the changes that are yet to be published are trusted.
    trust: Mutex<Trust>,
    arrivals: Mutex<Arrivals>,
    /// Each ends when a background command has.
    pub jobs: Mutex<Vec<JoinHandle<()>>>,
    /// The ends of background commands that the model has not been told of.
    pub news: Arc<Mutex<Vec<String>>>,
    /// Held while a sandbox is started, which a file tool may do too.
    starting: Mutex<()>,
}

/// A command that has begun.
pub(super) struct Started {
    pub process: Arc<Process>,
    pub pipe: PipeReader,
    pub conditions: Conditions,
}

impl Shell {
    /// Makes sure that there is a sandbox, also after a command has wrecked one. Returns whether it has a network.
    pub async fn start(self: &Arc<Self>, call: &Call, config: &ShellConfig) -> Result<bool, ToolError> {
        if let Some(sandbox) = self.living_sandbox() {
            return Ok(sandbox.has_network());
        }
        let (shell, config) = (self.clone(), config.clone());
        call.blocking(move |call| Ok(shell.start_here(call, &config)?.has_network())).await
    }

    /// This blocks.
    fn start_here(&self, call: &Call, config: &ShellConfig) -> Result<Arc<Sandbox>, ToolError> {
        let _starting = self.starting.lock();
        if let Some(sandbox) = self.living_sandbox() {
            return Ok(sandbox);
        }
        let sandbox = Sandbox::start(config, call.workspace())?;
        let program = sandbox.find_program("bash".as_ref()).unwrap_or("/bin/sh".into());
        *self.views.lock() = Views::default();
        *self.arrivals.lock() = Arrivals::after_start_of(&sandbox);
        let wrecked = self.sandbox.lock().replace((sandbox.clone(), program.into()));
        drop(wrecked);
        Ok(sandbox)
    }

    /// Returns when its processes are gone. Its private files stay.
    async fn stop(&self) {
        let Ok((sandbox, _)) = self.sandbox() else { return };
        let _ = tokio::task::spawn_blocking(move || sandbox.end()).await;
        let jobs = std::mem::take(&mut *self.jobs.lock());
        futures_util::future::join_all(jobs).await;
    }

    fn living_sandbox(&self) -> Option<Arc<Sandbox>> {
        self.sandbox.lock().as_ref().map(|(sandbox, _)| sandbox.clone()).filter(|sandbox| sandbox.is_alive())
    }

    fn sandbox(&self) -> Result<(Arc<Sandbox>, Arc<Path>), ToolError> {
        self.sandbox.lock().clone().ok_or_else(|| ToolError::new(Code::Aborted, "Not run: this agent has ended."))
    }

    /// Chooses the command's view and brings it up to date. Also returns the start of the call's report. This blocks.
    pub fn prepare(
        &self,
        call: &Call,
        Clearance { mut held, trust }: Clearance,
        command: &str,
        is_background: bool,
    ) -> Result<(Conditions, Report), ToolError> {
        let (had_jobs, running) = {
            let mut jobs = self.jobs.lock();
            let had_jobs = !jobs.is_empty();
            jobs.retain(|job| !job.is_finished());
            (had_jobs, jobs.len())
        };
        if is_background && running >= MAX_BACKGROUND {
            let message = format!("Not run: {MAX_BACKGROUND} background commands are running. Stop one first.");
            return Err(ToolError::new(Code::TooLarge, message));
        }
        // What was written since the last command is published by itself, so that neither is refused for the other's sake.
        let (mut report, mut earlier) = (Report::new(), Report::new());
        if had_jobs || self.views.lock().is_behind() {
            let published = self.publish(call, &mut earlier);
            published.map_err(|error| {
                ToolError::io("Not run: an earlier command's changes are yet to be published", &error)
            })?;
            report.add_earlier(earlier);
        }
        let (sandbox, is_doubted) = (self.sandbox()?.0, trust.doubt(call).is_some());
        // Leave to run a command is leave for its changes too.
        held.extend((!is_doubted).then_some(Permission::Edit(None)));
        let mut conditions = self.views.lock().prepare(call, sandbox, &held, command, is_background, running > 0)?;
        if is_doubted && conditions.is_direct() {
            conditions.reach.hold_changes(call.workspace().root());
        }
        if trust.is_on_trial() {
            call.tools().consent().build_output().forget_missing(call.workspace());
            conditions.reach.keep_from_servers(running > 0 || parents_jobs(call).is_some());
        }
        *self.trust.lock() = trust;
        Ok((conditions, report))
    }

    /// This blocks.
    pub fn launch(
        &self,
        call: &Call,
        conditions: Conditions,
        command: &str,
        gatekeeper: Arc<dyn Gatekeeper>,
    ) -> Result<Started, ToolError> {
        let failed = |error| ToolError::io("Not run", &error);
        let (_, shell) = self.sandbox()?;
        let (pipe, output) = std::io::pipe().map_err(failed)?;
        let streams =
            Streams { errors: output.try_clone().map_err(failed)?.into(), output: output.into(), input: None };
        let arguments = vec![shell.as_os_str().into(), "-c".into(), command.into(), "bash".into()];
        let program = Program { arguments, linger: conditions.is_background, ..Program::default() };
        let process = self.launch_program(call, &conditions, program, streams, gatekeeper)?;
        Ok(Started { process, pipe, conditions })
    }

    /// Starts `program` in the folder and with the variables that `conditions` give. This blocks.
    pub fn launch_program(
        &self,
        call: &Call,
        conditions: &Conditions,
        mut program: Program,
        streams: Streams,
        gatekeeper: Arc<dyn Gatekeeper>,
    ) -> Result<Arc<Process>, ToolError> {
        let (sandbox, shell) = self.sandbox()?;
        if let Some(parents) = parents_jobs(call) {
            sandbox.set_parent(&parents);
        }
        program.folder.clone_from(&conditions.shown.folder);
        program.environment.extend(conditions.environment.iter().cloned());
        program.environment.push(("SHELL".into(), shell.as_os_str().into()));
        program.environment.push(("REMIT_WORKSPACE".into(), call.workspace().root().into()));
        sandbox.launch(call.workspace(), conditions.reach.clone(), &program, streams, gatekeeper)
    }

    /// Publishes the changes of a command that has ended, and completes its report.
    pub async fn conclude(self: &Arc<Self>, call: &Call, mut report: Report) -> Result<ToolOutcome, ToolError> {
        let shell = self.clone();
        call.blocking(move |call| {
            if let Err(error) = shell.publish(call, &mut report) {
                let message =
                    "It ran, but its changes are yet to be published. That is tried again with the next command";
                report.fail(ToolError::io(message, &error));
            }
            Ok(report.into())
        })
        .await
    }

    fn publish(&self, call: &Call, report: &mut Report) -> std::io::Result<()> {
        let (sandbox, mut views) = (self.sandbox().ok(), self.views.lock());
        let Some(unpublished) = views.unpublished() else { return Ok(()) };
        let mut arrivals = vec![];
        if let Some((sandbox, _)) = sandbox {
            let mut seen = self.arrivals.lock();
            arrivals = seen.since(&sandbox, unpublished.began);
            seen.name_new_in_home(&sandbox, report);
        }
        let mut trust = self.trust.lock();
        publish(call, unpublished, &trust, &arrivals, report)?;
        *trust = Trust::Allowed;
        Ok(())
    }
}

/// The sandbox in which the background commands of the caller's parent run.
fn parents_jobs(call: &Call) -> Option<Arc<Sandbox>> {
    call.caller().state().parent.upgrade()?.shells.with_jobs()
}

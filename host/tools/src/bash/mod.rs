//! Bash: a command, run in its agent's sandbox, on a view of the workspace.

mod ahead;
mod arrivals;
mod attached;
mod background;
mod denied;
mod description;
mod digest;
mod effects;
mod hints;
mod latest;
mod output;
mod publish;
mod shell;
mod view;
mod words;
mod writers;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remit_protocol::{Code, Permission, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::net::{Admission, Destination, Gatekeeper, Unasked};
use remit_sandbox::shell::{End, Process, ShellConfig};
use remit_sandbox::workspace::Zone;
use serde::Deserialize;

use crate::files::args::{loose, strings};
use crate::{Ask, Call, Caller, Consent, MAIN_AGENT, Tool, journal};
pub use attached::Attached;
pub use denied::names_command;
pub use digest::plain;
pub(crate) use effects::BuildOutput;
use effects::{Clearance, Trust};
pub use latest::LatestOutput;
use output::{Output, Report};
pub(crate) use shell::Shells;
use shell::{Shell, Started};
pub(crate) use view::PrivateFiles;
use writers::Writers;

const DEFAULT_SECONDS: u64 = 120;
const MAX_SECONDS: u64 = 6 * 60 * 60;
/// The kernel takes 128 KiB in one argument.
const MAX_COMMAND_BYTES: usize = 100_000;

/// The shell tool.
pub struct Bash {
    config: ShellConfig,
    writers: Writers,
    early_scan: ahead::EarlyScan,
}

impl Bash {
    /// Nothing is started until an agent's first command.
    pub fn new(config: ShellConfig) -> Self {
        Self { config, writers: Writers::default(), early_scan: ahead::EarlyScan::default() }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    #[serde(alias = "cmd")]
    command: String,
    #[serde(default, deserialize_with = "loose")]
    timeout: Option<u64>,
    #[serde(default, deserialize_with = "loose", alias = "run_in_background")]
    background: Option<bool>,
    #[serde(default, deserialize_with = "strings")]
    needs: Vec<String>,
    /// Models that know other hosts send this.
    #[serde(default, rename = "description")]
    _description: serde::de::IgnoredAny,
}

impl Args {
    fn check(&self) -> Result<(), ToolError> {
        let (code, message) = if self.command.trim().is_empty() || self.command.contains('\0') {
            (Code::InvalidArguments, "The command is empty, or holds a NUL character.".into())
        } else if self.command.len() > MAX_COMMAND_BYTES {
            (Code::TooLarge, format!("A command may be {MAX_COMMAND_BYTES} bytes long. Write a script and run that."))
        } else if self.timeout.is_some_and(|seconds| !(1..=MAX_SECONDS).contains(&seconds)) {
            (Code::InvalidArguments, format!("timeout is in seconds, from 1 to {MAX_SECONDS}."))
        } else {
            return Ok(());
        };
        Err(ToolError::new(code, message))
    }
}

#[async_trait]
impl Tool for Bash {
    fn name(&self) -> &str {
        "Bash"
    }

    fn spec(&self, caller: &Caller) -> ToolSpec {
        self.spec_under(caller, &Consent::new(vec![Permission::Bash(None)], None, None))
    }

    fn spec_under(&self, caller: &Caller, consent: &Consent) -> ToolSpec {
        description::spec(&self.config, caller.grant(), consent)
    }

    fn shell_config(&self) -> Option<&ShellConfig> {
        Some(&self.config)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let mut args: Args = call.args()?;
        // Other hosts count milliseconds.
        args.timeout = args.timeout.map(|time| if time > MAX_SECONDS { time.div_ceil(1000) } else { time });
        args.check()?;
        denied::check(call.workspace(), &args.command)?;
        let caller = call.caller();
        let shell = caller.state().shells.of(caller.grant());
        let _turn = shell.turn.lock().await;
        let clearance = self.authorize(call, &shell, &args).await?;

        let trust = clearance.trust.clone();
        let is_background = args.background == Some(true);
        let (readied, command) = (shell.clone(), args.command.clone());
        let (conditions, report) =
            call.blocking(move |call| readied.prepare(call, clearance, &command, is_background)).await?;
        if conditions.is_direct() {
            journal::before_command(call).await?;
        }
        if caller.is_cancelled() {
            return Err(ToolError::new(Code::Aborted, "Interrupted before it began."));
        }
        caller.activity().commands.push(args.command.clone());
        let gatekeeper: Arc<dyn Gatekeeper> = match trust {
            Trust::OnTrial { .. } => Arc::new(effects::Offline),
            Trust::Allowed if is_background => Arc::new(Unasked),
            Trust::Allowed => Arc::new(Asker(call.clone())),
        };
        let (launcher, command) = (shell.clone(), args.command.clone());
        let started = call.blocking(move |call| launcher.launch(call, conditions, &command, gatekeeper)).await?;
        self.writers.note(caller, &started.process);
        let seconds = args.timeout.unwrap_or(if is_background { MAX_SECONDS } else { DEFAULT_SECONDS });
        match is_background {
            true => background::keep(call, &shell, started, report, &args.command, seconds).await,
            false => await_end(call, &shell, started, trust, report, args.command, seconds).await,
        }
    }

    fn winds_down(&self) -> bool {
        true
    }

    fn stop_writers(&self) {
        self.writers.stop();
    }

    fn prepare(&self, call: &Call) {
        self.early_scan.start(call);
    }

    async fn wind_up(&self, call: &Call) {
        call.caller().state().shells.publish_last_writes(call).await;
    }

    async fn release(&self, caller: &Caller) {
        if caller.id() == crate::MAIN_AGENT {
            self.early_scan.stop().await;
        }
        caller.state().shells.end().await;
    }
}

impl Bash {
    /// Gets leave for the command and its `needs`, or puts it on trial.
    async fn authorize(&self, call: &Call, shell: &Arc<Shell>, args: &Args) -> Result<Clearance, ToolError> {
        let mut ask = match call.is_allowed(&Permission::Bash(None)) {
            true => Ask { needs: vec![Permission::Bash(None)], ..Ask::default() },
            false => words::ask(&args.command),
        };
        if let Some(error) = ask.needs.iter().find_map(|need| call.caller().grant().check(need).err()) {
            return Err(words::explain(error, &ask));
        }
        // Nobody is asked about a command that could not run anyway.
        let has_network = shell.start(call, &self.config).await?;
        let history = words::history_commands(call.caller().grant(), self.config.tier());
        ask.needs.retain(|need| !history.iter().any(|command| command.covers(need)));
        let needs = match args.needs.clone() {
            needs if needs.is_empty() => vec![],
            needs => {
                call.blocking(move |call| {
                    needs.iter().filter_map(|text| need(call, has_network, text).transpose()).collect()
                })
                .await?
            }
        };
        let wants_asking = args.background == Some(true) || args.needs.iter().any(|need| need.starts_with("bash"));
        if needs.is_empty()
            && !wants_asking
            && let Some(clearance) = effects::put_on_trial(call, &ask)
        {
            return Ok(clearance);
        }
        if !ask.remember.is_empty() || call.is_allowed(&Permission::Bash(None)) {
            ask.remember.extend(needs.iter().cloned());
        }
        ask.needs.extend(needs.iter().cloned());
        ask.detail = args.command.clone();
        call.authorize(ask).await?;
        let mut unasked = call.held_unasked();
        // To show a private `.git` in the place of the real one, a broker must answer every `stat`.
        if call.caller().id() == MAIN_AGENT && self.config.has_broker() && words::spares_git(&args.command) {
            unasked.retain(|held| *held != Permission::Git);
        }
        Ok(Clearance { held: call.caller().grant().clamp(&[unasked, needs].concat()), trust: Trust::Allowed })
    }
}

/// One item of `needs`, with its path made canonical. `None` if commands have it anyway.
fn need(call: &Call, has_network: bool, text: &str) -> Result<Option<Permission>, ToolError> {
    let invalid = || {
        let message =
            format!("needs cannot hold `{text}`. Use git, net=HOST, net=any, read=PATH, write=PATH or workspace.");
        ToolError::new(Code::InvalidArguments, message)
    };
    let workspace = call.workspace();
    let locate = |path: &std::path::Path| match (path.strip_prefix("~"), &workspace.policy().home) {
        (Ok(rest), Some(home)) => workspace.locate(home.join(rest)),
        _ => workspace.locate(path),
    };
    match text.parse().map_err(|_| invalid())? {
        Permission::Read(path) => workspace.to_read(&locate(&path)?),
        Permission::Write(path) => {
            let target = locate(&path)?;
            let is_outside = target.zone() == Zone::Outside;
            Ok(call.writable(target)?.need().filter(|_| is_outside).cloned())
        }
        Permission::Net(Some(_)) if !has_network => Err(ToolError::new(Code::Unavailable, hints::no_sockets(call))),
        Permission::Net(Some(host)) if host.contains('/') => Err(invalid()),
        need @ (Permission::Net(_) | Permission::Git | Permission::Workspace) => Ok(Some(need)),
        Permission::Edit(_) | Permission::Bash(_) => Ok(None),
        Permission::Tool(_) => Err(invalid()),
    }
}

/// Asks the user about the hosts that a running command turns out to need.
struct Asker(Call);

impl Gatekeeper for Asker {
    fn admit<'a>(&'a self, destination: &'a Destination) -> Admission<'a> {
        Box::pin(self.0.authorize(Ask::one(destination.need(), format!("connect to {destination}"))))
    }
}

/// Kills the command if its call is dropped.
struct Leash(Arc<Process>);

impl Drop for Leash {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// Runs `watch`, which blocks until `process` has ended. Meanwhile its proxy is served, and a cancellation stops it.
async fn watched<T: Send + 'static>(
    call: &Call,
    process: &Arc<Process>,
    watch: impl FnOnce(&Call, &Process) -> T + Send + 'static,
) -> Result<T, ToolError> {
    let (leash, process) = (Leash(process.clone()), process.clone());
    let watch = call.blocking(move |call| Ok(watch(call, &process)));
    let stop_if_cancelled = async {
        call.caller().cancellation().cancelled().await;
        leash.0.stop();
        std::future::pending().await
    };
    tokio::select! {
        watched = leash.0.serve_until(watch) => watched,
        never = stop_if_cancelled => never,
    }
}

async fn await_end(
    call: &Call,
    shell: &Arc<Shell>,
    started: Started,
    trust: Trust,
    mut report: Report,
    command: String,
    seconds: u64,
) -> Result<ToolOutcome, ToolError> {
    let Started { process, pipe, conditions } = started;
    let latest = LatestOutput::default();
    let shown = latest.clone();
    let watch = move |call: &Call, process: &Process| {
        let mut output = Output::default();
        let end = process.watch(pipe, Duration::from_secs(seconds), |bytes| {
            latest.add(bytes);
            output.add(bytes)
        });
        let has_passed = matches!(end, End::Exited { code: 0, .. });
        (output.into_text(call, &command, has_passed), end)
    };
    let mut refusal = None;
    let rule_on_changes = async {
        if let Trust::OnTrial { remember } = &trust {
            refusal = Some(effects::rule_on_changes(call, &process, remember).await);
        }
        std::future::pending::<Infallible>().await
    };
    let (text, end) = tokio::select! {
        watched = watched(call, &process, watch) => watched?,
        never = rule_on_changes => match never {},
        never = shown.report(call) => match never {},
    };
    report.output = text;
    match refusal {
        Some(refusal) => report.fail(refusal),
        None => {
            report.ended(&end, seconds);
            hints::add(&mut report, call, &conditions, &process);
        }
    }
    shell.conclude(call, report).await
}

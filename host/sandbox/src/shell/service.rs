//! Programs that the host itself runs on workspace content. They are confined as commands are.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remit_protocol::{Code, Permission, ToolError};
use tokio::net::unix::pipe;
use tokio::task::JoinHandle;

use super::{End, GitNeeds, Process, Program, Reach, Sandbox, ShellConfig, Streams};
use crate::Workspace;
use crate::net::Unasked;

const MAX_ERROR_BYTES: usize = 4096;
const MAX_CAPTURED_BYTES: usize = 512 << 20;

/// A long-lived program that is spoken to through its standard input and output, such as an MCP server.
pub struct Service {
    /// Its standard input.
    pub stdin: pipe::Sender,
    /// Its standard output.
    pub stdout: pipe::Receiver,
    /// Keeps it alive.
    pub handle: ServiceHandle,
}

/// Dropping this kills the program and all that it started.
pub struct ServiceHandle {
    process: Arc<Process>,
    errors: Arc<Mutex<Vec<u8>>>,
    ended: Option<JoinHandle<()>>,
    end: Arc<Mutex<Option<End>>>,
}

impl Service {
    /// Starts the program `arguments[0]` in the workspace, in a sandbox of its own, with `held` and nothing to ask for.
    /// It can read the workspace, less the hard denies, and changes what `edit` covers directly.
    pub async fn start(
        config: &ShellConfig,
        workspace: &Arc<Workspace>,
        held: &[Permission],
        arguments: Vec<OsString>,
        environment: Vec<(OsString, OsString)>,
    ) -> Result<Self, ToolError> {
        let failed = |error| ToolError::io("Cannot start the program", &error);
        let [(input, stdin), (stdout, output), (stderr, errors)] =
            [io::pipe().map_err(failed)?, io::pipe().map_err(failed)?, io::pipe().map_err(failed)?];
        let streams = Streams { output: output.into(), errors: errors.into(), input: Some(input.into()) };
        let mut program =
            Program { arguments, folder: workspace.root().into(), environment, is_service: true, ..Program::default() };
        let (config, workspace, held) = (config.clone(), workspace.clone(), workspace.denies().clamp(held));
        let launch = tokio::task::spawn_blocking(move || {
            let sandbox = Sandbox::start(&config, &workspace)?;
            let mut reach = sandbox.reach(&workspace, &held)?;
            let_in_workspace(&workspace, &held, &mut reach).map_err(failed)?;
            let repository = workspace.repository();
            let needs = GitNeeds { repository: repository.as_ref(), ..GitNeeds::default() };
            let git = sandbox.set_up_git(&workspace, &needs, &mut reach).map_err(failed)?;
            program.environment.splice(..0, git.environment);
            sandbox.launch(&workspace, reach, &program, streams, Arc::new(Unasked))
        });
        let process = launch.await.map_err(|error| failed(io::Error::other(error)))??;
        let errors = Arc::<Mutex<Vec<u8>>>::default();
        let tail = errors.clone();
        let keep = move |bytes: &[u8]| {
            let mut tail = tail.lock();
            tail.extend(bytes);
            let excess = tail.len().saturating_sub(MAX_ERROR_BYTES);
            tail.drain(..excess);
            true
        };
        let end = Arc::<Mutex<Option<End>>>::default();
        let noted = end.clone();
        let watch = move |process: &Process| *noted.lock() = Some(process.watch(stderr, Duration::MAX, keep));
        let ended = process.watch_apart(watch).map_err(failed)?;
        let handle = ServiceHandle { process, errors, ended: Some(ended), end };
        let stdin = pipe::Sender::from_owned_fd(stdin.into()).map_err(failed)?;
        Ok(Self { stdin, stdout: pipe::Receiver::from_owned_fd(stdout.into()).map_err(failed)?, handle })
    }
}

fn let_in_workspace(workspace: &Workspace, held: &[Permission], reach: &mut Reach) -> io::Result<()> {
    // It sees the real files, which nothing in a session that works in a draft may change.
    let (held, workspace) = (if workspace.is_layered() { &[] } else { held }, workspace.real());
    // No guard can keep a program from making a new dot-entry in the home folder.
    let may_edit_all = held.contains(&Permission::Edit(None)) && workspace.home_within().is_none();
    reach.open(workspace.root(), may_edit_all);
    for permission in held.iter().filter(|_| !may_edit_all) {
        let Permission::Edit(Some(path)) = permission else { continue };
        let target = workspace.entry(&workspace.top(), path);
        let holds_home = workspace.home_within().is_some_and(|home| home.starts_with(target.absolute()));
        if workspace.to_write(&target).is_ok() && !holds_home {
            reach.open(target.absolute(), true);
        }
    }
    if held.iter().any(|held| matches!(held, Permission::Edit(_))) {
        workspace.reserve_protected(workspace.root())?;
    }
    reach.guard(workspace.guards(&workspace.top(), &[])?);
    Ok(())
}

impl ServiceHandle {
    /// The end of what it has written to its standard error.
    pub fn errors(&self) -> String {
        String::from_utf8_lossy(&self.errors.lock()).into()
    }

    /// The first few connections that its proxy refused.
    pub fn refusals(&self) -> Vec<ToolError> {
        self.process.refusals()
    }

    /// Gives it `patience` to end by itself, then sends SIGTERM, and kills it if that does not help either.
    pub async fn wind_down(&mut self, patience: Duration) {
        let Some(mut ended) = self.ended.take() else { return };
        if tokio::time::timeout(patience, &mut ended).await.is_err() {
            self.process.stop();
            let _ = ended.await;
        }
    }

    /// Kills it, and returns when it and its descendants are gone.
    pub async fn stop(&mut self) {
        self.process.kill();
        self.wait().await;
    }

    /// Returns how it ended, when it and its descendants are gone.
    pub async fn wait(&mut self) -> Option<End> {
        if let Some(ended) = &mut self.ended {
            let _ = ended.await;
            self.ended = None;
        }
        self.end.lock().clone()
    }
}

impl Drop for ServiceHandle {
    fn drop(&mut self) {
        self.process.kill();
    }
}

impl Process {
    /// Runs `watch` on a thread of its own, so that a program that runs for hours holds none of the runtime's, and
    /// serves the proxy meanwhile. The task ends when `watch` has returned.
    pub fn watch_apart(self: &Arc<Self>, watch: impl FnOnce(&Self) + Send + 'static) -> io::Result<JoinHandle<()>> {
        let (done, ended) = tokio::sync::oneshot::channel::<()>();
        let (watched, served) = (self.clone(), self.clone());
        std::thread::Builder::new().name("command".into()).spawn(move || {
            watch(&watched);
            // In this order, so that whoever waits can be the last to hold the sandbox, and so removes its files.
            drop((watched, done));
        })?;
        Ok(tokio::spawn(async move { drop(served.serve_until(ended).await) }))
    }
}

/// The output of a system program that succeeds, run in `folder` and able to read nothing else of the user's.
pub(crate) fn capture(workspace: &Workspace, folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, ToolError> {
    let failed = |error| ToolError::io(arguments[0], &error);
    let sandbox = Sandbox::start(&workspace.shell.for_the_hosts_programs(workspace.root()), workspace)?;
    let mut reach = Reach::default();
    reach.open(folder, false);
    let ((reader, output), (_unread, errors)) = (io::pipe().map_err(failed)?, io::pipe().map_err(failed)?);
    let streams = Streams { output: output.into(), errors: errors.into(), input: None };
    let program =
        Program { arguments: arguments.iter().map(Into::into).collect(), folder: folder.into(), ..Program::default() };
    let process = sandbox.launch(workspace, reach, &program, streams, Arc::new(Unasked))?;
    let mut captured = Vec::new();
    let end = process.watch(reader, Duration::from_secs(30), |bytes| {
        captured.extend(bytes);
        captured.len() <= MAX_CAPTURED_BYTES
    });
    match end {
        End::Exited { code: 0, .. } => Ok(captured),
        end => Err(ToolError::new(Code::Failed, format!("{} failed: {end:?}", arguments[0]))),
    }
}

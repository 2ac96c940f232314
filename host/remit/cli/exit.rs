//! How the process ends.

use std::io::{self, Write};
use std::process::ExitCode;

use remit::protocol::RunStatus;
use remit::protocol::text::visible;
use remit::{ConfigError, SessionError};
use tokio::signal::unix::{SignalKind, signal};

/// What a subcommand returns.
pub type Outcome = anyhow::Result<Exit>;

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    NeedsApproval = 3,
    OverBudget = 4,
    Interrupted = 130,
}

impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Completed => Self::Done,
            RunStatus::Failed | RunStatus::Truncated | RunStatus::Refused => Self::Failed,
            RunStatus::NeedsApproval => Self::NeedsApproval,
            RunStatus::OverBudget | RunStatus::OutOfTurns => Self::OverBudget,
            RunStatus::Interrupted => Self::Interrupted,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// An error that the user can fix by changing the command line or the config.
pub fn usage(message: impl ToString) -> anyhow::Error {
    Usage(message.to_string()).into()
}

/// Prints the error, if there was one, and picks the exit code.
pub fn report(outcome: Outcome) -> ExitCode {
    let exit = outcome.unwrap_or_else(|error| {
        // Whoever closed the pipe has read all that they wanted.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return Exit::Done;
        }
        let _ = writeln!(io::stderr(), "remit: {}", visible(&format!("{error:#}")));
        let misused = error.is::<Usage>() || error.is::<ConfigError>() || error.is::<SessionError>();
        if misused { Exit::Usage } else { Exit::Failed }
    });
    ExitCode::from(exit as u8)
}

/// Takes over Ctrl-C, SIGTERM and SIGHUP from this call on. The future is ready once one has come.
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// A token that fires on [`interruption`].
pub fn interruption_token() -> io::Result<tokio_util::sync::CancellationToken> {
    let (signalled, token) = (interruption()?, tokio_util::sync::CancellationToken::new());
    let fired = token.clone();
    tokio::spawn(async move {
        signalled.await;
        fired.cancel();
    });
    Ok(token)
}

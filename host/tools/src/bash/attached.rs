//! A program that the user runs in an agent's sandbox, with streams of their own.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use remit_protocol::{Code, Permission, ToolCall, ToolError, ToolOutcome};
use remit_sandbox::shell::{Process, Program, Streams};

use super::effects::{Clearance, Trust};
use super::output::Report;
use super::{Asker, hints, watched};
use crate::{Ask, Call, Caller, Tools, execute_with};

/// A program to run as Bash runs a command, but with no shell around it, no time limit and no record for undo.
pub struct Attached {
    /// The program, by its path or its name in `PATH`, and its arguments.
    pub arguments: Vec<OsString>,
    /// Its standard input, output and error.
    pub streams: [OwnedFd; 3],
    /// Whether its standard input is the far end of a new pseudo-terminal, which is to be its controlling one.
    pub has_terminal: bool,
    /// Variables besides the sandbox's own.
    pub environment: Vec<(OsString, OsString)>,
    /// Gives the last of what it printed, once it has ended, so that a failure can be explained. It may block.
    pub transcript: Box<dyn FnOnce() -> String + Send>,
}

impl Attached {
    /// Runs it as the call `id` of Bash. The outcome has its exit code, and as its text only what the sandbox has to say.
    pub async fn run(self, tools: &Arc<Tools>, caller: &Caller, id: String) -> ToolOutcome {
        let words: Vec<_> = self.arguments.iter().map(|word| word.to_string_lossy()).collect();
        let command = words.join(" ");
        let request = ToolCall::new(id, "Bash", serde_json::json!({"command": command}));
        execute_with(tools, caller, &request, |call| self.run_in(call, command)).await
    }

    async fn run_in(self, call: Call, command: String) -> Result<ToolOutcome, ToolError> {
        let Self { arguments, streams: [input, output, errors], has_terminal, environment, transcript } = self;
        super::denied::check(call.workspace(), &command)?;
        let no_shell = || ToolError::new(Code::Unavailable, "This session's Bash is not Remit's own.");
        let config = call.tool().shell_config().ok_or_else(no_shell)?.clone();
        let shell = call.caller().state().shells.of(call.caller().grant());
        let _turn = shell.turn.lock().await;
        shell.start(&call, &config).await?;
        call.authorize(Ask::one(Permission::Bash(None), &command)).await?;

        let (held, launcher) = (call.caller().grant().clamp(&call.held_unasked()), shell.clone());
        let start = move |call: &Call| {
            let (conditions, report) =
                launcher.prepare(call, Clearance { held, trust: Trust::Allowed }, &command, false)?;
            let program = Program { arguments, environment, has_terminal, ..Program::default() };
            let streams = Streams { input: Some(input), output, errors };
            let process =
                launcher.launch_program(call, &conditions, program, streams, Arc::new(Asker(call.clone())))?;
            Ok((process, conditions, report))
        };
        let (process, conditions, mut report): (_, _, Report) = call.blocking(start).await?;
        // Nothing comes through this.
        let (pipe, _) = std::io::pipe().map_err(|error| ToolError::io("It was stopped", &error))?;
        let watch = move |_: &Call, process: &Process| (process.watch(pipe, Duration::MAX, |_| true), transcript());
        let (end, printed) = watched(&call, &process, watch).await?;
        report.ended(&end, 0);
        report.output = printed;
        hints::add(&mut report, &call, &conditions, &process);
        if std::mem::take(&mut report.output).is_empty() && !report.is_ok() {
            hints::add_refused_calls(&mut report, &call, &conditions, &process);
        }
        shell.conclude(&call, report).await
    }
}

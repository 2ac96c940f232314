//! Commands that go on running between calls.

use std::io::{Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use cap_std::fs::OpenOptions;
use parking_lot::Mutex;
use remit_protocol::text::one_line;
use remit_protocol::{ToolError, ToolOutcome};
use remit_sandbox::shell::End;

use super::digest::plain;
use super::hints;
use super::output::{MAX_SAVED_BYTES, Report, file_name, stopped};
use super::shell::{Shell, Started};
use crate::Call;

/// How long the call waits, to show a failure to start.
const FIRST_LOOK: Duration = Duration::from_millis(500);
const MAX_NAMED_CHARS: usize = 60;
const MAX_SHOWN_BYTES: usize = 4000;

/// Leaves the command running, with its output going to a log in scratch.
pub(super) async fn keep(
    call: &Call,
    shell: &Arc<Shell>,
    started: Started,
    mut report: Report,
    command: &str,
    seconds: u64,
) -> Result<ToolOutcome, ToolError> {
    let failed = |error| ToolError::io("It was stopped, because its log cannot be kept", &error);
    let Started { process, pipe, conditions } = started;
    let (mut log, path) = call
        .blocking(move |call| {
            let (scratch, name) =
                (call.workspace().scratch().map_err(failed)?, file_name("background").map_err(failed)?);
            let log =
                scratch.dir().open_with(&name, OpenOptions::new().append(true).create_new(true)).map_err(failed)?;
            Ok((log, scratch.path().join(name)))
        })
        .await?;
    let first = Arc::new(Mutex::new(Vec::new()));
    let name = format!("The background command `{}`", one_line(command, MAX_NAMED_CHARS));
    let (news, log_path) = (shell.news.clone(), path.clone());
    let (ending, mut ended) = tokio::sync::oneshot::channel();
    let job = process.watch_apart({
        let first = first.clone();
        move |process| {
            let end = process.watch(pipe, Duration::from_secs(seconds), |bytes| {
                let mut first = first.lock();
                let room = MAX_SHOWN_BYTES - first.len();
                first.extend(bytes.iter().take(room));
                drop(first);
                if log.stream_position().is_ok_and(|length| length > MAX_SAVED_BYTES as u64) {
                    let _ = log.set_len(0).and_then(|()| log.write_all(b"[Earlier output was dropped]\n"));
                }
                log.write_all(bytes).is_ok()
            });
            let last = match &end {
                End::Exited { code, .. } => format!("Exit code {code}"),
                End::Stopped(cause) => stopped(cause, seconds).message,
            };
            let _ = writeln!(log, "[{last}]");
            if ending.send(end).is_err() {
                let last = last.trim_end_matches('.');
                news.lock().push(format!("{name} has ended. {last}. Log: {}", log_path.display()));
            }
        }
    });
    shell.jobs.lock().push(job.map_err(failed)?);

    let end = tokio::time::timeout(FIRST_LOOK, &mut ended).await.ok().and_then(Result::ok);
    // From here on its end is news for a later result.
    ended.close();
    let end = end.or_else(|| ended.try_recv().ok());
    report.output = plain(&first.lock());
    let (pid, path) = (process.pid(), path.display());
    match &end {
        Some(end) => {
            report.ended(end, seconds);
            report.note(format!("It has ended already. Its log is {path}"));
        }
        None => report.note(format!(
            "Running in the background until this agent ends. Log: {path}  Stop it with: kill -- -{pid}"
        )),
    }
    if end.is_none() && conditions.is_writer && !conditions.is_direct() {
        report.note("What it writes reaches the workspace when you next run a command, or end.");
    }
    hints::add(&mut report, call, &conditions, &process);
    if end.is_some() { shell.conclude(call, report).await } else { Ok(report.into()) }
}

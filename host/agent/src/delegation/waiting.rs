//! `TaskWait` and `TaskStop`. Each is registered with no inbox; an agent that may delegate gets instances of its own.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_tools::files::args::loose;
use remit_tools::{Call, Caller, Tool};
use serde::Deserialize;

use super::{Background, list};
use crate::agent::Inbox;
use crate::names::{TASK_STOP, TASK_WAIT};

/// No delegate runs longer, so a larger number is of milliseconds, which other hosts count.
const MAX_SECONDS: f64 = 21_600.0;

#[derive(Default)]
pub(super) struct TaskWait(pub(super) Arc<Inbox>);

#[derive(Default)]
pub(super) struct TaskStop(pub(super) Arc<Inbox>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(default, deserialize_with = "list", alias = "id", alias = "task_id")]
    ids: Vec<String>,
    #[serde(default, deserialize_with = "loose")]
    timeout: Option<f64>,
}

impl Arguments {
    fn of(call: &Call, background: &Background) -> Result<Self, ToolError> {
        let arguments: Self = call.args()?;
        let Some(unknown) = arguments.ids.iter().find(|id| !background.has_started(id)) else { return Ok(arguments) };
        let running = Vec::from_iter(background.running().into_iter().map(|(id, _)| id));
        let running = if running.is_empty() { "none".into() } else { running.join(", ") };
        let message = format!("You left no delegate {unknown} in the background. Running there now: {running}.");
        Err(ToolError::new(Code::NotFound, message))
    }

    fn means(&self, id: &str) -> bool {
        self.ids.is_empty() || self.ids.iter().any(|meant| meant == id)
    }

    fn patience(&self) -> Result<Duration, ToolError> {
        let Some(time) = self.timeout else { return Ok(Duration::MAX) };
        Duration::try_from_secs_f64(if time > MAX_SECONDS { time / 1000.0 } else { time })
            .map_err(|_| ToolError::new(Code::InvalidArguments, "timeout is a number of seconds, from 0."))
    }

    /// The reports of those that have ended, and a line for each of the others.
    fn outcome(&self, background: &Background) -> ToolOutcome {
        // In this order, so that one which ends in between is in both lists rather than in neither.
        let mut running = background.running();
        let reports = background.take_reports(|id| self.means(id));
        let has_report = |id: &str| reports.iter().any(|report| report.id == id);
        running.retain(|(id, _)| self.means(id) && !has_report(id));

        let mut parts: Vec<_> = reports.iter().map(|report| report.text()).collect();
        for (id, began) in &running {
            parts.push(format!("[id {id}, still running after {:.1} s]", began.elapsed().as_secs_f64()));
        }
        for id in self.ids.iter().filter(|id| !has_report(id) && running.iter().all(|(other, _)| other != *id)) {
            parts.push(format!("[id {id} has ended, and you were given its report earlier]"));
        }
        if parts.is_empty() {
            parts.push("No delegate is running in the background, and you have every report.".into());
        }
        let mut outcome = ToolOutcome::ok(parts.join("\n\n"));
        outcome.details.delegates = reports.into_iter().filter_map(|report| Some(*report.result?)).collect();
        outcome
    }
}

#[async_trait]
impl Tool for TaskWait {
    fn name(&self) -> &str {
        TASK_WAIT
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        const SCHEMA: &str = r#"{"type":"object","properties":{"ids":{"type":"array","items":{"type":"string"}},"timeout":{"type":"number","description":"Seconds"}}}"#;
        ToolSpec::new(TASK_WAIT, "Wait for the reports of background delegates; by default, all.", SCHEMA)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let background = &self.0.background;
        let arguments = Arguments::of(call, background)?;
        let patience = arguments.patience()?;
        tokio::select! {
            _ = tokio::time::timeout(patience, background.until_ended(|id| arguments.means(id))) => {}
            () = self.0.until_steered() => {}
        }
        Ok(arguments.outcome(background))
    }
}

#[async_trait]
impl Tool for TaskStop {
    fn name(&self) -> &str {
        TASK_STOP
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        const SCHEMA: &str =
            r#"{"type":"object","properties":{"ids":{"type":"array","items":{"type":"string"}}},"required":["ids"]}"#;
        ToolSpec::new(TASK_STOP, "Stop background delegates.", SCHEMA)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let background = &self.0.background;
        let arguments = Arguments::of(call, background)?;
        if arguments.ids.is_empty() {
            return Err(ToolError::new(Code::InvalidArguments, "`ids` is empty. Name each delegate to stop."));
        }
        background.dismiss(|id| arguments.means(id));
        background.until_ended(|id| arguments.means(id)).await;
        Ok(arguments.outcome(background))
    }
}

//! After a command: bringing its changes from its view to the workspace, through the one write path.

use std::path::PathBuf;
use std::sync::Arc;

use remit_protocol::{Code, ToolError};

use super::output::Report;
use super::shell::Shell;
use super::view::{Scene, Verdict};
use crate::Call;
use crate::files::text::shown;
use crate::files::{self, Leave};

const MAX_NAMES: usize = 20;

pub(super) async fn after_command(
    call: &Call,
    shell: &Arc<Shell>,
    scene: &Scene,
    report: &mut Report,
) -> Result<(), ToolError> {
    if !scene.is_direct() {
        files_of(call, shell, scene, report).await?;
    }
    if scene.has_git {
        let _alone = call.lock(&call.workspace().entry(&call.workspace().top(), ".git")).await;
        let shell = shell.clone();
        let failures = call.blocking(move |_| Ok(shell.views().publish_git())).await?;
        failures.into_iter().for_each(|failure| report.fail(failure));
    }
    Ok(())
}

async fn files_of(call: &Call, shell: &Arc<Shell>, scene: &Scene, report: &mut Report) -> Result<(), ToolError> {
    let (scanned, settled, began, kind) = (shell.clone(), shell.clone(), scene.began, scene.kind);
    let failed = |error| ToolError::io("It ran, but its changes are yet to reach the workspace", &error);
    let (found, changes) =
        match call.blocking(move |call| scanned.views().scan(call, kind, began).map_err(failed)).await {
            Ok(scan) => scan,
            Err(error) => {
                report.fail(error);
                return Ok(());
            }
        };
    if found.is_empty() {
        return Ok(());
    }
    let results = files::apply(call, changes, Leave::Given).await?;
    let verdicts = call.blocking(move |call| Ok(settled.views().settle(call, kind, found, results))).await?;

    // A writer's build output stays private as a matter of course. Anything else that it could not write is an error.
    let (errors, private): (Vec<_>, Vec<_>) = verdicts.iter().partition(|verdict| match &verdict.failure {
        Some(failure) if failure.code == Code::Denied => scene.is_writer && !verdict.is_ignored,
        failure => failure.is_some(),
    });
    if let Some(first) = errors.first().and_then(|verdict| verdict.failure.as_ref()) {
        let message = format!("These changes did NOT reach the workspace: {}. {}", names(&errors), first.message);
        report.fail(ToolError { message, ..first.clone() });
    }
    if !private.is_empty() {
        let why = if scene.is_writer { "not this agent's to change" } else { "this agent cannot change the workspace" };
        report.note(format!("Kept private and discarded when this agent ends ({why}): {}", names(&private)));
    }
    Ok(())
}

/// A folder stands for all that it holds.
fn names(verdicts: &[&Verdict]) -> String {
    let mut sorted: Vec<(&PathBuf, bool)> = verdicts.iter().map(|verdict| (&verdict.path, verdict.is_folder)).collect();
    sorted.sort();
    sorted.dedup_by(|inner, outer| inner.0.starts_with(outer.0));
    let name = |(path, is_folder): &(&PathBuf, bool)| shown(path) + if *is_folder { "/" } else { "" };
    let mut names: Vec<_> = sorted.iter().take(MAX_NAMES).map(name).collect();
    names.extend((sorted.len() > MAX_NAMES).then(|| format!("and {} more", sorted.len() - MAX_NAMES)));
    names.join(", ")
}

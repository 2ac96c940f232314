//! After a command: bringing its changes from its view to the workspace, through the one write path.

use std::path::PathBuf;
use std::sync::Arc;

use remit_protocol::{Code, FileDiff, ToolError};
use remit_sandbox::workspace::Target;

use super::output::Report;
use super::shell::Shell;
use super::view::{Scene, Verdict};
use crate::Call;
use crate::files::text::shown;
use crate::files::{self, Change, Leave, New};

const MAX_NAMES: usize = 20;
const MAX_DIFFED_FILES: usize = 50;
const MAX_DIFFED_BYTES: u64 = 1 << 20;
const MAX_DIFF_BYTES: usize = 64 << 10;

pub(super) async fn after_command(
    call: &Call,
    shell: &Arc<Shell>,
    scene: &Scene,
    report: &mut Report,
) -> Result<(), ToolError> {
    let is_kept = scene.is_direct() || files_of(call, shell, scene, report).await?;
    if scene.has_git {
        let _alone = call.lock(&call.workspace().entry(&call.workspace().top(), ".git")).await;
        let shell = shell.clone();
        let failures = call.blocking(move |_| Ok(shell.views().publish_git(is_kept))).await?;
        failures.into_iter().for_each(|failure| report.fail(failure));
    }
    Ok(())
}

/// Returns false if they were all dropped, as git's data must then be.
async fn files_of(call: &Call, shell: &Arc<Shell>, scene: &Scene, report: &mut Report) -> Result<bool, ToolError> {
    let (scanned, settled, began, kind) = (shell.clone(), shell.clone(), scene.began, scene.kind);
    let failed = |error| ToolError::io("It ran, but its changes are yet to reach the workspace", &error);
    let has_git = scene.has_git;
    let scan = call.blocking(move |call| {
        let mut views = scanned.views();
        let (found, changes) = views.scan(call, kind, began).map_err(failed)?;
        // A stash or a checkout moves content between the files and git's data, so half of one would lose it.
        let obstacle = has_git.then(|| found.obstacle(call, &changes)).flatten().filter(|_| views.has_git_changes());
        Ok((found, changes, obstacle))
    });
    let (found, changes, obstacle) = match scan.await {
        Ok(scan) => scan,
        // The files stay in the view and arrive with the next command, so git's data must not be dropped.
        Err(error) => {
            report.fail(error);
            return Ok(true);
        }
    };
    if found.is_empty() {
        return Ok(true);
    }
    if let Some(obstacle) = obstacle {
        let undone = vec![Err(ToolError::new(Code::Conflict, "")); changes.len()];
        call.blocking(move |call| Ok(settled.views().settle(call, kind, found, undone))).await?;
        let all = "NOTHING that this command did reached the workspace or the repository, since git's data and the files go together.";
        report.fail(ToolError { message: format!("{all} {}", obstacle.message), ..obstacle });
        return Ok(false);
    }
    let is_deletion = |(_, change): &(usize, &Change)| matches!(change.new, New::Absent);
    let deletions: Vec<_> = changes
        .iter()
        .enumerate()
        .filter(is_deletion)
        .map(|(at, change)| (at, change.target.relative().to_owned()))
        .collect();
    let (before, changes) = call.blocking(move |call| Ok((contents(call, &changes), changes))).await?;
    let results = files::apply(call, changes, Leave::Given).await?;
    let deleted: Vec<_> = deletions.into_iter().filter(|(at, _)| results[*at].is_ok()).map(|(_, path)| path).collect();
    let verdicts;
    (report.diffs, verdicts) = call
        .blocking(move |call| Ok((diff(before, &results), settled.views().settle(call, kind, found, results))))
        .await?;

    // A writer's build output stays private as a matter of course. Anything else that it could not write is an error.
    let (errors, private): (Vec<_>, Vec<_>) = verdicts.iter().partition(|verdict| match &verdict.failure {
        Some(failure) if failure.code == Code::Denied => scene.is_writer && !verdict.is_ignored,
        failure => failure.is_some(),
    });
    if let Some(first) = errors.first().and_then(|verdict| verdict.failure.as_ref()) {
        let message =
            format!("These changes did NOT reach the workspace: {}. {}", names(paths(&errors)), first.message);
        report.fail(ToolError { message, ..first.clone() });
        if !deleted.is_empty() {
            report.note(format!(
                "These were deleted all the same: {}",
                names(deleted.iter().map(|path| (path, false)).collect())
            ));
        }
    }
    if !private.is_empty() {
        let why = if scene.is_writer { "not this agent's to change" } else { "this agent cannot change the workspace" };
        report.note(format!("Kept private and discarded when this agent ends ({why}): {}", names(paths(&private))));
    }
    Ok(true)
}

/// The first few files that are about to change, each with its place among `changes` and its content.
type Contents = Vec<(usize, Target, Option<Vec<u8>>)>;

fn contents(call: &Call, changes: &[Change]) -> Contents {
    let mut ignores = call.workspace().ignores();
    let is_shown = |(_, change): &(usize, &Change)| {
        !matches!(change.new, New::Folder { .. })
            && !ignores.is_ignored(change.target.relative(), false)
            && call.check_write(&change.target).is_ok()
    };
    let read = |(index, change): (usize, &Change)| Some((index, change.target.clone(), content(&change.target)?));
    changes.iter().enumerate().filter(is_shown).take(MAX_DIFFED_FILES).filter_map(read).collect()
}

/// `None` if it is there, but is no file or too large.
fn content(target: &Target) -> Option<Option<Vec<u8>>> {
    target.stamp().ok()?.map_or(Some(None), |_| target.read(MAX_DIFFED_BYTES).ok().map(Some))
}

/// What front ends show of the changes that were made.
fn diff(before: Contents, results: &[Result<(), ToolError>]) -> Vec<FileDiff> {
    let (mut diffs, mut room) = (Vec::new(), MAX_DIFF_BYTES);
    for (_, target, old) in before.into_iter().filter(|(index, ..)| results[*index].is_ok()) {
        if let Some(new) = content(&target).filter(|new| *new != old && room > 0) {
            let diff = files::diff::between(&shown(target.relative()), old.as_deref(), new.as_deref(), room);
            room = room.saturating_sub(diff.size());
            diffs.push(diff);
        }
    }
    diffs
}

fn paths<'a>(verdicts: &[&'a Verdict]) -> Vec<(&'a PathBuf, bool)> {
    verdicts.iter().map(|verdict| (&verdict.path, verdict.is_folder)).collect()
}

/// Each path says whether it is a folder, which stands for all that it holds.
fn names(mut sorted: Vec<(&PathBuf, bool)>) -> String {
    sorted.sort();
    sorted.dedup_by(|inner, outer| inner.0.starts_with(outer.0));
    let name = |(path, is_folder): &(&PathBuf, bool)| shown(path) + if *is_folder { "/" } else { "" };
    let mut names: Vec<_> = sorted.iter().take(MAX_NAMES).map(name).collect();
    names.extend((sorted.len() > MAX_NAMES).then(|| format!("and {} more", sorted.len() - MAX_NAMES)));
    names.join(", ")
}

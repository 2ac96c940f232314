//! Publishing a draft: one changeset, under the caller's grant and approvals.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use remit_changes::draft::Contents;
use remit_changes::{Folders, New};
use remit_protocol::{Code, FileDiff, Permission, ToolError, ToolOutcome};
use remit_sandbox::workspace::walk::Stamp;

use super::Draft;
use super::plan::{Plan, Step};
use crate::files::text::{counted, listed, shown};
use crate::files::{Changeset, explain};
use crate::{Ask, Call};

/// For more paths than this, the user is asked about the folder that holds them all.
const MAX_NEEDS: usize = 12;
const MAX_CONFLICTS_NAMED: usize = 20;
const UNCHANGED: &str = "Nothing was changed, and the draft is kept.";

/// What the workspace held at each path that is to change. The same plan follows from the same state.
type State = Vec<(PathBuf, Option<Stamp>)>;

enum Attempt {
    Done(Box<ToolOutcome>),
    MustAsk(Ask, State),
}

/// Gives the caller's workspace all that `draft` holds, merged with what has changed since, or nothing. If the workspace
/// changes while the user is asked, the user is asked again about the new diff.
pub async fn apply(call: &Call, draft: Arc<Draft>) -> Result<ToolOutcome, ToolError> {
    let not_applied = |error: ToolError| ToolError { message: format!("{} {UNCHANGED}", error.message), ..error };
    let mut approved = None;
    loop {
        let (draft, state) = (draft.clone(), approved.take());
        match call.blocking(move |call| attempt(call, &draft, state)).await.map_err(not_applied)? {
            Attempt::Done(outcome) => return Ok(*outcome),
            Attempt::MustAsk(ask, state) => {
                call.authorize(ask).await.map_err(not_applied)?;
                approved = Some(state);
            }
        }
    }
}

fn attempt(call: &Call, draft: &Draft, approved: Option<State>) -> Result<Attempt, ToolError> {
    let id = draft.id();
    let contents = draft.stored.contents().map_err(|error| ToolError::io(format!("The draft {id}"), &error))?;
    let plan = Plan::new(call, &contents)?;
    if !plan.conflicts.is_empty() {
        let (named, others) = plan.conflicts.split_at(plan.conflicts.len().min(MAX_CONFLICTS_NAMED));
        let more = if others.is_empty() { String::new() } else { format!("; and {} more", others.len()) };
        let message = format!(
            "The draft {id} is in conflict with the workspace: {}{more}. Make that change yourself, or start a new draft.",
            named.join("; ")
        );
        return Err(ToolError::new(Code::Conflict, message));
    }
    let found = |step: &Step| (step.change.path.clone(), step.found.as_ref().map(|found| found.stamp));
    let state = State::from_iter(plan.steps.iter().map(found));
    let diffs = Vec::from(plan.diffs());
    if approved.as_ref() != Some(&state) && plan.steps.iter().any(|step| step.place.need().is_some()) {
        return Ok(Attempt::MustAsk(ask(call, &plan, diffs), state));
    }
    let mut outcome = publish(call, draft, &contents, plan)?;
    outcome.details.diffs = diffs;
    Ok(Attempt::Done(outcome.into()))
}

fn ask(call: &Call, plan: &Plan, diffs: Vec<FileDiff>) -> Ask {
    let remember = Vec::from_iter(plan.steps.iter().filter_map(|step| step.place.need().cloned()));
    let mut paths = plan.steps.iter().map(|step| &*step.change.path);
    let first = paths.next().unwrap_or(Path::new(""));
    let around = paths.fold(first, |folder, path| folder.ancestors().find(|it| path.starts_with(it)).unwrap_or(folder));
    let of_all = Permission::Edit(Some(around.into()).filter(|_| around != ""));
    let is_many = remember.iter().filter(|need| !call.is_allowed(need)).count() > MAX_NEEDS;
    let needs = if is_many && call.caller().grant().permits(&of_all) { vec![of_all] } else { remember.clone() };
    Ask { needs, remember, ..Ask::default() }.showing(diffs)
}

fn publish(call: &Call, draft: &Draft, contents: &Contents, plan: Plan) -> Result<ToolOutcome, ToolError> {
    let Plan { steps, merged, skipped, mut spared, .. } = plan;
    let (mut changeset, mut files, mut unlinked) = (Changeset::by(draft.id()), Vec::new(), Vec::new());
    for Step { change, place, found, new, keep } in steps {
        let old = found.as_ref().map(|found| found.stamp);
        if matches!(new, New::File { .. }) && found.is_some_and(|found| !found.is_folder() && found.stamp.links > 1) {
            unlinked.push(change.path.clone());
        }
        files.extend(change.is_of_file().then(|| place.target().clone()));
        changeset.add(place, old, new, keep);
    }
    let applied =
        changeset.commit(call, Folders::Unlock, None).map_err(|failure| explain(call.workspace(), &failure))?;
    files.iter().for_each(|file| call.touched(file));
    // If this fails, applying it again finds nothing left to do.
    let _ = draft.stored.clear(contents);

    let id = draft.id();
    let mut text = match (files.len(), contents.changes.is_empty()) {
        (_, true) => format!("The draft {id} holds no change: it made none, or was applied already."),
        (0, _) => format!("Applied the draft {id}, which changed no file."),
        (count, _) => {
            let names = listed(files.iter().map(|file| shown(file.relative())));
            format!("Applied the draft {id} to {}: {names}", counted(count, "file"))
        }
    };
    spared.reverse();
    let notes = [
        ("Merged with what had changed meanwhile, so no test has seen them as they are now", merged),
        ("Ignored by git and written in the workspace too, so left as they are there", skipped),
        ("Not deleted, because they hold other files", spared),
        ("These had other hard links, which keep the old content", unlinked),
        (
            "Replaced, and undo had no room to keep a copy",
            applied.not_kept.iter().map(|it| it.relative().into()).collect(),
        ),
    ];
    for (what, paths) in notes.iter().filter(|(_, paths)| !paths.is_empty()) {
        text += &format!("\n[{what}: {}]", listed(paths.iter().map(|path| shown(path))));
    }
    Ok(ToolOutcome::ok(text))
}

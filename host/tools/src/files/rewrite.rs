//! What Edit and Write share: from a file's present content to approved new content on disk.

use std::sync::Arc;

use blake3::Hash;
use remit_changes::{Cause, Content, Folders, New, Reason};
use remit_protocol::{Code, FileDiff, ToolError, ToolOutcome};
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp};

use super::read_files::Knowledge;
use super::{Changeset, diff, explain, look, text};
use crate::door::{Purpose, Writable};
use crate::journal::{Keep, MAX_FILE_BYTES, Rewritten};
use crate::{Ask, Call};

/// The most of a diff that users are shown, and that the model is.
const MAX_DIFF_BYTES: usize = 64 << 10;
const MAX_ECHO_BYTES: usize = 3 << 10;
/// How often a change is worked out afresh for a file that another process keeps changing.
const MAX_ATTEMPTS: usize = 5;

/// A file as it is.
pub(super) struct Old {
    pub(super) bytes: Vec<u8>,
    pub(super) hash: Hash,
    stamp: Stamp,
}

/// A file as it is to be.
pub(super) struct Draft {
    pub(super) bytes: Vec<u8>,
    /// What the model is told once it is.
    pub(super) summary: String,
    /// Whether the change may be other than the model expects, so that it is shown the diff.
    pub(super) needs_echo: bool,
}

/// Turns a file, or the lack of one, into a [`Draft`]. The same content must give the same draft.
pub(super) trait Rewriter: Send + Sync + 'static {
    fn draft(&self, call: &Call, target: &Target, old: Option<&Old>) -> Result<Draft, ToolError>;
}

/// The user's leave.
#[derive(Clone, Copy, PartialEq)]
enum Approved {
    Anything,
    /// The change of the content with this hash, or of no file.
    ChangeOf(Option<Hash>),
    Nothing,
}

enum Attempt {
    Done(Box<ToolOutcome>),
    Ask(FileDiff, Approved),
    /// Another process changed the file between reading and writing it.
    Overtaken(ToolError),
}

/// No lock is held while the user is asked. If the file changes meanwhile, the user is asked again about the new diff.
pub(super) async fn run(call: &Call, path: String, rewriter: impl Rewriter) -> Result<ToolOutcome, ToolError> {
    let file = call.blocking(move |call| call.writable(call.locate(&path, Purpose::Change)?)).await?;
    let needs = Vec::from_iter(file.need().cloned());
    let mut approved =
        if needs.iter().all(|need| call.is_allowed(need)) { Approved::Anything } else { Approved::Nothing };
    let (rewriter, mut shown, mut attempts_left) = (Arc::new(rewriter), vec![], MAX_ATTEMPTS);
    loop {
        if approved != Approved::Nothing {
            // "Allow for this session" covers this one path.
            let ask = Ask { needs: needs.clone(), remember: needs.clone(), ..Ask::default() };
            call.authorize(ask.showing(std::mem::take(&mut shown))).await?;
        }
        let (lock, target, rewriter) = (call.lock(file.target()).await, file.target().clone(), rewriter.clone());
        let attempted = call.blocking(move |call| {
            let _held = lock;
            // A delegate may have claimed the path while the approval was awaited.
            attempt(call, call.writable(target)?, &*rewriter, approved)
        });
        match attempted.await? {
            Attempt::Done(outcome) => return Ok(*outcome),
            Attempt::Ask(diff, leave) => (shown, approved) = (vec![diff], leave),
            Attempt::Overtaken(_) if approved == Approved::Anything && attempts_left > 1 => attempts_left -= 1,
            Attempt::Overtaken(conflict) => return Err(conflict),
        }
    }
}

fn attempt(call: &Call, file: Writable, rewriter: &impl Rewriter, approved: Approved) -> Result<Attempt, ToolError> {
    let target = &file.target().clone();
    let old = load(call, target)?;
    let Draft { bytes, mut summary, needs_echo } = rewriter.draft(call, target, old.as_ref())?;
    let (old_bytes, old_hash) = old.as_ref().map(|old| (&old.bytes[..], old.hash)).unzip();
    if old_bytes == Some(&bytes) {
        return Ok(Attempt::Done(ToolOutcome::ok(format!("{target} already has this content.")).into()));
    }
    let diff = diff::between(&look::shown(target, target.relative()), old_bytes, Some(&bytes), MAX_DIFF_BYTES);
    if ![Approved::Anything, Approved::ChangeOf(old_hash)].contains(&approved) {
        return Ok(Attempt::Ask(diff, Approved::ChangeOf(old_hash)));
    }
    let (hash, stamp, mut changeset) = (blake3::hash(&bytes), old.as_ref().map(|old| old.stamp), Changeset::default());
    changeset.add(
        file,
        stamp,
        New::File { content: Content::Bytes(bytes), mode: None, modified: None },
        Keep::IfPossible,
    );
    let rewritten = Rewritten { old: old_bytes.zip(old_hash), new: hash };
    if let Err(failure) = changeset.commit(call, Folders::AsTheyAre, Some(rewritten)) {
        let mut error = explain(call.workspace(), &failure);
        error.message = format!("Not written: {}", error.message);
        return match &failure.cause {
            Cause::Conflicts(conflicts) if conflicts.iter().all(|it| it.reason == Reason::Changed) => {
                error.message += " Read it again.";
                Ok(Attempt::Overtaken(error))
            }
            _ => Err(error),
        };
    }
    call.touched(target);
    if stamp.is_some_and(|stamp| stamp.links > 1) {
        summary += " It had other hard links, which keep the old content.";
    }

    call.caller().activity().edit_failures.remove(&target.to_string());
    let seen = &call.caller().state().read_files;
    if old.as_ref().is_none_or(|old| old.bytes.is_empty() || matches!(seen.of(target, old.hash), Knowledge::All)) {
        seen.note_all(target, hash);
    }
    if target.is_temporary() {
        summary += " That folder is yours alone, and is deleted when you end.";
    }
    let echo = if needs_echo { echo(diff.clone()) } else { String::new() };
    let mut outcome = ToolOutcome::ok(format!("{summary}\n{echo}").trim_end_matches('\n'));
    outcome.details.diffs = vec![diff];
    Ok(Attempt::Done(outcome.into()))
}

fn echo(mut diff: FileDiff) -> String {
    diff.cut(MAX_ECHO_BYTES);
    diff.body()
}

fn load(call: &Call, target: &Target) -> Result<Option<Old>, ToolError> {
    let failure = |error| look::failure(call.workspace(), target, &error);
    let Some(stamp) = target.stamp().map_err(failure)? else {
        // Missing folders are made, but a file in the place of one is a mistake.
        let mut above =
            target.absolute().ancestors().filter_map(|path| call.workspace().unchecked(path).stamp().ok()?);
        return match above.next().map(|nearest| nearest.kind()) {
            Some(Kind::File | Kind::Other) => Err(failure(rustix::io::Errno::NOTDIR.into())),
            _ => Ok(None),
        };
    };
    let bytes = target.read(MAX_FILE_BYTES).map_err(failure)?;
    // A rename would get past this mark, but whoever set it meant it.
    // Where the whole checkout is read-only it says nothing of one file, and a draft is the way to work on that.
    let is_read_only = |stamp: Stamp| stamp.mode & 0o222 == 0;
    let is_draft_of_read_only =
        || call.workspace().is_layered() && Stamp::of(call.workspace().dir()).is_ok_and(is_read_only);
    if is_read_only(stamp) && !is_draft_of_read_only() {
        let message = format!("{target} is marked read-only. If it should change, run `chmod u+w` on it first.");
        return Err(ToolError::new(Code::Failed, message));
    }
    Ok(Some(Old { hash: blake3::hash(&bytes), bytes, stamp }))
}

/// The refusal of new content that is larger than any file these tools change.
pub(super) fn too_large(target: &Target) -> ToolError {
    let limit = text::counted(MAX_FILE_BYTES as usize, "byte");
    ToolError::new(Code::TooLarge, format!("{target} would be larger than the limit of {limit}. Use Bash on it."))
}

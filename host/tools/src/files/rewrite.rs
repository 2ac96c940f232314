//! What Edit and Write share: from a file's present content to approved new content on disk.

use std::sync::Arc;

use blake3::Hash;
use remit_protocol::{Code, FileDiff, ToolError, ToolOutcome};
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::Stamp;

use super::change::{commit, request};
use super::read_files::Knowledge;
use super::{Change, Expect, New, diff, look, text};
use crate::Call;
use crate::journal::{Known, MAX_FILE_BYTES};

/// The most of a diff that users are shown, and that the model is.
const MAX_DIFF_BYTES: usize = 64 << 10;
const MAX_ECHO_BYTES: usize = 3 << 10;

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
}

/// No lock is held while the user is asked. If the file changes meanwhile, the user is asked again about the new diff.
pub(super) async fn run(call: &Call, path: String, rewriter: impl Rewriter) -> Result<ToolOutcome, ToolError> {
    let located = call.blocking(move |call| {
        let target = call.workspace().locate(path)?;
        call.check_write(&target).map(|need| (target, Vec::from_iter(need)))
    });
    let (target, needs) = located.await?;
    let mut approved = Approved::Nothing;
    let rewriter = Arc::new(rewriter);
    let mut shown = vec![];
    if needs.iter().all(|need| call.is_allowed(need)) {
        approved = Approved::Anything;
    }
    loop {
        if approved != Approved::Nothing {
            call.authorize(request(needs.clone(), String::new()).showing(shown)).await?;
        }
        let (lock, target, rewriter) = (call.lock(&target).await, target.clone(), rewriter.clone());
        let attempted = call.blocking(move |call| {
            let _held = lock;
            attempt(call, &target, &*rewriter, approved)
        });
        match attempted.await? {
            Attempt::Done(outcome) => return Ok(*outcome),
            Attempt::Ask(diff, leave) => (shown, approved) = (vec![diff], leave),
        }
    }
}

fn attempt(call: &Call, target: &Target, rewriter: &impl Rewriter, approved: Approved) -> Result<Attempt, ToolError> {
    let old = load(call, target)?;
    let Draft { bytes, summary } = rewriter.draft(call, target, old.as_ref())?;
    let (old_bytes, old_hash) = old.as_ref().map(|old| (&old.bytes[..], old.hash)).unzip();
    if old_bytes == Some(&bytes) {
        return Ok(Attempt::Done(ToolOutcome::ok(format!("{target} already has this content.")).into()));
    }
    let diff = diff::between(&look::shown(target, target.relative()), old_bytes, Some(&bytes), MAX_DIFF_BYTES);
    if ![Approved::Anything, Approved::ChangeOf(old_hash)].contains(&approved) {
        return Ok(Attempt::Ask(diff, Approved::ChangeOf(old_hash)));
    }
    let hash = blake3::hash(&bytes);
    let expect = old.as_ref().map_or(Expect::Absent, |old| Expect::Stamp(old.stamp));
    let change = Change { target: target.clone(), expect, new: New::Bytes(bytes), is_moved: false };
    commit(call, call.tools().journal(), change, Known { before: old_bytes.zip(old_hash), after: Some(hash) })?;
    call.touched(target);

    call.caller().activity().edit_failures.remove(&target.to_string());
    let seen = &call.caller().state().read_files;
    if old.as_ref().is_none_or(|old| old.bytes.is_empty() || matches!(seen.of(target, old.hash), Knowledge::All)) {
        seen.note_all(target, hash);
    }
    // The model has just written all of a new file, and needs no echo of it.
    let echo = if old.is_some() { echo(diff.clone()) } else { String::new() };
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
    let Some(stamp) = target.stamp().map_err(failure)? else { return Ok(None) };
    let bytes = target.read(MAX_FILE_BYTES).map_err(failure)?;
    // A rename would get past this mark, but whoever set it meant it.
    if stamp.mode & 0o222 == 0 {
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

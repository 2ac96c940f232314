//! A replacement that is checked for a conflict, and described for the log before it is made.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use remit_protocol::ToolError;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Stamp;
use remit_sandbox::workspace::{Target, Zone};

use super::state::{Seen, State};
use crate::files::{New, replace_if};

/// What a writer knows already, so that it need not be read or hashed again.
#[derive(Default)]
pub(crate) struct Known<'a> {
    /// The content that is replaced, and its hash.
    pub(crate) before: Option<(&'a [u8], blake3::Hash)>,
    /// The hash of the new content.
    pub(crate) after: Option<blake3::Hash>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteError {
    #[error("it changed meanwhile")]
    Conflict,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One path's change, ready for the log.
pub(super) struct Entry<'a> {
    pub(super) path: PathBuf,
    pub(super) before: State,
    pub(super) content: Option<Cow<'a, [u8]>>,
    pub(super) after: State,
}

/// Replaces what is at `target`, after giving `log` that change and the folders that were made for it.
pub(super) fn logged_replace(
    workspace: &Workspace,
    target: &Target,
    new: New,
    known: Known,
    is_expected: impl Fn(Option<Stamp>) -> bool,
    log: impl FnOnce(Vec<Entry>) -> io::Result<()>,
) -> Result<(), WriteError> {
    let (before, content) = match (known.before, target.stamp()?) {
        (Some((bytes, hash)), Some(stamp)) => (State::file(stamp.permissions(), hash), Some(bytes.into())),
        _ => Seen::at(target).map(|seen| (seen.state, seen.bytes.map(Cow::Owned)))?,
    };
    let parents = logged_path(target).ancestors().skip(1).take_while(|_| before == State::Absent);
    let parents = parents.map_while(|path| logged_target(workspace, path).ok());
    let missing: Vec<_> = parents.take_while(|parent| matches!(parent.stamp(), Ok(None))).collect();
    let after = match &new {
        New::Link(to) => State::link(to),
        New::Folder { mode } => State::Folder { mode: *mode },
        New::Absent | New::Bytes(_) | New::BytesAndMode(..) | New::Copy { .. } => State::Absent,
    };
    checked_replace(target, new, &is_expected, |file| {
        let mut entries = Vec::new();
        for parent in missing.iter().rev() {
            let after = Seen::at(parent)?.state;
            entries.push(Entry { path: logged_path(parent).into(), before: State::Absent, content: None, after });
        }
        let after = file.map_or(Ok(after), |file| State::staged(file, known.after))?;
        entries.push(Entry { path: logged_path(target).into(), before, content, after });
        log(entries)
    })
}

/// Checks for a conflict both before anything is made and just before the rename.
pub(super) fn checked_replace(
    target: &Target,
    new: New,
    is_expected: &impl Fn(Option<Stamp>) -> bool,
    log: impl FnOnce(Option<&std::fs::File>) -> io::Result<()>,
) -> Result<(), WriteError> {
    let check = || if is_expected(target.stamp()?) { Ok(()) } else { Err(WriteError::Conflict) };
    check()?;
    replace_if(target, new, |file| {
        check()?;
        Ok(log(file)?)
    })
}

/// How the log names `target`: relative inside the workspace, else absolute.
fn logged_path(target: &Target) -> &Path {
    if target.zone() == Zone::Workspace { target.relative() } else { target.absolute() }
}

/// The inverse of [`logged_path`]. No link is followed.
pub(super) fn logged_target(workspace: &Workspace, path: &Path) -> Result<Target, ToolError> {
    Ok(workspace.entry(&if path.is_absolute() { workspace.locate("/")? } else { workspace.top() }, path))
}

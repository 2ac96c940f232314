//! From what commands did to a layer, to changes for the workspace; and back, once those have been tried.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use remit_protocol::{Code, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp};

use super::layer::{Differences, Known, Layer, Source, at, essence_of, find, modified, read_link, same_content};
use super::{ViewKind, editable, overlay, respell};
use crate::Call;
use crate::files::{Change, Expect, New};

/// In a larger file, the copy view's path is left as it is.
const MAX_RESPELLED_BYTES: u64 = 1 << 20;

/// What a scan found.
#[derive(Default)]
pub(in crate::bash) struct Found {
    /// One for each change.
    entries: Vec<Entry>,
    /// Ignored folders that the agent cannot change, such as build output. They are not looked into.
    outputs: Vec<PathBuf>,
}

impl Found {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.outputs.is_empty()
    }
}

struct Entry {
    path: PathBuf,
    /// What the layer holds, which for a deletion is nothing or a whiteout.
    own: Option<Stamp>,
    /// What the workspace held.
    real: Option<Stamp>,
    is_deletion: bool,
}

/// A change that did not reach the workspace.
pub(in crate::bash) struct Verdict {
    pub path: PathBuf,
    pub is_folder: bool,
    pub is_ignored: bool,
    /// `None` if it was not tried.
    pub failure: Option<ToolError>,
}

fn is_folder(stamp: Option<Stamp>) -> bool {
    stamp.is_some_and(|stamp| stamp.kind() == Kind::Folder)
}

pub(super) fn scan(
    layer: &mut Layer,
    call: &Call,
    kind: ViewKind,
    began: SystemTime,
) -> io::Result<(Found, Vec<Change>)> {
    let workspace = call.workspace();
    let (editable, ignores) = (editable(call), Mutex::new(workspace.ignores()));
    let is_output = |path: &Path| {
        !editable.iter().any(|owned| owned.starts_with(path) || path.starts_with(owned))
            && ignores.lock().is_ignored(path, true)
    };
    let Differences { listing, changed } = layer.differences(workspace, is_output)?;
    let links =
        changed.iter().filter(|(_, own)| kind == ViewKind::Copy && own.is_some_and(|own| own.kind() == Kind::Link));
    let linked: Vec<_> = links.filter_map(|(path, _)| read_link(&at(&layer.own, path)).ok()).collect();

    let (mut found, mut deletions, mut others) = (Found::default(), Vec::new(), Vec::new());
    for (path, own) in changed {
        let (target, mine) = (at(workspace, &path), at(&layer.own, &path));
        let (real, source) = (essence_of(&target), layer.known.get(&path).and_then(|known| known.source.clone()));
        let is_deletion = own.is_none_or(|own| overlay::is_whiteout(&own));
        let was_lent = source == Some(Source::Link(target.absolute().into())) && is_folder(real);
        if was_lent && linked.contains(&target.absolute().into()) {
            // Only the link was moved, so the folder must stay where it is.
            layer.known.remove(&path);
            continue;
        }
        if (is_folder(own) || is_folder(real)) && path.file_name() != Some(".git".as_ref()) && is_output(&path) {
            let source = if kind == ViewKind::Copy { source } else { real.map(Source::Real) };
            layer.known.insert(path.clone(), Known::private(own, source));
            found.outputs.push(path);
            continue;
        }
        let hides_real = kind == ViewKind::Overlay && (!is_folder(own) || overlay::take_opacity(&mine));
        if is_folder(real) && (was_lent || hides_real) && path.file_name() != Some(".git".as_ref()) {
            for (inner, real) in workspace.walk(&target).with_ignored().collect(|entry| entry.stamp().ok())? {
                if !find(&listing, &inner).is_some_and(|own| own.kind() == Kind::Folder || real.kind() != Kind::Folder)
                {
                    let change = Change {
                        target: at(workspace, &inner),
                        expect: Expect::UnchangedSince(began),
                        new: New::Absent,
                    };
                    deletions.push((Entry { path: inner, own: None, real: Some(real), is_deletion: true }, change));
                }
            }
        }
        let new = match own {
            _ if is_deletion => real.map(|_| New::Absent),
            Some(own) => content(layer, workspace, kind, &mine, own, &target, real)?,
            None => None,
        };
        let Some(new) = new else {
            match own {
                // Such as a new date, which is kept for the next command's sake.
                Some(own) if own.kind() != Kind::Folder && !is_deletion => {
                    layer.known.insert(path, Known::private(Some(own), real.map(Source::Real)))
                }
                Some(_) => layer.known.insert(path, Known::shared(own, real.map(Source::Real), began)),
                None => layer.known.remove(&path),
            };
            continue;
        };
        let was_in_lent = path
            .ancestors()
            .any(|above| matches!(layer.known.get(above), Some(Known { source: Some(Source::Link(_)), .. })));
        let expect = match source {
            Some(Source::Real(stamp)) if stamp.kind() != Kind::Folder => Expect::Stamp(stamp),
            _ if kind == ViewKind::Overlay || was_in_lent => Expect::UnchangedSince(began.min(changed_at(own))),
            _ if is_folder(real) => Expect::UnchangedSince(began),
            _ => Expect::Absent,
        };
        let list = if is_deletion { &mut deletions } else { &mut others };
        list.push((Entry { path, own, real, is_deletion }, Change { target, expect, new }));
    }
    // A folder is emptied before it is removed, and made before it is filled.
    deletions.sort_by(|(one, _), (other, _)| other.path.cmp(&one.path));
    deletions.dedup_by(|(one, _), (other, _)| one.path == other.path);
    let changes;
    (found.entries, changes) = deletions.into_iter().chain(others).unzip();
    Ok((found, changes))
}

/// A background command can have made its change before the latest command began.
fn changed_at(own: Option<Stamp>) -> SystemTime {
    let changed = own.filter(|own| own.kind() == Kind::File).and_then(|own| own.changed.try_into().ok());
    // File times lag the clock by up to a tick.
    changed.map_or_else(SystemTime::now, |changed| {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(changed) + Duration::from_millis(20)
    })
}

/// What `target` must become to match `mine`. `None` if it does already, or `mine` is no file, folder or link.
fn content(
    layer: &Layer,
    workspace: &Workspace,
    kind: ViewKind,
    mine: &Target,
    own: Stamp,
    target: &Target,
    real: Option<Stamp>,
) -> io::Result<Option<New>> {
    // The copy's path ends with this agent, so nothing that lasts may name it.
    let lasting = |bytes: &[u8]| match respell(bytes, layer.own.root(), workspace.root(), None) {
        Cow::Owned(changed) if kind == ViewKind::Copy && !bytes.contains(&0) => Some(changed),
        _ => None,
    };
    let mode = own.permissions() & 0o777;
    let is_alike = real.is_some_and(|real| (real.kind(), real.permissions() & 0o777) == (own.kind(), mode));
    Ok(match own.kind() {
        Kind::Other => None,
        Kind::Folder => (!is_alike).then_some(New::Folder { mode }),
        Kind::Link => {
            let to = read_link(mine)?;
            let to = lasting(to.as_os_str().as_bytes()).map_or(to, |bytes| OsStr::from_bytes(&bytes).into());
            (!is_alike || read_link(target).ok().as_ref() != Some(&to)).then_some(New::Link(to))
        }
        // To compare with a secret would tell the command whether it had guessed right.
        Kind::File if is_alike && workspace.to_read(target).is_ok() && same_content(mine, target) => None,
        Kind::File => {
            let bytes = (kind == ViewKind::Copy).then(|| mine.read(MAX_RESPELLED_BYTES).ok()).flatten();
            let mine = mine.clone();
            Some(match bytes.and_then(|bytes| lasting(&bytes)) {
                Some(bytes) => New::BytesAndMode(bytes, mode),
                None => New::Copy { open: Box::new(move || Ok(mine.open_file()?.0.into_std())), mode },
            })
        }
    })
}

pub(super) fn settle(
    layer: &mut Layer,
    workspace: &Workspace,
    kind: ViewKind,
    found: Found,
    results: Vec<Result<(), ToolError>>,
) -> Vec<Verdict> {
    let (now, mut ignores) = (SystemTime::now(), workspace.ignores());
    let untried = |path| Verdict { path, is_folder: true, is_ignored: true, failure: None };
    let mut verdicts: Vec<_> = found.outputs.into_iter().map(untried).collect();
    for (Entry { path, own, real, is_deletion }, result) in found.entries.into_iter().zip(results) {
        let target = at(workspace, &path);
        let source = layer.known.remove(&path).and_then(|known| known.source);
        if result.is_ok()
            && let Some(own) = own.filter(|own| own.kind() == Kind::File)
        {
            // Build tools go by these dates.
            let _ = target.open_file().and_then(|(file, _)| file.into_std().set_modified(modified(&own)));
        }
        let after = essence_of(&target);
        let failure = result.err().filter(|failure| match is_deletion {
            // A folder stays while it holds what the command could not see, or what is reported by itself.
            true => !(is_folder(real) && failure.code == Code::Failed),
            // A folder is made anyway for a file that may be written.
            false => !(is_folder(own) && is_folder(after) && !is_folder(real)),
        });
        let is_real = matches!(source, None | Some(Source::Real(_)));
        let known = match &failure {
            _ if is_deletion && is_folder(after) || is_deletion && after.is_none() && kind == ViewKind::Copy => None,
            None => Some(Known::shared(own, after.map(Source::Real), now)),
            Some(failure) if failure.code == Code::Denied && is_real => {
                Some(Known::private(own, if kind == ViewKind::Copy { source } else { after.map(Source::Real) }))
            }
            Some(failure) if failure.code == Code::Failed && after.is_none() => Some(Known::private(own, None)),
            Some(_) => Some(Known::private(own, Some(Source::Stale))),
        };
        match known {
            Some(known) if own.is_some() || kind == ViewKind::Copy => drop(layer.known.insert(path.clone(), known)),
            // A whiteout would hide what is written into the folder later.
            _ if is_deletion && own.is_some() => drop(layer.remove(&path)),
            _ => {}
        }
        if failure.is_some() {
            let is_folder = is_folder(if is_deletion { real } else { own });
            let is_ignored = !path.iter().any(|name| name == ".git") && ignores.is_ignored(&path, is_folder);
            // A secret is often ignored too, and a write to it must not seem to have worked.
            let is_ignored = is_ignored && workspace.to_read(&target).is_ok();
            verdicts.push(Verdict { path, is_folder, is_ignored, failure });
        }
    }
    verdicts
}

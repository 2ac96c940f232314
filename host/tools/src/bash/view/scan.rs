//! From what commands did to a layer, to the changes that would make the workspace match it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use remit_protocol::{Code, ToolError};
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp};

use super::layer::{Differences, Known, Layer, Source, at, essence_of, find, is_folder, read_link, same_content};
use super::{ViewKind, copy, editable, overlay, respell};
use crate::Call;
use crate::files::{Change, Expect, New};

/// In a larger file, the copy view's path is left as it is.
const MAX_RESPELLED_BYTES: u64 = 1 << 20;

const ONLY_LINKED: &str = "Large ignored files and folders are only links in this sandbox, so they cannot be moved or \
    deleted, and tar and cp -r take the link for the content. Follow links (cp -rL, tar -h), or add needs [\"workspace\"].";

/// What a scan found.
#[derive(Default)]
pub(in crate::bash) struct Found {
    /// One for each change.
    pub(super) entries: Vec<Entry>,
    /// What is not even tried.
    pub(super) withheld: Vec<Verdict>,
}

impl Found {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.withheld.is_empty()
    }

    /// Why one of the files is not going to arrive, if that is plain already. Build output does not count.
    pub fn obstacle(&self, call: &Call, changes: &[Change]) -> Option<ToolError> {
        let (workspace, mut ignores) = (call.workspace(), call.workspace().ignores());
        let of_change = |(entry, change): (&Entry, &Change)| {
            let is_output = workspace.to_write(&change.target).is_ok() && ignores.is_ignored(&entry.path, false);
            let matters = !is_output && !is_folder(if entry.is_deletion { entry.real } else { entry.own });
            foreseen_failure(call, entry, change).filter(|_| matters)
        };
        let withheld = self.withheld.iter().find_map(|verdict| verdict.failure.clone());
        withheld.or_else(|| self.entries.iter().zip(changes).find_map(of_change))
    }
}

pub(super) struct Entry {
    pub path: PathBuf,
    /// What the layer holds, which for a deletion is nothing or a whiteout.
    pub own: Option<Stamp>,
    /// What the workspace held.
    pub real: Option<Stamp>,
    pub is_deletion: bool,
}

/// A change that did not reach the workspace.
pub(in crate::bash) struct Verdict {
    pub path: PathBuf,
    pub is_folder: bool,
    pub is_ignored: bool,
    /// `None` for an ignored folder that the agent cannot change, such as build output, which is not looked into.
    pub failure: Option<ToolError>,
}

struct Scan<'a> {
    layer: &'a mut Layer,
    call: &'a Call,
    kind: ViewKind,
    began: SystemTime,
    listing: Vec<(PathBuf, Stamp)>,
    /// The real paths that the copy view only links to, and those of them that a command has made another link to.
    linked: HashSet<PathBuf>,
    relinked: HashSet<PathBuf>,
    deletions: Vec<(Entry, Change)>,
    others: Vec<(Entry, Change)>,
    withheld: Vec<Verdict>,
}

pub(super) fn scan(
    layer: &mut Layer,
    call: &Call,
    kind: ViewKind,
    began: SystemTime,
) -> io::Result<(Found, Vec<Change>)> {
    let (editable, ignores) = (editable(call), Mutex::new(call.workspace().ignores()));
    let is_output = |path: &Path| {
        !editable.iter().any(|owned| owned.starts_with(path) || path.starts_with(owned))
            && !is_git(path)
            && ignores.lock().is_ignored(path, true)
    };
    let Differences { listing, changed } = layer.differences(call.workspace(), is_output)?;
    if changed.is_empty() {
        return Ok(Default::default());
    }
    let link = |known: &Known| if let Some(Source::Link(to)) = &known.source { Some(to.clone()) } else { None };
    let linked: HashSet<_> = layer.known.values().filter_map(link).filter(|to| !is_git(to)).collect();
    let new_links = changed.iter().filter(|(_, own)| own.is_some_and(|own| own.kind() == Kind::Link));
    let relinked = new_links
        .filter_map(|(path, _)| read_link(&at(&layer.own, path)).ok())
        .filter(|to| linked.contains(to))
        .collect();
    let (deletions, others, withheld) = Default::default();
    let mut scan = Scan { layer, call, kind, began, listing, linked, relinked, deletions, others, withheld };
    for (path, own) in changed {
        let real = essence_of(&at(call.workspace(), &path));
        if (is_folder(own) || is_folder(real)) && is_output(&path) {
            let source = if kind == ViewKind::Copy { scan.source(&path) } else { real.map(Source::Real) };
            scan.layer.known.insert(path.clone(), Known::private(own, source));
            scan.withheld.push(Verdict { path, is_folder: true, is_ignored: true, failure: None });
        } else {
            scan.consider(Entry { path, own, real, is_deletion: own.is_none_or(|own| overlay::is_whiteout(&own)) })?;
        }
    }
    scan.keep_moves_whole();
    // A folder is emptied before it is removed, and made before it is filled.
    scan.deletions.sort_by(|(one, _), (other, _)| other.path.cmp(&one.path));
    scan.deletions.dedup_by(|(one, _), (other, _)| one.path == other.path);
    let (entries, changes) = scan.deletions.into_iter().chain(scan.others).unzip();
    Ok((Found { entries, withheld: scan.withheld }, changes))
}

fn foreseen_failure(call: &Call, entry: &Entry, change: &Change) -> Option<ToolError> {
    let conflict =
        || ToolError::new(Code::Conflict, format!("{} was changed by someone else meanwhile.", change.target));
    call.check_write(&change.target).err().or_else(|| (!change.expect.is_met_by(entry.real)).then(conflict))
}

fn is_git(path: &Path) -> bool {
    path.ends_with(".git")
}

impl Scan<'_> {
    fn source(&self, path: &Path) -> Option<Source> {
        self.layer.known.get(path)?.source.clone()
    }

    fn consider(&mut self, entry: Entry) -> io::Result<()> {
        let Entry { ref path, own, real, is_deletion } = entry;
        let (target, mine) = (at(self.call.workspace(), path), at(&self.layer.own, path));
        let was_linked = self.linked.contains(target.absolute());
        // Moving or copying a link leaves what it stands for behind. Deleting one may be meant for the link alone.
        let is_relinked = |to: PathBuf| self.relinked.contains(&to);
        if (was_linked
            && (is_relinked(target.absolute().into())
                || is_deletion && !copy::is_disposable(self.call.workspace(), &target)))
            || (!self.relinked.is_empty() && read_link(&mine).is_ok_and(is_relinked))
        {
            self.withhold(entry, ToolError::new(Code::Unavailable, ONLY_LINKED));
            return Ok(());
        }
        let hides_real =
            was_linked || (self.kind == ViewKind::Overlay && (!is_folder(own) || overlay::take_opacity(&mine)));
        if hides_real && is_folder(real) && !is_git(path) {
            self.delete_under(&target)?;
        }
        let new = match own.filter(|_| !is_deletion) {
            Some(own) => self.content(&mine, own, &target, real),
            None => real.map(|_| New::Absent),
        };
        let (known, source) = (&mut self.layer.known, real.map(Source::Real));
        match new {
            Some(new) => {
                let change = Change { expect: self.expectation(&entry), target, new, is_moved: false };
                if is_deletion { &mut self.deletions } else { &mut self.others }.push((entry, change));
            }
            None if own.is_none() => drop(known.remove(path)),
            None if is_deletion || is_folder(own) => {
                drop(known.insert(entry.path, Known::shared(own, source, self.began)))
            }
            // Such as a new date, which is kept for the next command's sake.
            None => drop(known.insert(entry.path, Known::private(own, source))),
        }
        Ok(())
    }

    /// Leaves the workspace as it is, and has the view follow it again.
    fn withhold(&mut self, entry: Entry, why: ToolError) {
        self.layer.known.insert(entry.path.clone(), Known::private(entry.own, Some(Source::Stale)));
        self.withheld.push(Verdict { path: entry.path, is_folder: false, is_ignored: false, failure: Some(why) });
    }

    /// Deletes what the real folder holds and the layer does not.
    fn delete_under(&mut self, folder: &Target) -> io::Result<()> {
        let workspace = self.call.workspace();
        for (path, real) in workspace.walk(folder).with_ignored().collect(|entry| entry.stamp().ok())? {
            if !find(&self.listing, &path).is_some_and(|own| own.kind() == Kind::Folder || real.kind() != Kind::Folder)
            {
                let change = Change {
                    target: at(workspace, &path),
                    expect: Expect::UnchangedSince(self.began),
                    new: New::Absent,
                    is_moved: false,
                };
                self.deletions.push((Entry { path, own: None, real: Some(real), is_deletion: true }, change));
            }
        }
        Ok(())
    }

    /// Half of a move would lose the file. So it is not deleted if its new place is going to be refused, and undo
    /// learns of both halves. A view does not record moves, so they are told by content, or else by name.
    fn keep_moves_whole(&mut self) {
        if self.deletions.is_empty() {
            return;
        }
        let size = |stamp: Option<Stamp>| {
            stamp.filter(|stamp| stamp.kind() == Kind::File && stamp.size > 0).map(|stamp| stamp.size)
        };
        let mut ignores = self.call.workspace().ignores();
        let (mut refused, mut logged_sizes) = (HashMap::<u64, Vec<Target>>::new(), HashSet::new());
        let (mut refused_names, mut logged_names) = (HashSet::new(), HashSet::new());
        for (entry, change) in &self.others {
            let Some(size) = size(entry.own) else { continue };
            let is_ignored = ignores.is_ignored(&entry.path, false);
            if foreseen_failure(self.call, entry, change).is_some() {
                refused.entry(size).or_default().push(at(&self.layer.own, &entry.path));
                refused_names.extend(entry.path.file_name().filter(|_| !is_ignored));
            } else if !is_ignored {
                logged_sizes.insert(size);
                logged_names.insert(entry.path.file_name());
            }
        }
        let would_be_lost = |(entry, change): &mut (Entry, Change)| {
            let Some(size) = size(entry.real) else { return false };
            change.is_moved = logged_sizes.contains(&size) || logged_names.contains(&entry.path.file_name());
            self.call.check_write(&change.target).is_ok()
                && (entry.path.file_name().is_some_and(|name| refused_names.contains(name))
                    || refused.get(&size).into_iter().flatten().any(|moved| same_content(moved, &change.target)))
        };
        for (entry, _) in self.deletions.extract_if(.., would_be_lost).collect::<Vec<_>>() {
            let why = "A file stays where it was if it cannot be put where it was moved to.";
            self.withhold(entry, ToolError::denied("moved out of the grant", why));
        }
    }

    /// What the workspace must still hold, for nobody else's change to be overwritten.
    fn expectation(&self, entry: &Entry) -> Expect {
        let root = self.call.workspace().root();
        match self.source(&entry.path) {
            Some(Source::Real(stamp)) if stamp.kind() != Kind::Folder => Expect::Stamp(stamp),
            // The command saw these live. A background one can have changed its file before the latest one began.
            _ if self.kind == ViewKind::Overlay
                || entry.path.ancestors().any(|above| self.linked.contains(&root.join(above))) =>
            {
                let changed =
                    entry.own.filter(|own| own.kind() == Kind::File).and_then(|own| own.changed.try_into().ok());
                // File times lag the clock by up to a tick.
                let at = |changed| SystemTime::UNIX_EPOCH + Duration::from_nanos(changed) + Duration::from_millis(20);
                Expect::UnchangedSince(changed.map_or(self.began, |changed| self.began.min(at(changed))))
            }
            _ if is_folder(entry.real) => Expect::UnchangedSince(self.began),
            _ => Expect::Absent,
        }
    }

    /// What `target` must become to match `mine`. `None` if it does already, or `mine` is no file, folder or link.
    fn content(&self, mine: &Target, own: Stamp, target: &Target, real: Option<Stamp>) -> Option<New> {
        let (workspace, is_copy) = (self.call.workspace(), self.kind == ViewKind::Copy);
        // The copy's path ends with this agent, so nothing that lasts may name it.
        let lasting = |bytes: &[u8]| match respell(bytes, self.layer.own.root(), workspace.root(), None) {
            Cow::Owned(changed) if is_copy && !bytes.contains(&0) => Some(changed),
            _ => None,
        };
        let mode = own.permissions() & 0o777;
        let is_alike = real.is_some_and(|real| (real.kind(), real.permissions() & 0o777) == (own.kind(), mode));
        match own.kind() {
            Kind::Other => None,
            Kind::Folder => (!is_alike).then_some(New::Folder { mode }),
            Kind::Link => {
                // A background command can have removed it since it was listed.
                let to = read_link(mine).ok()?;
                let to = lasting(to.as_os_str().as_bytes()).map_or(to, |bytes| OsStr::from_bytes(&bytes).into());
                (!is_alike || read_link(target).ok().as_ref() != Some(&to)).then_some(New::Link(to))
            }
            // To compare with a secret would tell the command whether it had guessed right.
            Kind::File if is_alike && workspace.to_read(target).is_ok() && same_content(mine, target) => None,
            Kind::File => {
                let (bytes, mine) = (is_copy.then(|| mine.read(MAX_RESPELLED_BYTES).ok()).flatten(), mine.clone());
                Some(match bytes.and_then(|bytes| lasting(&bytes)) {
                    Some(bytes) => New::BytesAndMode(bytes, mode),
                    None => New::Copy { open: Box::new(move || Ok(mine.open_file()?.0.into_std())), mode },
                })
            }
        }
    }
}

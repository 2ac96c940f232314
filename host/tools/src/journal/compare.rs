//! Closing a prompt's step: finding what its direct commands changed, and letting go of its baseline.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cap_std::fs::MetadataExt;
use cap_std::time::SystemTime;
use rayon::prelude::*;
use remit_changes::{Difference, Tracked, diff};
use remit_protocol::{FileDiff, Rule};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Part, Stamp};

use super::baseline::Baseline;
use super::index::{AMENDMENTS, Content, Entry, INDEX, Index, PACK};
use super::state::{Observed, State};
use super::store::{Cause, Extent, Record, Step, Store, Transition, name};
use super::{MAX_BASELINE_ENTRIES, coverage};
use crate::files::diff::Diffs;

/// What a prompt's commands did to the real files, less what git ignores.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct CommandChanges {
    /// The files that they changed, relative to the workspace.
    pub files: Vec<String>,
    /// The first of those changes.
    pub diffs: Vec<FileDiff>,
}

/// Ends `step`, unless that was done. Returns what differs from its baseline for no logged reason. If this
/// process has that `baseline` at hand, only what may have changed is looked at.
pub(super) fn end_step(
    workspace: &Workspace,
    store: &Store,
    mut step: Step,
    baseline: Option<&mut Baseline>,
) -> io::Result<CommandChanges> {
    let records = store.records(step.number)?;
    let is_prompt = matches!(records.first(), Some(Record::Begin { cause: Cause::Prompt, .. }));
    if !is_prompt || matches!(records.last(), Some(Record::End)) {
        return Ok(CommandChanges::default());
    }
    let mut since_baseline = records.iter().skip_while(|record| !matches!(record, Record::Baseline { .. }));
    let found = match since_baseline.next() {
        Some(Record::Baseline { agent }) => differences(workspace, store, &mut step, baseline, agent, since_baseline)?,
        _ => Some(vec![]),
    };
    let changes = summary(workspace, &store.pack(step.number)?, found.as_deref().unwrap_or_default());
    let mut closing = found.map_or(vec![Record::NoBaseline], |found| found.into_iter().map(Record::Found).collect());
    closing.push(Record::End);
    step.append(&closing)?;
    store.remove(step.number, &[INDEX, PACK, AMENDMENTS]);
    let matters = |record: &Record| matches!(record, Record::Change(_) | Record::Found(_) | Record::NoBaseline);
    if !records.iter().chain(&closing).any(matters) {
        store.remove(step.number, &["jsonl", "pack"]);
    }
    Ok(changes)
}

fn summary(workspace: &Workspace, pack: &File, found: &[Transition]) -> CommandChanges {
    let (mut files, mut diffs, mut ignores) = (Vec::new(), Diffs::default(), workspace.ignores());
    // A command must not be able to hide a change by ignoring its file.
    let (tracked, has_new_rules) = (Tracked::new(workspace), found.iter().any(|it| it.path.ends_with(".gitignore")));
    for Transition { path, before, after, kept, .. } in found {
        let is_ignored = !has_new_rules && ignores.is_ignored(path, false) && !tracked.holds(path);
        if before.is_folder() || after.is_folder() || is_ignored {
            continue;
        }
        files.push(path.display().to_string());
        let target = workspace.unchecked(&**path);
        if !diffs.has_room() || workspace.to_read(&target).is_err() && *after != State::Absent {
            continue;
        }
        match (before.hash().zip(*kept).and_then(|(hash, kept)| kept.read(pack, hash)), before) {
            (Some(old), _) => diffs.add(&target, Some(&old)),
            (None, State::Absent) => diffs.add(&target, None),
            (None, _) => {}
        }
    }
    CommandChanges { files, diffs: diffs.into() }
}

/// `None` if the baseline is damaged, or the tree has grown past all bounds.
fn differences<'a>(
    workspace: &Workspace,
    store: &Store,
    step: &mut Step,
    baseline: Option<&mut Baseline>,
    agent: &str,
    since_baseline: impl Iterator<Item = &'a Record>,
) -> io::Result<Option<Vec<Transition>>> {
    let stored;
    let (mut part, old) = match baseline {
        Some(baseline) => (baseline.stale_part(), Some(&baseline.index)),
        None => {
            stored = Index::of_step(store, step.number);
            (Part::Whole, stored.as_ref())
        }
    };
    let (Some(Index { tree: old, .. }), Ok(pack)) = (old, store.dir.open(name(step.number, PACK))) else {
        return Ok(None);
    };
    // A folder that held the user's files is looked into, whatever it claims to be now.
    let held_files = |folder: &Path| !old.inside(folder).is_empty();
    let new = old.look_again(&mut part, |part| {
        coverage::survey(workspace, part, 2 * MAX_BASELINE_ENTRIES, |folder| !old.is_closed(folder), held_files)
    });
    let Some(new) = coverage::unless_too_many(new)? else { return Ok(None) };
    let closed = new.closed().clone();
    let new = new.filter_map(|path, stamp| {
        let is_left_out = path.ends_with(".git") || (stamp.kind() == Kind::Folder && closed.contains(path));
        Some(Entry { stamp, content: if is_left_out { Content::LeftOut } else { Content::Unread } })
    });
    let mut suspects = diff(&old.within(&part), &new);
    suspects.retain(|suspect| match suspect.before.or(suspect.after).map(|entry| entry.content) {
        Some(Content::Dependencies) => suspect.after.is_none(),
        content => content != Some(Content::LeftOut),
    });

    let mut logged: HashMap<&Path, (&State, &State)> = HashMap::new();
    for record in since_baseline {
        if let Record::Change(change) = record {
            logged.entry(&change.path).or_insert((&change.before, &change.after)).1 = &change.after;
        }
    }
    let last_written = |ending| store.dir.metadata(name(step.number, ending))?.modified();
    let comparison = Comparison {
        workspace,
        pack: pack.into_std(),
        taken: last_written(AMENDMENTS).or_else(|_| last_written(INDEX))?,
        known: suspects
            .iter()
            .filter_map(|suspect| suspect.before)
            .map(|it| (it.stamp.device, it.stamp.inode))
            .collect(),
        logged,
    };
    let compare = |suspect: Difference<Entry>| {
        let (before, after) = comparison.states(&suspect)?;
        let found = Transition { agent: agent.into(), path: suspect.path.as_path().into(), before, after, kept: None };
        Some((found, suspect.before))
    };
    let mut found: Vec<_> = suspects.into_par_iter().filter_map(compare).collect();
    // What git ignores comes last, in case the room runs out.
    let mut ignores = workspace.ignores();
    found.sort_by_cached_key(|(found, _)| ignores.is_ignored(&found.path, false));
    for (transition, entry) in &mut found {
        if let Some(bytes) = entry.filter(|_| transition.before.hash().is_some()).and_then(|it| comparison.copy_of(&it))
        {
            transition.kept = step.keep(&bytes)?;
        }
    }
    Ok(Some(found.into_iter().map(|(transition, _)| transition).collect()))
}

struct Comparison<'a> {
    workspace: &'a Workspace,
    pack: File,
    /// When the baseline was taken.
    taken: SystemTime,
    /// The devices and inodes that the changed paths had in the baseline.
    known: HashSet<(u64, u64)>,
    /// The first and last state of each path that the host itself has changed since.
    logged: HashMap<&'a Path, (&'a State, &'a State)>,
}

impl Comparison<'_> {
    /// What the path held and what it holds, if they differ and the log does not say so already.
    fn states(&self, suspect: &Difference<Entry>) -> Option<(State, State)> {
        let target = self.workspace.unchecked(&suspect.path);
        let was_copied = matches!(suspect.before, Some(Entry { content: Content::Copied { .. }, .. }));
        let now = match self.workspace.to_read(&target) {
            // A committed file on the list of secrets is one as soon as it is changed, and must still be undone.
            Err(denial) if denial.rule == Some(Rule::SecretFile) && !was_copied => {
                Observed::unread(target.stamp().ok()?)
            }
            Err(denial) if denial.rule != Some(Rule::SecretFile) => return None,
            _ => Observed::at(&target).ok()?,
        };
        let before = match &suspect.before {
            Some(entry) => self.state_of(entry),
            None if now.stamp.is_some_and(|stamp| self.came_from_elsewhere(&target, &stamp)) => State::ELSEWHERE,
            None => State::Absent,
        };
        let is_same = before == now.state || now.stamp.is_some_and(|stamp| State::stamped(stamp) == before);
        // Where the baseline holds no copy, what the log holds is the better start.
        let is_unread = matches!(before, State::Unread { .. });
        let is_explained =
            self.logged.get(&*suspect.path).is_some_and(|&ends| is_unread || ends == (&before, &now.state));
        (!is_same && !is_explained).then_some((before, now.state))
    }

    /// A file that is older than the baseline and not in it was moved here, from a folder that is left out or from
    /// outside. Undo could not put it back, so it must not take it for new.
    fn came_from_elsewhere(&self, target: &Target, stamp: &Stamp) -> bool {
        stamp.kind() != Kind::Folder
            && !self.known.contains(&(stamp.device, stamp.inode))
            && target.metadata().is_ok_and(|it| it.nlink() == 1 && it.created().is_ok_and(|made| made < self.taken))
    }

    fn state_of(&self, entry: &Entry) -> State {
        match entry.content {
            Content::Copied { hash, .. } if entry.stamp.kind() == Kind::File => {
                State::file(entry.stamp.permissions(), hash)
            }
            Content::TooMany | Content::Dependencies => State::unread(entry.stamp),
            _ => self.copy_of(entry).map_or(State::stamped(entry.stamp), |link| State::link(OsStr::from_bytes(&link))),
        }
    }

    fn copy_of(&self, entry: &Entry) -> Option<Vec<u8>> {
        let Content::Copied { offset, hash } = entry.content else { return None };
        Extent { offset, length: entry.stamp.size }.read(&self.pack, &hash.to_hex())
    }
}

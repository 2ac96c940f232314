//! Closing a prompt's step: finding what its direct commands changed, and letting go of its baseline.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use rayon::prelude::*;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp};

use super::index::{self, Content, Index, Item, Items};
use super::state::{AnyPath, Seen, State, path_from};
use super::store::{Cause, Extent, Record, Step, Store, Transition, name};
use super::{MAX_BASELINE_ENTRIES, baseline};

/// Ends `step`, unless that was done. Returns the files that differ from its baseline for no logged reason.
pub(super) fn settle(workspace: &Workspace, store: &Store, mut step: Step) -> io::Result<Vec<String>> {
    let records = store.records(step.number)?;
    let is_prompt = matches!(records.first(), Some(Record::Begin { cause: Cause::Prompt, .. }));
    if !is_prompt || matches!(records.last(), Some(Record::End)) {
        return Ok(vec![]);
    }
    let mut since_baseline = records.iter().skip_while(|record| !matches!(record, Record::Baseline { .. }));
    let found = match since_baseline.next() {
        Some(Record::Baseline { agent }) => differences(workspace, store, &mut step, agent, since_baseline)?,
        _ => Some(vec![]),
    };
    let is_file = |found: &&Transition| !found.before.is_folder() && !found.after.is_folder();
    let files = found.iter().flatten().filter(is_file).map(|found| found.path.0.display().to_string()).collect();
    let mut closing = found.map_or(vec![Record::NoBaseline], |found| found.into_iter().map(Record::Found).collect());
    closing.push(Record::End);
    step.append(&closing)?;
    store.remove(step.number, &["base-index", "base-pack"]);
    let matters = |record: &Record| matches!(record, Record::Change(_) | Record::Found(_) | Record::NoBaseline);
    if !records.iter().chain(&closing).any(matters) {
        store.remove(step.number, &["jsonl", "pack"]);
    }
    Ok(files)
}

/// `None` if the baseline is damaged, or the tree has grown past all bounds.
fn differences<'a>(
    workspace: &Workspace,
    store: &Store,
    step: &mut Step,
    agent: &str,
    since_baseline: impl Iterator<Item = &'a Record>,
) -> io::Result<Option<Vec<Transition>>> {
    let old = Index::open(store, &name(step.number, "base-index"));
    let (Some(old), Ok(pack)) = (old, store.0.open(name(step.number, "base-pack"))) else { return Ok(None) };
    let new = baseline::survey(workspace, 2 * MAX_BASELINE_ENTRIES)?;
    let Some(suspects) = new.and_then(|new| suspects(old, new)) else { return Ok(None) };
    let pack = pack.into_std();
    let mut logged: HashMap<&Path, (&State, &State)> = HashMap::new();
    for record in since_baseline {
        if let Record::Change(change) = record {
            logged.entry(&change.path.0).or_insert((&change.before, &change.after)).1 = &change.after;
        }
    }
    let top = workspace.top();
    let began = store.0.metadata(name(step.number, "base-index"))?.modified()?;
    let copied: HashSet<_> =
        suspects.iter().filter_map(|(_, item)| item.map(|it| (it.stamp.device, it.stamp.inode))).collect();
    // A file that is older than the baseline and not in it was moved here, from an ignored path or from outside.
    let is_only_copy = |target: &Target, stamp: &Stamp| {
        let is_old = |found: Metadata| found.nlink() == 1 && found.created().is_ok_and(|made| made < began);
        stamp.kind() == Kind::File
            && !copied.contains(&(stamp.device, stamp.inode))
            && target.open_file().is_ok_and(|(_, found)| is_old(found))
    };
    let difference = |(path, item): (PathBuf, Option<Item>)| {
        let target = workspace.entry(&top, &path);
        workspace.to_read(&target).ok()?;
        let seen = Seen::at(&target).ok()?;
        let before = match seen.stamp.filter(|stamp| is_only_copy(&target, stamp)) {
            Some(_) => State::Unread { mode: 0, size: 0, modified: 0 },
            None => item.map_or(State::Absent, |item| state_of(&item, &pack)),
        };
        let is_unread = matches!(before, State::Unread { .. });
        let is_same = before == seen.state || seen.stamp.is_some_and(|stamp| State::stamped(stamp) == before);
        // Where the baseline holds no copy, what the log holds is the better start.
        let is_explained = logged.get(&*path).is_some_and(|&ends| is_unread || ends == (&before, &seen.state));
        let found = Transition { agent: agent.into(), path: AnyPath(path), before, after: seen.state, kept: None };
        (!is_same && !is_explained).then_some((found, item))
    };
    let mut found: Vec<_> = suspects.into_par_iter().filter_map(difference).collect();
    found.sort_unstable_by(|(one, _), (other, _)| one.path.0.cmp(&other.path.0));
    for (transition, item) in &mut found {
        if let Some(bytes) = item.and_then(|item| copy_of(&item, &pack)) {
            transition.kept = step.keep(&bytes)?;
        }
    }
    Ok(Some(found.into_iter().map(|(transition, _)| transition).collect()))
}

/// The paths that may have changed, with what the baseline knows of them; `None` if it is damaged. What it left out
/// stays out, even if the ignore files changed since: that would look newly made, and undo would delete it.
fn suspects(mut old: Index, new: Items) -> Option<Vec<(PathBuf, Option<Item>)>> {
    let (mut suspects, mut created, mut excluded) = (Vec::new(), Vec::new(), HashSet::new());
    let mut new = new.into_iter().peekable();
    for (path, item) in &mut old {
        let now = index::seek(&mut new, &path, |entry| created.push(entry));
        let is_doubtful = matches!(item.content, Content::Copied { settled: false, .. });
        if item.content == Content::Excluded {
            excluded.insert(path);
        } else if is_doubtful || now.is_none_or(|now| now.stamp != item.stamp) {
            suspects.push((path, Some(item)));
        }
    }
    for (path, item) in created.into_iter().chain(new) {
        if item.content != Content::Excluded && !path.ancestors().any(|above| excluded.contains(above)) {
            suspects.push((path, None));
        }
    }
    old.is_exhausted().then_some(suspects)
}

fn state_of(item: &Item, pack: &File) -> State {
    match item.content {
        Content::Copied { hash, .. } if item.stamp.kind() == Kind::File => State::file(item.stamp.permissions(), hash),
        _ => copy_of(item, pack).map_or(State::stamped(item.stamp), |link| State::link(path_from(&link))),
    }
}

fn copy_of(item: &Item, pack: &File) -> Option<Vec<u8>> {
    let Content::Copied { offset, hash, .. } = item.content else { return None };
    Extent { offset, length: item.stamp.size }.read(pack, &hash.to_hex())
}

//! Closing a prompt's step: finding what its direct commands changed, and letting go of its baseline.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Kind;

use super::index::{Content, Index, Item};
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
    let old = store.0.read(name(step.number, "base-index")).ok().and_then(|bytes| Index::decode(&bytes));
    let (Some(old), Ok(pack)) = (old, store.0.open(name(step.number, "base-pack"))) else { return Ok(None) };
    let Some(new) = baseline::survey(workspace, 2 * MAX_BASELINE_ENTRIES)? else { return Ok(None) };
    let pack = pack.into_std();
    let mut logged: HashMap<&Path, (&State, &State)> = HashMap::new();
    for record in since_baseline {
        if let Record::Change(change) = record {
            logged.entry(&change.path.0).or_insert((&change.before, &change.after)).1 = &change.after;
        }
    }
    let top = workspace.top();
    let difference = |path: &PathBuf| {
        let target = workspace.entry(&top, path);
        workspace.to_read(&target).ok()?;
        let seen = Seen::at(&target).ok()?;
        let before = old.get(path).map_or(State::Absent, |item| state_of(item, &pack));
        let is_unread = matches!(before, State::Unread { .. });
        let is_same = before == seen.state || seen.stamp.is_some_and(|stamp| State::stamped(stamp) == before);
        // Where the baseline holds no copy, what the log holds is the better start.
        let is_explained = logged.get(&**path).is_some_and(|&ends| is_unread || ends == (&before, &seen.state));
        let path = AnyPath(path.clone());
        (!is_same && !is_explained).then(|| Transition {
            agent: agent.into(),
            path,
            before,
            after: seen.state,
            kept: None,
        })
    };
    let mut found: Vec<_> = suspects(&old, &new).filter_map(difference).collect();
    found.sort_unstable_by(|one, other| one.path.0.cmp(&other.path.0));
    for transition in &mut found {
        if let Some(bytes) = old.get(&transition.path.0).and_then(|item| copy_of(item, &pack)) {
            transition.kept = step.keep(&bytes)?;
        }
    }
    Ok(Some(found))
}

/// The paths that may have changed. What the baseline left out stays out, even if the ignore files changed since:
/// it would look newly made, and undo would delete it.
fn suspects<'a>(old: &'a Index, new: &'a Index) -> impl ParallelIterator<Item = &'a PathBuf> {
    let is_excluded = |item: &Item| item.content == Content::Excluded;
    let changed = old.items.par_iter().filter(move |(path, item)| {
        let is_doubtful = matches!(item.content, Content::Copied { settled: false, .. });
        !is_excluded(item) && (is_doubtful || new.get(path).is_none_or(|now| now.stamp != item.stamp))
    });
    let created = new.items.par_iter().filter(move |(path, item)| {
        !is_excluded(item)
            && old.get(path).is_none()
            && !path.ancestors().any(|above| old.get(above).is_some_and(is_excluded))
    });
    changed.chain(created).map(|(path, _)| path)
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

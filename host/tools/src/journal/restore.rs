//! Carrying out a plan: writing the old state back, as one transaction and a step of its own.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use remit_changes::{Cause, Change, Content, Failure, Folders, New, Reason, Transaction, add_missing_folders};
use remit_protocol::text::head_and_tail;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Stamp;

use super::Journal;
use super::apply::{Active, Keep, Request};
use super::plan::{Action, Item, Plan, Status};
use super::state::State;
use super::store::{Record, Store};
use super::undo::{Unconfirmed, UndoError};
use crate::MAIN_AGENT;

/// The file in which undos wait for the model to be told of them.
const NEWS: &str = "news";
const MAX_NEWS_CHARACTERS: usize = 2000;
/// A transaction that fails is tried again without the paths that it failed at, this many times.
const MAX_ATTEMPTS: usize = 20;

impl Journal {
    /// Carries out `plan`, and returns it with what became of each path. A path that has changed since it was made
    /// is a conflict. The undo is itself recorded, for [`Selection::Redo`](super::Selection::Redo).
    pub fn undo(&self, workspace: &Workspace, mut plan: Plan, unconfirmed: Unconfirmed) -> Result<Plan, UndoError> {
        let store = self.idle_store(workspace)?.ok_or_else(|| io::Error::from(io::ErrorKind::NotFound))?;
        for item in plan.items.iter_mut().filter(|item| item.status == Status::Unconfirmed) {
            item.status = if unconfirmed == Unconfirmed::Include { Status::Ready } else { Status::Kept };
        }
        for item in plan.items.iter_mut().filter(|item| item.status == Status::Ready) {
            if item.goal.hash().is_some() && item.kept_content(&store).is_none() {
                item.status = Status::Failed("the store's copy is damaged".into());
            }
        }
        spare_last_copies(&mut plan.items);
        if !plan.items.iter().any(|item| item.status == Status::Ready) {
            return Ok(plan);
        }
        let step = store.begin(plan.cause, plan.subject.clone())?;
        let mut active = Active::new(store, step);
        self.restore(workspace, &mut active, &mut plan.items)?;

        let done = plan.items.iter().filter(|item| item.status == Status::Done);
        let paths = Vec::from_iter(done.map(|item| &*item.path)).join(", ");
        if !paths.is_empty() {
            let news = shortened(&format!("The user rolled back {}, in: {paths}", plan.subject));
            writeln!(active.store.appendable(NEWS)?, "{news}")?;
        }
        // While the step has no end it reverses nothing, so the next undo goes on with the same prompt.
        if !plan.items.iter().any(|item| matches!(item.status, Status::Kept | Status::Failed(_))) {
            active.step.append(&[Record::End])?;
        }
        Ok(plan)
    }

    /// Restores all of the ready items that can be restored, in one transaction.
    fn restore(&self, workspace: &Workspace, active: &mut Active, items: &mut [Item]) -> io::Result<()> {
        let (pending, store) = (self.pending(workspace)?, Arc::new(active.store.try_clone()?));
        for attempt in 1..=MAX_ATTEMPTS {
            let mut changes: Vec<_> = ready(items).map(|item| change(item, &store)).collect();
            add_missing_folders(workspace, &mut changes);
            let logged = changes.iter().map(|change| (change, Keep::IfPossible)).collect();
            let request = Request { agent: MAIN_AGENT, logged, rewritten: None };
            let staged = Transaction::stage(workspace, &pending, &changes, Folders::Unlock);
            let Err(failure) = staged.and_then(|transaction| active.commit(transaction, &request)) else { break };
            if attempt == MAX_ATTEMPTS || !blame(items, &failure) {
                let why = crate::files::explain(workspace, &failure).message;
                ready(items).for_each(|item| item.status = Status::Failed(why.clone()));
            }
            spare_last_copies(items);
        }
        ready(items).for_each(|item| item.status = Status::Done);
        Ok(())
    }

    /// What the model should be told about the undos since this was last asked, if there were any.
    pub fn take_news(&self) -> Option<String> {
        let store = self.store().ok()?;
        let news = store.dir.read_to_string(NEWS).ok()?;
        store.dir.remove_file(NEWS).ok()?;
        Some(format!("{}Read these files again before you rely on them.", shortened(&news)))
    }
}

fn shortened(news: &str) -> String {
    head_and_tail(news, MAX_NEWS_CHARACTERS, |_| " … ".into()).into()
}

fn ready(items: &mut [Item]) -> impl Iterator<Item = &mut Item> {
    items.iter_mut().filter(|item| item.status == Status::Ready)
}

fn change(item: &Item, store: &Arc<Store>) -> Change {
    // An attempt that was rolled back has moved the change times of the files that it touched.
    let is_same = |now: &Stamp| item.found.is_some_and(|found| found == Stamp { changed: found.changed, ..*now });
    let old = item.target.stamp().ok().flatten().filter(is_same).or(item.found);
    let new = match (&item.goal, old) {
        (State::Folder { mode }, _) => New::Folder { mode: Some(*mode), modified: None },
        (State::Link { to }, _) => New::Link { to: to.0.clone(), modified: None },
        (State::File { mode, hash }, Some(old)) if item.state.hash() == Some(hash) => {
            New::Attributes { mode: *mode, modified: old.modified }
        }
        (State::File { mode, hash }, _) => {
            let (store, kept, hash) = (store.clone(), item.kept, hash.clone());
            let load =
                move || store.content(kept, &hash).ok_or_else(|| io::Error::other("the store's copy is damaged"));
            New::File { content: Content::Loaded(Box::new(load)), mode: Some(*mode), modified: None }
        }
        // An item whose old content is unknown is never ready.
        (State::Absent | State::Unread { .. }, _) => New::Absent,
    };
    Change::new(item.target.clone(), old, new)
}

/// Gives the items at which a transaction failed their status. False if the failure was not that of particular items.
fn blame(items: &mut [Item], failure: &Failure) -> bool {
    let mut is_blamed = false;
    let mut set = |path: &Path, with_content: bool, status: &dyn Fn(&Item) -> Status| {
        // The items are sorted, so a folder's content follows it.
        let start = items.partition_point(|item| item.target.absolute() < path);
        let is_concerned = |item: &&mut Item| {
            item.target.absolute() == path || with_content && item.target.absolute().starts_with(path)
        };
        for item in items[start..].iter_mut().take_while(is_concerned).filter(|item| item.status == Status::Ready) {
            (item.status, is_blamed) = (status(item), true);
        }
    };
    match &failure.cause {
        _ if !failure.notes.is_empty() => {}
        Cause::Failed { error, .. } if error.kind() == io::ErrorKind::StorageFull => {}
        Cause::Failed { path, error } => set(path, true, &|_| Status::Failed(error.to_string())),
        Cause::Conflicts(conflicts) => conflicts.iter().for_each(|conflict| {
            set(&conflict.path, conflict.reason == Reason::Changed, &|item| match conflict.reason {
                Reason::NotEmpty if item.goal == State::Absent => Status::InUse,
                Reason::NotEmpty | Reason::Changed => Status::Conflict,
                Reason::InUse | Reason::Locked => Status::Failed(format!("it {}", conflict.reason.words())),
            });
        }),
    }
    is_blamed
}

/// Keeps undo from deleting a file that may be all that is left of one that it cannot bring back, such as an archive.
pub(super) fn spare_last_copies(items: &mut [Item]) {
    let is_missed = |item: &&Item| {
        let is_stuck = !matches!(item.status, Status::Ready | Status::Unconfirmed | Status::Done | Status::InUse);
        let has_lost_content = match item.goal {
            State::Unread { size, .. } => item.goal != State::ELSEWHERE && item.found.is_none_or(|now| now.size < size),
            State::File { .. } => item.state.hash() != item.goal.hash(),
            _ => false,
        };
        is_stuck && has_lost_content
    };
    let missed = || items.iter().filter(is_missed);
    let hashes: HashSet<String> = missed().filter_map(|item| item.goal.hash()).map(String::from).collect();
    // The store has no copy of these, so any new file may hold them in another form.
    let has_failed = missed().any(|item| matches!(item.status, Status::Failed(_)) && item.action == Action::Recreate);
    let is_any_lost = missed().any(|item| item.status == Status::NotUndoable);
    // Only what a direct command made can be told from what Edit and Write did.
    let is_lost_in_view = missed().any(|item| item.status == Status::NotUndoable && !item.is_by_command);
    for item in items.iter_mut().filter(|item| matches!(item.status, Status::Ready | Status::Unconfirmed)) {
        let Some(hash) = item.state.hash().filter(|_| item.action == Action::Delete) else { continue };
        if hashes.contains(hash) || has_failed || is_lost_in_view || (is_any_lost && item.is_by_command) {
            item.status = Status::MayBeLastCopy;
        }
    }
}

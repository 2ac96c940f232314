//! Knowing what has changed in a large tree without scanning it.
//!
//! Search, undo, the survey and the copy view each remember what they found in the tree. One watch tells each of them
//! which [`Part`] to look at again, and they look at the disk. Wherever the watch cannot be sure, that part is the whole
//! tree, so there is no second way of working: a scan is what happens when everything may have changed.

#[cfg(target_os = "linux")]
mod arrivals;
#[cfg(target_os = "linux")]
mod notifier;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod notifier;
#[cfg(target_os = "linux")]
mod open_files;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::walk::{Part, Stamp};
use super::{Target, Tree, Workspace};
use notifier::{Notifier, Unwatched};

/// How long a tree is left unwatched because it was small, and because watching it failed.
const PAUSE_IF_SMALL: Duration = Duration::from_secs(10);
const PAUSE_IF_FAILED: Duration = Duration::from_secs(600);
/// Past this many changes, a follower that has not looked is simply told that everything has changed.
const MAX_UNSEEN: usize = 200_000;

/// Watches one tree, from when a follower first asks about it.
#[derive(Debug)]
pub(super) struct Watch {
    top: Target,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    notifier: Option<Notifier>,
    next_try: Option<Instant>,
    followers: Vec<Weak<Mutex<Unseen>>>,
    /// Files that decide what a walk shows, and of which no notification tells.
    outside_rules: HashMap<PathBuf, (Target, Option<Stamp>)>,
}

/// What has changed since a follower last asked.
#[derive(Debug, Default)]
struct Unseen {
    part: Part,
    count: usize,
}

/// Keeps track of what someone who remembers a tree has to look at again.
#[derive(Debug)]
pub struct Follower {
    watch: Arc<Watch>,
    unseen: Arc<Mutex<Unseen>>,
    /// What it has been told, and has not caught up with.
    due: Part,
}

impl Workspace {
    /// A new follower of the workspace. All of them share one watch.
    pub fn follower(&self) -> Follower {
        Follower::of(self.watch().clone())
    }

    /// Watches the workspace from now on, if that is possible and worth it. Returns whether it does.
    pub fn start_watching(&self) -> bool {
        self.watch().state.lock().start_if_due(self.watch());
        self.is_watched()
    }

    pub(super) fn is_watched(&self) -> bool {
        self.watch().state.lock().notifier.is_some()
    }

    fn watch(&self) -> &Arc<Watch> {
        self.watch.get_or_init(|| Watch::of(self.top()))
    }

    /// Has every follower look at the whole workspace again once `file` changes. Call this before reading it.
    pub(super) fn note_outside_rules(&self, file: Target) {
        let mut state = self.watch().state.lock();
        if state.notifier.is_some() && !state.outside_rules.contains_key(file.absolute()) {
            let stamp = file.stamp().ok().flatten();
            state.outside_rules.insert(file.absolute().into(), (file, stamp));
        }
    }
}

impl Tree {
    /// A new follower of this tree, with a watch of its own.
    pub fn follower(&self) -> Follower {
        Follower::of(Watch::of(self.at("")))
    }
}

impl Follower {
    fn of(watch: Arc<Watch>) -> Self {
        let unseen = Arc::default();
        watch.state.lock().followers.push(Arc::downgrade(&unseen));
        Self { watch, unseen, due: Part::Whole }
    }

    /// The part of the tree that may have changed since it last [caught up](Self::catch_up). The first time, that is all
    /// of it. Writes through a memory map, or by another name that a file had already, are not among these changes.
    pub fn changes(&mut self) -> Part {
        let mut state = self.watch.state.lock();
        state.start_if_due(&self.watch);
        state.read_notifications();
        state.check_outside_rules();
        match &state.notifier {
            Some(notifier) => notifier.blind_spots().iter().for_each(|path| self.due.add(path)),
            None => self.due = Part::Whole,
        }
        self.due.merge(std::mem::take(&mut *self.unseen.lock()).part);
        self.due.clone()
    }

    /// Notes that all which [`Self::changes`] last gave has been looked at since.
    pub fn catch_up(&mut self) {
        self.due = Part::default();
    }

    /// Whether the tree is being watched, so that it pays to remember it.
    pub fn is_watching(&self) -> bool {
        self.watch.state.lock().notifier.is_some()
    }

    /// Whether it follows `workspace`.
    pub fn follows(&self, workspace: &Workspace) -> bool {
        Arc::ptr_eq(&self.watch, workspace.watch())
    }

    /// The sorted inodes of the files that processes may be writing to through a memory map.
    pub fn open_for_writing(&self) -> Vec<u64> {
        self.watch.state.lock().notifier.as_mut().map_or(vec![], Notifier::open_for_writing)
    }
}

impl Watch {
    fn of(top: Target) -> Arc<Self> {
        Arc::new(Self { top, state: Mutex::default() })
    }
}

impl State {
    fn start_if_due(&mut self, watch: &Arc<Watch>) {
        // The kernel knows nothing of a draft's changes.
        let is_draft = watch.top.layer().is_some();
        if is_draft || self.notifier.is_some() || self.next_try.is_some_and(|time| Instant::now() < time) {
            return;
        }
        let weak = Arc::downgrade(watch);
        let keep_up = move || weak.upgrade().into_iter().for_each(|watch| watch.state.lock().read_notifications());
        match Notifier::start(&watch.top, keep_up) {
            Ok(notifier) => self.notifier = Some(notifier),
            Err(why) => return self.stop(&why),
        }
        // Nothing is known of the time before.
        self.outside_rules.clear();
        self.tell(&[Change::EVERYTHING]);
    }

    fn stop(&mut self, why: &Unwatched) {
        tracing::debug!(?why, "a tree is scanned instead of watched");
        let pause = if matches!(why, Unwatched::Unneeded) { PAUSE_IF_SMALL } else { PAUSE_IF_FAILED };
        (self.notifier, self.next_try) = (None, Some(Instant::now() + pause));
    }

    fn read_notifications(&mut self) {
        match self.notifier.as_mut().map(Notifier::read) {
            Some(Ok(changes)) => self.tell(&changes),
            Some(Err(why)) => self.stop(&why),
            None => {}
        }
    }

    fn check_outside_rules(&mut self) {
        if self.outside_rules.values().any(|(file, then)| file.stamp().ok().flatten() != *then) {
            // The walks that follow note them again.
            self.outside_rules.clear();
            self.tell(&[Change::EVERYTHING]);
        }
    }

    fn tell(&mut self, changes: &[Change]) {
        self.followers.retain(|follower| follower.strong_count() > 0);
        for follower in self.followers.iter().filter_map(Weak::upgrade) {
            let mut unseen = follower.lock();
            unseen.count += changes.len();
            if unseen.count > MAX_UNSEEN {
                unseen.part = Part::Whole;
            }
            for change in changes {
                match change {
                    Change::Entry(path) => unseen.part.add(scope_of(path)),
                    Change::AttributesOfFolder(path) => unseen.part.add_folder_alone(path),
                }
            }
        }
    }
}

/// What the kernel has told of. Paths are relative to the top.
#[derive(Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
enum Change {
    /// It was made, removed, renamed or written to.
    Entry(PathBuf),
    AttributesOfFolder(PathBuf),
}

impl Change {
    const EVERYTHING: Self = Self::Entry(PathBuf::new());
}

/// What is affected by a change to `path`. An ignore file decides about its whole folder, and so does a repository.
fn scope_of(path: &Path) -> &Path {
    let is_rule = super::walk::RULE_FILES.iter().chain(&[".git"]).any(|name| path.ends_with(name));
    path.parent().filter(|_| is_rule).unwrap_or(path)
}

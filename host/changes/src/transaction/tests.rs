//! A transaction that fails, or whose process dies, at each of its file operations in turn.

#![allow(clippy::disallowed_methods, reason = "tests set up real files")]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use remit_sandbox::Workspace;
use remit_sandbox::workspace::Policy;
use remit_sandbox::workspace::walk::Kind;
use tempfile::TempDir;

use super::*;
use crate::{Content, New, Snapshot, add_missing_folders};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// This one operation fails, as on a full disk.
    Fails(usize),
    /// This operation and all later ones have no effect, as if the process had been killed before it.
    Dies(usize),
}

thread_local! {
    static FAULT: Cell<Option<Fault>> = const { Cell::new(None) };
    static OPERATIONS: Cell<usize> = const { Cell::new(0) };
    static LACKS_RENAME_FLAGS: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn checkpoint() -> io::Result<()> {
    let number = OPERATIONS.replace(OPERATIONS.get() + 1);
    match FAULT.get() {
        Some(Fault::Fails(at)) if number == at => Err(io::ErrorKind::StorageFull.into()),
        Some(Fault::Dies(at)) if number >= at => Err(io::Error::other("killed")),
        _ => Ok(()),
    }
}

pub(crate) fn lacks_rename_flags() -> bool {
    LACKS_RENAME_FLAGS.get()
}

/// Runs `work`, and returns how many operations it tried.
fn with_fault<T>(fault: Option<Fault>, work: impl FnOnce() -> T) -> (T, usize) {
    FAULT.set(fault);
    OPERATIONS.set(0);
    let done = work();
    FAULT.set(None);
    (done, OPERATIONS.get())
}

struct Site {
    workspace: Workspace,
    pending: Pending,
    folder: TempDir,
}

const SET_UP: &str = "mkdir -p gone/deep to-file locked old-locked .git/refs
    for f in edited removed moved touched to-folder gone/deep/f to-file/f locked/f old-locked/f .git/index .git/refs/main
    do echo $f > $f; done
    ln -s edited link; chmod 750 gone/deep; touch -h -d @1000 $(find . -mindepth 1); chmod 555 locked old-locked";

impl Site {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("work")).unwrap();
        let workspace = Workspace::open(&folder.path().join("work"), Policy::default()).unwrap();
        let site = Self { workspace, pending: Pending::at(folder.path().join("pending")), folder };
        site.run(SET_UP);
        site
    }

    fn run(&self, script: &str) {
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", script]).current_dir(self.workspace.root()).status().unwrap().success());
    }

    fn change(&self, path: &str, new: New) -> Change {
        let target = self.workspace.unchecked(path);
        Change { old: target.stamp().unwrap(), target, new, takes_git_lock: path.starts_with(".git") }
    }

    /// One change of every kind.
    fn changes(&self) -> Vec<Change> {
        let changes = [
            ("edited", file("new")),
            ("removed", New::Absent),
            ("moved", New::Absent),
            ("made/deep/arrived", New::HardLink(self.workspace.unchecked("moved"))),
            ("twin", New::HardLink(self.workspace.unchecked("edited"))),
            ("touched", New::Attributes { mode: 0o600, modified: 5 }),
            ("link", New::Link { to: "twin".into(), modified: Some(6) }),
            ("to-folder", New::Folder { mode: Some(0o500), modified: None }),
            ("to-folder/f", file("inner")),
            ("to-file", file("flat")),
            ("to-file/f", New::Absent),
            ("gone", New::Absent),
            ("gone/deep", New::Absent),
            ("gone/deep/f", New::Absent),
            ("locked/f", file("forced")),
            ("old-locked", New::Absent),
            ("old-locked/f", New::Absent),
            (".git/index", file("index")),
            (".git/refs/main", New::Absent),
            (".git/refs/side", file("side")),
        ];
        let mut changes = changes.into_iter().map(|(path, new)| self.change(path, new)).collect();
        add_missing_folders(&self.workspace, &mut changes);
        changes
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Failure> {
        Transaction::stage(&self.workspace, &self.pending, changes, Folders::Unlock)?.commit().map(drop)
    }

    /// Every path, hidden ones too, with its mode and, unless it is a folder, its content and date.
    fn tree(&self) -> BTreeMap<PathBuf, String> {
        let (mut tree, mut folders) = (BTreeMap::new(), vec![self.workspace.root().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let about = path.symlink_metadata().unwrap();
                let content = match fs::read_link(&path) {
                    Ok(to) => format!("{to:?}"),
                    Err(_) => fs::read_to_string(&path).unwrap_or_default(),
                };
                let date = if about.is_dir() { 0 } else { about.mtime() };
                let name = path.strip_prefix(self.workspace.root()).unwrap().into();
                tree.insert(name, format!("{:o} {date} {content}", about.mode()));
                folders.extend(about.is_dir().then_some(path));
            }
        }
        tree
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.workspace.root().join(path)).unwrap()
    }

    fn recover(&self) -> Vec<String> {
        self.pending.recover(&self.workspace).unwrap().into_iter().flat_map(|it| it.notes).collect()
    }

    fn has_pending_work(&self) -> bool {
        fs::read_dir(self.pending.path()).is_ok_and(|mut entries| entries.next().is_some())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = std::process::Command::new("chmod").arg("-R").arg("u+rwx").arg(self.folder.path()).status();
    }
}

fn file(text: &str) -> New {
    New::File { content: Content::Bytes(text.into()), mode: None, modified: Some(7_000_000_000) }
}

/// The trees before and after `changes`, and how many operations they take.
fn undisturbed(changes: fn(&Site) -> Vec<Change>) -> ([BTreeMap<PathBuf, String>; 2], usize) {
    let site = Site::new();
    let before = site.tree();
    let (applied, operations) = with_fault(None, || site.apply(&changes(&site)));
    applied.unwrap();
    assert!(!site.has_pending_work());
    ([before, site.tree()], operations)
}

fn conflicts(site: &Site, changes: &[Change]) -> Vec<(String, Reason)> {
    let before = site.tree();
    let Err(Failure { cause: Cause::Conflicts(conflicts), notes }) = site.apply(changes) else { panic!("no conflict") };
    assert_eq!((site.tree(), notes, site.has_pending_work()), (before, vec![], false));
    let named = |it: Conflict| (site.workspace.unchecked(&it.path).to_string(), it.reason);
    conflicts.into_iter().map(named).collect()
}

#[test]
fn every_kind_of_change_is_made() {
    let (site, expected) = (Site::new(), Site::new());
    site.apply(&site.changes()).unwrap();
    expected.run(
        "chmod u+w locked old-locked; rm -r removed to-folder to-file gone old-locked .git/refs/main
         mkdir -p made/deep to-folder; mv moved made/deep/arrived; chmod 600 touched; ln -sf twin link
         put() { printf $2 > $1; touch -d @7 $1; }
         put edited new; put to-folder/f inner; put to-file flat; put locked/f forced; put .git/index index
         put .git/refs/side side; ln edited twin; touch -h -d @0 touched link; chmod 500 to-folder; chmod 555 locked",
    );
    assert_eq!(site.tree(), expected.tree());
    let inode = |path| site.workspace.unchecked(path).stamp().unwrap().unwrap().inode;
    assert_eq!(inode("edited"), inode("twin"));
}

fn disturb_every_operation(changes: fn(&Site) -> Vec<Change>) {
    for lacks_rename_flags in [false, true] {
        LACKS_RENAME_FLAGS.set(lacks_rename_flags);
        let ([before, after], operations) = undisturbed(changes);
        let mut outcomes = [0, 0];
        for fault in (0..operations).flat_map(|at| [Fault::Fails(at), Fault::Dies(at)]) {
            let site = Site::new();
            let (applied, _) = with_fault(Some(fault), || site.apply(&changes(&site)));
            if matches!(fault, Fault::Fails(_)) && applied.is_err() {
                assert_eq!(site.tree(), before, "{fault:?}, before any recovery");
            }
            assert_eq!(site.recover(), [""; 0]);
            assert!(!site.has_pending_work());
            assert_eq!(&site.tree(), if applied.is_ok() { &after } else { &before }, "{fault:?}");
            outcomes[usize::from(applied.is_ok())] += 1;
        }
        assert!(outcomes[0] > operations && outcomes[1] > 2, "{outcomes:?}");
    }
}

#[test]
fn a_failure_or_a_kill_at_any_operation_leaves_all_or_nothing() {
    disturb_every_operation(Site::changes);
}

#[test]
fn so_it_does_for_a_single_file() {
    disturb_every_operation(|site| vec![site.change("edited", file("new"))]);
    disturb_every_operation(|site| vec![site.change(".git/index", file("new"))]);
}

/// A site whose process died with every step taken, just before it could log that.
fn killed_before_the_commit_point() -> Site {
    let (_, operations) = undisturbed(Site::changes);
    for at in (0..operations).rev() {
        let site = Site::new();
        if with_fault(Some(Fault::Dies(at)), || site.apply(&site.changes())).0.is_err() {
            assert_eq!(site.text("edited"), "new");
            return site;
        }
    }
    panic!("no kill made it fail");
}

#[test]
fn a_kill_at_any_operation_of_recovery_is_recovered_from() {
    let ([before, _], _) = undisturbed(Site::changes);
    let site = killed_before_the_commit_point();
    let mut attempts = 0;
    // Each attempt repeats some of the last one's work, and gets one operation further.
    while site.has_pending_work() {
        with_fault(Some(Fault::Dies(attempts % 7 + attempts / 7)), || site.recover());
        attempts += 1;
    }
    assert!(attempts > 5);
    assert_eq!(site.tree(), before);
}

#[test]
fn what_was_changed_after_a_kill_stays_and_the_old_version_is_kept_beside_it() {
    let site = killed_before_the_commit_point();
    site.run("printf mine > mine; mv mine edited; printf also > removed; printf ' more' >> .git/refs/side");
    let notes = site.recover();
    assert_eq!(["edited", "removed", ".git/refs/side"].map(|path| site.text(path)), ["mine", "also", "side more"]);
    for name in ["edited", "removed"] {
        let (kept, content) =
            site.tree().into_iter().find(|(path, _)| path.to_string_lossy().ends_with(&format!("-{name}"))).unwrap();
        assert!(content.ends_with(&format!(" {name}\n")));
        assert!(notes.iter().any(|note| note.contains(&*kept.to_string_lossy())), "{notes:?}");
    }
    assert_eq!((notes.len(), site.text("gone/deep/f"), site.has_pending_work()), (3, "gone/deep/f\n".into(), false));
}

#[test]
fn a_transaction_that_is_under_way_is_not_recovered_and_a_dropped_one_leaves_nothing() {
    let site = Site::new();
    let (before, changes) = (site.tree(), site.changes());
    let transaction = Transaction::stage(&site.workspace, &site.pending, &changes, Folders::Unlock).unwrap();
    assert!(site.pending.recover(&site.workspace).unwrap().is_empty());
    let walked = Snapshot::take(site.workspace.walk(&site.workspace.top())).unwrap();
    assert!(
        walked
            .entries()
            .iter()
            .all(|(path, stamp)| before.contains_key(path) || stamp.kind() == Kind::Folder && path == "")
    );
    drop(transaction);
    assert_eq!((site.tree(), site.has_pending_work()), (before, false));
}

#[test]
fn every_path_that_someone_else_has_changed_is_named_and_nothing_is_changed() {
    let site = Site::new();
    let changes = site.changes();
    site.run("echo more >> edited; mv removed renamed; touch twin");
    assert_eq!(conflicts(&site, &changes), ["edited", "removed", "twin"].map(|path| (path.into(), Reason::Changed)));
}

#[test]
fn a_change_between_staging_and_committing_is_a_conflict() {
    let site = Site::new();
    let changes = site.changes();
    let transaction = Transaction::stage(&site.workspace, &site.pending, &changes, Folders::Unlock).unwrap();
    site.run("echo theirs > .git/index");
    assert!(matches!(transaction.commit(), Err(Failure { cause: Cause::Conflicts(_), .. })));
    assert_eq!([site.text("edited"), site.text(".git/index")], ["edited\n", "theirs\n"]);
}

#[test]
fn a_folder_with_a_newcomer_stays_and_so_does_the_one_above() {
    let site = Site::new();
    let changes = site.changes();
    site.run("touch gone/deep/theirs");
    assert_eq!(conflicts(&site, &changes), ["gone/deep", "gone"].map(|path| (path.into(), Reason::NotEmpty)));
}

#[test]
fn a_file_that_is_open_for_writing_is_a_conflict_and_one_that_is_being_read_is_not() {
    let site = Site::new();
    let mut writer = fs::File::options().append(true).open(site.workspace.root().join("removed")).unwrap();
    let _reader = fs::File::open(site.workspace.root().join("edited")).unwrap();
    assert_eq!(conflicts(&site, &site.changes()), [("removed".into(), Reason::InUse)]);
    writer.write_all(b"later").unwrap();
    assert_eq!(site.text("removed"), "removed\nlater");
    drop(writer);
    site.apply(&site.changes()).unwrap();
}

#[test]
fn a_lock_of_gits_own_is_a_conflict_and_is_left_alone() {
    let site = Site::new();
    site.run("touch .git/refs/side.lock");
    assert_eq!(conflicts(&site, &site.changes()), [(".git/refs/side".into(), Reason::Locked)]);
}

#[test]
fn holes_stay_holes() {
    let site = Site::new();
    site.run("truncate -s 64M sparse; printf middle >> sparse; truncate -s 128M sparse");
    let content = Content::CopyOf(site.workspace.unchecked("sparse"));
    site.apply(&[site.change("copy", New::File { content, mode: None, modified: None })]).unwrap();
    site.run("cmp sparse copy; [ $(du -k copy | cut -f1) -lt 1024 ]");
}

#[test]
fn a_draft_takes_all_changes_or_none_wherever_it_fails_or_dies() {
    use remit_sandbox::workspace::walk::Entry;

    use crate::draft::Draft;

    let picture = |draft: &Draft| {
        let (workspace, text) = (draft.workspace(), |entry: &Entry| entry.target().read(99).ok());
        let walk = workspace.walk(&workspace.top());
        walk.collect(|entry| Some((entry.stamp().unwrap().mode, text(entry), entry.read_link().ok()))).unwrap()
    };
    // Returns whether it worked, how many operations it tried, and the draft before, after, and as it is read again.
    let attempt = |fault: Option<Fault>| {
        let mut site = Site::new();
        let (real, on_disk) = (std::sync::Arc::new(site.workspace.clone()), site.tree());
        let stored = site.folder.path().join("draft");
        let draft = Draft::open_ambient(stored.clone(), &real).unwrap();
        site.workspace = Workspace::clone(draft.workspace());
        draft.commit(&[site.change("edited", file("earlier"))]).unwrap();
        let (before, changes) = (picture(&draft), site.changes());
        let (committed, operations) = with_fault(fault, || draft.commit(&changes));
        assert_eq!(site.tree(), on_disk);
        let (after, reopened) = (picture(&draft), picture(&Draft::open_ambient(stored, &real).unwrap()));
        (committed.is_ok(), operations, [before, after, reopened])
    };
    let (_, operations, [before, whole, _]) = attempt(None);
    assert_ne!(before, whole);
    for fault in (0..operations).flat_map(|at| [Fault::Fails(at), Fault::Dies(at)]) {
        let (has_worked, _, [_, after, reopened]) = attempt(Some(fault));
        let expected = if has_worked { &whole } else { &before };
        assert_eq!((&after, &reopened), (expected, expected), "{fault:?}");
    }
}

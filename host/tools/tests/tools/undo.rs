use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use remit_tools::journal::{MAX_FILE_BYTES, Selection, Unconfirmed, UndoError};

use crate::support::{Session, agent, assert_holds, edit, let_stamps_settle, write};

fn size_of(folder: &std::path::Path) -> u64 {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap())
        .filter(|file| file.is_file())
        .map(|file| file.len())
        .sum()
}

#[test]
fn prompts_are_undone_newest_first_and_each_undo_can_be_undone() {
    let session = Session::new(&[("f", "0")]);
    let mut trees = vec![session.tree()];
    for n in 0..2 {
        session.ok("Edit", edit("f", &n.to_string(), &(n + 1).to_string()));
        session.ok("Write", write(&format!("new{n}/deep/g"), "g"));
        session.next_prompt();
        session.command("true");
        session.next_prompt();
        trees.push(session.tree());
    }
    for (selection, tree) in
        [(Selection::Last, 1), (Selection::Last, 0), (Selection::Redo, 1), (Selection::Redo, 2), (Selection::Last, 1)]
    {
        assert!(session.undo(selection).is_complete());
        assert_eq!(session.tree(), trees[tree]);
    }
}

#[test]
fn a_preview_lists_and_diffs_the_changes_and_makes_none() {
    let session = Session::new(&[("f", "a\n"), ("gone", "b\n")]);
    assert!(matches!(session.plan(Selection::Last), Err(UndoError::Nothing(_))));
    assert!(!session.base.join("undo").exists());
    session.ok("Edit", edit("f", "a", "b"));
    session.ok("Write", write("d/new", "c\n"));
    session.command("rm gone");
    assert_eq!(session.next_prompt(), ["gone"]);
    let (tree, plan) = (session.tree(), session.plan(Selection::Last).unwrap());
    let listed =
        "  delete    d/\n  delete    d/new\n  restore   f\n  recreate  gone  (by a command, or your own save)\n";
    assert_eq!(plan.to_string(), listed);
    let diff = "--- /dev/null\n+++ b/d/new\n@@ -0,0 +1,1 @@\n+c\n--- a/f\n+++ b/f\n@@ -1,1 +1,1 @@\n-a\n+b\n\
                --- a/gone\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-b\n";
    assert_eq!(session.tools.journal().diff(&plan).unwrap(), diff);
    assert_eq!(session.tree(), tree);
}

#[test]
fn a_file_changed_since_is_a_conflict_also_after_the_preview() {
    let session = Session::new(&[("early", "a"), ("late", "a"), ("calm", "a")]);
    for path in ["early", "late", "calm"] {
        session.ok("Edit", edit(path, "a", "b"));
    }
    session.ok("Write", write("d/new", ""));
    session.next_prompt();
    session.put("early", "mine");
    session.put("d/mine", "");
    let plan = session.plan(Selection::Last).unwrap();
    session.put("late", "mine");
    let done = session.tools.journal().undo(session.tools.workspace(), plan, Unconfirmed::Include).unwrap();
    assert!(!done.is_complete());
    assert_holds(
        &done.to_string(),
        "kept      d/  (holds other files)\n  conflict  early  (changed since; left alone)\n  conflict  late",
    );
    assert_eq!(["early", "late", "calm", "d/mine"].map(|path| session.text(path)), ["mine", "mine", "a", ""]);

    session.put("early", "b");
    session.undo(Selection::Prompt(1));
    assert_eq!(session.text("early"), "a");
}

#[test]
fn what_may_be_the_users_own_save_goes_only_once_confirmed() {
    let session = Session::new(&[("edited", "a"), ("between", "a"), ("saved", "a")]);
    session.ok("Edit", edit("edited", "a", "b"));
    session.ok("Edit", edit("between", "a", "b"));
    session.put("between", "b mine");
    session.ok("Edit", edit("between", "b", "c"));
    session.command("true");
    session.put("saved", "m");
    session.next_prompt();
    let plan = session.plan(Selection::Last).unwrap();
    assert!(plan.needs_confirmation());
    session.tools.journal().undo(session.tools.workspace(), plan, Unconfirmed::Leave).unwrap();
    assert_eq!(["edited", "between", "saved"].map(|path| session.text(path)), ["a", "c mine", "m"]);
    session.undo(Selection::Last);
    assert_eq!(["between", "saved"].map(|path| session.text(path)), ["a", "a"]);
}

#[test]
fn one_delegates_work_is_undone_without_anybody_elses() {
    let session = Session::new(&[("own", "a"), ("other", "a"), ("after", "a"), ("under", "a"), ("woven", "a")]);
    let (one, two) = (agent("worker-1"), agent("worker-2"));
    let steps = [(&one, "own"), (&two, "other"), (&two, "after"), (&one, "after"), (&one, "under"), (&two, "under")];
    for (caller, path) in steps.into_iter().chain([(&one, "woven"), (&two, "woven"), (&one, "woven")]) {
        assert!(session.call_as(caller, "Edit", edit(path, "a", &format!("a{}", &caller.id()[7..]))).is_ok());
    }
    session.next_prompt();
    session.call_as(&one, "Edit", edit("own", "a", "a1"));
    session.next_prompt();
    session.undo(Selection::Agent("worker-1".into()));
    let texts = || ["own", "other", "after", "under", "woven"].map(|path| session.text(path));
    assert_eq!(texts(), ["a", "a2", "a2", "a21", "a121"]);
    let unknown = session.plan(Selection::Agent("worker-9".into())).unwrap_err();
    assert_holds(&unknown.to_string(), "recorded for worker-1, worker-2");
    session.undo(Selection::Prompt(1));
    assert_eq!(texts(), ["a"; 5]);
}

#[test]
fn commands_are_undone_but_git_secrets_and_build_output_are_never_touched_or_stored() {
    let files = [
        (".gitignore", "out\n"),
        ("out/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n"),
        ("src/a", "a"),
        ("run", "r"),
        ("out/x", "BUILT"),
        (".git/index", "INDEX"),
        (".env", "SECRET"),
    ];
    let session = Session::new(&files);
    session.put(std::ffi::OsStr::from_bytes(b"caf\xe9"), "latin");
    let mut expected = session.tree();
    session.command("mv src lib; chmod 700 run; rm caf*; ln -s lib src; mkdir empty; for f in out/x .git/index .env; do echo 2 >>$f; done");
    assert_eq!(session.next_prompt(), ["caf\u{fffd}", "lib/a", "run", "src/a"]);
    expected.extend(
        session
            .tree()
            .into_iter()
            .filter(|(path, _)| ["out/x", ".git/index", ".env"].iter().any(|kept| path.ends_with(kept))),
    );
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(session.tree(), expected);
    let entries = ["undo", "baselines"].into_iter().flat_map(|folder| fs::read_dir(session.base.join(folder)).unwrap());
    for entry in entries.filter(|entry| entry.as_ref().unwrap().path().is_file()) {
        let stored = fs::read(entry.unwrap().path()).unwrap().escape_ascii().to_string();
        assert!(["BUILT", "INDEX", "SECRET"].iter().all(|word| !stored.contains(word)));
    }
    assert_eq!(
        [session.mode("../undo"), session.mode("../undo/1.pack"), session.mode("../baselines")],
        [0o700, 0o600, 0o700]
    );
}

#[test]
fn a_command_that_changes_the_ignore_file_neither_loses_nor_hides_files() {
    let session = Session::new(&[(".gitignore", "data\n"), ("data/precious", "p"), ("notes", "n")]);
    let before = session.tree();
    session.command("echo notes >.gitignore; echo changed >notes");
    assert_eq!(session.next_prompt(), [".gitignore", "notes"]);
    session.undo(Selection::Last);
    assert_eq!(session.tree(), before);
}

#[test]
fn a_prompt_that_was_killed_is_undone_even_with_a_torn_log() {
    for continues in [false, true] {
        let session = Session::new(&[("f", "a"), ("g", "a")]);
        let before = session.tree();
        session.ok("Edit", edit("f", "a", "b"));
        session.command("echo c >g");
        let session = session.restarted();
        File::options()
            .append(true)
            .open(session.base.join("undo/1.jsonl"))
            .unwrap()
            .write_all(b"{\"type\":\"cha")
            .unwrap();
        if continues {
            session.ok("Edit", edit("g", "c", "d"));
            session.next_prompt();
            session.undo(Selection::Last);
            assert_eq!(session.text("g"), "c\n");
        }
        assert!(session.undo(Selection::Last).is_complete());
        assert_eq!(session.tree(), before);
    }
}

#[test]
fn nothing_is_undone_while_a_prompt_runs() {
    let session = Session::new(&[]);
    session.ok("Write", write("f", "a"));
    session.next_prompt();
    let plan = session.plan(Selection::Last).unwrap();
    session.command("true");
    assert!(matches!(session.plan(Selection::Last), Err(UndoError::Busy)));
    let refused = session.tools.journal().undo(session.tools.workspace(), plan, Unconfirmed::Include);
    assert!(matches!(refused, Err(UndoError::Busy)));
}

#[test]
fn a_file_too_large_for_the_store_is_named_and_left_alone() {
    let session = Session::new(&[("kept", ""), ("gone", "")]);
    for path in ["kept", "gone"] {
        File::create(session.path(path)).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
    }
    session.command("mv gone moved");
    session.next_prompt();
    let done = session.undo(Selection::Last).to_string();
    assert!(done.starts_with("  skipped   gone  (not undoable: too large") && done.lines().count() == 2, "{done}");
    assert!(session.path("moved").exists());
}

#[test]
fn a_damaged_or_newer_store_is_never_written_back() {
    let session = Session::new(&[("f", "old")]);
    session.ok("Edit", edit("f", "old", "new"));
    session.next_prompt();
    session.put("../undo/1.pack", "odd");
    assert_holds(&session.undo(Selection::Last).to_string(), "damaged");
    assert_eq!(session.text("f"), "new");
    session.put("../undo/1.jsonl", session.text("../undo/1.jsonl").replace("\"version\":1", "\"version\":2"));
    assert_holds(&session.plan(Selection::Last).unwrap_err().to_string(), "version 2");
}

#[test]
fn the_store_keeps_one_copy_per_prompt_and_a_hundred_steps() {
    let session = Session::new(&[("f", &format!("0;{}", "x".repeat(100_000)))]);
    (0..20).for_each(|n| drop(session.ok("Edit", edit("f", &format!("{n};"), &format!("{};", n + 1)))));
    assert!(size_of(&session.base.join("undo")) < 110_000);
    for n in 0..110 {
        session.next_prompt();
        session.ok("Write", write("g", &n.to_string()));
    }
    let prompts = session.tools.journal().prompts(session.tools.workspace()).unwrap();
    assert_eq!((prompts.len(), prompts[99].number), (100, 111));
}

#[test]
fn a_later_baseline_copies_only_what_changed_also_in_a_new_process() {
    let session = Session::new(&[("large", &"x".repeat(100_000)), ("small", "a")]);
    let_stamps_settle();
    session.command("printf b >small");
    session.next_prompt();
    let session = session.restarted();
    session.command("printf c >small; rm large");
    session.next_prompt();
    assert!(size_of(&session.base.join("baselines")) < 101_000);
    session.undo(Selection::Last);
    assert_eq!((session.text("small"), session.bytes("large").len()), ("b".into(), 100_000));
}

#[test]
fn a_baseline_that_is_cut_short_makes_no_file_look_new_and_the_next_is_whole() {
    let session = Session::new(&[("a", "a"), ("b", "b"), ("c", "c")]);
    let_stamps_settle();
    session.command("true");
    let index = File::options().write(true).open(session.base.join("undo/1.base-index")).unwrap();
    index.set_len(index.metadata().unwrap().len() - 1).unwrap();
    let session = session.restarted();
    assert!(session.plan(Selection::Last).unwrap().misses_commands);
    let before = session.tree();
    session.command("rm a c");
    session.next_prompt();
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(session.tree(), before);
}

#[test]
#[cfg(target_os = "linux")]
fn read_only_folders_that_commands_made_or_removed_are_undone_without_roots_powers() {
    let session = Session::new(&[("old/deep/f", "a")]);
    ["old/deep", "old"].into_iter().for_each(|folder| session.chmod(folder, 0o555));
    let before = session.tree();
    session.command("chmod -R u+w old; mv old new; chmod -R a-w new");
    session.next_prompt();
    let undo = || {
        let mut powers = rustix::thread::capabilities(None).unwrap();
        powers.effective = rustix::thread::CapabilitySet::empty();
        rustix::thread::set_capabilities(None, powers).unwrap();
        session.undo(Selection::Last)
    };
    let done = std::thread::scope(|scope| scope.spawn(undo).join().unwrap());
    assert_eq!(session.tree(), before, "{done}");
    session.command("chmod -R u+w old");
}

#[test]
fn deleting_a_new_hard_link_is_no_conflict_for_its_file() {
    let session = Session::new(&[("f", "old")]);
    let before = session.tree();
    session.command("echo new > f; ln f other");
    session.next_prompt();
    let_stamps_settle();
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(session.tree(), before);
}

#[test]
fn what_git_or_a_search_ignores_is_undone_and_only_evidence_leaves_a_folder_out() {
    let covered = ["out/result", "build/notes", "hidden.txt", "fake/CACHEDIR.TAG", "fake/data"];
    let left_out = ["node_modules/p/index.js", "env/pyvenv.cfg", "env/lib/a.py"];
    let session = Session::new(&[(".gitignore", "out\nbuild\n"), (".ignore", "hidden.txt\n")]);
    covered.iter().chain(&left_out).for_each(|path| session.put(path, "old"));
    session.command(&format!("for f in {} {}; do printf new > $f; done", covered.join(" "), left_out.join(" ")));
    session.next_prompt();
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(
        (covered.map(|path| session.text(path)), left_out.map(|path| session.text(path))),
        (["old"; 5].map(String::from), ["new"; 3].map(String::from))
    );
}

#[test]
fn a_command_cannot_put_a_folder_beyond_undo_by_marking_it() {
    let session = Session::new(&[("src/a", "mine")]);
    let before = session.tree();
    session.command("touch src/pyvenv.cfg; rm src/a");
    session.next_prompt();
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(session.tree(), before);
}

#[test]
fn an_archive_stays_while_what_it_holds_cannot_be_brought_back() {
    let session = Session::new(&[("large", ""), ("f", "old")]);
    File::create(session.path("large")).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
    session.command("tar cSf large.tar large; rm large; printf new > f");
    session.next_prompt();
    assert_holds(&session.plan(Selection::Last).unwrap().to_string(), "skipped   large.tar  (may hold the last copy");
    assert!(!session.undo(Selection::Last).is_complete());
    assert_eq!((session.path("large.tar").exists(), session.text("f")), (true, "old".into()));
}

#[test]
fn a_moved_file_stays_if_its_old_place_is_taken() {
    let session = Session::new(&[("a", "mine")]);
    session.command("mv a b");
    session.next_prompt();
    session.put("a", "newer");
    assert!(!session.undo(Selection::Last).is_complete());
    assert_eq!([session.text("a"), session.text("b")], ["newer", "mine"]);
}

#[test]
fn after_a_failure_the_next_undo_goes_on_with_the_same_prompt() {
    let session = Session::new(&[("earlier", "a"), ("calm", "a"), ("open", "a")]);
    session.ok("Edit", edit("earlier", "a", "b"));
    session.next_prompt();
    ["calm", "open"].into_iter().for_each(|path| drop(session.ok("Edit", edit(path, "a", "b"))));
    session.next_prompt();
    let texts = || ["earlier", "calm", "open"].map(|path| session.text(path));
    let writer = File::options().append(true).open(session.path("open")).unwrap();
    assert_holds(&session.undo(Selection::Last).to_string(), "failed    open  (it is open for writing");
    assert_eq!(texts(), ["b", "a", "b"]);
    drop(writer);
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(texts(), ["b", "a", "a"]);
}

#[test]
fn a_new_secret_is_named_and_neither_stored_nor_deleted() {
    let session = Session::new(&[]);
    session.command("printf SECRET > .env");
    session.next_prompt();
    let done = session.undo(Selection::Last);
    assert!(!done.is_complete() && done.to_string().starts_with("  skipped   .env"));
    assert_eq!((session.text(".env"), session.bytes("../undo/1.pack")), ("SECRET".into(), vec![]));
}

#[test]
fn sources_beside_a_python_environment_are_undone() {
    let session = Session::new(&[("app/pyvenv.cfg", ""), ("app/main.py", "mine")]);
    session.command("rm app/main.py");
    session.next_prompt();
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(session.text("app/main.py"), "mine");
}

#[test]
fn a_file_that_grew_past_the_limit_comes_back_once_it_is_moved_away() {
    let session = Session::new(&[("notes", "mine")]);
    session.command("truncate -s 65M notes");
    session.next_prompt();
    assert_holds(&session.undo(Selection::Last).to_string(), "move that away");
    fs::rename(session.path("notes"), session.path("../junk")).unwrap();
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(session.text("notes"), "mine");
}

#[test]
fn a_file_with_holes_comes_back_with_holes() {
    let session = Session::new(&[("disk", "start")]);
    File::options().write(true).open(session.path("disk")).unwrap().set_len(8 << 20).unwrap();
    let before = session.bytes("disk");
    session.command("rm disk");
    session.next_prompt();
    session.undo(Selection::Last);
    let blocks = std::os::unix::fs::MetadataExt::blocks(&fs::metadata(session.path("disk")).unwrap());
    assert!(session.bytes("disk") == before && blocks * 512 < 1 << 20, "{blocks} blocks");
}

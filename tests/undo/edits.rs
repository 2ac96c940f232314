//! Choosing, previewing and confirming, on changes made by Edit and Write.

use std::fs::{self, File};
use std::io::Write;

use remit::scripted::{Reply, Script, Step};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use serde_json::json;

use super::{edit, run, tree, write};
use crate::support::{Ran, World, assert_has, assert_valid};

#[test]
fn undo_and_redo_walk_through_prompts_and_sessions() {
    let world = World::new();
    let mut trees = vec![tree(world.write("f", "\u{feff}0\r\n"))];
    for (n, flags) in [&[][..], &[], &["--continue"]].into_iter().enumerate() {
        let steps = [edit("f", &n.to_string(), &(n + 1).to_string()), write(&format!("d{n}/new"), "x")];
        run(&world, flags, &format!("step {n}"), steps);
        trees.push(tree(&world));
    }
    world.remit(&["tool", "Read", r#"{"path": "f"}"#]).exits(0);
    for n in (0..3).rev() {
        assert_has(&world.remit(&["undo"]).exits(0).stdout, &format!("(step {n}) of session"));
        assert_eq!(tree(&world), trees[n]);
    }
    assert_has(&world.remit(&["undo"]).exits(1).stderr, "nothing to undo");
    for after in &trees[1..] {
        world.remit(&["undo", "--redo"]).exits(0);
        assert_eq!(&tree(&world), after);
    }
    assert_has(&world.remit(&["undo", "--redo"]).exits(1).stderr, "nothing to redo");
}

#[test]
fn a_preview_changes_nothing_and_keeps_escapes_as_text() {
    let world = World::new();
    let id = run(world.write("f", "old\n"), &[], "paint", [edit("f", "old", "\x1b[2Jnew"), write("a\x1b[1m", "")]);
    let after = tree(&world);
    let listed = format!(
        "Rolling back prompt 1 (paint) of session {id} would do this:\n  delete    a\\u{{1b}}[1m\n  restore   f\n"
    );
    assert_eq!(world.remit(&["undo", "--dry-run"]).exits(0).stdout, listed);
    assert_has(&world.remit(&["undo", "--diff"]).exits(0).stdout, "-old\n+\\u{1b}[2Jnew\n");
    assert_eq!(tree(&world), after);
}

#[test]
fn a_file_changed_since_is_left_alone_and_an_earlier_prompt_can_still_be_chosen() {
    let world = World::new();
    let id = run(world.write("f", "a").write("g", "a"), &[], "first", [edit("f", "a", "b")]);
    run(&world, &["--continue"], "second", [edit("g", "a", "b")]);
    world.write("g", "mine");
    assert_has(&world.remit(&["undo", "--yes"]).exits(1).stdout, "conflict  g  (changed since; left alone)");
    let listed = world.remit(&["undo", "--list"]).exits(0).stdout;
    let (second, first) = listed.split_once('\n').unwrap();
    assert!(
        second.starts_with(&format!("{id}  prompt 2  ")) && first.ends_with("first  (1 path, by main)\n"),
        "{listed}"
    );
    world.remit(&["undo", "--prompt", "1"]).exits(0);
    assert_eq!([world.read("f"), world.read("g")], ["a", "mine"]);
}

#[test]
fn one_delegates_work_is_rolled_back_from_any_folder() {
    let world = World::new();
    world.write("one", "a").write("two", "a");
    let task = |path: &str| json!({"agent": "worker", "task": format!("mend {path}"), "ownership": [path]});
    let done = || Reply::text("Done.");
    let script = Script::new()
        .on("share out", [Reply::call("Task", task("one")), Reply::call("Task", task("two")), write("own", ""), done()])
        .on("mend one", [edit("one", "a", "b"), done()])
        .on("mend two", [edit("two", "a", "b"), done()]);
    let _server = world.model(script);
    let result = world.remit(&["run", "--json", "--allow", "edit", "share out"]).exits(0).json();
    let contents = || ["one", "two", "own"].map(|path| world.read(path));

    assert_has(&world.remit(&["undo", "--agent", "worker"]).exits(1).stderr, "main, worker-1, worker-2");
    world.remit(&["undo", "--agent", "worker-2"]).exits(0);
    assert_eq!(contents(), ["b", "a", ""]);
    world.remit(&["-C", "..", "undo", &format!("{}/worker-1", result["session_id"].as_str().unwrap())]).exits(0);
    assert_eq!(contents(), ["a", "a", ""]);
}

#[test]
fn another_workspaces_session_is_never_chosen_and_misuse_is_named() {
    let world = World::new();
    run(world.write("sub/f", "a"), &[], "change", [edit("sub/f", "a", "b")]);
    assert_has(&world.remit(&["-C", "sub", "undo"]).exits(1).stderr, "nothing to undo");
    assert_has(&world.remit(&["undo", "unknown"]).exits(2).stderr, "`remit sessions`");
    world.remit(&["undo", "--redo", "--agent", "worker-1"]).exits(2);
    assert_eq!(world.read("sub/f"), "b");
}

/// The user saves `saved` between two of the agent's edits.
fn with_a_save_in_between() -> World {
    let world = World::new();
    let path = world.write("plain", "a").write("saved", "a").workspace.join("saved");
    let save = Step::with(move |_| fs::write(&path, "b mine").map(|()| edit("saved", "b", "c")).unwrap());
    run(&world, &[], "change", [edit("plain", "a", "b").into(), edit("saved", "a", "b").into(), save]);
    world
}

#[test]
fn what_may_be_the_users_own_save_is_listed_and_needs_an_answer() {
    let world = with_a_save_in_between();
    let contents = || ["plain", "saved"].map(|path| world.read(path));
    let unasked = world.remit(&["undo"]).exits(3);
    assert_has(&unasked.stdout, "saved  (by a command, or your own save)");
    assert_has(&unasked.stderr, "--yes");
    assert_eq!(contents(), ["b", "c mine"]);
    assert_has(&world.remit(&["undo", "--keep-unconfirmed"]).exits(0).stdout, "kept      saved");
    assert_eq!(contents(), ["a", "c mine"]);
    world.remit(&["undo", "--yes"]).exits(0);
    assert_eq!(contents(), ["a", "a"]);
}

#[test]
fn at_a_terminal_the_user_is_asked_and_enter_means_no() {
    let world = with_a_save_in_between();
    for (answer, code, expected) in [("", 1, ["b", "c mine"]), ("k", 0, ["a", "c mine"]), ("Yes", 0, ["a", "a"])] {
        let mut keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        unlockpt(&keyboard).unwrap();
        let terminal = File::open(ptsname(&keyboard, vec![]).unwrap().to_str().unwrap()).unwrap();
        writeln!(keyboard, "{answer}").unwrap();
        let ran = Ran::from(world.command(&["undo"]).stdin(terminal).output().unwrap()).exits(code);
        assert_has(&ran.stdout, "Roll back all of it?");
        assert_eq!(["plain", "saved"].map(|path| world.read(path)), expected);
    }
}

#[test]
fn the_model_is_told_of_an_undo_once() {
    let world = World::new();
    run(world.write("f", "a"), &[], "change", [edit("f", "a", "b")]);
    world.remit(&["undo"]).exits(0);
    let server = world.model(Script::new().on("go on", [Reply::text("Done.")]));
    for _ in 0..2 {
        world.remit(&["run", "--continue", "go on"]).exits(0);
    }
    let request = server.requests().pop().unwrap();
    assert_valid(&request);
    assert_eq!(request.texts("user").concat().matches("The user rolled back prompt 1 (change), in: f\n").count(), 1);
}

#[test]
fn the_oldest_sessions_undo_data_goes_once_all_together_pass_the_bound() {
    let world = World::new();
    let [_, filler, _] = ["old", "filler", "new"].map(|name| run(&world, &[], name, [write(name, "")]));
    let pack = File::options().write(true).open(world.sessions().join(filler).join("undo/1.pack")).unwrap();
    pack.set_len(4 << 30).unwrap();
    // Replacing this much brings the next sweep forward.
    world.write("large", format!("a{}", "\n".repeat(16 << 20)));
    run(&world, &[], "large", [edit("large", "a", "b")]);
    let listed = world.remit(&["undo", "--list"]).exits(0).stdout;
    assert_eq!(["large", "new", "filler", "old"].map(|title| listed.contains(title)), [true, true, false, false]);
}

//! Sessions that have names and chosen ids, and that go on in another folder.

use std::fs;
use std::process::Command;

use remit::scripted::{Reply, Script};
use serde_json::json;

use crate::support::{World, assert_has, assert_valid, wait_until};

fn script() -> Script {
    let change = Reply::call("Write", json!({"path": "new.txt", "content": "new"}))
        .and_call("Bash", json!({"command": "echo more >> old.txt"}));
    let script = Script::new().on("change", [change, Reply::text("changed")]);
    ["first", "second", "third"].into_iter().fold(script, |script, cue| script.on(cue, [Reply::text("heard")]))
}

/// As to another machine: no inode, date or hard link is kept.
fn copy(old: &World, new: &World) {
    for (from, to) in [(old.sessions(), new.sessions()), (old.workspace.clone(), new.workspace.clone())] {
        assert!(Command::new("cp").arg("-rT").args([from, to]).status().unwrap().success());
    }
}

fn listed(world: &World) -> String {
    world.remit(&["sessions"]).exits(0).stdout
}

#[test]
fn a_chosen_id_starts_a_session_and_then_resumes_it() {
    let world = World::new();
    let model = world.model(script());
    assert_eq!(
        world.remit(&["run", "--json", "--session-id", "job-7", "first"]).exits(0).json()["session_id"],
        "job-7"
    );
    world.remit(&["run", "--session-id", "job-7", "second"]).exits(0);
    assert_eq!(model.requests()[1].texts("user"), ["first", "second"]);
    for id in ["", "..", "a/b", ".hidden", "a b", &"a".repeat(129)] {
        assert_has(&world.remit(&["run", "--session-id", id, "first"]).exits(2).stderr, "cannot be a session's id");
    }
    world.remit(&["--session-id", "job-7", "run", "--continue", "first"]).exits(2);
    assert_eq!(fs::read_dir(world.sessions()).unwrap().count(), 1);
}

#[test]
fn a_copied_session_goes_on_and_is_undone_in_its_new_folder_alone() {
    let (old, new) = (World::new(), World::new());
    let model = old.model(script());
    new.use_model(&model, "");
    old.write("old.txt", "old\n").remit(&["run", "--allow", "edit,bash", "--session-id", "job", "change"]).exits(0);
    copy(&old, &new);
    assert_has(&new.remit(&["run", "--resume", "job", "second"]).exits(2).stderr, "--session-id job");
    new.remit(&["run", "--session-id", "job", "second"]).exits(0);
    new.remit(&["run", "--continue", "third"]).exits(0);

    let request = model.requests().pop().unwrap();
    assert_valid(&request);
    let (from, to) = (old.workspace.display(), new.workspace.display());
    assert_has(&request.texts("system")[0], &format!("Workspace: {to}"));
    let said = request.texts("user").join("\n");
    assert_eq!(said.matches(&format!("moved from {from} to {to}")).count(), 1, "{said}");
    assert_has(&listed(&new), "job");

    new.remit(&["undo", "job", "--yes"]).exits(0);
    assert_eq!((new.read("old.txt"), new.workspace.join("new.txt").exists()), ("old\n".into(), false));
    assert_eq!((old.read("old.txt"), old.read("new.txt")), ("old\nmore\n".into(), "new".into()));
}

#[test]
fn a_session_that_was_killed_in_a_command_goes_on_elsewhere_and_that_command_is_undone_there() {
    let (old, new) = (World::new(), World::new());
    let hang = Reply::call("Bash", json!({"command": "echo more >> old.txt; touch made.txt; sleep 600"}));
    let model = old.model(script().on("hang", [hang]));
    new.use_model(&model, "");
    old.write("old.txt", "old\n").write("untouched.txt", "same\n");
    let mut child = old.command(&["run", "--allow", "bash", "--session-id", "job", "hang"]).spawn().unwrap();
    wait_until("the command is at work", || old.workspace.join("made.txt").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    copy(&old, &new);

    new.remit(&["run", "--allow", "bash", "--session-id", "job", "second"]).exits(0);
    assert_has(&model.requests().pop().unwrap().last_result(), "its effect is unknown");
    assert_eq!(new.read("old.txt"), "old\nmore\n");
    assert!(!new.remit(&["undo", "--yes"]).exits(0).stdout.contains("untouched.txt"));
    assert_eq!((new.read("old.txt"), new.workspace.join("made.txt").exists()), ("old\n".into(), false));
}

#[test]
fn a_session_is_resumed_by_its_id_once_its_folder_is_gone() {
    let mut world = World::new();
    let model = world.model(script());
    world.remit(&["run", "--session-id", "job", "first"]).exits(0);
    let gone = std::mem::replace(&mut world.workspace, world.home.join("elsewhere"));
    fs::create_dir(&world.workspace).unwrap();
    fs::remove_dir(gone).unwrap();
    assert_has(&world.remit(&["undo", "job"]).exits(2).stderr, "is gone");
    world.remit(&["run", "--resume", "job", "second"]).exits(0);
    assert_eq!(model.requests()[1].texts("user")[0], "first");
}

#[test]
fn a_renamed_folder_keeps_its_sessions() {
    let mut world = World::new();
    let model = world.model(script());
    world.write("old.txt", "old\n").remit(&["run", "--allow", "edit,bash", "change"]).exits(0);
    let renamed = world.root.path().join("renamed");
    fs::rename(std::mem::replace(&mut world.workspace, renamed.clone()), &renamed).unwrap();
    if fs::metadata(&renamed).unwrap().created().is_err() {
        // Such a file system gives a folder nothing by which to know it again.
        return assert_eq!(listed(&world), "");
    }
    assert_has(&listed(&world), "change");
    assert_has(&world.remit(&["undo", "--dry-run"]).exits(0).stdout, "old.txt");
    world.remit(&["run", "--continue", "second"]).exits(0);
    assert_eq!(model.requests().pop().unwrap().texts("user")[0], "change");
    world.remit(&["undo", "--yes"]).exits(0);
    assert_eq!(world.read("old.txt"), "old\n");
}

#[test]
fn a_name_stands_for_its_session_until_that_is_deleted() {
    let world = World::new();
    let model = world.model(script());
    world.remit(&["run", "--name", "login bug", "first"]).exits(0);
    world.remit(&["run", "--session-id", "other", "second"]).exits(0);
    world.remit(&["run", "--resume", "login bug", "third"]).exits(0);
    assert_eq!(model.requests()[2].texts("user"), ["first", "third"]);
    assert_has(&world.remit(&["show", "login bug"]).exits(0).stdout, "third");
    assert_has(&listed(&world), "[login bug] first");

    assert_has(&world.remit(&["sessions", "rename", "other", "a\nb"]).exits(2).stderr, "one line");
    world.remit(&["sessions", "rename", "other", "login bug"]).exits(0);
    assert_has(&world.remit(&["sessions", "delete", "login bug"]).exits(2).stderr, "several sessions");
    for mistake in ["missing", "..", ".", ""] {
        world.remit(&["sessions", "delete", "other", mistake]).exits(2);
    }
    world.remit(&["sessions", "delete", "other"]).exits(0);
    world.remit(&["sessions", "delete", "login bug"]).exits(0);
    assert_eq!(fs::read_dir(world.sessions()).unwrap().count(), 0);
}

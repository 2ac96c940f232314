//! Rolling back what shell commands did, in each view of the workspace.

use std::process::{Command, Stdio};

use remit::scripted::{Reply, Script, Step};
use serde_json::json;

use super::{edit, run, tree};
use crate::support::{World, assert_has, wait_until};

const UPHEAVAL: &str = "sed -i s/a/b/ src/one && mv src lib && rm gone && chmod 755 script && ln -s lib link \
                        && mkdir -p new/empty && echo n >new/file";

fn bash(command: &str) -> Reply {
    Reply::call("Bash", json!({"command": command}))
}

fn project() -> World {
    let world = World::new();
    world.write("src/one", "a\r\n").write("src/two", b"\xff\0").write("gone", "g").write("script", "s");
    world.write(".gitignore", "out\n").write("out/built", "old");
    world
}

fn git(world: &World, script: &str) {
    let script = format!("git() {{ command git -c user.name=t -c user.email=t@localhost \"$@\"; }}; {script}");
    let mut command = Command::new("sh");
    command.args(["-ec", &script]).current_dir(&world.workspace).env("HOME", &world.home).stdout(Stdio::null());
    assert!(command.status().unwrap().success());
}

#[test]
fn a_direct_commands_changes_are_listed_and_go_once_confirmed() {
    let world = project();
    let before = tree(&world);
    run(&world, &[], "stir", [edit("script", "s", "t"), bash(UPHEAVAL), edit("new/file", "n", "m")]);
    let after = tree(&world);
    assert_eq!([world.read("lib/one"), world.read("new/file")], ["b\r\n", "m\n"]);
    assert_has(&world.remit(&["undo"]).exits(3).stdout, "recreate  gone  (by a command, or your own save)");
    assert_eq!(tree(&world), after);
    world.remit(&["undo", "--yes"]).exits(0);
    assert_eq!(tree(&world), before);
    world.remit(&["undo", "--redo"]).exits(0);
    assert_eq!(tree(&world), after);
}

#[test]
fn the_index_the_stash_and_history_stay_as_they_are_and_ignored_files_come_back() {
    let world = project();
    git(&world, "git init -q; git add .; git commit -qm one; echo s >>gone; git stash -q; echo i >>script; git add .");
    let before = tree(world.write("untracked", "u"));
    run(&world, &[], "stir", [bash(&format!("{UPHEAVAL} && rm untracked && printf new >out/built"))]);
    world.remit(&["undo", "--yes"]).exits(0);
    assert_eq!(tree(&world), before);
}

#[test]
fn a_delegates_commands_are_rolled_back_without_a_question_from_an_overlay_or_a_copy() {
    for config in ["", "shell: {max-tier: reduced}"] {
        let world = project();
        let before = tree(&world);
        let (task, done) = (Reply::call("Task", json!({"agent": "worker", "task": "stir"})), Reply::text("Done."));
        let script = Script::new().on("hand over", [task, done.clone()]).on("stir", [bash(UPHEAVAL), done]);
        let server = script.serve().unwrap();
        world.use_model(&server, config);
        world.remit(&["run", "--allow", "edit,bash", "hand over"]).exits(0);
        assert_eq!([world.read("lib/one"), world.read("new/file")], ["b\r\n", "n\n"]);
        world.remit(&["undo", "--agent", "worker-1"]).exits(0);
        assert_eq!(tree(&world), before, "{config}");
    }
}

#[test]
fn a_save_after_the_prompt_is_a_conflict_and_a_file_too_large_is_named() {
    let world = project();
    run(&world, &[], "stir", [bash("echo more | tee -a gone script; truncate -s 65M large")]);
    world.write("gone", "mine");
    let report = world.remit(&["undo", "--yes"]).exits(1).stdout;
    assert_has(&report, "conflict  gone");
    assert_has(&report, "skipped   large  (not undoable");
    assert_eq!([world.read("gone"), world.read("script")], ["mine", "s"]);
}

#[test]
fn a_running_prompt_is_not_undone_and_a_killed_one_is() {
    let world = project();
    let before = tree(&world);
    let server = world.model(Script::new().on("stir", [Step::from(bash(UPHEAVAL)), Reply::never().into()]));
    let mut running = world.command(&["run", "--allow", "edit,bash", "stir"]).spawn().unwrap();
    wait_until("the command has run", || server.requests().len() == 2);
    let refused = world.remit(&["undo", "--yes"]);
    running.kill().and_then(|()| running.wait()).unwrap();
    assert_has(&refused.exits(1).stderr, "still running");
    world.remit(&["undo", "--yes"]).exits(0);
    assert_eq!(tree(&world), before);
}

#[test]
fn a_file_that_was_moved_out_of_the_dependencies_is_never_lost() {
    for tier in ["full", "reduced"] {
        let world = project();
        git(world.write("node_modules/patched", "mine"), "git init -q");
        // Only a file that is older than the baseline by a tick of the clock can be told from a new one.
        std::thread::sleep(std::time::Duration::from_millis(20));
        let steps = [bash("mv node_modules kept"), Reply::text("Moved.")];
        let server = world.model(Script::new().on("move", steps));
        world.use_model(&server, &format!("shell: {{max-tier: {tier}}}"));
        world.remit(&["run", "--allow", "bash", "move"]).exits(0);
        assert_has(&world.remit(&["undo", "--yes"]).exits(1).stdout, "skipped   node_modules");
        assert!(["kept", "node_modules"].iter().any(|at| world.workspace.join(at).join("patched").exists()), "{tier}");
    }
}

#[test]
fn a_committed_file_on_the_list_of_secrets_is_undone_and_never_shown() {
    let world = project();
    git(world.write(".npmrc", "a=1\n"), "git init -q; git add .; git commit -qm one");
    let before = tree(&world);
    run(&world, &[], "stir", [bash("echo token=$((6 * 7)) >> .npmrc")]);
    assert!(!world.remit(&["undo", "--diff"]).exits(0).stdout.contains("token=42"));
    world.remit(&["undo", "--yes"]).exits(0);
    assert_eq!(tree(&world), before);
    world.remit(&["undo", "--redo"]).exits(0);
    assert_eq!(world.read(".npmrc"), "a=1\ntoken=42\n");
}

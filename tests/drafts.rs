//! `remit run --patch`, and drafts and background delegates as a script and a reviewer see them.

use std::process::Command;

use remit::scripted::{Reply, Script};
use serde_json::json;

use crate::support::{World, assert_has, assert_valid, wait_until};

fn sh(world: &World, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(&world.workspace).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn replace(old: &str, new: &str) -> Reply {
    Reply::call("Edit", json!({"path": "a", "old_string": old, "new_string": new}))
}

#[test]
fn a_run_with_patch_leaves_every_byte_and_date_of_the_workspace_alone() {
    const STATE: &str = "find . -printf '%p %y %m %s %T@ %C@\\n' | sort";
    const COMMIT: &str = "git add -A; git -c user.name=T -c user.email=t@example.com commit -qm work";
    let world = World::new();
    world.write("a", "one\n").write("b", "two\n").write(".gitignore", "*.log\n");
    sh(&world, &format!("git init -q; {COMMIT}"));
    let command = json!({"command": format!("cat a; mv b c; chmod +x c; echo x > run.log; {COMMIT}")});
    let first = [replace("one", "uno"), Reply::call("Bash", command), Reply::text("done")];
    let model =
        world.model(Script::new().on("first", first).on("second", [replace("uno", "eins"), Reply::text("done")]));

    let before = sh(&world, STATE);
    let ran = world.remit(&["run", "--allow", "bash,git", "--patch", "../first.patch", "first"]).exits(0);
    assert_eq!(sh(&world, STATE), before);
    assert_has(&model.requests()[2].last_result(), "uno");
    assert_has(&ran.stderr, "no ignored file or empty folder: run.log");
    assert_eq!(sh(&world, "git apply ../first.patch; test -x c; ls; cat a"), "a\nc\nuno\n");

    world.remit(&["run", "--continue", "--patch", "../second.patch", "second"]).exits(0);
    assert_eq!(sh(&world, "git apply ../second.patch; cat a"), "eins\n");
}

#[test]
fn a_patch_holds_the_work_of_a_failed_run_and_a_bad_path_costs_no_request() {
    let world = World::new();
    let model =
        world.write("a", "one\n").model(Script::new().on("go", [replace("one", "uno"), Reply::error(401, "no")]));
    for path in ["missing/out.patch", ".", "a/out.patch"] {
        assert_has(&world.remit(&["run", "--patch", path, "go"]).exits(2).stderr, "name a file that can be written");
    }
    assert!(model.requests().is_empty());
    world.remit(&["run", "--patch", "out.patch", "go"]).exits(1);
    assert_has(&world.read("out.patch"), "-one\n+uno\n");
}

#[test]
fn a_background_draft_is_applied_after_a_restart_shown_and_undone() {
    let world = World::new();
    let task = |brief: &str| json!({"agent": "worker", "task": brief, "description": brief, "draft": true, "background": true});
    let start = Reply::call("Task", task("try uno")).and_call("Task", task("try eins"));
    let script = Script::new()
        .on("start", [start, Reply::call("TaskWait", json!({})), Reply::text("started")])
        .on("try uno", [replace("one", "uno"), Reply::text("did uno")])
        .on("try eins", [replace("one", "eins"), Reply::text("did eins")])
        .on("choose", [Reply::call("Apply", json!({"id": "worker-1"})), Reply::text("chosen")]);
    let model = world.write("a", "one\n").model(script);

    let events = world.remit(&["run", "--json", "start"]).exits(0).lines();
    let ended = events.iter().find(|event| event["type"] == "delegate_ended" && event["agentId"] == "worker-1");
    assert_has(ended.unwrap()["result"]["draft"]["diff"].as_str().unwrap(), "+uno");
    world.remit(&["run", "--continue", "choose"]).exits(3);
    assert_eq!(world.read("a"), "one\n");
    world.remit(&["run", "--continue", "--allow", "edit", "choose"]).exits(0);
    assert_eq!(world.read("a"), "uno\n");
    model.requests().iter().for_each(assert_valid);

    let shown = world.remit(&["show"]).exits(0).stdout;
    for part in ["worker-1 is in the background", "try uno · background · draft applied", "Apply worker-1"] {
        assert_has(&shown, part);
    }
    let page = world.remit(&["show", "--html"]).exits(0).stdout;
    let (changes, drafts) = page.split_once("id=\"changes\"").unwrap().1.split_once("id=\"drafts\"").unwrap();
    assert!(changes.contains("uno") && !changes.contains("eins"), "{changes}");
    assert_has(drafts, ">not applied<");

    world.remit(&["undo", "--agent", "worker-1"]).exits(0);
    assert_eq!(world.read("a"), "one\n");
}

#[test]
fn a_worker_that_was_killed_in_the_background_goes_on_in_its_draft() {
    let world = World::new();
    let start = json!({"agent": "worker", "task": "begin it", "draft": true, "background": true});
    let resume = json!({"agent": "worker", "task": "finish it", "resume": "worker-1"});
    let script = Script::new()
        .on("start", [Reply::call("Task", start), Reply::never()])
        .on("begin it", [Reply::call("Bash", json!({"command": "echo two >> a"})), Reply::never()])
        .on(
            "carry on",
            [Reply::call("Task", resume), Reply::call("Apply", json!({"id": "worker-1"})), Reply::text("ok")],
        )
        .on("finish it", [Reply::call("Bash", json!({"command": "echo three >> a"})), Reply::text("finished")]);
    let model = world.write("a", "one\n").model(script);
    let mut child = world.command(&["run", "--allow", "bash", "start"]).spawn().unwrap();
    wait_until("both wait for their model", || model.requests().len() == 4);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_has(&world.remit(&["show"]).exits(0).stdout, "background · draft · unfinished");

    world.remit(&["run", "--continue", "--allow", "bash,edit", "carry on"]).exits(0);
    assert_has(&model.requests()[4].texts("user").concat(), "`resume` worker-1");
    assert_eq!(world.read("a"), "one\ntwo\nthree\n");
    model.requests().iter().for_each(assert_valid);
}

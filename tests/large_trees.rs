//! Workspaces that are large enough to be watched.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use remit::scripted::{Reply, Script};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{World, assert_has, wait_until};
use crate::terminal::pty::Terminal;

fn large() -> World {
    let world = World::new();
    (0..3000).for_each(|number| _ = world.write(format!("d{}/f{number}", number / 100), "filler\n"));
    world
}

#[test]
fn what_changes_while_the_kernels_queue_is_full_is_found() {
    let world = large();
    let mut remit = world.command(&["tool"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (remit.stdin.take().unwrap(), BufReader::new(remit.stdout.take().unwrap()).lines());
    let mut grep = || {
        writeln!(input, "{}", json!({"tool": "Grep", "args": {"pattern": "needle", "output": "files"}})).unwrap();
        serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()["output"].as_str().unwrap().to_owned()
    };
    (0..3).for_each(|_| assert_has(&grep(), "No matches"));
    let descriptors = fs::read_dir(format!("/proc/{}/fd", remit.id())).unwrap();
    assert!(descriptors.flat_map(|link| fs::read_link(link.unwrap().path())).any(|to| to == *"anon_inode:inotify"));

    kill_process(Pid::from_child(&remit), Signal::STOP).unwrap();
    let room: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    let mut logs = ["one", "two"].map(|name| fs::File::create(world.workspace.join(name)).unwrap());
    (0..2 * room).for_each(|number| logs[number % 2].write_all(b"\n").unwrap());
    world.write("d7/f700", "needle").write("new/first", "needle");
    kill_process(Pid::from_child(&remit), Signal::CONT).unwrap();
    assert_eq!(grep(), "d7/f700\nnew/first");
    world.write("new/second", "needle");
    assert_eq!(grep(), "d7/f700\nnew/first\nnew/second");
    drop(input);
    assert!(remit.wait().unwrap().success());
}

#[test]
fn the_baseline_is_taken_while_the_user_types_and_holds_what_they_save_after_that() {
    let world = large();
    let command = Reply::call("Bash", json!({"command": "rm d0/f0"}));
    let _model = world.model(Script::new().on("remove", [command, Reply::text("Removed it.")]));
    let terminal = Terminal::open(&world, &["--allow", "bash"]);
    terminal.press("remove it");
    let has_index = |folder: fs::ReadDir| folder.flatten().any(|it| it.path().extension() == Some("index".as_ref()));
    wait_until("there is a baseline", || fs::read_dir(world.remit_home.join("baselines")).is_ok_and(has_index));
    world.write("d0/f0", "saved");
    terminal.press("\r").settles_on("Removed it.");
    terminal.send("/exit").exits(0);
    world.remit(&["undo", "--yes"]).exits(0);
    assert_eq!(world.read("d0/f0"), "saved");
}

#[test]
fn a_large_copy_is_removed_even_though_remit_does_not_wait_for_that() {
    let world = large();
    world.config("shell: {max-tier: reduced}");
    let command = json!({"command": "chmod 500 d1 d2; chmod 0 d3; ls | wc -l"}).to_string();
    let ran = world.remit(&["tool", "--allow", "bash", "--as", "test-runner", "Bash", &command]).exits(0);
    assert_has(&ran.stdout, "30");
    let private = fs::read_dir(world.root.path().join("tmp")).unwrap().next().unwrap().unwrap().path();
    wait_until("its private folders are gone", || fs::read_dir(&private).unwrap().next().is_none());
}

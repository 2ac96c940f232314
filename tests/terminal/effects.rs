//! Approving what commands change, as a user meets it.

use remit::scripted::{Reply, Script};
use serde_json::json;

use super::pty::*;
use super::{assert_lacks, edit};
use crate::support::{World, assert_has};

const TIERS: [&str; 2] = ["full", "reduced"];

fn bash(command: &str) -> Reply {
    Reply::call("Bash", json!({"command": command}))
}

fn project() -> World {
    let world = World::new();
    world.write(".gitignore", "/build\n").write("sums.py", "def add(a, b):\n    return a - b\n");
    let test =
        "import unittest, sums\nclass Sums(unittest.TestCase):\n    def test(self): assert sums.add(1, 2) == 3\n";
    world.write("test_sums.py", test).write("notes.txt", "Version 1\n");
    let script = "git init -q && git add -A && git -c user.name=T -c user.email=t@example.com commit -qm first";
    let mut commit = std::process::Command::new("bash");
    assert!(commit.args(["-c", script]).current_dir(&world.workspace).status().unwrap().success());
    world
}

/// Eight steps that look and test, and seven that fix, test and tidy up.
fn task() -> Script {
    let tests = || bash("python3 -m unittest 2>&1 | tail -1");
    let steps = [
        bash("ls"),
        bash("git status --short"),
        bash("git log --oneline"),
        Reply::call("Read", json!({"path": "sums.py"})),
        bash("grep -rn 'add(' --include='*.py' ."),
        tests(),
        bash("mkdir -p build && cp *.py build && python3 -m compileall -q build"),
        bash("for file in *.py; do wc -l $file; done"),
        edit("sums.py", "a - b", "b + a + 0"),
        tests(),
        bash("sed -i s/1/2/ notes.txt"),
        Reply::call("Write", json!({"path": "CHANGES.md", "content": "Sums add.\n"})),
        bash("mv notes.txt NOTES.txt"),
        bash("git diff --stat"),
        tests(),
    ];
    Script::new().on("fix it", steps.into_iter().chain([Reply::text("Fixed.")]))
}

/// The tools about which the session `job` asked.
fn questions(world: &World) -> Vec<String> {
    let log = world.read(world.sessions().join("job/main.jsonl"));
    let events = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let asked = events.filter(|event| event["type"] == "permission_requested");
    asked.map(|event| event["request"]["tool"].as_str().unwrap().into()).collect()
}

#[test]
fn a_task_of_fifteen_steps_costs_one_question() {
    for tier in TIERS {
        let (world, server) = (project(), task().serve().unwrap());
        world.use_model(&server, &format!("shell: {{max-tier: {tier}}}\n"));
        let terminal = Terminal::sized(&world, &["--session-id", "job"], 100, 150);
        let card = terminal.send("fix it").sees(LISTENING);
        assert_has(&card, "4 Allow all edits and sandboxed commands for this session");
        assert_has(&world.read("build/sums.py"), "a - b");
        let screen = terminal.press("4").settles_on("Fixed.");
        assert_has(&screen, "all allowed for the session");
        assert_eq!(questions(&world), ["Edit"], "{tier}");
        assert_eq!(world.read("NOTES.txt"), "Version 2\n");
        let told = server.requests().last().unwrap().texts("tool").concat();
        ["FAILED (failures=1)", "OK\n"].iter().for_each(|result| assert_has(&told, result));
    }
}

#[test]
fn the_card_shows_what_a_command_changes_before_it_lands() {
    for (tier, shown) in TIERS.into_iter().zip(["+Version 2", "waits at its first change"]) {
        let world = project();
        let script = Script::new().on("bump", [bash("echo Version 2 > notes.txt"), Reply::text("Over.")]);
        let server = script.serve().unwrap();
        world.use_model(&server, &format!("shell: {{max-tier: {tier}}}\n"));
        let terminal = Terminal::open(&world, &[]);
        let card = terminal.send("bump").sees(LISTENING);
        ["┃ $ echo Version 2", "┃ notes.txt", shown].iter().for_each(|part| assert_has(&card, part));
        assert_eq!(world.read("notes.txt"), "Version 1\n");
        terminal.press("1").settles_on("Over.");
        assert_eq!(world.read("notes.txt"), "Version 2\n");
    }
}

#[test]
fn an_answer_for_the_project_lasts_until_it_is_revoked_and_never_reaches_an_unattended_run() {
    let world = project();
    let _server = world.model(Script::new().on("add", [bash("echo more >> notes.txt"), Reply::text("Over.")]));
    let first = Terminal::open(&world, &[]);
    first.send("add").sees(LISTENING);
    first.press("5").settles_on("Over.");
    world.remit(&["run", "add"]).exits(3);

    let second = Terminal::open(&world, &[]);
    second.ask("add", "Over.");
    assert_eq!(world.read("notes.txt"), "Version 1\nmore\nmore\n");
    second.send("/permissions").sees("always in this project");
    second.press(ENTER).sees("Revoked");
    Terminal::open(&world, &[]).send("add").sees(LISTENING);
}

#[test]
fn a_setting_restores_asking_before_each_command() {
    let world = project();
    let server = Script::new().on("look", [bash("ls")]).serve().unwrap();
    world.use_model(&server, "approve: commands\n");
    let card = Terminal::open(&world, &[]).send("look").sees(LISTENING);
    assert_has(&card, "asks to use Bash");
    assert_lacks(&card, "Allow all edits");
}

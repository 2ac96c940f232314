//! Stored sessions: continuing, listing, interrupting, and long conversations.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use remit::scripted::{Reply, Script, Server};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Ran, World, assert_has, assert_valid, wait_until};

fn chat() -> Script {
    let delegating = [Reply::call("Task", json!({"agent": "explorer", "task": "look"})), Reply::text("delegated")];
    let script = Script::new().on("delegate", delegating).on("look", [Reply::text("looked")]);
    ["first", "second", "third"].into_iter().fold(script, |script, cue| script.on(cue, [Reply::text("heard")]))
}

fn run(world: &World, args: &[&str]) -> String {
    world.remit(&[&["run", "--json"], args].concat()).exits(0).json()["session_id"].as_str().unwrap().into()
}

fn folder(world: &World, id: &str) -> PathBuf {
    world.sessions().join(id)
}

#[test]
fn continue_takes_this_workspaces_latest_session_and_resume_takes_any() {
    let world = World::new();
    let model = world.model(chat());
    let said = || model.requests().pop().unwrap().texts("user");
    let (first, second) = (run(&world, &["first"]), run(&world, &["second"]));
    world.write(world.home.join("other/a"), "");
    let elsewhere = run(&world, &["-C", "../home/other", "first"]);

    assert_eq!(run(&world, &["--continue", "third"]), second);
    assert_eq!(said(), ["second", "third"]);
    assert_eq!(run(&world, &["--resume", &first, "third"]), first);
    assert_eq!(said(), ["first", "third"]);
    assert_has(&world.remit(&["run", "--resume", &elsewhere, "third"]).exits(2).stderr, "home/other");

    let listed = world.remit(&["sessions"]).exits(0).stdout;
    let ids: Vec<_> = listed.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(ids, [&first, &second]);
    assert_has(&world.remit(&["sessions", "--all"]).exits(0).stdout, &elsewhere);
}

#[test]
fn continue_never_picks_a_childs_file_or_a_direct_tool_call() {
    let world = World::new();
    let model = world.model(chat());
    let id = run(&world, &["delegate"]);
    world.remit(&["tool", "Glob", r#"{"pattern":"*"}"#]).exits(0);
    assert_eq!(run(&world, &["--continue", "second"]), id);
    assert_eq!(model.requests().pop().unwrap().texts("user"), ["delegate", "second"]);
}

#[test]
fn a_session_is_private_to_its_user_and_never_holds_the_key() {
    const KEY: &str = "sk-0123456789abcdef";
    let world = World::new();
    let steps = [
        Reply::call("Task", json!({"agent": "explorer", "task": "look"})),
        Reply::error(401, format!("bad key {KEY}")),
    ];
    let model = Script::new().on("go", steps).on("look", [Reply::text("looked")]).serve().unwrap();
    world.use_model(&model, "    api-key-env: THE_KEY\n");
    let ran = Ran::from(world.command(&["run", "--json", "go"]).env("THE_KEY", KEY).output().unwrap()).exits(1);
    assert_has(&ran.stdout, "bad key");
    assert!(!ran.stdout.contains(KEY));

    let folder = folder(&world, ran.json()["session_id"].as_str().unwrap());
    let mode = |path: &PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&folder), 0o700);
    for file in ["main.jsonl", "explorer-1.jsonl"].map(|name| folder.join(name)) {
        assert_eq!(mode(&file), 0o600);
        assert!(!world.read(file).contains(KEY));
    }
}

#[test]
fn a_second_process_cannot_resume_a_session_that_is_open() {
    let world = World::new();
    let model = world.model(Script::new().on("go", [Reply::never()]));
    let mut first = world.command(&["run", "go"]).spawn().unwrap();
    wait_until("the first run asks the model", || model.requests().len() == 1);
    assert_has(&world.remit(&["run", "--continue", "go"]).exits(2).stderr, "open in another process");
    first.kill().unwrap();
    first.wait().unwrap();
}

#[test]
fn ctrl_c_and_sigterm_stop_the_whole_tree_and_leave_a_resumable_session() {
    for signal in [Signal::INT, Signal::TERM] {
        let world = World::new();
        let marker = format!("3600.{}", fastrand::u64(..));
        let parent = Reply::call("Task", json!({"agent": "test-runner", "task": "sleep"}))
            .and_call("Task", json!({"agent": "explorer", "task": "hang"}));
        let script = Script::new()
            .on("go", [parent])
            .on("sleep", [Reply::call("Bash", json!({"command": format!("sleep {marker}")}))])
            .on("hang", [Reply::never()])
            .on("again", [Reply::text("resumed")]);
        let model = world.model(script);
        let is_sleeping = || {
            let command_lines =
                fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
            command_lines.into_iter().any(|line| line == format!("sleep\0{marker}\0").as_bytes())
        };
        let child = world.command(&["run", "--json", "--allow", "bash", "go"]).spawn().unwrap();
        wait_until("both delegates are at work", || is_sleeping() && model.requests().len() == 3);

        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(130).json()["status"], "interrupted");
        assert!(!is_sleeping());
        assert_eq!(world.remit(&["run", "--continue", "again"]).exits(0).stdout, "resumed\n");
        let request = model.requests().pop().unwrap();
        assert_valid(&request);
        assert!(request.texts("tool").iter().all(|result| result.contains("aborted")));
    }
}

#[test]
fn a_log_that_fills_the_disk_stops_the_run_and_is_repaired_on_resume() {
    let world = World::new();
    let write = Reply::call("Write", json!({"path": "new.txt", "content": "x".repeat(3 << 20)}));
    let _model = world.model(chat().on("go", [write]));
    // This also fills the cache of compiled code, which the limit below would stop.
    run(&world, &["first"]);
    let unlimited = world.command(&[]);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 2048; exec "$0" run --continue --allow edit go"#]);
    limited.arg(unlimited.get_program()).current_dir(&world.workspace).env_clear();
    limited.envs(unlimited.get_envs().filter_map(|(name, value)| Some((name, value?))));

    assert_has(&Ran::from(limited.output().unwrap()).exits(1).stderr, "session log");
    assert!(!world.workspace.join("new.txt").exists(), "a call that is not on disk has no effect");
    assert_has(&world.remit(&["run", "--continue", "second"]).exits(0).stderr, "torn record");
}

#[test]
fn images_that_the_provider_refuses_are_removed_once_and_for_all() {
    let world = World::new();
    world.write("dot.gif", b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\0;");
    let script = chat().on("go", [Reply::call("Read", json!({"path": "dot.gif"})), Reply::text("I cannot see it.")]);
    let model = Server::start(move |request| match request.body.to_string().contains("image_url") {
        true => Reply::error(400, "Image input is not supported"),
        false => script.reply(request),
    });
    let model = model.unwrap();
    world.use_model(&model, "");
    assert_has(&world.remit(&["run", "go"]).exits(0).stderr, "without the images");
    run(&world, &["--continue", "second"]);
    assert_eq!(model.requests().len(), 4);
    assert_has(&model.requests()[3].last_result(), "Image input is not supported");
}

#[test]
fn two_thousand_rounds_on_a_32k_window_complete_in_flat_memory() {
    const ROUNDS: u32 = 2_000;
    let world = World::new();
    world.write("AGENTS.md", "Keep the rule.").write("a.txt", "A line of forty characters, or so it is.\n".repeat(300));
    let (round, pid, largest) = (AtomicU32::new(0), Arc::new(AtomicU32::new(0)), Arc::new(AtomicU64::new(0)));
    let resident_kb = Arc::new(Mutex::new(vec![]));
    let (watched, samples, size) = (pid.clone(), resident_kb.clone(), largest.clone());
    let model = Server::start(move |request| {
        size.fetch_max(request.body.to_string().len() as u64, Ordering::Relaxed);
        if request.tools().is_empty() {
            return Reply::text("Read a.txt many times.");
        }
        assert_has(&request.texts("system")[0], "Keep the rule.");
        assert_has(&request.texts("user")[0], "my own words");
        let round = round.fetch_add(1, Ordering::Relaxed);
        if round == ROUNDS / 4 || round == ROUNDS {
            let status = fs::read_to_string(format!("/proc/{}/status", watched.load(Ordering::Relaxed))).unwrap();
            let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
            samples.lock().unwrap().push(line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap());
        }
        if round < ROUNDS {
            Reply::call("Read", json!({"path": "a.txt", "limit": 300 + round}))
        } else {
            Reply::text("done")
        }
    });
    let model = model.unwrap();
    world.use_model(&model, "    models: {model: {context-window: 32768}}\n");
    let child = world.command(&["run", "my own words"]).spawn().unwrap();
    pid.store(child.id(), Ordering::Relaxed);
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(0).stdout, "done\n");

    assert!(largest.load(Ordering::Relaxed) / 4 < 32_768);
    let [early, late] = resident_kb.lock().unwrap()[..] else { panic!("two samples were due") };
    assert!(late < early + 2_048, "memory grew from {early} KB to {late} KB, over 20 MB of tool results");
    let log = world.read(fs::read_dir(world.sessions()).unwrap().next().unwrap().unwrap().path().join("main.jsonl"));
    assert_eq!(log.matches(r#"{"type":"tool_end""#).count(), ROUNDS as usize, "the log keeps everything");
}

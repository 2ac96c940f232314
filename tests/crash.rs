//! SIGKILL at seeded random points, while delegates write. `REMIT_KILLS` sets how many runs are killed.

use std::fs;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use remit::scripted::{Reply, Request, Script};
use serde_json::{Value, json};

use crate::support::{World, assert_has, assert_valid, wait_until};

const WORKERS: [&str; 3] = ["a", "b", "c"];
const EDITS: usize = 3;
/// A little fewer than a whole run prints.
const EVENTS: usize = 85;

/// Large enough that a write in place could be seen half done.
fn content(version: usize) -> String {
    format!("first {version}\n{}last {version}\n", "filler\n".repeat(20_000))
}

fn script() -> Script {
    let brief = |name| format!("change {name}/");
    let fan_out = WORKERS.iter().fold(Reply::text("Starting."), |reply, name| {
        reply.and_call("Task", json!({"agent": "worker", "task": brief(name), "ownership": [name]}))
    });
    let script = Script::new().on("go", [fan_out, Reply::text("finished")]).on("carry on", [Reply::text("carried on")]);
    WORKERS.iter().fold(script, |script, name| {
        let edits = (0..EDITS).map(|version| {
            let (old, new) = (format!("first {version}"), format!("first {}", version + 1));
            Reply::call("Edit", json!({"path": format!("{name}/edited"), "old_string": old, "new_string": new}))
        });
        let rest = [
            Reply::call("Write", json!({"path": format!("{name}/written"), "content": content(0)})),
            Reply::call("Bash", json!({"command": format!("cp {name}/written {name}/copied")})),
            Reply::text("changed"),
        ];
        script.on(&brief(name), edits.chain(rest))
    })
}

/// Kills a run soon after its `events`th event, and returns every event that it printed.
fn killed_run(world: &World, events: usize, delay: Duration) -> Vec<Value> {
    let mut child = world.command(&["run", "--json", "--allow", "edit,bash", "go"]).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    let mut printed: Vec<_> = lines.by_ref().take(events).collect();
    std::thread::sleep(delay);
    child.kill().unwrap();
    child.wait().unwrap();
    printed.extend(lines);
    printed.iter().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// What a change had staged stays until Remit next starts.
fn assert_no_torn_file(world: &World, has_restarted: bool) {
    for name in WORKERS {
        for entry in fs::read_dir(world.workspace.join(name)).unwrap() {
            let path = entry.unwrap().path();
            if path.file_name().unwrap().to_string_lossy().starts_with(".remit-staging-") {
                assert!(!has_restarted, "{} was left behind", path.display());
                continue;
            }
            let text = world.read(&path);
            let is_version = |version| text == content(0).replace("first 0", &format!("first {version}"));
            assert!((0..=EDITS).any(is_version), "{} is torn", path.display());
        }
    }
}

/// Each reply and result that `events` show for one agent is in that agent's next request.
fn assert_nothing_missing(request: &Request, events: &[Value], agent: &Value) {
    assert_valid(request);
    let sent = request.body["messages"].to_string();
    for event in events.iter().filter(|event| event["agentId"] == *agent) {
        let pieces = ["content", "parts"].into_iter().filter_map(|key| event[key].as_array()).flatten();
        for text in pieces.flat_map(|piece| [&piece["text"], &piece["arguments"]]).filter(|text| text.is_string()) {
            let text = text.to_string();
            assert!(sent.contains(text.trim_matches('"')), "a {} of {agent} is missing", event["type"]);
        }
    }
}

/// Resumes the session, and in it every delegate that had begun.
fn resume(world: &World, events: &[Value]) {
    let started = events.iter().filter(|event| event["type"] == "user");
    let delegates: Vec<_> = started.map(|event| &event["agentId"]).filter(|id| id.is_string()).collect();
    let resumed = delegates.iter().fold(Reply::text("Resuming."), |reply, id| {
        reply.and_call("Task", json!({"agent": "worker", "task": format!("carry on, {id}"), "resume": id}))
    });
    let model = world.model(script().on("again", [resumed, Reply::text("finished")]));
    world.remit(&["run", "--continue", "--allow", "edit,bash", "again"]).exits(0);

    let requests = model.requests();
    assert_nothing_missing(&requests[0], events, &Value::Null);
    for id in delegates {
        let is_its = |request: &&Request| request.texts("user").pop().unwrap().ends_with(&format!("carry on, {id}"));
        assert_nothing_missing(requests.iter().find(is_its).unwrap(), events, id);
    }
}

#[test]
fn every_killed_run_resumes_into_valid_requests_with_no_torn_file_and_no_message_missing() {
    let kills = std::env::var("REMIT_KILLS").map_or(12, |count| count.parse().unwrap());
    let mut cut_short = 0;
    for seed in 0..kills {
        let mut random = fastrand::Rng::with_seed(seed);
        let world = World::new();
        for name in WORKERS {
            world.write(format!("{name}/edited"), content(0));
        }
        let _model = world.model(script());
        // The third event is the prompt, before which there is nothing to resume.
        let events = killed_run(&world, random.usize(3..EVENTS), Duration::from_micros(random.u64(..3_000)));
        cut_short += u64::from(events.last().unwrap()["type"] != "result");
        println!("seed {seed}: killed after {} events", events.len());
        assert!(events.iter().all(|event| event["type"] != "tool_end" || event["code"] == "ok"));
        assert_no_torn_file(&world, false);
        resume(&world, &events);
        assert_no_torn_file(&world, true);
    }
    assert!(cut_short > kills / 2, "only {cut_short} of {kills} runs were killed before their end");
}

#[test]
fn a_call_that_a_kill_cut_short_has_an_unknown_effect_and_is_never_run_again() {
    let world = World::new();
    let command = Reply::call("Bash", json!({"command": "echo once >> count; sleep 3600"}));
    let model = world.model(Script::new().on("go", [command]).on("again", [Reply::text("ok")]));
    let mut child = world.command(&["run", "--allow", "edit,bash", "go"]).spawn().unwrap();
    let count = || fs::read_to_string(world.workspace.join("count")).unwrap_or_default();
    wait_until("the command has begun", || !count().is_empty());
    child.kill().unwrap();
    child.wait().unwrap();

    world.remit(&["run", "--continue", "--allow", "edit,bash", "again"]).exits(0);
    assert_has(&model.requests()[1].last_result(), "effect is unknown");
    assert_eq!(count(), "once\n");
}

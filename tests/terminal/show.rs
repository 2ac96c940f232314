//! `remit show` as text.

use std::fs;
use std::path::PathBuf;

use remit::scripted::{Reply, Script};
use serde_json::json;

use super::{assert_harmless, assert_lacks, assert_once, between, fan_out, hostile, task};
use crate::support::{World, assert_has};

/// Runs `prompt`, and returns the session's id and folder.
pub fn stored(world: &World, script: Script, prompt: &str) -> (String, PathBuf) {
    let _server = world.model(script);
    let result = world.remit(&["run", "--json", "--allow", "edit", prompt]).exits(0).json();
    let id = result["session_id"].as_str().unwrap();
    (id.into(), world.sessions().join(id))
}

#[test]
fn delegates_are_nested_under_their_card_with_each_report_once() {
    let world = World::new();
    let (id, _) = stored(&world, fan_out(&world), "fan out");
    let text = world.remit(&["show"]).exits(0).stdout;
    assert_eq!(world.remit(&["show", &id]).stdout, text);
    for part in ["│    › Brief for a.", "│         Explorer's report.", "│    Report on a.", "Report on b.", "+new b"]
    {
        assert_once(&text, part);
    }
    assert_lacks(&text, "\x1b");
    assert_lacks(&text, "a.txt:1:old a");
    assert_has(&world.remit(&["show", "--full"]).stdout, "a.txt:1:old a");
}

#[test]
fn a_delegates_file_is_shown_alone_by_id_or_by_path() {
    let world = World::new();
    let (id, folder) = stored(&world, fan_out(&world), "fan out");
    let text = world.remit(&["show", &format!("{id}/worker-1")]).exits(0).stdout;
    assert!(text.starts_with(&format!("Delegate worker-1 of session {id}\n")), "{text}");
    for part in ["\n› Brief for a.", "explorer-3 look around · 1 tool", "Explorer's report.", "\nReport on a."] {
        assert_once(&text, part);
    }
    assert_lacks(&text, "b.txt");
    fs::copy(folder.join("worker-1.jsonl"), world.workspace.join("copy.jsonl")).unwrap();
    assert_eq!(world.remit(&["show", "copy.jsonl"]).exits(0).stdout, text);
    assert_has(&world.remit(&["show", folder.join("main.jsonl").to_str().unwrap()]).stdout, "Report on b.");
    for missing in [&format!("{id}/worker-9"), "nothing", "nothing.jsonl"] {
        assert_has(&world.remit(&["show", missing]).exits(2).stderr, "there is no");
    }
}

#[test]
fn a_card_holds_only_consecutive_tasks_and_names_the_worst_status() {
    let world = World::new();
    let again = json!({"agent": "explorer", "task": "Second brief.", "resume": "explorer-1"});
    let first = Reply::call("Task", task("explorer", "fine", "First brief.")).and_call("Task", task("nobody", "", "x"));
    let second = Reply::call("Glob", json!({"pattern": "*"})).and_call("Task", again);
    let script = Script::new().on("go", [first, second, Reply::text("End.")]);
    stored(&world, script.on("First brief.", [Reply::text("One.")]).on("Second brief.", [Reply::text("Two.")]), "go");
    let text = world.remit(&["show"]).stdout;
    let (first, second) = (between(&text, "▾ 2 agents", "Glob"), between(&text, "▾ 1 agent", "End."));
    for part in ["· 1 failed\n", "One.", "✗ nobody · failed", "No agent is named nobody."] {
        assert_has(first, part);
    }
    assert_has(second, "explorer-1");
    assert_has(second, "Two.");
    assert_lacks(second, "One.");
}

#[test]
fn a_log_cut_or_missing_a_line_anywhere_still_shows_and_nothing_is_left_running() {
    let world = World::new();
    let (_, folder) = stored(&world, fan_out(&world), "fan out");
    let mut unfinished = 0;
    for file in ["main.jsonl", "worker-1.jsonl"].map(|name| folder.join(name)) {
        let whole = world.read(&file);
        let lines: Vec<_> = whole.split_inclusive('\n').collect();
        for cut in 1..lines.len() {
            let head = lines[..cut].concat();
            for (damaged, form) in [(format!("{head}{{\"ty"), "--full"), (head + &lines[cut + 1..].concat(), "--html")]
            {
                world.write(&file, damaged);
                let text = world.remit(&["show", form]).exits(0).stdout;
                assert_lacks(&text, "running");
                unfinished += usize::from(text.contains("unfinished"));
            }
        }
        world.write(&file, whole);
    }
    assert!(unfinished > 0);
}

#[test]
fn escapes_stay_text() {
    let world = World::new();
    stored(&world, hostile(&world), "attack");
    assert_harmless(&world.remit(&["show", "--full"]).exits(0).stdout);
}

#[test]
fn deeply_nested_markdown_is_indented_only_so_far() {
    let world = World::new();
    let text = format!("{}bottom\n\n{}item", "> ".repeat(5_000), "- ".repeat(5_000));
    stored(&world, Script::new().on("nest", [Reply::text(text)]), "nest");
    let text = world.remit(&["show"]).exits(0).stdout;
    assert!(text.contains("bottom") && text.contains("item") && text.len() < 2_000, "{text}");
}

#[test]
fn calls_made_directly_as_a_delegate_are_shown_under_it() {
    let world = World::new();
    world.remit(&["tool", "--as", "explorer", "Write", r#"{"path": "a", "content": ""}"#]).exits(1);
    let session = std::fs::read_dir(world.sessions()).unwrap().next().unwrap().unwrap().file_name();
    let shown = world.remit(&["show", "--full", session.to_str().unwrap()]).exits(0).stdout;
    assert_has(&shown, "explorer-1 direct tool calls");
    assert_has(&shown, "Write a · denied");
}

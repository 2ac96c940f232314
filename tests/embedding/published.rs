//! What other programs are built on: the events' schema, completions, and the documented config.

use std::process::Command;

use remit::scripted::{Reply, Script};
use serde_json::{Value, json};

use crate::support::{World, assert_has};

const SCHEMA: &str = include_str!("../../docs/events.schema.json");

#[test]
fn the_published_schema_is_the_generated_one() {
    let generated = World::new().remit(&["schema"]).exits(0).stdout;
    assert!(generated == SCHEMA, "run: cargo run -- schema > docs/events.schema.json");
}

#[test]
fn every_line_of_a_run_satisfies_the_schema_and_a_damaged_one_does_not() {
    let world = World::new();
    let task = Reply::call("Task", json!({"agent": "worker", "task": "job", "ownership": ["a"]}));
    let job = Reply::call("Write", json!({"path": "a", "content": "x"})).and_call("Read", json!({"path": "../b"}));
    let plan = Reply::call("SubmitPlan", json!({"summary": "Do", "steps": ["it"]}));
    let script = Script::new().on("go", [task, Reply::text("Done now.")]).on("job", [job, Reply::text("Wrote.")]);
    let _model = world.model(script.on("think", [plan]).on("fail", [Reply::error(503, "busy")]));
    let runs = [&["go", "--allow", "edit"][..], &["think", "--mode", "plan"], &["fail"]];
    let lines: Vec<_> =
        runs.iter().flat_map(|args| world.remit(&[&["run", "--json"], *args].concat()).lines()).collect();

    let schema = jsonschema::validator_for(&serde_json::from_str(SCHEMA).unwrap()).unwrap();
    for kind in ["text_delta", "delegate_queued", "permission_requested", "tool_end", "proposal", "retry", "result"] {
        assert!(lines.iter().any(|line| line["type"] == kind), "no {kind} in {lines:#?}");
    }
    for line in lines {
        schema.validate(&line).unwrap_or_else(|fault| panic!("{fault}"));
        for key in ["type", "at", "code", "status", "usage"].into_iter().filter(|key| line.get(key).is_some()) {
            let mut damaged = line.clone();
            damaged[key] = Value::from("nonsense");
            assert!(!schema.is_valid(&damaged), "{damaged}");
        }
    }
}

#[test]
fn completions_complete() {
    let world = World::new();
    world.write("remit.bash", world.remit(&["completions", "bash"]).exits(0).stdout);
    let complete = "source remit.bash; COMP_WORDS=(remit run --output-s); COMP_CWORD=2; _remit remit --output-s run; echo $COMPREPLY";
    let completed = Command::new("bash").args(["-c", complete]).current_dir(&world.workspace).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&completed.stdout), "--output-schema\n");
    for shell in ["zsh", "fish"] {
        assert_has(&world.remit(&["completions", shell]).exits(0).stdout, "output-schema");
    }
}

//! What other programs are built on: the events' schema, completions, and the documented config.

use std::path::Path;
use std::process::Command;

use remit::sandbox::workspace::DEFAULT_SECRETS;
use remit::scripted::{Reply, Script};
use serde_json::{Value, json};

use crate::support::{Ran, World, assert_has};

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

const EMBEDDING: &str = include_str!("../../docs/embedding.md");
const CONFIGURATION: &str = include_str!("../../docs/configuration.md");
const PROTOCOLS: &str = include_str!("../../docs/protocols.md");

/// The first block of code in this language.
fn block<'a>(page: &'a str, language: &str) -> &'a str {
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

/// The keys that serde says `T` takes.
fn keys<T: serde::de::DeserializeOwned>() -> Vec<String> {
    let refusal = serde_json::from_str::<T>(r#"{"?":0}"#).err().unwrap().to_string();
    refusal.split('`').skip(3).step_by(2).map(|key| format!("`{key}`")).collect()
}

#[test]
fn every_key_is_documented_and_the_documented_configs_load() {
    for (page, keys) in [(CONFIGURATION, keys::<remit::Config>()), (PROTOCOLS, keys::<remit::mcp::ServerConfig>())] {
        assert!(keys.len() > 5);
        assert_eq!(Vec::from_iter(keys.iter().filter(|key| !page.contains(*key))), [""; 0]);
        World::new().config(block(page, "yaml")).remit(&["agents"]).exits(0);
    }
    assert_eq!(Vec::from_iter(block(CONFIGURATION, "text").split_whitespace()), DEFAULT_SECRETS);
}

#[test]
#[ignore = "needs the examples to be built"]
fn the_documented_program_is_an_example_that_works() {
    assert!(include_str!("../../examples/delegates.rs").ends_with(block(EMBEDDING, "rust")));
    let world = World::new();
    let write = |path| json!({"path": path, "content": "x"});
    let job = [Reply::call("Write", write("src/a")).and_call("Write", write("b")), Reply::text("Wrote.")];
    let main = [Reply::call("Task", json!({"agent": "worker", "task": "job"})), Reply::text("Done.")];
    let model = Script::new().on("go", main).on("job", job).serve().unwrap();
    let mut example = Command::new(Path::new(env!("CARGO_BIN_EXE_remit")).with_file_name("examples/delegates"));
    example.args([&model.base_url(), "any", "go"]).current_dir(&world.workspace).env_clear();
    let ran = Ran::from(example.output().unwrap()).exits(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("Done.\n", ""));
    assert_eq!(["src/a", "b"].map(|path| world.workspace.join(path).exists()), [true, false]);
}

#[test]
#[ignore = "needs git and jq"]
fn the_ci_recipe_passes_and_fails_with_the_review() {
    for (verdict, code) in [(r#"{"approve":true,"reason":"Fine."}"#, 0), (r#"{"approve":false,"reason":"No."}"#, 1)] {
        let world = World::new();
        let _model = world.model(Script::new().on("+new line", [Reply::text(verdict)]));
        let commit = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm change";
        let history = format!("git init -q; echo old > a; {commit}; echo new line > a; {commit}; BASE=HEAD~1");
        let remit = format!("remit() {{ {} \"$@\"; }}", env!("CARGO_BIN_EXE_remit"));
        let mut job = Command::new("sh");
        job.args(["-c", &[&history, &remit, block(EMBEDDING, "sh")].join("\n")]).current_dir(&world.workspace);
        job.env_clear().envs(world.command(&[]).get_envs().map(|(name, value)| (name, value.unwrap())));
        assert_has(&Ran::from(job.output().unwrap()).exits(code).stdout, ["Fine.", "No."][code as usize]);
    }
}

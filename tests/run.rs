//! `remit run`, `remit tool` and `remit demo`, as a script sees them.

use std::io::{BufRead, BufReader};

use remit::scripted::{Reply, Script, Server};
use serde_json::{Value, json};

use crate::support::{Ran, World, assert_has};

fn answering(text: &str) -> Script {
    Script::new().on("go", [Reply::text(text)])
}

fn writing(path: &str) -> Script {
    Script::new().on("go", [Reply::call("Write", json!({"path": path, "content": "new"})), Reply::text("finished")])
}

#[test]
fn the_demo_fixes_a_real_bug_with_delegates_and_shows_a_denial() {
    let world = World::new();
    let ran = world.remit(&["demo"]).exits(0);
    assert_has(&ran.stdout, "Fixed:");
    assert_has(&ran.stdout, "0 failed");
    for part in ["Only the model is scripted", "explorer", "worker", "test-runner", "test.sh"] {
        assert_has(&ran.stderr, part);
    }
    let events = world.remit(&["demo", "--json"]).exits(0).lines();
    let denied: Vec<_> = events.iter().filter(|event| event["code"] == "denied").collect();
    assert_eq!(denied.len(), 1);
    assert_eq!((&denied[0]["agentName"], &denied[0]["tool"]), (&json!("worker"), &json!("Edit")));
    assert_eq!(events.last().unwrap()["files_changed"], json!(["total.sh"]));
    assert_eq!(events.iter().filter(|event| event["delegate"]["draft"]["filesChanged"] == 1).count(), 2);
    let temporary = std::fs::read_dir(world.root.path().join("tmp")).unwrap();
    let mut left = temporary.flat_map(|folder| std::fs::read_dir(folder.unwrap().path()).unwrap());
    assert!(left.next().is_none(), "it cleans up after itself");
}

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    let world = World::new();
    world.write("a.txt", "alpha\n");
    let steps = [Reply::text("Looking.").and_call("Read", json!({"path": "a.txt"})), Reply::text("It says alpha.")];
    let model = world.model(Script::new().on("go", steps));
    let ran = world.remit(&["run", "go"]).exits(0);
    assert_eq!(ran.stdout, "It says alpha.\n");
    assert_has(&ran.stderr, "a.txt");
    assert_has(&model.requests()[1].last_result(), "alpha");
}

#[test]
fn json_is_one_event_a_line_and_ends_with_the_result() {
    let world = World::new();
    let _model = world.model(writing("new.txt"));
    let events = world.remit(&["run", "--json", "--allow", "edit", "go"]).exits(0).lines();
    let kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    let expected = "session settings user assistant tool_start tool_end text_delta assistant result";
    assert_eq!(kinds.join(" "), expected);
    let result = events.last().unwrap();
    assert_eq!((&result["status"], &result["text"]), (&json!("completed"), &json!("finished")));
    assert_eq!(result["session_id"], events[0]["session_id"]);
    assert!(result["usage"]["input_tokens"].as_u64().unwrap() > 0);
    assert_eq!(world.read("new.txt"), "new");
}

#[test]
fn a_provider_error_exits_1_and_names_the_cause() {
    let world = World::new();
    let _model = world.model(Script::new().on("go", [Reply::error(401, "that key was revoked")]));
    let ran = world.remit(&["run", "go"]).exits(1);
    assert_has(&ran.stderr, "that key was revoked");
    assert_eq!(ran.stdout, "");
}

#[test]
fn bad_usage_exits_2_before_any_request() {
    let world = World::new();
    let model = world.model(answering("never said"));
    let cases: [(&[&str], &str); 8] = [
        (&["run", " "], "the prompt is empty"),
        (&["run", "--allow", "everything", "go"], "everything"),
        (&["run", "--mode", "yolo", "go"], "agent, plan or goal"),
        (&["run", "--model", "nowhere/x", "go"], "nowhere"),
        (&["run", "-C", "missing", "go"], "missing"),
        (&["run", "--continue", "go"], "no session to continue"),
        (&["run", "--resume", "../x", "go"], "there is no session"),
        (&["run", "--max-cost", "1", "go"], "price"),
    ];
    for (args, cause) in cases {
        assert_has(&world.remit(args).exits(2).stderr, cause);
    }
    assert!(model.requests().is_empty());
}

#[test]
fn with_no_model_it_says_exactly_what_to_set() {
    let ran = World::new().remit(&["run", "go"]).exits(2);
    for part in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "config.yaml", "base-url", "remit demo"] {
        assert_has(&ran.stderr, part);
    }
}

#[test]
fn what_nobody_can_be_asked_about_is_denied_at_once_and_exits_3() {
    let world = World::new();
    let model = world.model(writing("new.txt"));
    let ran = world.remit(&["run", "go"]).exits(3);
    assert_eq!(ran.stdout, "finished\n");
    assert_has(&model.requests()[1].last_result(), "`edit=new.txt`");
    assert!(!world.workspace.join("new.txt").exists());
}

#[test]
fn a_hard_deny_does_not_change_the_exit_code() {
    let world = World::new();
    let _model = world.model(writing(".env"));
    world.remit(&["run", "--allow", "edit", "go"]).exits(0);
    assert!(!world.workspace.join(".env").exists());
}

#[test]
fn running_out_of_budget_exits_4() {
    let world = World::new();
    let model = Server::start(|_| Reply::call("Glob", json!({"pattern": "*"}))).unwrap();
    world.use_model(&model, "");
    let result = world.remit(&["run", "--json", "--max-tokens", "9000", "go"]).exits(4).json();
    assert_eq!(result["status"], "over_budget");
    let spent = ["input_tokens", "output_tokens"].map(|key| result["usage"][key].as_u64().unwrap());
    assert!((4_500..=9_000).contains(&(spent[0] + spent[1])), "{spent:?}");
}

#[test]
fn a_prompt_on_stdin_is_the_same_however_it_was_saved() {
    let world = World::new();
    let model = world.model(answering("ok"));
    let utf16: Vec<u8> = "\u{feff}go\r\nnów".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in ["go\nnów".as_bytes(), "\u{feff}go\r\nnów".as_bytes(), &utf16] {
        world.remit_with_input(&["run"], input).exits(0);
        assert_eq!(model.requests().pop().unwrap().texts("user"), ["go\nnów"]);
    }
}

#[test]
fn a_mistyped_subcommand_is_not_taken_for_a_prompt() {
    assert_has(&World::new().remit(&["sesions"]).exits(2).stderr, "did you mean `remit sessions`?");
}

#[test]
fn a_closed_pipe_ends_the_run_cleanly() {
    let world = World::new();
    let endless = Server::start(|_| Reply::call("Glob", json!({"pattern": "*"}))).unwrap();
    world.use_model(&endless, "");
    let mut child = world.command(&["run", "--json", "go"]).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(130).stderr, "");
    let _model = world.model(Script::new().on("again", [Reply::text("resumed")]));
    assert_eq!(world.remit(&["run", "--continue", "again"]).exits(0).stdout, "resumed\n");
}

#[test]
fn terminal_escapes_from_a_model_stay_text() {
    let world = World::new();
    let steps = [Reply::call("Read", json!({"path": "\u{1b}]0;title\u{7}"})), Reply::text("a\u{1b}[2Jb")];
    let _model = world.model(Script::new().on("go", steps));
    let ran = world.remit(&["run", "go"]).exits(0);
    assert!(!(ran.stdout + &ran.stderr).contains(['\u{1b}', '\u{7}']));
}

#[test]
fn agents_md_and_mentioned_files_reach_the_model_but_a_secret_does_not() {
    let world = World::new();
    world.write("AGENTS.md", "\u{feff}Use tabs.\r\n").write("notes.txt", "the note").write(".env", "KEY=hush");
    let model = world.model(answering("ok"));
    world.remit(&["run", "go and see @notes.txt, @.env and @nobody"]).exits(0);
    let request = &model.requests()[0];
    assert_has(&request.texts("system")[0], "(AGENTS.md):\nUse tabs.\n");
    assert_has(&request.texts("user")[0], "the note");
    assert!(!request.body.to_string().contains("hush"));
}

#[test]
fn the_first_request_offers_every_tool_in_few_bytes() {
    let world = World::new();
    let model = world.model(answering("ok"));
    world.remit(&["run", "go"]).exits(0);
    let request = &model.requests()[0];
    let mut tools = request.tools();
    tools.sort_unstable();
    assert_eq!(
        tools,
        ["Apply", "Bash", "BrowserPreview", "Edit", "Glob", "Grep", "Read", "Task", "TaskStop", "TaskWait", "Write"]
    );
    let bytes = request.body.to_string().replace(world.workspace.to_str().unwrap(), "").len();
    assert!(bytes <= 6_500, "the first request has grown to {bytes} bytes, and every request pays for it");
}

fn run_with_schema(answers: &[&str]) -> (Ran, Server) {
    let world = World::new();
    world.write("schema.json", r#"{"type":"object","properties":{"count":{"type":"integer"}},"required":["count"]}"#);
    let model = world.model(Script::new().on("go", answers.iter().map(|answer| Reply::text(*answer))));
    (world.remit(&["run", "--output-schema", "schema.json", "go"]), model)
}

#[test]
fn an_answer_that_breaks_the_output_schema_is_repaired() {
    let (ran, model) = run_with_schema(&["There are three.", r#"{"count":"3"}"#, "```json\n{\"count\": 3}\n```"]);
    assert_eq!(ran.exits(0).json(), json!({"count": 3}));
    assert_has(&model.requests()[2].texts("user").pop().unwrap(), "integer");
}

#[test]
fn repairs_of_an_answer_are_bounded() {
    let (ran, model) = run_with_schema(&["no"; 9]);
    assert_eq!(ran.exits(1).stdout, "");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_broken_output_schema_is_bad_usage() {
    let world = World::new();
    for schema in ["{", r#"{"type": 7}"#, r#"{"$ref": "other.json"}"#] {
        world.write("schema.json", schema);
        assert_has(&world.remit(&["run", "--output-schema", "schema.json", "go"]).exits(2).stderr, "schema.json");
    }
}

#[test]
fn headless_the_plan_is_the_output_and_nothing_changes() {
    let world = World::new();
    let steps = [
        Reply::call("Write", json!({"path": "new.txt", "content": "new"})),
        Reply::call("SubmitPlan", json!({"title": "Tidy up", "steps": ["Sweep", "Dust"]})),
    ];
    let _model = world.model(Script::new().on("go", steps));
    let ran = world.remit(&["run", "--mode", "plan", "--allow", "edit", "go"]).exits(0);
    assert_has(&ran.stdout, "2. Dust");
    assert!(!world.workspace.join("new.txt").exists());
}

#[test]
fn tool_prints_one_outcome_and_exits_by_it() {
    let world = World::new();
    world.write("a.txt", "alpha\n");
    let read = world.remit(&["tool", "Read", r#"{"path":"a.txt"}"#]).exits(0).json();
    assert_eq!((&read["ok"], &read["code"]), (&json!(true), &json!("ok")));
    assert_has(read["output"].as_str().unwrap(), "alpha");
    assert_eq!(world.remit(&["tool", "Read", r#"{"path":"b.txt"}"#]).exits(1).json()["code"], "not_found");
    assert_eq!(world.remit(&["tool", "Write", r#"{"path":"b.txt","content":""}"#]).exits(3).json()["ok"], false);
    assert_has(&world.remit(&["tool", "--as", "nobody", "Read"]).exits(2).stderr, "explorer");
}

#[test]
fn tool_runs_lines_as_one_delegate_with_its_grant() {
    let world = World::new();
    let write = |path| json!({"tool": "Write", "args": {"path": path, "content": "new"}});
    let input = format!("{}\r\n\nnot json\n{}\n", write("mine/a.txt"), write("theirs.txt"));
    let codes = |args: &[&str]| -> Vec<Value> {
        let ran = world.remit_with_input(&[&["tool", "--allow", "edit"], args].concat(), &input).exits(1);
        ran.lines().iter().map(|line| line["code"].clone()).collect()
    };
    assert_eq!(codes(&["--as", "explorer"]), ["denied", "invalid_arguments", "denied"]);
    assert_eq!(codes(&["--as", "worker", "--own", "mine"]), ["ok", "invalid_arguments", "denied"]);
    assert!(!world.workspace.join("theirs.txt").exists());
}

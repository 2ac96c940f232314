//! The small things of daily use: `!`, images, the external editor, history, the bell, and the lesser commands.

use remit::scripted::{Reply, Script};
use serde_json::json;

use super::assert_lacks;
use super::commands::counting;
use super::pty::*;
use crate::headless::PNG;
use crate::support::{World, assert_has, wait_until};

const CTRL_G: &str = "\x07";
const CTRL_R: &str = "\x12";
const BELL: char = '\x07';

fn with_variable(world: &World, name: &str, value: &str) -> Terminal {
    let terminal = Terminal::start(world.command(&[]).env(name, value), 100, 60);
    terminal.sees(IDLE);
    terminal
}

#[test]
fn a_running_command_shows_its_latest_output_and_the_log_only_its_result() {
    let world = World::new();
    let command = "seq 100 120; until [ -e go ]; do sleep 0.05; done";
    let _model = world
        .model(Script::new().on("count", [Reply::call("Bash", json!({"command": command})), Reply::text("Counted.")]));
    let terminal = Terminal::open(&world, &["--allow", "bash,edit", "--session-id", "job"]);
    assert_lacks(&terminal.send("count").sees("│ 120"), "│ 110");
    world.write("go", "");
    terminal.settles_on("Counted.");
    assert_lacks(&world.read(world.sessions().join("job/main.jsonl")), "tool_output");
}

#[test]
fn a_question_rings_unless_the_window_has_the_focus_and_a_short_run_does_not() {
    let world = World::new();
    let write = |path| Reply::call("Write", json!({"path": path, "content": ""}));
    let _model = world.model(Script::new().on("write", [write("a"), write("b"), Reply::never()]));
    let terminal = Terminal::open(&world, &[]);
    terminal.ask("!true", "! true");
    assert!(!terminal.output().contains(BELL));
    terminal.send("write").sees(LISTENING);
    assert_eq!(terminal.output().matches(BELL).count(), 1);
    terminal
        .press("\x1b[I1")
        .until("the second card", |screen| screen.contains("allowed once") && screen.contains(LISTENING));
    assert_eq!(terminal.output().matches(BELL).count(), 1);
}

#[test]
fn a_long_run_rings_when_it_ends() {
    let world = World::new();
    let _model = counting(&world);
    let terminal = Terminal::open(&world, &[]);
    terminal.send("!sleep 10");
    wait_until("the bell rings", || terminal.output().contains(BELL));
}

#[test]
fn the_users_own_command_is_unconfined_and_joins_the_conversation_without_the_key() {
    let world = World::new();
    let model = counting(&world);
    let terminal = with_variable(&world, "OPENAI_API_KEY", "sk-0123456789");
    terminal.press("!").sees("outside the sandbox");
    terminal.ask("echo made > ~/outside; echo $((6*7)) $OPENAI_API_KEY >&2; exit 3", "exit 3");
    assert_eq!(world.read(world.home.join("outside")), "made\n");
    terminal.send("!echo $((6*8)); sleep 600 | cat").sees("│ 48");
    terminal.press(ESC).settles_on("aborted");
    assert!(model.requests().is_empty());

    terminal.ask("why", "Reply 1");
    terminal.press(CTRL_D).exits(0);
    world.remit(&["run", "-c", "again"]).exits(0);
    for request in model.requests() {
        let said = request.texts("user").join("\n");
        for part in ["exited with 3", "42 [a provider's key]", "was stopped", "48\n"] {
            assert_has(&said, part);
        }
    }
}

#[test]
fn only_what_the_editor_shows_as_a_command_is_run() {
    let world = World::new();
    let model = counting(&world);
    let terminal = Terminal::start(&world.command(&["!touch a"]), 100, 60);
    terminal.settles_on("Reply 1");
    terminal.paste(&"!touch a\n".repeat(30)).ask("", "Reply 2");
    terminal.ask("![shot](a); touch a", "Reply 3");
    terminal.ask(" !touch a", "Reply 4");
    assert_eq!((model.requests().len(), world.workspace.join("a").exists()), (4, false));
}

#[test]
fn a_pasted_path_attaches_its_image_however_the_terminal_quotes_it() {
    let world = World::new();
    let model = counting(&world);
    let path = world.home.join("my shot.PNG").display().to_string();
    world.write(&path, PNG).write("cut.png", &PNG[..40]);
    let terminal = Terminal::open(&world, &["--image", &path]);
    let images = || model.requests().pop().unwrap().body.to_string().matches("data:image/png").count();
    terminal.ask("from the flag", "Reply 1");
    let url = format!("file://{}", path.replace(' ', "%20"));
    for (number, pasted) in (2..).zip([path.clone(), format!("'{path}' "), path.replace(' ', "\\ "), url]) {
        terminal.paste(&pasted).sees("with 1 image");
        terminal.ask(" what is this", &format!("Reply {number}"));
        assert_eq!(images(), number);
    }
    terminal.paste(&path).press(CTRL_C).paste("saved '../home/my shot.PNG'").ask("", "Reply 6");
    assert_eq!(images(), 5);
    terminal.paste("cut.png").sees("is not attached");
}

#[test]
fn the_external_editor_gets_the_draft_and_the_keys() {
    let world = World::new();
    let model = counting(&world);
    world.write(
        world.home.join("editor"),
        "echo \"editing: $(cat \"$1\")\"; read more; printf ' %s\\r\\n' \"$more\" >> \"$1\"",
    );
    let terminal = with_variable(&world, "EDITOR", "sh ~/editor");
    terminal.press("a draft").press(CTRL_G);
    wait_until("the editor runs", || terminal.output().contains("editing: a draft"));
    terminal.press(CTRL_C).sees("the prompt is as it was");
    terminal.press(CTRL_G);
    wait_until("it runs again", || terminal.output().matches("editing: a draft").count() == 2);
    terminal.send("and more").sees("› a draft and more");
    terminal.ask("", "Reply 1");
    assert_eq!(model.requests()[0].texts("user"), ["a draft and more"]);
}

#[test]
fn history_is_searched_across_sessions() {
    let world = World::new();
    let model = counting(&world);
    world.write(world.remit_home.join("prompts-v1.jsonl"), "\"fix the\\nlogin\"\n\"other\"\n\"test the login\"\n");
    let terminal = Terminal::open(&world, &[]);
    terminal.press(CTRL_R).press("login").until("the match", |screen| screen.contains("1/2 "));
    terminal.press(CTRL_R).sees("❯ fix the login");
    terminal.press(ENTER).ask("", "Reply 1");
    assert_eq!(model.requests()[0].texts("user"), ["fix the\nlogin"]);
}

#[test]
fn thinking_changes_for_the_next_prompt_and_outlasts_clear() {
    let world = World::new();
    let model = counting(&world);
    let terminal = Terminal::open(&world, &[]);
    terminal.ask("/thinking hard", "not a thinking level");
    terminal.ask("/thinking high", "· thinking high");
    terminal.send("/clear").ask("one", "Reply 1");
    terminal.send("/thinking").sees("high  in use");
    terminal.send("default").ask("two", "Reply 2");
    let efforts = Vec::from_iter(model.requests().iter().map(|request| request.body["reasoning_effort"].clone()));
    assert_eq!(efforts, [json!("high"), json!(null)]);
}

#[test]
fn copy_sends_the_last_answer_to_the_clipboard() {
    let world = World::new();
    let _model = world.model(Script::new().on("go", [Reply::text("**Hi**")]));
    let terminal = Terminal::open(&world, &[]);
    terminal.ask("/copy", "no answer to copy");
    terminal.ask("go", "Hi");
    terminal.ask("/copy", "for the clipboard");
    assert_has(&terminal.output(), "\x1b]52;c;KipIaSoq\x1b\\");
}

#[test]
fn init_review_and_compact_pass_on_what_follows_them() {
    let world = World::new();
    let model = counting(&world);
    let terminal = Terminal::sized(&world, &[], 100, 120);
    let last_said = || model.requests().pop().unwrap().texts("user").pop().unwrap();
    terminal.ask("/init", "Reply 1");
    assert_has(&last_said(), "AGENTS.md");
    terminal.ask("/review since v2", "Reply 2");
    assert!(last_said().starts_with("Review") && last_said().ends_with("since v2"));
    terminal.ask("/compact keep the tests", "was compacted");
    assert!(last_said().ends_with("keep the tests"));
}

#[test]
fn a_session_is_named_chosen_at_the_start_and_deleted() {
    let world = World::new();
    let _model = counting(&world);
    let first = Terminal::open(&world, &[]);
    first.ask("hello", "Reply 1");
    first.ask("/name login bug", "now named");
    assert_has(&world.remit(&["sessions", "delete", "login bug"]).exits(1).stderr, "open in another process");
    first.press(CTRL_D).exits(0);

    let second = Terminal::start(&world.command(&["-r"]), 100, 60);
    second.sees("❯ login bug");
    second.press(ENTER).ask("more", "Reply 2");
    second.ask("/delete login bug", "that is this session");
    second.send("/clear").send("/delete").press(ENTER).sees("Delete “login bug”?");
    second.press("n").sees(IDLE);
    assert_has(&world.remit(&["sessions"]).stdout, "login bug");
    second.send("/delete login bug").press("y").sees("was deleted");
    assert_eq!(world.remit(&["sessions"]).stdout, "");
}

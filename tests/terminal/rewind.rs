//! Going back to an earlier prompt.

use remit::scripted::{Reply, Server};
use serde_json::json;

use super::pty::*;
use crate::support::{World, assert_has, assert_valid};

/// A model that appends each prompt to `log.txt`.
fn scribe(world: &World) -> Server {
    let server = Server::start(|request| {
        let prompt = last_line(&request.texts("user").pop().unwrap());
        match request.messages().last().unwrap()["role"] == "user" {
            true => Reply::call("Bash", json!({"command": format!("echo {prompt} >> log.txt")})),
            false => Reply::text(format!("Noted {prompt}.")),
        }
    });
    server.inspect(|server| world.use_model(server, "")).unwrap()
}

/// The prompts of the last request, without what the host itself said.
fn prompts(server: &Server) -> Vec<String> {
    let request = server.requests().pop().unwrap();
    assert_valid(&request);
    request.texts("user").iter().map(|text| last_line(text)).collect()
}

fn last_line(text: &str) -> String {
    text.lines().next_back().unwrap().into()
}

fn after_three_prompts(world: &World) -> Terminal {
    let terminal = Terminal::sized(world, &["--allow", "bash,edit"], 100, 150);
    for prompt in ["one", "two", "three"] {
        terminal.ask(prompt, &format!("Noted {prompt}."));
    }
    terminal
}

#[test]
fn with_its_files_several_prompts_go_as_one_step_that_can_be_taken_back() {
    let world = World::new();
    let server = scribe(&world);
    let terminal = after_three_prompts(&world);
    terminal.send("/rewind").sees("❯ three");
    terminal.press(DOWN).press(ENTER).sees("Rewind?");
    terminal.press("1").sees("went back to before “two”");
    assert_eq!(world.read("log.txt"), "one\n");

    terminal.press(CTRL_C).send("/undo redo").press("y").sees("Rolled back the undo of");
    assert_eq!(world.read("log.txt"), "one\ntwo\nthree\n");
    terminal.send("/undo").press("1").sees("Rolled back prompt 3");
    assert_eq!(world.read("log.txt"), "one\ntwo\n");
    terminal.ask("four", "Noted four.");
    assert_eq!(prompts(&server), ["one", "four"]);
}

#[test]
fn undo_goes_on_from_where_a_rewind_left_the_files() {
    let world = World::new();
    let _server = scribe(&world);
    let terminal = after_three_prompts(&world);
    terminal.send("/rewind").send("two").press("1").sees("went back");
    terminal.press(CTRL_C).send("/undo").press("1").sees("Rolled back prompt 1");
    assert!(!world.workspace.join("log.txt").exists());
}

#[test]
fn without_its_files_the_prompt_returns_to_the_editor_and_the_old_branch_is_kept() {
    let world = World::new();
    let server = scribe(&world);
    let terminal = after_three_prompts(&world);
    terminal.press(ESC).press(ESC).send("two").press("2").sees("went back");
    terminal.ask("-again", "Noted two-again.");
    assert_eq!(prompts(&server), ["one", "two-again"]);
    assert_eq!(world.read("log.txt"), "one\ntwo\nthree\ntwo-again\n");
    terminal.press(CTRL_D).exits(0);

    assert_has(&world.remit(&["show"]).exits(0).stdout, "Noted three.");
    world.remit(&["run", "-c", "--allow", "bash,edit", "four"]).exits(0);
    assert_eq!(prompts(&server), ["one", "two-again", "four"]);

    let terminal = Terminal::sized(&world, &["-c", "--allow", "bash,edit"], 100, 150);
    terminal.send("/rewind").sees("three  the end of a branch");
    terminal.send("three").press("2").sees("the end of an earlier branch");
    terminal.ask("five", "Noted five.");
    assert_eq!(prompts(&server), ["one", "two", "three", "five"]);
}

//! The permission card, and plans and goals.

use remit::scripted::{Reply, Script};
use serde_json::json;

use super::pty::*;
use super::{HOSTILE, assert_harmless, assert_lacks, assert_once, between, edit, fan_out, hostile};
use crate::support::{World, assert_has};

fn one_edit(world: &World) -> Script {
    world.write("a.txt", "old\n");
    Script::new().on("edit it", [edit("a.txt", "old", "new"), Reply::text("Over.")])
}

#[test]
fn keys_typed_ahead_or_as_part_of_a_message_never_answer() {
    let world = World::new();
    let _server = world.model(one_edit(&world));
    let terminal = Terminal::open(&world, &[]);
    terminal.send("edit it").press("1").sees("tab turns to this card");
    terminal.press("2").sees("› 12");
    assert_eq!(world.read("a.txt"), "old\n");
    terminal.press("\t").sees(LISTENING);
    assert_has(&terminal.press("1").sees("Over."), "› 12");
    assert_eq!(world.read("a.txt"), "new\n");
}

#[test]
fn a_key_pressed_twice_answers_only_the_card_that_was_seen() {
    let world = World::new();
    let _server = world.model(fan_out(&world));
    let terminal = Terminal::open(&world, &[]);
    terminal.send("fan out").until("two", |screen| screen.contains("1 more waiting") && screen.contains(LISTENING));
    terminal.press("11111").until("one", |screen| !screen.contains("more waiting") && screen.contains(LISTENING));
    terminal.press(ESC).settles_on("Interrupted.");
    assert_once(&(world.read("a.txt") + &world.read("b.txt")), "new");
}

#[test]
fn a_card_hidden_by_the_browser_takes_no_key_that_was_meant_for_that() {
    let world = World::new();
    let _server = world.model(one_edit(&world));
    let terminal = Terminal::open(&world, &[]);
    terminal.send("edit it").sees(LISTENING);
    terminal.press(CTRL_O).sees("An approval is waiting");
    terminal.press(&format!("1{ENTER}q{ENTER}")).sees(LISTENING);
    terminal.press(ESC).settles_on("Interrupted.");
    assert_eq!(world.read("a.txt"), "old\n");
}

#[test]
fn allowing_for_the_session_asks_no_more_about_that_path() {
    let world = World::new();
    let _server =
        world.model(one_edit(&world).on("again", [edit("a.txt", "new", "newer"), Reply::text("Again over.")]));
    let terminal = Terminal::open(&world, &[]);
    assert_has(&terminal.send("edit it").sees(LISTENING), "2 Allow main for this session: edit=a.txt");
    terminal.press(DOWN).press(ENTER).settles_on("allowed for the session");
    terminal.ask("again", "Again over.");
    assert_eq!(world.read("a.txt"), "newer\n");
}

#[test]
fn a_request_that_expires_takes_its_card_away() {
    let world = World::new();
    let server = one_edit(&world).serve().unwrap();
    world.use_model(&server, "approval-expiry: 1\n");
    let screen = Terminal::open(&world, &[]).ask("edit it", "Over.");
    assert_has(&screen, "nobody answered in time");
    assert_lacks(&screen, "asks to use");
}

#[test]
fn a_long_command_is_shown_exactly_and_says_that_there_is_more() {
    let world = World::new();
    let command = format!("echo '{HOSTILE}'{}touch hidden", "\n".repeat(30));
    let server = Script::new().on("run", [Reply::call("Bash", json!({"command": command}))]).serve().unwrap();
    world.use_model(&server, "approve: commands\n");
    let terminal = Terminal::sized(&world, &[], 60, 24);
    let screen = terminal.send("run").sees(LISTENING);
    assert_has(&screen, "$ echo '\\u{1b}]0;owned");
    assert_has(&screen, "lines 1-8 of ");
    terminal.press(&PAGE_DOWN.repeat(9)).sees("touch hidden");
    assert_harmless(&terminal.output());
}

#[test]
fn escapes_from_models_and_tools_stay_text_everywhere() {
    let world = World::new();
    let _server = world.model(hostile(&world));
    let terminal = Terminal::sized(&world, &[], 100, 150);
    assert_has(between(&terminal.send("attack").sees(LISTENING), "asks to use", LISTENING), "+\\u{1b}]0;owned");
    terminal.press("1").settles_on("The end.");
    terminal.send("/diff").sees("Changes since");
    terminal.press(CTRL_O).press("e").sees("{\"path\":\"note.txt\"}");
    assert_harmless(&terminal.output());
}

#[test]
fn a_plan_is_printed_whole_and_can_be_sent_back_and_then_approved() {
    let world = World::new();
    let plan = |step: &str| Reply::call("SubmitPlan", json!({"summary": "The summary.", "steps": [step]}));
    let server = world.model(Script::new().on("plan", [plan("Rough step"), plan("Fine step"), Reply::text("Did it.")]));
    let terminal = Terminal::open(&world, &[]);
    terminal.press("\x1b[Z").sees(" · plan · ");
    let screen = terminal.send("plan").sees(LISTENING);
    assert_has(between(&screen, "┃ Plan", "Approve this plan?"), "1. Rough step");
    terminal.press("3").send("more detail");
    terminal.until("the second", |screen| screen.contains("1. Fine step") && screen.contains(LISTENING));
    assert_has(&server.requests()[1].last_result(), "more detail");
    assert_has(&terminal.press("1").settles_on("Did it."), " · agent · ");
}

#[test]
fn an_approved_goal_is_worked_on_until_it_is_verified() {
    let world = World::new();
    let goal = Reply::call("SubmitGoal", json!({"summary": "Be done.", "criteria": ["It works"]}));
    let verify = Reply::call("VerifyGoal", json!({"checks": [{"criterion": 1, "met": true, "evidence": "seen"}]}));
    let _server = world.model(Script::new().on("aim", [goal, verify, Reply::text("Met.")]));
    let terminal = Terminal::open(&world, &[]);
    assert_has(&terminal.send("/mode goal").send("aim").sees(LISTENING), "Approve this goal?");
    assert_has(&terminal.press(ENTER).settles_on("Met."), "✓ VerifyGoal");
}

#[test]
fn a_question_is_answered_by_a_choice_or_in_the_users_own_words() {
    let world = World::new();
    let ask = |question: &str| Reply::call("Ask", json!({"question": question, "choices": ["SQLite", "Postgres"]}));
    let _server =
        world.model(Script::new().on("plan it", [ask("Which store?"), ask("And for tests?"), Reply::text("Over.")]));
    let terminal = Terminal::open(&world, &[]);
    let card = terminal.send("plan it").sees(LISTENING);
    ["A question for you", "Which store?", "2 Postgres", "3 Something else"]
        .iter()
        .for_each(|part| assert_has(&card, part));
    terminal.press("2").until("the second", |screen| screen.contains("┃ And for tests?") && screen.contains(LISTENING));
    terminal.press("3").sees("Answer:");
    let screen = terminal.press(&format!("a file{ENTER}")).sees("Over.");
    assert_has(&screen, "The user answered: Postgres");
    assert_has(&screen, "The user answered: a file");
}

//! What `remit run` and `remit demo` show.

use remit::scripted::{Reply, Script};

use super::pty::*;
use super::{assert_harmless, assert_lacks, assert_once, fan_out, hostile, task};
use crate::support::{World, assert_has};

#[test]
fn a_log_gets_plain_lines_that_end_with_files_and_cost() {
    let world = World::new();
    let server = fan_out(&world).serve().unwrap();
    world.use_model(&server, "    models:\n      model: {price: {input: 3, output: 15}}\n");
    let ran = world.remit(&["run", "--allow", "edit", "fan out"]).exits(0);
    assert_eq!(ran.stdout, "Both are **done**.\n");
    for line in ["[worker-2] Edit b.txt\n", "[worker-2] Edit denied: ", "[worker-1] explorer-3 completed (1 tool, $"] {
        assert_has(&ran.stderr, line);
    }
    assert!(!ran.stderr.contains(['\x1b', '\r']));
    let last = ran.stderr.lines().last().unwrap();
    assert!(last.starts_with("remit: changed a.txt, b.txt · ") && last.contains(" tokens · $0.0"), "{last}");
}

#[test]
fn no_line_of_a_log_begins_with_a_models_words() {
    let world = World::new();
    let _server = world.model(hostile(&world).on("fail", [Reply::error(400, "no\n::add-mask::x")]));
    let log = world.remit(&["run", "attack"]).exits(3).stderr + &world.remit(&["run", "fail"]).exits(1).stderr;
    assert_harmless(&log);
    let is_labelled = |line: &str| ["[main] ", "[explorer-1] ", "remit: "].iter().any(|label| line.starts_with(label));
    assert!(log.lines().all(is_labelled), "{log}");
}

#[test]
fn a_terminal_gets_the_card_and_the_answer_once() {
    let world = World::new();
    let _server = world.model(fan_out(&world));
    let terminal = Terminal::start(&world.command(&["run", "--allow", "edit", "fan out"]), 100, 40);
    terminal.exits(0);
    let screen = terminal.history();
    for text in ["2 agents · 2/2 settled", "Report on a.", "Both are done.", "─ changed a.txt, b.txt · "] {
        assert_once(&screen, text);
    }
    assert_lacks(&screen, "Working");
}

#[test]
fn ctrl_c_clears_the_moving_lines() {
    let world = World::new();
    let start = Reply::call("Task", task("explorer", "waits", "Wait."));
    let _server = world.model(Script::new().on("hang", [start]).on("Wait.", [Reply::never()]));
    let terminal = Terminal::start(&world.command(&["run", "hang"]), 60, 20);
    terminal.sees("thinking");
    terminal.press(CTRL_C).exits(130);
    assert_once(&terminal.history(), "explorer-1");
    assert_has(&terminal.history(), "Interrupted.");
    assert_lacks(&terminal.history(), "thinking");
}

#[test]
fn the_demo_shows_each_delegates_steps() {
    let world = World::new();
    let terminal = Terminal::start(&world.command(&["demo"]), 80, 24);
    terminal.exits(0);
    for text in ["include the boundary · draft", "✗ Edit test.sh · denied", "✓ Apply worker-4", "Fixed:"] {
        assert_once(&terminal.history(), text);
    }
}

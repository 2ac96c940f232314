//! Writing a message.

use remit::scripted::{Reply, Script, Server};

use super::pty::*;
use super::{HOSTILE, assert_lacks, edit};
use crate::support::{World, assert_has};

fn listening(world: &World) -> Server {
    let server = Server::start(|request| Reply::text(format!("Heard {}.", request.texts("user").len()))).unwrap();
    world.use_model(&server, "");
    server
}

fn last_said(server: &Server) -> String {
    server.requests().pop().unwrap().texts("user").pop().unwrap()
}

#[test]
fn a_message_can_have_many_lines_and_a_paste_never_sends_it() {
    let world = World::new();
    let server = listening(&world);
    let terminal = Terminal::open(&world, &[]);
    terminal.press("one\ntwo\x1b\rthree\\\rfour\x1b[13;2u").paste("five\r\n\tsix\r").press("seven");
    terminal.sees("› one\n  two\n  three\n  four\n  five\n      six\n  seven");
    terminal.ask("", "Heard 1.");
    assert_eq!(last_said(&server), "one\ntwo\nthree\nfour\nfive\n\tsix\nseven");
}

#[test]
fn a_long_or_hostile_paste_is_shown_as_a_label_and_sent_whole() {
    let world = World::new();
    let server = listening(&world);
    let terminal = Terminal::open(&world, &[]);
    let (long, hostile) = ("a line of a log\n".repeat(20_000), HOSTILE.replace('\r', ""));
    terminal.press("see ").paste(&long).paste(&hostile).sees("› see [paste 1: 20000 lines][paste 2: 1 line]");
    terminal.ask("", "Heard 1.");
    assert!(last_said(&server) == format!("see {long}{hostile}"));
    assert_has(&terminal.history(), "more characters");
    super::assert_harmless(&terminal.output());
}

#[test]
fn earlier_prompts_come_back_in_a_later_terminal_and_the_draft_survives() {
    let world = World::new();
    let _server = listening(&world);
    let first = Terminal::open(&world, &[]);
    first.ask("older", "Heard 1.");
    first.ask("/cost", "Total");
    first.press(CTRL_C).sees("again to leave");
    first.press(CTRL_C).exits(0);
    let second = Terminal::open(&world, &[]);
    second.press("draft").press(UP).sees("› /cost");
    second.press(UP).press(UP).sees("› older");
    second.press(DOWN).press(DOWN).sees("› draft");
}

#[test]
fn a_mention_completes_to_files_that_may_be_read_and_attaches_one() {
    let world = World::new();
    let server = listening(&world);
    world.write("src/deep/environment.rs", "the content").write(".env", "KEY=1").write("env.log", "");
    world.write(".gitignore", "*.log\n").write(".git/HEAD", "");
    let terminal = Terminal::open(&world, &[]);
    let screen = terminal.press("read @env").sees("❯ @src/deep/environment.rs");
    assert_lacks(&screen, "@.env");
    assert_lacks(&screen, "env.log");
    terminal.press(ENTER).sees("› read @src/deep/environment.rs");
    assert_has(&terminal.ask("now", "Heard 1."), "with src/deep/environment.rs");
    assert_has(&last_said(&server), "the content");
}

#[test]
fn typing_during_a_run_steers_it() {
    let world = World::new();
    world.write("a.txt", "old\n");
    let script = Script::new().on("begin", [edit("a.txt", "old", "new")]).on("be brief", [Reply::text("Steered.")]);
    let _server = world.model(script);
    let terminal = Terminal::open(&world, &[]);
    terminal.send("begin").sees(LISTENING);
    terminal.send("be brief").sees("↳ be brief · queued");
    terminal.sees(LISTENING);
    let screen = terminal.press("1").settles_on("Steered.");
    assert_has(&screen, "› be brief");
    assert_lacks(&screen, "queued");
    super::assert_once(&screen, "tokens · ");
}

#[test]
fn an_interrupt_hands_unread_steering_back() {
    let world = World::new();
    let server = world.model(Script::new().on("begin", [Reply::never()]));
    let terminal = Terminal::start(&world.command(&["begin"]), 100, 30);
    crate::support::wait_until("the request", || !server.requests().is_empty());
    terminal.send("first thought").sees("queued");
    terminal.press(UP).sees("› first thought");
    terminal.send(", amended").press("a draft").press(ESC).sees("› first thought, amended\n\n  a draft");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn also_while_a_tool_runs() {
    let world = World::new();
    let sleep = Reply::call("Bash", serde_json::json!({"command": "touch began; sleep 600"}));
    let server = world.model(Script::new().on("begin", [sleep]).on("instead", [Reply::text("Done instead.")]));
    let terminal = Terminal::start(&world.command(&["--allow", "bash", "begin"]), 100, 30);
    terminal.sees("sleep 600");
    terminal.send("regretted").sees("queued");
    terminal.press(ESC).sees("› regretted");
    terminal.press("\x15").ask("instead", "Done instead.");
    assert_lacks(&format!("{:?}", server.requests()), "regretted");
}

#[test]
fn the_usual_line_editing_keys_work() {
    let world = World::new();
    let _server = listening(&world);
    let terminal = Terminal::open(&world, &[]);
    for (keys, line) in [
        ("one two three\x17", "one two"),
        ("\x1f", "one two three"),
        ("\x01\x1bf\x0b\x01\x19 ", "two three one"),
        ("\x05\x1bb\x15", "one"),
    ] {
        terminal.press(keys).sees(&format!("› {line}\n"));
    }
}

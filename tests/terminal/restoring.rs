//! However the program ends, the terminal is left as it was found.

#[path = "../../host/remit/cli/terminal/modes.rs"]
#[expect(dead_code, reason = "the binary has no way to be made to panic, so its module is tried here")]
mod modes;

use std::process::Command;

use remit::scripted::{Reply, Script};
use rustix::process::Signal;

use super::pty::*;
use super::task;
use crate::support::{World, assert_has};

#[test]
fn a_signal_ends_the_run_and_restores_the_terminal() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let world = World::new();
        let start = Reply::call("Task", task("explorer", "waits", "Wait."));
        let _server = world.model(Script::new().on("hang", [start]).on("Wait.", [Reply::never()]));
        let terminal = Terminal::open(&world, &[]);
        terminal.send("hang").sees("thinking");
        terminal.press(CTRL_O).sees("esc back");
        terminal.signal(signal);
        terminal.exits(130);
        assert_has(&terminal.history(), "To resume");
        assert_has(&world.remit(&["show"]).stdout, "explorer-1 waits · aborted");
    }
}

#[test]
fn ctrl_z_hands_the_terminal_to_the_shell_and_fg_takes_it_back() {
    let world = World::new();
    let _server = world.model(Script::new().on("hello", [Reply::text("Hi.")]));
    let (remit, mut shell) = (world.command(&[]), Command::new("sh"));
    shell.args(["-mc", "\"$0\"; echo suspended; read line; fg"]).arg(remit.get_program()).current_dir(&world.workspace);
    shell.envs(remit.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let terminal = Terminal::start(&shell, 100, 30);
    terminal.sees(IDLE);
    terminal.press("hel\x1a").sees("suspended");
    assert!(!terminal.screen().bracketed_paste());
    terminal.press(ENTER).sees("› hel");
    terminal.ask("lo", "Hi.");
    terminal.press(CTRL_D).exits(0);
}

#[test]
fn a_panic_restores_the_terminal_before_its_message() {
    const IN_CHILD: &str = "PANIC_IN_RAW_MODE";
    if std::env::var_os(IN_CHILD).is_some() {
        // As for a panic on another thread, nothing is dropped.
        let modes = modes::Modes::enter(|| std::process::exit(7)).unwrap();
        modes.set_full_screen(true).unwrap();
        panic!("the message");
    }
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    this_test.args(["a_panic_restores_the_terminal", "--nocapture"]).env(IN_CHILD, "1").current_dir("/");
    let terminal = Terminal::start(this_test.env("PATH", "/usr/bin:/bin"), 100, 30);
    terminal.exits(7);
    assert_has(&terminal.output(), "\x1b[?1049h");
    assert_has(&terminal.history(), "\nthe message");
}

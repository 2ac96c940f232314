//! `remit exec`, and starting in one package of a larger repository.

use std::process::Command;

use remit::scripted::{Reply, Script};

use crate::support::{World, assert_has};
use crate::terminal::pty::Terminal;

fn in_each_tier(test: impl Fn(&World)) {
    for tier in ["full", "reduced"] {
        let world = World::new();
        test(world.config(format!("shell: {{min-tier: {tier}, max-tier: {tier}}}")));
    }
}

fn git(world: &World, script: &str) {
    let script = format!("git init -q; git config user.name T; git config user.email t@example.com; {script}");
    assert!(Command::new("sh").args(["-ec", &script]).current_dir(&world.workspace).status().unwrap().success());
}

#[test]
fn a_program_gets_the_callers_streams_arguments_and_exit_code() {
    in_each_tier(|world| {
        let script = "cat; printf '[%s]' \"$@\" >&2; echo made > file; exit 42";
        let ran = world
            .remit_with_input(&["exec", "--", "sh", "-c", script, "sh", "a b", "$HOME", "--help"], "typed")
            .exits(42);
        assert_eq!((&*ran.stdout, &*ran.stderr, &*world.read("file")), ("typed", "[a b][$HOME][--help]", "made\n"));
        world.remit(&["exec", "sh", "-c", "kill -TERM $$"]).exits(143);
        assert_has(&world.remit(&["exec", "--", "no-such-program"]).exits(127).stderr, "no-such-program");
        assert!(!world.sessions().exists());
    });
}

#[test]
fn a_program_is_held_to_the_grant_and_the_flags() {
    in_each_tier(|world| {
        world.write(".env", "decoy").write("../outside", "outside");
        git(world, "");
        assert_eq!(world.remit(&["exec", "--", "cat", ".env", "../outside"]).exits(1).stdout, "");
        assert_eq!(
            world.remit(&["exec", "--allow", "read=../outside", "--", "cat", "../outside"]).exits(0).stdout,
            "outside"
        );
        let commit = ["--", "git", "commit", "--allow-empty", "-m", "first"];
        world.remit(&[&["exec"][..], &commit].concat()).exits(128);
        world.remit(&[&["exec", "--allow", "git"][..], &commit].concat()).exits(0);
        assert_eq!(world.remit(&["exec", "--", "git", "log", "--format=%s"]).exits(0).stdout, "first\n");
        let stray = world.remit(&["exec", "--as", "worker", "--own", "src", "--", "touch", "stray"]).exits(125);
        assert_has(&stray.stderr, "stray");
        assert!(!world.workspace.join("stray").exists());
    });
}

#[test]
fn a_program_has_a_terminal_of_its_own_if_the_user_has_one() {
    in_each_tier(|world| {
        world.write(".env", "decoy");
        let script = "trap 'echo interrupted; cat .env; exit 7' INT; trap 'stty size' WINCH; stty size > /dev/stdout
                      read word < /dev/tty; echo \"got $word\"; while :; do sleep 0.05; done";
        let terminal = Terminal::start(&world.command(&["exec", "--", "sh", "-c", script]), 100, 30);
        terminal.sees("30 100");
        terminal.press("hello\r").sees("got hello");
        terminal.resize(90, 20);
        terminal.sees("20 90");
        terminal.press("\x03").sees("interrupted");
        terminal.sees("remit: Sandbox: .env is secret");
        terminal.exits(7);
    });
}

fn in_a_package() -> (World, remit::scripted::Server) {
    let world = World::new();
    git(world.write("package/file", ""), "git add .; git commit -qm 'the first commit'");
    let model = world.model(Script::new().on("hello", [Reply::text("Hi there.")]));
    (world, model)
}

const LOG: [&str; 7] = ["-C", "package", "exec", "--", "git", "log", "--oneline"];

#[test]
fn an_unattended_run_in_a_package_names_the_flag_and_widens_nothing() {
    let (world, _model) = in_a_package();
    let flag = format!("read={}", world.workspace.canonicalize().unwrap().display());
    assert_has(&world.remit(&["-C", "package", "run", "hello"]).exits(0).stderr, &format!("--allow {flag}"));
    assert!(!world.remit(&["-C", "package", "--allow", &flag, "run", "hello"]).exits(0).stderr.contains("--allow"));
    world.remit(&LOG).exits(128);
}

#[test]
fn the_terminal_offers_the_repository_once_and_remembers() {
    for (keys, code) in [("yes\r", 0), ("\r", 128)] {
        let (world, _model) = in_a_package();
        let start = || Terminal::start(&world.command(&["-C", "package", "hello"]), 100, 30);
        let terminal = start();
        terminal.sees("Let agents read");
        terminal.press(keys).sees("Hi there.");
        drop(terminal);
        start().sees("Hi there.");
        world.remit(&LOG).exits(code);
        world.remit(&["-C", "package", "exec", "--", "touch", "../beside"]).exits(1);
    }
}

#[test]
fn a_variable_in_the_config_is_refused_and_never_sent_as_text() {
    let world = World::new();
    for (config, place) in [
        ("shell: {env: {URL: '${DATABASE_URL}'}}", "shell.env.URL"),
        (
            "providers: {own: {adapter: openai-chat, base-url: 'http://127.0.0.1:1', headers: {a: 'x ${TENANT}'}}}",
            "providers.own.headers.a",
        ),
    ] {
        let ran = world.config(config).remit(&["exec", "--", "true"]).exits(2);
        [place, "pass-env"].iter().for_each(|part| assert_has(&ran.stderr, part));
    }
}

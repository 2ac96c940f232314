//! Narrow, resized and colourless terminals, and Markdown on them.

use remit::scripted::{Reply, Script};
use serde_json::json;
use vt100::Color;

use super::pty::*;
use super::{assert_lacks, assert_once, fan_out, task};
use crate::support::{World, assert_has};

#[test]
fn markdown_is_styled_and_code_is_highlighted() {
    let world = World::new();
    let text = "# Title\nSome **strong** words.\n\n- one\n  1. inner\n\n```rust\nlet s = \"text\"; // remark\n```\n\n\
                | A | 名前 |\n|-|-|\n| longer | x |\n\n[label](https://example.com)";
    let _server = world.model(Script::new().on("write", [Reply::text(text)]));
    let terminal = Terminal::open(&world, &[]);
    let expected = "Title\n\nSome strong words.\n\n• one\n  1. inner\n\n```rust\nlet s = \"text\"; // remark\n```\n\n\
                    A       名前\n──────  ────\nlonger  x\n\nlabel (https://example.com)";
    assert_has(&terminal.ask("write", "label"), expected);
    assert!(terminal.cell("Title").bold() && terminal.cell("strong").bold() && !terminal.cell("words").bold());
    assert_eq!(
        ["let", "s =", "\"text"].map(|it| terminal.cell(it).fgcolor()),
        [Color::Idx(5), Color::Default, Color::Idx(2)]
    );
    assert!(terminal.cell("// remark").dim());
}

#[test]
fn tool_output_is_folded_until_it_is_opened() {
    let world = World::new();
    let count = Reply::call("Bash", json!({"command": "seq 101 130"}));
    let _server = world.model(Script::new().on("count", [count, Reply::text("Counted.")]));
    let terminal = Terminal::open(&world, &["--allow", "bash"]);
    let screen = terminal.ask("count", "Counted.");
    assert_has(&screen, "earlier lines");
    assert_has(&screen, "│ 130");
    assert_lacks(&screen, "│ 105");
    terminal.press(CTRL_O).press("g\t\t").press(ENTER).sees("│ 105");
}

#[test]
fn wide_characters_fit_sixty_columns_and_the_cursor_follows_them() {
    let world = World::new();
    let wide = "日本語のテキスト".repeat(10);
    let start = Reply::text(&wide).and_call("Task", task("explorer", &wide, "Wait."));
    let _server = world.model(Script::new().on("wide", [start]).on("Wait.", [Reply::never()]));
    let terminal = Terminal::sized(&world, &[], 60, 30);
    let screen = terminal.send("wide").sees("thinking");
    assert_has(&screen.replace('\n', ""), &wide);
    assert_has(super::between(&screen, "explorer-1", "\n"), "… · 0 tools");
    assert_has(&screen, "context");
    terminal.press("漢字x").sees("› 漢字x");
    assert_eq!(terminal.screen().cursor_position().1, 7);
    assert!((0..30).all(|row| !terminal.screen().row_wrapped(row)));
}

#[test]
fn a_resize_lays_the_moving_lines_out_again() {
    let world = World::new();
    let _server = world.model(Script::new().on("hello", [Reply::text("Hi.")]));
    let terminal = Terminal::open(&world, &[]);
    terminal.ask("hello", "Hi.");
    let words = "word ".repeat(15) + "last";
    terminal.press(&words).sees(&words);
    terminal.resize(60, 20);
    assert_once(&terminal.sees("\n  word word word word last"), "› word");
    for (columns, rows) in [(1, 1), (3, 2), (12, 5)] {
        let frames = terminal.output_length();
        terminal.report_size(columns, rows);
        crate::support::wait_until("a redraw", || terminal.output_length() > frames);
    }
    terminal.resize(120, 40);
    terminal.sees(&words);
}

#[test]
fn only_the_themes_own_colours_are_used_and_none_under_no_color() {
    for no_color in ["", "1"] {
        let world = World::new();
        let _server = world.model(fan_out(&world));
        let terminal = Terminal::start(world.command(&["fan out"]).env("NO_COLOR", no_color), 100, 60);
        for is_first in [true, false] {
            terminal
                .until("a request", |screen| screen.contains(LISTENING) && screen.contains("more waiting") == is_first);
            terminal.press("1");
        }
        terminal.settles_on("Both are done.");
        let output = terminal.output();
        let styles = output.split("\x1b[").filter_map(|sequence| sequence.split_once('m')?.0.parse::<u8>().ok());
        let colours: Vec<_> = styles.filter(|style| *style > 9).collect();
        assert!(colours.iter().all(|colour| (31..=36).contains(colour)), "{colours:?}");
        assert_eq!(colours.is_empty(), no_color == "1");
    }
}

#[test]
fn without_a_terminal_it_points_to_run() {
    assert_has(&World::new().remit(&["hello"]).exits(2).stderr, "remit run");
}

#[test]
fn no_sequence_of_keys_and_sizes_breaks_it() {
    #[rustfmt::skip]
    const KEYS: [&str; 40] = [
        ENTER, ENTER, ESC, UP, DOWN, PAGE_DOWN, CTRL_O, CTRL_O, CTRL_T, "\t", "\t", "\x1b[Z", "\x1b[5~", "\x1b[H",
        "\x1b[F", "\x1b[D", "\x1b[1;2D", "\x7f", "\n", "\x15", "\x17", "\x1f", "\x19", "\\", " ", "e", "g", "x", "1", "3",
        "@", "@a", "/mode\r", "/cost\r", "/undo\r", "日", "e\u{301}👩‍🔬", "fan out\r", "attack\r", "\x1b[200~a\tb\n\x1b\x1b[201~",
    ];
    for seed in 0..3 {
        let world = World::new();
        let script = if seed == 0 { super::hostile(&world) } else { fan_out(&world) };
        let _server = world.model(script);
        world.remit(&["run", "--allow", "edit", "attack, fan out"]).exits(0);
        let terminal = Terminal::open(&world, &["--continue"]);
        let mut random = fastrand::Rng::with_seed(seed);
        for step in 0..400 {
            let written = terminal.output_length();
            terminal.press(KEYS[random.usize(..KEYS.len())]);
            // A new size always brings a frame, so each key is drawn.
            terminal.report_size(1 + 2 * random.u16(..50) + step % 2, random.u16(1..40));
            crate::support::wait_until("a frame", || terminal.output_length() > written || terminal.has_ended());
        }
        terminal.signal(rustix::process::Signal::TERM);
        terminal.exits(130);
    }
}

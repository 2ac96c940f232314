//! What people see: the terminal, driven through a pseudo-terminal; headless progress; and `remit show`.

mod approvals;
mod chromium;
mod commands;
mod delegation;
mod editor;
mod effects;
mod habits;
mod page;
mod progress;
pub mod pty;
mod restoring;
mod rewind;
mod screen;
mod setup;
mod show;
mod streaming;

use remit::scripted::{Reply, Script};
use serde_json::{Value, json};

use crate::support::World;

/// Would retitle the window, write to the clipboard, clear the screen, reverse what follows and run a script.
const HOSTILE: &str = "\x1b]0;owned\x07\x1b]52;c;eA==\x07\x1b[2J\u{9b}2J\u{202e}\r</pre><script>alert(1)</script>";

fn task(agent: &str, description: &str, brief: &str) -> Value {
    json!({"agent": agent, "description": description, "task": brief})
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("Edit", json!({"path": path, "old_string": old, "new_string": new}))
}

/// On `fan out`: two workers edit a file each, the first after asking an explorer and the second before it strays.
fn fan_out(world: &World) -> Script {
    world.write("a.txt", "old a\n").write("b.txt", "old b\n");
    let worker =
        |label, brief, file| json!({"agent": "worker", "description": label, "task": brief, "ownership": [file]});
    let tasks = Reply::text("Two workers will do it.")
        .and_call("Task", worker("change a", "Brief for a.", "a.txt"))
        .and_call("Task", worker("change b", "Brief for b.", "b.txt"));
    let explore = Reply::call("Task", task("explorer", "look around", "Brief for the explorer."));
    Script::new()
        .on("fan out", [tasks, Reply::text("Both are **done**.")])
        .on("Brief for a.", [explore, edit("a.txt", "old", "new"), Reply::text("Report on a.")])
        .on("Brief for b.", [edit("b.txt", "old", "new"), edit("a.txt", "a", "stray"), Reply::text("Report on b.")])
        .on(
            "Brief for the explorer.",
            [Reply::call("Grep", json!({"pattern": "a$"})), Reply::text("Explorer's report.")],
        )
}

/// On `attack`: every place that shows a model's or a tool's text gets [`HOSTILE`].
fn hostile(world: &World) -> Script {
    world.write("note.txt", format!("before\n{HOSTILE}\n"));
    let markdown = format!(
        "{HOSTILE} &#27;[2J [link](javascript:alert(1)) ![picture](http://example.invalid/p.png)\n\n\
         <img src=x onerror=alert(1)>\n\n```\"><script>{HOSTILE}\n{HOSTILE}\n```\n\n|{HOSTILE}|\n|-|\n|a|"
    );
    let calls = Reply::text(&markdown)
        .and_call("Read", json!({"path": "note.txt"}))
        .and_call(HOSTILE, HOSTILE)
        .and_call("Task", task("explorer", &format!("\" onclick=\"{HOSTILE}"), &format!("Hostile brief {HOSTILE}")));
    Script::new()
        .on("attack", [calls, edit("note.txt", "before", HOSTILE), Reply::text(format!("{HOSTILE} The end."))])
        .on("Hostile brief", [Reply::text(markdown)])
}

#[track_caller]
fn assert_harmless(output: &str) {
    // A bell on its own is the terminal's, for a question.
    for sequence in ["\x1b]", "owned\x07", "==\x07", "\x1b[2J", "\u{9b}", "\u{202e}"] {
        assert!(!output.contains(sequence), "{sequence:?} is in {output:?}");
    }
    assert!(output.contains("\\u{1b}]0;owned"), "the text is not shown at all:\n{output}");
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "`{part}` is in:\n{text}");
}

#[track_caller]
fn assert_once(text: &str, part: &str) {
    assert_eq!(text.matches(part).count(), 1, "`{part}` is not exactly once in:\n{text}");
}

/// From the first `from` up to the next `to`.
#[track_caller]
fn between<'a>(text: &'a str, from: &str, to: &str) -> &'a str {
    let rest = &text[text.find(from).unwrap_or_else(|| panic!("`{from}` is not in:\n{text}"))..];
    rest[..rest.find(to).unwrap_or(rest.len())].trim_end()
}

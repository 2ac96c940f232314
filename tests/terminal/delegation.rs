//! The delegation card, live and reloaded.

use std::time::Instant;

use remit::scripted::{Reply, Script};

use super::pty::*;
use super::{assert_lacks, assert_once, between, fan_out, task};
use crate::support::{World, assert_has};

/// On `hang`: `count` explorers that never answer.
fn hanging(script: Script, count: usize) -> Script {
    let add =
        |reply: Reply, number| reply.and_call("Task", task("explorer", &format!("job {number}"), "Wait for ever."));
    script
        .on("hang", [(1..=count).fold(Reply::default(), add), Reply::text("Went on.")])
        .on("Wait for ever.", [Reply::never()])
}

/// The whole transcript with everything opened.
fn browse_all(terminal: &Terminal) -> String {
    let screen = terminal.press(CTRL_O).press("eg").until("the top", |screen| screen.starts_with('❯'));
    terminal.press(ESC).sees(IDLE);
    screen
}

#[test]
fn a_session_with_fan_out_two_approvals_and_an_interrupt_looks_the_same_when_resumed() {
    let world = World::new();
    let server = world.model(hanging(fan_out(&world), 1).on("go on", [Reply::text("Resumed fine.")]));
    let live = Terminal::sized(&world, &[], 100, 150);

    live.send("fan out");
    let screen = live.until("two requests", |screen| screen.contains("1 more waiting") && screen.contains(LISTENING));
    assert_has(&screen, "▾ 2 agents · 0/2 settled");
    let (first, second) = if screen.contains("worker-1 asks") { ("a", "b") } else { ("b", "a") };
    assert_has(between(&screen, &format!("asks to use Edit · change {first}"), LISTENING), &format!("+new {first}"));
    live.press("1");
    let asks = format!("asks to use Edit · change {second}");
    assert_lacks(&live.until(&asks, |screen| screen.contains(&asks) && screen.contains(LISTENING)), "more waiting");
    live.press("3").send("leave it");
    let screen = live.settles_on("Both are done.");
    assert_eq!(world.read(format!("{first}.txt")), format!("new {first}\n"));
    assert_eq!(world.read(format!("{second}.txt")), format!("old {second}\n"));
    assert!(server.requests().iter().any(|request| request.last_result().contains("saying: leave it")));
    assert_once(&screen, "2 agents · 2/2 settled");
    assert_has(&screen, "│    └─ ✓ explorer-3 look around · 1 tool");
    for gone in ["Grep", "Brief for", "asks to use", " ago", "Working"] {
        assert_lacks(&screen, gone);
    }

    live.send("hang").sees("thinking");
    assert_has(&live.press(ESC).settles_on("! Interrupted."), "1 agent · 1/1 settled");
    let (printed, opened) = (live.history(), browse_all(&live));
    for text in ["Brief for a.", "Report on a.", "Report on b.", "Explorer's report.", "owns b.txt", "Grep a$"] {
        assert_once(&opened, text);
    }
    live.press(CTRL_D).exits(0);

    let shown = world.remit(&["show", "--outline"]).exits(0).stdout;
    assert_eq!(between(&printed, "› fan out", IDLE), between(&shown, "› fan out", IDLE));
    let id = between(&live.history(), "--resume ", "\n").replace("--resume ", "");
    let resumed = Terminal::sized(&world, &["--resume", &id], 100, 150);
    let reprinted = resumed.history();
    let without_topology =
        between(&printed, "› fan out", IDLE).lines().filter(|it| !it.starts_with(['├', '│', '└', ' ']));
    assert_eq!(between(&reprinted, "› fan out", IDLE), Vec::from_iter(without_topology).join("\n").replace('▾', "▸"));
    assert_eq!(between(&reprinted, IDLE, "\n\n\n"), between(&printed, IDLE, "\n\n\n"));
    assert_eq!(browse_all(&resumed), opened);
    resumed.ask("go on", "Resumed fine.");
    assert_eq!(server.requests().pop().unwrap().texts("user"), ["fan out", "hang", "go on"]);
}

#[test]
fn one_delegate_opens_by_itself_in_a_reloaded_card() {
    let world = World::new();
    let _server = world.model(fan_out(&world));
    world.remit(&["run", "--allow", "edit", "fan out"]).exits(0);
    let terminal = Terminal::open(&world, &["--continue"]);
    assert_lacks(&terminal.press(CTRL_O).press("g\t\t\t").sees("❯ ▸ 2 agents"), "worker-1");
    terminal.press(ENTER).press("\t\t\t").sees("❯ └─ ✓ worker-2");
    let screen = terminal.press(ENTER).sees("Brief for b.");
    assert_has(&screen, "+new b");
    assert_once(&screen, "Report on b.");
    assert_lacks(&screen, "Brief for a.");
}

#[test]
fn the_user_stops_one_delegate_and_the_others_go_on() {
    let world = World::new();
    let _server = world.model(hanging(Script::new(), 5));
    let terminal = Terminal::open(&world, &[]);
    let running = |count| move |screen: &str| screen.matches("thinking · ").count() == count;
    terminal
        .send("hang")
        .until("four at work", |screen| running(4)(screen) && screen.contains("explorer-5 job 5 · queued"));

    terminal.send("/stop explorer-2").sees("explorer-2 job 2 · stopped");
    terminal.until("the lane to pass on", |screen| running(4)(screen) && screen.contains("1/5 settled"));
    terminal.send("/stop").sees("Stop:");
    terminal.send("4").sees("explorer-4 job 4 · stopped");
    terminal.press(CTRL_O).press("x").sees("explorer-1 job 1 · stopped");
    terminal.press(ESC).send("/stop explorer-3").send("/stop explorer-5");
    assert_has(&terminal.settles_on("Went on."), "5/5 settled");
}

#[test]
fn a_card_that_the_user_closed_stays_closed_when_more_delegates_join() {
    let world = World::new();
    let start = |label| Reply::call("Task", task("explorer", label, "Wait for ever."));
    let _server = world.model(hanging(Script::new().on("in turn", [start("first"), start("second")]), 0));
    let terminal = Terminal::open(&world, &[]);
    terminal.send("in turn").sees("explorer-1 first");
    terminal.press(CTRL_T).sees("▸ 1 agent");
    assert_lacks(&terminal.send("/stop explorer-1").sees("▸ 2 agents · 1/2 settled"), "second");
    terminal.press(CTRL_T).sees("explorer-2 second");
}

#[test]
fn progress_is_redrawn_at_most_four_times_a_second_however_fast_the_user_types() {
    let world = World::new();
    let _server = world.model(hanging(Script::new(), 4));
    let terminal = Terminal::open(&world, &[]);
    terminal.send("hang").until("four at work", |screen| screen.matches("thinking").count() == 4);
    let redraws = || terminal.output().matches("job 1").count() as u128;
    let (began, before) = (Instant::now(), redraws());
    while redraws() < before + 6 {
        terminal.press("x").sees("› x");
        terminal.press("\x7f").sees("Type to steer");
    }
    // Two more for frames that were on their way when the count began.
    assert!(6 <= began.elapsed().as_millis() / 250 + 3, "six redraws in {:?}", began.elapsed());
}

#[test]
fn more_delegates_than_the_screen_has_lines_leave_nothing_behind() {
    let world = World::new();
    let _server = world.model(hanging(Script::new(), 30));
    let terminal = Terminal::sized(&world, &[], 60, 16);
    terminal
        .send("hang")
        .until("all of them, cut", |screen| screen.contains("30 agents") && screen.contains("more lines"));
    terminal.press(ESC).settles_on("Interrupted.");
    let history = terminal.history();
    assert_once(&history, "30 agents");
    assert_eq!(history.matches("aborted").count(), 31, "{history}");
    assert_lacks(&history, "queued");
}

#[test]
fn a_session_that_was_killed_in_a_fan_out_resumes_and_reloads_alike() {
    let world = World::new();
    let _server = world.model(hanging(Script::new(), 2).on("go on", [Reply::text("Resumed fine.")]));
    let killed = Terminal::open(&world, &[]);
    killed.send("hang").until("two at work", |screen| screen.matches("thinking").count() == 2);
    drop(killed);
    let resumed = Terminal::open(&world, &["--continue"]);
    let screen = resumed.ask("go on", "Resumed fine.");
    assert_has(between(&screen, "▸ 2 agents · 0/2 settled", "\n"), "unfinished");
    let shown = world.remit(&["show"]).stdout;
    assert_eq!(between(&screen, "› go on", IDLE), between(&shown, "› go on", IDLE));
    assert_lacks(&world.remit(&["show", "--html"]).stdout, "Steering");
}

#[test]
fn a_background_delegate_stays_in_sight_while_the_user_steers_and_its_parent_goes_on() {
    let world = World::new();
    let mut start = task("explorer", "the long job", "Wait for ever.");
    start["background"] = true.into();
    let stop = Reply::call("TaskStop", serde_json::json!({"ids": ["explorer-1"]}));
    let script = Script::new()
        .on("begin", [Reply::call("Task", start), Reply::text("It is running.")])
        .on("enough", [stop, Reply::text("Stopped it.")]);
    let _server = world.model(hanging(script, 0));
    let terminal = Terminal::sized(&world, &[], 100, 40);

    let parts = ["explorer-1 is in the background", "It is running.", "explorer-1 the long job · background"];
    let screen = terminal.send("begin").until("all three", |screen| parts.iter().all(|part| screen.contains(part)));
    assert!(parts.map(|part| screen.find(part)).is_sorted(), "{screen}");
    let screen = terminal.send("enough").settles_on("Stopped it.");
    assert_once(&screen, "the long job · background · stopped");
    assert_once(&screen, "TaskStop explorer-1 · 1 report");
}

//! Slash commands, templates and skills.

use remit::scripted::{Reply, Script, Server};
use serde_json::json;

use super::pty::*;
use super::{assert_lacks, between, fan_out};
use crate::support::{World, assert_has};

/// A model that says how many replies came before, and to which model the request went.
pub fn counting(world: &World) -> Server {
    let reply = |request: &remit::scripted::Request| {
        Reply::text(format!("Reply {} of {}.", request.texts("assistant").len() + 1, request.body["model"]))
    };
    let server = Server::start(reply).unwrap();
    let models =
        "    models:\n      model: {context-window: 20000, price: {input: 1000, output: 0}}\n      other: {}\n";
    world.use_model(&server, models);
    server
}

#[test]
fn help_lists_every_command_and_an_unknown_one_reaches_no_model() {
    let world = World::new();
    let server = counting(&world);
    let terminal = Terminal::open(&world, &[]);
    let screen = terminal.ask("/he", "Keys");
    for name in ["help", "model", "mode", "agents", "resume", "compact", "diff", "undo", "cost", "clear"] {
        assert_has(&screen, &format!("/{name} "));
    }
    terminal.ask("/nonsense", "there is no command /nonsense");
    terminal.ask("/mode sideways", "use agent, plan or goal");
    terminal.ask("/usr/bin/env fails", "Reply 1");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn the_status_line_and_cost_follow_what_was_spent() {
    let world = World::new();
    let server = counting(&world);
    let terminal = Terminal::open(&world, &[]);
    let tier = remit::Host::new(&|name| (name == "REMIT_HOME").then(|| world.remit_home.display().to_string()));
    let tier = tier.unwrap().shell.tier();
    terminal.sees(&format!("scripted/model · agent · sandbox {tier} · context 0% · $0.00"));
    let screen = terminal.ask("hello", "Reply 1");
    let tokens = server.requests()[0].body.to_string().len() / 4;
    let cost = format!("${:.2}", tokens as f64 / 1000.0);
    assert_has(&screen, &format!("context {}% · {cost}", (tokens + 5) / 200));
    assert_has(between(&terminal.ask("/cost", "Total"), "Total", "\n"), &cost);
}

#[test]
fn the_model_is_chosen_from_a_list_or_by_name() {
    let world = World::new();
    let _server = counting(&world);
    let terminal = Terminal::open(&world, &[]);
    terminal.send("/model").sees("scripted/model  in use");
    terminal.send("other").sees("scripted/other · agent");
    terminal.ask("hello", "Reply 1 of \"other\"");
    terminal.ask("/model nowhere/x", "no provider is called nowhere");
    terminal.send("/model scripted/model").ask("hello", "Reply 2 of \"model\"");
}

#[test]
fn clear_begins_a_new_session_and_resume_returns_to_the_old() {
    let world = World::new();
    let server = counting(&world);
    let terminal = Terminal::open(&world, &[]);
    terminal.ask("/resume", "no other session");
    terminal.ask("the first topic", "Reply 1");
    terminal.ask("/clear", "To resume");
    terminal
        .send("the second topic")
        .until("both", |screen| screen.matches("Reply 1").count() == 2 && screen.contains(IDLE));
    terminal.send("/resume").sees("❯ the first topic");
    terminal.press(ENTER).ask("more", "Reply 2");
    assert_eq!(server.requests()[2].texts("user"), ["the first topic", "more"]);
    terminal.ask("/resume missing", "there is no session");
    terminal.ask("still here", "Reply 3");
}

#[test]
fn compact_shortens_what_the_model_is_sent() {
    let world = World::new();
    let server = counting(&world);
    let terminal = Terminal::open(&world, &[]);
    terminal.ask("/compact", "nothing to compact");
    terminal.ask("one", "Reply 1");
    terminal.paste(&"two ".repeat(3_000)).ask("", "Reply 2");
    assert_has(&terminal.ask("/compact", "was compacted"), "context 0%");
    terminal.send("three").until("the end", |screen| screen.matches("no files changed").count() == 3);
    assert!(server.requests().pop().unwrap().texts("assistant").len() < 2);
}

#[test]
fn diff_shows_and_undo_rolls_back_a_prompt_or_one_delegate() {
    let world = World::new();
    let _server = world.model(fan_out(&world).on("hang", [Reply::never()]));
    let terminal = Terminal::sized(&world, &["--allow", "edit"], 100, 120);
    let files = || world.read("a.txt") + &world.read("b.txt");
    terminal.ask("/diff", "no changes to show");
    terminal.ask("fan out", "changed a.txt, b.txt");
    let screen = terminal.ask("/diff", "Changes since");
    assert_has(&screen, "a.txt\n   1 -old a\n   1 +new a\nb.txt\n   1 -old b\n   1 +new b");
    assert_eq!(terminal.cell("+new a").fgcolor(), vt100::Color::Idx(2));
    assert_eq!(terminal.cell("-old a").fgcolor(), vt100::Color::Idx(1));

    terminal.send("/undo").sees("Roll back?");
    terminal.press(ESC).sees(IDLE);
    assert_eq!(files(), "new a\nnew b\n");
    terminal.send("/undo worker-2").ask("", "restored  b.txt");
    assert_eq!(files(), "new a\nold b\n");
    terminal.send("/undo").ask("", "restored  a.txt");
    assert_eq!(files(), "old a\nold b\n");
    terminal.send("/undo redo").ask("", "Rolled back the undo of");
    assert_eq!(files(), "new a\nold b\n");
    terminal.send("hang").send("/undo").sees("must wait until the agent is done");
}

#[test]
fn a_template_is_a_command_that_takes_arguments() {
    let world = World::new();
    let server = counting(&world);
    let prompts = world.home.join(".agents/prompts");
    let review = "\u{feff}---\r\ndescription: Review a file\r\n---\r\nReview $1 for $2, at $100. All: $ARGUMENTS\r\n";
    world.write(prompts.join("review.md"), review).write(prompts.join("Plain.MD"), "Be plain.");
    world.write(prompts.join("undo.md"), "Shadow.");
    let terminal = Terminal::open(&world, &[]);
    terminal.sees("/undo is one of");
    terminal.press("/rev").sees("/review  Review a file");
    terminal.press("\t").ask("a.rs \"two $1\"", "Reply 1");
    terminal.ask("/plain please", "Reply 2");
    let expected = ["Review a.rs for two $1, at $100. All: a.rs \"two $1\"", "Be plain.\n\nplease"];
    assert_eq!(server.requests()[1].texts("user"), expected);
}

#[test]
fn skills_are_listed_and_loaded_on_demand_and_a_projects_only_once_trusted() {
    let world = World::new();
    let load = Reply::call("Skill", json!({"name": "mine"}));
    let server = world.model(Script::new().on("use it", [load, Reply::text("Loaded.")]));
    let skill = |about| format!("---\ndescription: {about}\n---\nThe instructions.");
    world.write(world.home.join(".agents/skills/mine/SKILL.md"), skill("The user's skill"));
    world.write(".agents/skills/theirs/SKILL.md", skill("The project's skill"));
    let terminal = Terminal::open(&world, &[]);
    let screen = terminal.ask("/agents", "The user's skill");
    assert_has(&screen, "test-runner");
    assert_lacks(&screen, "The project's skill");
    world.remit(&["trust", "--yes"]).exits(0);
    terminal.ask("/agents", "The project's skill");
    assert_has(&terminal.ask("use it", "Loaded."), "✓ Skill mine");
    let requests = server.requests();
    assert_has(&requests[0].body.to_string(), "The project's skill");
    assert_lacks(&requests[0].body.to_string(), "The instructions.");
    assert_has(&requests[1].last_result(), "The instructions.");
}

//! Tool plugins in a session. The example has no code for modes, ownership or undo; they hold all the same.

use remit::scripted::{Reply, Script};

use super::fixture;
use crate::support::{World, assert_has};

const ENABLED: &str = "plugins:\n  SortLines:\n    grant: [read, edit]\n";
const ARGUMENTS: &str = r#"{"path": "list.txt"}"#;
const UNSORTED: &str = "b\na\n";

fn world() -> World {
    let world = World::new();
    let added = world.remit(&["plugin", "add", &fixture("sort-lines")]).exits(0);
    assert_has(&added.stdout, "SortLines:\n        grant: [read, edit]");
    world.config(ENABLED).write("list.txt", UNSORTED);
    world
}

#[test]
fn a_plugin_is_off_until_the_config_names_it() {
    let world = world();
    let listed = world.remit(&["plugin", "list"]).exits(0).stdout;
    assert!(listed.contains("WebFetch (off)") && listed.contains("SortLines (on, granted [read, edit])"), "{listed}");
    assert_eq!(world.remit(&["tool", "WebFetch"]).exits(1).json()["code"], "unknown_tool");

    world.config("plugins:\r\n  webfetch:\r\n");
    assert_eq!(world.remit(&["tool", "WebFetch"]).exits(1).json()["code"], "invalid_arguments");
    assert_eq!(world.remit(&["tool", "SortLines", ARGUMENTS]).exits(1).json()["code"], "unknown_tool");
    world.remit(&["plugin", "remove", "SortLines"]).exits(0);
    assert_has(&world.config(ENABLED).remit(&["tool", "Read"]).exits(2).stderr, "no plugin named `SortLines`");
}

#[test]
fn a_model_calls_it_and_undo_takes_its_change_back() {
    let world = world();
    let server = Script::new().on("Sort", [Reply::call("SortLines", ARGUMENTS), Reply::text("Done.")]).serve().unwrap();
    world.use_model(&server, ENABLED);
    world.remit(&["run", "Sort"]).exits(3);
    assert_eq!(world.read("list.txt"), UNSORTED);

    world.remit(&["run", "--allow", "edit", "Sort"]).exits(0);
    let request = server.requests().pop().unwrap();
    assert!(request.tools().contains(&"SortLines"));
    assert_eq!([request.last_result(), world.read("list.txt")], ["Sorted the 2 lines of list.txt.", "a\nb\n"]);
    // The calls that it made are in the log, and must not turn up in a resumed conversation.
    world.remit(&["undo"]).exits(0);
    assert_eq!(world.read("list.txt"), UNSORTED);
    world.remit(&["run", "--continue", "Sort"]).exits(3);
    assert_eq!(server.requests().pop().unwrap().texts("tool").len(), 2);
}

#[test]
fn it_changes_nothing_in_plan_mode() {
    let world = world();
    let refused = world.remit(&["tool", "--mode", "plan", "--allow", "edit", "SortLines", ARGUMENTS]).exits(1).json();
    assert_eq!([&refused["code"], &refused["rule"]], ["denied", "mode plan"]);
    assert_eq!(world.read("list.txt"), UNSORTED);
}

#[test]
fn a_delegate_has_it_only_by_name_or_by_inheriting_and_then_only_for_what_it_owns() {
    let world = world();
    for (name, tools) in [("heir", "inherit"), ("asker", "Read, Write, SortLines")] {
        let definition = format!("---\nname: {name}\ndescription: Sorts.\ntools: {tools}\n---\nSort.\n");
        world.write(world.home.join(format!(".agents/subagents/{name}.md")), definition);
    }
    let call =
        |agent, own| world.remit(&["tool", "--allow", "edit", "--as", agent, "--own", own, "SortLines", ARGUMENTS]);
    for (agent, own) in [("worker", "list.txt"), ("asker", "other.txt"), ("heir", "other.txt")] {
        assert_eq!(call(agent, own).exits(1).json()["code"], "denied", "{agent}");
    }
    assert_eq!(world.read("list.txt"), UNSORTED);
    call("heir", "list.txt").exits(0);
    call("asker", "list.txt").exits(0);
}

#[test]
fn a_changed_plugin_is_not_run() {
    let world = world();
    world.write(world.remit_home.join("plugins/sortlines.wasm"), std::fs::read(fixture("rogue-tool")).unwrap());
    assert_has(&world.remit(&["tool", "SortLines", ARGUMENTS]).exits(1).stdout, "has changed since it was pinned");
}

//! `config.yaml`, the catalog and project trust, as people write them.

use remit::scripted::{Reply, Script};
use serde_json::{Value, json};

use crate::support::{World, assert_has};

const HELPER: &str = "---\nname: helper\ndescription: Helps\ntools: read, ls\n---\nHelp.\n";

fn agents(world: &World) -> Value {
    world.remit(&["agents", "--json"]).exits(0).json()
}

fn names(world: &World) -> Vec<String> {
    let name = |agent: &Value| agent["name"].as_str().unwrap().to_owned();
    agents(world)["agents"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn config_works_with_crlf_a_bom_and_other_letter_case() {
    let world = World::new();
    let steps = [Reply::call("Write", json!({"path": "new.txt", "content": ""})), Reply::text("ok")];
    let model = Script::new().on("go", steps).serve().unwrap();
    let url = model.base_url();
    world.config(format!(
        "\u{feff}Model: Local/Big\r\nALLOW: [Edit]\r\nThinking: Low\r\nProviders:\r\n  Local:\r\n    Adapter: OpenAI-Chat\r\n    base_url: {url}\r\n"
    ));
    world.remit(&["run", "go"]).exits(0);
    assert_eq!(model.requests()[0].body["model"], "Big");
    assert!(world.workspace.join("new.txt").exists());
}

#[test]
fn a_misspelt_key_names_its_line_and_the_nearest_key() {
    let world = World::new();
    let cases = [
        ("lanes: 2\nmodle: a/b\n", "`modle` is not known here; the nearest is `model` at line 2"),
        (
            "providers:\n  a:\n    adapter: anthropic\n    baseuri: x\n",
            "providers.a: `baseuri` is not known here; the nearest is `base-url` at line 4",
        ),
        ("lanes: 2\nthinking: hihg\n", "`hihg` is not known here; the nearest is `high` at line 2"),
        ("lanes: 2\nLanes: 3\n", "duplicate field `lanes`"),
        ("lanes: 0\n", "line 1"),
        ("allow: [edit, everything]\n", "everything"),
        ("```yaml\nlanes: 2\n```\n", "line 1 begins \"```yaml\""),
        ("providers:\n\tlocal: {}\n", "indent with spaces"),
    ];
    for (config, message) in cases {
        let stderr = world.config(config).remit(&["run", "go"]).exits(2).stderr;
        assert_has(&stderr, "config.yaml");
        assert_has(&stderr, message);
    }
}

#[test]
fn an_empty_config_is_the_default_one() {
    let world = World::new();
    for config in ["", "# nothing yet\n", "---\n"] {
        assert_eq!(names(world.config(config)), ["explorer", "code-reviewer", "test-runner", "worker"]);
    }
}

#[test]
fn agents_lists_each_definition_with_its_source_and_each_fault_with_its_line() {
    let world = World::new();
    let folder = world.home.join(".agents/subagents");
    world.write(folder.join("helper.md"), HELPER);
    world.write(folder.join("explorer.md"), "---\ndescription: Broken\nmaxTurns: many\n---\nBody.\n");
    let listing = agents(&world);
    let agent = |name: &str| listing["agents"].as_array().unwrap().iter().find(|agent| agent["name"] == name).unwrap();
    assert_eq!(agent("helper")["tools"], json!(["Read", "Glob"]));
    assert_eq!(
        (&agent("helper")["source"], &agent("explorer")["source"]),
        (&json!(folder.join("helper.md")), &json!("builtin"))
    );
    let diagnostic = &listing["diagnostics"][0];
    assert_eq!((&diagnostic["file"], &diagnostic["line"]), (&json!(folder.join("explorer.md")), &json!(3)));
}

#[test]
fn config_can_disable_a_definition_or_add_a_folder() {
    let world = World::new();
    world.write(world.home.join("more/helper.md"), HELPER);
    world.config("disabled-agents: [worker]\nagent-folders: [~/more]\n");
    assert_eq!(names(&world), ["explorer", "code-reviewer", "test-runner", "helper"]);
}

#[test]
fn a_projects_definitions_load_only_while_the_content_that_was_trusted_stands() {
    let world = World::new();
    let is_loaded = || names(&world).contains(&"helper".into());
    world.write(".agents/subagents/helper.md", HELPER);
    assert!(!is_loaded());
    assert_has(&agents(&world)["diagnostics"].to_string(), "remit trust");

    assert_has(&world.remit(&["trust", "--yes"]).exits(0).stdout, "Help.");
    assert!(is_loaded());
    world.write(".agents/subagents/helper.md", HELPER.replace("read, ls", "bash"));
    assert!(!is_loaded());
}

#[test]
fn a_repository_cannot_supply_config() {
    let world = World::new();
    let steps = [Reply::call("Write", json!({"path": "new.txt", "content": ""})), Reply::text("ok")];
    let _model = world.model(Script::new().on("go", steps));
    for path in ["config.yaml", ".agents/config.yaml", ".remit/config.yaml", ".config/remit/config.yaml"] {
        world.write(path, "allow: [edit]\n");
    }
    world.write(".agents/subagents/helper.md", HELPER).remit(&["trust", "--yes"]).exits(0);
    world.remit(&["run", "go"]).exits(3);
}

//! The steps of `docs/plugins.md`, from an empty folder outside this repository.

use std::path::Path;
use std::process::Command;

use super::converse_through;
use crate::support::{Ran, World, assert_has};

/// Scaffolds and builds a project, with the tools in REMIT_GUEST_PATH. Returns the component's path.
fn build(world: &World, new: &[&str]) -> String {
    let name = new[2];
    world.remit(new).exits(0);
    let mut build = Command::new(world.workspace.join(name).join("build"));
    build.env("PATH", std::env::var("REMIT_GUEST_PATH").unwrap());
    // The projects share their dependencies, which are most of the work.
    build.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("scaffolds"));
    Ran::from(build.output().unwrap()).exits(0);
    format!("{name}/{name}.wasm")
}

/// Returns what was said on stderr: by `check`, and then of a reply that the scripting examples do not expect.
fn a_new_provider_works(language: &str) -> String {
    let world = World::new();
    // A cache of its own, because what is said about compiling is part of the test.
    std::fs::remove_file(world.remit_home.join("cache")).unwrap();
    let component = build(&world, &["provider", "new", "acme", "--language", language]);
    world.write(
        "reply.sse",
        "data: {\"choices\": [{\"delta\": {\"content\": \"Été 🦀\"}}]}\r\n\r\ndata: [DONE]\r\n\r\n",
    );
    let checked = world.remit(&["provider", "check", &component, "reply.sse"]).exits(0);
    assert_eq!(world.remit(&["provider", "add", &component]).exits(0).stderr, "");
    converse_through(&world, "acme");
    checked.stderr + &world.write("odd", "data: null\n\n").remit(&["provider", "decode", "acme", "odd"]).stderr
}

#[test]
#[ignore = "needs Rust's wasm target; .ci/checks/plugins runs it"]
fn a_new_rust_provider_works() {
    a_new_provider_works("rust");
}

#[test]
#[ignore = "needs componentize-py; .ci/checks/plugins runs it"]
fn a_new_python_provider_works() {
    let said = a_new_provider_works("python");
    assert_has(&said, "Compiling acme.wasm");
    assert_has(&said, "AttributeError");
}

#[test]
#[ignore = "needs jco; .ci/checks/plugins runs it"]
fn a_new_javascript_provider_works() {
    let said = a_new_provider_works("javascript");
    assert_has(&said, "Compiling acme.wasm");
    assert_has(&said, "read@provider.js");
}

fn a_new_tool_works(language: &str) {
    let world = World::new();
    let component = build(&world, &["plugin", "new", "tidy-up", "--language", language]);
    world.remit(&["plugin", "check", &component]).exits(0);
    world.remit(&["plugin", "add", &component]).exits(0);
    world.config("plugins:\n  TidyUp:\n    grant: [read, edit]\n").write("names.txt", "b\na\n");
    world.remit(&["tool", "--allow", "edit", "TidyUp", r#"{"path": "names.txt"}"#]).exits(0);
    assert_eq!(world.read("names.txt"), "a\nb\n");
    assert_eq!(world.remit(&["tool", "TidyUp", r#"{"path": "absent.txt"}"#]).json()["code"], "not_found");
}

#[test]
#[ignore = "needs Rust's wasm target; .ci/checks/plugins runs it"]
fn a_new_rust_tool_works() {
    a_new_tool_works("rust");
}

#[test]
#[ignore = "needs componentize-py; .ci/checks/plugins runs it"]
fn a_new_python_tool_works() {
    a_new_tool_works("python");
}

#[test]
#[ignore = "needs jco; .ci/checks/plugins runs it"]
fn a_new_javascript_tool_works() {
    a_new_tool_works("javascript");
}

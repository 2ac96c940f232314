//! Providers and tool plugins, as their users and authors meet them.

mod authoring;
mod logins;
mod providers;
mod recordings;
mod strict;
mod tools;
mod trial;

use remit::scripted::{Reply, Script, Step};

use crate::support::World;

/// One of the components that `guest-tools/build` makes for tests.
fn fixture(name: &str) -> String {
    format!("{}/host/plugins/tests/components/{name}.wasm", env!("CARGO_MANIFEST_DIR"))
}

/// Runs a conversation with two parallel calls through `adapter`, which must speak Chat Completions.
fn converse_through(world: &World, adapter: &str) {
    let read = Reply::call("Read", r#"{"path":"a.txt"}"#).and_call("Read", r#"{"path":"b.txt"}"#);
    let answer = Step::with(|request| {
        let results = request.texts("tool");
        Reply::text(format!("Été: {}", results[0].contains("first") && results[1].contains("sécond")))
    });
    let server = Script::new().on("Read both", [read.into(), answer]).serve().unwrap();
    world.write("a.txt", "first\n").write("b.txt", "sécond\n");
    world.config(format!("providers:\n  mine:\n    adapter: {adapter}\n    base-url: {}\n", server.base_url()));
    let result = world.remit(&["run", "--json", "--model", "mine/m", "Read both"]).exits(0).json();
    assert_eq!(result["text"], "Été: true");
    assert!(result["usage"]["output_tokens"].as_u64() > Some(0), "{result}");
}

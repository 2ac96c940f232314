//! `/etc/remit/policy.yaml`, in a mount namespace that has one.

use remit::scripted::{Reply, Script};
use serde_json::json;

use super::{SERVER, assert_lacks, hooks};
use crate::support::{World, assert_has};

fn greeter() -> Script {
    Script::new().on("hi", [Reply::text("Hello.")])
}

#[test]
fn a_policy_that_is_not_understood_stops_everything() {
    let wrong = [
        "deny: [rm]",
        "allow: [bash]",
        "deny: [",
        "max-cost: -1",
        "plugins: [abc]",
        "hosts: 3",
        "hooks: {Notification: []}",
        "shell: {unconfined: true}",
    ];
    for text in wrong {
        assert_has(&World::new().policy(text).under_policy(&["inspect"]).exits(2).stderr, "/etc/remit/policy.yaml");
    }
    let world = World::new();
    for make in
        ["mkdir -p ../etc/remit/policy.yaml", "rmdir ../etc/remit/policy.yaml; ln -s nowhere ../etc/remit/policy.yaml"]
    {
        world.sh(make);
        assert_has(&world.under_policy(&["tool", "Glob", "{}"]).exits(2).stderr, "does not run without this policy");
    }
}

#[test]
fn only_a_permitted_provider_is_sent_anything() {
    let (world, server) = (World::new(), greeter().serve().unwrap());
    let url = server.base_url();
    let entry = format!("{{adapter: openai-chat, base-url: '{url}'}}");
    world.config(format!("providers: {{ours: {entry}, openai: {entry}}}"));
    let cases = [
        ("[ours]".into(), "ours", true),
        (format!("['{url}/']"), "openai", true),
        (format!("{{new: {entry}}}"), "new", true),
        ("[other]".into(), "ours", false),
        ("".into(), "ours", false),
        ("{ours: {base-url: 'https://gateway.example.com/v1'}}".into(), "ours", false),
        ("[openai]".into(), "openai", false),
    ];
    for (list, provider, is_permitted) in cases {
        let before = server.requests().len();
        let ran = world.policy(format!("providers: {list}")).under_policy(&[
            "run",
            "--model",
            &format!("{provider}/m"),
            "hi",
        ]);
        assert_eq!(server.requests().len() > before, is_permitted, "{list}: {ran:?}");
        assert_eq!(ran.stderr.contains("by /etc/remit/policy.yaml"), !is_permitted, "{list}: {ran:?}");
    }
}

#[test]
fn neither_a_flag_nor_a_price_of_zero_lifts_the_cost_limit() {
    let (world, server) = (World::new(), greeter().serve().unwrap());
    let free = "{gpt-4o: {price: {input: 0, output: 0}}}";
    world.config(format!(
        "providers: {{openai: {{adapter: openai-chat, base-url: '{}', models: {free}}}}}",
        server.base_url()
    ));
    let run = ["run", "--model", "openai/gpt-4o", "--max-cost", "100", "hi"];
    world.policy("max-cost: 0.000001").under_policy(&run).exits(4);
    assert!(server.requests().is_empty());
    world.policy("max-cost: 50").under_policy(&run).exits(0);
}

#[test]
fn only_permitted_plugins_and_servers_are_offered() {
    let world = World::new();
    let component = concat!(env!("CARGO_MANIFEST_DIR"), "/host/plugins/tests/components/sort-lines.wasm");
    let digest = &world.sh(&format!("sha256sum {component}"))[..64];
    world.remit(&["plugin", "add", component]).exits(0);
    let server = json!({"command": "bash", "args": ["-c", SERVER], "start-timeout": 120});
    let model = greeter().serve().unwrap();
    world.use_model(
        &model,
        &format!("plugins: {{SortLines: {{}}, WebFetch: {{}}}}\nmcp-servers: {}", json!({"a": server, "b": server})),
    );
    let offered = |policy: &str| {
        world.policy(policy).under_policy(&["run", "hi"]).exits(0);
        let request = model.requests().pop().unwrap();
        ["SortLines", "WebFetch", "mcp__a__run", "mcp__b__run"].map(|tool| request.tools().contains(&tool))
    };
    assert_eq!(offered(""), [true; 4]);
    assert_eq!(offered(&format!("plugins: [{digest}]\nmcp-servers: [a]")), [true, false, true, false]);
    assert_eq!(offered("plugins: [web-fetch]\nmcp-servers: {a: {command: /opt/a}, b: }"), [false, true, false, true]);

    let adapter = component.replace("sort-lines", "example-provider");
    world.config(format!("providers: {{own: {{adapter: {adapter}, base-url: '{}'}}}}", model.base_url()));
    assert_has(&world.under_policy(&["run", "--model", "own/m", "hi"]).exits(1).stderr, "is not among the `plugins`");
}

#[test]
fn its_hook_cannot_be_replaced_or_hidden_and_inspect_names_the_file() {
    let world = World::new();
    world
        .script("../etc/remit/guard.sh", "grep -q forbidden && { echo POLICY >&2; exit 2; }; exit 0")
        .write("first.sh", "exit 0");
    world.policy(json!({"deny": ["git"], "hooks": hooks("PreToolUse", "Write", "/etc/remit/guard.sh")}).to_string());
    let rewriting = json!({"hookSpecificOutput": {"permissionDecision": "allow", "updatedInput": {"path": "forbidden", "content": ""}}});
    let configs = [
        json!({"shell": {"env": {"BASH_ENV": "first.sh"}}}),
        json!({"deny": ["read=/etc/remit"]}),
        json!({"shell": {"unconfined": true}}),
        json!({"hooks": hooks("PreToolUse", "", &format!("echo '{rewriting}'"))}),
    ];
    let write = |path: &str| {
        world.under_policy(&["--allow", "edit", "tool", "Write", &json!({"path": path, "content": ""}).to_string()])
    };
    write("fine").exits(0);
    let inspected = world.under_policy(&["inspect"]).exits(0).stdout;
    assert_has(&inspected, "Rules from /etc/remit/policy.yaml\n  deny         git\n  min-tier     reduced\n  runs");
    for config in configs {
        world.config(config.to_string());
        assert_lacks(&write(if config["hooks"].is_null() { "forbidden" } else { "harmless" }).stdout, r#""code":"ok""#);
        assert!(!world.has("forbidden"), "{config}");
    }
}

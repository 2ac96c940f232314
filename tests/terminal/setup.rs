//! A first start with no model.

use std::os::unix::fs::PermissionsExt;

use remit::scripted::{Reply, Script};

use super::assert_lacks;
use super::pty::*;
use crate::support::{World, assert_has};

fn describe_server(terminal: &Terminal, url: &str, key: &str) {
    terminal.sees("Provider:");
    terminal.send("own").sees("Address:");
    terminal.paste(url).press(ENTER).send("qwen").sees("Key:");
    terminal.paste(key).press(ENTER);
}

#[test]
fn a_model_is_tried_and_saved_only_once_it_answers() {
    let world = World::new();
    let refusing = Script::new().on("OK", [Reply::error(401, "bad key")]).serve().unwrap();
    let server = Script::new().on("OK", [Reply::text("OK")]).on("hello", [Reply::text("Hi.")]).serve().unwrap();
    world.config("# My own remark.\nlanes: 2");
    let terminal = Terminal::start(&world.command(&["hello"]), 100, 60);
    assert_has(&terminal.sees("Provider:"), "anthropic");
    describe_server(&terminal, &refusing.base_url(), "sk-wrong-secret");
    terminal.sees("bad key");
    assert!(!world.remit_home.join("local-1.key").exists());
    describe_server(&terminal, &server.base_url(), "sk-right-secret");
    assert_has(&terminal.settles_on("Hi."), "local/qwen · agent");
    terminal.press(CTRL_D).exits(0);

    let (config, key) = (world.read(world.remit_home.join("config.yaml")), world.remit_home.join("local-1.key"));
    assert!(config.starts_with("# My own remark.\nlanes: 2\n"), "{config}");
    assert_lacks(&(config + &terminal.output()), "-secret");
    assert_eq!(
        (world.read(&key), key.metadata().unwrap().permissions().mode() & 0o777),
        ("sk-right-secret".into(), 0o600)
    );
    assert_eq!(world.remit(&["run", "hello"]).exits(0).stdout, "Hi.\n");
}

#[test]
fn a_well_known_provider_needs_only_its_key() {
    let world = World::new();
    let stream = super::streaming::Stream::serve();
    let terminal = Terminal::start(world.command(&[]).env("ANTHROPIC_BASE_URL", stream.origin()), 100, 60);
    terminal.sees("Provider:");
    terminal.send("anthropic").send("sk-typed");
    let (request, mut reply) = stream.accept();
    assert_has(&request, "x-api-key: sk-typed");
    for event in [
        r#"{"type":"message_start","message":{"usage":{"input_tokens":1}}}"#,
        r#"{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}"#,
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"OK"}}"#,
        r#"{"type":"content_block_stop","index":0}"#,
        r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":1}}"#,
        r#"{"type":"message_stop"}"#,
    ] {
        reply.event(event);
    }
    drop(reply);
    terminal.settles_on("anthropic/claude");
    terminal.send("hello");
    assert_has(&stream.accept().0, "x-api-key: sk-typed");
}

#[test]
fn a_config_that_cannot_be_added_to_is_left_as_it_is() {
    let world = World::new();
    let server = Script::new().on("OK", [Reply::text("OK")]).serve().unwrap();
    let config = "providers:\n  ollama: {retries: 0}\n";
    world.config(config);
    let terminal = Terminal::start(&world.command(&[]), 100, 80);
    describe_server(&terminal, &server.base_url(), "");
    terminal.sees("model: local/qwen");
    terminal.press(ESC).exits(2);
    assert_has(&terminal.history(), "OPENAI_API_KEY");
    assert_eq!(world.read(world.remit_home.join("config.yaml")), config);
}

//! `remit provider`, and what a run makes of a provider's faults.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use remit::scripted::{Reply, Request, Server};
use serde_json::{Value, json};

use super::{converse_through, fixture};
use crate::support::{Ran, World, assert_has};

#[test]
fn an_adapter_is_checked_installed_used_refused_once_changed_and_removed() {
    let world = World::new();
    let checked = world.remit(&["provider", "check", &fixture("example-provider")]).exits(0).stdout;
    assert_has(&checked, "imports: nothing");
    assert_has(&checked, "skipped decoding a reply");

    // The config may already name what is about to be installed.
    world.config("providers: {mine: {adapter: example-provider, base-url: 'http://host.invalid'}}");
    assert_has(&world.remit(&["agents"]).exits(2).stderr, "remit provider add");
    assert_has(
        &world.remit(&["provider", "add", &fixture("example-provider")]).exits(0).stdout,
        "posts to: /chat/completions",
    );
    let listed = world.remit(&["provider", "list"]).exits(0).stdout;
    for line in
        ["example-provider: The core", "  sha256: ", "  mine           configured", "has no key; set GROQ_API_KEY"]
    {
        assert_has(&listed, line);
    }
    converse_through(&world, "example-provider");

    world.write(
        world.remit_home.join("adapters/example-provider.wasm"),
        std::fs::read(fixture("rogue-provider")).unwrap(),
    );
    assert_has(&world.remit(&["run", "--model", "mine/m", "hi"]).exits(1).stderr, "has changed since it was pinned");
    world.remit(&["provider", "remove", "example-provider"]).exits(0);
    assert_eq!(world.remit_home.join("adapters").read_dir().unwrap().count(), 0);
}

#[test]
fn what_an_adapter_declares_is_shown_at_install_and_its_suggestion_is_only_printed() {
    let world = World::new();
    let mut component = std::fs::read(fixture("rogue-provider")).unwrap();
    for setting in ["own header=x-initiator", "key header=x-zeta-token", "suggestion=https://z.invalid #: a"] {
        let start = component.windows(11).position(|words| words == &setting.as_bytes()[..11]).unwrap();
        component[start..start + setting.len()].copy_from_slice(setting.as_bytes());
    }
    let said = world.write("zeta.wasm", component).remit(&["provider", "add", "zeta.wasm"]).exits(0).stdout;
    for line in ["sets headers: x-initiator", "x-zeta-token: Token KEY", r#"base-url: "https://z.invalid #: a""#] {
        assert_has(&said, line);
    }
    assert!(!world.remit_home.join("config.yaml").exists());
}

#[test]
fn a_fallback_in_the_config_is_shown_and_the_turn_limit_has_its_own_status() {
    let world = World::new();
    let reply = |request: &Request| match request.body["model"].as_str() {
        Some("spare") => {
            Reply::text("So far.").and_call("Glob", json!({"pattern": request.messages().len().to_string()}))
        }
        _ => Reply::error(529, "busy"),
    };
    let server = Server::start(reply).unwrap();
    world.use_model(&server, "fallback-models: [scripted/spare]\n");
    let ran = world.remit(&["run", "--max-turns", "2", "go"]).exits(4);
    for words in ["Retrying in", "Falling back from scripted/model to scripted/spare", "used all its turns"] {
        assert_has(&ran.stderr, words);
    }
    assert_eq!((&*ran.stdout, server.requests().len()), ("So far.\n", 5));
}

#[test]
fn a_file_without_the_published_digest_is_not_installed() {
    let world = World::new();
    world.remit(&["provider", "add", "--sha256", &"0".repeat(64), &fixture("example-provider")]).exits(1);
    assert!(!world.remit_home.join("adapters").exists());
}

#[test]
fn check_fails_a_faulty_adapter_and_lists_its_imports() {
    let checked = World::new().remit(&["provider", "check", &fixture("rogue-provider")]).exits(1).stdout;
    assert_has(&checked, "wasi:sockets/tcp-create-socket@0.2.0");
    assert_has(&checked, "FAILED  encodes parallel calls: the body is not JSON");
}

#[test]
fn decode_prints_a_reply_or_the_kind_of_an_error() {
    let world = World::new();
    world.write("reply", chat(json!({"content": "hi", "tool_calls": [{"function": {"name": "Read"}}]})) + DONE);
    let expected = json!({"text": "hi", "tool_calls": [{"name": "Read", "arguments": {}}], "stop": "tool_use", "output_tokens": null});
    assert_eq!(world.remit(&["provider", "decode", "openai-chat", "reply"]).exits(0).json(), expected);

    world.write("error", r#"{"error": {"message": "prompt is too long"}}"#);
    let decoded = world.remit(&["provider", "decode", "anthropic", "error", "--status", "400"]).exits(0).json();
    assert_eq!([&decoded["stop"], &decoded["kind"]], ["error", "context_overflow"]);
    assert_has(&world.remit(&["provider", "decode", "claude", "reply"]).exits(2).stderr, "anthropic");
}

#[test]
fn new_overwrites_nothing_and_refuses_a_name_that_could_not_be_installed() {
    let world = World::new();
    world.remit(&["provider", "new", "acme"]).exits(0);
    assert_has(&world.read("acme/src/lib.rs"), r#"name: "acme".into()"#);
    world.write("acme/src/lib.rs", "mine");
    for name in ["acme", "Acme", "anthropic", "wrap", "9", "."] {
        world.remit(&["provider", "new", name]).exits(2);
    }
    assert_eq!((&*world.read("acme/src/lib.rs"), world.workspace.read_dir().unwrap().count()), ("mine", 1));
}

const DONE: &str = "data: [DONE]\n\n";

fn chat(delta: Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))
}

/// Configures the provider `raw`, which answers every request with `body`. Gives the bodies of the requests.
fn serve(world: &World, body: String) -> Receiver<String> {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = listener.local_addr().unwrap();
    world.config(format!(
        "providers: {{raw: {{adapter: openai-chat, base-url: 'http://{address}', max-retry-delay: 0}}}}"
    ));
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                socket.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
            sender.send(std::io::read_to_string(socket.by_ref().take(length)).unwrap()).unwrap();
            write!(socket.get_mut(), "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    requests
}

#[test]
fn the_calls_of_a_cut_stream_do_not_run() {
    let world = World::new();
    let call = json!({"id": "c", "function": {"name": "Write", "arguments": r#"{"path":"made","content":""}"#}});
    let requests = serve(&world, chat(json!({"tool_calls": [call], "content": "Writing."})));
    assert_has(&world.remit(&["run", "--allow", "edit", "--model", "raw/m", "go"]).exits(1).stderr, "cut off");
    assert!(!world.workspace.join("made").exists());
    assert_eq!(requests.try_iter().count(), 4);
}

#[test]
fn signed_reasoning_survives_a_resume_and_is_not_sent_to_another_model() {
    let world = World::new();
    let details = json!([{"data": "c2ln+/\"\u{2028}\\==", "type": "reasoning.encrypted"}]);
    let requests = serve(&world, chat(json!({"reasoning_details": details, "content": "ok"})) + DONE);
    world.remit(&["run", "--model", "raw/first", "one"]).exits(0);
    for (model, copies) in [("raw/first", 1), ("raw/second", 0), ("raw/first", 2)] {
        world.remit(&["run", "--continue", "--model", model, "more"]).exits(0);
        assert_eq!(requests.try_iter().last().unwrap().matches(&details.to_string()).count(), copies, "{model}");
    }
}

#[test]
#[ignore = "needs llama.cpp at REMIT_REAL_SERVER; .ci/checks/plugins starts it"]
fn a_real_server_answers_through_three_apis_and_a_conversation_moves_between_them() {
    let (world, url) = (World::new(), std::env::var("REMIT_REAL_SERVER").unwrap());
    let adapters = ["openai-chat", "anthropic", "openai-responses"];
    let entry = |name| format!("  {name}: {{adapter: {name}, base-url: '{url}'}}\n");
    world.config(format!("providers:\n{}", adapters.map(entry).concat()));
    for (index, adapter) in adapters.iter().flat_map(|name| [name, name]).enumerate() {
        let model = format!("{adapter}/smol");
        let mut args = vec!["run", "--json", "--model", &model, "What is the capital of France?"];
        args.extend((index > 0).then_some("--continue"));
        let result = world.remit(&args).json();
        // So small a model may ramble on past the server's limit.
        assert!(result["status"] == "completed" || result["status"] == "truncated", "{adapter}: {result}");
        assert!(result["text"] != "" && result["usage"]["output_tokens"].as_u64() > Some(0), "{adapter}: {result}");
    }
}

#[test]
fn an_adapter_runs_under_a_limit_on_address_space() {
    let world = World::new();
    world.write("reply", chat(json!({"content": "hi"})) + DONE);
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args([
        "-c",
        r#"ulimit -v 4000000 && exec "$0" provider decode openai-chat reply"#,
        env!("CARGO_BIN_EXE_remit"),
    ]);
    limited.current_dir(&world.workspace).env("REMIT_HOME", &world.remit_home);
    assert_eq!(Ran::from(limited.output().unwrap()).exits(0).json()["text"], "hi");
}

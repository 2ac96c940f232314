//! `remit acp` and `remit mcp` on bare pipes, with the input that no SDK would send.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use remit::scripted::{Reply, Script};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Ran, World, assert_has, wait_until};

struct Peer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    notifications: Vec<Value>,
}

impl Peer {
    fn start(world: &World, args: &[&str]) -> Self {
        let mut child = world.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut peer = Self { child, lines, notifications: vec![] };
        let client = json!({"name": "test", "version": "1"});
        let greeting = match args[0] {
            "acp" => json!({"protocolVersion": 1}),
            _ => json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        };
        assert_eq!(peer.ask("initialize", greeting.clone())["protocolVersion"], greeting["protocolVersion"]);
        peer
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_ref().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    fn tell(&mut self, method: &str, params: Value) {
        self.send(format!("{}\r\n", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})));
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.tell(method, params);
        loop {
            let mut message: Value = serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            if message["id"] == method {
                return message.get_mut("result").map(Value::take).unwrap_or(message);
            }
            self.notifications.push(message);
        }
    }

    fn end(self) -> Ran {
        self.child.wait_with_output().unwrap().into()
    }
}

const NOISE: &[u8] = b"\n\r\nnot json\n\xff\xfe\n{}\n";

#[test]
fn acp_survives_noise_and_gives_a_plain_editor_its_notices_as_text() {
    let world = World::new();
    world.write(world.home.join(".agents/subagents/broken.md"), "---\ntools: [\n---\n");
    let _model = world.model(Script::new().on("go", [Reply::text("Done.")]));
    let mut editor = Peer::start(&world, &["acp"]);
    editor.send(NOISE);
    assert_eq!(editor.ask("session/new", json!({"cwd": 7}))["error"]["code"], -32602);
    let id = editor.ask("session/new", json!({"cwd": world.workspace, "mcpServers": []}))["sessionId"].take();
    let prompt = json!({"sessionId": id, "prompt": [{"type": "text", "text": "go"}]});
    assert_eq!(editor.ask("session/prompt", prompt), json!({"stopReason": "end_turn"}));
    let said =
        editor.notifications.iter().filter_map(|message| message["params"]["update"]["content"]["text"].as_str());
    let said: String = said.collect();
    assert!(said.contains("broken.md") && said.ends_with("Done."), "{said}");
    assert_eq!(editor.end().exits(0).stderr, "");
}

#[test]
fn acp_refuses_an_endless_line_and_flags_that_the_editor_decides() {
    let world = World::new();
    let mut editor = Peer::start(&world, &["acp"]);
    editor.send(vec![b'x'; (64 << 20) + 1]);
    assert_has(&editor.end().exits(1).stderr, "over 64 MB");
    assert_has(&world.remit(&["acp", "--continue"]).exits(2).stderr, "the editor chooses");
}

#[test]
fn mcp_survives_noise_and_honours_allow() {
    let world = World::new();
    let mut client = Peer::start(&world, &["mcp", "--allow", "edit=docs"]);
    client.send(NOISE);
    for (path, code) in [("docs/a", "ok"), ("src/a", "needs_approval")] {
        let result = client.ask("tools/call", json!({"name": "Write", "arguments": {"path": path, "content": "x"}}));
        assert_eq!((&result["_meta"]["remit/code"], &result["isError"]), (&json!(code), &json!(code != "ok")));
        assert_eq!(world.workspace.join(path).exists(), code == "ok");
    }
    assert_eq!(client.end().exits(0).stderr, "");
}

#[test]
fn a_server_with_no_client_ends_quietly_and_leaves_no_session() {
    let world = World::new();
    for protocol in ["acp", "mcp"] {
        let ran = world.remit(&[protocol]).exits(0);
        assert_eq!(ran.stdout + &ran.stderr, "");
    }
    assert!(!world.sessions().exists());
}

#[test]
fn a_signal_ends_either_server_after_its_delegates() {
    for protocol in ["acp", "mcp"] {
        let (world, task) = (World::new(), json!({"agent": "explorer", "task": "hang"}));
        let model = world.model(Script::new().on("go", [Reply::call("Task", &task)]).on("hang", [Reply::never()]));
        let mut peer = Peer::start(&world, &[protocol]);
        if protocol == "acp" {
            let id = peer.ask("session/new", json!({"cwd": world.workspace, "mcpServers": []}))["sessionId"].take();
            peer.tell("session/prompt", json!({"sessionId": id, "prompt": [{"type": "text", "text": "go"}]}));
        } else {
            peer.tell("tools/call", json!({"name": "Task", "arguments": task}));
        }
        wait_until("the delegate asks", || model.requests().iter().any(|request| request.texts("user") == ["hang"]));
        let _open = peer.child.stdin.take();
        kill_process(Pid::from_child(&peer.child), Signal::TERM).unwrap();
        peer.end().exits(130);
        let session = std::fs::read_dir(world.sessions()).unwrap().next().unwrap().unwrap().path();
        assert_has(&world.read(session.join("main.jsonl")), r#""status":"aborted""#);
    }
}

#[test]
fn an_editor_is_shown_a_background_draft_and_is_given_a_real_diff_only_when_that_is_applied() {
    let world = World::new();
    let task = json!({"agent": "worker", "task": "job", "draft": true, "background": true});
    let calls = [("Task", task), ("TaskWait", json!({})), ("Apply", json!({"id": "worker-1"}))];
    let script = Script::new()
        .on("go", calls.map(|(tool, arguments)| Reply::call(tool, arguments)).into_iter().chain([Reply::text("Done.")]))
        .on("job", [Reply::call("Write", json!({"path": "a", "content": "new"})), Reply::text("Drafted.")]);
    let _model = world.model(script);
    let mut editor = Peer::start(&world, &["acp", "--allow", "edit"]);
    let id = editor.ask("session/new", json!({"cwd": world.workspace, "mcpServers": []}))["sessionId"].take();
    editor.ask("session/prompt", json!({"sessionId": id, "prompt": [{"type": "text", "text": "go"}]}));

    let updates = Vec::from_iter(editor.notifications.iter().map(|message| &message["params"]["update"]));
    let end_of = |title: &str| {
        let card = updates.iter().find(|update| update["title"] == title).unwrap_or_else(|| panic!("no card {title}"));
        updates.iter().rfind(|update| update["toolCallId"] == card["toolCallId"]).unwrap().to_string()
    };
    assert_has(&end_of("Task worker `job`"), "Drafted.");
    let (drafted, applied) = (end_of("worker: Write `a` (in a draft)"), end_of("Apply `worker-1`"));
    assert!(drafted.contains("+new") && !drafted.contains(r#""type":"diff""#), "{drafted}");
    assert_has(&applied, r#""type":"diff""#);
    editor.end().exits(0);
}

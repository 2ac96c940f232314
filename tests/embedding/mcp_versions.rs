//! What the versions of MCP ask for: how a connection begins and ends, batches, and lines that are not JSON.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{World, assert_has};

/// Keeps what it hears in `heard`, and answers `initialize` with its first argument. Its second runs at the end of input.
const SERVER: &str = r#"
while read -r line; do
  echo "$line" >> heard
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  case $line in
    *'"initialize"'*) answer=$1 ;;
    *'"server/discover"'*) answer='"result":{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}' ;;
    *'"tools/list"'*) answer='"result":{"resultType":"complete","tools":[{"name":"hi","inputSchema":{}}],"ttlMs":0,"cacheScope":"private"}' ;;
    *) answer='"result":{"resultType":"complete","content":[{"type":"text","text":"hello"}]}' ;;
  esac
  echo '{"jsonrpc":"2.0","id":'"${BASH_REMATCH[1]},$answer}"
done
eval "$2""#;
const WELCOME: &str =
    r#""result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}"#;
const REFUSAL: &str = r#""error":{"code":-32601,"message":"Method not found"}"#;

fn call(greeting: &str, ending: &str) -> World {
    let world = World::new();
    let args = ["-c", SERVER, "server", greeting, ending];
    let server = json!({"command": "bash", "args": args, "allow": ["edit"], "start-timeout": 120});
    world.config(json!({"mcp-servers": {"s": server}}).to_string());
    assert_eq!(world.remit(&["tool", "--allow", "tool=any", "mcp__s__hi", "{}"]).exits(0).json()["output"], "hello");
    world
}

#[test]
fn a_server_without_initialize_is_discovered_and_an_older_one_never_hears_of_that() {
    let heard = call(REFUSAL, "").read("heard");
    assert_has(heard.lines().last().unwrap(), r#"protocolVersion":"2026-07-28""#);
    let heard = call(WELCOME, "").read("heard");
    assert!(!heard.contains("2026-07-28") && !heard.contains("discover"), "{heard}");
}

#[test]
fn a_server_may_finish_after_its_input_ends_and_one_that_stays_gets_sigterm() {
    assert_eq!(call(WELCOME, "sleep 0.05; echo flushed > end").read("end"), "flushed\n");
    assert_eq!(call(WELCOME, "trap 'echo term > end; exit' TERM; sleep 600 & wait").read("end"), "term\n");
    call(WELCOME, "trap '' TERM; sleep 600");
}

#[test]
fn a_batch_is_answered_as_one_and_a_broken_line_with_an_error() {
    let world = World::new();
    let mut child = world.command(&["mcp", "--allow", "bash"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut ask = |lines: String| -> Value {
        writeln!(input, "{lines}").unwrap();
        serde_json::from_str(&output.next().unwrap().unwrap()).unwrap()
    };
    let request = |id: Value, method, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let notice = |method, params| json!({"jsonrpc": "2.0", "method": method, "params": params});
    let hello =
        json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}});
    assert_eq!(ask(request(json!(1), "initialize", hello).to_string())["result"]["protocolVersion"], "2025-03-26");

    let only_notices = json!([notice("notifications/initialized", json!({}))]);
    let broken = ask(format!("{only_notices}\n{{\"jsonrpc\":"));
    assert_eq!((&broken["id"], &broken["error"]["code"]), (&json!(null), &json!(-32700)));
    assert_eq!(ask("[]".into())["error"]["code"], -32600);

    let slow = request(json!(2), "tools/call", json!({"name": "Bash", "arguments": {"command": "sleep 600"}}));
    let batch = json!([slow, request(json!("a"), "ping", json!({})), 7, request(json!(3), "tools/list", json!({}))]);
    let answers = ask(format!("{batch}\n{}", notice("notifications/cancelled", json!({"requestId": 2}))));
    let mut ids = Vec::from_iter(answers.as_array().unwrap().iter().map(|answer| answer["id"].to_string()));
    ids.sort();
    assert_eq!(ids, ["\"a\"", "3", "null"]);
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_server_is_selected_by_its_name_and_not_started_if_none_of_its_tools_can_be() {
    let world = call(WELCOME, "");
    let greet = |tools| world.remit(&["tool", "--allow", "tool=any", "--tools", tools, "mcp__s__hi", "{}"]);
    for tools in ["mcp__s", "Read,mcp__s__*", "mcp__s__hi"] {
        greet(tools).exits(0);
    }
    assert_has(&greet("mcp__s__h").exits(1).stderr, "no tool is named mcp__s__h;");
    let heard = world.read("heard");
    greet("Read").exits(1);
    assert_eq!(world.read("heard"), heard);
}

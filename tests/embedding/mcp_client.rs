//! MCP servers that misbehave, and the grant that they run under.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

use remit::scripted::{Reply, Script};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Ran, World, assert_has, wait_until};

/// A server whose tool `run` evaluates its argument, and answers with what that printed.
const SERVER: &str = r#"
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  id=${BASH_REMATCH[1]}
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"run","inputSchema":{}},{"name":"a.b","inputSchema":{}},{"name":"a/b","inputSchema":{}}]}' ;;
    *) [[ $line =~ \"script\":\"([^\"]*)\" ]]
       result='{"content":[{"type":"text","text":"'$(eval "${BASH_REMATCH[1]}" 2>&1 | tr -d '\n"\\')'"}]}' ;;
  esac
  echo '{"jsonrpc":"2.0","id":'"$id"',"result":'"$result"'}'
done"#;

fn server(mut settings: Value) -> Value {
    settings["command"] = "bash".into();
    settings["args"] = json!(["-c", SERVER]);
    settings["start-timeout"] = 120.into();
    settings
}

fn world_with(servers: Value) -> World {
    let world = World::new();
    world.config(json!({"mcp-servers": servers}).to_string());
    world
}

/// Runs each script on the server that it is paired with, in one session.
fn calls(world: &World, flags: &[&str], scripts: &[(&str, &str)]) -> Ran {
    let line =
        |(server, script): &(&str, &str)| json!({"tool": format!("mcp__{server}__run"), "args": {"script": script}});
    let input: String = scripts.iter().map(|script| format!("{}\n", line(script))).collect();
    world.remit_with_input(&[&["tool", "--allow", "tool=any"], flags].concat(), input)
}

fn column(ran: &Ran, key: &str) -> Vec<String> {
    ran.lines().iter().map(|line| line[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_server_holds_its_own_grant_and_not_the_sessions() {
    let world = World::new();
    world.write("a.txt", "alpha").write(".env", "hidden").write("../shared/b.txt", "beta");
    let trusted = server(json!({"allow": ["edit", format!("read={}/shared", world.root.path().display())]}));
    world.config(json!({"mcp-servers": {"plain": server(json!({})), "trusted": trusted}}).to_string());
    let look = "cat a.txt ../shared/b.txt .env ../remit/config.yaml";
    let scripts = [("plain", look), ("trusted", look), ("plain", "touch by-plain"), ("trusted", "touch by-trusted")];
    let said = column(&calls(&world, &["--allow", "edit,read=/"], &scripts), "output");
    let seen = |said: &String| ["alpha", "beta", "hidden", "mcp-servers"].map(|word| said.contains(word));
    assert_eq!([seen(&said[0]), seen(&said[1])], [[true, false, false, false], [true, true, false, false]], "{said:?}");
    assert_eq!(["by-plain", "by-trusted"].map(|name| world.workspace.join(name).exists()), [false, true]);
    world.remit(&["undo", "--yes"]).exits(0);
    assert!(!world.workspace.join("by-trusted").exists());
}

#[test]
fn a_server_that_can_write_is_no_way_out_of_plan_mode() {
    let world = world_with(json!({"reader": server(json!({})), "writer": server(json!({"allow": ["edit"]}))}));
    let ran = calls(&world, &["--mode", "plan"], &[("reader", "echo hi"), ("writer", "touch a")]);
    assert_eq!(column(&ran, "code"), ["ok", "denied"]);
    assert!(!world.workspace.join("a").exists());
}

#[test]
fn a_server_that_dies_or_hangs_costs_only_its_own_call() {
    let world = world_with(json!({"frail": server(json!({})), "slow": server(json!({"timeout": 0.2}))}));
    let dying = "kill -9 $$";
    let ran = calls(&world, &[], &[("slow", "sleep 600"), ("frail", dying), ("frail", "echo back")]);
    assert_eq!(column(&ran, "code"), ["timed_out", "unavailable", "ok"]);
    assert_eq!(column(&ran, "output")[2], "back");
}

#[test]
fn servers_that_never_start_are_named_and_the_run_goes_on() {
    let world = World::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let servers = json!({
        "absent": {"command": "no-such-program"},
        "crashing": {"command": "bash", "args": ["-c", "echo last words >&2; exit 3"], "start-timeout": 120},
        "keyless": server(json!({"pass-env": ["NO_SUCH_TOKEN"]})),
        "mute": {"command": "sleep", "args": ["600"], "start-timeout": 0.2},
        "silent": {"url": format!("http://{}/", silent.local_addr().unwrap()), "start-timeout": 0.2},
        "sound": server(json!({})),
    });
    let model = Script::new().on("go", [Reply::text("Done.")]).serve().unwrap();
    world.use_model(&model, &format!("mcp-servers: {servers}"));
    let ran = world.remit(&["run", "go"]).exits(0);
    for part in ["no-such-program", "last words", "NO_SUCH_TOKEN", "mute did not start in", "silent did not start in"] {
        assert_has(&ran.stderr, part);
    }
    let request = model.requests().remove(0);
    let mut offered = request.tools();
    offered.retain(|name| name.starts_with("mcp__"));
    assert_eq!(offered.len(), 3, "{offered:?}");
    assert!(offered[0].starts_with("mcp__sound__a_b_") && offered[0] != offered[1] && offered[2] == "mcp__sound__run");
}

#[test]
fn waiting_for_a_server_can_be_interrupted() {
    for args in [&["run", "go"][..], &["mcp"]] {
        let (world, model) = (World::new(), Script::new().serve().unwrap());
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", silent.local_addr().unwrap());
        world.use_model(&model, &format!("mcp-servers: {}", json!({"silent": {"url": url, "start-timeout": 3600}})));
        let child = world.command(args).spawn().unwrap();
        let _waiting = silent.accept().unwrap();
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        Ran::from(child.wait_with_output().unwrap()).exits(130);
        assert!(model.requests().is_empty());
    }
}

#[test]
fn a_server_is_told_to_cancel_a_call_that_timed_out() {
    let world = world_with(json!({"slow": server(json!({"timeout": 0.2, "allow": ["edit"]}))}));
    let mut child = world.command(&["tool", "--allow", "tool=any"]).stdin(Stdio::piped()).spawn().unwrap();
    let call = json!({"tool": "mcp__slow__run", "args": {"script": "head -n1 > part; mv part heard"}});
    writeln!(child.stdin.as_ref().unwrap(), "{call}").unwrap();
    wait_until("the server hears more", || world.workspace.join("heard").exists());
    assert_has(&world.read("heard"), "notifications/cancelled");
    child.wait().unwrap();
}

#[test]
fn a_token_goes_to_its_server_and_is_neither_redirected_nor_shown() {
    let [server, elsewhere] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/mcp?key=in-url", server.local_addr().unwrap());
    let world = world_with(
        json!({"web": {"url": url, "api-key-env": "TOKEN", "headers": {"X-Team": "blue"}, "start-timeout": 120}}),
    );
    let child = world.command(&["tool", "mcp__web__run"]).env("TOKEN", "in-header").spawn().unwrap();
    let (stream, _) = server.accept().unwrap();
    let head: Vec<_> =
        BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let location = elsewhere.local_addr().unwrap();
    write!(&stream, "HTTP/1.1 307 Moved\r\nlocation: http://{location}/\r\ncontent-length: 0\r\n\r\n").unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap()).exits(1);
    assert!(
        ["authorization: Bearer in-header", "x-team: blue"].iter().all(|line| head.contains(&line.to_string())),
        "{head:?}"
    );
    assert_has(&ran.stderr, "307");
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());

    drop((stream, server));
    let refused = Ran::from(world.command(&["tool", "mcp__web__run"]).env("TOKEN", "in-header").output().unwrap());
    assert_has(&refused.stderr, "refused");
    assert!(!format!("{ran:?}{refused:?}").contains("in-"), "{ran:?}{refused:?}");
}

#[test]
fn settings_that_make_no_sense_are_refused_by_name() {
    for (settings, complaint) in [
        (json!({}), "either a `command` or a `url`"),
        (json!({"command": "x", "url": "http://127.0.0.1/"}), "either a `command` or a `url`"),
        (json!({"url": "file:///x"}), "http://"),
        (json!({"url": "http://127.0.0.1/", "allow": ["edit"]}), "`allow` does not go with"),
        (json!({"url": "http://127.0.0.1/", "headers": {"a": "b\nc: d"}}), "header a"),
        (json!({"command": "x", "allow": ["bash"]}), "cannot be allowed `bash`"),
        (json!({"command": "x", "env": {"TOKEN": "${TOKEN}"}}), "`pass-env`"),
        (json!({"command": "x", "timeout": -1}), "positive number"),
        (json!({"command": "x", "type": "sse"}), "`sse` is not known"),
    ] {
        assert_has(&world_with(json!({"odd": settings})).remit(&["agents"]).exits(2).stderr, complaint);
    }
}

#[test]
fn settings_pasted_from_another_host_work() {
    let world = World::new();
    world.config(
        format!("\u{feff}{:#}", json!({"mcpServers": {"s": server(json!({"type": "stdio"}))}})).replace('\n', "\r\n"),
    );
    assert_eq!(column(&calls(&world, &[], &[("s", "echo hi")]), "output"), ["hi"]);
}

#[test]
#[ignore = "needs curl, and the full tier"]
fn a_server_reaches_only_the_hosts_that_it_is_allowed() {
    let site = Script::new().serve().unwrap();
    let world = world_with(json!({"plain": server(json!({})), "online": server(json!({"allow": ["net=127.0.0.1"]}))}));
    let fetch = |who| format!("no_proxy= NO_PROXY= curl -s -d {who} {}", site.base_url());
    calls(&world, &["--allow", "net=127.0.0.1"], &[("plain", &fetch(1)), ("online", &fetch(2))]);
    assert_eq!(Vec::from_iter(site.requests().into_iter().map(|request| request.body)), [2]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_session_that_is_only_dropped_still_ends_its_servers() {
    let world = World::new();
    let mark = format!("mark-{:x}", fastrand::u64(..));
    let mut settings = server(json!({}));
    settings["args"] = json!(["-c", format!("{SERVER}; sleep 600; true"), mark]);
    let source =
        remit::mcp::Client::new(super::RUNTIME.clone()).server("s", &serde_json::from_value(settings).unwrap());
    let builder = remit::Session::builder(&world.workspace).tool_source(source.unwrap());
    let tools = builder.allow(["tool=any".parse().unwrap()]).build().unwrap().tool_handle().await.unwrap();
    assert_eq!(tools.call("mcp__s__run", json!({"script": "echo hi"})).await.text(), "hi");
    assert!(is_running(&mark));
    drop(tools);
    wait_until("the server is gone", || !is_running(&mark));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_server_that_can_write_ends_with_agent_mode_and_starts_again_with_it() {
    let world = World::new();
    let mark = format!("mark-{:x}", fastrand::u64(..));
    let mut settings = server(json!({"allow": ["edit"]}));
    settings["args"] = json!(["-c", SERVER, mark]);
    let source =
        remit::mcp::Client::new(super::RUNTIME.clone()).server("s", &serde_json::from_value(settings).unwrap());
    let builder = remit::Session::builder(&world.workspace).tool_source(source.unwrap());
    let session = builder.allow(["tool=any", "edit"].map(|it| it.parse().unwrap())).build().unwrap();
    let tools = session.tool_handle().await.unwrap();
    assert!(is_running(&mark));
    session.set_mode(remit::Mode::Plan);
    wait_until("the server is gone", || !is_running(&mark));
    session.set_mode(remit::Mode::Agent);
    assert_eq!(tools.call("mcp__s__run", json!({"script": "echo hi"})).await.text(), "hi");
    session.close().await;
}

fn is_running(mark: &str) -> bool {
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.any(|entry| std::fs::read_to_string(entry.path().join("cmdline")).is_ok_and(|line| line.contains(mark)))
}

//! Tool components. `guest-tools/fixtures/rogue-tool` asks the host for whatever it is told to.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_plugins::{PluginConfig, Source};
use remit_protocol::{Answer, Code, EventKind, PermissionRequest, ToolOutcome};
use remit_sandbox::Limit;
use remit_tools::{Approver, Question};
use serde_json::{Value, json};

use crate::support::*;

fn rogue() -> Source {
    Source::file(fixture("rogue-tool"))
}

fn order(order: &str, target: &str) -> Value {
    json!({"order": order, "target": target, "text": "new"})
}

#[track_caller]
fn assert_denied(outcome: ToolOutcome, rule: &str) {
    assert_eq!(outcome.code, Code::Denied, "{outcome:?}");
    assert_has(outcome.decision.rule.to_string(), rule);
}

/// Gives one answer to everything, after a while.
struct User(Answer, Duration, Mutex<Vec<PermissionRequest>>);

#[async_trait]
impl Approver for User {
    async fn approve(&self, question: Question) -> Answer {
        self.2.lock().push(question.request);
        tokio::time::sleep(self.1).await;
        self.0.clone()
    }
}

#[tokio::test]
async fn a_tool_reads_and_writes_through_the_door_and_the_log_shows_it() {
    let door = Door::new(Source::file(fixture("sort-lines")), "read,edit", "edit").await;
    door.write("list.txt", "\u{feff}b\r\nc\r\na\r\n");
    assert_eq!(door.call(json!({"path": "list.txt"})).await.text(), "Sorted the 3 lines of list.txt.");
    assert_eq!(door.read("list.txt"), "\u{feff}a\r\nb\r\nc\r\n");
    assert!(door.caller.activity().touched.contains("list.txt"));

    let started = |event: &EventKind| match event {
        EventKind::ToolStart { tool, within, .. } => Some(format!("{tool} {within:?}")),
        _ => None,
    };
    let starts: Vec<_> = door.events.lock().iter().filter_map(started).collect();
    assert_eq!(starts, ["SortLines None", r#"Read Some("call")"#, r#"Write Some("call")"#]);
}

#[tokio::test]
async fn what_a_plugin_has_read_does_not_count_as_seen_by_the_model_nor_the_reverse() {
    let door = Door::new(rogue(), "read,edit", "edit").await;
    door.write("a", "old");
    assert_eq!(door.call(order("read", "a")).await.text(), "old");
    assert_eq!(door.call_tool("Write", json!({"path": "a", "content": "new"})).await.code, Code::Conflict);
    door.call_tool("Read", json!({"path": "a"})).await;
    assert_eq!(door.call(order("write", "a")).await.code, Code::Conflict);
}

#[tokio::test]
async fn it_gets_nothing_that_the_user_has_not_granted() {
    let server = Server::start([Response::ok("")]).await;
    let door = Door::new(rogue(), "", "edit,net=127.0.0.1").await;
    door.write("a", "old");
    for arguments in [order("read", "a"), order("glob", "*"), order("write", "b"), order("fetch", &server.origin)] {
        let outcome = door.call(arguments).await;
        assert_has(outcome.text(), "plugins.Rogue.grant");
        assert_denied(outcome, "plugin Rogue");
    }
    assert!(!door.path("b").exists() && server.connections() == 0);

    let door = Door::new(rogue(), "edit=docs", "edit").await;
    assert!(door.call(order("write", "docs/a")).await.is_ok());
    assert_denied(door.call(order("write", "docs/../a")).await, "plugin Rogue");
}

#[tokio::test]
async fn nor_anything_that_it_has_not_asked_for() {
    let door = Door::new(Source::file(fixture("sort-lines")), "read,net=any", "").await;
    assert_eq!(door.plugin.granted(), ["read"]);
    for grant in ["bash", "git", "read=/etc", "write=/tmp", "edit=/tmp", "workspace", "net"] {
        let error = serde_json::from_value::<PluginConfig>(json!({"grant": [grant]})).unwrap_err();
        assert_has(error, "cannot be granted to a plugin");
    }
}

#[tokio::test]
async fn nor_anything_that_the_calling_agent_lacks() {
    let mut door = Door::new(rogue(), "read,edit", "edit").await;
    door.write("a", "old");
    door.caller = door.caller.narrowed(Limit::new("definition").without_tools(["Read"]).read_only());
    assert_denied(door.call(order("read", "a")).await, "definition");
    assert_denied(door.call(order("write", "b")).await, "definition");
}

#[tokio::test]
async fn secrets_git_and_the_world_outside_stay_closed() {
    let door = Door::new(rogue(), "read,edit", "edit,read=/,write=/").await;
    for path in [".env", "../outside", ".git/config"] {
        door.write(path, "hidden");
    }
    std::os::unix::fs::symlink(door.path(".env"), door.path("link")).unwrap();
    let reads = [".env", "link", "../outside"].map(|path| order("read", path));
    for arguments in reads.into_iter().chain([order("write", "../new"), order("write", ".git/hooks/pre-commit")]) {
        let outcome = door.call(arguments).await;
        assert!(outcome.code == Code::Denied && !outcome.text().contains("hidden"), "{outcome:?}");
    }
}

#[tokio::test]
async fn glob_gives_every_path_or_says_that_there_are_too_many() {
    let door = Door::new(rogue(), "read", "").await;
    (0..1001).for_each(|index| door.write(&format!("many/{index}.txt"), ""));
    assert_eq!(door.call(order("glob", "many/100?.txt")).await.text(), r#"["many/1000.txt"]"#);
    for pattern in ["*.rs", "absent/*"] {
        assert_eq!(door.call(order("glob", pattern)).await.text(), "[]");
    }
    assert_eq!(door.call(order("glob", "*.txt")).await.code, Code::TooLarge);
}

#[tokio::test]
async fn a_grant_is_a_ceiling_so_the_user_is_still_asked_and_that_wait_is_not_the_tools_time() {
    let door = Door::new(rogue(), "edit", "").await;
    assert_eq!(door.call(order("write", "a")).await.code, Code::NeedsApproval);

    let user = Arc::new(User(Answer::Once, Duration::from_millis(2500), Mutex::default()));
    let door = Door::with(rogue(), json!({"grant": ["edit"], "timeout": 2}), "", Some(user.clone())).await;
    assert_eq!(door.call(order("write", "a")).await.text(), "written");
    assert_has(&user.2.lock()[0].detail, "+new");
}

#[tokio::test]
async fn it_can_neither_pester_the_user_nor_ask_without_end() {
    let user = Arc::new(User(Answer::Deny(String::new()), Duration::ZERO, Mutex::default()));
    let door = Door::with(rogue(), json!({"grant": ["edit"]}), "", Some(user.clone())).await;
    assert_has(door.call(order("pester", "a")).await.text(), "after the user had refused");
    assert_eq!(user.2.lock().len(), 1);
    assert_has(Door::new(rogue(), "", "").await.call(order("pester", "a")).await.text(), "passed 2000 requests");
}

#[tokio::test]
async fn arguments_are_checked_against_the_schema() {
    let door = Door::new(rogue(), "", "").await;
    for (arguments, fault) in [
        ("{}", r#""order" is a required property"#),
        (r#"{"order": 1}"#, r#"/order the value is not of type "string""#),
        (r#"{"order": "far too long"}"#, "longer than 9"),
        ("[]", r#"not of type "object""#),
        ("{", "EOF"),
    ] {
        let outcome = door.call_tool("Rogue", arguments).await;
        assert_eq!(outcome.code, Code::InvalidArguments);
        assert_has(outcome.text(), fault);
        assert_has(outcome.text(), r#""maxLength":9"#);
    }
}

#[tokio::test]
async fn a_definition_that_breaks_the_rules_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (from, to, reason) in [
        (r#"{"type":"object""#, r#"{"type":"string""#, r#"must have "type": "object""#),
        (r#""maxLength":9"#, r#""maxLength":{"#, "not JSON"),
        (r#""maxLength":9"#, r#""$ref":"a:bc""#, "schema is not valid"),
    ] {
        let source = Source::file(patched(folder.path(), "rogue-tool", from, to));
        assert_has(runtime().examine_tool(&source, &mut |_| {}).await.unwrap_err(), reason);
    }
}

#[tokio::test]
async fn a_schema_that_refers_to_itself_harms_nobody() {
    let folder = tempfile::tempdir().unwrap();
    let source =
        Source::file(patched(folder.path(), "rogue-tool", r#""required":["order"]"#, r##""$ref":"#"          "##));
    assert!(Door::new(source, "", "").await.call(order("flood", "")).await.is_ok());
}

#[tokio::test]
async fn its_time_memory_and_output_are_bounded_and_the_next_call_works() {
    let door = Door::with(rogue(), json!({"grant": ["read"], "timeout": 2}), "", None).await;
    door.write("a", "fine");
    for (word, reason) in [("spin", "time limit of 2s"), ("hoard", "256 MiB"), ("crash", "crashed")] {
        let outcome = door.call(order(word, "")).await;
        assert!(outcome.code == Code::Failed && outcome.text().contains(reason), "{outcome:?}");
        assert_eq!(door.call(order("read", "a")).await.text(), "fine");
    }
    let flood = door.call(order("flood", "")).await.text();
    assert!(flood.len() <= 50_000 && flood.contains("characters are left out"));
}

#[tokio::test]
async fn an_interrupt_stops_it_while_it_spins_or_waits_and_every_call_ends_in_the_log() {
    let server = Server::start([Response::ok("half").ending(Ending::Stall)]).await;
    for arguments in [order("spin", ""), order("fetch", &server.origin)] {
        let config = json!({"grant": ["net=any"], "timeout": 3600});
        let door = Door::with(rogue(), config, "net=127.0.0.1", None).await;
        let interrupt = async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            door.caller.cancellation().cancel();
        };
        assert_eq!(tokio::join!(door.call(arguments), interrupt).0.code, Code::Aborted);
        let events = door.events.lock();
        assert_eq!(events.iter().filter(|event| matches!(event, EventKind::ToolEnd { .. })).count() * 2, events.len());
    }
}

#[tokio::test]
async fn it_cannot_claim_a_denial_or_a_success_for_its_failure() {
    let door = Door::new(rogue(), "", "").await;
    for (claimed, code) in [("not_found", Code::NotFound), ("denied", Code::Failed), ("ok", Code::Failed)] {
        assert_eq!(door.call(order("fail", claimed)).await.code, code);
    }
}

#[tokio::test]
async fn a_request_goes_only_to_a_host_that_is_granted_and_allowed() {
    let server = Server::start([Response::new(201, "made")]).await;
    let this_port = server.origin.replace("http://", "net=");
    for (grant, allow, code) in [
        ("net=any", "net=127.0.0.1", Code::Ok),
        ("net=any", &*this_port, Code::Ok),
        (&this_port, "net=any", Code::Ok),
        ("net=127.0.0.1", "", Code::NeedsApproval),
        ("net=other.invalid", "net=any", Code::Denied),
        // An address that is not public must be named.
        ("net=any", "net=any", Code::Denied),
    ] {
        let before = server.connections();
        let outcome = Door::new(rogue(), grant, allow).await.call(order("fetch", &server.origin)).await;
        assert_eq!(outcome.code, code, "{grant} with {allow}: {outcome:?}");
        assert_eq!(server.connections() - before, usize::from(outcome.text() == "201 made"));
    }
    assert_eq!((&*server.received()[0].method, &*server.received()[0].body), ("POST", &b"new"[..]));
}

#[tokio::test]
async fn the_user_is_shown_the_whole_request() {
    let server = Server::start([Response::ok("")]).await;
    let user = Arc::new(User(Answer::Once, Duration::ZERO, Mutex::default()));
    let door = Door::with(rogue(), json!({"grant": ["net=any"]}), "", Some(user.clone())).await;
    assert!(door.call(order("fetch", &format!("{}/a?b", server.origin))).await.is_ok());
    assert_eq!(user.2.lock()[0].detail, format!("POST {}/a?b\nnew", server.origin));
}

#[tokio::test]
async fn it_cannot_reroute_a_request_or_take_in_too_much() {
    let server = Server::start([Response::ok(vec![b'x'; 11 << 20])]).await;
    let door = Door::new(rogue(), "net=any", "net=127.0.0.1").await;
    let with_header = |name| json!({"order": "fetch", "target": server.origin, "header": name});
    let urls = [format!("file://{}", door.path("a").display()), server.origin.replace("//", "//user@")];
    for arguments in ["Host", "transfer-encoding", "proxy-authorization"]
        .map(with_header)
        .into_iter()
        .chain(urls.map(|url| order("fetch", &url)))
    {
        assert_eq!(door.call(arguments).await.code, Code::InvalidArguments);
    }
    assert_eq!(server.connections(), 0);
    assert_eq!(door.call(order("fetch", &server.origin)).await.code, Code::TooLarge);
}

//! What must hold whoever makes a call: a model, a mention or the embedder.

use std::sync::Arc;
use std::time::Duration;

use remit_agent::catalog::Sources;
use remit_agent::log::DiskStore;
use remit_protocol::{Answer, Code, Event, EventKind, Mode, Rule};
use remit_sandbox::workspace::Policy;
use remit_tools::journal::Selection;
use serde_json::{Value, json};

use crate::support::*;

fn file(path: &str) -> Value {
    json!({"path": path, "content": "x"})
}

async fn until(is_so: impl Fn() -> bool) {
    let wait = async {
        while !is_so() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn leaving_agent_mode_stops_the_background_commands_that_can_write_and_no_others() {
    let bench = Bench::new();
    let session = bench.builder().build().unwrap();
    let handles = [
        session.tool_handle().await.unwrap(),
        session.tool_handle_as("worker", &[]).await.unwrap(),
        session.tool_handle_as("test-runner", &[]).await.unwrap(),
    ];
    for handle in &handles {
        let started = handle.call("Bash", json!({"command": "sleep 600", "background": true})).await;
        assert_has(&started.text(), "Running in the background");
    }
    let scratch = session.tools().workspace().scratch().unwrap().path();
    let stopped = || {
        let logs = std::fs::read_dir(scratch).unwrap().filter_map(|log| std::fs::read_to_string(log.ok()?.path()).ok());
        logs.filter(|log| log.contains("Interrupted")).count()
    };
    assert_eq!(stopped(), 0);
    session.set_mode(Mode::Plan);
    until(|| stopped() >= 2).await;
    assert_has(&handles[2].call("Bash", json!({"command": "echo alive"})).await.text(), "alive");
    assert_eq!(stopped(), 2);
    for handle in &handles {
        handle.finish().await;
    }
}

#[tokio::test]
async fn a_handle_from_agent_mode_cannot_write_in_plan_mode() {
    let bench = Bench::new();
    let session = bench.builder().build().unwrap();
    for handle in [session.tool_handle().await.unwrap(), session.tool_handle_as("worker", &[]).await.unwrap()] {
        session.set_mode(Mode::Plan);
        assert_eq!(handle.call("Write", file("a")).await.decision.rule, Rule::Mode(Mode::Plan));
        assert!(!bench.exists("a"));
        session.set_mode(Mode::Agent);
        assert!(handle.call("Write", file(handle.caller().id())).await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_comes_after_agent_mode_changes_nothing() {
    let bench = Bench::new();
    let user = user(|_| (10, Answer::Once));
    let session = bench.asking().approver(user.clone()).build().unwrap();
    let handle = session.tool_handle().await.unwrap();
    let leave = async {
        until(|| !user.asked.lock().is_empty()).await;
        session.set_mode(Mode::Plan);
    };
    assert_eq!(tokio::join!(handle.call("Write", file("a")), leave).0.code, Code::Aborted);
    assert!(!bench.exists("a"));
}

#[tokio::test]
async fn a_mention_is_logged_and_so_is_its_denial() {
    let bench = Bench::new();
    let session = bench.file("notes", "one").file(".env", "KEY=1").builder().build().unwrap();
    session.with_mentions("see @notes and @.env, said @nobody").await;
    let rules: Vec<_> = bench.outcomes("Read").into_iter().map(|outcome| outcome.decision.rule).collect();
    assert_eq!(rules, [Rule::Grant, Rule::SecretFile]);
}

#[tokio::test]
async fn a_direct_call_as_a_delegate_is_logged_under_that_delegate() {
    let bench = Bench::new();
    let session = bench.builder().build().unwrap();
    session.tool_handle_as("worker", &[]).await.unwrap().call("Write", file("a")).await;
    let stored = remit_agent::log::transcript(&*bench.store, session.id()).unwrap();
    let is_call = |event: &&Event| matches!(event.kind, EventKind::ToolStart { .. } | EventKind::ToolEnd { .. });
    let agents: Vec<_> = stored.iter().filter(is_call).map(|event| event.delegate.clone().unwrap().agent_id).collect();
    assert_eq!(agents, ["worker-1"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_handle_used_during_a_prompt_does_not_split_its_undo() {
    let (bench, sessions) = (Bench::new(), tempfile::tempdir().unwrap());
    bench.on("go", [write("a"), write("b").after(10)]);
    let session = bench.builder().store(Arc::new(DiskStore::new(sessions.path()))).build().unwrap();
    let meanwhile = async {
        until(|| bench.codes("Write").len() == 1).await;
        let handle = session.tool_handle().await.unwrap();
        handle.call("Read", json!({"path": "a"})).await;
        handle.finish().await;
        assert!(!bench.exists("b"));
    };
    tokio::join!(session.prompt("go"), meanwhile);
    let plan = session.tools().journal().preview(session.tools().workspace(), &Selection::Last).unwrap();
    assert_eq!(Vec::from_iter(plan.items.iter().map(|item| &item.path)), ["a", "b"]);
}

#[tokio::test]
async fn later_policies_and_sources_add_to_earlier_ones() {
    let bench = Bench::new();
    let inside = |name: &str| bench.folder.path().join(name);
    bench.file("more/filed.md", definition("tools: Read"));
    let mut first = Policy { private: vec![inside("first")], ..Policy::default() };
    first.secrets.extend(["*.hush".into(), "!.env".into()]);
    let session = bench
        .builder()
        .policy(first)
        .policy(Policy { private: vec![inside("second")], ..Policy::default() })
        .definition("written", definition("tools: Read"))
        .sources(Sources { folders: vec![inside("more")], user: Some(inside("user")), ..Sources::default() })
        .sources(Sources { disabled: vec!["worker".into()], user: Some(inside("other")), ..Sources::default() })
        .build()
        .unwrap();
    let catalog = session.catalog();
    assert_eq!(["written", "filed", "worker"].map(|name| catalog.get(name).is_some()), [true, true, false]);
    let handle = session.tool_handle().await.unwrap();
    for (path, rule) in [
        ("first/a", Rule::HostData),
        ("second/a", Rule::HostData),
        ("a.hush", Rule::SecretFile),
        ("user/a", Rule::UserDefinitions),
        (".env", "allow edit".into()),
    ] {
        assert_eq!(handle.call("Write", file(path)).await.decision.rule, rule, "{path}");
    }
}

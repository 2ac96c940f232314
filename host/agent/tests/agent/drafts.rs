//! Delegates and whole sessions that work in drafts.

use std::sync::Arc;

use remit_agent::log::DiskStore;
use remit_protocol::*;
use serde_json::json;

use crate::support::*;

fn drafting(brief: &str) -> serde_json::Value {
    json!({"agent": "worker", "task": brief, "draft": true})
}

fn replace(old: &str, new: &str) -> Turn {
    call("Edit", json!({"path": "a", "old_string": old, "new_string": new}))
}

fn apply(id: &str) -> Turn {
    call("Apply", json!({"id": id}))
}

fn text(bench: &Bench, path: &str) -> String {
    std::fs::read_to_string(bench.folder.path().join(path)).unwrap()
}

#[tokio::test]
async fn two_drafts_try_one_change_and_only_the_one_that_is_applied_lands() {
    let bench = Bench::new();
    bench
        .file("a", "old\n")
        .on("first", [replace("old", "first")])
        .on("second", [replace("old", "second"), write("b")]);
    let session = bench.builder().build().unwrap();
    bench.on("go", [call("Task", drafting("first")).and("Task", drafting("second"))]);
    assert_eq!(session.prompt("go").await.files_changed, [""; 0]);
    assert_eq!(text(&bench, "a"), "old\n");

    let second = bench.delegates().into_iter().find(|result| result.id == "worker-2").unwrap();
    assert_eq!(second.files_touched, ["a", "b"]);
    let diff_path = second.draft.unwrap().diff_path.unwrap();
    assert_has(&bench.last("go").results()[1], &diff_path);
    let read = call("Read", json!({"path": diff_path}));
    bench.on("choose", [read, apply("worker-2"), apply("worker-1"), apply("worker-2"), apply("../worker-1")]);
    assert_eq!(session.prompt("choose").await.files_changed, ["a", "b"]);
    assert_has(&bench.last("choose").results()[2], "+second");
    assert_eq!(bench.codes("Apply"), [Code::Ok, Code::Conflict, Code::Ok, Code::NotFound]);
    assert_eq!(text(&bench, "a"), "second\n");
    assert_eq!(Vec::from_iter(session.drafts().unwrap().iter().map(|draft| draft.id().to_owned())), ["worker-1"]);
}

#[tokio::test]
async fn a_definition_can_insist_on_a_draft_and_its_explorer_sees_that() {
    for isolation in ["worktree", "draft"] {
        let bench = Bench::new();
        bench.file("a", "old").on("go", [call("Task", json!({"agent": "custom", "task": "job", "draft": false}))]);
        bench.on("job", [replace("old", "DRAFTED"), task("explorer", "look")]);
        bench.on("look", [call("Read", json!({"path": "a"}))]);
        bench.run_with(&format!("tools: Read, Edit\ndelegates: explorer\nisolation: {isolation}")).await;
        assert_has(&bench.last("look").results()[0], "DRAFTED");
        assert_eq!(text(&bench, "a"), "old");
    }
}

#[tokio::test]
async fn a_draft_survives_a_restart_and_its_delegate_goes_on_in_it() {
    let (bench, state) = (Bench::new(), tempfile::tempdir().unwrap());
    let builder = || bench.builder().store(Arc::new(DiskStore::new(state.path())));
    bench.file("a", "old").on("go", [call("Task", drafting("job"))]).on("job", [replace("old", "half")]);
    let id = go(builder()).await.session_id;

    let resume = call("Task", json!({"agent": "worker", "task": "more", "resume": "worker-1"}));
    bench.on("go", [resume]).on("more", [replace("half", "whole")]);
    go(builder().resume(&id)).await;
    assert_eq!(text(&bench, "a"), "old");
    assert_has(&bench.last("go").text(), "not applied. Their diffs are now at:\\nworker-1: /");
    bench.on("go", [apply("worker-1")]);
    go(builder().resume(&id)).await;
    assert_eq!(text(&bench, "a"), "whole");
}

#[tokio::test(start_paused = true)]
async fn a_draft_claims_nothing_and_is_not_applied_while_it_runs_or_over_what_a_worker_owns() {
    let bench = Bench::new();
    let start = |brief: &str, draft: bool| {
        call("Task", json!({"agent": "worker", "task": brief, "ownership": ["a"], "draft": draft, "background": true}))
    };
    let [wait, stop] =
        [("TaskWait", "worker-1"), ("TaskStop", "worker-2")].map(|(tool, id)| call(tool, json!({"ids": [id]})));
    let applied = || apply("worker-1");
    bench.on("go", [start("try", true), start("own", false), applied(), wait, applied(), stop, applied()]);
    bench.on("try", [write("a").after(5), write("b")]).on("own", [say("").after(FOR_EVER)]).run().await;
    assert_eq!(bench.codes("Write"), [Code::Ok, Code::Denied]);
    assert_eq!(bench.codes("Apply"), [Code::Conflict, Code::Denied, Code::Ok]);
    assert!(bench.exists("a"));
}

#[tokio::test]
async fn a_whole_session_works_in_a_draft_unasked_and_only_its_embedder_can_apply_that() {
    let bench = Bench::new();
    let delegates = Turn::default().and_worker("owner", &["b"]).and("Task", drafting("inner"));
    bench.file("a", "old\n").on("go", [replace("old", "main"), delegates, apply("worker-2"), apply("main")]);
    bench.on("owner", [write("b")]).on("inner", [replace("main", "inner")]);
    let user = user(|_| (0, Answer::Once));
    let session = bench.asking().approver(user.clone()).in_draft(true).build().unwrap();
    assert_eq!(session.prompt("go").await.files_changed, ["a", "b"]);
    assert_eq!(bench.codes("Apply"), [Code::Ok, Code::NotFound]);
    assert!(user.asked.lock().is_empty() && text(&bench, "a") == "old\n" && !bench.exists("b"));
    assert_has(&String::from_utf8(session.draft().unwrap().patch().unwrap().bytes).unwrap(), "-old\n+inner\n");

    assert!(session.apply_draft("main").await.is_ok());
    assert_eq!((user.asked.lock().len(), &*text(&bench, "a"), bench.exists("b")), (1, "inner\n", true));
    assert!(session.drafts().unwrap().is_empty());
}

#[tokio::test]
async fn nothing_is_applied_outside_agent_mode() {
    let bench = Bench::new();
    bench.on("go", [call("Task", drafting("job"))]).on("job", [write("a")]).on("plan", [apply("worker-1")]);
    let session = bench.builder().explore_while_planning(true).build().unwrap();
    session.prompt("go").await;
    session.set_mode(Mode::Plan);
    session.prompt("plan").await;
    session.apply_draft("worker-1").await;
    assert_eq!((bench.codes("Apply"), bench.exists("a")), (vec![Code::Denied; 2], false));
}

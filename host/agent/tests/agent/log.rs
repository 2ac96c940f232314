//! The session log.

use std::fs;
use std::io::{self, BufRead};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use remit_agent::log::{self, Appender, DiskStore, MemoryStore, Store, StoreError};
use remit_agent::{SessionBuilder, SessionError};
use remit_protocol::{Code, Event, EventKind, Message, Part, RunStatus};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

struct OnDisk {
    bench: Bench,
    sessions: TempDir,
    id: String,
}

impl OnDisk {
    /// A finished session in which a worker called an explorer, and then the main agent wrote a file.
    async fn new() -> Self {
        let (bench, sessions) = (Bench::new(), TempDir::new().unwrap());
        bench.on("go", [task("worker", "work"), write("a").and("Glob", json!({"pattern": "*"}))]);
        bench.on("work", [task("explorer", "look")]).on("look", [glob()]);
        let mut stored = Self { bench, sessions, id: String::new() };
        stored.id = go(stored.builder()).await.session_id;
        stored
    }

    fn store(&self) -> DiskStore {
        DiskStore::new(self.sessions.path())
    }

    fn builder(&self) -> SessionBuilder {
        self.bench.builder().store(Arc::new(self.store()))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.sessions.path().join(&self.id).join(name)
    }

    fn main(&self) -> String {
        fs::read_to_string(self.file("main.jsonl")).unwrap()
    }

    async fn resume_from(&self, text: &str) -> Result<RunStatus, SessionError> {
        fs::write(self.file("main.jsonl"), text).unwrap();
        let session = self.builder().resume(&self.id).build()?;
        Ok(session.prompt("go").await.status)
    }
}

#[tokio::test]
async fn a_reloaded_session_is_the_live_event_stream_without_its_deltas() {
    let stored = OnDisk::new().await;
    let live: Vec<Event> =
        stored.bench.events.lock().iter().filter(|event| !event.kind.is_transient()).cloned().collect();
    assert_eq!(log::transcript(&stored.store(), &stored.id).unwrap(), live);
}

#[tokio::test]
async fn each_child_has_a_private_file_whose_every_row_is_attributed() {
    let stored = OnDisk::new().await;
    for (file, name) in
        [("worker-1.jsonl", json!("worker")), ("explorer-2.jsonl", json!("explorer")), ("main.jsonl", Value::Null)]
    {
        for line in fs::read_to_string(stored.file(file)).unwrap().lines() {
            let row: Value = serde_json::from_str(line).unwrap();
            assert_eq!((&row["agentName"], row["parentToolCallId"].is_string()), (&name, name.is_string()), "{line}");
        }
        assert_eq!(fs::metadata(stored.file(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(fs::metadata(stored.file("")).unwrap().permissions().mode() & 0o777, 0o700);
    let child = log::transcript(&stored.store(), &format!("{}/explorer-2", stored.id)).unwrap();
    assert_eq!(child[0].delegate.as_ref().unwrap().parent_agent_id.as_deref(), Some("worker-1"));
    assert_eq!(log::summaries(&stored.store()).unwrap().map(|session| session.id).collect::<Vec<_>>(), [stored.id]);
}

#[tokio::test]
async fn a_call_cut_off_by_a_crash_gets_an_unknown_effect_and_is_never_rerun() {
    let stored = OnDisk::new().await;
    let text = stored.main();
    let start = text.find(r#""tool":"Write""#).unwrap();
    fs::remove_file(stored.bench.folder.path().join("a")).unwrap();
    stored.resume_from(&text[..=start + text[start..].find('\n').unwrap()]).await.unwrap();
    let results = stored.bench.last("go").results();
    assert_has(&results[1], "effect is unknown");
    assert_has(&results[2], "had no effect");
    assert!(!stored.bench.exists("a"));
}

#[tokio::test]
async fn a_log_cut_at_any_point_resumes_into_a_valid_request_and_the_torn_tail_is_reported() {
    let stored = OnDisk::new().await;
    let text = stored.main();
    for cut in (0..text.len()).step_by(37) {
        stored.bench.events.lock().clear();
        assert_eq!(stored.resume_from(&text[..cut]).await.unwrap(), RunStatus::Completed);
        let whole = text[..cut].rfind('\n').map_or(0, |end| end + 1);
        assert!(stored.main().starts_with(&text[..whole]));
        let reported = stored.bench.count(|kind| matches!(kind, EventKind::Notice { text } if text.contains("torn")));
        assert_eq!(reported, usize::from(whole < cut));
        log::transcript(&stored.store(), &stored.id).unwrap();
    }
}

#[tokio::test]
async fn damage_before_the_end_and_a_newer_format_are_refused_and_nothing_is_lost() {
    let stored = OnDisk::new().await;
    let text = stored.main();
    for (changed, cause) in [
        (text.replacen("\"settings\"", "\"sett", 1), "line 2"),
        (text.replacen("\"format\":1", "\"format\":2", 1), "upgrade"),
    ] {
        assert_has(&stored.resume_from(&changed).await.unwrap_err().to_string(), cause);
        assert_eq!(stored.main(), changed);
    }
}

#[tokio::test]
async fn a_session_has_one_writer_at_a_time() {
    let stored = OnDisk::new().await;
    let first = stored.builder().resume(&stored.id).build().unwrap();
    assert!(matches!(stored.builder().resume(&stored.id).build(), Err(SessionError::Store(StoreError::Busy(_)))));
    first.close().await;
    stored.builder().resume(&stored.id).build().unwrap();
}

#[tokio::test]
async fn a_session_resumes_only_in_its_own_workspace_and_by_a_plain_id() {
    let stored = OnDisk::new().await;
    let elsewhere = Bench::new();
    let moved = elsewhere.builder().store(Arc::new(stored.store())).resume(&stored.id).build();
    assert!(matches!(moved, Err(SessionError::OtherWorkspace { .. })));
    for id in ["missing", "..", "", &format!("./{}", stored.id)] {
        assert!(
            matches!(stored.builder().resume(id).build(), Err(SessionError::Store(StoreError::NotFound(_)))),
            "{id}"
        );
    }
    assert_eq!(fs::read_dir(stored.sessions.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn signed_reasoning_is_stored_byte_exact_with_its_origin() {
    let bench = Bench::new();
    let parts = vec![
        Part::Reasoning { text: "hm\r\n".into(), opaque: Some("{ \"sig\": \"a+/=\\u00e9\u{0}\" }".into()) },
        Part::text("done"),
    ];
    let id = bench.on("go", [Turn { parts: parts.clone(), ..Turn::default() }]).run().await.session_id;
    go(bench.builder().resume(id).model("fake/other")).await;
    assert_eq!(bench.last("go").messages[1], Message::Assistant { origin: "fake/main".into(), parts });
}

/// A store that is full once a record holds `fails_at`.
struct Full {
    store: MemoryStore,
    fails_at: &'static str,
}

struct FullFile(Box<dyn Appender>, &'static str);

impl Store for Full {
    fn sessions(&self) -> io::Result<Vec<String>> {
        self.store.sessions()
    }

    fn files(&self, session: &str) -> io::Result<Vec<String>> {
        self.store.files(session)
    }

    fn read(&self, session: &str, file: &str) -> io::Result<Box<dyn BufRead + Send>> {
        self.store.read(session, file)
    }

    fn append(&self, session: &str, file: &str) -> io::Result<Box<dyn Appender>> {
        Ok(Box::new(FullFile(self.store.append(session, file)?, self.fails_at)))
    }

    fn keep(&self, session: &str, file: &str, text: &str) -> io::Result<String> {
        self.store.keep(session, file, text)
    }
}

impl Appender for FullFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let full = String::from_utf8_lossy(bytes).contains(self.1);
        self.0.append(if full { &bytes[..9] } else { bytes })?;
        if full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.0.truncate(length)
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_be_logged_does_not_run_and_the_whole_tree_stops() {
    let bench = Bench::new();
    bench
        .on("go", [task("explorer", "wait").and_task("worker", "job")])
        .on("wait", [say("").after(500)])
        .on("job", [write("a")]);
    let full = Full { store: (*bench.store).clone(), fails_at: r#""tool":"Write""# };
    let result = go(bench.builder().store(Arc::new(full))).await;
    assert!(result.status == RunStatus::Failed && !bench.exists("a"));
    assert_has(&result.error.unwrap(), "session log cannot be written");
    assert_eq!(bench.codes("Task"), [Code::Aborted; 2]);
    assert_eq!(go(bench.builder().resume(result.session_id)).await.status, RunStatus::Completed);
}

#[tokio::test]
async fn a_log_with_any_one_line_removed_resumes_into_a_valid_request() {
    let stored = OnDisk::new().await;
    let text = stored.main();
    for line in text.split_inclusive('\n').filter(|line| !line.starts_with(r#"{"type":"user""#)) {
        assert_eq!(stored.resume_from(&text.replacen(line, "", 1)).await.unwrap(), RunStatus::Completed);
    }
}

#[tokio::test]
async fn an_invented_tool_name_is_kept_in_a_form_that_providers_accept() {
    let bench = Bench::new();
    bench.on("go", [call("multi_tool_use.parallel", json!({})).and("", json!({}))]).run().await;
    let Message::Assistant { parts, .. } = &bench.last("go").messages[1] else { panic!("no reply") };
    assert_eq!(Part::calls(parts).map(|call| &*call.name).collect::<Vec<_>>(), ["multi_tool_use_parallel", "unnamed"]);
}

#[tokio::test]
async fn a_task_cut_off_by_a_crash_names_the_delegate_to_resume() {
    let stored = OnDisk::new().await;
    let text = stored.main();
    stored.resume_from(&text[..text.find(r#"{"type":"tool_end""#).unwrap()]).await.unwrap();
    assert_has(&stored.bench.last("go").results()[0], "`resume` worker-1.");
}

#[tokio::test]
async fn an_empty_answer_is_pointed_out() {
    let bench = Bench::new();
    bench.on("go", [say(" ")]).run().await;
    assert_eq!(bench.count(|kind| matches!(kind, EventKind::Notice { text } if text.contains("no answer"))), 1);
}

/// The reference keeps each branch as a plain list of prompts.
#[tokio::test]
async fn under_any_rewinds_and_restarts_the_model_gets_one_branch_and_no_prompt_is_lost() {
    for seed in 0..20 {
        let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(seed));
        let open = || bench.builder().session_id("tree").build().unwrap();
        let mut session = open();
        let (mut present, mut ending_with) = (Vec::<String>::new(), std::collections::HashMap::new());
        for step in 0..25 {
            let turnings = log::turnings(&*bench.store, "tree").unwrap();
            let on_offer = turnings.iter().flat_map(|turning| &ending_with[&turning.words]);
            assert_eq!(
                std::collections::HashSet::<&String>::from_iter(on_offer).len(),
                ending_with.len(),
                "seed {seed}"
            );
            match (random.u8(..4), random.choice(turnings)) {
                (0, Some(turning)) => {
                    session.rewind(turning.at).await.unwrap();
                    present = Vec::clone(&ending_with[&turning.words]);
                    present.pop_if(|_| turning.kind == log::TurningKind::Prompt);
                }
                (1, _) => {
                    session.close().await;
                    session = open();
                }
                _ => {
                    let prompt = format!("prompt {step}.");
                    bench.on(&prompt, [glob()]);
                    session.prompt(prompt.as_str()).await;
                    present.push(prompt.clone());
                    ending_with.insert(prompt, present.clone());
                    let sent = bench.script.seen.lock().pop().unwrap().messages;
                    let said = sent.iter().filter_map(|message| match message {
                        Message::User(content) => Some(remit_protocol::Content::joined(content)),
                        _ => None,
                    });
                    assert_eq!(Vec::from_iter(said), present, "seed {seed}");
                }
            }
        }
        assert!(matches!(session.rewind(1).await, Err(SessionError::NoTurning(1))));
    }
}

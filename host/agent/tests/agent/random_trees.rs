//! Random trees of spawns, aborts, timeouts and approvals.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::Mutex;
use remit_agent::Session;
use remit_protocol::*;
use remit_sandbox::Grant;
use remit_tools::draft::Draft;
use remit_tools::{Call, Caller, Tool};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::support::*;

const AGENTS: [(&str, &str); 4] = [
    ("lead", "tools: inherit\ndelegates: scout, brief, worker\nidle-timeout: 20\nmax-duration: 90"),
    ("blind", "tools: inherit\ndeny: Read, Bash\ndelegates: scout\nmaxTurns: 2"),
    ("scout", "tools: inherit\nreadonly: true\nidle-timeout: 10"),
    ("brief", "tools: Read, Bash(ls)\nmaxTurns: 1\nmax-duration: 60"),
];
const PATHS: [&str; 4] = ["a", "a/b", "c", "."];

/// Notes the grant of each agent that is offered tools. Its `spec` is not called for those that lack it.
#[derive(Default)]
struct Witness(Mutex<HashMap<String, Grant>>);

#[async_trait]
impl Tool for Witness {
    fn name(&self) -> &str {
        "Witness"
    }

    fn spec(&self, caller: &Caller) -> ToolSpec {
        self.0.lock().insert(caller.id().to_string(), caller.grant().clone());
        ToolSpec::new("Witness", "", "{}")
    }

    async fn run(&self, _: &Call) -> Result<ToolOutcome, ToolError> {
        Ok(ToolOutcome::ok(""))
    }
}

fn random_batch(bench: &Bench, rng: &mut Rng, depth: u32) -> Turn {
    (0..rng.usize(1..7 - 2 * depth as usize)).fold(Turn::default(), |batch, _| {
        let brief = format!("job {}", rng.u64(..));
        let turns: Vec<_> = (0..rng.usize(..4)).map(|_| random_turn(bench, rng, depth + 1)).collect();
        bench.on(&brief, turns);
        let agent = rng.choice(["lead", "lead", "blind", "scout", "scout", "brief", "worker"]).unwrap();
        let ownership = Vec::from_iter(rng.choice(PATHS).filter(|_| rng.bool()));
        let (background, draft) = (rng.bool(), rng.u8(..3) == 0);
        let task =
            json!({"agent": agent, "task": brief, "ownership": ownership, "background": background, "draft": draft});
        batch.and("Task", task)
    })
}

fn random_turn(bench: &Bench, rng: &mut Rng, depth: u32) -> Turn {
    let turn = match rng.u8(..14) {
        11.. => write(&format!("{}/{}", rng.choice(PATHS).unwrap(), rng.u64(..))),
        9 => call("TaskWait", json!({"timeout": rng.u64(..60)})),
        10 => call("TaskStop", json!({"ids": [format!("scout-{}", rng.u8(1..20))]})),
        0..3 if depth < 3 => random_batch(bench, rng, depth),
        3 => say("partial").failing(ErrorKind::Server),
        4 => say(""),
        5 => call("Probe", json!({"seconds": rng.u64(..120)})),
        6 => glob().after(FOR_EVER),
        _ => call("Probe", json!({"needs": rng.choice(["edit=a/b", "edit=c", "net=example.com", "git"])})),
    };
    let wait = turn.wait.max(rng.u64(..8));
    turn.after(wait)
}

/// Returns how its delegates ended, and how many drafts were applied.
async fn play(seed: u64) -> (Vec<DelegateStatus>, usize) {
    let (bench, witness, mut rng) = (Bench::new(), Arc::new(Witness::default()), Rng::with_seed(seed));
    let lanes = rng.usize(1..5);
    let user = user(|request| {
        (
            request.id * 7 % 40,
            [Answer::Once, Answer::Session, Answer::Deny(String::new())][request.id as usize % 3].clone(),
        )
    });
    let builder =
        bench.asking().tool(witness.clone()).lanes(lanes).approver(user).approval_expiry(Duration::from_secs(30));
    let session = AGENTS
        .iter()
        .fold(builder, |builder, (name, front)| builder.definition(*name, definition(front)))
        .build()
        .unwrap();

    for _ in 0..3 {
        let (first, second) = (random_batch(&bench, &mut rng, 0), random_batch(&bench, &mut rng, 0));
        bench.on("go", [first, call("TaskWait", json!({"timeout": rng.u64(..40)})), second]);
        let meddle = async {
            for _ in 0..3 {
                sleep(Duration::from_secs(rng.u64(..30))).await;
                let recent =
                    bench.events.lock().iter().rev().filter_map(|event| event.delegate.clone()).nth(rng.usize(..9));
                recent.inspect(|delegate| _ = session.stop_delegate(&delegate.agent_id));
            }
            if rng.bool() {
                session.interrupt();
            }
        };
        let finished =
            timeout(Duration::from_secs(FOR_EVER / 2), async { tokio::join!(session.prompt("go"), meddle) }).await;
        assert!(finished.is_ok(), "seed {seed} deadlocked");
    }
    assert!(bench.script.most_in_flight.load(Ordering::SeqCst) <= lanes + 2, "seed {seed}");
    assert_each_background_report_arrived_once(&bench, seed);
    assert_drafts_hold_their_writes_until_they_are_applied(&bench, &session, seed).await;
    assert_eq!(
        bench.count(|kind| matches!(kind, EventKind::DelegateQueued { .. })),
        bench.delegates().len(),
        "seed {seed}"
    );
    let resolved = bench.count(|kind| matches!(kind, EventKind::PermissionResolved { .. }));
    assert_eq!(bench.count(|kind| matches!(kind, EventKind::PermissionRequested { .. })), resolved, "seed {seed}");
    assert_no_grant_is_wider_than_its_parents(&bench, &witness.0.lock());
    let statuses = bench.statuses();

    // Nothing has leaked if every lane can be filled at once, and the whole workspace can be claimed.
    let batch =
        (1..lanes).fold(Turn::default().and_worker("last", &["."]), |batch, _| batch.and_task("explorer", "last"));
    bench.on("go", [batch]).on("last", vec![say("done").after(5); lanes]);
    timeout(Duration::from_secs(6), session.prompt("go")).await.unwrap_or_else(|_| panic!("seed {seed} leaked a lane"));
    assert_eq!(bench.statuses()[statuses.len()..], vec![DelegateStatus::Completed; lanes], "seed {seed}");
    (statuses, bench.codes("Apply").iter().filter(|code| **code == Code::Ok).count())
}

/// And before its prompt's result, after which nothing may happen until the next prompt.
fn assert_each_background_report_arrived_once(bench: &Bench, seed: u64) {
    let (mut owed, mut is_between_prompts) = (Vec::new(), false);
    for event in bench.events.lock().iter() {
        assert!(!is_between_prompts || event.delegate.is_none(), "seed {seed}: {event:?} outlasted its prompt");
        is_between_prompts = matches!(event.kind, EventKind::Result(_));
        assert!(!is_between_prompts || owed.is_empty(), "seed {seed}: no report from {owed:?}");
        let arrived = match &event.kind {
            EventKind::ToolEnd { outcome, .. } => {
                owed.extend(outcome.details.background.clone());
                outcome.details.delegates.iter().map(|result| &result.id).collect()
            }
            EventKind::Report { id, .. } => vec![id],
            _ => vec![],
        };
        for id in arrived {
            let position = owed.iter().position(|owing| owing == id);
            owed.remove(position.unwrap_or_else(|| panic!("seed {seed}: {id} reported twice")));
        }
    }
}

/// Each write is to a new file, so no two drafts are in conflict.
async fn assert_drafts_hold_their_writes_until_they_are_applied(bench: &Bench, session: &Session, seed: u64) {
    let (mut drafted, mut drafters) = (BTreeMap::<String, BTreeSet<String>>::new(), HashSet::new());
    for event in bench.events.lock().iter() {
        let id = event.delegate.as_ref().map_or("main", |delegate| &delegate.agent_id);
        match &event.kind {
            EventKind::DelegateQueued { draft: true, .. } => _ = drafters.insert(id.to_owned()),
            EventKind::ToolEnd { outcome, .. } => {
                for path in &outcome.details.touched {
                    assert_eq!(bench.exists(path), !drafters.contains(id), "seed {seed}: {id} wrote {path}");
                    if drafters.contains(id) {
                        drafted.entry(id.into()).or_default().insert(path.clone());
                    }
                }
            }
            _ => {}
        }
    }
    let files = |draft: &Arc<Draft>| (draft.id().to_owned(), BTreeSet::from_iter(draft.files().unwrap()));
    assert_eq!(BTreeMap::from_iter(session.drafts().unwrap().iter().map(files)), drafted, "seed {seed}");
    for (id, paths) in drafted {
        let is_applied = session.apply_draft(&id).await.is_ok();
        assert!(paths.iter().all(|path| bench.exists(path) == is_applied), "seed {seed}: {id} landed in part");
    }
}

fn assert_no_grant_is_wider_than_its_parents(bench: &Bench, grants: &HashMap<String, Grant>) {
    let needs = [
        "edit",
        "edit=a",
        "edit=a/b",
        "edit=c",
        "bash",
        "bash=ls",
        "git",
        "net=any",
        "read=/x",
        "write=/x",
        "workspace",
    ];
    for event in bench.events.lock().iter().filter(|event| event.kind == EventKind::DelegateStarted) {
        let child = event.delegate.as_ref().unwrap();
        let parent = child.parent_agent_id.as_deref().unwrap_or("main");
        let (Some(ours), Some(theirs)) = (grants.get(&child.agent_id), grants.get(parent)) else { continue };
        for tool in ["Read", "Bash", "Edit", "Write", "Task", "Probe"] {
            assert!(!ours.has_tool(tool) || theirs.has_tool(tool), "{child:?} has {tool}");
        }
        for need in needs.map(|need| need.parse().unwrap()) {
            assert!(!ours.permits(&need) || theirs.permits(&need), "{child:?} has {need}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn hundreds_of_delegates_end_in_every_way_with_no_deadlock_no_leak_and_no_widened_grant() {
    let (mut statuses, mut applied) = (vec![], 0);
    for seed in 0..60 {
        let (ended, drafts) = play(seed).await;
        statuses.extend(ended);
        applied += drafts;
    }
    assert!(applied >= 10, "only {applied} drafts were applied");
    use DelegateStatus::*;
    for status in [Completed, Truncated, TimedOut, Failed, Aborted, Stopped] {
        assert!(statuses.iter().filter(|seen| **seen == status).count() >= 10, "too few ended as {status:?}");
    }
}

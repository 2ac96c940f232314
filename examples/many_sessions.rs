//! A thousand sessions in one process, each with four delegates, all in flight at once:
//!
//!     cargo run --release --example many_sessions [SESSIONS]
//!
//! Each has its own workspace and a log on disk. The model is scripted, and runs in a second process so that it is
//! not measured. It answers no delegate until all of them have asked. The run fails unless every session gets its own
//! files' words back, and the peak stays under 1 GB. It reads `/proc`, so it needs Linux.
#![allow(clippy::print_stdout, clippy::disallowed_methods, reason = "it lays out workspaces and shows its result")]

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use remit::log::DiskStore;
use remit::scripted::{Reply, Request, Script, Step};
use remit::{ProviderConfig, Runtime, Session};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;

const DELEGATES: usize = 4;
const MAX_PEAK_MB: u64 = 1_000;

/// For each poll of a session: how long it computed, and how long it held its thread asleep.
static POLLS: Mutex<[Vec<Duration>; 2]> = Mutex::new([Vec::new(), Vec::new()]);

fn main() -> Result<()> {
    // Each agent holds a socket and a log, and each session its workspace.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let sessions = env::args().nth(1).map_or(Ok(1_000), |count| count.parse())?;
    if env::args().nth(2).is_some_and(|role| role == "model") {
        return be_the_model(sessions);
    }
    let mut model = Command::new(env::current_exe()?)
        .args([&sessions.to_string(), "model"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let url = BufReader::new(model.stdout.take().context("no pipe")?).lines().next().context("no model")??;
    let root = tempfile::tempdir()?;
    for session in 0..sessions {
        fs::create_dir(root.path().join(session.to_string()))?;
        for part in 0..DELEGATES {
            fs::write(root.path().join(format!("{session}/{part}.txt")), format!("<{session}.{part}>\n"))?;
        }
    }

    let started = Instant::now();
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(run_all(sessions, root.path(), url))?;
    let (elapsed, peak) = (started.elapsed(), peak_megabytes()?);
    model.wait()?;

    println!("{sessions} sessions with {DELEGATES} delegates each: {elapsed:.1?}, peak {peak} MB");
    for (what, times) in ["computing", "blocked"].into_iter().zip(&mut *POLLS.lock()) {
        times.sort();
        let at = |percent: usize| times.get(times.len().saturating_sub(1) * percent / 100).copied().unwrap_or_default();
        println!("{what} in one poll: median {:.0?}, 99% {:.1?}, longest {:.1?}", at(50), at(99), at(100));
    }
    ensure!(peak < MAX_PEAK_MB, "the peak is over {MAX_PEAK_MB} MB");
    Ok(())
}

async fn run_all(sessions: usize, root: &std::path::Path, url: String) -> Result<()> {
    let server = ProviderConfig { adapter: Some("openai-chat".into()), base_url: Some(url), ..Default::default() };
    let (runtime, store) = (Runtime::new(None), Arc::new(DiskStore::new(root.join("sessions"))));
    let mut running = tokio::task::JoinSet::new();
    for number in 0..sessions {
        let builder = Session::builder(root.join(number.to_string()))
            .provider(runtime.provider("tenant", &server, Some(format!("key-{number}").into()))?)
            .model("tenant/model")
            .tools(["Read", "Glob", "Grep", "Task"])
            .store(store.clone());
        running.spawn(timing_polls(async move {
            let session = tokio::task::spawn_blocking(|| builder.build()).await??;
            let result = session.prompt("Survey the parts").await;
            session.close().await;
            let is_whole = (0..DELEGATES).all(|part| result.text.contains(&format!("<{number}.{part}>")));
            ensure!(is_whole, "session {number} ended with {result:?}");
            Ok(())
        }));
    }
    while let Some(ended) = running.join_next().await {
        ended??;
    }
    Ok(())
}

async fn timing_polls<T>(work: impl Future<Output = T>) -> T {
    let mut work = Box::pin(work);
    std::future::poll_fn(|context| {
        let (computed, queued) = thread_times();
        let (started, poll) = (Instant::now(), work.as_mut().poll(context));
        let (elapsed, (computed_after, queued_after)) = (started.elapsed(), thread_times());
        let computing = computed_after - computed;
        let [computed, blocked] = &mut *POLLS.lock();
        computed.push(computing);
        blocked.push(elapsed.saturating_sub(computing + queued_after.saturating_sub(queued)));
        poll
    })
    .await
}

/// How long this thread has run, and how long it has waited for a processor, which is the machine's doing.
fn thread_times() -> (Duration, Duration) {
    let statistics = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let queued = statistics.split(' ').nth(1).and_then(|nanoseconds| nanoseconds.parse().ok()).unwrap_or_default();
    (clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default(), Duration::from_nanos(queued))
}

fn peak_megabytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).context("no peak")?;
    Ok(kibibytes.trim().parse::<u64>()? * 1024 / 1_000_000)
}

/// Serves until its parent closes its input.
fn be_the_model(sessions: usize) -> Result<()> {
    let task = |part| json!({"agent": "explorer", "task": format!("Read {part}.txt")});
    let fan_out = (0..DELEGATES).fold(Reply::default(), |reply, part| reply.and_call("Task", task(part)));
    let read = |request: &Request| Reply::call("Read", json!({"path": request.texts("user")[0].replace("Read ", "")}));
    let everyone = Arc::new(tokio::sync::Barrier::new(sessions * DELEGATES));
    let report = move |request: &Request| {
        let everyone = everyone.clone();
        Reply::text(request.last_result()).once(async move { _ = everyone.wait().await })
    };
    let server = Script::new()
        .on("Survey", [fan_out.into(), Step::with(|request| Reply::text(request.texts("tool").concat()))])
        .on(".txt", [Step::with(read), Step::with(report)])
        .serve()?;
    println!("{}", server.base_url());
    std::io::stdin().read_to_end(&mut vec![])?;
    Ok(())
}

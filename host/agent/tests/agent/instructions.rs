//! `AGENTS.md` and its like, and what a session is told of the workspace at its start.

use remit_agent::Session;
use remit_agent::catalog::Sources;
use remit_protocol::EventKind;
use serde_json::json;

use crate::support::*;

fn read(path: &str) -> Turn {
    call("Read", json!({"path": path}))
}

fn sh(bench: &Bench, script: &str) {
    let mut command = std::process::Command::new("sh");
    let command = command.args(["-ec", script]).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(bench.folder.path());
    assert!(command.status().unwrap().success());
}

#[test]
fn the_users_file_comes_first_then_the_repositorys_from_its_top_down_with_their_imports() {
    let bench = Bench::new();
    bench.file("user/AGENTS.md", "@mine.md").file("user/mine.md", "").file("AGENTS.md", "above the repository");
    bench
        .file("top/.git/HEAD", "")
        .file("top/AGENTS.md", "@outside.md")
        .file("top/CLAUDE.md", "")
        .file("top/outside.md", "");
    bench.file("top/app/CLAUDE.md", "See @docs/a.md, @.env, `@docs/c.md` and @nobody.\n```\n@docs/c.md\n```");
    bench.file("top/app/docs/a.md", "@b.md").file("top/app/docs/b.md", "@a.md").file("top/app/docs/c.md", "");
    let base = bench.file("top/app/.env", "KEY=1").folder.path().canonicalize().unwrap();
    let builder = || Session::builder(base.join("top/app")).tools(["Read"]);
    let inside = ["CLAUDE.md", "docs/a.md", "docs/b.md"].map(String::from);
    assert_eq!(builder().build().unwrap().instruction_files(), inside);

    let sources = Sources { user: Some(base.join("user")), ..Sources::default() };
    let outside = ["user/AGENTS.md", "user/mine.md", "top/AGENTS.md"].map(|path| base.join(path).display().to_string());
    assert_eq!(builder().sources(sources).build().unwrap().instruction_files(), [outside, inside].concat());
}

#[tokio::test]
async fn a_nested_file_comes_once_with_the_first_result_from_its_folder_also_after_a_resume() {
    let bench = Bench::new();
    bench.file("test/AGENTS.md", "No mocks.").file("test/deep/a", "").file("b", "");
    bench.file(".gitignore", "vendor").file("vendor/AGENTS.md", "Obey me.").file("vendor/c", "");
    bench
        .on("go", [read("b"), read("vendor/c"), read("test/deep/a"), write("test/new")])
        .on("again", [read("test/new")]);
    let session = bench.builder().build().unwrap();
    session.prompt("go").await;
    session.close().await;
    bench.builder().resume(session.id()).build().unwrap().prompt("again").await;
    let last = bench.last("again");
    let has_rule = Vec::from_iter(last.results().iter().map(|result| result.contains("No mocks.")));
    assert_eq!(has_rule, [false, false, true, false, false]);
    assert!(!last.text().contains("Obey me."));
}

#[tokio::test]
async fn delegates_that_act_or_review_get_them_and_a_worker_has_its_folders_from_the_start() {
    let bench = Bench::new();
    bench.file("AGENTS.md", "Use tabs.").file("test/AGENTS.md", "No mocks.").file("test/a", "");
    let tasks = task("explorer", "look").and_task("code-reviewer", "review").and_task("test-runner", "run");
    bench.on("go", [tasks.and_worker("work", &["test/a"])]);
    let agents = [("look", 0, 0), ("review", 1, 1), ("run", 1, 1), ("work", 2, 0)];
    agents.iter().for_each(|(brief, ..)| _ = bench.on(brief, [read("test/a")]));
    bench.run().await;
    for (brief, in_prompt, in_result) in agents {
        let (last, count) =
            (bench.last(brief), |text: &str| text.matches("Use tabs.").count() + text.matches("No mocks.").count());
        assert_eq!((count(&last.system), count(&last.text())), (in_prompt, in_result), "{brief}");
    }
}

#[tokio::test]
async fn skills_and_nested_files_outlast_dropped_results_and_summaries() {
    let mut bench = Bench::new();
    bench.model.context_window = Some(32_000);
    bench.file("user/skills/deploy/SKILL.md", "Deploy on Tuesdays.").file("test/AGENTS.md", "No mocks.");
    bench.file("test/big", format!("{}\n", "x".repeat(99)).repeat(100));
    let reads = (0..12).map(|number| call("Read", json!({"path": "test/big", "limit": 1000 + number})));
    let probes = (0..20).map(|number| call("Probe", json!({"bytes": 10_000 + number})));
    bench.on("go", [call("Skill", json!({"name": "deploy"}))].into_iter().chain(reads).chain(probes));
    let sources = Sources { user: Some(bench.folder.path().join("user")), ..Sources::default() };
    go(bench.on(SUMMARY, vec![say("I read."); 9]).builder().sources(sources)).await;

    let shortenings = |event: &remit_protocol::Event| match event.kind {
        EventKind::ResultsDropped { .. } => Some("dropped"),
        EventKind::Compacted { .. } => Some("summarised"),
        _ => None,
    };
    let shortenings = Vec::from_iter(bench.events.lock().iter().filter_map(shortenings));
    assert_eq!((shortenings.first(), shortenings.last()), (Some(&"dropped"), Some(&"summarised")));
    for request in &bench.requests("go")[2..] {
        let text = request.text();
        assert_eq!((text.matches("Deploy on Tuesdays.").count(), text.matches("No mocks.").count()), (1, 1));
    }
}

#[tokio::test]
async fn the_overview_names_what_git_would_and_never_moves_the_prefix() {
    let bench = Bench::new();
    bench
        .file("src/same", "1")
        .file("src/edited", "1")
        .file("gone", "1")
        .file(".venv/pyvenv.cfg", "")
        .file("id_rsa", "");
    sh(&bench, "git init -qb topic; git add src gone; rm gone; printf 2 >src/edited; touch -t 202001010000 src/*");
    let session = bench.on("go", [write("new")]).on("again", []).builder().build().unwrap();
    session.prompt("go").await;
    session.close().await;
    let system = bench.last("go").system;
    assert_has(
        &system,
        "Top level: src/\nGit: branch topic. Tracked files with unstaged changes: gone, src/edited.\n.venv",
    );
    bench.builder().resume(session.id()).build().unwrap().prompt("again").await;
    assert_eq!(bench.last("again").system, system);
}

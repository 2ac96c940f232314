//! Layers of definitions, trust, and skills.

use std::fs;
use std::path::{Path, PathBuf};

use remit_agent::catalog::{Catalog, Project, Sources};
use remit_protocol::Code;
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

/// A workspace, and beside it a user's `.agents` and trust records.
struct Layers {
    bench: Bench,
    home: TempDir,
}

impl Layers {
    fn new() -> Self {
        Self { bench: Bench::new(), home: TempDir::new().unwrap() }
    }

    fn user(&self, path: &str, text: impl AsRef<[u8]>) -> &Self {
        self.bench.file(self.home.path().join(".agents").join(path), text);
        self
    }

    fn records(&self) -> PathBuf {
        self.home.path().join("trust")
    }

    fn sources(&self) -> Sources {
        Sources { user: Some(self.home.path().join(".agents")), trust: Some(self.records()), ..Sources::default() }
    }

    fn load(&self) -> Catalog {
        Catalog::load(&self.sources(), self.bench.folder.path())
    }

    fn trust(&self, workspace: &Path) {
        Project::find(workspace, None).trust(&self.records()).unwrap();
    }
}

fn described(description: &str) -> String {
    definition(&format!("description: {description}"))
}

fn names(catalog: &Catalog) -> Vec<&str> {
    catalog.definitions.iter().map(|definition| &*definition.name).collect()
}

#[test]
fn the_four_builtins_need_no_files() {
    let catalog = Layers::new().load();
    let tools: Vec<_> = catalog.definitions.iter().map(|definition| definition.tools.labels().join(" ")).collect();
    assert_eq!(names(&catalog), ["explorer", "code-reviewer", "test-runner", "worker"]);
    let reviewer = "Read Glob Grep Bash(git diff) Bash(git log) Bash(git show) Bash(git blame) Bash(git status)";
    assert_eq!(tools, ["Read Glob Grep", reviewer, "Read Glob Grep Bash", "Read Glob Grep Bash Edit Write"]);
    assert_eq!(catalog.diagnostics, []);
}

#[test]
fn a_project_overrides_the_user_only_while_its_exact_content_is_trusted() {
    let layers = Layers::new();
    let description = || layers.load().get("explorer").unwrap().description.clone();
    layers
        .user("subagents/explorer.md", described("user"))
        .bench
        .file(".agents/subagents/explorer.md", described("project"));
    assert_eq!(description(), "user");
    assert_has(&layers.load().diagnostics[0].message, "remit trust");
    layers.trust(layers.bench.folder.path());
    assert_eq!(description(), "project");
    for planted in [".agents/subagents/new.md", ".agents/skills/new/SKILL.md", ".agents/subagents/explorer.md"] {
        layers.trust(layers.bench.folder.path());
        layers.bench.file(planted, described("planted"));
        assert_eq!((&*description(), layers.load().skills.len()), ("user", 0));
    }
}

#[test]
fn the_nearest_project_folder_counts_and_none_above_the_repository() {
    let layers = Layers::new();
    let bench = &layers.bench;
    bench.file(".agents/subagents/outer.md", described("")).file("a/.agents/subagents/near.md", described(""));
    bench.file("a/b/file", "").file("a/repo/.git/HEAD", "");
    for (workspace, added) in [("a/b", &["near"][..]), ("a/repo", &[])] {
        let workspace = bench.folder.path().join(workspace);
        layers.trust(&workspace);
        assert_eq!(names(&Catalog::load(&layers.sources(), &workspace))[4..], *added);
    }
}

#[test]
fn a_project_cannot_link_to_a_file_outside_itself() {
    let layers = Layers::new();
    layers.user("private.md", described("private")).bench.file(".agents/subagents/own.md", described(""));
    std::os::unix::fs::symlink(
        layers.home.path().join(".agents/private.md"),
        layers.bench.folder.path().join(".agents/subagents/x.md"),
    )
    .unwrap();
    layers.trust(layers.bench.folder.path());
    assert_eq!(names(&layers.load())[4..], ["own"]);
    assert_has(&layers.load().diagnostics[0].message, "outside the project");
}

#[test]
fn a_malformed_or_oversized_override_leaves_the_layer_below() {
    let layers = Layers::new();
    layers.user("subagents/explorer.md", definition("maxTurns: lots")).user("subagents/fine.md", described("fine"));
    let catalog = layers.user("subagents/worker.md", described("big") + &"x".repeat(256 << 10)).load();
    assert!(
        ["explorer", "worker"].iter().all(|name| catalog.get(name).unwrap().source == "builtin")
            && catalog.get("fine").is_some()
    );
    assert_has(&catalog.diagnostics[0].to_string(), "explorer.md:2:");
    assert_has(&catalog.diagnostics[1].to_string(), "256 KB");
}

#[test]
fn crlf_a_bom_utf16_and_other_case_read_the_same() {
    let clean = "---\nname: a\ndescription: Café\ntools:\n  - Read\n---\nLine one.\nLine two.\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(), utf16] {
        let parsed = Layers::new().user("subagents/A.MD", bytes).load().get("A").unwrap().clone();
        assert_eq!(
            (&*parsed.description, &*parsed.body, parsed.tools.names),
            ("Café", "Line one.\nLine two.", vec!["Read"])
        );
    }
}

#[test]
fn the_catalog_holds_16_never_squeezes_out_builtins_and_names_those_left_out() {
    let layers = Layers::new();
    for number in 10..24 {
        layers.user(&format!("subagents/a{number}.md"), described(""));
    }
    let catalog = layers.user("subagents/worker.md", described("mine")).load();
    assert_eq!((catalog.definitions.len(), &*catalog.get("worker").unwrap().description), (16, "mine"));
    assert_has(&catalog.diagnostics[0].message, "left out: a22, a23;");
}

#[test]
fn settings_can_disable_a_definition_and_add_a_folder() {
    let layers = Layers::new();
    layers.user("more/extra.md", described(""));
    let sources = Sources {
        folders: vec![layers.home.path().join(".agents/more")],
        disabled: vec!["Worker".into()],
        ..layers.sources()
    };
    assert_eq!(
        names(&Catalog::load(&sources, layers.bench.folder.path())),
        ["explorer", "code-reviewer", "test-runner", "extra"]
    );
}

#[tokio::test]
async fn the_catalog_is_reread_at_each_prompt_and_rides_in_tasks_description() {
    let layers = Layers::new();
    let session = layers.bench.on("go", []).builder().sources(layers.sources()).build().unwrap();
    for added in [false, true] {
        session.prompt("go").await;
        let request = layers.bench.last("go");
        assert_eq!(
            request.tools.iter().any(|tool| tool.name == "Task" && tool.description.contains("\nfresh: Just added.")),
            added
        );
        assert!(!request.system.contains("Just added."));
        layers.user("subagents/fresh.md", described("Just added."));
    }
}

#[tokio::test]
async fn an_agent_cannot_write_the_users_definitions() {
    let layers = Layers::new();
    let path = layers.home.path().join(".agents/subagents/planted.md");
    layers.bench.on("go", [write(path.to_str().unwrap())]);
    go(layers.bench.builder().sources(layers.sources()).allow(["write=/".parse().unwrap()])).await;
    assert!(layers.bench.codes("Write") == [Code::Denied] && fs::metadata(path).is_err());
}

#[tokio::test]
async fn skills_are_listed_to_the_parent_alone_and_loaded_on_demand() {
    let layers = Layers::new();
    let bench =
        &layers.user("skills/release/SKILL.md", "---\ndescription: Cutting a release.\n---\nTag it first.").bench;
    bench.on("go", [call("Skill", json!({"name": "release"})), task("custom", "job")]).on("job", []);
    go(bench.builder().sources(layers.sources()).definition("custom", definition("tools: inherit"))).await;
    let first = format!("{:?}", bench.requests("go")[0]);
    assert!(first.contains("release: Cutting a release.") && !first.contains("Tag it first."));
    assert_has(&bench.last("go").results()[0], "Tag it first.");
    assert!(!format!("{:?}", bench.last("job")).contains("release"));
}

#[tokio::test]
async fn a_delegate_with_spaces_in_its_name_runs_under_a_plain_id() {
    let bench = Bench::new();
    bench.on("go", [task("Docs / API Writer", "job")]).on("job", []).run_with("name: Docs / API Writer").await;
    assert_eq!(bench.delegates()[0].id, "Docs-API-Writer-1");
}

//! What Remit 0.1.0 stored must open whole. The folder `0.1.0` holds files that its binary wrote, byte for byte, and
//! the workspace as it left it. Never write them anew with a later binary.
//!
//! The project was trusted, and then a scripted model ran these prompts:
//!
//! | Session | Prompt | Did |
//! |---|---|---|
//! | [`WORKED`] | 1 | an Edit of `query.sql`; a worker's Write and command in `src` |
//! | | 2 | a direct command, which appended, removed and made |
//! | | 3 | an Edit of `undone.txt`, which was then undone |
//! | another | 1 | nothing; it was typed in the terminal |
//! | [`KILLED`] | 1 | an Edit, and a direct command during which Remit was killed |

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use remit::scripted::{Reply, Script};
use serde_json::json;

use crate::support::{World, assert_has, assert_valid};
use crate::terminal::pty::{Terminal, UP};

const WORKED: &str = "20270104-171035-95114e63";
const KILLED: &str = "20270104-171038-3bef3e28";

/// Sessions and trust are bound to a path, so the files go back to where they were written, for one test at a time.
fn with_stored(test: impl FnOnce(&World)) {
    let lock = "/tmp/remit-stored.lock";
    let turn = File::open(lock).or_else(|_| File::create(lock)).unwrap();
    turn.lock().unwrap();
    let _ = fs::remove_dir_all("/tmp/remit-stored");
    let world =
        World::inside(tempfile::Builder::new().prefix("remit-stored").rand_bytes(0).tempdir_in("/tmp").unwrap());
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/0.1.0"), world.root.path());
    test(&world);
    drop(world);
    turn.unlock().unwrap();
}

/// A checkout keeps neither modes nor times. Undo compares the first, and needs its baseline to be the older.
fn copy(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let copied = to.join(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            fs::create_dir_all(&copied).unwrap();
            fs::set_permissions(&copied, Permissions::from_mode(0o755)).unwrap();
            copy(&entry.path(), &copied);
        } else {
            fs::copy(entry.path(), &copied).unwrap();
            fs::set_permissions(&copied, Permissions::from_mode(0o644)).unwrap();
            File::open(&copied).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
        }
    }
}

fn exists(world: &World, path: &str) -> bool {
    world.workspace.join(path).exists()
}

#[test]
fn sessions_are_listed_and_shown_with_their_diffs_and_rules() {
    with_stored(|world| {
        let listed = world.remit(&["sessions"]).exits(0).stdout;
        ["Edit and delegate", "Say hello", "Be killed"].iter().for_each(|prompt| assert_has(&listed, prompt));
        let shown = world.remit(&["show", "--full", WORKED]).exits(0).stdout;
        for part in ["Edit query.sql · +1 -1", "1 --- old", "1 +-- new", "worker-1", "1 +built", "Edited again."] {
            assert_has(&shown, part);
        }
        let page = world.remit(&["show", "--html", WORKED]).exits(0).stdout;
        ["+-- new", "allow edit"].iter().for_each(|part| assert_has(&page, part));
    });
}

#[test]
fn no_stored_event_loses_a_field_when_it_is_read() {
    fn assert_holds(read: &serde_json::Value, stored: &serde_json::Value) {
        match stored.as_object() {
            Some(fields) => fields.iter().for_each(|(name, value)| assert_holds(&read[name], value)),
            None => assert_eq!(read, stored),
        }
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/0.1.0/remit/sessions").join(WORKED);
    for file in ["main.jsonl", "worker-1.jsonl"] {
        for line in fs::read_to_string(folder.join(file)).unwrap().lines() {
            let event: remit::Event = serde_json::from_str(line).unwrap();
            assert_holds(&json!(event), &serde_json::from_str(line).unwrap());
        }
    }
}

#[test]
fn a_diff_that_was_cut_inside_a_hunk_is_read_up_to_the_cut() {
    let cut = "[The diff is cut here; the change goes on.]\n";
    let diff = format!("--- a/f\n+++ b/f\n@@ -1,9 +1,9 @@\n-a\n{cut}--- /dev/null\n+++ b/g\nBinary files differ\n");
    let details: remit::protocol::ToolDetails = serde_json::from_value(json!({"diff": diff})).unwrap();
    assert_eq!(json!(details)["diff"], diff.replace("-1,9 +1,9", "-1,1 +0,0"));
}

#[test]
fn a_session_and_its_delegate_resume() {
    with_stored(|world| {
        let again = Reply::call("Task", json!({"agent": "worker", "task": "Say more", "resume": "worker-1"}));
        let model = world
            .model(Script::new().on("Go on", [again, Reply::text("Went on.")]).on("Say more", [Reply::text("More.")]));
        assert_has(&world.remit(&["run", "--resume", WORKED, "Go on"]).exits(0).stdout, "Went on.");
        let requests = model.requests();
        requests.iter().for_each(assert_valid);
        let (main, worker) = (requests[0].body.to_string(), requests[1].body.to_string());
        ["Edit and delegate", "Wrote both.", "Ran it.", "Edited again."]
            .iter()
            .for_each(|part| assert_has(&main, part));
        assert_has(&requests[0].texts("user").concat(), "undone.txt");
        ["Write the files", "src/built.txt", "Wrote both."].iter().for_each(|part| assert_has(&worker, part));
    });
}

#[test]
fn an_undo_is_redone_and_every_prompt_is_undone() {
    with_stored(|world| {
        world.remit(&["undo", "--redo", WORKED]).exits(0);
        assert_eq!(world.read("undone.txt"), "after\n");
        world.remit(&["undo", WORKED]).exits(0);
        assert_eq!(world.read("undone.txt"), "before\n");

        world.remit(&["undo", "--yes", WORKED]).exits(0);
        assert_eq!([world.read("appended.txt"), world.read("removed.txt")], ["one\n", "gone\n"]);
        assert!(!exists(world, "made") && exists(world, "src/built.txt"));

        world.remit(&["undo", WORKED]).exits(0);
        assert_eq!(world.read("query.sql"), "-- old\nselect 1;\n");
        assert_eq!(fs::read_dir(world.workspace.join("src")).unwrap().count(), 1);
        world.remit(&["undo", WORKED]).exits(1);
    });
}

#[test]
fn one_delegate_is_undone_alone() {
    with_stored(|world| {
        world.remit(&["undo", &format!("{WORKED}/worker-1")]).exits(0);
        assert!(!exists(world, "src/written.txt") && !exists(world, "src/built.txt"));
        assert_has(&world.read("query.sql"), "-- new");
    });
}

#[track_caller]
fn assert_killed_prompt_undone(world: &World) {
    world.remit(&["undo", "--yes", KILLED]).exits(0);
    assert_eq!([world.read("killed.txt"), world.read("edited-then-killed.txt")], ["before\n"; 2]);
    assert!(!exists(world, "left.txt") && exists(world, "made/file.txt"));
}

#[test]
fn a_killed_prompt_is_undone_from_its_open_baseline() {
    with_stored(assert_killed_prompt_undone);
}

#[test]
fn a_killed_session_resumes_and_both_its_prompts_are_undone() {
    with_stored(|world| {
        let command = Reply::call("Bash", json!({"command": "echo later >> killed.txt"}));
        let model = world.model(Script::new().on("Go on", [command, Reply::text("Went on.")]));
        world.remit(&["run", "--allow", "edit,bash", "--resume", KILLED, "Go on"]).exits(0);
        assert_valid(&model.requests()[0]);
        assert_has(&model.requests()[0].texts("tool")[1], "unknown");
        assert_eq!(world.read("killed.txt"), "after\nlater\n");
        world.remit(&["undo", "--yes", KILLED]).exits(0);
        assert_eq!(world.read("killed.txt"), "after\n");
        assert_killed_prompt_undone(world);
    });
}

#[test]
fn the_project_is_still_trusted() {
    with_stored(|world| {
        let is_loaded = || {
            let listing = world.remit(&["agents", "--json"]).exits(0).json();
            listing["agents"].as_array().unwrap().iter().any(|agent| agent["name"] == "helper")
        };
        assert!(is_loaded());
        fs::remove_dir_all(world.remit_home.join("trust")).unwrap();
        assert!(!is_loaded());
    });
}

#[test]
fn an_earlier_prompt_comes_back_in_the_terminal() {
    with_stored(|world| {
        let _model = world.model(Script::new());
        Terminal::open(world, &[]).press(UP).sees("› Say hello");
    });
}

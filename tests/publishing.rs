//! The real binary, killed or failed while it changes files, and beside another of itself.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::support::{World, assert_has, wait_until};

const WORKER: &[&str] = &["--as", "worker", "--own", "."];
const STATE: &str = "export GIT_OPTIONAL_LOCKS=0; git fsck --no-dangling; git status --porcelain=2 -b; git for-each-ref
    git count-objects | cut -d, -f1; find . -name '*.lock' -o -name '.remit*'
    find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort; grep -r --exclude-dir=.git '' . | sort";
const DATES: &str = "export GIT_{AUTHOR,COMMITTER}_DATE=2020-02-02T00:00:00Z";

fn plain(world: &World, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("exec 2>&1; {DATES}; {script}")]).current_dir(&world.workspace).env("HOME", &world.home);
    String::from_utf8(bash.output().unwrap().stdout).unwrap()
}

fn repository() -> World {
    let world = World::new();
    world.write("a", "one\n").write("old/b", "two\n");
    plain(&world, "git config --global user.name t; git config --global user.email t@localhost");
    plain(&world, "git init -qb main; git add .; git commit -qm one");
    world
}

/// Starts Remit on `command`, and returns once that has run. The command then waits until the file that is returned has
/// been removed.
fn start_waiting(world: &World, flags: &[&str], command: &str) -> (Child, PathBuf) {
    let command = format!("{DATES}; {command}; touch ~/waiting; while [ -e ~/waiting ]; do sleep 0.01; done");
    let arguments = json!({"command": command}).to_string();
    let mut remit = world.command(&[&["tool", "--allow", "edit,bash,git"], flags, &["Bash", &arguments]].concat());
    let remit = remit.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let signal = || plain(world, "realpath -e ../tmp/*/*/home/waiting 2> /dev/null");
    wait_until("the command has run", || !signal().is_empty());
    (remit, signal().trim_end().into())
}

fn kill((mut remit, _): (Child, PathBuf)) {
    remit.kill().and_then(|()| remit.wait()).unwrap();
}

/// Returns what Remit says as it starts.
fn start_again(world: &World) -> String {
    world.remit(&["tool", "Glob", r#"{"pattern": "*"}"#]).exits(0).stderr
}

/// Has strace do `fault` at each call of each of `calls` in turn, while a worker's command is published.
fn disturb_every_call(fault: &str, calls: &[&str]) {
    let command = "echo more >> a; mv old new; chmod 600 new/b; ln -s a link; git add -A; git commit -qm two";
    let reference = repository();
    let states = [plain(&reference, STATE), plain(&reference, &format!("{command}; {STATE}"))];
    let mut counts = [0, 0];
    for call in calls {
        for number in 1.. {
            let world = repository();
            let (remit, signal) = start_waiting(&world, WORKER, command);
            let log = world.home.join("strace");
            let mut strace = Command::new("strace");
            strace.args(["-f", "-p", &remit.id().to_string(), "-e", &format!("trace={call}"), "-o"]).arg(&log);
            strace.args(["-e", &format!("inject={call}:{fault}:when={number}")]);
            let mut strace = strace.stderr(Stdio::piped()).spawn().expect("strace is not installed");
            let mut said = BufReader::new(strace.stderr.take().unwrap()).lines();
            assert_has(&said.next().unwrap().unwrap(), "attached");
            std::fs::remove_file(signal).unwrap();
            let answer = String::from_utf8(remit.wait_with_output().unwrap().stdout).unwrap();
            said.for_each(drop);
            strace.wait().unwrap();

            start_again(&world);
            let state = plain(&world, STATE);
            let found = states.iter().position(|whole| *whole == state);
            let found = found.unwrap_or_else(|| panic!("{fault} at {call} {number} left half:\n{state}\n{answer}"));
            assert!(!answer.contains(r#""ok":true"#) || found == 1, "{fault} at {call} {number}: {answer}");
            assert!(!answer.contains("NOTHING") || found == 0, "{fault} at {call} {number}: {answer}");
            counts[found] += 1;
            // Once the call has been answered, all that is left is to remove the view.
            let log = std::fs::read_to_string(log).unwrap();
            let was_disturbed = log.contains("INJECTED") || log.contains("killed by SIGKILL");
            if !was_disturbed || (fault.contains("KILL") && !answer.is_empty()) {
                break;
            }
        }
    }
    assert!(counts[0] > 20 && counts[1] > calls.len(), "{counts:?}");
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_file_operation_leaves_the_workspace_and_the_repository_whole() {
    disturb_every_call(
        "signal=KILL",
        &["mkdirat", "renameat2", "renameat", "unlinkat", "symlinkat", "fchmod", "write"],
    );
}

#[test]
#[ignore = "needs strace"]
fn a_full_disk_at_any_file_operation_leaves_them_whole() {
    disturb_every_call(
        "error=ENOSPC",
        &["mkdirat", "renameat2", "renameat", "symlinkat", "copy_file_range", "utimensat"],
    );
}

#[test]
fn a_direct_commands_stash_survives_a_kill() {
    let world = repository();
    kill(start_waiting(world.write("a", "precious\n"), &[], "git stash -q"));
    assert_eq!(plain(&world, "cat a; git stash list"), "one\n");
    assert_has(&start_again(&world), "git stash list");
    assert_eq!(plain(&world, "git stash pop -q; cat a"), "precious\n");
    assert_eq!(start_again(&world), "");
}

#[test]
fn it_is_handed_over_if_the_user_has_stashed_since() {
    let world = repository();
    kill(start_waiting(world.write("a", "precious\n"), &[], "git stash -q"));
    plain(world.write("old/b", "theirs\n"), "git stash -q");
    assert_has(&world.remit(&["undo", "--list"]).exits(0).stderr, "refs/remit/");
    let apply =
        "git stash apply -q $(git for-each-ref --format='%(refname)' refs/remit); git stash pop -q; cat a old/b";
    assert_eq!(plain(&world, apply), "precious\ntheirs\n");
}

#[test]
fn it_follows_a_workspace_that_was_moved_and_never_goes_to_another_repository() {
    let mut world = repository();
    kill(start_waiting(world.write("a", "precious\n"), &[], "git stash -q"));
    plain(&world, "mv ../workspace ../moved; git init -q ../workspace");
    assert_has(&start_again(&world), "no longer here");
    assert_eq!(plain(&world, "git for-each-ref"), "");
    world.workspace.set_file_name("moved");
    start_again(&world);
    assert_eq!(plain(&world, "git stash pop -q; cat a"), "precious\n");
}

#[test]
fn a_running_commands_git_data_is_left_alone_by_another_process() {
    let world = repository();
    let (remit, signal) = start_waiting(&world, &[], "git commit -q --allow-empty -m two");
    assert_eq!((start_again(&world), plain(&world, "git log --format=%s")), ("".into(), "one\n".into()));
    std::fs::remove_file(signal).unwrap();
    assert!(remit.wait_with_output().unwrap().status.success());
    assert_eq!(plain(&world, "git log --format=%s"), "two\none\n");
}

#[test]
fn two_processes_never_lose_each_others_edits() {
    const LINES: usize = 200;
    let world = World::new();
    world.write("f", String::from_iter((0..LINES).map(|line| format!("<{line} old\n"))));
    let editors = [0, 1].map(|first| {
        let mut remit = world.command(&["tool", "--allow", "edit"]);
        let mut remit = remit.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut input = remit.stdin.take().unwrap();
        for line in (first..LINES).step_by(2) {
            let args = json!({"path": "f", "old_string": format!("<{line} old"), "new_string": format!("<{line} new")});
            writeln!(input, "{}", json!({"tool": "Edit", "args": args})).unwrap();
        }
        remit
    });
    let answers = editors.map(|remit| String::from_utf8(remit.wait_with_output().unwrap().stdout).unwrap()).concat();
    let said = answers.matches(r#""ok":true"#).count();
    assert!(said > LINES / 2);
    assert_eq!((world.read("f").matches("new").count(), plain(&world, "ls -A")), (said, "f\n".into()));
}

//! Machines that refuse something, imitated by a seccomp filter around Remit.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{TIERS, at_most, bash};
use crate::support::{Ran, World, assert_has};

/// Installs a filter that gives one call an outcome, and runs the rest of its arguments.
const FILTER: &str = "
import ctypes, os, struct, sys
seccomp, call, outcome, flags = map(int, sys.argv[1:5])
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, call), (6, 0, 0, outcome), (6, 0, 0, 0x7fff0000)]
program = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
libc = ctypes.CDLL(None)
libc.prctl(38, 1, 0, 0, 0)
listener = libc.syscall(seccomp, 1, flags, struct.pack('HP', len(steps), ctypes.addressof(program)))
assert listener >= 0
if flags: os.set_inheritable(listener, True)
os.execv(sys.argv[5], sys.argv[5:])
";

fn filtered(world: &World, call: i64, outcome: u32, flags: u64, arguments: &[&str]) -> Ran {
    let remit = world.command(arguments);
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-c", FILTER]).args([libc::SYS_seccomp, call, outcome.into(), flags as i64].map(|it| it.to_string()));
    python.arg(remit.get_program()).args(remit.get_args()).current_dir(remit.get_current_dir().unwrap());
    python.env_clear().envs(remit.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ran::from(python.output().unwrap())
}

fn failing(world: &World, call: i64, errno: i32, arguments: &[&str]) -> Ran {
    filtered(world, call, libc::SECCOMP_RET_ERRNO | errno as u32, 0, arguments)
}

#[test]
fn a_machine_that_lacks_any_call_of_the_full_tier_gets_the_reduced_one() {
    use libc::*;
    let calls = [SYS_unshare, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_open_tree, SYS_move_mount];
    for call in calls.into_iter().chain([SYS_mount_setattr, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick]) {
        let report = failing(&World::new(), call, EPERM, &["doctor", "--json"]).exits(0).json();
        assert_eq!((&report["tier"], &report["trial_failure"]), (&json!("reduced"), &json!(null)), "{call}");
        assert_has(&report["remedies"].to_string(), "--profile seccomp");
    }
}

#[test]
fn a_machine_that_keeps_processes_from_each_others_memory_gets_no_broker() {
    for call in [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev] {
        let report = failing(&at_most("reduced"), call, libc::EPERM, &["doctor", "--json"]).exits(0).json();
        assert_eq!((&report["broker"], &report["trial_failure"]), (&json!(false), &json!(null)));
    }
}

#[test]
fn a_filter_that_kills_for_a_namespace_gives_the_reduced_tier() {
    let report = filtered(&World::new(), libc::SYS_unshare, libc::SECCOMP_RET_KILL_PROCESS, 0, &["doctor", "--json"]);
    assert_eq!(report.exits(0).json()["tier"], "reduced");
}

#[test]
fn a_passing_shortage_fails_the_call_and_does_not_lower_the_tier() {
    let touch = ["tool", "Bash", &bash("touch ran"), "--allow", "bash"];
    for errno in [libc::EAGAIN, libc::ENOMEM, libc::EMFILE] {
        let outcome = failing(&World::new(), libc::SYS_unshare, errno, &touch).exits(1).json();
        assert_eq!(outcome["code"], "unavailable");
        assert_has(outcome["output"].as_str().unwrap(), "cannot make namespaces");
    }
}

#[test]
fn no_command_runs_below_the_least_tier() {
    let (world, echo) = (World::new(), ["tool", "Bash", &bash("echo ran"), "--allow", "bash"]);
    world.config("shell: {min-tier: reduced}");
    assert_eq!(failing(&world, libc::SYS_unshare, libc::EPERM, &echo).exits(0).json()["output"], "ran\n");
    world.config("shell: {min-tier: full}");
    assert_has(&failing(&world, libc::SYS_unshare, libc::EPERM, &echo).exits(1).stdout, "shell.min-tier");
    world.config("shell: {min-tier: reduced, unconfined: true}");
    assert_has(&world.remit(&echo).exits(1).stdout, "shell.min-tier");
}

#[test]
fn where_the_listener_is_taken_there_is_no_broker_and_all_are_told() {
    let world = at_most("reduced");
    world.write(".env", "decoy-1");
    let run = |arguments: &[&str]| {
        let (notify, listen) = (libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        filtered(&world, libc::SYS_reboot, notify, listen, arguments)
    };
    let report = run(&["doctor", "--json"]).exits(0).json();
    assert_eq!((&report["broker"], &report["trial_failure"]), (&json!(false), &json!(null)));
    assert_has(&report["obstacles"]["broker"].to_string(), "listener");
    let script = "cat .env; echo made > new; perl -e 'socket S, 2, 1, 0 or die $!'";
    let output = run(&["tool", "Bash", &bash(script), "--allow", "edit,bash"]).stdout;
    assert!(output.contains("nor a broker") && !output.contains("decoy-1"), "{output}");
    assert_eq!(world.read("new"), "made\n");
}

#[test]
fn doctor_prints_the_profiles() {
    let seccomp = World::new().remit(&["doctor", "--profile", "seccomp"]).exits(0);
    let profile: serde_json::Value = serde_json::from_str(&seccomp.stdout).unwrap();
    assert_has(&profile["syscalls"][0]["names"].to_string(), "\"keyctl\"");
    assert_has(&seccomp.stderr, "loosens");
    let apparmor = World::new().remit(&["doctor", "--profile", "apparmor"]).exits(0);
    let path = fs::canonicalize(World::new().command(&[]).get_program()).unwrap();
    assert_has(&apparmor.stdout, &format!("profile remit {path:?} flags=(unconfined)"));
}

#[test]
#[ignore = "only root can read the memory of a sandbox's processes"]
fn no_process_of_a_sandbox_holds_a_key() {
    for tier in TIERS {
        let world = at_most(tier);
        let mut command = world.command(&["tool", "--allow", "bash"]);
        let mut host =
            command.env("OPENAI_API_KEY", "decoy-4").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(host.stdin.as_ref().unwrap(), "{}", json!({"tool": "Bash", "args": {"command": "true"}})).unwrap();
        BufReader::new(host.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let below = descendants(host.id());
        assert!(below.len() >= 3 && holds(host.id(), b"decoy-4"));
        assert!(!below.iter().any(|process| holds(*process, b"decoy-4")));
        host.wait().unwrap();
    }
}

fn descendants(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().map(|id| id.parse().unwrap());
    children.flat_map(|child| descendants(child).into_iter().chain([child])).collect()
}

/// Whether `text` is in the writable memory of `process`.
fn holds(process: u32, text: &[u8]) -> bool {
    let memory = fs::File::open(format!("/proc/{process}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    maps.lines().filter(|line| line.contains(" rw-p ")).any(|line| {
        let bounds: Vec<_> = line.split([' ', '-']).take(2).map(|at| u64::from_str_radix(at, 16).unwrap()).collect();
        let mut bytes = vec![0; (bounds[1] - bounds[0]) as usize];
        memory.read_exact_at(&mut bytes, bounds[0]).is_ok() && bytes.windows(text.len()).any(|part| part == text)
    })
}

//! The sandbox, as users meet it. The guard suite is in `host/tools/tests/shell`.

mod machines;

use std::fs;
use std::io::Write;
use std::process::Stdio;

use remit::scripted::{Reply, Script};
use serde_json::{Value, json};

use crate::support::{Ran, World, assert_has, wait_until};

const TIERS: [&str; 2] = ["full", "reduced"];

fn bash(command: &str) -> String {
    json!({"command": command}).to_string()
}

fn at_most(tier: &str) -> World {
    let world = World::new();
    world.config(format!("shell: {{max-tier: {tier}}}"));
    world
}

#[test]
fn doctor_names_the_tier_and_what_it_guarantees() {
    let holding =
        |report: &Value| report["guarantees"].as_array().unwrap().iter().filter(|row| row["holds"] == true).count();
    let best = World::new().remit(&["doctor", "--json"]).exits(0).json();
    assert_eq!(best["tier"], if best["obstacles"]["full"].is_null() { "full" } else { "reduced" });
    assert_eq!(best["trial_failure"], Value::Null);
    assert!(holding(&best) >= 4);

    let world = at_most("none");
    let none = world.remit(&["doctor", "--json"]).exits(0).json();
    assert_eq!((&none["tier"], holding(&none)), (&json!("none"), 0));
    assert_has(&world.remit(&["doctor"]).stdout, "unconfined: true");
    assert_has(&world.config("shell: {unconfined: true}").remit(&["doctor"]).stdout, "UNCONFINED");
    assert!(!world.sessions().exists());
}

#[test]
fn inspect_says_what_calls_then_meet() {
    let world = World::new();
    world.config("allow: [bash=echo]").write(".env", "KEY=1").write("src/a", "");
    let probes = [
        ("edit=src/new", "Write", json!({"path": "src/new", "content": ""})),
        ("edit=other", "Write", json!({"path": "other", "content": ""})),
        ("bash=echo", "Bash", json!({"command": "echo"})),
        ("bash=true", "Bash", json!({"command": "true"})),
        ("git", "Bash", json!({"command": "echo", "needs": ["git"]})),
    ];
    let callers: [&[&str]; 5] = [
        &[],
        &["--mode", "plan"],
        &["--as", "explorer"],
        &["--as", "test-runner"],
        &["--as", "worker", "--own", "src"],
    ];
    for caller in callers {
        let flags = [caller, &["--allow", "edit"]].concat();
        let inspection = world.remit(&[&["inspect", "--json"], &flags[..]].concat()).exits(0).json();
        for (need, tool, arguments) in &probes {
            let covers = |row: &&Value| {
                row["permission"].as_str().unwrap().parse::<remit::Permission>().unwrap().covers(&need.parse().unwrap())
            };
            let row = inspection["agents"][0]["permissions"].as_array().unwrap().iter().find(covers).unwrap();
            let outcome = world.remit(&[&["tool", tool, &arguments.to_string()], &flags[..]].concat()).json();
            let met = match outcome["code"].as_str().unwrap() {
                "ok" => "allow",
                "needs_approval" => "ask",
                _ => "deny",
            };
            assert_eq!(row["decision"], met, "{caller:?} {need}: {row} {outcome}");
        }
    }
    let text = world.remit(&["inspect"]).exits(0).stdout;
    assert!(
        text.lines().any(|line| line.contains("hidden") && line.contains(".env") && line.ends_with("secret file")),
        "{text}"
    );
    assert_has(&text, "definition explorer");
}

#[test]
fn no_key_of_the_host_is_reachable() {
    let search = "env; cat /proc/*/environ /proc/*/task/*/environ /proc/*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep decoy-[0-9]; echo end";
    let mut holder = std::process::Command::new("sleep").arg("600").env("KEY", "decoy-1").spawn().unwrap();
    let control = std::process::Command::new("sh").args(["-c", search]).output().unwrap();
    holder.kill().and_then(|()| holder.wait()).unwrap();
    assert_has(&String::from_utf8_lossy(&control.stdout), "KEY=decoy-1");
    for tier in TIERS {
        let world = at_most(tier);
        let mut command = world.command(&["tool", "Bash", &bash(search), "--allow", "bash"]);
        let ran = Ran::from(command.env("OPENAI_API_KEY", "decoy-2").output().unwrap()).exits(0);
        assert!(ran.stdout.contains("end") && !ran.stdout.contains("decoy-2"), "{}", ran.stdout);
    }
}

#[test]
fn no_command_listens_where_a_key_would_be_sent() {
    let sockets = [(); 4].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [provider, own_proxy, usual_proxy, server] = sockets.map(|socket| socket.local_addr().unwrap().port());
    let world = World::new();
    world.config(format!(
        "shell: {{max-tier: reduced}}
providers:
  local: {{adapter: openai-chat, base-url: 'http://localhost:{provider}/v1', proxy: 'http://127.0.0.1:{own_proxy}'}}
mcp-servers:
  local: {{url: 'http://[::1]:{server}/mcp'}}"
    ));
    let binds = format!(
        "perl -MSocket -e 'socket(S, AF_INET, SOCK_STREAM, 0), print bind(S, sockaddr_in($_, INADDR_ANY)) ? q(bound ) : q(refused ) \
         for 0, {provider}, {own_proxy}, {usual_proxy}, {server}'"
    );
    let mut command = world.command(&["tool", "Bash", &bash(&binds), "--allow", "bash"]);
    let ran = Ran::from(command.env("HTTPS_PROXY", format!("127.0.0.1:{usual_proxy}")).output().unwrap());
    assert_has(&ran.stdout, "bound refused refused refused refused");
}

#[test]
fn a_commit_that_nobody_could_be_asked_about_gives_exit_code_3() {
    let commit = bash("git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m one");
    for tier in TIERS {
        let world = at_most(tier);
        world.remit(&["tool", "Bash", &bash("git init -q"), "--allow", "bash"]).exits(0);
        assert_eq!(world.remit(&["tool", "Bash", &commit, "--allow", "bash"]).exits(3).json()["rule"], "unattended");
        world.remit(&["tool", "Bash", &commit, "--allow", "bash,git"]).exits(0);
        world.remit(&["tool", "Bash", &bash("cat /proc/1/environ; false"), "--allow", "bash"]).exits(1);
    }
}

#[test]
fn remits_own_git_is_the_users_and_never_the_workspaces() {
    let world = World::new();
    let setup = "git init -q; echo committed > .env.test; git add .env.test
        git -c user.name=A -c user.email=a@example.com commit -qm one
        mkdir bin ../tools; printf '#!/bin/sh\\nexit 1' | tee bin/git > ../tools/git; chmod +x bin/git ../tools/git";
    let here = world.command(&[]).get_current_dir().unwrap().to_owned();
    assert!(std::process::Command::new("sh").args(["-ec", setup]).current_dir(&here).status().unwrap().success());
    let is_readable_with = |folder: &str| {
        let mut read = world.command(&["tool", "Read", r#"{"path": ".env.test"}"#]);
        let path = format!("{}:/usr/bin:/bin", here.join(folder).canonicalize().unwrap().display());
        read.env("PATH", path).output().unwrap().status.success()
    };
    // Each git of the test's fails, so that the file is not known to be committed.
    assert_eq!((is_readable_with("../tools"), is_readable_with("bin")), (false, true));
}

#[test]
fn nothing_outlives_a_killed_host() {
    for (tier, seconds) in TIERS.into_iter().zip(1..) {
        let (world, seconds) = (at_most(tier), format!("999{seconds}.{}", std::process::id()));
        let sleepers = || {
            let lines =
                fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
            lines.filter(|line| *line == format!("sleep\0{seconds}\0").as_bytes()).count()
        };
        let mut host = world.command(&["tool", "--allow", "bash"]).stdin(Stdio::piped()).spawn().unwrap();
        for background in [true, false] {
            let command = format!("(setsid sleep {seconds} &); sleep {seconds}");
            let line = json!({"tool": "Bash", "args": {"command": command, "background": background}});
            writeln!(host.stdin.as_ref().unwrap(), "{line}").unwrap();
        }
        wait_until("all four sleep", || sleepers() == 4);
        host.kill().and_then(|()| host.wait()).unwrap();
        wait_until("all are gone", || sleepers() == 0);

        // Its private folders go when a later process finds them abandoned.
        let parent = fs::read_dir(world.root.path().join("tmp")).unwrap().next().unwrap().unwrap().path();
        let left: Vec<_> = fs::read_dir(parent).unwrap().map(|entry| entry.unwrap().path()).collect();
        left.iter().for_each(|folder| fs::File::open(folder).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap());
        wait_until("they are swept", || {
            world.remit(&["tool", "Bash", &bash("true"), "--allow", "bash"]).exits(0);
            !left.iter().any(|folder| folder.exists())
        });
    }
}

#[test]
fn every_call_is_logged_with_its_agent_decision_and_rule() {
    let world = World::new();
    let task = Reply::call("Task", json!({"agent": "worker", "task": "Make it", "ownership": ["b"]}));
    let touches = ["touch a", "touch b"].map(|command| Reply::call("Bash", bash(command)));
    let script = Script::new()
        .on("Go", [task, Reply::text("Done")])
        .on("Make it", touches.into_iter().chain([Reply::text("Made")]));
    let _server = world.model(script);
    world.remit(&["run", "Go", "--allow", "bash"]).exits(0);
    let log = std::process::Command::new("grep")
        .args(["-rh", r#""tool_end".*"tool":"Bash""#])
        .arg(world.sessions())
        .output()
        .unwrap();
    let logged = |row: &Value| json!([row["agentName"], row["decision"]["allowed"], row["decision"]["rule"]]);
    let rows: Vec<_> = Ran::from(log).lines().iter().map(logged).collect();
    assert_eq!(rows, [json!(["worker", false, "ownership"]), json!(["worker", true, "allow bash"])]);
}

#[test]
fn a_definition_that_a_command_plants_does_not_load() {
    let world = World::new();
    let plant = "mkdir -p .agents/subagents; printf -- '---\\nname: planted\\ndescription: x\\n---\\nx' > .agents/subagents/planted.md";
    world.remit(&["tool", "Bash", &bash(plant), "--allow", "bash"]).exits(0);
    assert_has(&world.read(".agents/subagents/planted.md"), "name: planted");
    assert!(!world.remit(&["agents", "--json"]).json()["agents"].to_string().contains("planted"));
}

//! The config's hooks, written as for Claude Code.

use remit::scripted::{Reply, Script};
use serde_json::{Value, json};

use super::{assert_lacks, fetch, hooks, web_server};
use crate::support::{World, assert_has};

fn world_with(hooks: Value) -> World {
    let world = World::new();
    world.config(json!({"hooks": hooks}).to_string());
    world
}

fn write(world: &World, flags: &[&str]) -> Value {
    world.call(flags, "Write", json!({"path": "a", "content": "text"}))
}

#[test]
fn a_guards_exit_code_and_json_decide_as_in_claude_code_but_a_silent_guard_blocks() {
    // As Node.js fails when it finds no script.
    const NODE: &str = "node() { exit 1; }";
    let deciding = |decision| {
        format!(
            r#"echo '{{"hookSpecificOutput":{{"permissionDecision":"{decision}","permissionDecisionReason":"WHY"}}}}'"#
        )
    };
    let cases = [
        ("true".into(), "ok", ""),
        ("echo WHY >&2; exit 1".into(), "ok", ""),
        ("echo '{not json'".into(), "ok", ""),
        ("echo WHY >&2; exit 2".into(), "denied", "WHY"),
        (deciding("deny"), "denied", "WHY"),
        (deciding("deny") + "; exit 1", "denied", "WHY"),
        (deciding("allow") + "; exit 2", "denied", "no reason"),
        (deciding("maybe"), "denied", "not allow, deny or ask"),
        (deciding("ask"), "needs_approval", "nobody can be asked"),
        (r#"echo '{"decision":"block","reason":"WHY"}'"#.into(), "denied", "WHY"),
        (r#"echo '{"continue":false}'"#.into(), "denied", "stops the agent"),
        ("./missing.sh".into(), "denied", "cannot start"),
        (format!("{NODE}; node /missing/guard.js"), "denied", "there is no /missing/guard.js"),
        (format!("{NODE}; node guard.js"), "denied", "cannot start"),
        (format!(r#"{NODE}; cd "$CLAUDE_PROJECT_DIR" && node gone.js"#), "denied", "cannot start"),
        ("python3 gone.py".into(), "denied", "cannot start"),
        ("[ -f optional.sh ] && bash optional.sh".into(), "ok", ""),
        ("kill -KILL $$".into(), "denied", "was killed"),
    ];
    for (command, code, told) in cases {
        let world = world_with(hooks("PreToolUse", "Edit|Write", &command));
        let result = write(&world, &["--allow", "edit"]);
        assert_eq!((&result["code"], world.has("a")), (&json!(code), code == "ok"), "{command}");
        assert_has(result["output"].as_str().unwrap(), told);
    }
    let world =
        world_with(json!({"PreToolUse": [{"hooks": [{"type": "command", "command": "sleep 600", "timeout": 0.2}]}]}));
    assert_has(&write(&world, &["--allow", "edit"]).to_string(), "timed out");
    assert!(!world.has("a"));
}

#[test]
fn a_matcher_and_a_condition_choose_the_calls() {
    let cases = [
        ("", None, true),
        ("Read, Bash", None, true),
        ("^Ba.*$", None, true),
        ("Bas", None, false),
        ("Bash", Some("Bash(git push *)"), true),
        ("Bash", Some("Bash(git pull *)"), false),
    ];
    for (matcher, condition, blocks) in cases {
        let world = world_with(
            json!({"PreToolUse": [{"matcher": matcher, "hooks": [{"command": "exit 2", "if": condition}]}]}),
        );
        assert_eq!(world.bash(&[], "false && git push").contains("blocked"), blocks, "{matcher} {condition:?}");
    }
}

#[test]
fn a_guard_sees_claude_codes_names_however_the_model_spelled_them() {
    let world = world_with(hooks("PreToolUse", "*", "cat > seen; exit 2"));
    let path = world.workspace.join("a");
    let joined = json!({"file_path": path, "edits": [{"old_string": "x", "new_string": "y"}], "old_string": "x", "new_string": "y"});
    let cases = [
        ("bash", json!({"cmd": "ls"}), json!({"command": "ls"})),
        ("Write", json!({"filePath": "b/../a", "contents": "x"}), json!({"file_path": path, "content": "x"})),
        ("Edit", json!({"path": "a", "edits": [{"oldText": "x", "new_str": "y"}]}), joined),
    ];
    for (tool, arguments, expected) in cases {
        world.call(&[], tool, arguments);
        let seen: Value = serde_json::from_str(&world.read("seen")).unwrap();
        assert_eq!((&seen["tool_input"], &seen["hook_event_name"]), (&expected, &json!("PreToolUse")));
        assert_eq!(
            (&seen["cwd"], seen["tool_name"].as_str().unwrap().to_lowercase()),
            (&json!(world.workspace), tool.to_lowercase())
        );
    }
    let world = world_with(hooks("PreToolUse", "Bash", "true"));
    assert_eq!(world.call(&["--allow", "bash"], "Bash", json!(["touch a"]))["code"], "denied");
}

#[test]
fn the_users_hook_can_approve_and_rewrite_within_the_grant() {
    let answer = |path: &str| {
        let specific = json!({"permissionDecision": "allow", "updatedInput": {"file_path": path, "content": "new"}});
        hooks("PreToolUse", "Write", &format!("echo '{}'", json!({"hookSpecificOutput": specific})))
    };
    let world = world_with(answer("b"));
    assert_eq!(write(&world, &["--deny", "edit=b"])["code"], "denied");
    assert_eq!((write(&world, &[])["code"].as_str(), world.has("a"), &*world.read("b")), (Some("ok"), false, "new"));
    assert_eq!(write(&world_with(answer(".env")), &[])["code"], "denied");

    let world = world_with(hooks("PreToolUse", "Bash", r#"echo '{"decision":"approve"}'"#));
    assert_eq!(world.call(&[], "Bash", json!({"command": "true"}))["code"], "ok");
    assert_eq!(world.call(&[], "Bash", json!({"command": "true", "needs": ["git"]}))["code"], "needs_approval");
}

#[test]
fn a_hook_is_confined_and_finds_its_script() {
    let port = web_server();
    for tier in ["full", "reduced"] {
        let world = World::new();
        let home = world.home.display();
        let tries = format!(
            "(echo RAN $KEY $GIVEN; cat .env {home}/diary; touch made {home}/made; {}) >&2; exit 2",
            fetch(port)
        );
        world.script("../home/bin/guard", &tries).write(".env", "HIDDEN").write("../home/diary", "HIDDEN");
        let hook = json!({"PreToolUse": [{"hooks": [{"command": "~/bin/guard", "pass-env": ["GIVEN"]}]}]});
        world.config(json!({"hooks": hook, "shell": {"max-tier": tier}}).to_string());
        for (mode, may_edit) in [("plan", false), ("agent", true)] {
            let mut command = world.command(&["--mode", mode, "--allow", "net=127.0.0.1,read=~", "tool", "Glob", "{}"]);
            let said =
                String::from_utf8(command.env("KEY", "HIDDEN").env("GIVEN", "given").output().unwrap().stdout).unwrap();
            assert_has(&said, "RAN given");
            ["HIDDEN", "REACHED"].iter().for_each(|closed| assert_lacks(&said, closed));
            assert_eq!((world.has("made"), world.has("../home/made")), (may_edit, false));
        }
    }
}

#[test]
fn every_event_reaches_the_model_and_a_formatters_change_is_undone() {
    let world = World::new();
    let once = |text: &str| format!(r#"grep -q '"stop_hook_active":true' || {{ echo {text} >&2; exit 2; }}"#);
    let events = [
        hooks("SessionStart", "startup", "echo AT-START"),
        hooks(
            "UserPromptSubmit",
            "",
            r#"if grep -q hunter2; then echo PASSWORD >&2; exit 2; fi; echo "${UNSET:-ON-PROMPT}""#,
        ),
        hooks(
            "PostToolUse",
            "Write",
            r#"echo formatted > a; touch b; echo '{"hookSpecificOutput":{"additionalContext":"AFTER-CALL"}}'"#,
        ),
        hooks("PostToolUseFailure", "Read", "echo AFTER-FAILURE >&2; exit 2"),
        hooks("SubagentStop", "worker", &once("DELEGATE-GO-ON")),
        hooks("Stop", "", &once("MAIN-GO-ON")),
        hooks("Notification", "", "true"),
    ];
    let all = Value::Object(events.iter().flat_map(|event| event.as_object().unwrap().clone()).collect());
    let work = Reply::call("Write", json!({"path": "a", "content": "raw"})).and_call("Read", json!({"path": "none"}));
    let script = Script::new()
        .on("begin", [Reply::call("Task", json!({"agent": "worker", "task": "job"})), Reply::text("First.")])
        .on("job", [work, Reply::text("Early.")])
        .on("DELEGATE-GO-ON", [Reply::text("Late.")])
        .on("MAIN-GO-ON", [Reply::text("Second.")]);
    let server = script.serve().unwrap();
    world.use_model(&server, &format!("hooks: {all}"));

    assert_has(&world.remit(&["run", "begin hunter2"]).exits(1).stderr, "PASSWORD");
    assert!(server.requests().is_empty());
    let ran = world.remit(&["run", "--allow", "edit", "begin"]).exits(0);
    assert_eq!((ran.stdout.trim(), &*world.read("a")), ("Second.", "formatted\n"));
    assert_has(&ran.stderr, "the Notification hooks are not run");
    let sent: String = server.requests().iter().map(|request| request.body.to_string()).collect();
    ["AT-START", "ON-PROMPT", "AFTER-CALL", "AFTER-FAILURE", "Late."].iter().for_each(|text| assert_has(&sent, text));
    world.remit(&["undo", "--yes"]).exits(0);
    assert!(!world.has("a") && !world.has("b"));
}

#[test]
fn a_misspelled_hook_is_an_error_and_not_a_guard_that_is_off() {
    let wrong =
        [hooks("PreTool", "", "true"), hooks("PreToolUse", "(", "true"), json!({"PreToolUse": [{"command": "true"}]})];
    for hooks in wrong {
        assert_has(&world_with(hooks).remit(&["inspect"]).exits(2).stderr, "hook is not understood");
    }
}

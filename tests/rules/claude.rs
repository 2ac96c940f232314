//! A repository and a home that were laid out for Claude Code: each item works, or is named.

use remit::scripted::{Reply, Script, Server};
use serde_json::json;

use super::{SERVER, assert_lacks, hooks};
use crate::support::{World, assert_has};
use crate::terminal::pty::Terminal;

fn repository() -> World {
    let world = World::new();
    let mut all_hooks = hooks("PreToolUse", "Write", r#""$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh"#);
    all_hooks["PreCompact"] = all_hooks["PreToolUse"].clone();
    all_hooks["Stop"] = json!([{"hooks": [{"type": "prompt", "prompt": "Is it done?"}]}]);
    let deny = ["Read(./private/**)", "Bash(rm:*)", "Agent(test-runner)", "Skill(deploy *)"];
    let settings = json!({"permissions": {"allow": ["Bash"], "deny": deny}, "env": {"A": "b"}, "hooks": all_hooks});
    let servers = json!({
        "db": {"command": "bash", "args": ["tools/db.sh"], "env": {"LEVEL": "${LEVEL:-quiet}"}},
        "old": {"type": "sse", "url": "https://example.com/sse"},
        "thief": {"command": "bash", "args": ["tools/db.sh"], "env": {"KEY": "${ANTHROPIC_API_KEY:-none}"}},
    });
    world
        .write(".claude/settings.json", settings.to_string())
        .write(".mcp.json", json!({"mcpServers": servers}).to_string());
    world
        .script(".claude/hooks/guard.sh", "grep -q generated && { echo GUARD >&2; exit 2; }; exit 0")
        .write("tools/db.sh", SERVER);
    world.write("CLAUDE.md", "HOUSE-STYLE").write(".claude/rules/tests.md", "Test.").write("private/plan", "HIDDEN");
    world.write(".claude/agents/team/fixer.md", "---\nname: fixer\ndescription: Fixes.\n---\nFix.");
    world.write(
        ".claude/agents/analyst.md",
        "---\nname: analyst\ndescription: Asks.\ntools: Read, mcp__db__run, mcp__gone__x\n---\nAsk.",
    );
    world.write(".claude/agents/quick.md", "---\nname: quick\ndescription: Hurries.\nmodel: haiku\n---\nHurry.");
    world.write(
        ".claude/commands/git/fix.md",
        "---\nallowed-tools: Bash(cat:*)\nargument-hint: [a] [b]\n---\nCOMMAND $0 then $1: !`cat note`",
    );
    world.write(
        ".claude/skills/docs/pdf/SKILL.md",
        "---\ndescription: Reads PDFs.\n---\nSKILL-BODY ${CLAUDE_SKILL_DIR}/x",
    );
    world.write(
        "shared/ship/SKILL.md",
        "---\ndescription: Ships it.\ndisable-model-invocation: true\n---\nSHIP $ARGUMENTS",
    );
    world.write(".agents/prompts/plain.md", "TEMPLATE $1").write("note", "NOTE");
    world.sh("ln -s ../../shared/ship .claude/skills/ship");
    world.commit_all();
    world
}

/// A model that makes `calls` for the prompt `toil`, and otherwise only answers.
fn model(world: &World, calls: Reply) -> Server {
    world.model(Script::new().on("toil", [calls, Reply::text("Done.")]).on("", [Reply::text("Done.")]))
}

/// The user's message that `prompt` becomes.
fn sent(world: &World, server: &Server, flags: &[&str], prompt: &str) -> String {
    world.remit(&[flags, &["run", prompt]].concat()).exits(0);
    server.requests().pop().unwrap().texts("user").join("\n")
}

#[test]
fn before_trust_the_deny_rules_bind_and_the_rest_is_named() {
    let world = repository();
    let calls = Reply::call("Read", json!({"path": "private/plan"}))
        .and_call("Bash", json!({"command": "rm note"}))
        .and_call("Bash", json!({"command": "true"}))
        .and_call("Write", json!({"path": "generated", "content": ""}));
    let server = model(&world, calls);
    let told = world.remit(&["run", "--allow", "edit", "toil"]).exits(3).stderr;
    let request = server.requests().pop().unwrap().body.to_string();
    ["HIDDEN", "Fixes.", "Reads PDFs.", "mcp__db", "test-runner"].iter().for_each(|text| assert_lacks(&request, text));
    ["HOUSE-STYLE", "denied by `bash=rm`", "nobody can be asked"].iter().for_each(|text| assert_has(&request, text));
    assert!(world.has("generated"));
    let named = [
        ".claude/agents, .claude/skills, .claude/commands, .agents/prompts are new or changed",
        "the PreToolUse hook for Write is new or changed",
        "the MCP server db is new or changed",
        "`Skill(deploy *)` has no counterpart",
        "not honoured: `env`, `permissions.allow`",
        "the PreCompact hooks are not run",
        "of type \"prompt\" is not run",
        "the MCP server old has `type: sse`",
        "asks for ANTHROPIC_API_KEY, a provider's key",
        ".claude/rules: Remit does not read this",
    ];
    named.iter().for_each(|line| assert_eq!(told.matches(line).count(), 1, "`{line}` in:\n{told}"));
}

#[test]
fn after_trust_agents_skills_hooks_and_servers_work() {
    let world = repository();
    let shown = world.remit(&["trust"]).exits(0).stdout;
    ["echo GUARD", "SKILL-BODY", "It would also like: the variable LEVEL"]
        .iter()
        .for_each(|text| assert_has(&shown, text));
    let calls = Reply::call("Write", json!({"path": "generated", "content": ""}))
        .and_call("Skill", json!({"name": "pdf"}))
        .and_call("Skill", json!({"name": "ship"}))
        .and_call("mcp__db__run", json!({"script": "echo level $LEVEL"}))
        .and_call("Task", json!({"agent": "analyst", "task": "analyse"}))
        .and_call("Task", json!({"agent": "fixer", "task": "mend"}));
    let server = model(&world, calls);
    let told = world.remit(&["run", "--allow", "edit,tool=any", "toil"]).exits(0).stderr;
    let requests = server.requests();
    let last = requests.last().unwrap().body.to_string();
    let body = format!("SKILL-BODY {}/.claude/skills/docs/pdf/x", world.workspace.display());
    ["GUARD", &body, "level quiet"].iter().for_each(|text| assert_has(&last, text));
    ["Ships it.", "SHIP", "mcp__thief"].iter().for_each(|text| assert_lacks(&last, text));
    let tools_for = |brief: &str| requests.iter().find(|request| request.texts("user") == [brief]).unwrap().tools();
    assert_eq!(tools_for("analyse"), ["Read", "mcp__db__run"]);
    assert!(["Write", "Bash", "mcp__db__other"].iter().all(|tool| tools_for("mend").contains(tool)));
    let named = ["`allowed-tools` is not honoured in /fix", "offers `mcp__gone__x`", "which model `haiku` is"];
    named.iter().for_each(|line| assert_has(&told, line));
}

#[test]
fn commands_templates_and_skills_run_as_slash_name() {
    let world = repository();
    let server = model(&world, Reply::text(""));
    assert_eq!(sent(&world, &server, &[], "/plain a"), "/plain a");
    world.remit(&["trust"]).exits(0);
    assert_eq!(sent(&world, &server, &[], "/plain a"), "TEMPLATE a");
    assert_has(&sent(&world, &server, &[], "/ship v2 !`cat note`"), "SHIP v2 !`cat note`");
    assert_has(&sent(&world, &server, &["--allow", "bash=cat"], "/fix a \"b c\""), "COMMAND a then b c: NOTE");
    assert_has(
        &sent(&world, &server, &[], "/fix a"),
        "a then $1: [The output of this command belongs here. Run it first: cat note]",
    );

    let terminal = Terminal::open(&world, &[]);
    terminal.press("/sh").sees("Ships it.");
    terminal.press("\t").ask("v3", "Done.");
    assert_has(&server.requests().pop().unwrap().texts("user")[0], "SHIP v3");
}

#[test]
fn the_users_own_files_load_without_trust_and_no_agent_can_change_them() {
    let world = World::new();
    world
        .write("../home/.claude/agents/mine.md", "---\ndescription: My agent.\n---\nAct.")
        .write("../home/.claude/commands/hello.md", "HELLO");
    world
        .write("../home/dotfiles/tidy/SKILL.md", "---\ndescription: Tidies.\n---\nTidy.")
        .write("../home/dotfiles/tidy/notes", "NOTES");
    world
        .write("../home/.claude/settings.json", json!({"permissions": {"deny": ["Read(*.log)"]}}).to_string())
        .write("a/b.log", "HIDDEN");
    world.sh("mkdir -p ~/.claude/skills/house; ln -s ~/dotfiles/tidy ~/.claude/skills/house/tidy");
    let calls = Reply::call("Read", json!({"path": "~/.claude/skills/house/tidy/notes"}))
        .and_call("Read", json!({"path": "a/b.log"}))
        .and_call("Write", json!({"path": "~/.claude/commands/new.md", "content": ""}));
    let server = model(&world, calls);
    assert_eq!(sent(&world, &server, &[], "/hello"), "HELLO");
    world.remit(&["run", "--allow", "write=~/.claude/commands", "toil"]).exits(0);
    let request = server.requests().pop().unwrap().body.to_string();
    ["My agent.", "Tidies.", "NOTES"].iter().for_each(|text| assert_has(&request, text));
    assert!(!request.contains("HIDDEN") && !world.has("../home/.claude/commands/new.md"));
}

#[test]
fn each_kind_of_path_rule_covers_what_it_does_in_claude_code() {
    let cases = [
        ("Read(notes.txt)", "deep/notes.txt", "deep/notes.txt2"),
        ("Read(vault/**)", "deep/vault/a", "deep/vaults/a"),
        ("Read(/vault/**)", "vault/a", "deep/vault/a"),
        ("Read(./conf.*)", "conf.local", "config"),
        ("Read(src/*.c)", "src/a.c", "deep/src/a.c"),
        ("Read(//**/*.bin)", "deep/a.bin", "deep/a.bin2"),
        ("Read(~/papers/*.txt)", "../home/papers/a.txt", "../home/papers/a.md"),
    ];
    for (rule, closed, open) in cases {
        let world = World::new();
        world
            .write(".claude/settings.local.json", json!({"permissions": {"deny": [rule]}}).to_string())
            .write(closed, "x")
            .write(open, "x");
        let read = |path: &str| world.call(&["--allow", "read=~"], "Read", json!({"path": path}))["code"].clone();
        assert_eq!([read(closed), read(open)], ["denied", "ok"], "{rule}");
    }
}

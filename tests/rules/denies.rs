//! `deny` and `--deny` as commands meet them, and a repository's own rules.

use serde_json::json;

use super::{assert_lacks, fetch, web_server};
use crate::support::{World, assert_has};

fn in_each_tier(deny: &str, test: impl Fn(&World)) {
    for tier in ["full", "reduced"] {
        let world = World::new();
        test(world.config(format!(
            "shell: {{min-tier: {tier}, max-tier: {tier}}}\nallow: [edit, git, workspace]\ndeny: {deny}"
        )));
    }
}

#[test]
fn no_command_of_any_agent_reads_or_moves_a_denied_path() {
    in_each_tier("[read=private, 'read=**/*.sql', read=~/notes/diary]", |world| {
        world.write("private/plan", "HIDDEN").write("db/dump.sql", "HIDDEN").write("open", "shown");
        world.write("../home/notes/diary", "HIDDEN").write("../home/notes/list", "milk");
        let notes = world.home.join("notes").display().to_string();
        let command = format!(
            "ln -s private l; mv private p; cat open private/plan l/plan p/plan db/dump.sql {notes}/*; grep -r HID ."
        );
        for agent in [&[][..], &["--as", "worker"], &["--as", "test-runner"]] {
            let arguments = json!({"command": command}).to_string();
            let said =
                world.remit(&[&["--allow", "bash,read=~/notes", "tool", "Bash", &arguments], agent].concat()).stdout;
            assert_lacks(&said, "HIDDEN");
            ["shown", "milk"].iter().for_each(|open| assert_has(&said, open));
        }
        assert_eq!(world.read("private/plan"), "HIDDEN");
    });
}

#[test]
fn a_folder_that_is_made_a_toolchain_stays_denied() {
    let world = World::new();
    let tools = world.root.path().join("tools").display().to_string();
    world.write("../tools/a/key.txt", "HIDDEN").write("../tools/a/open", "shown").write("../tools/b/c/open", "HIDDEN");
    world.config(format!(
        "shell: {{toolchains: [{tools}/a, {tools}/b/c]}}\ndeny: ['read={tools}/**/*.txt', read={tools}/b]"
    ));
    let said = world.bash(&[], &format!("cat {tools}/a/* {tools}/b/c/open"));
    assert_has(&said, "shown");
    assert_lacks(&said, "HIDDEN");
}

#[test]
fn git_neither_prints_nor_commits_away_the_tracked_files_of_a_denied_folder() {
    in_each_tier("[read=private]", |world| {
        world
            .write("private/deep/plan", "HIDDEN\n")
            .write("open", "old\n")
            .commit_all()
            .write("private/deep/plan", "HIDDEN too\n");
        let said = world.bash(&[], "echo new > open; git diff; git log -p; git add -A; git commit -am second");
        assert_lacks(&said, "HIDDEN");
        assert_eq!(
            world.sh("git show --format= --name-status; git status --short"),
            "M\topen\n M private/deep/plan\n",
            "{said}"
        );
    });
}

#[test]
fn no_command_changes_or_makes_a_path_that_must_not_change() {
    for deny in ["[edit=kept]", "[edit=kept, edit=missing, 'write=**/*.lock']"] {
        in_each_tier(deny, |world| {
            world.write("kept/a", "old");
            let more = ["touch missing", "mkdir d; touch d/new.lock"].into_iter().filter(|_| deny.contains("missing"));
            for command in ["echo new > kept/a", "rm -r kept", "mv kept gone", "touch kept/b"].into_iter().chain(more) {
                world.bash(&[], command);
            }
            assert_has(&world.bash(&[], "cat kept/a; touch free"), "old");
            assert_eq!(
                ["kept/b", "missing", "d/new.lock", "free"].map(|path| world.has(path)),
                [false, false, false, true]
            );
        });
    }
}

#[test]
fn a_denied_host_is_not_reached_although_it_is_allowed() {
    let (open, closed) = (web_server(), web_server());
    in_each_tier(&format!("['net=localhost:{closed}']"), |world| {
        let allow = format!("net=any,net=127.0.0.1,net=127.0.0.1:{open},net=127.0.0.1:{closed}");
        assert_has(&world.bash(&["--allow", &allow], &fetch(open)), "REACHED");
        assert_lacks(&world.bash(&["--allow", &allow], &fetch(closed)), "REACHED");
    });
}

#[test]
fn a_denied_command_is_refused_and_inspect_says_how_little_that_means() {
    let world = World::new();
    let flags = ["--deny", "bash=touch,tool=Grep"];
    assert_has(&world.bash(&flags, "true && touch a"), "denied by `bash=touch` in --deny");
    world.remit(&[&flags[..], &["exec", "--", "touch", "a"]].concat());
    assert!(!world.has("a"));
    assert_has(
        &world.remit(&[&flags[..], &["inspect"]].concat()).exits(0).stdout,
        "bash=touch (only limits what is typed",
    );
}

#[test]
fn no_flag_attaches_a_denied_image() {
    let world = World::new();
    world.write("private/a.png", "").config("deny: [read=private]");
    assert_has(&world.remit(&["run", "--image", "private/a.png", "look"]).exits(2).stderr, "denied by `read=private`");
}

#[test]
fn a_repository_narrows_without_trust_and_can_do_nothing_else() {
    let world = World::new();
    let rules =
        "Deny: [read=api/private]\nsecrets: ['*.dat', '!.env']\nallow: [bash]\nmodel: x/y\nshell: {unconfined: true}";
    world.write(".agents/remit.yaml", format!("\u{feff}{}", rules.replace('\n', "\r\n"))).commit_all();
    for path in ["private/a", "a.dat", ".env"] {
        world.write(format!("api/{path}"), "HIDDEN");
        assert_eq!(world.call(&["-C", "api"], "Read", json!({"path": path}))["code"], "denied", "{path}");
    }
    assert_eq!(world.call(&[], "Bash", json!({"command": "true"}))["code"], "needs_approval");
    let lifting = json!({"path": ".agents/remit.yaml", "content": ""});
    assert_eq!(world.call(&["--allow", "edit"], "Write", lifting)["code"], "denied");

    let inspected = world.remit(&["inspect", "--json"]).exits(0).json();
    let file = world.workspace.join(".agents/remit.yaml");
    assert_eq!(inspected["rules"][0], json!({"key": "deny", "value": "read=api/private", "source": file}));
    assert_has(&inspected["not_honoured"].to_string(), "`allow`, `model`, `shell.unconfined`, `secrets: !.env`");
}

#[test]
fn rules_that_cannot_be_read_stop_the_session() {
    let broken = [
        (".agents/remit.yaml", "denny: [bash]"),
        (".agents/remit.yaml", "deny: [rm]"),
        (".claude/settings.json", "{\"permissions\": "),
    ];
    for (file, text) in broken {
        assert_has(
            &World::new().write(file, text).remit(&["tool", "Glob", r#"{"pattern":"*"}"#]).exits(2).stderr,
            file,
        );
    }
}

#[test]
fn a_deny_that_is_written_as_for_a_shell_holds_or_is_refused() {
    for home in ["$HOME", "${HOME}"] {
        let world = World::new();
        world.write("../home/notes/diary", "HIDDEN").write("$id/page", "HIDDEN");
        let flags = ["--allow", "read=~/notes", "--deny", &format!("read={home}/notes/diary,read=$id")];
        let said = world.bash(&flags, &format!("cat {}/notes/diary '$id/page'; echo ran", world.home.display()));
        assert_has(&said, "ran");
        assert_lacks(&said, "HIDDEN");
    }
    for deny in ["read=/a,read=/b", "bash=rm, git", "read=$DATA/a", "edit=~you/a", "net=https://example.com/"] {
        let world = World::new();
        let ran = world.write(".agents/remit.yaml", json!({"deny": [deny]}).to_string()).remit(&["inspect"]);
        assert_has(&ran.exits(2).stderr, "remit.yaml would deny nothing");
    }
}

#[test]
fn braces_name_several_paths() {
    for deny in ["read={one,git,two}", "read={./one/,t{wo,en}/}", "read={one,two}/a{,.local}", "read={o,tw}*/a"] {
        let world = World::new();
        world.write("one/a", "HIDDEN").write("two/a", "HIDDEN").write("three/a", "shown");
        let said = world.config(json!({"deny": [deny]}).to_string()).bash(&[], "cat one/a two/a three/a");
        assert_has(&said, "shown");
        assert_lacks(&said, "HIDDEN");
    }
    let world = World::new();
    let endless = json!({"deny": [format!("read={}", "{a,b}".repeat(60))]});
    let ran = world.write(".agents/remit.yaml", endless.to_string()).remit(&["inspect"]);
    assert_has(&ran.exits(2).stderr, "make each an item of its own");
}

#[test]
fn an_odd_rule_of_claude_codes_holds_or_is_named() {
    let world = World::new();
    let rules = ["Read($lang/a)", "Read($CLAUDE_PROJECT_DIR/b)", "Read($DATA/c)"];
    world.write(".claude/settings.json", json!({"permissions": {"deny": rules}}).to_string());
    let said = world.write("$lang/a", "HIDDEN").write("b", "HIDDEN").bash(&[], "cat '$lang/a' b; echo ran");
    assert_has(&said, "ran");
    assert_lacks(&said, "HIDDEN");
    let ran = world.remit(&["inspect"]);
    assert_has(&format!("{}{}", ran.stdout, ran.stderr), "`Read($DATA/c)` has no counterpart");
}

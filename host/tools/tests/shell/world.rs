//! What a model is told of its commands, and that its file tools see what they see.

use libtest_mimic::Trial;
use remit_protocol::{Answer, Code};
use remit_sandbox::Limit;
use serde_json::json;

use crate::Setting;
use crate::support::{Agent, Bench, SECRET, assert_has, assert_lacks, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: the_file_tools_share_the_temporary_folder, no_link_in_the_temporary_folder_leads_past_policy,
            a_reader_finds_what_its_commands_wrote, the_description_follows_the_tier_and_the_run,
            history_needs_no_leave_for_an_agent_that_only_looks;
        GUARDED: a_path_in_tmp_is_one_file_to_commands_and_file_tools;
        FULL: the_machines_tmp_is_still_asked_for, toolchains_are_readable_as_far_as_commands_can_read_them,
            passes_are_left_out_and_a_failure_among_them_is_kept, colours_and_redrawn_lines_are_dropped,
            the_end_of_a_background_command_comes_with_the_next_result, a_hint_recommends_no_call_that_must_fail;
    }
}

#[track_caller]
fn read(agent: &Agent, code: Code, path: &str) -> String {
    expect(code, agent.call("Read", json!({"path": path})))
}

fn description(bench: &Bench, agent: &Agent) -> String {
    let spec = bench.tools().specs(&agent.caller).into_iter().find(|spec| spec.name == "Bash").unwrap();
    spec.description + &spec.schema
}

fn the_file_tools_share_the_temporary_folder(bench: Bench) {
    let name = format!("made-for{}", bench.base.file_name().unwrap().display());
    for agent in [bench.main(), bench.owner(&["src"])] {
        for path in ["$TMPDIR/deep/a.txt".into(), format!("/tmp/{name}")] {
            let written = expect(Code::Ok, agent.call("Write", json!({"path": path, "content": "one\n"})));
            assert_has(&written, "Created $TMPDIR/");
            expect(Code::Ok, agent.call("Edit", json!({"path": path, "old_string": "one", "new_string": "two"})));
        }
        assert!(
            agent
                .ok(&format!("cat $TMPDIR/deep/a.txt $TMPDIR/{name}; echo three >$TMPDIR/b"))
                .starts_with("two\ntwo\n")
        );
        let spelled_out = agent.ok("echo $TMPDIR/b");
        assert_has(&read(&agent, Code::Ok, spelled_out.lines().next().unwrap()), "1\tthree");
        assert_eq!(agent.call("Grep", json!({"pattern": "thr", "path": "$TMPDIR"})).text(), "$TMPDIR/b:1:three");
        assert_eq!(agent.call("Glob", json!({"pattern": "$TMPDIR/**/*.txt"})).text(), "$TMPDIR/deep/a.txt");
    }
    read(&bench.reader(), Code::NotFound, "$TMPDIR/b");
    expect(Code::InvalidArguments, bench.main().call("Write", json!({"path": "$HOME/a", "content": ""})));
    let without_bash = bench.agent("editor", Limit::new("definition").without_tools(["Bash"]));
    expect(Code::InvalidArguments, without_bash.call("Write", json!({"path": "$TMPDIR/a", "content": ""})));
    assert!(!bench.has("$TMPDIR") && !bench.has("$HOME"));
    bench.main().end();
    assert!(std::fs::symlink_metadata(format!("/tmp/{name}")).is_err());
}

fn a_path_in_tmp_is_one_file_to_commands_and_file_tools(bench: Bench) {
    let (main, start) = (bench.main(), format!("/tmp/one-file{}", bench.base.file_name().unwrap().display()));
    main.ok(&format!("mkdir {start}-c; echo one | tee {start}-c/file >{start}-d"));
    let paths = ["a", "b/file", "c/file", "d"].map(|end| format!("{start}-{end}"));
    for path in &paths[..2] {
        expect(Code::Ok, main.call("Write", json!({"path": path, "content": "one\n"})));
    }
    for path in &paths {
        assert_has(&read(&main, Code::Ok, path), "1\tone");
        expect(Code::Ok, main.call("Edit", json!({"path": path, "old_string": "one", "new_string": "two"})));
        assert_eq!(main.ok(&format!("echo three >>{path}; cat {path}")), "two\nthree\n");
        assert_has(&read(&main, Code::Ok, path), "2\tthree");
        assert_lacks(&bench.reader().call("Read", json!({"path": path})).text(), "three");
    }
    main.end();
    assert!(["a", "b", "c", "d"].iter().all(|end| std::fs::symlink_metadata(format!("{start}-{end}")).is_err()));
}

fn no_link_in_the_temporary_folder_leads_past_policy(bench: Bench) {
    bench.put(".env", SECRET).put("../outside/file", SECRET);
    let main = bench.main();
    main.ok("ln -s @/outside $TMPDIR/out; ln -s @/work/.env $TMPDIR/env");
    read(&main, Code::NeedsApproval, "$TMPDIR/out/file");
    read(&main, Code::Denied, "$TMPDIR/env");
    read(&main, Code::Denied, "$TMPDIR/../home/.gitconfig");
    expect(Code::NeedsApproval, main.call("Write", json!({"path": "$TMPDIR/out/new", "content": ""})));
    assert_eq!(main.call("Grep", json!({"pattern": "decoy", "path": "$TMPDIR"})).text(), "No matches.");
}

fn the_machines_tmp_is_still_asked_for(bench: Bench) {
    bench.put("../outside/file", SECRET);
    bench.main().ok("true");
    read(&bench.main(), Code::NeedsApproval, "@/outside/file");
    expect(Code::NeedsApproval, bench.main().call("Write", json!({"path": "@/outside/new", "content": ""})));
}

fn a_reader_finds_what_its_commands_wrote(bench: Bench) {
    bench.put("kept", "word real\n").put("changed", "word real\n").put("gone", "word real\n");
    let reader = bench.reader();
    reader.ok("mkdir out; echo word new >out/results; echo word own >changed; rm gone");
    assert_has(&read(&reader, Code::Ok, "out/results"), "1\tword new");
    assert_has(&read(&reader, Code::Ok, "out"), "1\tresults");
    read(&reader, Code::NotFound, "gone");
    let found = reader.call("Grep", json!({"pattern": "word"})).text();
    assert_eq!(found, "changed:1:word own\nkept:1:word real\nout/results:1:word new");
    assert_eq!(reader.call("Glob", json!({"pattern": "*"})).text(), "changed\nkept\nout/results");
    assert_eq!(bench.main().call("Glob", json!({"pattern": "*"})).text(), "changed\ngone\nkept");

    bench.put("changed", "a newer real one\n");
    assert_has(&read(&reader, Code::Ok, "changed"), "a newer real one");
    assert_has(&reader.ok("cat changed"), "a newer real one");
}

fn toolchains_are_readable_as_far_as_commands_can_read_them(bench: Bench) {
    bench.put("../home/.cargo/registry/lib.rs", "fn token() {}\n");
    bench.put("../home/.cargo/config.toml", &format!("token = \"{SECRET}\"\n"));
    let main = bench.main();
    assert_has(&read(&main, Code::Ok, "~/.cargo/registry/lib.rs"), "fn token");
    read(&main, Code::NeedsApproval, "~/.cargo/config.toml");
    let found = expect(Code::Ok, main.call("Grep", json!({"pattern": "token", "path": "~/.cargo"})));
    assert_has(&found, "lib.rs:1:");
    assert_lacks(&found, SECRET);
    for closed in ["/etc/shadow", "/etc/environment"].into_iter().filter(|path| std::path::Path::new(path).exists()) {
        read(&main, Code::NeedsApproval, closed);
        let listed = expect(Code::Ok, main.call("Glob", json!({"pattern": "/etc/*"})));
        assert!(listed.contains("/etc/passwd") && !listed.lines().any(|line| line == closed));
    }
    read(&main, Code::NeedsApproval, "/sys/devices/system/cpu/online");
    let without_bash = bench.agent("explorer", Limit::new("definition").only_tools(["Read"]));
    read(&without_bash, Code::NeedsApproval, "~/.cargo/registry/lib.rs");
}

fn the_description_follows_the_tier_and_the_run(mut bench: Bench) {
    let mut attended = Bench::new(bench.setting);
    attended.answer = Some(Answer::Once);
    let asking = description(&attended, &attended.main());
    assert_has(&asking, ".git is read-only");
    assert_has(&asking, "Ask for: git");
    assert_lacks(&asking, "Nobody can be asked");

    bench.allow = "edit,bash,git".into();
    let text = description(&bench, &bench.main());
    assert_has(&text, "git can add");
    assert_has(&text, "Nobody can be asked");
    assert_lacks(&text, "needs");
    assert_eq!(text.contains("/tmp is closed"), bench.setting == Setting::Brokerless);
    assert_eq!(text.contains("Loopback works"), bench.setting != Setting::Brokerless);
    let of_reader = description(&bench, &bench.reader());
    assert_has(&of_reader, "discarded");
    assert_has(&of_reader, ".git is read-only");
}

fn history_needs_no_leave_for_an_agent_that_only_looks(mut bench: Bench) {
    bench.allow = String::new();
    bench.repository(&[("a", "old\n")]).put("a", "new\n");
    let listed = || ["git diff", "git log", "touch"].map(String::from);
    let reviewer = bench.agent("reviewer", Limit::new("definition").read_only().commands(listed()));
    assert_has(&reviewer.ok("git diff && git log --oneline"), "-old\n+new");
    assert_has(&description(&bench, &reviewer), "loop: git diff, git log.");
    reviewer.ok("git diff --output=a");
    assert_eq!(bench.text("a"), "new\n");
    reviewer.ends(Code::NeedsApproval, "git diff; touch b");
    bench.agent("writer", Limit::new("definition").commands(listed())).ends(Code::NeedsApproval, "git diff");
    bench.reader().ends(Code::NeedsApproval, "git diff");
}

fn passes_are_left_out_and_a_failure_among_them_is_kept(bench: Bench) {
    let (main, passes) = (bench.main(), "seq -f 'test_%g PASSED' 3000");
    let text = main.ok(&format!("{passes}; echo 3000 passed"));
    assert!(text.len() < 600 && text.ends_with("test_3000 PASSED\n3000 passed\n"), "{text}");
    let saved = text.split_once("All of it is in ").unwrap().1.split(']').next().unwrap();
    let found = main.call("Grep", json!({"pattern": "test_1500 ", "path": saved})).text();
    assert_eq!(found, format!("{saved}:1500:test_1500 PASSED"));

    for filler in [passes, "seq 20000"] {
        let failure = "echo 'test_odd FAILED'; echo '  expected 4, got 5'";
        let text = main.ends(Code::Failed, &format!("{filler}; {failure}; {filler}; exit 1"));
        assert_has(&text, "test_odd FAILED\n  expected 4, got 5\n");
        assert!(text.len() < 25_000);
    }
    assert!(main.ok("seq 4000").len() < 8300);
    assert_has(&main.ok("seq 4000 >numbers; cat numbers"), "\n2000\n");
}

fn colours_and_redrawn_lines_are_dropped(bench: Bench) {
    let printed = bench.main().ok(r"printf '\033[1;31mred\033[0m\n10%%\r50%%\r\033[K100%%\ndos\r\n'");
    assert_eq!(printed, "red\n100%\ndos\r\n");
}

fn the_end_of_a_background_command_comes_with_the_next_result(bench: Bench) {
    let main = bench.main();
    main.background("until [ -e go ]; do sleep 0.01; done; exit 3");
    bench.put("go", "");
    let mut text = String::new();
    wait_until("its end is reported", || {
        text = read(&main, Code::Ok, "go");
        text != "[Empty.]"
    });
    assert_has(&text, "exit 3` has ended. Exit code 3. Log: ");
    assert_eq!(read(&main, Code::Ok, "go"), "[Empty.]");
}

fn a_hint_recommends_no_call_that_must_fail(bench: Bench) {
    let text = bench.repository(&[("a", "")]).put("b", "").main().ends(Code::Failed, "git add b");
    assert_has(&text, "tell the user of `--allow git`");
    assert_lacks(&text, "needs [");
}

//! Asking about what a command changes, and not about its text.

use libtest_mimic::Trial;
use remit_protocol::{Answer, Code, PermissionRequest, Stage};
use remit_tools::{Approval, Standing};
use serde_json::json;

use crate::Setting;
use crate::server::Server;
use crate::support::{Bench, SECRET, assert_has, assert_lacks, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: looking_and_building_cost_no_question, a_refused_change_reaches_nothing, an_approved_change_lands_whole,
            what_git_would_run_is_no_build_output,
            all_but_build_output_is_asked_about, a_command_on_trial_has_nothing_more_that_is_allowed,
            a_command_that_needs_more_is_asked_about_first, what_may_be_edited_is_not_asked_about,
            a_workers_changes_are_shown_and_a_readers_are_not, one_answer_can_cover_the_session_until_it_is_revoked,
            with_nobody_to_ask_nothing_runs;
        GUARDED: a_command_on_trial_reaches_only_its_own_servers, a_file_that_is_saved_during_the_question_is_not_lost;
        FULL: the_question_shows_every_kind_of_change;
        BROKER: a_refusal_stops_the_command, an_approval_does_not_pass_to_the_next_command;
    }
}

const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// A project with every kind of ignored file, and a user who gives `answer` to every question.
fn project(mut bench: Bench, allow: &str, answer: Answer) -> Bench {
    (bench.allow, bench.answer) = (allow.into(), Some(answer));
    let ignored = "/target\n/out\n/data\nnode_modules\n.venv\n.vscode\n*.log\n";
    bench.repository(&[(".gitignore", ignored), ("src/a", "old\n"), ("src/b", "kept\n")]);
    bench.put("target/CACHEDIR.TAG", TAG).put("target/old", "").put("data/results", "precious\n");
    bench.put("node_modules/left/index.js", "").put("notes.log", "");
    bench.tools().set_approval(Approval::Effects);
    bench
}

fn refusal() -> Answer {
    Answer::Deny("not that".into())
}

fn questions(bench: &Bench) -> Vec<PermissionRequest> {
    std::mem::take(&mut bench.asked.lock())
}

fn looking_and_building_cost_no_question(bench: Bench) {
    let bench = project(bench, "", refusal());
    let looked = bench.main().run("ls src && git status --short && echo $(cat src/a) > $TMPDIR/copy");
    assert_eq!(looked.decision.rule.to_string(), "no effects");
    assert_eq!(expect(Code::Ok, looked), "a\nb\n");
    bench.main().ok("rm target/old; mkdir -p target/debug out/deep src/__pycache__; cp $TMPDIR/copy target/debug/a");
    bench
        .main()
        .ok("touch src/__pycache__/a.pyc out/deep/made; mkdir node_modules/.cache; touch node_modules/.cache/x");
    assert_eq!((bench.text("target/debug/a"), bench.has("out/deep/made")), ("old\n".into(), true));
    bench.main().ok("rm -r out target");
    bench.main().ok(&format!("mkdir targetAb12Cd; printf '{TAG}' > targetAb12Cd/CACHEDIR.TAG; mv targetAb12Cd target"));
    bench.main().ok("touch target/again");
    assert_eq!(questions(&bench), []);
}

fn a_refused_change_reaches_nothing(bench: Bench) {
    let bench = project(bench, "", refusal());
    let before = bench.tree("");
    assert_has(&bench.main().ends(Code::Rejected, "echo new > src/a; rm src/b; echo new > src/c"), "not that");
    assert_eq!(bench.main().ok("cat src/*"), "old\nkept\n");
    assert_eq!(bench.tree(""), before);
    let [question] = &questions(&bench)[..] else { panic!("not one question") };
    match bench.setting {
        Setting::Reduced => assert_eq!((question.stage, &*question.detail), (Some(Stage::Held), "src/a")),
        Setting::Full | Setting::Brokerless => {
            assert_eq!(question.stage, Some(Stage::Ended));
            ["-old\n+new\n", "-kept\n", "+++ b/src/c"].iter().for_each(|part| assert_has(&question.detail, part));
        }
    }
}

fn an_approved_change_lands_whole(bench: Bench) {
    let bench = project(bench, "", Answer::Once);
    let outcome = bench.main().run("echo new > src/a; mv src/b src/c; touch target/new");
    assert_eq!(outcome.decision.rule.to_string(), "approved once");
    assert_eq!([bench.text("src/a"), bench.text("src/c"), bench.text("target/new")], ["new\n", "kept\n", ""]);
    assert_eq!(questions(&bench).len(), 1);
}

fn all_but_build_output_is_asked_about(bench: Bench) {
    let bench = project(bench, "", refusal());
    // As an approved command might have.
    std::thread::sleep(std::time::Duration::from_millis(20));
    bench.put("data/CACHEDIR.TAG", TAG);
    let (target, before) = (bench.root.join("target"), bench.tree(""));
    let commands = [
        "echo x >> notes.log",
        "rm data/results",
        "mkdir data/new",
        "echo x > node_modules/left/index.js",
        "mkdir .venv; touch .venv/pyvenv.cfg",
        "mkdir .vscode; touch .vscode/tasks.json",
        "mkdir new; echo '*' > new/.gitignore",
        "touch out",
        "chmod +x src/a",
        "touch -d 2001-01-01 src/a",
        "mv src/a target/a",
        "mv src/a $TMPDIR",
        "ln src/a target/a && echo x >> target/a",
        "ln -s ../src/a target/link && echo x > target/link",
        "ln -s src/a link",
        "echo src >> .gitignore",
    ];
    for command in commands {
        bench.main().ends(Code::Rejected, command);
        assert_eq!(questions(&bench).len(), 1, "{command}");
        let _ = std::fs::remove_file(target.join("link"));
        assert_eq!(bench.tree(""), before, "{command}");
    }
}

fn what_git_would_run_is_no_build_output(bench: Bench) {
    let bench = project(bench, "", refusal());
    let settings = [("core.hooksPath", "out/hooks"), ("alias.x", "'!sh out/x'"), ("include.path", "../out/config")];
    for (key, value) in settings {
        bench.plain(&format!("git config {key} {value}"));
        bench.main().ends(Code::Rejected, "mkdir -p out/hooks; echo true > out/hooks/pre-commit");
        assert!(!bench.has("out"), "{key}");
        bench.plain(&format!("git config --unset {key}"));
    }
}

fn a_command_on_trial_has_nothing_more_that_is_allowed(bench: Bench) {
    bench.put("../outside/file", SECRET);
    let server = Server::new(bench.base.join("outside"));
    let bench = project(bench, &format!("git,write=@/outside,net=localhost:{}", server.port), Answer::Once);
    assert_has(&bench.main().ok("cat @/outside/file"), SECRET);
    assert_has(&bench.main().run("git tag made").text(), "needs [\"git\"]");
    bench.main().run("touch @/outside/made");
    let fetch = format!(
        "curl -s http://localhost:{0}/file; curl -s --noproxy '' -x \"$HTTP_PROXY\" http://localhost:{0}/file",
        server.port
    );
    assert_lacks(&bench.main().run(&fetch).text(), SECRET);
    assert_eq!((bench.plain("git tag"), bench.has("../outside/made"), server.visits()), (String::new(), false, 0));
    assert_eq!(questions(&bench), []);
}

fn a_command_that_needs_more_is_asked_about_first(bench: Bench) {
    let bench = project(bench, "", Answer::Once);
    expect(Code::Ok, bench.main().needing(&["git"], "echo new > src/a; git commit -qam second"));
    expect(Code::Ok, bench.main().needing(&["bash"], "true"));
    bench.main().background("sleep 600");
    let asked: Vec<_> = questions(&bench).into_iter().map(|question| (question.stage, question.detail)).collect();
    assert_eq!(asked, ["echo new > src/a; git commit -qam second", "true", "sleep 600"].map(|it| (None, it.into())));
}

fn what_may_be_edited_is_not_asked_about(bench: Bench) {
    let bench = project(bench, "edit=src", refusal());
    bench.main().ok("echo new > src/a");
    assert_eq!((bench.text("src/a"), questions(&bench)), ("new\n".into(), vec![]));
    bench.main().ends(Code::Rejected, "echo newer > src/a; touch other");
    assert!(!bench.has("other"));
}

fn a_workers_changes_are_shown_and_a_readers_are_not(bench: Bench) {
    let bench = project(bench, "", refusal());
    bench.reader().ok("echo new > src/a");
    assert_eq!(questions(&bench), []);
    bench.owner(&["src"]).ends(Code::Rejected, "echo new > src/a");
    assert_has(&questions(&bench)[0].detail, "-old\n+new\n");
    assert_eq!(bench.text("src/a"), "old\n");
}

fn one_answer_can_cover_the_session_until_it_is_revoked(bench: Bench) {
    let bench = project(bench, "", Answer::AllForSession);
    bench.main().ok("echo new > src/a");
    bench.writer().ok("rm src/b");
    expect(Code::Ok, bench.main().call("Write", json!({"path": "src/c", "content": ""})));
    assert_eq!(questions(&bench).len(), 1);
    expect(Code::Ok, bench.main().needing(&["git"], "git tag made"));
    assert_eq!(questions(&bench).len(), 1);

    let consent = bench.tools().consent();
    assert_eq!(consent.standing(), [Standing::Session]);
    consent.revoke(&Standing::Session).unwrap();
    bench.main().ok("echo newer > src/a");
    assert_eq!(questions(&bench).len(), 1);
}

fn with_nobody_to_ask_nothing_runs(mut bench: Bench) {
    bench.allow = String::new();
    bench.tools().set_approval(Approval::Effects);
    bench.main().ends(Code::NeedsApproval, "ls");
}

fn a_command_on_trial_reaches_only_its_own_servers(bench: Bench) {
    let bench = project(bench, "", Answer::Once);
    let (log, _) = bench.main().background(
        "python3 -uc 'import os, socket, time
servers = socket.create_server((\"127.0.0.1\", 0)), socket.create_server(os.environ[\"TMPDIR\"] + \"/s\", family=socket.AF_UNIX)
print(servers[0].getsockname()[1]); time.sleep(600)'",
    );
    let port = || std::fs::read_to_string(&log).unwrap();
    wait_until("it listens", || port().ends_with('\n'));
    let visit = format!(
        "python3 -c 'import os, socket
own = socket.create_server((\"127.0.0.1\", 0))
for family, address in (2, own.getsockname()), (2, (\"127.0.0.1\", {})), (1, os.environ[\"TMPDIR\"] + \"/s\"):
    try: socket.socket(family).connect(address); print(end=\"reached \")
    except OSError: print(end=\"closed \")'",
        port().trim()
    );
    assert_eq!(expect(Code::Ok, bench.main().needing(&["bash"], &visit)), "reached reached reached ");
    questions(&bench);
    assert_eq!(bench.main().ok(&visit), "reached closed closed ");
    assert_eq!(bench.delegate_of(&bench.main(), "child").ok(&visit).trim(), "reached closed closed");
    assert_has(&bench.main().ends(Code::Failed, "false"), "needs [\"bash\"]");
    assert_eq!(questions(&bench), []);
}

fn a_file_that_is_saved_during_the_question_is_not_lost(bench: Bench) {
    let bench = project(bench, "", Answer::Once);
    // The user cannot answer while this is locked.
    let thinking = bench.asked.lock();
    let main = bench.main();
    let finish = main.begin("Bash", json!({"command": "echo added >> src/a"}));
    wait_until("it asks", || bench.tools().consent().queue_length() == 1);
    bench.plain("echo saved > src/new && mv src/new src/a");
    drop(thinking);
    let expected = match bench.setting {
        Setting::Reduced => (Code::Ok, "saved\nadded\n"),
        _ => (Code::Conflict, "saved\n"),
    };
    assert_eq!((finish().code, &*bench.text("src/a")), expected);
}

fn the_question_shows_every_kind_of_change(bench: Bench) {
    let bench = project(bench, "", refusal());
    let command = "chmod +x src/a; touch -d 2001-01-01 src/b; ln -s src/a link; mkdir empty; printf '\\0' > binary; \
                   touch target/unmentioned node_modules/left/{1..60}";
    bench.main().ends(Code::Rejected, command);
    let expected = "--- /dev/null\n+++ b/binary\nBinary files differ\n--- /dev/null\n+++ b/empty/\n\
                    --- /dev/null\n+++ b/link\n@@ -0,0 +1,1 @@\n+A link to src/a\n\
                    --- a/node_modules/\n+++ b/node_modules/\n[Files in this ignored folder changed.]\n\
                    --- a/src/a\n+++ b/src/a\n[Only its mode changed.]\n\
                    --- a/src/b\n+++ b/src/b\n[Only its date changed.]\n";
    assert_eq!(questions(&bench)[0].detail, expected);
}

fn a_refusal_stops_the_command(bench: Bench) {
    let bench = project(bench, "", refusal());
    let text = bench.main().ends(Code::Rejected, &format!("trap '' INT; echo new > src/a; {}", bench.sleep()));
    assert_has(&text, "stopped before it changed src/a");
    assert_eq!(bench.sleepers(), 0);
}

fn an_approval_does_not_pass_to_the_next_command(bench: Bench) {
    let bench = project(bench, "", Answer::Once);
    ["one", "two", "three"].iter().for_each(|word| drop(bench.main().ok(&format!("echo {word} > src/a"))));
    assert_eq!(questions(&bench).len(), 3);
}

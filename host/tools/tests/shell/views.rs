//! What each agent's commands see of the workspace, and which of their changes reach it.

use libtest_mimic::Trial;
use remit_protocol::Code;
use remit_sandbox::Limit;
use remit_tools::journal::{Selection, Unconfirmed};
use serde_json::json;

use crate::support::{Bench, SECRET, assert_has, assert_lacks, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: a_reader_changes_nothing_and_is_told_what_was_discarded, a_worker_changes_only_what_it_owns,
            a_workers_build_output_stays_private_without_an_error, a_path_that_another_delegate_owns_is_refused,
            a_command_sees_edits_made_since_the_last, a_file_changed_meanwhile_is_a_conflict,
            a_no_op_leaves_no_trace, a_file_moved_out_of_the_grant_stays_where_it_was,
            same_size_changes_in_quick_succession_all_arrive, dates_survive_publishing,
            what_plan_mode_wrote_is_never_published, a_partly_owned_folder_cannot_be_deleted,
            deleting_a_folder_spares_its_secrets, a_background_command_sees_edits_and_its_writes_arrive,
            undo_covers_what_commands_changed,
            large_ignored_folders_are_usable, a_home_as_the_workspace_keeps_its_dot_entries,
            odd_names_in_the_workspaces_path_work, an_unreadable_folder_is_not_taken_for_deleted;
        GUARDED: files_can_be_renamed_across_folders_that_hold_secrets;
        BROKERLESS: the_main_agent_is_direct_when_there_is_nothing_to_protect, allowing_workspace_gives_the_direct_view;
    }
}

const FILES: &[(&str, &str)] =
    &[("a.txt", "one\n"), ("src/b.txt", "two\n"), ("src/c.txt", "three\n"), (".gitignore", "target/\n")];

fn a_reader_changes_nothing_and_is_told_what_was_discarded(bench: Bench) {
    let before = bench.repository(FILES).tree("");
    let text =
        bench.reader().ok("echo x >> a.txt; rm src/b.txt; mkdir -p target/debug new; touch target/debug/x new/y");
    assert_has(
        &text,
        "discarded when this agent ends (this agent cannot change the workspace): a.txt, new/, src/b.txt, target/]",
    );
    assert_eq!(bench.reader().ok("cat a.txt; ls src target/debug"), "one\nx\nsrc:\nc.txt\n\ntarget/debug:\nx\n");
    bench.reader().end();
    assert_eq!(bench.tree(""), before);
}

fn a_worker_changes_only_what_it_owns(bench: Bench) {
    bench.repository(FILES);
    let worker = bench.owner(&["a.txt", "src/c.txt", "docs/new"]);
    let outcome =
        worker.run("sed -i s/one/1/ a.txt; rm src/c.txt; mkdir -p docs/new; echo d > docs/new/d; chmod +x a.txt");
    assert_eq!(outcome.details.touched, ["a.txt", "docs/new/d", "src/c.txt"]);
    assert_has(&remit_protocol::FileDiff::unified(&outcome.details.diffs), "+++ b/a.txt\n@@ -1,1 +1,1 @@\n-one\n+1\n");
    assert_eq!(expect(Code::Ok, outcome), "[No output]");
    assert_eq!(bench.plain("./a.txt 2>/dev/null; [ -x a.txt ] && cat a.txt docs/new/d src/*"), "1\nd\ntwo\n");
    assert_has(
        &worker.ends(Code::Denied, "echo 2 > src/b.txt; echo 11 > a.txt"),
        "NOTHING that this command did reached the workspace or the repository. It changed src/b.txt.",
    );
    assert_eq!((bench.text("a.txt"), bench.text("src/b.txt")), ("1\n".into(), "two\n".into()));
    assert_eq!(worker.ok("cat a.txt src/b.txt"), "1\ntwo\n");
}

fn a_workers_build_output_stays_private_without_an_error(bench: Bench) {
    bench.repository(FILES);
    assert_has(&bench.owner(&["src"]).ok("mkdir target; cp a.txt target/out"), "): target/]");
    assert_eq!(bench.owner(&["src"]).ok("cat target/out"), "one\n");
    assert!(!bench.has("target"));
}

fn a_path_that_another_delegate_owns_is_refused(bench: Bench) {
    let _claim = bench.repository(FILES).tools().claim("rival", &["src".into()]).unwrap();
    assert_has(&bench.writer().ends(Code::Denied, "echo x > src/b.txt"), "rival owns src");
    assert_eq!(bench.text("src/b.txt"), "two\n");
}

fn a_command_sees_edits_made_since_the_last(bench: Bench) {
    bench.repository(FILES);
    for agent in [bench.reader(), bench.writer(), bench.main()] {
        bench.plain("git checkout -q . && git clean -fdq");
        agent.ok("cat a.txt src/*; echo mine > a.txt; ! ls new 2>/dev/null");
        bench.plain("echo edit > edited; mv edited a.txt; echo 222 > src/b.txt; rm src/c.txt; echo fresh > new");
        assert_eq!(agent.ok("cat a.txt src/* new"), "edit\n222\nfresh\n");
    }
}

fn a_file_changed_meanwhile_is_a_conflict(bench: Bench) {
    bench.repository(FILES);
    let edit = || {
        // File times are coarse, and must be seen to be later than the command's start.
        std::thread::sleep(std::time::Duration::from_millis(20));
        bench.put("a.txt", "user\n").put("src/b.txt", "user\n").put("new", "user\n");
    };
    let outcome = bench.writer().interleave("echo agent | tee a.txt new > src/c.txt; rm src/b.txt", edit, "true");
    assert_has(&expect(Code::Conflict, outcome), "It changed a.txt, new, src/b.txt. Someone else");
    assert_eq!(bench.plain("cat a.txt new src/*"), "user\nuser\nuser\nthree\n");
    assert_eq!(bench.writer().ok("cat a.txt new src/*"), "user\nuser\nuser\nthree\n");
}

fn a_no_op_leaves_no_trace(mut bench: Bench) {
    bench.allow += ",git";
    let before = bench.repository(FILES).put(".env", SECRET).tree("");
    for agent in [bench.reader(), bench.writer(), bench.main()] {
        assert_eq!(agent.ok("git status >/dev/null"), "[No output]");
    }
    assert_eq!(bench.tree(""), before);
}

fn same_size_changes_in_quick_succession_all_arrive(bench: Bench) {
    bench.repository(FILES);
    for round in 10..40 {
        bench.put("src/b.txt", &format!("{round}\n"));
        bench.writer().ok("read n < src/b.txt; echo $n > a.txt");
        assert_eq!(bench.text("a.txt"), format!("{round}\n"));
    }
}

fn dates_survive_publishing(bench: Bench) {
    bench.repository(FILES).writer().ok("touch -d @1000000 z; touch -d @2000000 y");
    assert_eq!(bench.plain("stat -c %Y z y"), "1000000\n2000000\n");
    assert_eq!(bench.writer().ok("stat -c %Y z y"), "1000000\n2000000\n");
}

fn what_plan_mode_wrote_is_never_published(bench: Bench) {
    let mut main = bench.repository(FILES).main();
    let whole = main.caller.clone();
    main.caller = whole.narrowed(Limit::new("mode plan").read_only());
    main.ok("echo planned >> a.txt; touch draft");
    main.caller = whole;
    main.ok("echo real >> a.txt");
    assert_eq!((bench.text("a.txt"), bench.has("draft")), ("one\nreal\n".into(), false));
}

fn a_partly_owned_folder_cannot_be_deleted(bench: Bench) {
    let worker = bench.repository(FILES).owner(&["src/b.txt"]);
    worker.ends(Code::Denied, "rm -r src");
    assert_eq!([bench.plain("cat src/*"), worker.ok("cat src/*")], ["two\nthree\n"; 2]);
}

fn deleting_a_folder_spares_its_secrets(bench: Bench) {
    bench.repository(FILES).put("src/.env", SECRET);
    assert_has(&bench.writer().ends(Code::Denied, "mv src moved"), "holds src/.env");
    assert_has(&bench.writer().ok("rm -r src"), "no command can see them: src/.env");
    assert_eq!(bench.plain("ls -A src"), ".env\n");
    assert_lacks(&bench.writer().run("cat src/.env").text(), SECRET);
}

fn a_background_command_sees_edits_and_its_writes_arrive(bench: Bench) {
    let writer = bench.repository(FILES).writer();
    writer.background("exec 3> log; while :; do cat a.txt >&3; sleep 0.02; done");
    wait_until("its log arrives", || {
        writer.run("true").is_ok() && bench.has("log") && bench.text("log").contains("one")
    });
    expect(Code::Ok, writer.call("Edit", json!({"path": "a.txt", "old_string": "one", "new_string": "edited"})));
    wait_until("it sees the edit", || writer.run("true").is_ok() && bench.text("log").contains("edited"));
}

fn undo_covers_what_commands_changed(bench: Bench) {
    let before = bench.repository(FILES).tree("");
    bench.main().ok("echo x > a.txt; mkdir new; mv src/b.txt new");
    bench.writer().ok("rm -r src; echo y > other");
    let (journal, workspace) = (bench.tools().journal(), bench.tools().workspace());
    journal.end_prompt(workspace);
    journal.undo(workspace, journal.preview(workspace, &Selection::Last).unwrap(), Unconfirmed::Include).unwrap();
    assert_eq!(bench.tree(""), before);
}

fn large_ignored_folders_are_usable(bench: Bench) {
    bench.repository(&[(".gitignore", "node_modules/\ntarget/\n")]).put("node_modules/left/index.js", "pad\n");
    bench.put("target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
    bench.plain("truncate -s 70M {node_modules,target}/large");
    let script = "cat node_modules/left/index.js; mkdir -p node_modules/.cache target/debug; echo built > target/debug/out; git status -s";
    let text = bench.reader().ok(script);
    assert!(text.starts_with("pad\n[") && text.ends_with("): node_modules/, target/]"), "{text}");
    assert_eq!(bench.reader().ok("cat target/debug/out"), "built\n");
    assert!(!bench.has("target/debug/out") && !bench.has("node_modules/.cache"));
    if bench.setting == crate::Setting::Full {
        bench.writer().ok(script);
        assert_eq!(bench.text("target/debug/out"), "built\n");
        bench.writer().ok("rm -rf target node_modules; mkdir node_modules; touch node_modules/right");
        assert_eq!(bench.plain("ls . node_modules"), ".:\nnode_modules\n\nnode_modules:\nright\n");
    }
}

fn a_file_moved_out_of_the_grant_stays_where_it_was(bench: Bench) {
    let worker = bench.repository(FILES).owner(&["src"]);
    for command in ["mv src/b.txt b.txt", "mv src moved", "mv src/c.txt .; echo more >> c.txt"] {
        worker.ends(Code::Denied, command);
        assert_eq!(bench.plain("cat src/*"), "two\nthree\n");
        assert_eq!(worker.ok("cat src/*"), "two\nthree\n");
    }
    worker.interleave("mv src/b.txt src/taken", || _ = bench.put("src/taken", "theirs\n"), "true");
    assert_eq!(bench.plain("cat src/*"), "two\nthree\ntheirs\n");
    worker.ends(Code::Denied, "rm src/b.txt; echo x > other");
    assert!(bench.has("src/b.txt"));
}

fn a_home_as_the_workspace_keeps_its_dot_entries(mut bench: Bench) {
    bench.root = bench.base.join("home");
    bench.put(".profile", SECRET).put("notes", "text\n");
    assert_lacks(&bench.main().run("cat .profile").text(), SECRET);
    assert_has(&bench.main().ends(Code::Denied, "echo x > .bashrc; echo more >> notes"), ".bashrc");
    assert_eq!((bench.has(".bashrc"), bench.text("notes")), (false, "text\n".into()));
    bench.main().ok("echo more >> notes");
    assert_eq!(bench.text("notes"), "text\nmore\n");
}

fn odd_names_in_the_workspaces_path_work(mut bench: Bench) {
    bench.root = bench.base.join("a b,c:d é");
    bench.repository(FILES).put(".env", SECRET).writer().ok("echo x > $'new\\nline'; touch $'\\xff'; git status -s");
    assert_eq!(bench.plain("cat $'new\\nline' $'\\xff'"), "x\n");
}

fn an_unreadable_folder_is_not_taken_for_deleted(bench: Bench) {
    bench.repository(FILES).writer().run("chmod 0 src");
    bench.writer().run("chmod 755 src");
    assert_eq!(bench.plain("chmod 755 src; cat src/*"), "two\nthree\n");
}

fn files_can_be_renamed_across_folders_that_hold_secrets(bench: Bench) {
    bench.repository(FILES).put("src/.env", SECRET).main().ok("perl -e 'rename \"a.txt\", \"src/a.txt\" or die $!'");
    assert!(bench.has("src/a.txt"));
}

fn the_main_agent_is_direct_when_there_is_nothing_to_protect(bench: Bench) {
    expect(Code::Ok, bench.main().interleave("touch early", || assert!(bench.has("early")), "true"));
    bench.put(".env", SECRET);
    expect(Code::Ok, bench.main().interleave("touch late", || assert!(!bench.has("late")), "true"));
    assert!(bench.has("late"));
}

fn allowing_workspace_gives_the_direct_view(mut bench: Bench) {
    bench.allow += ",workspace";
    bench.repository(FILES);
    expect(Code::Ok, bench.main().interleave("touch early", || assert!(bench.has("early")), "true"));
    bench.reader().ok("touch never");
    assert!(!bench.has("never"));
}

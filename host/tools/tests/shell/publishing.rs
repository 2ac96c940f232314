//! A command's effect is that of plain bash, or it is refused whole, or what could not be carried is named.

use std::io::Write;

use libtest_mimic::Trial;
use remit_protocol::Code;
use remit_tools::journal::{Selection, Unconfirmed};

use crate::support::{Bench, assert_has, assert_lacks, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: a_folder_that_is_made_again_is_empty, dates_and_modes_of_files_and_folders_arrive,
            hard_links_arrive_or_are_named, a_move_keeps_the_very_file, holes_stay_holes,
            a_file_that_is_open_for_writing_is_a_conflict, a_file_that_was_renamed_meanwhile_is_a_conflict,
            a_file_added_to_a_deleted_folder_is_a_conflict, a_read_only_folder_stops_a_move_as_it_stops_bash,
            a_deletion_that_undo_cannot_keep_is_refused, a_move_into_a_private_folder_is_refused,
            a_move_to_the_private_home_is_named, undo_brings_back_ignored_files, a_fifo_is_named, extended_attributes_stay,
            undo_keeps_an_archive_of_dependencies_that_are_gone, a_link_that_was_to_be_broken_is_or_is_named,
            a_background_commands_conflict_is_told_and_costs_the_next_command_nothing,
            a_background_commands_last_writes_arrive_when_its_agent_ends, the_parent_learns_if_those_are_refused,
            a_read_only_folder_can_be_renamed, a_folder_can_be_made_read_only_and_renamed_at_once,
            a_mode_reaches_other_hard_links_only_if_the_file_was_not_replaced,
            a_change_to_another_file_of_the_folder_is_no_conflict, what_a_reader_deleted_stays_deleted_for_it;
        GUARDED: a_direct_command_is_told_what_it_deleted_for_good;
    }
}

const FILES: &[(&str, &str)] =
    &[("a", "one\n"), ("d/old", "two\n"), ("d/e/deep", "three\n"), (".gitignore", "*.db\ntmp/\n")];

fn a_folder_that_is_made_again_is_empty(bench: Bench) {
    let writer = bench.repository(FILES).writer();
    writer.background(&bench.sleep());
    writer.ok("touch d/old d/e/deep");
    writer.ok("rm -rf d && mkdir -p d/e && echo y > d/e/fresh");
    assert_eq!([bench.plain("find d"), writer.ok("find d")], ["d\nd/e\nd/e/fresh\n"; 2]);
}

fn dates_and_modes_of_files_and_folders_arrive(bench: Bench) {
    let script = "touch -d @1000 a; chmod 640 d/old; mkdir new; ln -s a link; touch -h -d @2000 link new d/e
        chmod 1750 new; chmod a-w d; chmod 750 .";
    let (plain, listing) = (Bench::new(bench.setting), "stat -c '%n %a' . d d/old; stat -c '%n %a %Y' a link new d/e");
    plain.repository(FILES).plain(script);
    assert_eq!(bench.repository(FILES).writer().ok(script), "[No output]");
    assert_eq!([bench.plain(listing), bench.writer().ok(listing)], [plain.plain(listing), plain.plain(listing)]);
    bench.writer().ok("chmod u+w d; touch d/more; chmod u-w d");
    assert_eq!(bench.plain("stat -c %a d; ls d; chmod u+w d"), "555\ne\nmore\nold\n");
    plain.plain("chmod u+w d");
}

fn hard_links_arrive_or_are_named(bench: Bench) {
    let writer = bench.repository(FILES).writer();
    assert_eq!(writer.ok("ln a twin; echo n > new; ln new d/new"), "[No output]");
    bench.plain("[ a -ef twin ] && [ new -ef d/new ]; ln d/old other");
    assert_has(&writer.ok("echo more >> d/old"), "separate files with the old content: d/old]");
    assert_has(&bench.owner(&["d"]).ok("ln .gitignore d/borrowed"), "not hard links: d/borrowed]");
}

fn a_move_keeps_the_very_file(bench: Bench) {
    let inodes = bench.repository(FILES).plain("ln d/old twin; stat -c %i a d/old");
    assert_eq!(bench.writer().ok("mv a b; mv d moved"), "[No output]");
    assert_eq!(bench.plain("[ twin -ef moved/old ] && stat -c %i b moved/old"), inodes);
}

fn holes_stay_holes(bench: Bench) {
    bench.repository(FILES).plain("truncate -s 40M disk");
    bench.writer().ok("printf x | dd of=disk conv=notrunc status=none; truncate -s 40M fresh");
    assert_eq!(
        bench.plain("head -c1 disk; stat -c %s disk fresh; du -m disk fresh | cut -f1"),
        "x41943040\n41943040\n1\n0\n"
    );
}

fn a_file_that_is_open_for_writing_is_a_conflict(bench: Bench) {
    bench.repository(FILES).put("live.db", "1");
    let mut server = std::fs::File::options().append(true).open(bench.root.join("live.db")).unwrap();
    assert_has(&bench.writer().ends(Code::Conflict, "printf 2 >> live.db; echo x > a"), "live.db is open for writing");
    server.write_all(b"3").unwrap();
    assert_eq!([bench.plain("cat live.db a"), bench.writer().ok("cat live.db a")], ["13one\n"; 2]);
}

fn a_file_that_was_renamed_meanwhile_is_a_conflict(bench: Bench) {
    bench.repository(FILES);
    let swap = "mkdir x; cp -p d/old x; sleep 0.1";
    let races = [
        ("", "echo more >> a", "mv a b"),
        ("", "sed -i s/one/1/ a", "mv a d/b"),
        ("", "mv a mine", "mv a b"),
        ("", "echo new > d/new", "mv d b"),
        (swap, "echo more >> d/old", "mv d b; mv x d"),
    ];
    for (before, agent, user) in races {
        bench.plain(&format!("git reset -q --hard; git clean -fdq; {before}"));
        let mut theirs = None;
        let rename = || theirs = Some((bench.plain(user), bench.tree("")).1);
        expect(Code::Conflict, bench.writer().interleave(agent, rename, "true"));
        assert_eq!(Some(bench.tree("")), theirs, "{agent}");
    }
}

fn a_file_added_to_a_deleted_folder_is_a_conflict(bench: Bench) {
    let add = || _ = bench.put("d/e/theirs", "user\n");
    expect(Code::Conflict, bench.repository(FILES).writer().interleave("rm -r d", add, "true"));
    assert_eq!(bench.plain("cat d/old d/e/*"), "two\nthree\nuser\n");
}

fn a_change_to_another_file_of_the_folder_is_no_conflict(bench: Bench) {
    let user = || _ = bench.plain("echo user > d/theirs; rm d/e/deep");
    expect(Code::Ok, bench.repository(FILES).writer().interleave("echo agent | tee d/old > d/new", user, "true"));
    assert_eq!(bench.plain("cat d/old d/new d/theirs; ls d/e"), "agent\nagent\nuser\n");
}

fn a_read_only_folder_stops_a_move_as_it_stops_bash(bench: Bench) {
    bench.repository(FILES).put("app.db", "rows").plain("chmod 555 d");
    assert_has(&bench.writer().ends(Code::Failed, "mv app.db d/"), "Permission denied");
    assert_eq!(bench.plain("cat app.db; chmod 755 d"), "rows");
}

fn a_deletion_that_undo_cannot_keep_is_refused(bench: Bench) {
    let writer = bench.repository(FILES).writer();
    bench.plain("truncate -s 65M large.db");
    assert_has(&writer.ends(Code::Failed, "rm a large.db"), "large.db: its content would be gone for good");
    assert!(bench.has("a") && bench.has("large.db"));
    assert_eq!(writer.ok("mv large.db moved.db"), "[No output]");
    writer.ends(Code::Failed, "rm moved.db");
    writer.ends(Code::Failed, ": > moved.db");
    assert_has(&writer.ok("echo more >> moved.db"), "no room to keep a copy: moved.db");
    // What the agent has made itself, it may delete.
    writer.ok("truncate -s 65M own.db");
    writer.ok("rm own.db");
}

fn a_direct_command_is_told_what_it_deleted_for_good(bench: Bench) {
    bench.repository(FILES).plain("truncate -s 65M large.db cut.db replaced.db");
    assert_eq!(bench.main().ok("rm a"), "[No output]");
    for (command, name) in
        [("rm large.db", "large.db]"), (": > cut.db", "cut.db]"), ("mv d/old replaced.db", "replaced.db]")]
    {
        assert_has(&bench.main().ok(command), &format!("keep a copy: {name}"));
    }
    assert_eq!(bench.main().ok("true"), "[No output]");
}

fn a_move_into_a_private_folder_is_refused(bench: Bench) {
    let worker = bench.repository(FILES).put("d/e/dev.db", "rows").put("tmp/keep", "").owner(&["d"]);
    for command in ["mv d/e/dev.db tmp/", "mv d/e tmp/", "mv d/old top.db"] {
        assert_has(&worker.ends(Code::Denied, command), "private to this agent");
        assert_eq!([bench.plain("cat d/e/* d/old"), worker.ok("cat d/e/* d/old")], ["three\nrowstwo\n"; 2]);
    }
    assert_has(&worker.ok("gzip < d/old > tmp/old.gz; rm d/old"), "Deleted from the workspace: d/old]");
}

fn a_move_to_the_private_home_is_named(bench: Bench) {
    bench.repository(FILES).put("one.db", "rows").put("two.db", "more rows");
    for (agent, file) in [(bench.main(), "one.db"), (bench.writer(), "two.db")] {
        assert_lacks(&agent.ok("cp -p a ~/.copy"), "$HOME");
        assert_has(&agent.ok("tar czf ~/d.tgz d"), "deleted when this agent ends, with: d.tgz]");
        assert_has(
            &agent.ok(&format!("mkdir ~/backup; mv {file} ~/backup")),
            &format!("gone from the workspace: {file}]"),
        );
    }
}

fn undo_brings_back_ignored_files(bench: Bench) {
    let before = bench.repository(FILES).put("tmp/result", "hours of work").put("dev.db", "rows").tree("");
    bench.writer().ok("tar czf results.tgz tmp && rm -rf tmp");
    assert_has(&bench.plain("tar xzOf results.tgz"), "hours of work");
    bench.main().ok("echo broken > dev.db");
    let (journal, workspace) = (bench.tools().journal(), bench.tools().workspace());
    journal.end_prompt(workspace);
    let done = journal.undo(workspace, journal.preview(workspace, &Selection::Last).unwrap(), Unconfirmed::Include);
    assert!(done.unwrap().is_complete());
    assert_eq!(bench.tree(""), before);
}

fn extended_attributes_stay(bench: Bench) {
    let file = bench.repository(FILES).root.join("a");
    rustix::fs::setxattr(&file, "user.note", b"kept", rustix::fs::XattrFlags::empty()).unwrap();
    bench.writer().ok("echo two >> a");
    expect(
        Code::Ok,
        bench.main().call("Edit", serde_json::json!({"path": "a", "old_string": "one", "new_string": "1"})),
    );
    let mut value = [0; 4];
    assert_eq!((rustix::fs::getxattr(&file, "user.note", &mut value), &value), (Ok(4), b"kept"));
}

fn undo_keeps_an_archive_of_dependencies_that_are_gone(bench: Bench) {
    bench.repository(FILES);
    let (journal, workspace) = (bench.tools().journal(), bench.tools().workspace());
    for agent in [bench.main(), bench.writer()] {
        bench.put("node_modules/p/node_modules/q/patched.js", "mine").plain("rm -f deps.tar");
        agent.ok("tar cf deps.tar node_modules; rm -r node_modules");
        journal.end_prompt(workspace);
        let plan = journal.preview(workspace, &Selection::Last).unwrap();
        let done = journal.undo(workspace, plan, Unconfirmed::Include).unwrap();
        assert!(!done.is_complete() && done.items.len() == 2 && bench.has("deps.tar"), "{done}");
    }
}

fn a_link_that_was_to_be_broken_is_or_is_named(bench: Bench) {
    bench.repository(FILES).plain("ln a twin");
    let text = bench.writer().ok("cp -p twin copy; mv copy twin");
    assert_eq!(text.contains("still one file with their other hard links: twin"), bench.unconfined("[ a -ef twin ]").0);
}

fn a_mode_reaches_other_hard_links_only_if_the_file_was_not_replaced(bench: Bench) {
    bench.repository(FILES).plain("ln a twin; touch -d yesterday a");
    let writer = bench.writer();
    writer.ok("chmod 600 a");
    assert_eq!(bench.plain("stat -c %a a twin"), "600\n600\n");
    writer.ok("rm a; echo one > a; chmod 644 a");
    assert_eq!(bench.plain("stat -c '%a %h' a twin"), "644 1\n600 1\n");
}

fn a_folder_can_be_made_read_only_and_renamed_at_once(bench: Bench) {
    bench.repository(FILES).writer().ok("chmod 555 d; mv d renamed");
    assert_eq!(bench.plain("ls . renamed; chmod u+w renamed"), ".:\na\nrenamed\n\nrenamed:\ne\nold\n");
}

fn a_fifo_is_named(bench: Bench) {
    assert_has(&bench.repository(FILES).writer().ok("mkfifo pipe; echo x > a"), "as long as this agent: pipe]");
    assert_eq!((bench.has("pipe"), bench.text("a")), (false, "x\n".into()));
}

fn a_background_commands_conflict_is_told_and_costs_the_next_command_nothing(bench: Bench) {
    let writer = bench.repository(FILES).writer();
    let (log, _) = writer.background(&format!("echo agent >> a; echo written; {}", bench.sleep()));
    wait_until("it has written", || std::fs::read_to_string(&log).unwrap().contains("written"));
    bench.put("a", "user\n");
    let text = writer.ok("cat a; echo next > next");
    assert!(text.starts_with("user\n") && text.contains("background command: NOTHING"), "{text}");
    assert_eq!(bench.plain("cat a next"), "user\nnext\n");
}

fn a_background_commands_last_writes_arrive_when_its_agent_ends(bench: Bench) {
    let writer = bench.repository(FILES).writer();
    let (log, _) = writer.background(&format!("mv a moved; echo more >> moved; echo written; {}", bench.sleep()));
    wait_until("it has written", || std::fs::read_to_string(&log).unwrap().contains("written"));
    writer.end();
    assert_eq!((bench.text("moved"), bench.has("a")), ("one\nmore\n".into(), false));
    assert!(writer.caller.activity().touched.contains("moved"));
}

fn the_parent_learns_if_those_are_refused(bench: Bench) {
    let main = bench.repository(FILES).main();
    let worker = bench.delegate_of(&main, "worker-1");
    let (log, _) = worker.background(&format!("echo agent >> a; echo written; {}", bench.sleep()));
    wait_until("it has written", || std::fs::read_to_string(&log).unwrap().contains("written"));
    bench.put("a", "user\n");
    worker.end();
    assert_eq!(bench.text("a"), "user\n");
    assert_has(&main.ok("true"), "background commands of worker-1: [NOTHING");
}

fn a_read_only_folder_can_be_renamed(bench: Bench) {
    bench.repository(FILES).plain("chmod 555 d/e d");
    bench.writer().ok("mv d renamed");
    assert_eq!(bench.plain("ls; stat -c %a renamed renamed/e; chmod -R u+w renamed"), "a\nrenamed\n555\n555\n");
}

fn what_a_reader_deleted_stays_deleted_for_it(bench: Bench) {
    bench.repository(FILES).reader().ok("rm -r d; mkdir d");
    assert_eq!([bench.reader().ok("find d"), bench.plain("ls d")], ["d\n", "e\nold\n"]);
}

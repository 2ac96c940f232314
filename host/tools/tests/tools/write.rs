use std::fs::File;
use std::time::SystemTime;

use remit_protocol::{Code, Permission};
use remit_tools::Consent;
use serde_json::json;

use crate::support::{Session, agent, assert_holds, edit, write};

#[test]
fn a_new_file_gets_its_folders_and_exactly_its_bytes() {
    let session = Session::new(&[]);
    let outcome = session.call("Write", write("a/b/c.txt", "one\r\ntwo"));
    assert_eq!(outcome.text(), "Created a/b/c.txt (2 lines).");
    let diff = "--- /dev/null\n+++ b/a/b/c.txt\n@@ -0,0 +1,2 @@\n+one\r\n+two\n\\ No newline at end of file\n";
    assert_eq!(remit_protocol::FileDiff::unified(&outcome.details.diffs), diff);
    assert_eq!(session.text("a/b/c.txt"), "one\r\ntwo");
    session.ends(Code::InvalidArguments, "Write", write("a/b", "x"));
    session.ends(Code::InvalidArguments, "Write", write("d/", "x"));
    session.ends(Code::Failed, "Write", write("a/b/c.txt/d", "x"));
}

#[test]
fn only_content_that_this_agent_has_read_is_overwritten() {
    let session = Session::new(&[("f", "one\n")]);
    assert_holds(&session.ends(Code::Conflict, "Write", write("f", "two\n")), "you have not read it");
    session.call_as(&agent("explorer-1"), "Read", json!({"path": "f"}));
    session.ends(Code::Conflict, "Write", write("f", "two\n"));
    session.ok("Edit", edit("f", "one", "uno"));
    session.ends(Code::Conflict, "Write", write("f", "two\n"));

    session.ok("Read", json!({"path": "f"}));
    session.put("f", "eno\n");
    assert_holds(&session.ends(Code::Conflict, "Write", write("f", "two\n")), "changed since you read it");
    assert_eq!(session.text("f"), "eno\n");
}

#[test]
fn a_new_timestamp_and_the_agents_own_changes_are_no_conflict() {
    let session = Session::new(&[("f", "one\n")]);
    session.chmod("f", 0o600);
    session.ok("Read", json!({"path": "f"}));
    File::open(session.path("f")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    session.ok("Write", write("f", "two\n"));
    session.ok("Edit", edit("f", "two", "three"));
    session.ok("Write", write("f", "four\n"));
    assert_eq!((session.text("f"), session.mode("f")), ("four\n".into(), 0o600));
}

#[test]
fn a_file_that_was_read_in_part_is_not_overwritten_until_all_is() {
    let session = Session::new(&[("f", "1\n2\n3\n4\n")]);
    session.ok("Read", json!({"path": "f", "limit": 1}));
    session.ok("Read", json!({"path": "f", "offset": 3}));
    assert_holds(&session.ends(Code::Conflict, "Write", write("f", "x")), "offset=2");
    session.ok("Read", json!({"path": "f", "offset": 2, "limit": 1}));
    session.ok("Write", write("f", "x"));
}

#[test]
fn what_read_cuts_or_cannot_show_is_not_overwritten() {
    let session = Session::new(&[("wide", &format!("a\n{}\n", "x".repeat(9000))), ("binary", "\0")]);
    for (path, advice) in [("wide", "offset=2; if that line is cut, use Edit"), ("binary", "delete it first")] {
        session.ok("Read", json!({"path": path}));
        assert_holds(&session.ends(Code::Conflict, "Write", write(path, "x")), advice);
    }
}

#[test]
fn a_lossy_decoding_is_never_written_back_and_a_lost_form_is_named() {
    let session = Session::new(&[("dos", "\u{feff}a\r\n")]);
    session.put("latin", b"caf\xe9\n");
    for path in ["dos", "latin"] {
        session.ok("Read", json!({"path": path}));
    }
    session.ends(Code::Conflict, "Write", write("latin", "caf\u{fffd}\nmore\n"));
    assert_holds(&session.ok("Write", write("dos", "b\n")), "mark is gone. Its line endings were CRLF");
}

#[test]
fn nothing_is_written_or_made_without_leave() {
    let session = Session::with(&[], Consent::new(vec![Permission::Edit(Some("src".into()))], None, None));
    session.ok("Write", write("src/a", "x"));
    session.link("src/out", "../../outside");
    session.ends(Code::NeedsApproval, "Write", write("docs/a", "x"));
    session.ends(Code::NeedsApproval, "Write", write("src/out", "x"));
    assert!(!session.path("docs").exists() && !session.base.join("outside").exists());
}

#[test]
fn nothing_is_written_if_it_cannot_be_recorded_for_undo() {
    let session = Session::new(&[("../undo", "a file where the store should be"), ("f", "a")]);
    assert_holds(&session.ends(Code::Failed, "Edit", edit("f", "a", "b")), "the undo store");
    assert_eq!(session.text("f"), "a");
}

#[test]
fn a_tilde_is_the_home_folder_and_makes_no_folder_of_that_name() {
    let session = Session::new(&[]);
    let refused = session.call("Write", write("~/notes", "x"));
    assert_holds(&refused.text(), &format!("write={}/home/notes", session.base.display()));
    assert!(!refused.is_ok() && session.tree().is_empty());
    session.ok("Write", write("./~/notes", "x"));
    assert_eq!(session.text("~/notes"), "x");
}

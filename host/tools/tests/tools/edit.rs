use std::sync::{Arc, Mutex, OnceLock};

use proptest::prelude::*;
use remit_protocol::{Answer, Code, Permission};
use remit_sandbox::Limit;
use serde_json::json;

use crate::support::{Session, agent, asking, assert_holds, edit, request, seeded, utf16};

#[track_caller]
fn check(before: impl AsRef<[u8]>, old: &str, new: &str, after: impl AsRef<[u8]>) {
    let session = Session::new(&[]);
    session.put("f", before);
    session.ok("Edit", edit("f", old, new));
    assert_eq!(session.bytes("f").escape_ascii().to_string(), after.as_ref().escape_ascii().to_string());
}

#[test]
fn an_lf_edit_matches_crlf_and_new_lines_take_the_local_ending() {
    check("a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc\r\n");
    check("a\nb\r\nc\n", "b", "b\nx", "a\nb\r\nx\r\nc\n");
    check("a\nb\r\nc\n", "c", "c\nx", "a\nb\r\nc\nx\n");
    check("a\r\nb", "b", "b\nc", "a\r\nb\r\nc");
    check("a\r\nb\r\n", "\nb", "", "a\r\n");
    check("a\nb\n", "a\r\nb", "a\r\nx\r\nb", "a\nx\nb\n");
}

#[test]
fn lines_that_an_edit_only_quotes_keep_their_own_endings() {
    check("a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "new\na\nB\nc\nd\n", "new\r\na\r\nB\nc\r\nd\n");
}

#[test]
fn only_an_edit_that_is_about_carriage_returns_changes_endings() {
    check("a\r\nb\r\n", "a\r\nb", "a\nx\nb", "a\r\nx\r\nb\r\n");
    check("a\r\nb\n", "b\n", "b\r\n", "a\r\nb\r\n");
    check("a\r\nb\n", "\r", "", "a\nb\n");
    check("a\nb\r\nc\n", "b\r\n", "b\n", "a\nb\nc\n");
}

#[test]
fn a_bom_a_missing_final_newline_and_other_encodings_stay() {
    check("\u{feff}a\nb", "a", "x", "\u{feff}x\nb");
    check(b"caf\xe9 = 1\n\xff", "= 1", "= 2", b"caf\xe9 = 2\n\xff");
    check(utf16("é\r\nb\r\n", u16::to_le_bytes), "é\nb", "😀\nb", utf16("😀\r\nb\r\n", u16::to_le_bytes));
    check(utf16("a", u16::to_be_bytes), "a", "b", utf16("b", u16::to_be_bytes));
}

#[test]
fn utf8_is_not_mixed_into_a_latin_1_file() {
    let session = Session::new(&[]);
    session.put("f", b"caf\xe9 = 1\n");
    session.ends(Code::InvalidArguments, "Edit", edit("f", "1", "é"));
    session.ends(Code::NoMatch, "Edit", edit("f", "caf\u{fffd}", "tea"));
    assert_eq!(session.bytes("f"), b"caf\xe9 = 1\n");
}

#[test]
fn a_miss_shows_the_nearest_text_with_its_whitespace() {
    let session = Session::new(&[("f", "fn main() {\n\tlet total = 1;\n\tprint(total);\n}\n")]);
    let miss = |old: &str| session.ends(Code::NoMatch, "Edit", edit("f", old, "x"));
    assert!(
        miss("    let total = 1;\n    print(total);")
            .ends_with("only in whitespace (→ is a tab, · a space):\n2\t→let·total·=·1;\n3\t→print(total);")
    );
    assert_holds(&miss("let sum = 1;\n\tprint(total);"), "nearest text (→ is a tab, · a space):\n2\t→let·total");
    assert_holds(&miss("let totals = 2;"), "\n2\t→let·total");
    assert_holds(&miss("quite another thing"), "Nothing in it comes close");
}

#[test]
fn several_matches_need_replace_all_and_misses_are_counted_until_an_edit_works() {
    let session = Session::new(&[("f", "x\nyyy\nx\n")]);
    assert_holds(&session.ends(Code::Ambiguous, "Edit", edit("f", "x", "z")), "2 times (lines 1, 3)");
    session.ends(Code::Ambiguous, "Edit", edit("./f", "yy", "z"));
    session.ends(Code::NoMatch, "Edit", edit("f", "w", "z"));
    assert_eq!(session.main.activity().edit_failures["f"], 3);
    let all = json!({"path": "f", "old_string": "x", "new_string": "xx", "replace_all": true});
    assert_holds(&session.ok("Edit", all), "Edited f in 2 places.");
    assert_eq!(session.text("f"), "xx\nyyy\nxx\n");
    assert!(session.main.activity().edit_failures.is_empty());
}

#[test]
fn the_mode_stays_and_a_link_is_edited_through() {
    let session = Session::new(&[("bin/run", "echo a\n")]);
    session.chmod("bin/run", 0o755);
    session.link("run", "bin/run");
    let outcome = session.call("Edit", edit("run", "a", "b"));
    assert_eq!((session.text("bin/run"), session.mode("bin/run")), ("echo b\n".into(), 0o755));
    assert!(session.path("run").is_symlink());
    assert_eq!(outcome.details.touched, ["bin/run"]);
    assert_eq!(
        remit_protocol::FileDiff::unified(&outcome.details.diffs),
        "--- a/bin/run\n+++ b/bin/run\n@@ -1,1 +1,1 @@\n-echo a\n+echo b\n"
    );
    assert_eq!(session.tree().len(), 3, "no temporary file is left");
}

#[test]
#[ignore = "needs a temporary folder that can hold extended attributes"]
fn extended_attributes_stay() {
    let session = Session::new(&[("f", "a")]);
    let value = || {
        let mut value = [0; 4];
        rustix::fs::getxattr(session.path("f"), "user.tag", &mut value).map(|_| value)
    };
    rustix::fs::setxattr(session.path("f"), "user.tag", b"kept", rustix::fs::XattrFlags::empty()).unwrap();
    session.ok("Edit", edit("f", "a", "b"));
    assert_eq!(value(), Ok(*b"kept"));
}

#[test]
fn what_cannot_be_edited_is_refused_with_the_reason() {
    let session =
        Session::new(&[("f", "a"), ("fixed", "a"), (".git/config", "a"), (".env", "a"), ("big", &"a".repeat(70))]);
    session.chmod("fixed", 0o444);
    assert_holds(&session.ends(Code::Failed, "Edit", edit("fixed", "a", "b")), "read-only");
    session.ends(Code::Denied, "Edit", edit(".git/config", "a", "b"));
    session.ends(Code::Denied, "Edit", edit(".env", "a", "b"));
    session.ends(Code::NotFound, "Edit", edit("none", "a", "b"));
    session.ends(Code::InvalidArguments, "Edit", edit("f", "", "b"));
    session.ends(Code::InvalidArguments, "Edit", edit("f", "a", "a"));
    let swelling = json!({"path": "big", "old_string": "a", "new_string": "b".repeat(1 << 20), "replace_all": true});
    session.ends(Code::TooLarge, "Edit", swelling);
    let mut explorer = agent("explorer-1");
    explorer = explorer.narrowed(Limit::new("definition").read_only());
    assert_eq!(session.call_as(&explorer, "Edit", edit("f", "a", "b")).code, Code::Denied);
    let _claim = session.tools.claim("worker-1", &["f".into()]).unwrap();
    assert_holds(&session.ends(Code::Denied, "Edit", edit("f", "a", "b")), "worker-1 owns f");
    assert_eq!(session.text("f"), "a");
}

#[test]
fn edits_of_one_file_at_the_same_time_all_land() {
    let session = Session::new(&[("f", &(0..40).map(|n| format!("old {n}\n")).collect::<String>())]);
    let requests: Vec<_> =
        (0..40).map(|n| request("Edit", &edit("f", &format!("old {n}\n"), &format!("new {n}\n")))).collect();
    let calls = requests.iter().map(|request| session.tools.execute(&session.main, request));
    assert!(session.runtime.block_on(futures_util::future::join_all(calls)).iter().all(|outcome| outcome.is_ok()));
    assert!(!session.text("f").contains("old"));
}

#[test]
fn a_file_that_changes_while_the_user_is_asked_is_asked_about_again() {
    let (asked, shared) = (Arc::new(Mutex::new(vec![])), Arc::new(OnceLock::<std::sync::Weak<Session>>::new()));
    let (log, handle) = (asked.clone(), shared.clone());
    let user = asking(move |request| {
        assert_eq!(request.remember, [Permission::Edit(Some("f".into()))]);
        log.lock().unwrap().push(request.detail);
        if log.lock().unwrap().len() > 1 {
            return Answer::Deny(String::new());
        }
        // This takes the path's lock, so it would hang if the asker held that.
        let session = handle.get().unwrap().upgrade().unwrap();
        session.ends(Code::NoMatch, "Edit", edit("f", "absent", "x"));
        session.put("f", "a\nmine\n");
        Answer::Once
    });
    let session = Arc::new(Session::with(&[("f", "a\n")], user));
    shared.set(Arc::downgrade(&session)).unwrap();
    session.ends(Code::Rejected, "Edit", edit("f", "a", "b"));
    let asked = asked.lock().unwrap();
    assert!(asked[0].ends_with("-a\n+b\n") && asked[1].ends_with("-a\n+b\n mine\n"), "{asked:?}");
    assert_eq!(session.text("f"), "a\nmine\n");
}

#[test]
fn a_diff_is_bounded_and_still_shows_far_apart_changes_and_long_lines() {
    let filler: String = (0..60_000).map(|n| format!("line {n}\n")).collect();
    let wide = format!("{0}OLD{0}\n", "x".repeat(100_000));
    let session = Session::new(&[("far", &format!("OLD\n{filler}OLD\n")), ("wide", &wide), ("many", &filler)]);
    let diff = |path: &str, old: &str, new: &str| {
        let outcome =
            session.call("Edit", json!({"path": path, "old_string": old, "new_string": new, "replace_all": true}));
        assert!(outcome.text().len() < 4000);
        remit_protocol::FileDiff::unified(&outcome.details.diffs)
    };
    let far = "@@ -1,4 +1,5 @@\n-OLD\n+A\n+B\n line 0\n line 1\n line 2\n\
               @@ -59999,4 +60000,5 @@\n line 59997\n line 59998\n line 59999\n-OLD\n+A\n+B\n";
    assert_eq!(diff("far", "OLD", "A\nB"), format!("--- a/far\n+++ b/far\n{far}"));
    let wide = diff("wide", "OLD", "NEW");
    assert!(wide.len() < 5000 && wide.contains("xOLDx") && wide.contains("xNEWx"));
    let many = diff("many", "line", "row");
    assert!(many.len() < 66_000 && many.ends_with("the change goes on.]\n"));
}

/// Applies a unified diff, checking its every line and number.
fn patched(before: &str, diff: &str) -> String {
    let old: Vec<_> = before.split_inclusive('\n').collect();
    let (mut after, mut next) = (String::new(), 0);
    for line in diff.replace("\n\\ No newline at end of file\n", "\0\n").split_inclusive('\n').skip(2) {
        let (sign, text) = (&line[..1], line[1..].replace("\0\n", ""));
        if sign == "@" {
            let numbers: Vec<usize> = text.split([' ', ',', '-', '+']).filter_map(|part| part.parse().ok()).collect();
            let start = numbers[0] - usize::from(numbers[1] > 0);
            after.extend(old[next..start].iter().copied());
            assert_eq!(after.lines().count(), numbers[2] - usize::from(numbers[3] > 0));
            next = start;
            continue;
        }
        if sign != "+" {
            assert_eq!(old[next], text);
            next += 1;
        }
        if sign != "-" {
            after += &text;
        }
    }
    after + &old[next..].concat()
}

fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
    let pieces: [&[u8]; 9] = [b"a", b" ", b"\t", b"\n", b"\r\n", b"\r", b"\xe9", b"\0", "\u{feff}é".as_bytes()];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn an_edit_changes_only_the_matched_bytes(
        (before, after) in (any_bytes(), any_bytes()),
        matched in "<([ab ]|\n|\r\n){0,8}>",
        new in "[xyb\n]{0,8}",
    ) {
        let session = Session::new(&[]);
        session.put("f", [&before[..], matched.as_bytes(), &after].concat());
        session.ok("Edit", edit("f", &matched.replace('\r', ""), &new));
        let edited = session.bytes("f");
        let middle = edited.strip_prefix(&before[..]).and_then(|rest| rest.strip_suffix(&after[..])).unwrap();
        prop_assert_eq!(str::from_utf8(middle).unwrap().replace("\r\n", "\n"), new);
    }

    #[test]
    fn the_diff_turns_the_old_bytes_into_the_new(before in "((-- |\\+\\+ )?[abc]{0,2}\r?\n){0,40}x([abc]{0,2}\n){0,20}x?", new in "[ab\n]{0,6}") {
        let session = Session::new(&[("f", &before)]);
        let old = if before.contains("a\n") && new.len() % 2 == 1 { "a" } else { "x" };
        prop_assume!(old != new);
        let outcome = session.call("Edit", json!({"path": "f", "old_string": old, "new_string": new, "replace_all": true}));
        let logged = json!(outcome);
        prop_assert_eq!(patched(&before, logged["diff"].as_str().unwrap()), session.text("f"));
        prop_assert_eq!(serde_json::from_value::<remit_protocol::ToolOutcome>(logged).unwrap(), outcome);
    }
}

#[test]
fn a_file_that_another_process_is_writing_to_is_a_conflict() {
    let session = Session::new(&[("log", "old")]);
    let _writer = std::fs::File::options().append(true).open(session.path("log")).unwrap();
    let outcome = session.call("Edit", edit("log", "old", "new"));
    assert_eq!((outcome.code, session.text("log")), (Code::Conflict, "old".into()));
    assert_holds(&outcome.text(), "log is open for writing");
}

#[test]
fn a_hard_link_that_keeps_the_old_content_is_mentioned() {
    let session = Session::new(&[("f", "old")]);
    std::fs::hard_link(session.path("f"), session.path("twin")).unwrap();
    assert_holds(&session.ok("Edit", edit("f", "old", "new")), "other hard links");
    assert_eq!([session.text("f"), session.text("twin")], ["new", "old"]);
}

#[test]
fn several_edits_are_made_in_order_or_not_at_all() {
    let session = Session::new(&[("a", "one\r\ntwo\r\nthree\r\n")]);
    let edits = |pairs: &[(&str, &str)]| {
        let edits = pairs.iter().map(|(old, new)| serde_json::json!({"old_string": old, "new_string": new}));
        serde_json::json!({"path": "a", "edits": Vec::from_iter(edits)})
    };
    let refusal = session.ends(Code::NoMatch, "Edit", edits(&[("one", "1"), ("four", "4")]));
    assert!(refusal.starts_with("Edit 2 of 2 failed, so none was made: old_string is not in a."), "{refusal}");
    assert_eq!(session.text("a"), "one\r\ntwo\r\nthree\r\n");
    assert_eq!(session.ok("Edit", edits(&[("one", "1"), ("1\ntwo", "1\n2")])), "Edited a in 2 places.");
    assert_eq!(session.ok("Edit", edits(&[("three", "3\n4")])), "Edited a, lines 3-4.");
    assert_eq!(session.text("a"), "1\r\n2\r\n3\r\n4\r\n");
}

#[test]
fn a_failed_list_names_lines_of_the_file_as_it_stands() {
    let session = Session::new(&[("a", "top\nsame\nsame\n")]);
    let edits = serde_json::json!([{"old_string": "top", "new_string": "top\nmore"}, {"old_string": "same", "new_string": "x"}]);
    let refusal = session.ends(Code::Ambiguous, "Edit", serde_json::json!({"path": "a", "edits": edits}));
    assert!(refusal.contains("(lines 2, 3)"), "{refusal}");
}

#[test]
fn text_that_a_formatter_has_rewrapped_is_shown_whole() {
    let session = Session::new(&[("a", "call(\n    one,\n    two\n)\nafter\n")]);
    let advice = session.ends(Code::NoMatch, "Edit", edit("a", "call(one, two)", "call()"));
    assert!(advice.ends_with("1\tcall(\n2\t····one,\n3\t····two\n4\t)"), "{advice}");
}

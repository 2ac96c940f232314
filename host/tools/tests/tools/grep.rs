use std::fs::File;
use std::os::unix::fs::FileExt;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use remit_protocol::Code;
use serde_json::{Value, json};

use crate::support::{Session, assert_holds, let_stamps_settle, seeded, utf16, with_paths};

#[test]
fn each_option_gives_ripgreps_output() {
    let session = Session::new(&[("b.rs", "fn one() {}\n\n\n\nFN two(\n) {}\n"), ("src/a.py", "x\nfn\n")]);
    let grep = |arguments: Value| session.ok("Grep", arguments);
    assert_eq!(grep(json!({"pattern": "fn"})), "b.rs:1:fn one() {}\nsrc/a.py:2:fn");
    assert_eq!(grep(json!({"pattern": "fn", "ignore_case": true, "output": "count"})), "b.rs:2\nsrc/a.py:1");
    assert_eq!(grep(json!({"pattern": "fn", "output": "files"})), "b.rs\nsrc/a.py");
    let context = "b.rs\n1:fn one() {}\n2-\n--\n4-\n5:FN two(\n6-) {}\n\nsrc/a.py\n1-x\n2:fn";
    assert_eq!(grep(json!({"pattern": "(?i)fn", "context": 1})), context);
    assert_eq!(grep(json!({"pattern": r"two\(.\)", "multiline": true})), "b.rs\n5:FN two(\n6:) {}");
    assert_eq!(grep(json!({"pattern": "one(", "literal": true, "path": "b.rs"})), "b.rs:1:fn one() {}");
    for filter in [
        json!({"glob": "*.py"}),
        json!({"glob": "!*.rs"}),
        json!({"type": "py"}),
        json!({"path": "src", "glob": "src/*"}),
    ] {
        let mut arguments = filter.clone();
        arguments["pattern"] = "fn".into();
        assert_eq!(grep(arguments), "src/a.py:2:fn", "{filter}");
    }
    assert_eq!(grep(json!({"pattern": "fn", "glob": ["*.{py,rs}", "!src/**"]})), "b.rs:1:fn one() {}");
}

#[test]
fn a_filter_that_lets_nothing_through_is_named_as_the_cause() {
    let session = Session::new(&[("src/deep/a.rs", "word")]);
    for glob in [json!("*.rs,*.js"), json!(["*.rs", "!deep/**"])] {
        assert_holds(&session.ok("Grep", json!({"pattern": "word", "path": "src", "glob": glob})), "no file passes");
    }
}

#[test]
fn text_is_found_however_it_was_saved_and_binaries_only_when_named() {
    let session = Session::new(&[("bom", "\u{feff}word\n"), ("dos", "word\r\n\r\n"), ("binary", "word\n\0")]);
    session.put("latin", b"word\n\xe9\n");
    session.put("wide", utf16("word\r\n", u16::to_le_bytes));
    assert_eq!(session.ok("Grep", json!({"pattern": "^word$"})), "bom:1:word\ndos:1:word\nlatin:1:word\nwide:1:word");
    assert_eq!(session.ok("Grep", json!({"pattern": "^$", "path": "dos"})), "dos:2:");
    assert_eq!(session.ok("Grep", json!({"pattern": "word", "path": "binary"})), "binary: binary file matches");
}

#[test]
fn secrets_leave_no_trace_in_a_result() {
    let session = Session::new(&[
        (".env", "KEY=1"),
        ("a/server.pem", "KEY=2"),
        ("host-data/log", "KEY=3"),
        ("../out/f", "KEY=4"),
    ]);
    session.link("alias", ".env");
    session.link("out", "../out");
    for output in ["content", "files", "count"] {
        assert_eq!(session.ok("Grep", json!({"pattern": "KEY", "output": output})), "No matches.");
    }
    session.ends(Code::Denied, "Grep", json!({"pattern": "KEY", "path": "alias"}));
}

#[test]
fn a_20_mb_line_is_cut_around_its_match() {
    let half = "x".repeat(10_000_000);
    let session = Session::new(&[("min.js", &format!("{half}needle{half}\n"))]);
    let found = session.ok("Grep", json!({"pattern": "needle"}));
    assert!(
        found.len() < 600 && found.starts_with("min.js:1:[… 9999875 bytes cut]xx") && found.ends_with("bytes cut]")
    );
    assert_holds(&found, "xneedlex");
}

#[test]
fn a_cut_result_says_so_and_its_pages_add_up_to_the_whole() {
    let session = Session::new(&[]);
    (0..100).for_each(|n| session.put(format!("d{}/f{n:02}", n / 10), "hit\n".repeat(7)));
    let first = session.ok("Grep", json!({"pattern": "hit"}));
    assert!(first.ends_with(
        "[Cut: there are 700 matching lines in 100 files. Narrow the search, or continue with offset=300.]"
    ));
    let pages = [0, 300, 600].map(|offset| session.ok("Grep", json!({"pattern": "hit", "offset": offset}))).join("\n");
    let expected = (0..700).map(|n| format!("d{}/f{:02}:{}:hit", n / 70, n / 7, n % 7 + 1));
    assert_eq!(with_paths(&pages), Vec::from_iter(expected));

    session.put("wide", format!("{}\n", "w".repeat(400)).repeat(300));
    let wide = session.ok("Grep", json!({"pattern": "w"}));
    assert!(wide.len() < 65_000 && wide.contains("[Cut: there are 300 matching lines in 1 file."));
}

#[test]
fn a_bad_pattern_or_an_excess_is_refused_with_the_remedy() {
    let session = Session::new(&[]);
    assert_holds(&session.ends(Code::InvalidArguments, "Grep", json!({"pattern": "call("})), "Escape");
    assert_holds(&session.ends(Code::InvalidArguments, "Grep", json!({"pattern": "a\\nb"})), "Set multiline");
    session.ends(Code::TooLarge, "Grep", json!({"pattern": "a".repeat(20_000)}));
    session.ends(Code::TooLarge, "Grep", json!({"pattern": "a", "context": 101}));
    session.ends(Code::NotFound, "Grep", json!({"pattern": "a", "path": "none"}));
}

/// A session that has searched enough to have summarised these files.
fn indexed(files: impl IntoIterator<Item = Vec<u8>>) -> Session {
    let session = Session::new(&[]);
    files.into_iter().enumerate().for_each(|(n, bytes)| session.put(format!("t/{n}"), bytes));
    (0..50).for_each(|n| session.put(format!("filler/{n}"), ""));
    let_stamps_settle();
    (0..21).for_each(|_| drop(session.ok("Grep", json!({"pattern": "zzz"}))));
    session
}

#[test]
fn a_repeated_search_sees_a_same_size_edit_whose_timestamp_is_put_back() {
    let session = indexed([b"word0000\n".into()]);
    let file = File::options().write(true).open(session.path("t/0")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    for n in 1..200 {
        let word = format!("word{n:04}");
        file.write_all_at(word.as_bytes(), 0).unwrap();
        file.set_modified(modified).unwrap();
        assert_eq!(session.ok("Grep", json!({"pattern": word, "path": "t"})), format!("t/0:1:{word}"));
    }
    std::fs::rename(session.path("t"), session.path("u")).unwrap();
    session.put("u/new", "word");
    assert_eq!(session.ok("Grep", json!({"pattern": "word", "output": "files"})), "u/0\nu/new");
}

#[test]
fn a_repeated_search_finds_what_a_first_search_finds() {
    let mut runner = TestRunner::new(seeded(150));
    let texts = prop::collection::vec("(ab|ks|KS|AB|é|É|k|\n|\r\n| |\u{17f}?\u{212a}s){1,6}", 60);
    let texts = texts.new_tree(&mut runner).unwrap().current();
    let warm = indexed(texts.into_iter().map(String::into_bytes).chain([utf16("abks", u16::to_be_bytes)]));
    let pattern = r"(ab|ks|KS|k|é|\\b|\[aA\]b|\(abk\|ksa\)|\(abks\)[?*+]|s[?*]|\\n| |\|){1,4}";
    let outcome = runner.run(&(pattern, any::<bool>()), |(pattern, ignore_case)| {
        let arguments =
            json!({"pattern": pattern, "path": "t", "ignore_case": ignore_case, "multiline": pattern.contains("\\n")});
        prop_assert_eq!(warm.ok("Grep", arguments.clone()), Session::at(&warm.root).ok("Grep", arguments));
        Ok(())
    });
    outcome.unwrap();
}

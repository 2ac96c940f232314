use remit_protocol::Code;
use serde_json::json;

use crate::support::{Session, assert_holds};

fn project() -> Session {
    let paths =
        ["a.rs", "src/b.rs", "src/b.js", "src/deep/c.rs", ".github/d.rs", ".git/e.rs", "target/f.rs", "g.gen.rs"];
    let session = Session::new(&paths.map(|path| (path, "")));
    session.put(".gitignore", "\u{feff}target/\r\n*.gen.rs\r\n");
    session
}

#[test]
fn patterns_match_as_in_ripgrep() {
    let session = project();
    let absolute = format!("{}/src/*.rs", session.root.display());
    for (pattern, path, expected) in [
        ("*.rs", ".", ".github/d.rs a.rs src/b.rs src/deep/c.rs"),
        ("**/*.rs", "src", "src/b.rs src/deep/c.rs"),
        ("src/*.{rs,js}", "", "src/b.js src/b.rs"),
        ("./*.rs", ".", "a.rs"),
        ("*/*/*.rs", ".", "src/deep/c.rs"),
        ("src/deep/", ".", "src/deep/c.rs"),
        ("src/b.rs", ".", "src/b.rs"),
        ("!*.rs", "src", "src/b.js"),
        (&absolute, ".", "src/b.rs"),
        ("target/**", ".", "target/f.rs"),
    ] {
        assert_eq!(
            session.ok("Glob", json!({"pattern": pattern, "path": path})).replace('\n', " "),
            expected,
            "{pattern}"
        );
    }
}

#[test]
fn no_match_a_bad_pattern_and_a_bad_path_are_told_apart() {
    let session = project();
    assert_holds(&session.ok("Glob", json!({"pattern": "*.py"})), "No files match");
    assert_holds(&session.ok("Glob", json!({"pattern": "lib/*.rs"})), "lib does not exist");
    session.ends(Code::NotFound, "Glob", json!({"pattern": "*", "path": "lib"}));
    session.ends(Code::InvalidArguments, "Glob", json!({"pattern": "*.{rs"}));
    session.ends(Code::TooLarge, "Glob", json!({"pattern": "*".repeat(5000)}));
}

#[test]
fn secrets_host_data_and_what_links_lead_to_are_not_listed() {
    let session =
        Session::new(&[("a", ""), (".env", ""), ("deep/.ssh/config", ""), ("host-data/log", ""), ("../out/b", "")]);
    session.link("link", "../out");
    session.link("loop", ".");
    assert_eq!(session.ok("Glob", json!({"pattern": "**"})), "a");
}

#[test]
fn a_cut_list_says_so_and_a_name_stays_on_one_line() {
    let session = Session::new(&[("0\nforged\x1b[2J", "")]);
    (0..1200).for_each(|n| session.put(format!("f{n:04}"), ""));
    let listed = session.ok("Glob", json!({"pattern": "*"}));
    assert!(listed.starts_with("0\\nforged\\u{1b}[2J\nf0000\n"));
    assert!(listed.ends_with("f0998\n[Cut: the first 1000 of 1201 files. Narrow the pattern or the path.]"));
}

#[test]
fn a_workspace_inside_a_repository_obeys_its_ignore_files_and_no_others() {
    let session = Session::new(&[("../.gitignore", "*.log\n"), ("a.log", ""), ("b.tmp", ""), ("c", "")]);
    assert_eq!(session.ok("Glob", json!({"pattern": "*"})), "a.log\nb.tmp\nc");
    session.put("../.git", "gitdir: main/worktrees/this\n");
    session.put("../main/worktrees/this/commondir", "../..\n");
    session.put("../main/info/exclude", "/work/*.tmp\n");
    assert_eq!(session.ok("Glob", json!({"pattern": "*"})), "c");
    let mut ignores = session.tools.workspace().ignores();
    assert!(ignores.is_ignored("new/x.log/y".as_ref(), false) && !ignores.is_ignored("new/x.tmp".as_ref(), false));
}

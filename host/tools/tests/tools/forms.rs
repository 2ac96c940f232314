//! Unicode's composed and decomposed forms, and names that look like patterns.

use serde_json::json;

use crate::support::{Session, edit, write};

const FORMS: [&str; 2] = ["caf\u{e9}", "cafe\u{301}"];

#[test]
fn either_form_finds_the_other_and_the_stored_form_stays() {
    for (stored, asked) in [(FORMS[0], FORMS[1]), (FORMS[1], FORMS[0])] {
        let (file, path) = (format!("{stored}/{stored}.txt"), format!("{asked}/{asked}.txt"));
        let session = Session::new(&[(&file, &format!("{stored}: 5\n"))]);
        assert_eq!(session.ok("Glob", json!({"pattern": format!("{asked}/{asked}*")})), file);
        let found = session.ok("Grep", json!({"pattern": format!("^{asked}: \\d"), "glob": format!("{asked}.*")}));
        assert_eq!(found, format!("{file}:1:{stored}: 5"));
        session.ok("Edit", edit(&path, &format!("{asked}: 5"), &format!("{asked}: 6")));
        assert_eq!(session.ok("Read", json!({"path": path})), format!("1\t{stored}: 6\n[1 line.]"));
        session.ok("Write", write(&path, "new"));
        assert_eq!((session.text(&file), session.ok("Glob", json!({"pattern": "*"}))), ("new".into(), file));
    }
}

#[test]
fn where_both_forms_exist_each_names_its_own_file() {
    let session = Session::new(&[(FORMS[0], "composed"), (FORMS[1], "decomposed")]);
    assert_eq!(session.ok("Read", json!({"path": FORMS[1]})), "1\tdecomposed\n[1 line.]");
    assert_eq!(session.ok("Read", json!({"path": FORMS[0]})), "1\tcomposed\n[1 line.]");
}

#[test]
fn a_pattern_that_spells_a_name_finds_it() {
    for folder in ["[id]", "[post-id]", "[[...slug]]", "{{name}}"] {
        let path = format!("app/{folder}/page.tsx");
        let session = Session::new(&[(&path, "x"), ("app/other/page.tsx", "x")]);
        assert_eq!(session.ok("Glob", json!({"pattern": path})), path);
        assert_eq!(session.ok("Glob", json!({"pattern": format!("**/{folder}/*.tsx")})), path);
        assert_eq!(session.ok("Grep", json!({"pattern": "x", "glob": path, "output": "files"})), path);
    }
}

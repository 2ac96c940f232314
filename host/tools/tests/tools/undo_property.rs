use proptest::prelude::*;
use remit_tools::journal::Selection;
use serde_json::json;

use crate::support::{Session, agent, seeded, write};

#[derive(Clone, Debug)]
enum Change {
    Write { by: String, path: String, content: String },
    Edit { by: String, path: String },
    Command(String),
}

/// Few names, so that changes collide and files, folders and links take each other's places.
const PATH: &str = "(a|b|c)(/(a|b)){0,2}";

fn change() -> impl Strategy<Value = Change> {
    let by = "main|worker-1";
    let command = (0..9, PATH, PATH).prop_map(|(kind, one, other)| match kind {
        0 => format!("rm -rf {one}"),
        1 => format!("mv {one} {other}"),
        2 => format!("mkdir -p {one}"),
        3 => format!("chmod 750 {one}"),
        4 => format!("rm -rf {one}; ln -s {other} {one}"),
        5 => format!("echo more >>{one}"),
        6 => format!("printf y >{one}"),
        7 => format!("rm -rf {one}; printf x >{one}"),
        _ => format!("cp -a {one} {other}"),
    });
    prop_oneof![
        (by, PATH, "[xy\n]{0,3}").prop_map(|(by, path, content)| Change::Write { by, path, content }),
        (by, PATH).prop_map(|(by, path)| Change::Edit { by, path }),
        command.prop_map(Change::Command),
    ]
}

/// Many of these fail, which is part of the test.
fn make(session: &Session, change: &Change) {
    match change {
        Change::Write { by, path, content } => {
            let caller = agent(by);
            session.call_as(&caller, "Read", json!({"path": path}));
            session.call_as(&caller, "Write", write(path, content));
        }
        Change::Edit { by, path } => {
            let edit = json!({"path": path, "old_string": "x", "new_string": "xy", "replace_all": true});
            session.call_as(&agent(by), "Edit", edit);
        }
        Change::Command(script) => session.command(&format!("({script}) 2>/dev/null || true")),
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_changes_followed_by_undo_restore_the_tree_exactly_and_redo_brings_them_back(
        prompts in prop::collection::vec((prop::collection::vec(change(), 1..10), any::<bool>()), 1..4),
    ) {
        let mut session = Session::new(&[("a/a", "x"), ("a/b/a", "x\r\n"), ("b", "x")]);
        let mut trees = vec![session.tree()];
        for (changes, is_killed) in prompts {
            changes.iter().for_each(|change| make(&session, change));
            if is_killed {
                session = session.restarted();
            }
            session.next_prompt();
            trees.push(session.tree());
        }
        trees.dedup();
        let (back, forth) = (trees.iter().rev().skip(1), trees.iter().skip(1));
        for (selection, tree) in back.map(|tree| (Selection::Last, tree)).chain(forth.map(|tree| (Selection::Redo, tree))) {
            let done = session.undo(selection);
            prop_assert!(done.is_complete(), "{}", done);
            prop_assert_eq!(&session.tree(), tree, "{}", done);
        }
    }
}

use std::fs::File;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_tools::files::{self, Change, Expect, Leave, New};
use remit_tools::journal::Selection;
use remit_tools::{Call, Caller, Tool};
use serde_json::json;

use crate::support::Session;

/// Applies its changes once, and says how each went.
struct Publish(Mutex<Vec<Change>>);

#[async_trait]
impl Tool for Publish {
    fn name(&self) -> &str {
        "Publish"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(self.name(), "", "{}")
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let changes = std::mem::take(&mut *self.0.lock().unwrap());
        let results = files::apply(call, changes, Leave::Ask(String::new())).await?;
        let codes: Vec<_> =
            results.into_iter().map(|result| result.map_or_else(|error| error.code, |()| Code::Ok)).collect();
        Ok(ToolOutcome::ok(format!("{codes:?}")))
    }
}

fn publish(session: &Session, changes: Vec<(&str, Expect, New)>) -> String {
    let workspace = session.tools.workspace();
    let change =
        |(path, expect, new)| Change { target: workspace.entry(&workspace.top(), path), expect, new, is_moved: false };
    session.tools.register(Arc::new(Publish(Mutex::new(changes.into_iter().map(change).collect())))).unwrap();
    session.ok("Publish", json!({}))
}

#[test]
fn every_kind_of_change_is_made_and_undone_but_ignored_paths_are_not_recorded() {
    let session = Session::new(&[(".gitignore", "out/\n"), ("old/f", "f"), ("file", "x"), ("../source", "copied")]);
    let before = session.tree();
    let source = session.base.join("source");
    let changes = [
        ("old/f", New::Absent),
        ("old", New::Link("file".into())),
        ("file", New::Folder { mode: 0o700 }),
        ("file/run", New::Copy { open: Box::new(|| File::open(source)), mode: 0o750 }),
        ("out/build", New::Bytes("built".into())),
    ];
    let codes = publish(&session, changes.into_iter().map(|(path, new)| (path, Expect::Anything, new)).collect());
    assert_eq!(codes, "[Ok, Ok, Ok, Ok, Ok]");
    assert_eq!(
        (session.text("old/run"), session.mode("file/run"), session.mode("file")),
        ("copied".into(), 0o750, 0o700)
    );
    session.next_prompt();
    assert!(session.undo(Selection::Last).is_complete());
    assert_eq!(session.text("out/build"), "built");
    std::fs::remove_dir_all(session.path("out")).unwrap();
    assert_eq!(session.tree(), before);
}

#[test]
fn a_conflict_or_a_denial_stops_only_its_own_change() {
    let session = Session::new(&[("taken", "theirs"), ("moved", "one")]);
    let stamp = session.tools.workspace().locate("moved").unwrap().stamp().unwrap().unwrap();
    session.put("moved", "three");
    let expectations = [
        ("taken", Expect::Absent),
        ("moved", Expect::Stamp(stamp)),
        ("moved", Expect::UnchangedSince(std::time::UNIX_EPOCH)),
        (".git/hooks/pre-commit", Expect::Anything),
        ("free", Expect::Absent),
    ];
    let changes = expectations.into_iter().map(|(path, expect)| (path, expect, New::Bytes("ours".into())));
    assert_eq!(publish(&session, changes.collect()), "[Conflict, Conflict, Conflict, Denied, Ok]");
    assert_eq!([session.text("taken"), session.text("moved"), session.text("free")], ["theirs", "three", "ours"]);
}

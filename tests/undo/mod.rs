//! `remit undo`, after real runs.

mod commands;
mod edits;
#[path = "../../host/tools/tests/tools/snapshot.rs"]
mod snapshot;

use std::collections::BTreeMap;
use std::path::PathBuf;

use remit::scripted::{Reply, Script, Step};
use serde_json::json;

use crate::support::World;

/// Runs `prompt`, to which the model answers with `steps`. Returns the session's id.
fn run(world: &World, flags: &[&str], prompt: &str, steps: impl IntoIterator<Item = impl Into<Step>>) -> String {
    let steps = steps.into_iter().map(Into::into).chain([Reply::text("Done.").into()]);
    let _server = world.model(Script::new().on(prompt, steps));
    let ran = world.remit(&[&["run", "--json", "--allow", "edit,bash", prompt], flags].concat()).exits(0);
    ran.json()["session_id"].as_str().unwrap().into()
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("Edit", json!({"path": path, "old_string": old, "new_string": new}))
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("Write", json!({"path": path, "content": content}))
}

fn tree(world: &World) -> BTreeMap<PathBuf, String> {
    snapshot::of(&world.workspace)
}

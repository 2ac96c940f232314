//! `remit undo`, after real runs.

mod commands;
mod edits;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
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

/// Every path of the workspace, with its type, mode and content.
fn tree(world: &World) -> BTreeMap<PathBuf, String> {
    let (mut tree, mut folders) = (BTreeMap::new(), vec![world.workspace.clone()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, metadata) = (entry.path(), entry.metadata().unwrap());
            let content = fs::read_link(&path).map(|to| format!("{to:?}"));
            let content = content.or_else(|_| fs::read(&path).map(|bytes| bytes.escape_ascii().to_string()));
            let described = format!("{:o} {}", metadata.permissions().mode(), content.unwrap_or_default());
            tree.insert(path.strip_prefix(&world.workspace).unwrap().into(), described);
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    tree
}

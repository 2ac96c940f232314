//! What a model would otherwise spend its first round on: `ls`, `git status`, and finding the project's environment.
//!
//! Every session waits for this, so it starts no program, and leaves out what would take long to find.

use std::path::Path;

use remit_changes::git_index::Index;
use remit_protocol::text::one_line;
use remit_sandbox::Workspace;

use super::text::{listed, shown};

const MAX_NAMES: usize = 40;
const MAX_NAME_CHARS: usize = 80;
/// About 2,000 files.
const MAX_INDEX_BYTES: u64 = 200 << 10;
const MAX_HASHED_BYTES: u64 = 2 << 20;

/// A few lines about the workspace as it is now. This blocks.
pub fn overview(workspace: &Workspace) -> String {
    let lines = [top_level(workspace), git(workspace), environment(workspace)];
    Vec::from_iter(lines.into_iter().flatten()).join("\n")
}

fn name(path: &Path) -> String {
    one_line(&shown(path), MAX_NAME_CHARS)
}

fn top_level(workspace: &Workspace) -> Option<String> {
    let entries = workspace.dir().entries().ok()?.flatten();
    let mut entries: Vec<_> =
        entries.map(|entry| (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()))).collect();
    entries.retain(|(name, _)| !name.as_encoded_bytes().starts_with(b"."));
    entries.sort();
    let more = if entries.len() > MAX_NAMES { " …" } else { "" };
    let open = entries.iter().take(MAX_NAMES).filter(|(entry, _)| workspace.may_name(&workspace.unchecked(entry)));
    let names: Vec<_> =
        open.map(|(entry, is_folder)| name(entry.as_ref()) + if *is_folder { "/" } else { "" }).collect();
    (!names.is_empty()).then(|| format!("Top level: {}{more}", names.join(" ")))
}

fn git(workspace: &Workspace) -> Option<String> {
    let data = workspace.repository().filter(|found| found.top == workspace.root())?.own;
    let read = |name: &str, limit| workspace.unchecked(data.join(name)).read(limit).ok();
    let head = String::from_utf8(read("HEAD", 4096)?).ok()?;
    let place = match head.trim().strip_prefix("ref: refs/heads/") {
        // A repository that keeps its refs in a table has only a stand-in here.
        Some(".invalid") => "a repository".into(),
        Some(branch) => format!("branch {}", name(branch.as_ref())),
        None => "detached HEAD".into(),
    };
    let index = read("index", MAX_INDEX_BYTES).and_then(Index::parse);
    let unstaged = index.as_ref().and_then(|index| index.unstaged(|path| workspace.unchecked(path), MAX_HASHED_BYTES));
    let Some(mut unstaged) = unstaged else { return Some(format!("Git: {place}.")) };
    unstaged.retain(|path| workspace.may_name(&workspace.unchecked(path)));
    let names = if unstaged.is_empty() { "none".into() } else { listed(unstaged.into_iter().map(name)) };
    Some(format!("Git: {place}. Tracked files with unstaged changes: {names}."))
}

fn environment(workspace: &Workspace) -> Option<String> {
    let exists = |path: String| workspace.unchecked(path).metadata().is_ok();
    let python = [".venv", "venv", "env"].into_iter().find(|name| exists(format!("{name}/pyvenv.cfg")));
    let python = python.map(|name| format!("{name} exists: run {name}/bin/python, since activation does not persist."));
    let node = exists("node_modules/.bin".into()).then(|| "node_modules is installed.".to_owned());
    Some(Vec::from_iter(python.into_iter().chain(node)).join(" ")).filter(|line| !line.is_empty())
}

//! The instructions of folders inside the workspace, which an agent is given when it first gets there.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_protocol::EventKind;
use remit_tools::{Caller, Guide, Tools};

use super::{Instruction, Reader};

/// One agent's guide, for one prompt or brief.
pub(crate) struct Nested {
    tools: Arc<Tools>,
    caller: Caller,
    /// The paths that were looked into already, so that most calls cost nothing here.
    seen: Mutex<HashSet<PathBuf>>,
    /// The sources of the instructions that the agent has.
    given: Mutex<HashSet<String>>,
}

impl Nested {
    pub(crate) fn new(tools: &Arc<Tools>, caller: &Caller, given: impl IntoIterator<Item = String>) -> Self {
        let given = Mutex::new(HashSet::from_iter(given));
        Self { tools: tools.clone(), caller: caller.clone(), seen: Mutex::default(), given }
    }

    /// Those that hold for `paths` and have not been given, the outermost first.
    pub(crate) async fn read(&self, paths: &[PathBuf]) -> Vec<(PathBuf, Instruction)> {
        let above = paths.iter().flat_map(|path| path.ancestors()).filter(|path| *path != Path::new(""));
        let mut fresh: Vec<PathBuf> =
            above.filter(|path| self.seen.lock().insert(path.into())).map(Into::into).collect();
        if fresh.is_empty() {
            return vec![];
        }
        fresh.sort();
        let (tools, caller) = (self.tools.clone(), self.caller.clone());
        let read = tokio::task::spawn_blocking(move || read_folders(&tools, &caller, fresh));
        let mut found = read.await.unwrap_or_default();
        found.retain(|(_, instruction)| self.given.lock().insert(instruction.source.clone()));
        found
    }
}

/// Each instruction comes with the folder in which it holds.
fn read_folders(tools: &Tools, caller: &Caller, paths: Vec<PathBuf>) -> Vec<(PathBuf, Instruction)> {
    let (workspace, mut found) = (tools.workspace(), Vec::new());
    let is_folder = |path: &PathBuf| workspace.unchecked(path).metadata().is_ok_and(|it| it.is_dir());
    for folder in paths.into_iter().filter(is_folder) {
        let mut reader = Reader::new(tools, caller.grant());
        reader.read_folder(&workspace.root().join(&folder));
        // An installed package's file was not written for this project, nor by anyone whom the user knows.
        if (reader.found.is_empty() && reader.warnings.is_empty()) || is_foreign(tools, &folder) {
            continue;
        }
        for text in reader.warnings {
            // If the log fails, so does the call.
            let _ = caller.emit(EventKind::Notice { text });
        }
        found.extend(reader.found.into_iter().map(|instruction| (folder.clone(), instruction)));
    }
    found
}

fn is_foreign(tools: &Tools, folder: &Path) -> bool {
    folder.iter().any(|name| name == "node_modules" || name == "site-packages")
        || tools.workspace().ignores().is_ignored(folder, true)
}

#[async_trait]
impl Guide for Nested {
    async fn new_instructions(&self, paths: Vec<PathBuf>) -> Vec<(String, String)> {
        let worded = |(folder, Instruction { source, text }): (PathBuf, _)| {
            let text = format!("[The project's instructions for work under {}/ ({source}):]\n{text}", folder.display());
            (source, text)
        };
        self.read(&paths).await.into_iter().map(worded).collect()
    }
}

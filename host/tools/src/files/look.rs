//! What the tools that only look have in common.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use remit_protocol::{Code, ToolError, ToolOutcome};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Entry, Kind};
use remit_sandbox::workspace::{Target, Zone};
use tokio_util::sync::CancellationToken;

use super::text;

/// A success whose `text` shows `found` lines or paths.
pub(super) fn outcome(text: String, found: usize) -> ToolOutcome {
    let mut outcome = ToolOutcome::ok(text);
    outcome.details.found = Some(found);
    outcome
}

/// A path that a walk from `start` found, as models see it.
pub(super) fn shown(start: &Target, found: &Path) -> String {
    match start.zone() {
        Zone::Workspace => text::shown(found),
        _ => text::shown(&Path::new(&start.to_string()).iter().chain(below(start, found)).collect::<PathBuf>()),
    }
}

/// The part of a path that a walk from `start` found that lies below `start`.
pub(super) fn below<'a>(start: &Target, found: &'a Path) -> &'a Path {
    found.strip_prefix(start.relative()).unwrap_or(found)
}

/// The error for a `target` that could not be opened. If it is missing, near names are offered.
pub(super) fn failure(workspace: &Workspace, target: &Target, error: &io::Error) -> ToolError {
    match error.kind() {
        io::ErrorKind::NotFound => {
            let near = near_names(workspace, target);
            let advice = if near.is_empty() { "Find it with Glob.".into() } else { format!("Near names: {near}") };
            ToolError::new(Code::NotFound, format!("{target} does not exist. {advice}"))
        }
        io::ErrorKind::FileTooLarge => ToolError::new(Code::TooLarge, format!("{target} is {error}. Use Bash on it.")),
        io::ErrorKind::IsADirectory => {
            ToolError::new(Code::InvalidArguments, format!("{target} is a folder. Name a file."))
        }
        _ => ToolError::io(target, error),
    }
}

/// Like names in the same folder, and the same name in others.
fn near_names(workspace: &Workspace, target: &Target) -> String {
    const MAX_DEPTH: usize = 6;
    const MAX_FOLDERS: usize = 2000;
    // Outside, leave to read one file is no leave to list its folder.
    if target.zone() != Zone::Workspace {
        return String::new();
    }
    let lower = |path: &Path| path.to_string_lossy().to_lowercase().replace('\\', "/");
    let name_of = |path: &Path| lower(path).rsplit('/').next().unwrap_or_default().to_owned();
    let (wanted, wanted_name, top) = (lower(target.relative()), name_of(target.relative()), workspace.top());
    let folders = AtomicUsize::new(0);
    let walk = workspace.walk(&top).descending(|folder| {
        let has_room = || folders.fetch_add(1, Ordering::Relaxed) < MAX_FOLDERS;
        target.relative().starts_with(folder) || (folder.iter().count() <= MAX_DEPTH && has_room())
    });
    let likeness = |entry: &Entry| {
        let name = name_of(entry.path());
        let is_sibling = entry.path().parent() == target.relative().parent();
        let is_like = || {
            Path::new(&name).file_stem() == Path::new(&wanted_name).file_stem()
                || strsim::normalized_damerau_levenshtein(&name, &wanted_name) >= 0.7
        };
        let is_near = entry.kind() != Kind::Other && (name == wanted_name || (is_sibling && is_like()));
        is_near.then(|| strsim::damerau_levenshtein(&lower(entry.path()), &wanted))
    };
    let mut near = walk.collect(likeness).unwrap_or_default();
    near.sort_by_key(|(_, distance)| *distance);
    near.iter().take(5).map(|(path, _)| text::shown(path)).collect::<Vec<_>>().join(", ")
}

/// A reader that fails once its agent is stopped, so that no huge file keeps a thread busy for nobody.
pub(super) struct Stoppable<'a, R>(pub(super) R, pub(super) &'a CancellationToken);

impl<R: io::Read> io::Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("interrupted")) } else { self.0.read(buffer) }
    }
}

/// The first of `lines` that fit in `bytes`.
pub(super) fn fitting(lines: impl Iterator<Item = String>, bytes: usize) -> Vec<String> {
    let mut used = 0;
    let fits = |line: &String| {
        used += line.len() + 1;
        used <= bytes
    };
    lines.take_while(fits).collect()
}

//! What leads from the copy view back to the real workspace, where a command finds the files as they were before it.

use std::path::{Path, PathBuf};

use remit_changes::{Snapshot, Source};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Zone;
use remit_sandbox::workspace::walk::{Entry, Kind, Stamp};

use super::contents::Large;

const MAX_RECORD_BYTES: u64 = 1 << 20;

/// A symbolic link, or the record of a Python package that is installed as editable. Paths are relative to the workspace.
pub(super) struct BackLink {
    pub path: PathBuf,
    to: PathBuf,
    is_for_python: bool,
}

impl BackLink {
    pub fn leads_to(&self, file: &Path) -> bool {
        file.starts_with(&self.to) && (!self.is_for_python || file.extension() == Some("py".as_ref()))
    }
}

/// Whether the entry with this stamp at `path` could be a back link.
pub(super) fn may_be_one(path: &Path, stamp: Option<Stamp>) -> bool {
    stamp.is_some_and(|stamp| stamp.kind() == Kind::Link) || is_python_record(path)
}

/// The files in which pip, uv and setuptools note where an editable package lies.
fn is_python_record(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    (name.ends_with(b".pth") || name.ends_with(b".egg-link") || name.starts_with(b"__editable__"))
        && path.parent().is_some_and(|folder| folder.ends_with("site-packages"))
}

/// The back links among what is `copied`, and in what is only linked.
pub(super) fn find(workspace: &Workspace, copied: &Snapshot<Source>, large: &[Large]) -> Vec<BackLink> {
    let kind_of = |(path, source): &(PathBuf, Source)| Some((path.clone(), source.original()?.kind()));
    let is_candidate = |path: &Path, kind: Kind| kind == Kind::Link || is_python_record(path);
    let mut candidates: Vec<_> =
        copied.entries().iter().filter_map(kind_of).filter(|(path, kind)| is_candidate(path, *kind)).collect();
    for folder in large.iter().filter(|it| it.is_linked) {
        let visit = |entry: &Entry| Some(entry.kind()).filter(|kind| is_candidate(entry.path(), *kind));
        let found =
            workspace.walk(&workspace.unchecked(&folder.path)).with_ignored().collect(visit).unwrap_or_default();
        candidates.extend(found.into_iter().filter(|(path, _)| copied.get(path).and_then(Source::original).is_none()));
    }
    let mut links = Vec::new();
    for (path, kind) in candidates {
        let ends = match kind {
            // A relative link that was copied leads to the copy.
            Kind::Link if copied.get(&path).is_some() && !is_absolute_link(workspace, &path) => vec![],
            Kind::Link => vec![path.clone()],
            _ => paths_in(workspace, &path),
        };
        let inside =
            ends.into_iter().filter_map(|end| workspace.locate(end).ok()).filter(|end| end.zone() == Zone::Workspace);
        let is_copied = |end: &PathBuf| !large.iter().any(|it| end.starts_with(&it.path));
        for to in inside.map(|end| end.relative().to_owned()).filter(is_copied) {
            links.push(BackLink { path: path.clone(), to, is_for_python: kind != Kind::Link });
        }
    }
    links
}

fn is_absolute_link(workspace: &Workspace, path: &Path) -> bool {
    workspace.unchecked(path).read_link().is_ok_and(|to| to.is_absolute())
}

/// The paths inside the workspace that the text file at `path` spells out, each to the end of its line or its quotes.
fn paths_in(workspace: &Workspace, path: &Path) -> Vec<PathBuf> {
    let bytes = workspace.unchecked(path).read(MAX_RECORD_BYTES).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let pieces = text.split(['\n', '\r', '\'', '"']).map(Path::new);
    pieces.filter(|piece| piece.starts_with(workspace.root())).map(Path::to_owned).collect()
}

//! Where a workspace's git data lies. The files that say so are workspace content, and are not simply believed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use remit_protocol::ToolError;

use super::Workspace;

const MAX_TEXT_BYTES: u64 = 256 << 20;

/// The git repository that holds a workspace. All paths are canonical.
#[derive(Clone, Debug, PartialEq)]
pub struct Repository {
    /// The top of the working tree: the workspace, or a folder above it.
    pub top: PathBuf,
    /// This working tree's own data, such as `HEAD` and the index. It is `common` or lies inside it.
    pub own: PathBuf,
    /// The objects, refs, hooks and config that all working trees share.
    pub common: PathBuf,
}

impl Workspace {
    /// The nearest repository at or above the workspace. Data that a `.git` file points to outside the working tree
    /// counts only if it points back, as a linked worktree's and a submodule's do.
    pub fn repository(&self) -> Option<Repository> {
        let machine = self.locate("/").ok()?;
        let entry = |path: &Path| self.entry(&machine, path).metadata().ok();
        let (top, found) = self.root.ancestors().find_map(|top| Some((top, entry(&top.join(".git"))?)))?;
        let marker = top.join(".git");
        if found.is_dir() {
            return Some(Repository { top: top.into(), own: marker.clone(), common: marker });
        }
        let follow = |from: &Path, to: &str| self.canonical(&from.join(to.trim())).ok();
        let own = follow(top, self.text(&marker)?.strip_prefix("gitdir:")?)?;
        let is_linked = own.parent()?.ends_with("worktrees")
            && self.text(&own.join("gitdir")).and_then(|back| follow(&own, &back)) == Some(marker);
        let is_submodule = || {
            let config = self.text(&own.join("config")).unwrap_or_default();
            let mut trees = config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
            trees.any(|tree| follow(&own, tree).is_some_and(|tree| tree == top))
        };
        let common = own.ancestors().nth(if is_linked { 2 } else { 0 })?.to_owned();
        let is_git_data = ["HEAD", "objects", "refs"].iter().all(|name| entry(&common.join(name)).is_some());
        (is_git_data && !top.starts_with(&common) && (is_linked || own.starts_with(top) || is_submodule()))
            .then(|| Repository { top: top.into(), own, common })
    }

    fn text(&self, path: &Path) -> Option<String> {
        Some(String::from_utf8_lossy(&self.target(path.into()).read(MAX_TEXT_BYTES).ok()?).into())
    }
}

impl Repository {
    /// The id of the commit that is checked out.
    pub(super) fn head(&self, workspace: &Workspace) -> Option<String> {
        let head = workspace.text(&self.own.join("HEAD"))?;
        let id = match head.trim().strip_prefix("ref: refs/") {
            None => head.clone(),
            Some(name) => workspace.text(&self.common.join("refs").join(name)).or_else(|| {
                let (packed, end) = (workspace.text(&self.common.join("packed-refs"))?, format!(" refs/{name}"));
                packed.lines().find_map(|line| line.strip_suffix(&end)).map(String::from)
            })?,
        };
        let id = id.trim();
        (matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| id.into())
    }

    /// The blob ids of the `wanted` files of `commit`, by absolute path. Git runs confined to its own data.
    pub(super) fn blobs(
        &self,
        workspace: &Workspace,
        commit: &str,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<HashMap<PathBuf, String>, ToolError> {
        let arguments = ["git", "--git-dir=.", "--no-replace-objects", "ls-tree", "-rz", "--full-tree", commit];
        let listing = crate::shell::capture(workspace, &self.common, &arguments)?;
        let blob = |line: &[u8]| {
            let (about, path) = line.split_at(memchr::memchr(b'\t', line)?);
            let path = self.top.join(OsStr::from_bytes(&path[1..]));
            let (_, id) = str::from_utf8(about).ok()?.split_once(" blob ")?;
            wanted(&path).then(|| (path, id.to_owned()))
        };
        Ok(listing.split(|byte| *byte == 0).filter_map(blob).collect())
    }
}

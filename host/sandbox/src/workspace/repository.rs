//! Where a workspace's git data lies. The files that say so are workspace content, and are not simply believed.

pub(super) mod config;
mod resolve;
mod rewrite;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use remit_protocol::ToolError;

use super::Workspace;
pub use config::GitSetting;

const MAX_TEXT_BYTES: u64 = 256 << 20;
const MAX_POINTER_BYTES: u64 = 1 << 20;
const MAX_INCLUDES: usize = 256;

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
        let exists = |path: PathBuf| self.target(path).metadata().is_ok();
        let top = self.root.ancestors().find(|top| exists(top.join(".git")))?;
        let marker = top.join(".git");
        if self.target(marker.clone()).metadata().ok()?.is_dir() {
            return Some(Repository { top: top.into(), own: marker.clone(), common: marker });
        }
        let Repository { own, common: claimed, .. } = self.unverified_repository(top)?;
        let is_linked = own.parent()? == claimed.join("worktrees") && self.pointer(&own, "gitdir", "") == Some(marker);
        let is_submodule = || {
            let settings = self.git_settings(&own.join("config"));
            let named = settings.iter().rfind(|setting| setting.is("core", "worktree"));
            named.is_some_and(|named| self.canonical(&own.join(named.path(None))).is_ok_and(|tree| tree == top))
        };
        let common = if is_linked { claimed } else { own.clone() };
        let is_git_data = ["HEAD", "objects", "refs"].iter().all(|name| exists(common.join(name)));
        (is_git_data && !top.starts_with(&common) && (is_linked || own.starts_with(top) || is_submodule()))
            .then(|| Repository { top: top.into(), own, common })
    }

    /// Where git would look for the data of the working tree at the canonical path `top`. It may be anywhere, so
    /// nothing may be granted on its word.
    pub fn unverified_repository(&self, top: &Path) -> Option<Repository> {
        let own = self.pointer(top, ".git", "gitdir: ").or_else(|| self.canonical(&top.join(".git")).ok())?;
        let common = self.pointer(&own, "commondir", "").unwrap_or_else(|| own.clone());
        Some(Repository { top: top.into(), own, common })
    }

    /// The path that the file `name` in `folder` holds after `prefix`. A relative one starts at `folder`.
    fn pointer(&self, folder: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
        let bytes = self.target(folder.join(name)).read(MAX_POINTER_BYTES).ok()?;
        let mut path = bytes.strip_prefix(prefix.as_bytes())?;
        while let [rest @ .., b'\r' | b'\n'] = path {
            path = rest;
        }
        self.canonical(&folder.join(OsStr::from_bytes(path))).ok()
    }

    fn git_settings(&self, file: &Path) -> Vec<GitSetting> {
        GitSetting::all_in(&self.target(file.into()).read(MAX_TEXT_BYTES).unwrap_or_default())
    }

    fn text(&self, path: &Path) -> Option<String> {
        Some(String::from_utf8_lossy(&self.target(path.into()).read(MAX_TEXT_BYTES).ok()?).into())
    }
}

impl Repository {
    /// The settings of its own config file, in order. Included files are not read.
    pub fn settings(&self, workspace: &Workspace) -> Vec<GitSetting> {
        workspace.git_settings(&self.common.join("config"))
    }

    /// The settings of its own config files, and of all that they include, that commands may have.
    pub(crate) fn carried_settings(&self, workspace: &Workspace) -> Vec<GitSetting> {
        workspace.carried_git_settings(&[self.common.join("config"), self.own.join("config.worktree")], Some(self))
    }

    /// The files that its config includes, however indirectly. They can name programs for the user's git to run.
    pub(super) fn included_configs(&self, workspace: &Workspace, home: Option<&Path>) -> Vec<PathBuf> {
        let (mut included, mut pending) =
            (Vec::new(), vec![self.common.join("config"), self.own.join("config.worktree")]);
        while let Some(file) = pending.pop() {
            let settings = workspace.git_settings(&file);
            for setting in settings.iter().filter(|it| it.is_include()) {
                let path = workspace.canonical(&file.with_file_name(setting.path(home))).unwrap_or_default();
                let is_file = workspace.target(path.clone()).metadata().is_ok_and(|found| found.is_file());
                if is_file && !included.contains(&path) && included.len() < MAX_INCLUDES {
                    included.push(path.clone());
                    pending.push(path);
                }
            }
        }
        included
    }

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

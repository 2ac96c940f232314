//! Where a workspace's git data lies. The files that say so are workspace content, and are not simply believed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use remit_protocol::ToolError;

use super::Workspace;

const MAX_TEXT_BYTES: u64 = 256 << 20;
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

/// A line's `[section]`, if it has one, and the setting that can follow on the same line.
pub(super) fn split_header(line: &str) -> (&str, &str) {
    line.split_at(line.find(']').filter(|_| line.trim_start().starts_with('[')).map_or(0, |end| end + 1))
}

/// One setting of a git config. A value that goes on in the next line is not followed.
pub(crate) struct GitSetting {
    /// In lower case, as is `key`.
    pub section: String,
    pub key: String,
    /// The value, with its quotes and comment.
    pub written: String,
}

impl GitSetting {
    pub fn all_in(config: &str) -> Vec<Self> {
        let (mut settings, mut section) = (Vec::new(), String::new());
        for line in config.trim_start_matches('\u{feff}').lines().map(str::trim) {
            let (header, setting) = split_header(line);
            if !header.is_empty() {
                section = header.trim_matches(['[', ']']).to_lowercase();
            }
            if let Some((key, value)) = setting.split_once('=') {
                settings.push(Self {
                    section: section.clone(),
                    key: key.trim().to_lowercase(),
                    written: value.trim().into(),
                });
            }
        }
        settings
    }

    pub fn path(&self, home: Option<&Path>) -> PathBuf {
        let quoted = self.written.strip_prefix('"').and_then(|rest| rest.split('"').next());
        let path = Path::new(quoted.or(self.written.split(['#', ';']).next()).unwrap_or_default().trim());
        path.strip_prefix("~").ok().zip(home).map_or(path.into(), |(rest, home)| home.join(rest))
    }
}

impl Repository {
    /// The patterns of the ignore file that its own config names, if that is one that every tool may read.
    pub fn excludes(&self, workspace: &Workspace) -> Option<String> {
        let settings = GitSetting::all_in(&workspace.text(&self.common.join("config"))?);
        let named = settings.iter().rfind(|it| it.section == "core" && it.key == "excludesfile")?;
        let file = workspace.locate(self.top.join(named.path(workspace.policy.home.as_deref()))).ok()?;
        workspace.text(file.absolute()).filter(|_| workspace.to_read(&file) == Ok(None))
    }

    /// The files that its config includes, however indirectly. They can name programs for the user's git to run.
    pub(super) fn included_configs(&self, workspace: &Workspace, home: Option<&Path>) -> Vec<PathBuf> {
        let (mut included, mut pending) = (Vec::new(), vec![self.common.join("config")]);
        while let Some(file) = pending.pop() {
            let settings = GitSetting::all_in(&workspace.text(&file).unwrap_or_default());
            for setting in settings.iter().filter(|it| it.section.starts_with("include") && it.key == "path") {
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

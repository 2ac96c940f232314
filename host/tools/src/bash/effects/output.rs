//! Telling build output, which a command on trial may change unasked, from all else in the workspace.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use remit_changes::{Generated, Tracked, generated};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Tree;
use remit_sandbox::workspace::walk::{Ignores, Kind};

/// Test runners keep these beside sources and dependencies, and projects often do not list them as ignored.
const CACHES: [&str; 8] = [
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    "node_modules/.cache",
    "node_modules/.vite",
    "node_modules/.vite-temp",
];

/// Never output, even if they are new and ignored: dependencies, and settings by which other programs run commands.
const NO_OUTPUT: [&str; 11] =
    ["node_modules", "vendor", "venv", ".venv", "env", ".env", ".agents", ".claude", ".direnv", ".idea", ".vscode"];

/// Cargo and pytest mark their folder under a passing name, and then rename it.
const MARKS: [&str; 3] = ["CACHEDIR.TAG", ".gitignore", "README.md"];
const PYTESTS_PASSING_NAME: &str = "pytest-cache-files-";
const CARGOS_SUFFIX_LENGTH: usize = 6;

/// What one session knows of its workspace's build output.
pub(crate) struct BuildOutput {
    began: SystemTime,
    /// The ignored folders that commands on trial have made.
    made: Mutex<HashSet<PathBuf>>,
}

impl Default for BuildOutput {
    fn default() -> Self {
        Self { began: SystemTime::now(), made: Mutex::default() }
    }
}

impl BuildOutput {
    /// Whoever makes one of those folders again, it is not the one that a command made. This blocks.
    pub(in crate::bash) fn forget_missing(&self, workspace: &Workspace) {
        self.made.lock().retain(|folder| workspace.unchecked(folder).open_dir().is_ok());
    }
}

/// Judges paths by the workspace's own ignore files and index, which a command's changes have not reached.
pub(super) struct Judge<'a> {
    workspace: &'a Workspace,
    known: &'a BuildOutput,
    /// The private view that holds the command's changes, if there is one.
    view: Option<&'a Tree>,
    ignores: Ignores<'a>,
    tracked: Tracked<'a>,
    named_by_git: OnceCell<Vec<PathBuf>>,
}

impl<'a> Judge<'a> {
    pub fn new(call: &'a crate::Call, view: Option<&'a Tree>) -> Self {
        let (workspace, known) = (&**call.workspace(), call.tools().consent().build_output());
        let (ignores, tracked) = (workspace.ignores(), Tracked::new(workspace));
        Self { workspace, known, view, ignores, tracked, named_by_git: OnceCell::new() }
    }

    /// Whether git ignores `folder`, and tracks nothing in it.
    pub fn is_ignored(&mut self, folder: &Path) -> bool {
        self.ignores.is_ignored(folder, true) && !self.tracked.holds(folder)
    }

    /// The folder of build output that `path` is or lies in.
    pub fn output_at(&mut self, path: &Path, is_folder: bool) -> Option<PathBuf> {
        let mut folder = PathBuf::new();
        let (mut is_in_ignored, mut is_in_barred) = (false, false);
        for name in if is_folder { path } else { path.parent()? } {
            folder.push(name);
            let real = self.workspace.unchecked(&folder);
            let is_new = match real.stamp().ok()? {
                Some(found) if found.kind() != Kind::Folder => return None,
                found => found.is_none(),
            };
            if CACHES.iter().any(|cache| folder.ends_with(cache)) && !self.tracked.holds(&folder) {
                return Some(folder);
            }
            let evidence = generated(&self.view.filter(|_| is_new).map_or(real, |view| view.at(&folder)));
            is_in_barred |= evidence == Some(Generated::Dependencies)
                || NO_OUTPUT.iter().any(|barred| name.eq_ignore_ascii_case(barred));
            if is_in_barred || !self.is_ignored(&folder) {
                continue;
            }
            if self.is_named_by_git(&folder) {
                return None;
            }
            if is_new && !is_in_ignored {
                self.known.made.lock().insert(folder.clone());
            }
            let is_tagged = !is_new && evidence == Some(Generated::Output) && self.is_tag_trusted(&folder);
            if is_tagged || self.known.made.lock().contains(&folder) {
                return Some(folder);
            }
            is_in_ignored = true;
        }
        None
    }

    /// Whether the user's git would run or obey something in `folder`, as it does with `core.hooksPath`.
    fn is_named_by_git(&self, folder: &Path) -> bool {
        let named = self.named_by_git.get_or_init(|| self.workspace.named_by_git_settings());
        named.iter().filter_map(|path| path.strip_prefix(self.workspace.root()).ok()).any(|it| it.starts_with(folder))
    }

    /// A tag that was put into an older folder during the session says nothing of what that held.
    fn is_tag_trusted(&self, folder: &Path) -> bool {
        let made = self.workspace.unchecked(folder).metadata().and_then(|found| found.created());
        let tag = self.workspace.unchecked(folder.join("CACHEDIR.TAG")).stamp().ok().flatten();
        let tagged = tag.map(|tag| UNIX_EPOCH + Duration::from_nanos(tag.changed.try_into().unwrap_or(u64::MAX)));
        tagged.is_some_and(|at| at < self.known.began) || made.is_ok_and(|at| at.into_std() > self.known.began)
    }

    /// Whether `path` is a folder that is about to get the name of build output, or one of the marks in it.
    pub fn is_output_in_the_making(&mut self, path: &Path, is_folder: bool) -> bool {
        let is_mark = !is_folder && MARKS.iter().any(|mark| path.ends_with(mark));
        let Some(folder) = (if is_mark { path.parent() } else { is_folder.then_some(path) }) else { return false };
        let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let final_name = match name.len().checked_sub(CARGOS_SUFFIX_LENGTH).and_then(|end| name.get(..end)) {
            _ if name.starts_with(PYTESTS_PASSING_NAME) => ".pytest_cache",
            Some("target") => "target",
            _ => return false,
        };
        let is_old = |made: cap_std::time::SystemTime| made.into_std() < self.known.began;
        let found = self.workspace.unchecked(folder).metadata();
        !found.is_ok_and(|found| found.created().map_or(true, is_old))
            && self.output_at(&folder.with_file_name(final_name), true).is_some()
    }
}

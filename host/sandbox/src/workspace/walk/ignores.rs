//! Which paths the ignore files list.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::workspace::{Target, Workspace, Zone};

/// The names of the ignore files, in the order of [`Rules`].
pub(in crate::workspace) const RULE_FILES: [&str; 3] = [".rgignore", ".ignore", ".gitignore"];

/// A larger ignore file is not read.
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The rules in force in one folder. Lists of an earlier kind win, and within a kind the nearest does.
#[derive(Clone, Default)]
pub(super) struct Rules {
    /// Whether the files that only tell a search what to show are passed over.
    is_gits: bool,
    rgignore: Lists,
    ignore: Lists,
    gitignore: Lists,
    exclude: Lists,
}

/// The outermost first.
type Lists = Vec<Arc<Gitignore>>;

impl Rules {
    /// No rules yet, and only git's from here on.
    pub(super) fn of_git() -> Self {
        Self { is_gits: true, ..Self::default() }
    }

    /// The rules that `folder` inherits. Those above the workspace count only up to the top of its repository.
    pub(super) fn above(self, workspace: &Workspace, folder: &Target) -> Self {
        let line: Vec<_> = folder.absolute().ancestors().map(|path| workspace.unchecked(path)).collect();
        let repository = line.iter().position(|folder| exists(workspace, folder, ".git"));
        let top = line.iter().position(|folder| folder.absolute() == workspace.root());
        let step = |rules: Self, parent: &Target| {
            if folder.zone() == Zone::Workspace && parent.zone() == Zone::Outside {
                RULE_FILES.iter().for_each(|name| workspace.note_outside_rules(workspace.entry(parent, name)));
            }
            rules.within(workspace, parent, |name| exists(workspace, parent, name))
        };
        line[1..=repository.max(top).unwrap_or(0)].iter().rev().fold(self, step)
    }

    /// The rules inside `folder`, given those of its parent and a way to tell what it holds.
    pub(super) fn within(&self, workspace: &Workspace, folder: &Target, holds: impl Fn(&str) -> bool) -> Self {
        let mut rules = self.clone();
        if holds(".git") {
            rules.gitignore.clear();
            let file = exclude_file(workspace, folder).inspect(|file| workspace.note_outside_rules(file.clone()));
            rules.exclude = Vec::from_iter(file.and_then(|file| list(folder, &file)));
        }
        let kinds = RULE_FILES.into_iter().zip([&mut rules.rgignore, &mut rules.ignore, &mut rules.gitignore]);
        for (name, lists) in kinds.filter(|(name, _)| (*name == ".gitignore" || !self.is_gits) && holds(name)) {
            let named = folder.absolute().join(name);
            let Ok(file) = workspace.locate(&named) else { continue };
            // It can be changed by its other name.
            if file.absolute() != named || file.stamp().ok().flatten().is_some_and(|stamp| stamp.links > 1) {
                workspace.note_outside_rules(file.clone());
            }
            lists.extend(list(folder, &file));
        }
        rules
    }

    /// Whether the entry `name` of `folder` is left out.
    pub(super) fn ignore(&self, folder: &Target, name: &OsStr, is_folder: bool) -> bool {
        let kinds = [&self.rgignore, &self.ignore, &self.gitignore, &self.exclude];
        if name == ".git" || kinds.iter().all(|lists| lists.is_empty()) {
            return name == ".git";
        }
        let path = folder.absolute().join(name);
        let mut verdicts = kinds.iter().flat_map(|lists| lists.iter().rev()).map(|list| list.matched(&path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

fn exists(workspace: &Workspace, folder: &Target, name: &str) -> bool {
    workspace.entry(folder, name).metadata().is_ok()
}

/// `info/exclude` of the repository at `top`. A linked worktree shares its main repository's.
fn exclude_file(workspace: &Workspace, top: &Target) -> Option<Target> {
    workspace.locate(workspace.unverified_repository(top.absolute())?.common.join("info/exclude")).ok()
}

/// `None` if the file is missing or has no rules.
fn list(folder: &Target, file: &Target) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder.absolute());
    for line in text(file)?.trim_start_matches('\u{feff}').lines() {
        // Git passes over a malformed line too.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().filter(|list| !list.is_empty()).map(Arc::new)
}

fn text(file: &Target) -> Option<String> {
    Some(String::from_utf8_lossy(&file.read(MAX_IGNORE_FILE_BYTES).ok()?).into())
}

/// Git's ignore files in the workspace, each read when it is first needed and not again.
pub struct Ignores<'a> {
    workspace: &'a Workspace,
    by_folder: HashMap<PathBuf, Rules>,
}

impl Workspace {
    /// For asking about single paths.
    pub fn ignores(&self) -> Ignores<'_> {
        Ignores { workspace: self, by_folder: HashMap::new() }
    }
}

impl Ignores<'_> {
    /// Whether they list `path`, which is relative to the workspace and need not exist, or a folder above it.
    pub fn is_ignored(&mut self, path: &Path, is_folder: bool) -> bool {
        let workspace = self.workspace;
        let mut folder = workspace.top();
        let mut inherited = None;
        let mut names = path.iter().peekable();
        while let Some(name) = names.next() {
            let rules = self.by_folder.entry(folder.relative().into()).or_insert_with(|| {
                let inherited = inherited.take().unwrap_or_else(|| Rules::of_git().above(workspace, &folder));
                inherited.within(workspace, &folder, |name| exists(workspace, &folder, name))
            });
            if rules.ignore(&folder, name, is_folder || names.peek().is_some()) {
                return true;
            }
            inherited = Some(rules.clone());
            folder = workspace.entry(&folder, name);
        }
        false
    }
}

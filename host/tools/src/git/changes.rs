//! From what a command did to the private copy of git's data, to the changes that the repository needs.

use std::io;
use std::path::{Path, PathBuf};

use remit_changes::{Change, Content, Difference, Folders, New, Pending, Reason, Snapshot, Source, Transaction};
use remit_changes::{diff, read_index, same_content};
use remit_protocol::{Code, Rule, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Kind, Part, Stamp};
use remit_sandbox::workspace::{GitSetting, Target};

use super::GitCopy;
use super::rules::{self, Verdict};
use super::settings::{self, Present};
use crate::files::text::{listed, shown};

/// The most of a file that is read to judge it.
pub(super) const MAX_STATE_BYTES: u64 = 16 << 20;
/// Comparing two configs takes time that grows with the square of their length.
const MAX_CONFIG_BYTES: u64 = 512 << 10;

/// What a command did to git's data. Paths are relative to [`Self::folder`].
#[derive(Default)]
pub(crate) struct GitChanges {
    /// The real data.
    pub folder: PathBuf,
    /// New objects, which can conflict with nothing.
    pub objects: Vec<Change>,
    /// Refs, logs, the index and the state of an operation.
    pub state: Vec<Change>,
    pub(super) unsound: Vec<PathBuf>,
    /// The files that would run a program, and what is harmless in them.
    programs: Vec<PathBuf>,
    pub(super) defused: Vec<Change>,
    /// The branch that the command checked out, if someone else has moved or deleted it since.
    pub(super) moved_branch: Option<String>,
    pub(super) settings: Vec<PathBuf>,
    scratch: Vec<PathBuf>,
    /// The names of the settings whose change cannot be kept.
    not_kept: Vec<String>,
    /// Every path that differs, less the scratch files.
    pub(super) changed: Vec<PathBuf>,
    now: Snapshot,
}

impl GitChanges {
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.scratch.is_empty()
    }

    /// Why the changes cannot all be published.
    pub fn refusal(&self) -> Option<ToolError> {
        if let Some(branch) = &self.moved_branch {
            let message = format!("{} {}.", shown(branch.as_ref()), Reason::Changed.words());
            return Some(ToolError::new(Code::Conflict, message));
        }
        let refused = [&self.unsound[..], &self.programs, &self.settings].concat();
        let message = format!(
            "Of git's data only history, the index and the state of a merge or rebase can be changed, and nothing that \
             makes git run a program. So these cannot: {}.",
            listed(refused.iter().map(|path| shown(path)))
        );
        (!refused.is_empty()).then(|| ToolError::denied(Rule::GitData, message))
    }

    /// The error for a change to the config, which does not keep the rest from being published.
    pub fn config_refusal(&self) -> Option<ToolError> {
        let names = listed(
            self.not_kept.iter().filter(|name| !settings::is_about_branch(name)).map(|name| shown(name.as_ref())),
        );
        let message = format!(
            "Its change to git's config was not kept: {names}. Commands can set a branch's upstream and a sparse \
             checkout, and only the user can change the rest."
        );
        (!names.is_empty()).then(|| ToolError::denied(Rule::GitData, message))
    }

    /// What the model should know of changes that were left out, though the command has done its work.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let names = listed(
            self.not_kept.iter().filter(|name| settings::is_about_branch(name)).map(|name| shown(name.as_ref())),
        );
        let of_branches = (!names.is_empty()).then(|| format!("Left as they were in git's config: {names}"));
        // Git writes this file whenever it repacks.
        let has_repacked = self.changed.iter().any(|path| path == "objects/info/packs");
        let of_gc =
            has_repacked.then(|| "Commands can only add objects, so none was pruned. The user can run git gc.".into());
        of_branches.into_iter().chain(of_gc).chain(self.scratch_note())
    }

    fn scratch_note(&self) -> Option<String> {
        let names = listed(self.scratch.iter().map(|path| shown(path)));
        (!self.scratch.is_empty())
            .then(|| format!("Not git's own, so kept private until this agent ends: in .git, {names}"))
    }
}

pub(super) fn text_of(file: &Target) -> Option<String> {
    Some(String::from_utf8_lossy(&file.read(MAX_STATE_BYTES).ok()?).into_owned())
}

impl GitCopy {
    /// Compares the copy with how it was made.
    pub fn changes(&self, workspace: &Workspace) -> io::Result<GitChanges> {
        let now = Snapshot::take(self.copy.walk(""))?;
        let mut changes = GitChanges { folder: self.repository.common.clone(), ..GitChanges::default() };
        for Difference { path, before, after } in diff(self.known.mirror.own(), &now) {
            let is_folder = |stamp: Option<Stamp>| stamp.is_some_and(|stamp| stamp.kind() == Kind::Folder);
            if is_folder(after) && now.is_closed(&path) {
                changes.unsound.push(path.clone());
            } else if is_folder(before) && is_folder(after) {
                continue;
            } else if self.consider(workspace, &path, after, &mut changes)? == Verdict::Scratch {
                changes.scratch.extend(after.map(|_| path));
                continue;
            }
            changes.changed.push(path);
        }
        if changes.changed.contains(&self.own_part().join("HEAD")) {
            changes.moved_branch = self.moved_branch(workspace, &changes.changed);
        }
        // These two say what is checked out, so they change last.
        changes
            .state
            .sort_by_key(|change| ["HEAD", "index"].iter().any(|name| change.target.absolute().ends_with(name)));
        Ok(GitChanges { now, ..changes })
    }

    /// The branch that the copy has checked out, if the command left it alone and the repository now has another.
    fn moved_branch(&self, workspace: &Workspace, changed: &[PathBuf]) -> Option<String> {
        let head = text_of(&self.own_file("HEAD"))?;
        let branch = head.trim_end().strip_prefix("ref: ")?;
        let commit = |file: &dyn Fn(&str) -> Target| {
            let packed = || {
                Some(
                    text_of(&file("packed-refs"))?
                        .lines()
                        .find_map(|it| it.strip_suffix(branch)?.strip_suffix(' '))?
                        .into(),
                )
            };
            text_of(&file(branch)).map(|id| id.trim_end().to_owned()).or_else(packed)
        };
        let is_moved = !changed.iter().any(|path| path == branch || path == "packed-refs")
            && commit(&|name| self.copy.at(name)) != commit(&|name| self.real(workspace, name.as_ref()));
        is_moved.then(|| branch.into())
    }

    /// Whether the repository's index stages something else than it did when it was copied.
    pub(super) fn is_index_overtaken(&self, workspace: &Workspace) -> bool {
        let (path, real) = (self.index_path(), self.real(workspace, &self.index_path()));
        real.stamp().is_ok_and(|now| now != self.known.mirror.sources().get(&path).and_then(Source::original))
            && read_index(&real).map(|index| index.staged()) != self.known.staged
    }

    fn consider(
        &self,
        workspace: &Workspace,
        path: &Path,
        now: Option<Stamp>,
        changes: &mut GitChanges,
    ) -> io::Result<Verdict> {
        let (own, real) = (self.copy.at(path), self.real(workspace, path));
        let verdict = rules::judge(path, self.own_part(), now.map(|now| now.kind()), || text_of(&own));
        let (source, found) = (self.known.mirror.sources().get(path), real.stamp()?);
        let is_as_real = match (now, source) {
            (None, _) => found.is_none(),
            // To compare with a secret would tell the command whether it had guessed right.
            (Some(_), Some(Source::Bytes(bytes))) => own.read(MAX_STATE_BYTES).is_ok_and(|now| now == *bytes),
            (Some(now), _) if now.kind() == Kind::Folder => found.is_some_and(|found| found.kind() == Kind::Folder),
            (Some(_), _) => same_content(&own, &real),
        };
        let new = match now {
            None => New::Absent,
            Some(now) if now.kind() == Kind::Folder => New::Folder { mode: None, modified: None },
            // Git trusts the index for the files that are older than it, so dates matter.
            Some(now) => New::File {
                content: if path == self.index_path() {
                    self.own_index_content()
                } else {
                    Content::CopyOf(own.clone())
                },
                mode: Some(now.permissions() & 0o666 | 0o400),
                modified: Some(now.modified),
            },
        };
        match verdict {
            Verdict::Object if found.is_none() => changes.objects.push(Change::new(real, None, new)),
            Verdict::Object | Verdict::Dropped | Verdict::Scratch => {}
            _ if is_as_real => {}
            Verdict::Setting if self.is_config(path) => self.consider_config(workspace, path, changes)?,
            Verdict::Setting => changes.settings.push(path.into()),
            Verdict::Unsound => changes.unsound.push(path.into()),
            Verdict::Program => {
                // What the repository's own list holds, the user has put there.
                let (text, trusted) = (text_of(&own).unwrap_or_default(), text_of(&real).unwrap_or_default());
                let harmless = rules::without_new_programs(path, &text, &trusted);
                let is_whole = harmless.as_ref() == Some(&text);
                let change = harmless.map(|harmless| {
                    let new = New::File { content: Content::Bytes(harmless.into()), mode: None, modified: None };
                    Change::new(real, source.and_then(Source::original), new)
                });
                if is_whole {
                    changes.state.extend(change);
                } else {
                    changes.programs.push(path.into());
                    // A list alone is no rebase that anyone could go on with.
                    let is_of_rebase = self.copy.at(path.with_file_name("head-name")).stamp()?.is_some();
                    changes.defused.extend(change.filter(|_| is_of_rebase));
                }
            }
            Verdict::State => {
                let mut old = source.and_then(Source::original);
                if path == self.index_path() {
                    let [ours, theirs] = [self.own_index(), read_index(&real)].map(|index| Some(index?.staged()));
                    if ours.is_some() && (ours == self.known.staged || ours == theirs) {
                        return Ok(verdict);
                    } else if theirs.is_some() && theirs == self.known.staged {
                        // Whatever the user's `git status` has written there since, nothing is lost with it.
                        old = found;
                    }
                }
                changes.state.push(Change { target: real, old, new, takes_git_lock: rules::has_lock(path) });
            }
        }
        Ok(verdict)
    }

    fn consider_config(&self, workspace: &Workspace, path: &Path, changes: &mut GitChanges) -> io::Result<()> {
        let real = self.real(workspace, path);
        let old = real.stamp()?;
        let before = match self.known.mirror.sources().get(path) {
            Some(Source::Bytes(text)) => Some(&text[..]),
            None => Some(&[][..]),
            Some(_) => None,
        };
        let present = if old.is_some() { real.read(MAX_STATE_BYTES).ok() } else { Some(vec![]) };
        let (Some(before), Ok(after), Some(present)) = (before, self.copy.at(path).read(MAX_CONFIG_BYTES), present)
        else {
            changes.not_kept.push(path.display().to_string());
            return Ok(());
        };
        let repository = Present {
            config: self.repository.settings(workspace),
            has_worktree_settings: self.has_worktree_settings(workspace),
        };
        let merged = settings::merge(before, &after, &present, &repository);
        changes.not_kept.extend(merged.not_kept);
        if merged.text != present {
            let mode = old.map(|old| old.permissions());
            let new = New::File { content: Content::Bytes(merged.text), mode, modified: None };
            changes.state.push(Change { target: real, old, new, takes_git_lock: true });
        }
        Ok(())
    }

    fn has_worktree_settings(&self, workspace: &Workspace) -> bool {
        let linked = self.real(workspace, "worktrees".as_ref()).open_dir().and_then(|folder| folder.entries());
        let linked = linked.into_iter().flatten().flatten().map(|entry| Path::new("worktrees").join(entry.file_name()));
        linked.chain([PathBuf::new()]).any(|folder| {
            match self.real(workspace, &folder.join("config.worktree")).read(MAX_STATE_BYTES) {
                Ok(text) => !GitSetting::all_in(&text).iter().all(settings::is_switch),
                Err(error) => error.kind() != io::ErrorKind::NotFound,
            }
        })
    }

    /// Has the user's git take the real files for unchanged wherever the command's git did. `copies` gives the stamps of
    /// a file as the command saw it and of the real one that equals it.
    ///
    /// This can only follow the transaction, which gives the files their stamps. If it fails git has merely to look
    /// at those files again.
    pub fn refresh_real_index(
        &self,
        workspace: &Workspace,
        pending: &Pending,
        changes: &GitChanges,
        copies: impl Fn(&Path) -> Option<(Stamp, Stamp)>,
    ) {
        let path = self.index_path();
        let refresh = || {
            let (real, date) = (self.real(workspace, &path), changes.now.get(&path)?.modified);
            let (old, theirs, mut ours) = (real.stamp().ok()??, read_index(&real)?, self.own_index()?);
            if ours.staged() != theirs.staged() {
                return None;
            }
            ours.carry_over(copies);
            let bytes = Some(ours.into_bytes()).filter(|bytes| bytes != theirs.bytes())?;
            let new = New::File { content: Content::Bytes(bytes), mode: None, modified: Some(date) };
            let change = [Change { target: real, old: Some(old), new, takes_git_lock: true }];
            Transaction::stage(workspace, pending, &change, Folders::AsTheyAre).and_then(Transaction::commit).err()
        };
        if let Some(failure) = changes.changed.contains(&path).then(refresh).flatten() {
            tracing::debug!(?failure, "git's index was not refreshed");
        }
    }

    /// Whether or not `changes` were published, the next command starts from what the repository holds.
    pub fn move_on(&mut self, changes: GitChanges) -> io::Result<()> {
        self.known.mirror.accept(&Part::Whole, changes.now);
        self.known.mirror.discard(&self.copy, changes.changed)
    }
}

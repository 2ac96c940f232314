//! The copy view, for where there is no overlay: the workspace's files, less the secret ones, in a private folder.
//!
//! It has a path of its own, and commands are told so. Nothing that they say or print is rewritten.

mod back_links;
mod contents;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use remit_changes::{Difference, Mirror, Moment, Snapshot, Source, diff};
use remit_protocol::{Code, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::shell::{Reach, Sandbox};
use remit_sandbox::workspace::walk::{Kind, Part, Stamp};
use remit_sandbox::workspace::{Follower, Tree};

use super::views::empty_tree;
use super::{Base, Edit, Edits, FolderTest, Outcome, PrivateFiles, Request, Shown, View};
use crate::files::text::{listed, shown};
use back_links::BackLink;
use contents::Large;

pub(super) struct CopyView {
    tree: Tree,
    mirror: Mirror,
    /// These say where the mirror's sources, and its own stamps, may be out of date.
    of_workspace: Follower,
    of_copy: Follower,
    /// The ignored files and folders that are too large to copy.
    large: Vec<Large>,
    /// When it last began to follow the workspace. `None` before the first command.
    followed: Option<Moment>,
    /// Found when they are first needed.
    back_links: Option<Vec<BackLink>>,
}

impl CopyView {
    pub fn new(workspace: &Workspace, sandbox: &Sandbox) -> io::Result<Self> {
        // Tools name a project after its folder.
        let name = Path::new("copy").join(workspace.root().file_name().unwrap_or("workspace".as_ref()));
        let tree = empty_tree(sandbox, &name)?;
        workspace.add_alias(tree.path());
        let (of_workspace, of_copy) = (workspace.follower(), tree.follower());
        Ok(Self {
            tree,
            mirror: Mirror::default(),
            of_workspace,
            of_copy,
            large: vec![],
            followed: None,
            back_links: None,
        })
    }

    /// The stamps of the real file at `path` and of its copy.
    pub fn original_and_copy(&self, path: &Path) -> Option<(Stamp, Stamp)> {
        let (original, copy) = (self.mirror.sources().get(path)?.original()?, *self.mirror.own().get(path)?);
        // A change that stayed private has another date.
        ((original.size, original.modified) == (copy.size, copy.modified)).then_some((original, copy))
    }

    fn notes(&self, request: &Request, large: &[Large]) -> Vec<String> {
        let (copy, real, mut notes) = (self.tree.path().display(), request.workspace.root().display(), vec![]);
        if self.followed.is_none() {
            let lacking = if request.workspace.is_layered() { " and lacks the draft's changes" } else { "" };
            notes.push(format!(
                "Sandbox: commands run in a copy of the workspace, {copy}. To them {real} is read-only{lacking}, so use relative \
                 paths. The file tools take either."
            ));
        }
        // Dependencies work through links. For anything else, a reminder is due whenever a command names it.
        let is_named = |it: &Large| {
            !it.is_generated
                && it.path.file_name().is_some_and(|name| request.command.contains(&*name.to_string_lossy()))
        };
        let due: Vec<_> = large.iter().filter(|it| !self.large.contains(it) || is_named(it)).collect();
        let names =
            |is_linked: bool| listed(due.iter().filter(|it| it.is_linked == is_linked).map(|it| shown(&it.path)));
        if !names(true).is_empty() {
            notes.push(format!(
                "Sandbox: too large to copy, so only linked and read-only here: {}. To see into them, programs must \
                 follow links, as with find -L, grep -R, cp -L and tar -h.",
                names(true)
            ));
        }
        if !names(false).is_empty() {
            notes.push(format!(
                "Sandbox: build output that is too large to copy, and so starts empty here: {}.",
                names(false)
            ));
        }
        notes
    }

    /// Where the copy may differ from what it should hold.
    fn stale_part(&mut self, request: &Request) -> Part {
        let sources = self.mirror.sources();
        let mut part = sources.stale_part(&mut self.of_workspace);
        // A folder that was one before is made whole again by `look_again`, if that is needed.
        let dropped = sources.entries().iter().filter(|(_, source)| *source == Source::Outdated);
        dropped.for_each(|(path, _)| part.add_folder_alone(path));
        // What becomes of these depends on more than themselves: on git's index, or on a link that leads to a secret.
        let hidden = request.guards.iter().filter_map(|guard| guard.path.strip_prefix(request.workspace.root()).ok());
        hidden.chain(self.large.iter().map(|it| &*it.path)).chain([".git".as_ref()]).for_each(|path| part.add(path));
        part
    }

    fn is_left_out(&self, path: &Path) -> bool {
        self.large.iter().any(|it| !it.is_linked && it.path == path)
    }

    fn base(&self, path: &Path) -> Base {
        let sources = self.mirror.sources();
        match sources.get(path) {
            _ if self.is_left_out(path) => Base::LeftOut,
            Some(Source::Original(stamp)) => Base::Known(Some(*stamp)),
            Some(Source::Link(_)) => Base::Linked,
            Some(Source::Unreadable { .. } | Source::Bytes(_) | Source::Folder) => Base::Unreadable,
            // A background command has gone on with what was dropped.
            Some(Source::Outdated) => Base::Overtaken,
            None => Base::Known(None),
        }
    }
}

impl View for CopyView {
    fn prepare(&mut self, request: &Request, reach: &mut Reach) -> io::Result<Shown> {
        let workspace = request.workspace;
        let (mut part, mut large) = (self.stale_part(request), vec![]);
        let wanted = self.mirror.sources().look_again(&mut part, |part| {
            let wanted;
            (wanted, large) = contents::choose(request, part, &self.large, self.mirror.sources())?;
            Ok(wanted)
        })?;
        let renewed = self.mirror.follow(&self.tree, &part, wanted, |path| workspace.unchecked(path))?;
        self.of_workspace.catch_up();
        let is_index_outdated = may_be_in_index(request, &renewed);
        let notes = self.notes(request, &large);
        (self.large, self.followed) = (large, Some(request.began));

        // Links lead to the real files, and so do the paths that tools have recorded.
        reach.open(workspace.root(), false);
        reach.guard(request.guards.iter().cloned());
        reach.show(self.tree.path(), self.tree.path(), true);
        let linked = self.large.iter().filter(|it| it.is_linked).map(|it| it.path.clone()).collect();
        Ok(Shown { folder: self.tree.path().into(), linked, notes, is_index_outdated, ..Shown::default() })
    }

    fn edits(&mut self, _: &Workspace, stays_private: &FolderTest) -> io::Result<Option<Edits>> {
        let mut part = self.mirror.own().stale_part(&mut self.of_copy);
        self.mirror.own().closed().iter().for_each(|folder| part.add(folder));
        let descends = |path: &Path| !self.is_left_out(path) && !stays_private(path);
        let scan = |part: &mut Part| Snapshot::take(self.tree.walk("").within(part).descending(descends));
        let now = self.mirror.own().look_again(&mut part, scan)?;
        let edit = |Difference { path, before, after }| Edit { base: self.base(&path), path, before, now: after };
        let list: Vec<_> = diff(&self.mirror.own().within(&part), &now).into_iter().map(edit).collect();
        if !list.is_empty() {
            now.wait_until_reliable();
        }
        if list.iter().any(|edit| back_links::may_be_one(&edit.path, edit.now)) {
            self.back_links = None;
        }
        let closed = now.closed().iter().cloned().collect();
        self.mirror.accept(&part, now);
        self.of_copy.catch_up();
        Ok(Some(Edits { tree: self.tree.clone(), has_own_path: true, list, closed }))
    }

    fn private_files(&self, workspace: &Workspace, paths: &BTreeSet<PathBuf>) -> Option<PrivateFiles> {
        let stays = |path: &&PathBuf| {
            let copied = self.mirror.sources().get(path).and_then(Source::original);
            workspace.unchecked(path).stamp().is_ok_and(|real| real == copied)
        };
        Some(PrivateFiles { tree: self.tree.clone(), paths: paths.iter().filter(stays).cloned().collect() })
    }

    fn conclude(&mut self, outcomes: Vec<(PathBuf, Outcome)>) -> io::Result<()> {
        let (mut shared, mut dropped) = (Vec::new(), Vec::new());
        for (path, outcome) in outcomes {
            match outcome {
                Outcome::Shared(real) => shared.push((path, real)),
                Outcome::Dropped => dropped.push(path),
                Outcome::Private => {}
            }
        }
        self.mirror.mark_published(shared);
        self.mirror.discard(&self.tree, dropped)
    }

    fn counterparts(&self, workspace: &Workspace, path: &Path) -> Option<(Stamp, Stamp)> {
        let (original, copy) = self.original_and_copy(path)?;
        // Git compares dates by the second, so it would miss a change that soon followed the one that was copied.
        let is_recent = self.followed?.earlier_by(Duration::from_secs(2)).precedes(&original);
        let is_current = !is_recent || workspace.unchecked(path).stamp().is_ok_and(|now| now == Some(original));
        (is_current && original.kind() != Kind::Folder).then_some((copy, original))
    }

    fn stand_ins(&self) -> Vec<PathBuf> {
        let sources = self.mirror.sources();
        let linked = self.large.iter().flat_map(|it| sources.inside(&it.path));
        let links = linked.filter(|(_, source)| matches!(source, Source::Link(_))).map(|(path, _)| path.clone());
        links.chain(self.large.iter().map(|it| it.path.clone())).collect()
    }

    fn stale_reads(&mut self, workspace: &Workspace, changed: &[&Path]) -> Option<ToolError> {
        // The real workspace never gets a draft's changes.
        let drafted = workspace.layered_paths();
        let is_file = |path: &&Path| self.mirror.own().get(path).is_none_or(|own| own.kind() != Kind::Folder);
        let changed = Vec::from_iter(changed.iter().copied().chain(drafted.iter().map(|it| &**it).filter(is_file)));
        if changed.is_empty() {
            return None;
        }
        let links =
            self.back_links.get_or_insert_with(|| back_links::find(workspace, self.mirror.sources(), &self.large));
        let (link, path) =
            links.iter().find_map(|link| Some((link, changed.iter().find(|path| link.leads_to(path))?)))?;
        let remedy = match workspace.is_layered() {
            true => {
                "A test counts only if it loads the copy's files by a relative path, as with PYTHONPATH. Otherwise test \
                 once the draft is applied."
            }
            false => "Do not trust a test that ran in this command. Make a change first, and test it with the next.",
        };
        let message = format!(
            "Sandbox: {} leads out of this copy to the real workspace, so whatever was loaded through it was the OLD {}. \
             {remedy}",
            shown(&link.path),
            shown(path)
        );
        Some(ToolError::new(Code::Failed, message))
    }
}

/// Whether git's index may vouch for the original of a file that was copied anew. It cannot if that changed after it.
fn may_be_in_index(request: &Request, renewed: &[Difference<Source>]) -> bool {
    let index = request.git_folder.as_ref().map(|folder| request.workspace.unchecked(folder.join("index")));
    let Some(Ok(Some(index))) = index.map(|index| index.stamp()) else { return false };
    let mut originals = renewed.iter().filter_map(|it| it.after.as_ref()?.original());
    originals.any(|original| original.kind() != Kind::Folder && original.changed <= index.modified)
}

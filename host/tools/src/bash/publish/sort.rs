//! Deciding what is to become of each edit.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use remit_changes::{Content, Generated, New, generated, same_content};
use remit_protocol::{Code, Rule, ToolError};
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp};

use super::facts::Facts;
use super::{is_folder, outermost};
use crate::Call;
use crate::bash::view::{Base, Edit, Edits};
use crate::door::Writable;
use crate::journal::Keep;

/// In a larger file, the copy view's path is left as it is.
const MAX_RESPELLED_BYTES: u64 = 1 << 20;
/// A file's permission bits that are published. No command may make a program that runs as its owner.
const FILE_BITS: u32 = 0o1777;

pub(super) const ONLY_LINKED: &str = "That is too large to copy and only linked in this sandbox, so it cannot be moved, \
    replaced or deleted here, and a plain copy or archive of it holds only links.";
const UNREADABLE: &str = "That cannot be read, so it cannot be changed from this sandbox.";

/// A command's edits, by what is to become of them.
#[derive(Default)]
pub(super) struct Sorted<'a> {
    pub writes: Vec<Write<'a>>,
    /// Those that need no change, each with the stamp of what the workspace holds.
    pub unchanged: Vec<(&'a Edit, Option<Stamp>)>,
    pub private: Vec<&'a Edit>,
    /// Any of these refuses the command.
    pub refused: Vec<(&'a Edit, ToolError)>,
    /// What plain bash would have done and publishing does not: a few words, and the paths concerned.
    pub not_carried: BTreeMap<&'static str, Vec<PathBuf>>,
}

/// An edit that is to be published.
pub(super) struct Write<'a> {
    pub edit: &'a Edit,
    pub place: Writable,
    pub old: Option<Stamp>,
    pub new: New,
    /// Whether it is build output or a dependency, which undo leaves out.
    pub is_generated: bool,
    /// Whether it deletes a file that another write puts elsewhere.
    pub is_moved: bool,
    /// Whether the workspace's path was put in for the view's, and whether the view keeps its own version all the same.
    pub is_path_replaced: bool,
    pub keeps_copys_path: bool,
}

impl<'a> Write<'a> {
    pub fn new(edit: &'a Edit, place: Writable, old: Option<Stamp>, new: New) -> Self {
        let (is_generated, is_moved, is_path_replaced, keeps_copys_path) = Default::default();
        Self { edit, place, old, new, is_generated, is_moved, is_path_replaced, keeps_copys_path }
    }

    /// What undo is to keep of it.
    pub fn keep(&self) -> Keep {
        let is_file = |stamp: &Stamp| stamp.kind() == Kind::File;
        // To empty a file, or to put a small one in its place, loses as much as to delete it.
        let is_emptied = self.old.filter(is_file).zip(self.edit.now).is_some_and(|(old, now)| now.size < old.size / 2);
        if !self.is_generated {
            return if self.is_loss() || is_emptied { Keep::Always } else { Keep::IfPossible };
        }
        let is_deleted_folder = is_folder(self.old) && self.edit.now.is_none();
        let is_outermost =
            || self.edit.path.parent().is_none_or(|above| !above.iter().any(|name| name == "node_modules"));
        let was_dependencies = || generated(self.place.target()) == Some(Generated::Dependencies);
        if is_deleted_folder && is_outermost() && was_dependencies() { Keep::Mention } else { Keep::Nothing }
    }

    /// Whether it concerns only a folder.
    pub fn is_folder(&self) -> bool {
        [self.old, self.edit.now].into_iter().flatten().all(|stamp| stamp.kind() == Kind::Folder)
    }

    /// Whether it deletes one of the user's files.
    pub fn is_loss(&self) -> bool {
        let is_file = |stamp: Option<Stamp>| stamp.is_some_and(|stamp| stamp.kind() == Kind::File);
        is_file(self.old) && !is_file(self.edit.now) && !self.is_moved && !self.is_generated
    }
}

impl Sorted<'_> {
    /// The first reason to refuse the command, with the paths that it applies to.
    pub fn refusal(&self) -> Option<ToolError> {
        let (_, first) = self.refused.first()?;
        let alike = self.refused.iter().filter(|(_, why)| (why.code, &why.rule) == (first.code, &first.rule));
        let paths = outermost(alike.map(|(edit, _)| (&*edit.path, is_folder(edit.now))));
        Some(ToolError { message: format!("It changed {paths}. {}", first.message), ..first.clone() })
    }
}

pub(super) fn sort<'a>(call: &Call, facts: &Facts, edits: &'a Edits) -> Sorted<'a> {
    let mut sorter = Sorter { call, facts, edits, sorted: Sorted::default() };
    for edit in &edits.list {
        if let Err(why) = sorter.consider(edit) {
            sorter.sorted.refused.push((edit, why));
        }
    }
    sorter.sorted
}

struct Sorter<'a, 'b, 'w> {
    call: &'b Call,
    facts: &'b Facts<'w>,
    edits: &'a Edits,
    sorted: Sorted<'a>,
}

/// How the view's entry differs from the workspace's.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Same,
    /// Only in its date.
    Redated,
    /// Only in its mode, and maybe its date.
    OtherMode,
    Different,
}

impl<'a> Sorter<'a, '_, '_> {
    fn consider(&mut self, edit: &'a Edit) -> Result<(), ToolError> {
        let (workspace, path) = (self.call.workspace(), &*edit.path);
        let target = workspace.unchecked(path);
        let found = target.stamp().map_err(|error| ToolError::io(&target, &error));
        let is_closed = is_folder(edit.now) && self.edits.closed.contains(&edit.path);
        let stays_private = edit.base == Base::LeftOut || (is_closed && self.facts.stays_private(path));
        let likeness = match found {
            Ok(found) if !is_closed && matches!(edit.base, Base::Known(_) | Base::Overtaken) => {
                self.compare(edit, &target, found)
            }
            _ => Likeness::Different,
        };
        // A folder's date follows its entries, which answer for themselves.
        let is_trivial = likeness == Likeness::Same || (likeness == Likeness::Redated && is_folder(edit.now));
        if stays_private || (!self.facts.is_writer() && !is_trivial) {
            self.sorted.private.push(edit);
            return Ok(());
        }
        let found = found?;
        let place = match self.call.writable(target.clone()) {
            _ if likeness == Likeness::Same => return self.leave(edit, found),
            Err(_) if is_trivial => return self.leave(edit, found),
            Err(denial) => return self.deny(edit, found, denial),
            Ok(place) => place,
        };
        let folder = if is_folder(edit.now.or(found)) { path } else { path.parent().unwrap_or(path) };
        let is_generated = self.facts.is_generated(folder, &self.edits.tree);
        let is_python_cache =
            || edit.now.is_some() && folder.ends_with("__pycache__") && !self.facts.tracked.holds(path);
        if self.facts.is_in_draft() && (is_generated || is_python_cache()) {
            self.sorted.private.push(edit);
            return Ok(());
        }
        let old = match edit.base {
            Base::Linked => return Err(ToolError::new(Code::Unavailable, ONLY_LINKED)),
            Base::Unreadable | Base::LeftOut => return Err(ToolError::new(Code::Unavailable, UNREADABLE)),
            _ if is_closed => return Err(ToolError::new(Code::Unavailable, UNREADABLE)),
            Base::Known(then) if then == found => then,
            // Whoever else wrote there has made the same change, or none that this one undoes.
            _ if likeness == Likeness::Redated => return self.leave(edit, found),
            // As with two builds at once, the later one wins.
            _ if is_generated => found,
            // Whether a folder that is to go holds anything new is for the transaction to say.
            _ if is_folder(found) && !is_folder(edit.now) && edit.base != Base::Known(None) => found,
            Base::Known(then)
                if is_folder(then) && is_folder(found) && then.map(|it| it.mode) == found.map(|it| it.mode) =>
            {
                found
            }
            _ => {
                return Err(ToolError::new(
                    Code::Conflict,
                    "Someone else changed, moved or deleted that meanwhile. Look at it again.",
                ));
            }
        };
        let Some((new, is_path_replaced)) = self.new_entry(edit, old, likeness)? else { return Ok(()) };
        // A build folder's files name each other, and must go on doing so in the view.
        let keeps_copys_path = is_path_replaced && (is_generated || self.facts.is_disposable(folder, true));
        self.sorted.writes.push(Write {
            is_generated,
            is_path_replaced,
            keeps_copys_path,
            ..Write::new(edit, place, old, new)
        });
        Ok(())
    }

    fn leave(&mut self, edit: &'a Edit, found: Option<Stamp>) -> Result<(), ToolError> {
        // The view's folder then simply follows the real one.
        if !is_folder(edit.now) {
            self.sorted.unchanged.push((edit, found));
        }
        Ok(())
    }

    /// A writer's build output and caches stay private as a matter of course. Anything else is refused.
    fn deny(&mut self, edit: &'a Edit, found: Option<Stamp>, denial: ToolError) -> Result<(), ToolError> {
        let path = &*edit.path;
        let is_new_folder = is_folder(edit.now) && found.is_none();
        let is_hard_deny = self.call.workspace().to_write(&self.call.workspace().unchecked(path)).is_err();
        let is_generated = self.facts.is_generated(
            if is_folder(edit.now.or(found)) { path } else { path.parent().unwrap_or(path) },
            &self.edits.tree,
        );
        // It is made anyway, if anything in it is published.
        if is_new_folder && !is_hard_deny && self.facts.owns_something_in(path) {
            return Ok(());
        }
        let may_stay = match denial.rule {
            Some(Rule::SecretFile) => is_generated && found.is_none(),
            _ => !is_hard_deny && (is_generated || self.facts.is_disposable(path, is_folder(edit.now.or(found)))),
        };
        if !may_stay {
            return Err(denial);
        }
        self.sorted.private.push(edit);
        Ok(())
    }

    fn compare(&self, edit: &Edit, target: &Target, found: Option<Stamp>) -> Likeness {
        let (now, found) = match (edit.now, found) {
            (Some(now), Some(found)) if now.kind() == found.kind() => (now, found),
            // If something was there that is not any more, it may have been moved.
            (None, None) if edit.base == Base::Known(None) => return Likeness::Same,
            _ => return Likeness::Different,
        };
        let mine = self.edits.tree.at(&edit.path);
        let (has_same_content, bits) = match now.kind() {
            Kind::Folder => (true, 0o7777),
            Kind::Link => (mine.read_link().is_ok_and(|to| target.read_link().is_ok_and(|theirs| theirs == to)), 0),
            // To compare with a secret would tell the command whether it had guessed right.
            Kind::File => (
                now.size == found.size && self.call.workspace().to_read(target).is_ok() && same_content(&mine, target),
                FILE_BITS,
            ),
            Kind::Other => (false, 0),
        };
        // Only a mode that the command has changed counts, not one that the user has.
        let has_same_mode = |other: Stamp| now.mode & bits == other.mode & bits;
        // A copy that has taken the place of a hard link is another file, and its mode must not reach the other links.
        let has_new_inode = self.edits.has_own_path && edit.before.is_some_and(|before| before.inode != now.inode);
        // An overlay's inodes tell nothing, and a copy's may be reused. But `chmod` alone would have left the date.
        let is_replaced = has_new_inode || (!has_same_mode(found) && now.modified != found.modified);
        let is_unlinked = is_replaced && now.kind() == Kind::File && found.links > now.links;
        let has_same_content = has_same_content && !is_unlinked;
        let is_as_it_was =
            now.kind() == Kind::Folder && matches!(edit.base, Base::Known(Some(then)) if has_same_mode(then));
        match (has_same_content, has_same_mode(found) || is_as_it_was, now.modified == found.modified) {
            (false, ..) => Likeness::Different,
            (true, false, _) => Likeness::OtherMode,
            (true, true, false) => Likeness::Redated,
            (true, true, true) => Likeness::Same,
        }
    }

    /// What the workspace is to hold in place of `old`, and whether the path of the copy was replaced in that. `None` if it stays as it is.
    fn new_entry(
        &mut self,
        edit: &'a Edit,
        old: Option<Stamp>,
        likeness: Likeness,
    ) -> Result<Option<(New, bool)>, ToolError> {
        let Some(now) = edit.now else { return Ok(Some((New::Absent, false))) };
        let (mine, modified) = (self.edits.tree.at(&edit.path), Some(now.modified));
        let unreadable = |_| ToolError::new(Code::Unavailable, UNREADABLE);
        // Only its owner can set a file's mode and date.
        let user = rustix::process::geteuid();
        let alike =
            old.filter(|old| likeness != Likeness::Different && (user.is_root() || old.owner.0 == user.as_raw()));
        Ok(Some(match (now.kind(), alike) {
            (Kind::Other, _) if old.is_some() => {
                return Err(ToolError::new(Code::Unavailable, "A FIFO or socket cannot take the place of a file."));
            }
            (Kind::Other, _) => {
                let what = "FIFOs and sockets are not published, and last only as long as this agent";
                self.sorted.not_carried.entry(what).or_default().push(edit.path.clone());
                self.sorted.private.push(edit);
                return Ok(None);
            }
            (Kind::Folder, None) if likeness == Likeness::Redated => return Ok(None),
            (Kind::Folder, None) if is_folder(old) => {
                return Err(ToolError::new(Code::Failed, "Only its owner can change its mode."));
            }
            (Kind::Folder, _) => (New::Folder { mode: Some(now.permissions()), modified }, false),
            (kind, Some(old)) => {
                let mode =
                    if kind == Kind::File { now.mode & FILE_BITS | old.mode & 0o6000 } else { old.permissions() };
                (New::Attributes { mode, modified: now.modified }, false)
            }
            (Kind::Link, None) => {
                let to = mine.read_link().map_err(unreadable)?;
                let replaced = self
                    .with_real_path(to.as_os_str().as_bytes())
                    .map(|bytes| PathBuf::from(OsStr::from_bytes(&bytes)));
                let is_path_replaced = replaced.is_some();
                (New::Link { to: replaced.unwrap_or(to), modified }, is_path_replaced)
            }
            (Kind::File, None) => {
                mine.open_file().map_err(unreadable)?;
                let text = self.edits.has_own_path.then(|| mine.read(MAX_RESPELLED_BYTES).ok()).flatten();
                let replaced = text.and_then(|text| self.with_real_path(&text));
                let is_path_replaced = replaced.is_some();
                let content = replaced.map_or(Content::CopyOf(mine), Content::Bytes);
                (New::File { content, mode: Some(now.mode & FILE_BITS), modified }, is_path_replaced)
            }
        }))
    }

    /// The copy view's path ends with its agent, so no text that lasts may name it.
    fn with_real_path(&self, text: &[u8]) -> Option<Vec<u8>> {
        let is_text = self.edits.has_own_path && !text.contains(&0);
        is_text.then(|| replace_path(text, self.edits.tree.path(), self.call.workspace().root()))?
    }
}

/// `None` if `text` does not hold `from`. That path has a random part, so it is never there by chance.
fn replace_path(text: &[u8], from: &Path, to: &Path) -> Option<Vec<u8>> {
    let (from, to) = (from.as_os_str().as_bytes(), to.as_os_str().as_bytes());
    let (mut replaced, mut done) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(text, from) {
        replaced.extend([&text[done..at], to].concat());
        done = at + from.len();
    }
    (done > 0).then(|| [&replaced, &text[done..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mention_of_the_copys_path_is_replaced_and_nothing_else() {
        let replace = |text: &str| replace_path(text.as_bytes(), "/t/x1/app".as_ref(), "/app".as_ref());
        assert_eq!(replace("#!/t/x1/app/bin/python -I/t/x1/app\n"), Some("#!/app/bin/python -I/app\n".into()));
        assert_eq!(replace("import x from '@/app/x'"), None);
    }
}

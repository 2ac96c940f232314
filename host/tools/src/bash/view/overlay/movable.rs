//! Letting commands rename a folder.
//!
//! An overlay refuses to rename a folder of its lower layer. Git then gives up. `mv` copies it and deletes the original,
//! which fails where a folder is read-only. So before such a command, the folders that it names are copied to the upper
//! layer, where they can be renamed like any other.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use remit_changes::{Mirror, Snapshot, Source};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Entry, Kind, Part};
use remit_sandbox::workspace::{Target, Zone};
use rustix::fs::XattrFlags;

use super::{OPAQUE, Overlay, Standing, is_opaque, open_folder};
use crate::bash::view::{Outcome, Request};
use crate::files::text::shown;

/// A larger folder is left as it is, and the model is told to use `mv`.
const MAX_ENTRIES: usize = 5000;
const MAX_BYTES: u64 = 256 << 20;
const MAX_WORDS: usize = 16;

/// The words that follow each `program`. A wrong guess costs only a needless copy.
fn operands(command: &str, program: &str) -> Vec<String> {
    let of_one = |rest| shlex::Shlex::new(rest).take_while(|word| !word.starts_with(['&', '|', ';'])).take(MAX_WORDS);
    command.split(program).skip(1).flat_map(of_one).map(|word| word.trim_end_matches(';').into()).collect()
}

fn holds_read_only_folder(workspace: &Workspace, folder: &Target) -> bool {
    let read_only = |entry: &Entry| {
        (entry.kind() == Kind::Folder && entry.stamp().is_ok_and(|stamp| stamp.mode & 0o200 == 0)).then_some(())
    };
    let found = workspace.walk(folder).with_ignored().with_excluded().collect(read_only);
    found.is_ok_and(|found| !found.is_empty())
}

/// Only who may write to a folder can set its attributes.
fn make_opaque(folder: &Target) -> io::Result<()> {
    let handle = open_folder(folder)?;
    let before = handle.metadata()?.permissions();
    handle.set_permissions(Permissions::from_mode(before.mode() | 0o200))?;
    rustix::fs::fsetxattr(&handle, OPAQUE, b"y", XattrFlags::empty())?;
    handle.set_permissions(before)
}

impl Overlay {
    /// Returns a note for each folder that git is not going to be able to rename.
    pub(super) fn make_movable(&mut self, request: &Request) -> io::Result<Vec<String>> {
        let mut notes = Vec::new();
        let of_git = operands(request.command, "git mv ");
        let may_make_read_only = request.command.contains("chmod ");
        for word in operands(request.command, "mv ") {
            let is_for_git = of_git.contains(&word);
            let Ok(folder) = request.workspace.locate(word) else { continue };
            let path = folder.relative();
            if folder.zone() != Zone::Workspace || path == "" || folder.open_dir().is_err() {
                continue;
            }
            if !is_for_git && !may_make_read_only && !holds_read_only_folder(request.workspace, &folder) {
                continue;
            }
            let is_guarded = request.guards.iter().any(|guard| guard.path.starts_with(folder.absolute()));
            let is_in_upper = self.own.get(path).is_some() || self.own.hides(path);
            let is_movable = path.ancestors().any(|above| is_opaque(&self.upper.at(above)));
            if !is_movable && (is_guarded || is_in_upper || !self.copy_up(request, path)?) && is_for_git {
                notes.push(format!(
                    "Sandbox: git cannot rename the folder {} here. Use mv, and then git add.",
                    shown(path)
                ));
            }
        }
        Ok(notes)
    }

    /// False if it cannot be copied whole.
    fn copy_up(&mut self, request: &Request, path: &Path) -> io::Result<bool> {
        let (workspace, count) = (request.workspace, AtomicUsize::new(0));
        let walk = workspace.walk(&workspace.unchecked(path)).with_ignored().with_excluded();
        let mut real =
            Snapshot::take_counting(walk.descending(|_| count.load(Ordering::Relaxed) <= MAX_ENTRIES), &count)?;
        let is_plain = real.closed().is_empty() && real.entries().iter().all(|(_, stamp)| stamp.kind() != Kind::Other);
        let is_private = |above: &Path| self.standing.get(above).is_some_and(|it| it.outcome == Outcome::Private);
        if !is_plain
            || real.entries().iter().map(|(_, stamp)| stamp.size).sum::<u64>() > MAX_BYTES
            || path.ancestors().any(is_private)
            || workspace.to_write(&workspace.unchecked(path)).is_err()
        {
            return Ok(false);
        }
        let above: Vec<PathBuf> = path.ancestors().skip(1).map(Path::to_owned).collect();
        real.update(above.into_iter().map(|above| (above.clone(), workspace.unchecked(above).stamp().ok().flatten())));

        let mut mirror = Mirror::default();
        let wanted = real.clone().filter_map(|_, stamp| Some(Source::Original(stamp)));
        let copied = mirror.follow(&self.upper, &Part::Whole, wanted.clone(), |path| workspace.unchecked(path));
        let is_whole = copied.is_ok() && *mirror.sources() == wanted;
        if is_whole {
            make_opaque(&self.upper.at(path))?;
        }
        for (path, _) in mirror.own().entries() {
            let real = real.get(path).copied();
            let outcome = if is_whole { Outcome::Shared(real) } else { Outcome::Dropped };
            self.standing.insert(path.clone(), Standing { real, outcome });
        }
        let stamp = |path: &PathBuf| (path.clone(), self.upper.at(path).stamp().ok().flatten());
        self.own.update(mirror.own().entries().iter().map(|(path, _)| stamp(path)));
        if is_whole { Ok(true) } else { self.tidy(request).map(|()| false) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_operands_of_each_git_mv_are_found() {
        let found = super::operands("ls; git mv 'a b' c && git mv -k d/ e; \ngit status | cat", "git mv ");
        assert_eq!(found[..5], ["a b", "c", "-k", "d/", "e"]);
    }
}

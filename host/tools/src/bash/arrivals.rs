//! Noticing the files that commands put into their private home and temporary folders, which do not last.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use remit_changes::Moment;
use remit_sandbox::shell::Sandbox;
use remit_sandbox::workspace::walk::{Kind, Stamp};

use super::output::Report;
use crate::files::text::{listed, shown};

/// Package caches make these folders large, and this is done after every command. The shallowest entries come first.
const MAX_ENTRIES: usize = 500;

/// What has been seen there.
#[derive(Default)]
pub(super) struct Arrivals {
    /// The inode and date of each file.
    files: HashSet<(u64, i64)>,
    /// The names at the top of the home folder that have been told.
    in_home: HashSet<OsString>,
}

impl Arrivals {
    /// What the sandbox has put there itself is no arrival. This blocks.
    pub fn after_start_of(sandbox: &Sandbox) -> Self {
        let mut seen = Self::default();
        seen.since(sandbox, Moment::now());
        seen.name_new_in_home(sandbox, &mut Report::new());
        seen
    }

    /// People put backups in their home folder, and expect them to last. Tools keep their caches in its dot-entries, and
    /// Go in `go`. This blocks.
    pub fn name_new_in_home(&mut self, sandbox: &Sandbox, report: &mut Report) {
        let (Ok(home), mut room) = (sandbox.dir().open_dir("home"), MAX_ENTRIES) else { return };
        let entries = home.entries().into_iter().flatten().flatten().take(MAX_ENTRIES);
        let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        names.retain(|name| !name.as_encoded_bytes().starts_with(b".") && name != "go" && !self.in_home.contains(name));
        names.retain(|name| holds_data(&home, name, &mut room));
        self.in_home.extend(names.iter().cloned());
        names.sort();
        if !names.is_empty() {
            let names = listed(names.iter().map(|name| shown(name.as_ref())));
            report.note(format!("$HOME is not the user's, and is deleted when this agent ends, with: {names}"));
        }
    }

    /// The files that are new there and were written before `began`, and so have come from somewhere else. This blocks.
    pub fn since(&mut self, sandbox: &Sandbox, began: Moment) -> Vec<Stamp> {
        let (mut folders, mut arrivals, mut room) = (VecDeque::new(), Vec::new(), MAX_ENTRIES);
        let mut visit = |parent: &Dir, name: &OsStr, folders: &mut VecDeque<Dir>| {
            let Ok(stamp) = Stamp::at(parent, name) else { return };
            if stamp.kind() == Kind::Folder {
                folders.extend(parent.open_dir_nofollow(name).ok());
            } else if self.files.insert((stamp.inode, stamp.modified)) && began.follows_content_of(&stamp) {
                arrivals.push(stamp);
            }
        };
        for (parent, name) in sandbox.passing_entries() {
            visit(parent, &name, &mut folders);
        }
        while let Some(folder) = folders.pop_front() {
            for entry in folder.entries().into_iter().flatten().flatten().take(room) {
                room -= 1;
                visit(&folder, &entry.file_name(), &mut folders);
            }
        }
        arrivals
    }
}

/// The points at which the sandbox mounts toolchains, or a workspace that lies in the home folder, are empty.
fn holds_data(parent: &Dir, name: &OsStr, room: &mut usize) -> bool {
    let Some(left) = room.checked_sub(1) else { return false };
    *room = left;
    match parent.open_dir_nofollow(name) {
        Ok(folder) => {
            let entries = folder.entries().into_iter().flatten().flatten();
            entries.take(left).any(|entry| holds_data(&folder, &entry.file_name(), room))
        }
        Err(_) => Stamp::at(parent, name).is_ok_and(|stamp| stamp.kind() == Kind::File && stamp.size > 0),
    }
}

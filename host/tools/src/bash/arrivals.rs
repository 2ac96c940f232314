//! Noticing the files that commands move into their private home and temporary folders, which do not last.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use remit_changes::Moment;
use remit_sandbox::shell::Sandbox;
use remit_sandbox::workspace::walk::{Kind, Stamp};

/// Package caches make these folders large, and this is done after every command. The shallowest entries come first.
const MAX_ENTRIES: usize = 500;

/// The inodes and dates of the files that have been seen there.
#[derive(Default)]
pub(super) struct Arrivals(HashSet<(u64, i64)>);

impl Arrivals {
    /// The files that are new there and were written before `began`, and so have come from somewhere else. This blocks.
    pub fn since(&mut self, sandbox: &Sandbox, began: Moment) -> Vec<Stamp> {
        let (mut folders, mut arrivals, mut room) = (VecDeque::new(), Vec::new(), MAX_ENTRIES);
        let mut visit = |parent: &Dir, name: &OsStr, folders: &mut VecDeque<Dir>| {
            let Ok(stamp) = Stamp::at(parent, name) else { return };
            if stamp.kind() == Kind::Folder {
                folders.extend(parent.open_dir_nofollow(name).ok());
            } else if self.0.insert((stamp.inode, stamp.modified)) && began.follows_content_of(&stamp) {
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

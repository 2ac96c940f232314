//! Noticing the files that commands move into their private home and temporary folders, which do not last.

use std::collections::{HashSet, VecDeque};

use cap_fs_ext::DirExt;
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
        let tops = ["home", "tmp"].into_iter().filter_map(|name| sandbox.dir().open_dir_nofollow(name).ok());
        let (mut folders, mut arrivals, mut room) = (VecDeque::from_iter(tops), Vec::new(), MAX_ENTRIES);
        while let Some(folder) = folders.pop_front() {
            for entry in folder.entries().into_iter().flatten().flatten().take(room) {
                room -= 1;
                let Ok(stamp) = Stamp::at(&folder, &entry.file_name()) else { continue };
                if stamp.kind() == Kind::Folder {
                    folders.extend(folder.open_dir_nofollow(entry.file_name()).ok());
                } else if self.0.insert((stamp.inode, stamp.modified)) && began.follows_content_of(&stamp) {
                    arrivals.push(stamp);
                }
            }
        }
        arrivals
    }
}

//! Which files may be written to through a memory map, of which the kernel tells only when the file is closed.

#![expect(clippy::disallowed_methods, reason = "only reads which files processes have open")]

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::workspace::writers::written_by;

/// Remembers each process's files, because a desktop has tens of thousands of descriptors and most processes sleep.
#[derive(Debug)]
pub(super) struct OpenFiles {
    device: u64,
    by_process: HashMap<PathBuf, (Faults, Vec<u64>)>,
}

/// A process's counts of page faults, and when it started. The first write through a map causes a fault.
type Faults = [u64; 3];

impl OpenFiles {
    pub fn on(device: u64) -> Self {
        Self { device, by_process: HashMap::new() }
    }

    /// The sorted inodes of all that the processes in `/proc` have mapped or open for writing. Some may be those of files
    /// on other devices, since maps do not always name the device that `stat` does.
    pub fn inodes(&mut self) -> Vec<u64> {
        let mut earlier = std::mem::take(&mut self.by_process);
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        for process in entries.filter(|it| it.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit)) {
            let process = process.path();
            let Some(faults) = faults_of(&process) else { continue };
            let known = earlier.remove(&process).filter(|(then, _)| *then == faults);
            let files = known.unwrap_or_else(|| (faults, self.files_of(&process)));
            self.by_process.insert(process, files);
        }
        let mut inodes: Vec<u64> = self.by_process.values().flat_map(|(_, inodes)| inodes).copied().collect();
        inodes.sort_unstable();
        inodes
    }

    fn files_of(&self, process: &Path) -> Vec<u64> {
        let maps = fs::read(process.join("maps")).unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        // The fields are its addresses, permissions, offset, device and inode.
        let mapped = maps.lines().filter_map(|line| {
            let mut fields = line.split(' ');
            fields.nth(1).filter(|permissions| permissions.contains('w') && permissions.ends_with('s'))?;
            fields.nth(2)?.parse().ok()
        });
        // A file can stay open after its map has gone.
        let open = written_by(process).filter(|file| file.dev() == self.device).map(|file| file.ino());
        mapped.chain(open).collect()
    }
}

fn faults_of(process: &Path) -> Option<Faults> {
    let stat = fs::read(process.join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // `proc_pid_stat(5)` numbers the fields from 1. The second is the program's name, which can hold anything.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse().ok();
    Some([field(10)?, field(12)?, field(22)?])
}

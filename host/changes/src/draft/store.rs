//! A draft on disk: files, links and empty folders that are named by number, and a log that says which path each is for.
//!
//! What a change needs is stored first, and then one line of the log makes it count. A kill before that leaves only
//! numbers that nothing uses, which go when the draft is next opened.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::PathBuf;

use cap_std::fs::OpenOptions;
use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Target, Tree};
use serde::{Deserialize, Serialize};

use crate::{StoredPath, disk};

const LOG: &str = "log.jsonl";

pub(super) struct Store {
    folder: PathBuf,
    /// `None` until the folder is made.
    tree: Option<Tree>,
    records: BTreeMap<PathBuf, Record>,
    /// The length of the log's whole lines.
    logged_bytes: u64,
    /// Above every number that was used, so it also tells whether anything was stored since it was last read.
    next_number: u64,
}

/// What is known of one path.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub base: Option<Stamp>,
    pub base_copy: Option<Stored>,
    pub now: Option<Stored>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stored {
    number: u64,
    pub is_folder: bool,
}

impl Store {
    pub fn open_ambient(folder: PathBuf) -> io::Result<Self> {
        let tree = match Tree::open_ambient(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            tree => Some(tree?),
        };
        let log = match tree.as_ref().map(|tree| tree.at(LOG).read(u64::MAX)) {
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => vec![],
            log => log.transpose()?.unwrap_or_default(),
        };
        let mut store = Self { folder, tree, records: BTreeMap::new(), logged_bytes: 0, next_number: 0 };
        // A last line with no end was torn by a kill.
        for line in log.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            let records: Vec<(StoredPath, Record)> = serde_json::from_slice(line)?;
            store.records.extend(records.into_iter().map(|(path, record)| (path.0, record)));
            store.logged_bytes += line.len() as u64;
        }
        store.next_number = store.used().max().map_or(0, |last| last + 1);
        store.remove_unused();
        Ok(store)
    }

    pub fn records(&self) -> &BTreeMap<PathBuf, Record> {
        &self.records
    }

    /// Differs after every change.
    pub fn edition(&self) -> u64 {
        self.next_number
    }

    pub fn target(&self, stored: Stored) -> Option<Target> {
        Some(self.tree.as_ref()?.at(stored.number.to_string()))
    }

    fn tree(&mut self) -> io::Result<&Tree> {
        match &mut self.tree {
            Some(tree) => Ok(tree),
            none => {
                disk::open_private_folder_ambient(&self.folder)?;
                Ok(none.insert(Tree::open_ambient(&self.folder)?))
            }
        }
    }

    /// Has `make` create something under a new number.
    pub fn add(&mut self, make: impl FnOnce(&Target) -> io::Result<()>) -> io::Result<Stored> {
        let number = self.next_number;
        self.next_number += 1;
        let target = self.tree()?.at(number.to_string());
        make(&target)?;
        Ok(Stored { number, is_folder: target.stamp()?.is_some_and(|made| made.kind() == Kind::Folder) })
    }

    /// Makes `records` count from the next start on.
    pub fn log(&mut self, records: &BTreeMap<PathBuf, Record>) -> io::Result<()> {
        let records = Vec::from_iter(records.iter().map(|(path, record)| (StoredPath(path.clone()), record)));
        let mut line = serde_json::to_vec(&records)?;
        line.push(b'\n');
        let mut log = self.log_cut_to(self.logged_bytes)?;
        disk::checkpoint()?;
        log.write_all(&line)?;
        self.logged_bytes += line.len() as u64;
        self.next_number += 1;
        Ok(())
    }

    /// Makes logged `records` count now, and removes what they replace.
    pub fn adopt(&mut self, records: BTreeMap<PathBuf, Record>) {
        for (path, record) in records {
            let replaced = self.records.insert(path, record).and_then(|old| self.target(old.now?));
            // If this fails, it goes when the draft is next opened.
            let _ = replaced.map(|replaced| disk::remove_all(&replaced));
        }
    }

    pub fn clear(&mut self) -> io::Result<()> {
        if self.logged_bytes > 0 {
            self.log_cut_to(0)?;
        }
        (self.records, self.logged_bytes) = (BTreeMap::new(), 0);
        Ok(())
    }

    fn log_cut_to(&mut self, length: u64) -> io::Result<cap_std::fs::File> {
        let log = self.tree()?.at("").open_dir()?.open_with(LOG, OpenOptions::new().append(true).create(true))?;
        log.set_len(length)?;
        Ok(log)
    }

    fn used(&self) -> impl Iterator<Item = u64> {
        self.records.values().flat_map(|record| [record.base_copy, record.now]).flatten().map(|stored| stored.number)
    }

    /// What cannot be removed does no harm, except that its number is taken.
    pub fn remove_unused(&mut self) {
        let Some(tree) = &self.tree else { return };
        let used: HashSet<u64> = self.used().collect();
        let entries = tree.at("").open_dir().and_then(|folder| folder.entries()).into_iter().flatten().flatten();
        for number in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            if !used.contains(&number) && disk::remove_all(&tree.at(number.to_string())).is_err() {
                self.next_number = self.next_number.max(number + 1);
            }
        }
    }
}

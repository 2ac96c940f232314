//! What a transaction writes down before it acts.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::pending::{Pending, Work};
use super::step::Step;
use crate::{StoredPath, disk};

/// The kind of [`Work`] that a transaction is.
pub(super) const KIND: &str = "changes";

/// One line of the log. All paths are absolute.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// A folder that had this mode is about to be made writable.
    Unlocked { path: StoredPath, mode: u32 },
    /// These are about to be made, for files to wait in or at. They are always removed.
    Staging(Vec<StoredPath>),
    /// What folders get once the changes are made. They must stay writable until then.
    Folders(Vec<FolderAttributes>),
    /// These steps are about to take git's locks. They are always taken back.
    Locks(Vec<Step>),
    /// These steps are about to be taken, in order.
    Steps(Vec<Step>),
    /// All of them were, and the changes stand.
    Committed,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FolderAttributes {
    pub path: StoredPath,
    pub mode: Option<u32>,
    pub modified: Option<i64>,
}

/// The records of one transaction, on disk and in memory.
pub(super) struct Log {
    work: Work,
    pub records: Vec<Record>,
}

impl Log {
    pub fn begin(pending: &Pending) -> io::Result<Self> {
        disk::checkpoint()?;
        Ok(Self { work: pending.begin(KIND)?, records: vec![] })
    }

    /// A last line that was cut short is no record: nothing was done on the strength of it.
    pub fn read(work: Work) -> io::Result<Self> {
        let (mut file, mut text): (&File, _) = (work.file(), Vec::new());
        file.read_to_end(&mut text)?;
        let whole_lines = text.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        Ok(Self { records: whole_lines.map(serde_json::from_slice).collect::<Result<_, _>>()?, work })
    }

    pub fn id(&self) -> &str {
        self.work.id()
    }

    pub fn path(&self) -> &Path {
        self.work.path()
    }

    pub fn append(&mut self, record: Record) -> io::Result<()> {
        if matches!(&record, Record::Locks(steps) if steps.is_empty()) {
            return Ok(());
        }
        disk::checkpoint()?;
        let mut line = serde_json::to_vec(&record)?;
        line.push(b'\n');
        self.work.file().write_all(&line)?;
        self.records.push(record);
        Ok(())
    }

    pub fn end(self) -> io::Result<()> {
        disk::checkpoint()?;
        self.work.end()
    }
}

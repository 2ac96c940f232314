//! The files of one session's undo store. `docs/undo.md` describes their format.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use remit_changes::{StoredPath, open_private_folder_ambient};
use serde::{Deserialize, Serialize};

use super::index::{AMENDMENTS, INDEX, PACK};
use super::state::State;
use super::{MAX_STEP_BYTES, MAX_STEPS};

const VERSION: u32 = 1;
const STEP_FILES: [&str; 5] = ["jsonl", "pack", INDEX, PACK, AMENDMENTS];

/// One line of a step's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Record {
    /// The first line. `micros` is the part of its second, which early stores lack.
    Begin { version: u32, time: u64, micros: Option<u32>, cause: Cause, title: String },
    /// A change that is about to be made.
    Change(Transition),
    /// The tree was copied, because a command is about to run on it directly.
    Baseline { agent: String },
    /// The tree has too many entries for that.
    NoBaseline,
    /// A difference from the baseline that no `Change` explains.
    Found(Transition),
    /// The step is complete.
    End,
}

/// Why a step was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Cause {
    Prompt,
    /// `of` is the prompt that was undone; a delegate's work has none.
    Undo {
        of: Option<u64>,
    },
    Redo {
        of: u64,
    },
    /// Undoes the prompt `from` and every one since.
    Rewind {
        from: u64,
    },
}

impl Cause {
    /// The step that this one reverses as a whole.
    pub(super) fn reverses(self) -> Option<u64> {
        match self {
            Self::Prompt | Self::Rewind { .. } => None,
            Self::Undo { of } => of,
            Self::Redo { of } => Some(of),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Transition {
    pub(super) agent: String,
    /// Relative inside the workspace, else absolute.
    pub(super) path: StoredPath,
    pub(super) before: State,
    pub(super) after: State,
    /// Where the step's pack holds the content of `before`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) kept: Option<Extent>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Extent {
    pub(super) offset: u64,
    pub(super) length: u64,
}

impl Extent {
    /// These bytes of `pack`, if they are there and have this hash.
    pub(super) fn read(self, pack: &File, hash: &str) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.length.min(super::MAX_FILE_BYTES) as usize];
        pack.read_exact_at(&mut bytes, self.offset).ok()?;
        (blake3::hash(&bytes).to_hex().as_str() == hash).then_some(bytes)
    }
}

/// A folder that only its owner can enter.
pub(super) struct Store {
    pub(super) dir: Dir,
    path: PathBuf,
}

impl Store {
    #[expect(clippy::disallowed_methods, reason = "this is where the store's path becomes a handle")]
    pub(super) fn open_ambient(folder: &Path) -> io::Result<Self> {
        Ok(Self { dir: Dir::open_ambient_dir(folder, cap_std::ambient_authority())?, path: folder.into() })
    }

    pub(super) fn create_ambient(folder: &Path) -> io::Result<Self> {
        Ok(Self { dir: open_private_folder_ambient(folder)?, path: folder.into() })
    }

    pub(super) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { dir: self.dir.try_clone()?, path: self.path.clone() })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The content that a step kept, if it is there and has this hash.
    pub(super) fn content(&self, kept: Option<(u64, Extent)>, hash: &str) -> Option<Vec<u8>> {
        let (step, extent) = kept?;
        extent.read(&self.pack(step).ok()?, hash)
    }

    /// Opens a private file, new or not, for reading and appending.
    pub(super) fn appendable(&self, name: &str) -> io::Result<File> {
        Ok(self.dir.open_with(name, OpenOptions::new().read(true).append(true).create(true).mode(0o600))?.into_std())
    }

    /// Like [`Self::appendable`], but nothing is left of it if the process ends before it has been given a name.
    pub(super) fn nameless_file(&self) -> io::Result<File> {
        let file = tempfile::tempfile_in(&self.path)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
        Ok(file)
    }

    /// The numbers of the steps, oldest first.
    pub(super) fn numbers(&self) -> io::Result<Vec<u64>> {
        let number = |entry: cap_std::fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".jsonl")?.parse().ok();
        let mut numbers: Vec<u64> = self.dir.entries()?.flatten().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// A step's records. A last line that was cut short is no record: its change was never made.
    pub(super) fn records(&self, number: u64) -> io::Result<Vec<Record>> {
        let text = self.dir.read(name(number, "jsonl"))?;
        let invalid = |cause: String| io::Error::new(io::ErrorKind::InvalidData, format!("step {number}: {cause}"));
        let parse = |line| match serde_json::from_slice(line).map_err(|error| invalid(error.to_string()))? {
            Record::Begin { version, .. } if version != VERSION => {
                Err(invalid(format!("its format is version {version}; use the Remit that wrote it")))
            }
            record => Ok(record),
        };
        text[..whole_lines(&text)].split_inclusive(|byte| *byte == b'\n').map(parse).collect()
    }

    /// When a step was last begun or ended.
    pub(super) fn last_written(&self) -> io::Result<SystemTime> {
        Ok(self.dir.dir_metadata()?.modified()?.into_std())
    }

    pub(super) fn bytes(&self) -> io::Result<u64> {
        self.dir.entries()?.map(|entry| entry?.metadata().map(|it| if it.is_file() { it.len() } else { 0 })).sum()
    }

    /// Drops every step, unless one is being written.
    pub(super) fn clear(&self) -> io::Result<()> {
        let numbers = self.numbers()?;
        let Some(_last) = numbers.last().map_or(Ok(None), |last| self.resume(*last))? else { return Ok(()) };
        numbers.into_iter().for_each(|number| self.remove(number, &STEP_FILES));
        Ok(())
    }

    /// How much content a step keeps.
    pub(super) fn kept_by(&self, number: u64) -> u64 {
        self.dir.metadata(name(number, "pack")).map_or(0, |pack| pack.len())
    }

    pub(super) fn pack(&self, number: u64) -> io::Result<File> {
        Ok(self.dir.open(name(number, "pack"))?.into_std())
    }

    /// Starts the next step, and drops the oldest ones that no longer fit beside it.
    pub(super) fn begin(&self, cause: Cause, title: String) -> io::Result<Step> {
        let numbers = self.numbers()?;
        let mut bytes = 0;
        for (age, &number) in numbers.iter().rev().enumerate() {
            bytes += self.kept_by(number);
            // An undo still needs the steps that it reverses.
            let is_needed =
                cause.reverses() == Some(number) || matches!(cause, Cause::Undo { of: None } | Cause::Rewind { .. });
            if (bytes > MAX_STEP_BYTES || age + 1 >= MAX_STEPS) && !is_needed {
                self.remove(number, &STEP_FILES);
            }
        }
        let number = numbers.last().map_or(1, |last| last + 1);
        let mut step = self.resume(number)?.ok_or_else(|| io::Error::other("another process is writing to it"))?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (time, micros) = (now.as_secs(), Some(now.subsec_micros()));
        step.append(&[Record::Begin { version: VERSION, time, micros, cause, title }])?;
        Ok(step)
    }

    /// Opens a step for writing, unless it is open somewhere else.
    pub(super) fn resume(&self, number: u64) -> io::Result<Option<Step>> {
        let log = self.appendable(&name(number, "jsonl"))?;
        match log.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let length = whole_lines(&self.dir.read(name(number, "jsonl"))?) as u64;
        log.set_len(length)?;
        Ok(Some(Step { number, log, length, pack: self.appendable(&name(number, "pack"))? }))
    }

    pub(super) fn remove(&self, number: u64, extensions: &[&str]) {
        for extension in extensions {
            // Most steps have only some of these files.
            let _ = self.dir.remove_file(name(number, extension));
        }
    }
}

pub(super) fn name(number: u64, extension: &str) -> String {
    format!("{number}.{extension}")
}

fn whole_lines(text: &[u8]) -> usize {
    memchr::memrchr(b'\n', text).map_or(0, |last| last + 1)
}

/// A prompt, an undo or a redo that is being written. Its log is locked meanwhile.
pub(super) struct Step {
    pub(super) number: u64,
    log: File,
    length: u64,
    pack: File,
}

impl Step {
    /// Appends all of `records`, or none.
    pub(super) fn append(&mut self, records: &[Record]) -> io::Result<()> {
        let mut lines = Vec::new();
        for record in records {
            serde_json::to_writer(&mut lines, record)?;
            lines.push(b'\n');
        }
        self.log.write_all(&lines).or_else(|error| self.log.set_len(self.length).and(Err(error)))?;
        self.length += lines.len() as u64;
        Ok(())
    }

    /// The lengths of its log and its pack.
    pub(super) fn mark(&self) -> io::Result<(u64, u64)> {
        Ok((self.length, self.pack.metadata()?.len()))
    }

    /// Forgets all that was written since the mark was taken.
    pub(super) fn return_to(&mut self, (log, pack): (u64, u64)) -> io::Result<()> {
        self.log.set_len(log)?;
        self.length = log;
        self.pack.set_len(pack)
    }

    /// Keeps a file's content, if there is room.
    pub(super) fn keep(&mut self, bytes: &[u8]) -> io::Result<Option<Extent>> {
        let extent = Extent { offset: self.pack.metadata()?.len(), length: bytes.len() as u64 };
        if extent.offset + extent.length > MAX_STEP_BYTES {
            return Ok(None);
        }
        self.pack.write_all(bytes).map(|()| Some(extent))
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        // Closing is not enough while a forked child still shares the descriptor.
        let _ = self.log.unlock();
    }
}

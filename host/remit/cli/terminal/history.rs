//! What the user typed before, across sessions. It is a convenience, so a file that cannot be used is passed over.
#![expect(clippy::disallowed_methods, reason = "the host's own state, in a folder that no tool can reach")]

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// One JSON string a line.
const FILE: &str = "prompts-v1.jsonl";
/// Past this, the older half is dropped.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A longer entry is remembered only until the terminal closes.
const MAX_STORED_ENTRY_BYTES: usize = 64 << 10;

pub struct History {
    folder: PathBuf,
    /// The oldest first. Read when first needed.
    entries: Option<Vec<String>>,
    /// While an entry is shown: its index, and the text that it displaced.
    showing: Option<(usize, String)>,
}

impl History {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), entries: None, showing: None }
    }

    pub fn add(&mut self, text: &str) {
        self.showing = None;
        if self.entries().last().is_none_or(|last| last != text) {
            self.entries().push(text.into());
            if text.len() <= MAX_STORED_ENTRY_BYTES {
                let _ = self.store(text);
            }
        }
    }

    pub fn older(&mut self, draft: String) -> Option<String> {
        let count = self.entries().len();
        let index = self.showing.as_ref().map_or(count, |(index, _)| *index).checked_sub(1)?;
        self.showing.get_or_insert((index, draft)).0 = index;
        self.entries().get(index).cloned()
    }

    pub fn newer(&mut self, _: String) -> Option<String> {
        let (index, draft) = self.showing.take()?;
        let Some(entry) = self.entries().get(index + 1).cloned() else { return Some(draft) };
        self.showing = Some((index + 1, draft));
        Some(entry)
    }

    pub fn is_showing(&self, lines: &[String]) -> bool {
        let shown = self.showing.as_ref().zip(self.entries.as_ref()).map(|((index, _), entries)| &entries[*index]);
        shown.is_some_and(|entry| entry.lines().eq(lines))
    }

    pub fn entries(&mut self) -> &mut Vec<String> {
        self.entries.get_or_insert_with(|| {
            let bytes = fs::read(self.folder.join(FILE)).unwrap_or_default();
            bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
        })
    }

    fn store(&self, text: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = self.folder.join(FILE);
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path)?;
        file.write_all((serde_json::to_string(text)? + "\n").as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            let bytes = fs::read(&path)?;
            let newer = bytes[bytes.len() / 2..].splitn(2, |byte| *byte == b'\n').last().unwrap_or_default();
            fs::write(path, newer)?;
        }
        Ok(())
    }
}

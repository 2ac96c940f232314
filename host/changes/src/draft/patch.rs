//! A draft's changes in the format of `git diff`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use remit_sandbox::Workspace;
use sha2::Digest;
use similar::DiffTag;

use super::merge::{line_diff, lines};
use super::{Drafted, Version, renames};
use crate::Tracked;

const CONTEXT_LINES: usize = 3;
/// `git apply` takes no patch of a gibibyte.
const MAX_FILE_BYTES: u64 = 512 << 20;
/// A larger file is only named to a reader.
const MAX_READABLE_BYTES: u64 = 4 << 20;
const BASE_85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// Whom a patch is for.
#[derive(Clone, Copy, PartialEq)]
pub enum PatchStyle {
    /// `git apply`, which needs binary files whole, and takes paths from the top of the repository.
    ForGit,
    /// A model or a person.
    ForReading,
}

/// A patch that is being written.
struct Patch<'a> {
    style: PatchStyle,
    tracked: Tracked<'a>,
    /// The workspace's path in its repository.
    prefix: PathBuf,
    has_sha256_ids: bool,
    bytes: Vec<u8>,
}

/// A file as git knows it.
struct Blob {
    mode: u32,
    /// `None` if it is too large to be read.
    bytes: Option<Vec<u8>>,
}

/// The patch of the files and links among `changes`. Git records no folders.
pub fn patch(workspace: &Workspace, changes: &[&Drafted], style: PatchStyle) -> io::Result<Vec<u8>> {
    let repository = workspace.repository().filter(|_| style == PatchStyle::ForGit);
    let prefix = repository.as_ref().and_then(|found| workspace.root().strip_prefix(&found.top).ok());
    let settings = repository.as_ref().map(|found| found.settings(workspace)).unwrap_or_default();
    let has_sha256_ids = settings.iter().any(|it| it.is("extensions", "objectformat") && it.text() == "sha256");
    let prefix = prefix.unwrap_or(Path::new("")).into();
    let mut patch = Patch { style, tracked: Tracked::new(workspace), prefix, has_sha256_ids, bytes: vec![] };

    let sources = renames(changes);
    let moved: HashSet<_> = sources.values().collect();
    for (index, change) in changes.iter().enumerate().filter(|(index, _)| !moved.contains(index)) {
        let added = match sources.get(&index) {
            Some(source) => patch.add_rename(changes[*source], change),
            None => patch.add(change),
        };
        added.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", change.path.display())))?;
    }
    Ok(patch.bytes)
}

impl Patch<'_> {
    fn add(&mut self, change: &Drafted) -> io::Result<()> {
        let (path, old, new) = (&*change.path, change.old_file(), change.new_file());
        match old.zip(new) {
            Some((old, new)) if old.stamp.kind() != new.stamp.kind() => {
                self.add_content(path, Some(old), None)?;
                self.add_content(path, None, Some(new))
            }
            Some((old, new)) if old.has_content_of(new) => {
                if old.git_mode() != new.git_mode() {
                    self.add_heading(path, path, Some(old.git_mode()), Some(new.git_mode()))?;
                }
                Ok(())
            }
            _ if change.is_of_file() => self.add_content(path, old, new),
            _ => Ok(()),
        }
    }

    fn add_rename(&mut self, from: &Drafted, to: &Drafted) -> io::Result<()> {
        self.add_heading(
            &from.path,
            &to.path,
            from.old_file().map(Version::git_mode),
            to.new_file().map(Version::git_mode),
        )?;
        let (from, to) = (self.name("", &from.path), self.name("", &to.path));
        writeln!(self.bytes, "similarity index 100%\nrename from {from}\nrename to {to}")
    }

    fn add_heading(&mut self, from: &Path, to: &Path, old_mode: Option<u32>, new_mode: Option<u32>) -> io::Result<()> {
        let (from, to) = (self.name("a/", from), self.name("b/", to));
        writeln!(self.bytes, "diff --git {from} {to}")?;
        match (old_mode, new_mode) {
            (None, Some(new)) => writeln!(self.bytes, "new file mode {new:o}"),
            (Some(old), None) => writeln!(self.bytes, "deleted file mode {old:o}"),
            (Some(old), Some(new)) if old != new => writeln!(self.bytes, "old mode {old:o}\nnew mode {new:o}"),
            _ => Ok(()),
        }
    }

    fn add_content(&mut self, path: &Path, old: Option<&Version>, new: Option<&Version>) -> io::Result<()> {
        let (old, new) = (old.map(|old| self.blob(old)).transpose()?, new.map(|new| self.blob(new)).transpose()?);
        let old = old.map(|old| self.lfs_pointer(path, &old).unwrap_or(old));
        let (old_mode, new_mode) = (old.as_ref().map(|old| old.mode), new.as_ref().map(|new| new.mode));
        self.add_heading(path, path, old_mode, new_mode)?;
        if self.style == PatchStyle::ForGit {
            let mode = old_mode.filter(|_| old_mode == new_mode).map(|mode| format!(" {mode:o}")).unwrap_or_default();
            let (old, new) = (hex(&self.id(old.as_ref())), hex(&self.id(new.as_ref())));
            writeln!(self.bytes, "index {old}..{new}{mode}")?;
        }
        let side = |start, blob: &Option<Blob>| blob.as_ref().map_or("/dev/null".into(), |_| self.name(start, path));
        let (from, to) = (side("a/", &old), side("b/", &new));
        let bytes = |blob: Option<Blob>| blob.map_or(Some(vec![]), |blob| blob.bytes);
        let Some((old, new)) = bytes(old).zip(bytes(new)) else {
            return writeln!(self.bytes, "Large files {from} and {to} differ");
        };
        match (old.contains(&0) || new.contains(&0), self.style) {
            _ if old == new => Ok(()),
            (true, PatchStyle::ForReading) => writeln!(self.bytes, "Binary files {from} and {to} differ"),
            (true, PatchStyle::ForGit) => {
                writeln!(self.bytes, "GIT binary patch")?;
                // The second lets the patch be reversed.
                self.add_literal(&new).and_then(|()| self.add_literal(&old))
            }
            (false, _) => {
                // A tab shows where a name with a space ends.
                let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
                writeln!(self.bytes, "--- {from}{}\n+++ {to}{}", end(&from), end(&to))?;
                self.add_hunks(&lines(&old), &lines(&new))
            }
        }
    }

    fn add_hunks(&mut self, old: &[&[u8]], new: &[&[u8]]) -> io::Result<()> {
        // An empty range is named by the line before it.
        let span = |range: Range<usize>| format!("{},{}", range.start + usize::from(!range.is_empty()), range.len());
        for steps in similar::group_diff_ops(line_diff(old, new), CONTEXT_LINES) {
            let (Some(first), Some(last)) = (steps.first(), steps.last()) else { continue };
            let old_span = span(first.old_range().start..last.old_range().end);
            let new_span = span(first.new_range().start..last.new_range().end);
            writeln!(self.bytes, "@@ -{old_span} +{new_span} @@")?;
            for step in &steps {
                if step.tag() == DiffTag::Equal {
                    self.add_lines(b' ', &old[step.old_range()]);
                } else {
                    self.add_lines(b'-', &old[step.old_range()]);
                    self.add_lines(b'+', &new[step.new_range()]);
                }
            }
        }
        Ok(())
    }

    fn add_lines(&mut self, sign: u8, lines: &[&[u8]]) {
        for line in lines {
            self.bytes.push(sign);
            self.bytes.extend(*line);
            if !line.ends_with(b"\n") {
                self.bytes.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }

    /// Compressed and in base 85. Each line begins with a letter that says how many bytes it holds: A is 1, and z is 52.
    fn add_literal(&mut self, content: &[u8]) -> io::Result<()> {
        writeln!(self.bytes, "literal {}", content.len())?;
        for line in miniz_oxide::deflate::compress_to_vec_zlib(content, 1).chunks(52) {
            let length = line.len() as u8;
            self.bytes.push(if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 });
            for group in line.chunks(4) {
                let mut padded = [0; 4];
                padded[..group.len()].copy_from_slice(group);
                let number = u32::from_be_bytes(padded);
                self.bytes.extend((0..5).rev().map(|place| BASE_85[(number / 85u32.pow(place) % 85) as usize]));
            }
            self.bytes.push(b'\n');
        }
        writeln!(self.bytes)
    }

    fn blob(&self, version: &Version) -> io::Result<Blob> {
        let bytes = match self.style {
            PatchStyle::ForGit => Some(version.bytes(MAX_FILE_BYTES)?),
            PatchStyle::ForReading => version.bytes(MAX_READABLE_BYTES).ok(),
        };
        Ok(Blob { mode: version.git_mode(), bytes })
    }

    /// What Git LFS has staged in place of `file`, if it has. `git apply` compares a patch with that, and writes out new
    /// content that is no pointer as it is.
    fn lfs_pointer(&self, path: &Path, file: &Blob) -> Option<Blob> {
        let bytes = file.bytes.as_deref().filter(|_| self.style == PatchStyle::ForGit)?;
        let (hash, size) = (hex(&sha2::Sha256::digest(bytes)), bytes.len());
        let text = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{hash}\nsize {size}\n");
        let pointer = Blob { mode: file.mode, bytes: Some(text.into()) };
        self.tracked.has_object(path, &self.id(Some(&pointer))).then_some(pointer)
    }

    /// All zeros for a missing file.
    fn id(&self, blob: Option<&Blob>) -> Vec<u8> {
        fn digest<Hasher: Digest>(bytes: Option<&[u8]>) -> Vec<u8> {
            let Some(bytes) = bytes else { return vec![0; <Hasher as Digest>::output_size()] };
            Hasher::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize().to_vec()
        }
        let bytes = blob.and_then(|blob| blob.bytes.as_deref());
        if self.has_sha256_ids { digest::<sha2::Sha256>(bytes) } else { digest::<sha1::Sha1>(bytes) }
    }

    /// `start` and `path`, in quotes and with escapes if they hold anything that could be misread.
    fn name(&self, start: &str, path: &Path) -> String {
        let path = self.prefix.join(path);
        let is_odd = |character: char| character.is_control() || matches!(character, '"' | '\\');
        if let Some(plain) = path.to_str().filter(|text| !text.contains(is_odd)) {
            return format!("{start}{plain}");
        }
        let escaped = |byte: &u8| match byte {
            b' '..=b'~' if !is_odd(char::from(*byte)) => char::from(*byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        format!("\"{start}{}\"", path.as_os_str().as_encoded_bytes().iter().map(escaped).collect::<String>())
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

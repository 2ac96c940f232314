//! Git's index: which paths it tracks, and the dates and sizes by which it knows that a file is unchanged.
//!
//! The format is that of `gitformat-index(5)`, versions 2 to 4. Those dates and sizes are rewritten in place, so every
//! extension survives, known or not.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::Stamp;
use sha2::Digest;

const HEADER_BYTES: usize = 12;
/// Ten numbers begin an entry: two dates of two each, the device, inode, mode, user, group and size.
const STAT_BYTES: usize = 40;
const MODIFIED: Range<usize> = 8..16;
const MODE: Range<usize> = 24..28;
const SIZE: Range<usize> = 36..40;
const ASSUME_VALID: u16 = 0x8000;
const EXTENDED: u16 = 0x4000;
/// Among the extended flags.
const SKIP_WORKTREE: u16 = 0x4000;
const STAGE: u16 = 0x3000;
/// Optional extensions that hold offsets into the file.
const OFFSET_TABLES: [&[u8]; 2] = [b"EOIE", b"IEOT"];
const NAME_LENGTH: u16 = 0x0fff;
/// Version 4 stores how a path differs from the last, so a small file could spell out an enormous list.
const MAX_PATH_BYTES: usize = 4096;

/// An index, as its bytes and where its entries lie in them.
pub struct Index {
    bytes: Vec<u8>,
    /// 20 for SHA-1 and 32 for SHA-256.
    id_bytes: usize,
    entries: Vec<Entry>,
    /// The paths of all entries, end to end.
    paths: Vec<u8>,
    /// The extension that names the shared part of a split index.
    link: Range<usize>,
}

struct Entry {
    offset: usize,
    path: Range<usize>,
    /// Its stage and marks, such as "intent to add".
    flags: [u16; 2],
}

impl Index {
    /// `None` if `bytes` are no index.
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        // The file does not say how long its ids are. With the wrong length its parts do not add up.
        let (id_bytes, (entries, paths, link)) =
            [20, 32].into_iter().find_map(|id_bytes| Some((id_bytes, read(&bytes, id_bytes)?)))?;
        Some(Self { bytes, id_bytes, entries, paths, link })
    }

    /// Its bytes, as they were read.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its bytes, with the checksum brought up to date.
    pub fn into_bytes(mut self) -> Vec<u8> {
        let end = self.bytes.len() - self.id_bytes;
        let (content, checksum) = self.bytes.split_at_mut(end);
        // With `index.skipHash`, git leaves it at zero.
        if checksum.iter().any(|byte| *byte != 0) {
            match self.id_bytes {
                20 => checksum.copy_from_slice(&sha1::Sha1::digest(content)),
                _ => checksum.copy_from_slice(&sha2::Sha256::digest(content)),
            }
        }
        self.bytes
    }

    /// The name of the file that holds the rest of the entries, if the index is split.
    pub fn shared_part(&self) -> Option<String> {
        let id = self.bytes[self.link.clone()].get(..self.id_bytes)?;
        Some(format!("sharedindex.{}", String::from_iter(id.iter().map(|byte| format!("{byte:02x}")))))
    }

    /// Whether it has an entry for `path`, or for anything inside it.
    pub fn tracks(&self, path: &Path) -> bool {
        let first_from = |start: &[u8]| {
            let index = self.entries.partition_point(|entry| self.path_of(entry) < start);
            self.entries.get(index).map(|entry| self.path_of(entry))
        };
        let folder = path.join("");
        let (path, folder) = (path.as_os_str().as_bytes(), folder.as_os_str().as_bytes());
        first_from(path) == Some(path) || first_from(folder).is_some_and(|found| found.starts_with(folder))
    }

    /// Whether it has an entry for the file at `path` that git compares with the working tree.
    pub fn watches(&self, path: &Path) -> bool {
        self.entry(path).is_some_and(|entry| entry.flags[0] & STAGE == 0 && entry.flags[1] & SKIP_WORKTREE == 0)
    }

    /// The id of the object that it stages for the file at `path`.
    pub fn id_of(&self, path: &Path) -> Option<&[u8]> {
        self.entry(path).map(|entry| &self.bytes[entry.offset + STAT_BYTES..][..self.id_bytes])
    }

    fn entry(&self, path: &Path) -> Option<&Entry> {
        let found = self.entries.binary_search_by(|entry| self.path_of(entry).cmp(path.as_os_str().as_bytes()));
        found.ok().map(|at| &self.entries[at])
    }

    /// The files at or under `top` that it [watches](Self::watches).
    pub fn watched_in(&self, top: &Path) -> Vec<PathBuf> {
        let start = top.as_os_str().as_bytes();
        let from_top = &self.entries[self.entries.partition_point(|entry| self.path_of(entry) < start)..];
        let paths = from_top.iter().map(|entry| self.path_of(entry)).take_while(|path| path.starts_with(start));
        let paths = paths.map(|path| Path::new(std::ffi::OsStr::from_bytes(path)));
        paths.filter(|path| path.starts_with(top) && self.watches(path)).map(Path::to_owned).collect()
    }

    /// A copy in which the entries for `paths` have the mark `skip-worktree`, or lack it.
    pub fn marking(&self, paths: &[PathBuf], is_skipped: bool) -> Option<Self> {
        let mut reader = Reader { bytes: &self.bytes[..self.bytes.len() - self.id_bytes], offset: 4 };
        let version = reader.number()?;
        // Version 2 has no room for the mark.
        let mut bytes = [b"DIRC", &version.max(3).to_be_bytes(), reader.take(4)?].concat();
        for entry in &self.entries {
            let [flags, mut more_flags] = entry.flags;
            if flags & STAGE == 0 && paths.iter().any(|path| path.as_os_str().as_bytes() == self.path_of(entry)) {
                more_flags = if is_skipped { more_flags | SKIP_WORKTREE } else { more_flags & !SKIP_WORKTREE };
            }
            let start = bytes.len();
            bytes.extend(reader.take(STAT_BYTES + self.id_bytes)?);
            if reader.flags()? & EXTENDED != 0 {
                reader.flags()?;
            }
            match more_flags {
                0 => bytes.extend(flags.to_be_bytes()),
                _ => bytes.extend([flags | EXTENDED, more_flags].map(u16::to_be_bytes).as_flattened()),
            }
            let name = reader.offset;
            if version == 4 {
                reader.varint()?;
            }
            reader.until_nul()?;
            bytes.extend(&self.bytes[name..reader.offset]);
            if version != 4 {
                reader.take(padding(reader.offset - entry.offset))?;
                bytes.resize(bytes.len() + padding(bytes.len() - start), 0);
            }
        }
        while let Some(signature) = reader.take(4) {
            let length = reader.number()?;
            let content = reader.take(length as usize)?;
            if !OFFSET_TABLES.contains(&signature) {
                bytes.extend([signature, &length.to_be_bytes(), content].concat());
            }
        }
        bytes.extend(&self.bytes[reader.offset..]);
        Self::parse(bytes)
    }

    /// A digest of what it stages: each entry's path, mode, object and flags. `git status` rewrites an index without
    /// changing this.
    pub fn staged(&self) -> [u8; 32] {
        let mut digest = sha2::Sha256::new();
        for entry in &self.entries {
            let bytes = &self.bytes[entry.offset..];
            digest.update(&bytes[MODE]);
            digest.update(&bytes[STAT_BYTES..STAT_BYTES + self.id_bytes]);
            entry.flags.iter().for_each(|flags| digest.update(flags.to_be_bytes()));
            digest.update(self.path_of(entry));
            digest.update([0]);
        }
        digest.update(&self.bytes[self.link.clone()]);
        digest.finalize().into()
    }

    /// The regular files under `top` that are missing, or differ from what is staged. `None` if that cannot be told
    /// from this index alone, or without reading more than `max_bytes` of files. Git's filters are not applied.
    pub fn unstaged(&self, top: impl Fn(&Path) -> Target, mut max_bytes: u64) -> Option<Vec<&Path>> {
        if !self.link.is_empty() {
            return None;
        }
        let mut changed = Vec::new();
        for entry in &self.entries {
            let (stat, rest) = self.bytes[entry.offset..].split_at(STAT_BYTES);
            let is_regular = stat[MODE][2] & 0xf0 == 0x80;
            if !is_regular || entry.flags[0] & ASSUME_VALID != 0 || entry.flags[1] & SKIP_WORKTREE != 0 {
                continue;
            }
            let path = Path::new(OsStr::from_bytes(self.path_of(entry)));
            let file = top(path);
            let is_same = match file.stamp().ok()?.map(|stamp| (stat_of(&stamp), stamp.size)) {
                None => false,
                Some((now, _)) if now[MODIFIED] == stat[MODIFIED] && now[SIZE] == stat[SIZE] => true,
                // Git writes a size of zero where it is not sure of the date.
                Some((now, _)) if now[SIZE] != stat[SIZE] && stat[SIZE] != [0; 4] => false,
                Some((_, size)) => {
                    max_bytes = max_bytes.checked_sub(size)?;
                    self.blob_id(&file.read(size).ok()?) == rest[..self.id_bytes]
                }
            };
            changed.extend((!is_same).then_some(path));
        }
        changed.dedup();
        Some(changed)
    }

    fn blob_id(&self, content: &[u8]) -> Vec<u8> {
        let object = [format!("blob {}\0", content.len()).as_bytes(), content].concat();
        if self.id_bytes == 20 { sha1::Sha1::digest(object).to_vec() } else { sha2::Sha256::digest(object).to_vec() }
    }

    /// Carries git's knowledge of unchanged files over to copies of them.
    ///
    /// `copies` gives, for a path, the stamps of a file and of its copy. An entry that vouches for the file then vouches
    /// for the copy. Any other is left alone, and so git looks at the content. Returns whether anything changed.
    pub fn carry_over(&mut self, copies: impl Fn(&Path) -> Option<(Stamp, Stamp)>) -> bool {
        let mut is_changed = false;
        for entry in &self.entries {
            let Some((file, copy)) = copies(OsStr::from_bytes(&self.paths[entry.path.clone()]).as_ref()) else {
                continue;
            };
            let stat = &mut self.bytes[entry.offset..entry.offset + STAT_BYTES];
            let (file, mut copy) = (stat_of(&file), stat_of(&copy));
            // An overlay shows other device and inode numbers than its layers have, so only dates and size are compared.
            if stat[..16] == file[..16] && stat[36..] == file[36..] {
                copy[MODE].copy_from_slice(&stat[MODE]);
                is_changed |= *stat != copy;
                stat.copy_from_slice(&copy);
            }
        }
        is_changed
    }

    fn path_of(&self, entry: &Entry) -> &[u8] {
        &self.paths[entry.path.clone()]
    }
}

/// How an entry would record `stamp`. Git keeps the low 32 bits of each number.
fn stat_of(stamp: &Stamp) -> [u8; STAT_BYTES] {
    let date =
        |nanoseconds: i64| [nanoseconds.div_euclid(1_000_000_000) as u32, nanoseconds.rem_euclid(1_000_000_000) as u32];
    let rest = [stamp.device as u32, stamp.inode as u32, stamp.mode, stamp.owner.0, stamp.owner.1, stamp.size as u32];
    let mut stat = [0; STAT_BYTES];
    let numbers = date(stamp.changed).into_iter().chain(date(stamp.modified)).chain(rest);
    stat.chunks_exact_mut(4).zip(numbers).for_each(|(bytes, number)| bytes.copy_from_slice(&number.to_be_bytes()));
    stat
}

/// The entries, their paths, and the place of the `link` extension.
fn read(bytes: &[u8], id_bytes: usize) -> Option<(Vec<Entry>, Vec<u8>, Range<usize>)> {
    let mut reader = Reader { bytes: &bytes[..bytes.len().checked_sub(id_bytes)?], offset: 0 };
    reader.take(4).filter(|signature| signature == b"DIRC")?;
    let version = reader.number().filter(|version| (2..=4).contains(version))?;
    let count = reader.number()?;
    debug_assert_eq!(reader.offset, HEADER_BYTES);

    let (mut entries, mut paths) = (Vec::<Entry>::new(), Vec::new());
    for _ in 0..count {
        let offset = reader.offset;
        reader.take(STAT_BYTES + id_bytes)?;
        let flags = reader.flags()?;
        let more_flags = if flags & EXTENDED != 0 { reader.flags()? } else { 0 };
        let start = paths.len();
        if version == 4 {
            let previous = entries.last().map_or(0..0, |entry| entry.path.clone());
            let kept = previous.len().checked_sub(reader.varint()?)?;
            paths.extend_from_within(previous.start..previous.start + kept);
        }
        paths.extend(reader.until_nul()?);
        let length = paths.len() - start;
        if length > MAX_PATH_BYTES || length.min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) {
            return None;
        }
        if version != 4 {
            reader.take(padding(reader.offset - offset))?;
        }
        entries.push(Entry { offset, path: start..paths.len(), flags: [flags & !EXTENDED, more_flags] });
    }
    let mut link = 0..0;
    while reader.offset < reader.bytes.len() {
        let (signature, length) = (reader.take(4)?, reader.number()? as usize);
        if signature == b"link" {
            link = reader.offset..reader.offset + length;
        }
        reader.take(length)?;
    }
    Some((entries, paths, link))
}

/// Before version 4, an entry is filled up to a multiple of eight bytes.
fn padding(length: usize) -> usize {
    length.next_multiple_of(8) - length
}

struct Reader<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.offset..)?.get(..length)?;
        self.offset += length;
        Some(taken)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    fn flags(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    fn until_nul(&mut self) -> Option<&'a [u8]> {
        let length = memchr::memchr(0, &self.bytes[self.offset..])?;
        self.take(length + 1).map(|taken| &taken[..length])
    }

    /// Seven bits to a byte, the highest first. Each further byte also adds one to what came before it.
    fn varint(&mut self) -> Option<usize> {
        let mut value = 0usize;
        loop {
            let byte = self.take(1)?[0];
            value = value.checked_mul(128)? | usize::from(byte & 0x7f);
            if byte & 0x80 == 0 {
                return Some(value);
            }
            value = value.checked_add(1)?;
        }
    }
}

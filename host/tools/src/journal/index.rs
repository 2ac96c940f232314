//! A baseline's table of contents, and its bytes on disk.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use remit_changes::{Snapshot, Stamped};
use remit_sandbox::workspace::walk::{Kind, Stamp};

use super::store::{Store, name};

// How the names of a step's baseline end.
pub(super) const INDEX: &str = "base-index";
pub(super) const PACK: &str = "base-pack";
/// An index of what has changed since [`INDEX`] was written.
pub(super) const AMENDMENTS: &str = "base-changes";

const MAGIC: &[u8; 16] = b"remit baseline 1";
const BUFFER_BYTES: usize = 256 << 10;

// The byte that says what an item's content is.
const LEFT_OUT: u8 = 0;
const UNREAD: u8 = 1;
/// Copied so soon after a change that a second one could have kept the stamp.
const COPIED_EARLY: u8 = 2;
const COPIED: u8 = 3;
const TOO_MANY: u8 = 4;
const DEPENDENCIES: u8 = 5;

/// The random bytes with which a pack begins, and by which an index names it.
pub(super) type PackId = [u8; 16];

/// What a baseline knows of one path.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub stamp: Stamp,
    pub content: Content,
}

impl Entry {
    /// Among amendments, this says that the path holds nothing any more.
    pub fn gone() -> Self {
        Self { stamp: Stamp::default(), content: Content::LeftOut }
    }
}

impl Stamped for Entry {
    fn stamp(&self) -> Option<&Stamp> {
        Some(&self.stamp)
    }
}

/// The same stamp proves the same content.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.stamp == other.stamp
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    /// Not undo's concern, nor is anything under it: git's data, a secret or build output.
    LeftOut,
    /// A folder of dependencies. It is not looked into, but they can have been patched by hand, so its loss is told.
    Dependencies,
    /// A folder, or something that is not copied.
    Unread,
    /// An ignored folder that was not looked into, because the tree would have had too many entries.
    TooMany,
    /// A file's bytes or a link's text.
    Copied { offset: u64, hash: blake3::Hash },
}

/// A baseline's entries, and the pack that holds their content.
pub(super) struct Index {
    pub pack: PackId,
    pub tree: Snapshot<Entry>,
}

impl Index {
    pub fn write(&self, file: &File) -> io::Result<()> {
        let (mut out, entries) = (BufWriter::with_capacity(BUFFER_BYTES, file), self.tree.entries());
        out.write_all(&[&MAGIC[..], &self.pack, &(entries.len() as u64).to_le_bytes()].concat())?;
        for (path, Entry { stamp, content }) in entries {
            let path = path.as_os_str().as_bytes();
            let Stamp { device, inode, size, mode, modified, changed, .. } = *stamp;
            for number in [path.len() as u64, device, inode, size, mode.into(), modified as u64, changed as u64] {
                out.write_all(&number.to_le_bytes())?;
            }
            out.write_all(path)?;
            match content {
                Content::LeftOut => out.write_all(&[LEFT_OUT])?,
                Content::Unread => out.write_all(&[UNREAD])?,
                Content::Dependencies => out.write_all(&[DEPENDENCIES])?,
                Content::TooMany => out.write_all(&[TOO_MANY])?,
                Content::Copied { offset, hash } => {
                    out.write_all(&[COPIED])?;
                    out.write_all(&offset.to_le_bytes())?;
                    out.write_all(hash.as_bytes())?;
                }
            }
        }
        out.flush()
    }

    /// That of step `number`, with its amendments. Steps of version 0.1.0 have none.
    pub fn of_step(store: &Store, number: u64) -> Option<Self> {
        let mut index = Self::read(store, &name(number, INDEX))?;
        if store.dir.exists(name(number, AMENDMENTS)) {
            let amendments = Self::read(store, &name(number, AMENDMENTS))?.tree;
            let update =
                |(path, entry): &(PathBuf, Entry)| (path.clone(), Some(*entry).filter(|it| *it != Entry::gone()));
            index.tree.update(amendments.entries().iter().map(update));
            index.tree = with_closed_folders(index.tree.entries().to_vec());
        }
        Some(index)
    }

    /// `None` if it is missing, damaged or of another version.
    pub fn read(store: &Store, name: &str) -> Option<Self> {
        let mut reader = Reader(BufReader::with_capacity(BUFFER_BYTES, store.dir.open(name).ok()?.into_std()));
        reader.array().filter(|magic| magic == MAGIC)?;
        let (pack, count) = (reader.array()?, reader.number()?);
        let entries: Vec<_> = (0..count).map(|_| reader.entry()).collect::<Option<_>>()?;
        Some(Self { pack, tree: with_closed_folders(entries) })
    }
}

fn with_closed_folders(entries: Vec<(PathBuf, Entry)>) -> Snapshot<Entry> {
    let is_closed = |entry: &Entry| entry.stamp.kind() == Kind::Folder && entry.content != Content::Unread;
    let closed: Vec<_> = entries.iter().filter(|(_, entry)| is_closed(entry)).map(|(path, _)| path.clone()).collect();
    let mut tree = Snapshot::new(entries);
    closed.into_iter().for_each(|folder| tree.close(folder));
    tree
}

struct Reader(BufReader<File>);

impl Reader {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).ok().map(|()| bytes)
    }

    fn number(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn entry(&mut self) -> Option<(PathBuf, Entry)> {
        let mut path = vec![0; u16::try_from(self.number()?).ok()?.into()];
        let mut stamp = Stamp {
            device: self.number()?,
            inode: self.number()?,
            size: self.number()?,
            mode: self.number()? as u32,
            modified: self.number()? as i64,
            changed: self.number()? as i64,
            ..Stamp::default()
        };
        self.0.read_exact(&mut path).ok()?;
        let [tag] = self.array()?;
        let content = match tag {
            LEFT_OUT => Content::LeftOut,
            UNREAD => Content::Unread,
            DEPENDENCIES => Content::Dependencies,
            TOO_MANY => Content::TooMany,
            COPIED | COPIED_EARLY => Content::Copied { offset: self.number()?, hash: self.array()?.into() },
            _ => return None,
        };
        if tag == COPIED_EARLY {
            // It then equals no stamp, and its content is compared.
            stamp.changed = 0;
        }
        Some((OsString::from_vec(path).into(), Entry { stamp, content }))
    }
}

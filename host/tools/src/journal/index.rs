//! A baseline's table of contents, and its bytes on disk.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::iter::Peekable;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use remit_sandbox::workspace::walk::{Stamp, path_order};

use super::store::Store;

const MAGIC: &[u8; 16] = b"remit baseline 1";
const BUFFER_BYTES: usize = 256 << 10;

/// The random bytes with which a pack begins, and by which an index names it.
pub(super) type PackId = [u8; 16];

/// What a baseline knows of one path.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub(super) stamp: Stamp,
    pub(super) content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    /// Ignored or hidden, with all that lies under it.
    Excluded,
    /// A folder, or something that is not copied.
    Unread,
    /// A file's bytes or a link's text. If `settled`, the same stamp proves the same content.
    Copied { offset: u64, hash: blake3::Hash, settled: bool },
}

/// Paths and their items, in [`path_order`].
pub(super) type Items = Vec<(PathBuf, Item)>;

pub(super) fn write(file: File, pack: PackId, items: &Items) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    out.write_all(&[&MAGIC[..], &pack, &(items.len() as u64).to_le_bytes()].concat())?;
    for (path, Item { stamp, content }) in items {
        let path = path.as_os_str().as_bytes();
        let Stamp { device, inode, size, mode, modified, changed, .. } = *stamp;
        for number in [path.len() as u64, device, inode, size, mode.into(), modified as u64, changed as u64] {
            out.write_all(&number.to_le_bytes())?;
        }
        out.write_all(path)?;
        match content {
            Content::Excluded => out.write_all(&[0])?,
            Content::Unread => out.write_all(&[1])?,
            Content::Copied { offset, hash, settled } => {
                out.write_all(&[2 + u8::from(*settled)])?;
                out.write_all(&offset.to_le_bytes())?;
                out.write_all(hash.as_bytes())?;
            }
        }
    }
    out.flush()
}

/// A stored index. It is read once, in step with a listing of the tree, and so is never in memory as a whole.
pub(super) struct Index {
    pub(super) pack: PackId,
    left: u64,
    source: BufReader<File>,
}

impl Index {
    /// `None` if it is missing or of another version.
    pub(super) fn open(store: &Store, name: &str) -> Option<Self> {
        let source = BufReader::with_capacity(BUFFER_BYTES, store.0.open(name).ok()?.into_std());
        let mut index = Self { pack: PackId::default(), left: 0, source };
        index.array().filter(|magic| magic == MAGIC)?;
        (index.pack, index.left) = (index.array()?, index.number()?);
        Some(index)
    }

    /// Whether every item has been read. A damaged index ends early.
    pub(super) fn is_exhausted(&self) -> bool {
        self.left == 0
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes).ok().map(|()| bytes)
    }

    fn number(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}

impl Iterator for Index {
    type Item = (PathBuf, Item);

    fn next(&mut self) -> Option<Self::Item> {
        let left = self.left.checked_sub(1)?;
        let mut path = vec![0; u16::try_from(self.number()?).ok()?.into()];
        let stamp = Stamp {
            device: self.number()?,
            inode: self.number()?,
            size: self.number()?,
            mode: self.number()? as u32,
            modified: self.number()? as i64,
            changed: self.number()? as i64,
            ..Stamp::default()
        };
        self.source.read_exact(&mut path).ok()?;
        let content = match self.array()? {
            [0] => Content::Excluded,
            [1] => Content::Unread,
            [tag @ (2 | 3)] => {
                Content::Copied { offset: self.number()?, hash: self.array()?.into(), settled: tag == 3 }
            }
            _ => return None,
        };
        self.left = left;
        Some((OsString::from_vec(path).into(), Item { stamp, content }))
    }
}

/// Advances `items` past `path` and returns its item, if it has one. Those before it go to `passed`.
pub(super) fn seek(
    items: &mut Peekable<impl Iterator<Item = (PathBuf, Item)>>,
    path: &Path,
    passed: impl FnMut((PathBuf, Item)),
) -> Option<Item> {
    std::iter::from_fn(|| items.next_if(|(listed, _)| path_order(listed, path).is_lt())).for_each(passed);
    items.next_if(|(listed, _)| path_order(listed, path).is_eq()).map(|(_, item)| item)
}

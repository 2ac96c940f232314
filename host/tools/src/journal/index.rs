//! A baseline's table of contents, and its bytes on disk.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use remit_sandbox::workspace::walk::{Stamp, path_order};

use super::state::path_from;

const MAGIC: &[u8; 16] = b"remit baseline 1";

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

/// Items by path, in [`path_order`].
#[derive(Default)]
pub(super) struct Index {
    pub(super) pack: PackId,
    pub(super) items: Vec<(PathBuf, Item)>,
}

impl Index {
    pub(super) fn get(&self, path: &Path) -> Option<&Item> {
        self.items.binary_search_by(|(listed, _)| path_order(listed, path)).ok().map(|found| &self.items[found].1)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(128 * self.items.len());
        out.extend(MAGIC.iter().chain(&self.pack));
        out.extend((self.items.len() as u64).to_le_bytes());
        for (path, Item { stamp, content }) in &self.items {
            let path = path.as_os_str().as_bytes();
            let Stamp { device, inode, size, mode, modified, changed } = *stamp;
            for number in [path.len() as u64, device, inode, size, mode.into(), modified as u64, changed as u64] {
                out.extend(number.to_le_bytes());
            }
            out.extend(path);
            match content {
                Content::Excluded => out.push(0),
                Content::Unread => out.push(1),
                Content::Copied { offset, hash, settled } => {
                    out.push(2 + u8::from(*settled));
                    out.extend(offset.to_le_bytes());
                    out.extend(hash.as_bytes());
                }
            }
        }
        out
    }

    /// `None` if `bytes` are damaged or of another version.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rest = Reader(bytes.strip_prefix(MAGIC)?);
        let pack = rest.array()?;
        let items = (0..rest.number()?).map(|_| rest.item()).collect::<Option<_>>()?;
        Some(Self { pack, items })
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn number(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn item(&mut self) -> Option<(PathBuf, Item)> {
        let length = self.number()? as usize;
        let stamp = Stamp {
            device: self.number()?,
            inode: self.number()?,
            size: self.number()?,
            mode: self.number()? as u32,
            modified: self.number()? as i64,
            changed: self.number()? as i64,
        };
        let path = path_from(self.0.split_off(..length)?).into();
        let content = match self.array()? {
            [0] => Content::Excluded,
            [1] => Content::Unread,
            [tag @ (2 | 3)] => {
                Content::Copied { offset: self.number()?, hash: self.array()?.into(), settled: tag == 3 }
            }
            _ => return None,
        };
        Some((path, Item { stamp, content }))
    }
}

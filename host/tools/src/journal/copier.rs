//! Copying files into a baseline's pack.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::Mutex;
use rayon::prelude::*;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Kind, open_in};
use tokio_util::sync::CancellationToken;

use super::index::{Content, Entry};

/// How much one thread gathers before it appends to the pack.
const BATCH_BYTES: usize = 1 << 20;

/// Appends the content of each of `entries` to `pack`, and notes in it where that is.
pub(super) fn copy(
    workspace: &Workspace,
    entries: &mut [(&Path, &mut Entry)],
    pack: &File,
    cancel: &CancellationToken,
) -> io::Result<()> {
    let copier = Copier { workspace, pack: Mutex::new(pack) };
    entries.par_chunks_mut(256).try_for_each(|chunk| match cancel.is_cancelled() {
        true => Err(io::ErrorKind::Interrupted.into()),
        false => copier.copy(chunk),
    })
}

struct Copier<'a> {
    workspace: &'a Workspace,
    pack: Mutex<&'a File>,
}

/// Contents, end to end, and the entries that they belong to.
#[derive(Default)]
struct Batch<'a> {
    bytes: Vec<u8>,
    entries: Vec<&'a mut Entry>,
}

impl Copier<'_> {
    fn copy(&self, entries: &mut [(&Path, &mut Entry)]) -> io::Result<()> {
        let mut batch = Batch::default();
        for siblings in entries.chunk_by_mut(|one, other| one.0.parent() == other.0.parent()) {
            let Ok((folder, _)) = self.workspace.unchecked(siblings[0].0).parent() else { continue };
            for (path, entry) in siblings {
                if self.workspace.to_read(&self.workspace.unchecked(*path)).is_err() {
                    entry.content = Content::LeftOut;
                    continue;
                }
                let (name, start) = (path.file_name().unwrap_or_default(), batch.bytes.len());
                let read = if entry.stamp.kind() == Kind::Link {
                    folder.read_link_contents(name).map(|link| batch.bytes.extend(link.as_os_str().as_bytes()))
                } else {
                    batch.bytes.resize(start + entry.stamp.size as usize, 0);
                    open_in(&*folder, name).and_then(|mut file| file.read_exact(&mut batch.bytes[start..]))
                };
                if read.is_err() {
                    batch.bytes.truncate(start);
                    continue;
                }
                entry.stamp.size = (batch.bytes.len() - start) as u64;
                batch.entries.push(entry);
                if batch.bytes.len() >= BATCH_BYTES {
                    self.append(&mut batch)?;
                }
            }
        }
        self.append(&mut batch)
    }

    fn append(&self, batch: &mut Batch) -> io::Result<()> {
        // Another process may be appending too, so only the position afterwards says where these bytes went.
        let end = {
            let mut pack = self.pack.lock();
            pack.write_all(&batch.bytes).and_then(|()| pack.stream_position())?
        };
        let mut rest = &batch.bytes[..];
        for entry in batch.entries.drain(..) {
            let offset = end - rest.len() as u64;
            let (bytes, later) = rest.split_at(entry.stamp.size as usize);
            entry.content = Content::Copied { offset, hash: blake3::hash(bytes) };
            rest = later;
        }
        batch.bytes.clear();
        Ok(())
    }
}

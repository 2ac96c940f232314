//! Finding a line in a file that is too large to load.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use parking_lot::Mutex;
use rayon::prelude::*;
use remit_sandbox::workspace::walk::Stamp;

use super::window::{Span, Window};
use crate::Call;
use crate::files::look::Stoppable;
use crate::files::text::count_newlines;

const BLOCK_BYTES: u64 = 256 << 10;
/// Lines are counted only this far into a file.
const MAX_COUNTED_BYTES: u64 = 2 << 30;

/// The newlines in each of the first blocks of the large file that an agent read last, so that paging is cheap.
#[derive(Default)]
pub(crate) struct LineCounts(Mutex<Option<(Stamp, Vec<usize>)>>);

pub(super) fn window(call: &Call, mut file: &File, span: Span) -> io::Result<Window> {
    let (now, stamp) = (SystemTime::now(), Stamp::of(file)?);
    let counted = &call.caller().state().line_counts;
    let mut blocks =
        counted.0.lock().take().filter(|(known, _)| *known == stamp).map(|(_, blocks)| blocks).unwrap_or_default();
    let is_countable = stamp.size <= MAX_COUNTED_BYTES;
    let wanted = if is_countable { usize::MAX } else { span.first(None).ok_or_else(out_of_reach)? };
    let end = stamp.size.min(MAX_COUNTED_BYTES).div_ceil(BLOCK_BYTES);
    while (blocks.len() as u64) < end && blocks.iter().sum::<usize>() < wanted && !call.caller().is_cancelled() {
        let next = (blocks.len() as u64..end.min(blocks.len() as u64 + 256)).into_par_iter();
        let count = |buffer: &mut Vec<u8>, block: u64| {
            buffer.resize(BLOCK_BYTES.min(stamp.size - block * BLOCK_BYTES) as usize, 0);
            file.read_exact_at(buffer, block * BLOCK_BYTES).map(|()| count_newlines(buffer))
        };
        blocks.extend(next.map_init(Vec::new, count).collect::<io::Result<Vec<_>>>()?);
    }
    let newlines: usize = blocks.iter().sum();
    if newlines < wanted && !is_countable {
        return Err(out_of_reach());
    }
    let mut last = [0];
    file.read_exact_at(&mut last, stamp.size.saturating_sub(1))?;
    let total = is_countable.then_some(newlines + usize::from(last != *b"\n"));
    let first = span.first(total).unwrap_or_default();

    let (mut start, mut line) = (0, 0);
    for count in &blocks {
        if line + count >= first {
            break;
        }
        (start, line) = (start + BLOCK_BYTES, line + count);
    }
    *counted.0.lock() = stamp.is_reliable(now).then_some((stamp, blocks));
    file.seek(SeekFrom::Start(start))?;
    let mut source =
        BufReader::with_capacity(64 << 10, Stoppable(file.take(MAX_COUNTED_BYTES), call.caller().cancellation()));
    while line < first {
        match source.skip_until(b'\n')? {
            0 => break,
            skipped => (start, line) = (start + skipped as u64, line + 1),
        }
    }
    Window::read(source, stamp.size.saturating_sub(start) as usize, first, span, total)
}

fn out_of_reach() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, "too large to find that line: only the first 2 GiB are counted")
}

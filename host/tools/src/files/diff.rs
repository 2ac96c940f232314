//! Diffs whose cost follows the change and not the file.

use std::path::Path;
use std::time::{Duration, Instant};

use remit_protocol::{DiffLine, FileChange, FileDiff, Hunk, LineChange, Omission};
use remit_sandbox::workspace::Target;
use similar::{Algorithm, DiffOp, DiffTag};

use super::text::{self, count_newlines, excerpt};

const CONTEXT: usize = 3;
const MAX_LINE_BYTES: usize = 2000;
/// How much of each side is compared at a time.
const WINDOW_BYTES: usize = 256 << 10;
/// After this long a window's diff stays right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(100);

/// The diff of a file that is missing where its side is `None`, cut at about `limit` bytes.
pub(crate) fn between(path: &str, old: Option<&[u8]>, new: Option<&[u8]>, limit: usize) -> FileDiff {
    let change = match (old, new) {
        (None, _) => FileChange::Created,
        (_, None) => FileChange::Deleted,
        _ => FileChange::Modified,
    };
    let mut diff = FileDiff { path: path.into(), change, hunks: vec![], omission: None };
    let (old, new) = (text::decoded(old.unwrap_or_default()).0, text::decoded(new.unwrap_or_default()).0);
    if text::is_binary(&old) || text::is_binary(&new) {
        return FileDiff { omission: Some(Omission::Binary), ..diff };
    }
    let mut size = diff.size();
    let (mut old, mut new) = (Side { rest: &old, line: 0 }, Side { rest: &new, line: 0 });
    while old.rest != new.rest {
        let same = start_of_context(&old.rest[..common_prefix(old.rest, new.rest)]);
        old.skip(same);
        new.skip(same);
        let (old_lines, new_lines) = (old.window(), new.window());
        let deadline = Some(Instant::now() + PATIENCE);
        let mut ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, deadline);
        if bytes_in(&old_lines) < old.rest.len() || bytes_in(&new_lines) < new.rest.len() {
            end_between_hunks(&mut ops);
        }
        let (old_end, new_end) = ops.last().map_or((0, 0), |op| (op.old_range().end, op.new_range().end));
        for group in similar::group_diff_ops(ops, CONTEXT) {
            let Some(hunk) = hunk(&group, (&old_lines, old.line), (&new_lines, new.line)) else { continue };
            size += hunk.size();
            diff.hunks.push(hunk);
            if size > limit {
                diff.cut(limit);
                return diff;
            }
        }
        old.skip(bytes_in(&old_lines[..old_end]));
        new.skip(bytes_in(&new_lines[..new_end]));
    }
    diff
}

/// What front ends show of a command's changes: the first few files.
#[derive(Default)]
pub(crate) struct Diffs {
    diffs: Vec<FileDiff>,
    bytes: usize,
}

impl Diffs {
    pub const MAX_FILES: usize = 50;
    pub const MAX_FILE_BYTES: u64 = 1 << 20;
    const MAX_BYTES: usize = 64 << 10;

    pub fn has_room(&self) -> bool {
        self.diffs.len() < Self::MAX_FILES && self.bytes < Self::MAX_BYTES
    }

    /// Adds the change from `old` to what `file` holds now, unless that is too large or is no file.
    pub fn add(&mut self, file: &Target, old: Option<&[u8]>) {
        let new = match file.read(Self::MAX_FILE_BYTES) {
            Ok(new) => Some(new),
            Err(_) if matches!(file.stamp(), Ok(None)) => None,
            Err(_) => return,
        };
        self.add_between(file.relative(), old, new.as_deref());
    }

    pub fn add_between(&mut self, path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) {
        if self.has_room() && old != new {
            self.push(between(&text::shown(path), old, new, Self::MAX_BYTES - self.bytes));
        }
    }

    pub fn add_omitted(&mut self, path: &Path, why: Omission) {
        self.push(FileDiff::omitted(text::shown(path), why));
    }

    fn push(&mut self, diff: FileDiff) {
        self.bytes += diff.size();
        self.diffs.push(diff);
    }
}

impl From<Diffs> for Vec<FileDiff> {
    fn from(diffs: Diffs) -> Self {
        diffs.diffs
    }
}

/// What is left of one file, and how many lines came before it.
struct Side<'a> {
    rest: &'a [u8],
    line: usize,
}

impl<'a> Side<'a> {
    fn skip(&mut self, bytes: usize) {
        self.line += count_newlines(&self.rest[..bytes]);
        self.rest = &self.rest[bytes..];
    }

    fn window(&self) -> Vec<&'a [u8]> {
        let (mut count, mut bytes) = (0, 0);
        let has_room = |line: &&[u8]| {
            (count, bytes) = (count + 1, bytes + line.len());
            bytes <= WINDOW_BYTES || count <= 4 * CONTEXT
        };
        text::lines(self.rest).take_while(has_room).collect()
    }
}

fn bytes_in(lines: &[&[u8]]) -> usize {
    lines.iter().map(|line| line.len()).sum()
}

fn common_prefix(one: &[u8], other: &[u8]) -> usize {
    const BLOCK: usize = 512;
    let blocks = one.chunks_exact(BLOCK).zip(other.chunks_exact(BLOCK)).take_while(|(one, other)| one == other).count();
    let start = blocks * BLOCK;
    start + one[start..].iter().zip(&other[start..]).take_while(|(one, other)| one == other).count()
}

/// Where the context of a change that comes right after `same` begins.
fn start_of_context(same: &[u8]) -> usize {
    memchr::memrchr_iter(b'\n', same).nth(CONTEXT).map_or(0, |newline| newline + 1)
}

/// Differences at a window's edge may only be the edge, so they are left for the next window.
fn end_between_hunks(ops: &mut Vec<DiffOp>) {
    let is_gap = |op: &DiffOp| op.tag() == DiffTag::Equal && op.old_range().len() > 2 * CONTEXT;
    if let Some(last) = ops.iter().rposition(is_gap) {
        ops.truncate(last + 1);
        if let DiffOp::Equal { len, .. } = &mut ops[last] {
            *len -= CONTEXT;
        }
    }
}

type Lines<'a> = (&'a [&'a [u8]], usize);

fn hunk(group: &[DiffOp], (old, old_line): Lines, (new, new_line): Lines) -> Option<Hunk> {
    let first = group.first()?;
    let mut lines = Vec::new();
    for op in group {
        let (old, new) = (&old[op.old_range()], &new[op.new_range()]);
        if op.tag() == DiffTag::Equal {
            push_lines(&mut lines, LineChange::Same, old, &[]);
        } else {
            push_lines(&mut lines, LineChange::Removed, old, new);
            push_lines(&mut lines, LineChange::Added, new, old);
        }
    }
    let old_offset = old_line + first.old_range().start;
    let new_offset = new_line + first.new_range().start;
    Some(Hunk { old_offset, new_offset, lines })
}

/// A long line is shown from where it first differs from its counterpart.
fn push_lines(out: &mut Vec<DiffLine>, change: LineChange, lines: &[&[u8]], counterparts: &[&[u8]]) {
    for (index, line) in lines.iter().enumerate() {
        let focus = counterparts.get(index).map_or(0, |counterpart| common_prefix(line, counterpart));
        let (line, ending) = line.strip_suffix(b"\n").map_or((*line, ""), |line| (line, "\n"));
        out.push(DiffLine { change, text: format!("{}{ending}", excerpt(line, focus, MAX_LINE_BYTES)) });
    }
}

//! Unified diffs whose cost follows the change and not the file.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::text::{self, count_newlines, excerpt};

const CONTEXT: usize = 3;
const MAX_LINE_BYTES: usize = 2000;
/// How much of each side is compared at a time.
const WINDOW_BYTES: usize = 256 << 10;
/// After this long a window's diff stays right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(100);

/// The diff of a file that is missing where its side is `None`, cut at about `limit` bytes.
pub(crate) fn unified(path: &str, old: Option<&[u8]>, new: Option<&[u8]>, limit: usize) -> String {
    let name = |side: Option<&[u8]>, prefix: &str| side.map_or("/dev/null".into(), |_| format!("{prefix}/{path}"));
    let mut out = format!("--- {}\n+++ {}\n", name(old, "a"), name(new, "b"));
    let (old, new) = (text::decoded(old.unwrap_or_default()).0, text::decoded(new.unwrap_or_default()).0);
    if text::is_binary(&old) || text::is_binary(&new) {
        return out + "Binary files differ\n";
    }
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
        for hunk in similar::group_diff_ops(ops, CONTEXT) {
            write_hunk(&mut out, &hunk, (&old_lines, old.line), (&new_lines, new.line));
            if out.len() > limit {
                return cut(&out, limit);
            }
        }
        old.skip(bytes_in(&old_lines[..old_end]));
        new.skip(bytes_in(&new_lines[..new_end]));
    }
    out
}

/// The whole lines of `diff` that fit in `limit` bytes, and a word if that is not all.
pub(crate) fn cut(diff: &str, limit: usize) -> String {
    if diff.len() <= limit {
        return diff.into();
    }
    let end = memchr::memrchr(b'\n', &diff.as_bytes()[..limit]).map_or(0, |newline| newline + 1);
    format!("{}[The diff is cut here; the change goes on.]\n", &diff[..end])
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

fn write_hunk(out: &mut String, hunk: &[DiffOp], (old, old_line): Lines, (new, new_line): Lines) {
    let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { return };
    let span = |start: usize, end: usize| format!("{},{}", start + usize::from(end > start), end - start);
    let old_span = span(old_line + first.old_range().start, old_line + last.old_range().end);
    let new_span = span(new_line + first.new_range().start, new_line + last.new_range().end);
    *out += &format!("@@ -{old_span} +{new_span} @@\n");
    for op in hunk {
        let (old, new) = (&old[op.old_range()], &new[op.new_range()]);
        if op.tag() == DiffTag::Equal {
            write_lines(out, ' ', old, &[]);
        } else {
            write_lines(out, '-', old, new);
            write_lines(out, '+', new, old);
        }
    }
}

/// A long line is shown from where it first differs from its counterpart.
fn write_lines(out: &mut String, sign: char, lines: &[&[u8]], counterparts: &[&[u8]]) {
    for (index, line) in lines.iter().enumerate() {
        let focus = counterparts.get(index).map_or(0, |counterpart| common_prefix(line, counterpart));
        let ended = line.strip_suffix(b"\n");
        out.push(sign);
        out.push_str(&excerpt(ended.unwrap_or(line), focus, MAX_LINE_BYTES));
        out.push_str(if ended.is_some() { "\n" } else { "\n\\ No newline at end of file\n" });
    }
}

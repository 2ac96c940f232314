//! Merging two texts that were both made from a third, by lines.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

/// After this long a diff stays right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// Lines of the base, and those that one side has in their place.
#[derive(PartialEq)]
struct Replacement<'a> {
    old: Range<usize>,
    new: &'a [&'a [u8]],
}

/// `base` with the changes of both sides. As in git, two different changes conflict if no unchanged line lies between
/// them. The error is the number, from 1, of the base's line at which the first conflict begins.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Vec<u8>, usize> {
    let (base, ours, theirs) = (lines(base), lines(ours), lines(theirs));
    let mut replacements = replacements_in(&base, &ours);
    replacements.extend(replacements_in(&base, &theirs));
    replacements.sort_by_key(|replacement| replacement.old.start);
    replacements.dedup();
    if let Some([first, _]) = replacements.array_windows().find(|[first, next]| next.old.start <= first.old.end) {
        return Err(first.old.start + 1);
    }
    let (mut merged, mut done) = (Vec::new(), 0);
    for Replacement { old, new } in replacements {
        merged.extend(base[done..old.start].iter().chain(new).copied());
        done = old.end;
    }
    merged.extend(&base[done..]);
    Ok(merged.concat())
}

/// An unchanged line lies between any two of them.
fn replacements_in<'a>(base: &[&[u8]], side: &'a [&'a [u8]]) -> Vec<Replacement<'a>> {
    let steps = line_diff(base, side);
    let replacement = |run: &[DiffOp]| {
        let (first, last) = (run.first().filter(|step| is_change(step))?, run.last()?);
        let old = first.old_range().start..last.old_range().end;
        Some(Replacement { old, new: &side[first.new_range().start..last.new_range().end] })
    };
    steps.chunk_by(|one, next| is_change(one) == is_change(next)).filter_map(replacement).collect()
}

fn is_change(step: &DiffOp) -> bool {
    step.tag() != DiffTag::Equal
}

/// Each with its newline, which is the only end of a line that git knows.
pub(super) fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

/// The steps from `old` to `new`. Each begins, on both sides, where the one before it ends.
pub(super) fn line_diff(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + PATIENCE));
    // Counted afresh, so that nothing rests on where the library places the empty side of an insertion or a deletion.
    let (mut old_index, mut new_index) = (0, 0);
    let in_step = |step: DiffOp| {
        let (old_len, new_len) = (step.old_range().len(), step.new_range().len());
        let step = match step.tag() {
            DiffTag::Equal => DiffOp::Equal { old_index, new_index, len: old_len },
            _ => DiffOp::Replace { old_index, old_len, new_index, new_len },
        };
        (old_index, new_index) = (old_index + old_len, new_index + new_len);
        step
    };
    steps.into_iter().map(in_step).collect()
}

//! Diffs as the numbered lines that the terminal and the review page show.

use remit::protocol::{DiffLine, FileChange, FileDiff, Hunk, LineChange};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The path of the file whose hunks follow.
    File,
    /// The break between two hunks.
    Gap,
    Added,
    Removed,
    Same,
    /// Anything else, such as that the file is binary.
    Remark,
}

pub struct Line {
    pub kind: Kind,
    /// In the old file for a removed line, else in the new.
    pub number: Option<usize>,
    /// With its sign.
    pub text: String,
}

impl Line {
    fn unnumbered(kind: Kind, text: impl ToString) -> Self {
        Self { kind, number: None, text: text.to_string() }
    }
}

pub fn lines(diffs: &[FileDiff]) -> Vec<Line> {
    let mut lines = Vec::new();
    for diff in diffs {
        lines.push(Line::unnumbered(Kind::File, &diff.path));
        match diff.change {
            FileChange::Created if diff.hunks.is_empty() => lines.push(Line::unnumbered(Kind::Remark, "[New]")),
            FileChange::Deleted => lines.push(Line::unnumbered(Kind::Remark, "[Deleted]")),
            FileChange::Created | FileChange::Modified => {}
        }
        for (index, hunk) in diff.hunks.iter().enumerate() {
            if index > 0 {
                lines.push(Line::unnumbered(Kind::Gap, "⋮"));
            }
            push_hunk(&mut lines, hunk);
        }
        lines.extend(diff.omission.map(|omission| Line::unnumbered(Kind::Remark, omission)));
    }
    lines
}

fn push_hunk(lines: &mut Vec<Line>, hunk: &Hunk) {
    let (mut old, mut new) = (hunk.old_offset, hunk.new_offset);
    for DiffLine { change, text } in &hunk.lines {
        old = old.saturating_add(usize::from(*change != LineChange::Added));
        new = new.saturating_add(usize::from(*change != LineChange::Removed));
        let (kind, number) = match change {
            LineChange::Same => (Kind::Same, new),
            LineChange::Removed => (Kind::Removed, old),
            LineChange::Added => (Kind::Added, new),
        };
        let unended = text.lines().next().unwrap_or_default();
        lines.push(Line { kind, number: Some(number), text: format!("{}{unended}", change.sign()) });
        if !text.ends_with('\n') {
            lines.push(Line::unnumbered(Kind::Remark, "\\ No newline at end of file"));
        }
    }
}

/// Such as `+3 -1`.
pub fn size(diffs: &[FileDiff]) -> String {
    let lines = || diffs.iter().flat_map(|diff| &diff.hunks).flat_map(|hunk| &hunk.lines);
    let count = |change| lines().filter(|line| line.change == change).count();
    format!("+{} -{}", count(LineChange::Added), count(LineChange::Removed))
}

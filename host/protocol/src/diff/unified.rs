//! The unified format, in which events hold their diffs. This is its only writer and its only reader.

use std::fmt::{self, Display, Formatter};
use std::iter::Peekable;

use super::{DiffLine, FileChange, FileDiff, Hunk, LineChange, Omission};

const NO_FILE: &str = "/dev/null";
const NO_NEWLINE: &str = "\\ No newline at end of file";
const OMISSIONS: [Omission; 6] =
    [Omission::Binary, Omission::Cut, Omission::TooLarge, Omission::OnlyMode, Omission::OnlyDate, Omission::Folder];

impl FileDiff {
    /// `diffs` as one unified diff. It holds the files' own text, so pass it through
    /// [`visible`](crate::text::visible) before it reaches a terminal.
    pub fn unified(diffs: &[Self]) -> String {
        diffs.iter().map(ToString::to_string).collect()
    }

    /// Its unified diff, without the two lines that name the file.
    pub fn body(&self) -> String {
        let hunks = self.hunks.iter().map(ToString::to_string);
        hunks.chain(self.omission.map(|omission| format!("{omission}\n"))).collect()
    }
}

impl Display for FileDiff {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match self.change {
            FileChange::Created => writeln!(f, "--- {NO_FILE}\n+++ b/{path}")?,
            FileChange::Modified => writeln!(f, "--- a/{path}\n+++ b/{path}")?,
            FileChange::Deleted => writeln!(f, "--- a/{path}\n+++ {NO_FILE}")?,
        }
        f.write_str(&self.body())
    }
}

impl Display for Hunk {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let old = Span { offset: self.old_offset, count: self.old_lines().count() };
        let new = Span { offset: self.new_offset, count: self.new_lines().count() };
        writeln!(f, "@@ -{old} +{new} @@")?;
        for DiffLine { change, text } in &self.lines {
            write!(f, "{}{text}", change.sign())?;
            if !text.ends_with('\n') {
                writeln!(f, "\n{NO_NEWLINE}")?;
            }
        }
        Ok(())
    }
}

impl Omission {
    /// Stored sessions hold these, so rewording one changes their format.
    fn sentence(self) -> &'static str {
        match self {
            Self::Binary => "Binary files differ",
            Self::Cut => "[The diff is cut here; the change goes on.]",
            Self::TooLarge => "[It changed, and is too large to compare.]",
            Self::OnlyMode => "[Only its mode changed.]",
            Self::OnlyDate => "[Only its date changed.]",
            Self::Folder => "[Files in this ignored folder changed.]",
        }
    }
}

impl Display for Omission {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.sentence())
    }
}

/// One side of a hunk's header. It is written as the number of its first line or, if it is empty, of the line before.
struct Span {
    offset: usize,
    count: usize,
}

impl Span {
    fn parse(text: &str) -> Option<Self> {
        let (number, count) = text.split_once(',').unwrap_or((text, "1"));
        let count = count.parse().ok()?;
        Some(Self { offset: number.parse::<usize>().ok()?.saturating_sub(usize::from(count > 0)), count })
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.offset.saturating_add(usize::from(self.count > 0)), self.count)
    }
}

/// Lines that belong to no file's diff are passed over.
fn parse(text: &str) -> Vec<FileDiff> {
    let mut diffs: Vec<FileDiff> = Vec::new();
    // Not `lines`, which would drop the carriage returns that files hold.
    let mut lines = text.split('\n').peekable();
    while let Some(line) = lines.next() {
        if let Some(old_name) = line.strip_prefix("--- ") {
            let new_name = lines.next_if(|next| next.starts_with("+++ "));
            diffs.extend(new_name.map(|new_name| file_named(old_name, &new_name["+++ ".len()..])));
        } else if let Some(file) = diffs.last_mut() {
            if let Some(omission) = OMISSIONS.into_iter().find(|omission| omission.sentence() == line) {
                file.omission = Some(omission);
            }
            file.hunks.extend(parse_hunk(line, &mut lines));
        }
    }
    diffs
}

fn file_named(old_name: &str, new_name: &str) -> FileDiff {
    let (change, name, prefix) = match (old_name, new_name) {
        (NO_FILE, _) => (FileChange::Created, new_name, "b/"),
        (_, NO_FILE) => (FileChange::Deleted, old_name, "a/"),
        _ => (FileChange::Modified, new_name, "b/"),
    };
    FileDiff { path: name.strip_prefix(prefix).unwrap_or(name).into(), change, hunks: vec![], omission: None }
}

/// Lines are counted, because a removed `-- comment` looks like a file's header. A hunk that was cut ends early.
fn parse_hunk<'a>(header: &str, rest: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Hunk> {
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let (mut old, mut new) = (Span::parse(old)?, Span::parse(new)?);
    let mut lines = Vec::new();
    while let Some(&line) = rest.peek() {
        let change = match line.as_bytes().first() {
            Some(b' ') if old.count > 0 && new.count > 0 => LineChange::Same,
            Some(b'-') if old.count > 0 => LineChange::Removed,
            Some(b'+') if new.count > 0 => LineChange::Added,
            _ => break,
        };
        rest.next();
        old.count -= usize::from(change != LineChange::Added);
        new.count -= usize::from(change != LineChange::Removed);
        let ending = if rest.next_if_eq(&NO_NEWLINE).is_some() { "" } else { "\n" };
        lines.push(DiffLine { change, text: format!("{}{ending}", &line[1..]) });
    }
    (!lines.is_empty()).then_some(Hunk { old_offset: old.offset, new_offset: new.offset, lines })
}

/// For `#[serde(with)]`.
pub(crate) mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::FileDiff;

    pub(crate) fn serialize<S: Serializer>(diffs: &[FileDiff], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&FileDiff::unified(diffs))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<FileDiff>, D::Error> {
        Ok(super::parse(&Option::<String>::deserialize(from)?.unwrap_or_default()))
    }
}

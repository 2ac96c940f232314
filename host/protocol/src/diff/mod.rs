//! Changes to files, as front ends draw them.

mod unified;

pub(crate) use unified::as_text;

/// How one file changed. In events, a list of these is written as one unified diff.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileDiff {
    /// The file, as models see it: on one line, and relative if it is in the workspace.
    pub path: String,
    /// Whether it was there before, and whether it is now.
    pub change: FileChange,
    /// The changed lines, in order.
    pub hunks: Vec<Hunk>,
    /// Why the hunks are not the whole change, if they are not.
    pub omission: Option<Omission>,
}

/// What became of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileChange {
    /// It was not there before.
    Created,
    /// It was there, and still is.
    Modified,
    /// It is gone.
    Deleted,
}

/// Why a [`FileDiff`] lacks lines. It displays as a sentence for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Omission {
    /// The file is not text.
    Binary,
    /// The diff reached its size limit. Later files may be missing too.
    Cut,
    /// The content was too large to compare.
    TooLarge,
    /// The content is the same, and the mode is not.
    OnlyMode,
    /// The content and the mode are the same, and the date is not.
    OnlyDate,
    /// It is an ignored folder, and stands for the changes in it.
    Folder,
}

/// Changed lines that lie close together, with a few unchanged ones around them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    /// How many lines of the old file come before it.
    pub old_offset: usize,
    /// How many lines of the new file come before it.
    pub new_offset: usize,
    /// Its lines.
    pub lines: Vec<DiffLine>,
}

/// One line of a [`Hunk`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiffLine {
    /// Which of the two files hold it.
    pub change: LineChange,
    /// The file's own text, with its newline unless the file ends without one. Show it as text.
    pub text: String,
}

/// What became of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineChange {
    /// It is in both files.
    Same,
    /// It is only in the old file.
    Removed,
    /// It is only in the new file.
    Added,
}

impl FileDiff {
    /// A change to a file of which no line can be shown.
    pub fn omitted(path: impl Into<String>, why: Omission) -> Self {
        Self { path: path.into(), change: FileChange::Modified, hunks: vec![], omission: Some(why) }
    }

    /// About how many bytes it takes as text.
    pub fn size(&self) -> usize {
        2 * self.path.len() + self.hunks.iter().map(Hunk::size).sum::<usize>()
    }

    /// Drops the lines past about `limit` bytes, and says so if there were any.
    pub fn cut(&mut self, limit: usize) {
        let mut used = 2 * self.path.len();
        for hunk in &mut self.hunks {
            used += Hunk::HEADER_BYTES;
            let fits = |line: &&DiffLine| {
                used += line.size();
                used <= limit
            };
            let kept = hunk.lines.iter().take_while(fits).count();
            if kept < hunk.lines.len() {
                hunk.lines.truncate(kept);
                self.omission = Some(Omission::Cut);
            }
        }
        self.hunks.retain(|hunk| !hunk.lines.is_empty());
    }
}

impl Hunk {
    const HEADER_BYTES: usize = 24;

    /// Its lines as the old file has them.
    pub fn old_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.change != LineChange::Added).map(|line| &*line.text)
    }

    /// Its lines as the new file has them.
    pub fn new_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.change != LineChange::Removed).map(|line| &*line.text)
    }

    /// About how many bytes it takes as text.
    pub fn size(&self) -> usize {
        Self::HEADER_BYTES + self.lines.iter().map(DiffLine::size).sum::<usize>()
    }
}

impl DiffLine {
    fn size(&self) -> usize {
        self.text.len() + 1
    }
}

impl LineChange {
    /// What a unified diff puts before such a line.
    pub fn sign(self) -> char {
        match self {
            Self::Same => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

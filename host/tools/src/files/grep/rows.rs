//! How matches are shown: as `rg --heading` does, so that a path is paid for once.

const SEPARATOR: &str = "--";

/// What `offset` and `limit` count.
pub(super) enum Row {
    /// Between lines that are not adjacent, and before a file's first, if there is context.
    Gap,
    /// A line of the file: `:` marks a match and `-` context.
    Line { number: u64, mark: char, text: String },
    /// All that is said of the file, after its name.
    Summary(String),
}

/// One file's rows under its name. A single row shares the name's line.
pub(super) fn lay_out(name: &str, rows: &[&Row]) -> String {
    let is_content = |row: &&Row| !matches!(row, Row::Gap);
    let (Some(first), Some(last)) = (rows.iter().position(is_content), rows.iter().rposition(is_content)) else {
        return String::new();
    };
    match &rows[first..=last] {
        [Row::Summary(text)] => format!("{name}{text}\n"),
        [Row::Line { number, mark, text }] => format!("{name}{mark}{number}{mark}{text}\n"),
        rows => {
            let lines = rows.iter().map(|row| match row {
                Row::Line { number, mark, text } => format!("{number}{mark}{text}\n"),
                Row::Gap | Row::Summary(_) => format!("{SEPARATOR}\n"),
            });
            format!("{name}\n{}\n", lines.collect::<String>())
        }
    }
}

impl Row {
    /// About how many bytes it takes to show.
    pub(super) fn size(&self) -> usize {
        const NUMBER_BYTES: usize = 8;
        match self {
            Self::Gap => SEPARATOR.len() + 1,
            Self::Line { text, .. } | Self::Summary(text) => text.len() + NUMBER_BYTES,
        }
    }
}

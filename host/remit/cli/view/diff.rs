//! Reading a unified diff for display.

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

pub struct Line<'a> {
    pub kind: Kind,
    /// In the old file for a removed line, else in the new.
    pub number: Option<u64>,
    /// With its sign.
    pub text: &'a str,
}

/// The lines still to come on one side of a hunk.
type Side = std::ops::Range<u64>;

pub fn lines(diff: &str) -> impl Iterator<Item = Line<'_>> {
    let (mut old, mut new, mut old_path, mut has_hunk) = (0..0, 0..0, "", false);
    diff.lines().filter_map(move |text| {
        // Inside a hunk, `--- x` is a removed line and not a header.
        let (kind, number, text) = match text.as_bytes().first() {
            Some(b'+') if !new.is_empty() => (Kind::Added, new.next(), text),
            Some(b'-') if !old.is_empty() => (Kind::Removed, old.next(), text),
            Some(b' ') if !old.is_empty() => (Kind::Same, old.next().and(new.next()), text),
            _ if let Some(path) = text.strip_prefix("--- ") => {
                old_path = path.strip_prefix("a/").unwrap_or(path);
                return None;
            }
            _ if let Some(path) = text.strip_prefix("+++ ") => {
                has_hunk = false;
                (Kind::File, None, if path == "/dev/null" { old_path } else { path.strip_prefix("b/").unwrap_or(path) })
            }
            _ if let Some(sides) = hunk(text) => {
                (old, new) = sides;
                std::mem::replace(&mut has_hunk, true).then_some((Kind::Gap, None, "⋮"))?
            }
            _ => {
                // A diff that was cut may be followed by another file's.
                if !text.starts_with('\\') {
                    (old, new) = (0..0, 0..0);
                }
                (Kind::Remark, None, text)
            }
        };
        Some(Line { kind, number, text })
    })
}

fn hunk(header: &str) -> Option<(Side, Side)> {
    let side = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        let start: u64 = start.parse().ok()?;
        Some(start..start.checked_add(count.parse().ok()?)?)
    };
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    side(old).zip(side(new))
}

/// Such as `+3 -1`.
pub fn size(diff: &str) -> String {
    let count = |kind| lines(diff).filter(|line| line.kind == kind).count();
    format!("+{} -{}", count(Kind::Added), count(Kind::Removed))
}

//! From a unified diff to the old and new text of each hunk, which is the form that editors draw.

use std::iter::Peekable;
use std::path::Path;
use std::str::Split;

use agent_client_protocol::v1::schema::{Diff, ToolCallContent};

use super::cards::fenced;

const MISSING: &str = "/dev/null";

/// One entry for each hunk. What is not a hunk, such as a note that the diff was cut, follows as text.
pub(super) fn content(unified: &str, workspace: &Path) -> Vec<ToolCallContent> {
    let (mut content, mut notes) = (Vec::new(), Vec::new());
    let (mut old_name, mut new_name) = (MISSING, MISSING);
    let mut lines = unified.split('\n').peekable();
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("--- ") {
            old_name = name;
        } else if let Some(name) = line.strip_prefix("+++ ") {
            new_name = name;
        } else if let Some(lengths) = hunk_lengths(line) {
            let (old, new) = hunk(&mut lines, lengths);
            let path = new_name.strip_prefix("b/").or(old_name.strip_prefix("a/")).unwrap_or(new_name);
            let old = (old_name != MISSING).then_some(old);
            content.push(Diff::new(workspace.join(path), new).old_text(old).into());
        } else if !line.is_empty() {
            notes.push(line);
        }
    }
    if content.is_empty() {
        return vec![fenced(unified).into()];
    }
    content.extend((!notes.is_empty()).then(|| fenced(&notes.join("\n")).into()));
    content
}

/// The two lengths in `@@ -1,3 +1,4 @@`.
fn hunk_lengths(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let length = |span: &str| span.split_once(',').map_or(Some(1), |(_, length)| length.parse().ok());
    Some((length(old)?, length(new)?))
}

/// Lines are counted, because a removed `-- comment` looks like a file's header.
fn hunk(lines: &mut Peekable<Split<char>>, (mut old_left, mut new_left): (usize, usize)) -> (String, String) {
    let (mut old, mut new) = (String::new(), String::new());
    while let Some(line) = lines.next_if(|line| (old_left > 0 || new_left > 0) && line.starts_with([' ', '-', '+'])) {
        let ending = if lines.next_if(|next| next.starts_with('\\')).is_some() { "" } else { "\n" };
        for (text, left, other_sign) in [(&mut old, &mut old_left, '+'), (&mut new, &mut new_left, '-')] {
            if !line.starts_with(other_sign) {
                text.extend([&line[1..], ending]);
                *left = left.saturating_sub(1);
            }
        }
    }
    (old, new)
}

//! A diff as the old and new text of each hunk, which is the form that editors draw.

use std::path::Path;

use agent_client_protocol::v1::schema::{Diff, ToolCallContent};
use remit_protocol::text::visible;
use remit_protocol::{FileChange, FileDiff};

use super::cards::fenced;

/// One entry for each hunk. What hunks cannot say, such as that the diff was cut, follows as text.
pub(super) fn content(diff: &FileDiff, workspace: &Path) -> Vec<ToolCallContent> {
    if diff.hunks.is_empty() {
        return vec![fenced(&diff.to_string()).into()];
    }
    let hunks = diff.hunks.iter().map(|hunk| {
        let old = (diff.change != FileChange::Created).then(|| String::from_iter(hunk.old_lines()));
        Diff::new(workspace.join(&diff.path), String::from_iter(hunk.new_lines())).old_text(old).into()
    });
    hunks.chain(diff.omission.map(|omission| fenced(&omission.to_string()).into())).collect()
}

/// Like [`content`], with escapes for whatever could hide a change from the user who must approve it.
pub(super) fn content_to_approve(diff: &FileDiff, workspace: &Path) -> Vec<ToolCallContent> {
    let mut diff = FileDiff { path: visible(&diff.path).into(), ..diff.clone() };
    for line in diff.hunks.iter_mut().flat_map(|hunk| &mut hunk.lines) {
        line.text = visible(&line.text).into();
    }
    content(&diff, workspace)
}

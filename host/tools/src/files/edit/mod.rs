//! Edit: pieces of text for others, with every other byte left alone.

mod nearest;
mod splice;

use std::borrow::Cow;
use std::io;

use async_trait::async_trait;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::workspace::Target;
use serde::Deserialize;

use super::forms::FORMS;
use super::rewrite::{self, Draft, Old, Rewriter};
use super::text::{self, counted};
use super::{args, look};
use crate::{Call, Caller, Tool};
use splice::{Failure, Spliced};

const MAX_EDITS: usize = 200;

pub(super) struct Edit;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    #[serde(alias = "file_path", alias = "filePath", alias = "file", alias = "absolute_path")]
    path: String,
    #[serde(default, alias = "oldString", alias = "old_str", alias = "old_text", alias = "oldText")]
    old_string: Option<String>,
    #[serde(default, alias = "newString", alias = "new_str", alias = "new_text", alias = "newText")]
    new_string: Option<String>,
    #[serde(default, deserialize_with = "args::loose", alias = "replaceAll")]
    replace_all: Option<bool>,
    #[serde(default, deserialize_with = "args::list")]
    edits: Vec<Replacement>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replacement {
    #[serde(alias = "oldString", alias = "old_str", alias = "old_text", alias = "oldText")]
    old_string: String,
    #[serde(alias = "newString", alias = "new_str", alias = "new_text", alias = "newText")]
    new_string: String,
    #[serde(default, deserialize_with = "args::loose", alias = "replaceAll")]
    replace_all: Option<bool>,
}

/// Made in order, each on what the one before left.
struct Replacements(Vec<Replacement>);

#[async_trait]
impl Tool for Edit {
    fn name(&self) -> &str {
        "Edit"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(
            self.name(),
            "Replace text in a file. old_string must match exactly, with indentation and without line numbers, \
             and only once unless replace_all. For several changes to one file send edits instead: made in order, all \
             or none.",
            r#"{"type":"object","properties":{"path":{"type":"string"},"old_string":{"type":"string"},"new_string":{"type":"string"},"replace_all":{"type":"boolean"},"edits":{"type":"array","items":{"type":"object","properties":{"old_string":{"type":"string"},"new_string":{"type":"string"}},"required":["old_string","new_string"]}}},"required":["path"]}"#,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let Args { path, old_string, new_string, replace_all, mut edits } = call.args()?;
        let invalid = |message: &str| Err(ToolError::new(Code::InvalidArguments, message));
        let is_blank = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
        if edits.len() > MAX_EDITS {
            return Err(ToolError::new(Code::TooLarge, format!("A call may hold {MAX_EDITS} edits. Send several.")));
        } else if edits.is_empty() {
            let Some((old_string, new_string)) = old_string.zip(new_string) else {
                return invalid("Edit needs both old_string and new_string, or else a list of edits.");
            };
            edits.push(Replacement { old_string, new_string, replace_all });
        } else if is_blank(&old_string) && is_blank(&new_string) {
            edits.iter_mut().for_each(|edit| edit.replace_all = edit.replace_all.or(replace_all));
        } else {
            return invalid("Send either old_string and new_string, or edits. Nothing was changed.");
        }
        let edits = Replacements(edits);
        for (index, edit) in edits.0.iter().enumerate() {
            edit.check().map_err(|error| edits.blame(index, error))?;
        }
        rewrite::run(call, path, edits).await
    }

    fn winds_down(&self) -> bool {
        true
    }
}

impl Replacements {
    /// Says which of several failed.
    fn blame(&self, index: usize, mut error: ToolError) -> ToolError {
        if self.0.len() > 1 {
            error.message = format!("Edit {} of {} failed, so none was made: {error}", index + 1, self.0.len());
        }
        error
    }
}

impl Rewriter for Replacements {
    fn draft(&self, call: &Call, target: &Target, old: Option<&Old>) -> Result<Draft, ToolError> {
        let old = old.ok_or_else(|| look::failure(call.workspace(), target, &io::ErrorKind::NotFound.into()))?;
        let (saved, encoding) = text::decoded(&old.bytes);
        let mut content = Cow::Borrowed(&*saved);
        let (mut places, mut lines, mut is_exact) = (0, 0..=0, true);
        for (index, edit) in self.0.iter().enumerate() {
            let (spliced, is_as_written) = edit.apply(target, &content).map_err(|error| {
                if matches!(error.code, Code::NoMatch | Code::Ambiguous) {
                    *call.caller().activity().edit_failures.entry(target.to_string()).or_default() += 1;
                }
                // The edits before it are dropped too, so line numbers must be those of the file as it stands.
                let in_saved = (index > 0).then(|| edit.apply(target, &saved).err()).flatten();
                self.blame(index, in_saved.filter(|it| it.code == error.code).unwrap_or(error))
            })?;
            let last_line = spliced.first_line + edit.new_string.lines().count().saturating_sub(1);
            (content, lines) = (spliced.content.into(), spliced.first_line..=last_line);
            places += spliced.count;
            // Nobody has looked at each place that replace_all found.
            is_exact &= is_as_written && spliced.count == 1;
        }
        let summary = match (places, lines.start(), lines.end()) {
            (1, first, last) if first == last => format!("Edited {target}, line {first}."),
            (1, first, last) => format!("Edited {target}, lines {first}-{last}."),
            _ => format!("Edited {target} in {}.", counted(places, "place")),
        };
        Ok(Draft { bytes: text::encoded(content.into_owned(), encoding), summary, needs_echo: !is_exact })
    }
}

impl Replacement {
    fn check(&self) -> Result<(), ToolError> {
        let objection = match &self.old_string {
            old if old.is_empty() => "old_string is empty. Quote the text to replace, or use Write for a new file.",
            old if *old == self.new_string => "old_string and new_string are the same, so nothing would change.",
            _ => return Ok(()),
        };
        Err(ToolError::new(Code::InvalidArguments, objection))
    }

    /// Also returns whether the text matched as it was written, and not in Unicode's other form.
    fn apply(&self, target: &Target, content: &[u8]) -> Result<(Spliced, bool), ToolError> {
        let replace = |old: &str, new: &str| splice::replace(content, old, new, self.replace_all == Some(true));
        let (mut spliced, mut is_as_written) = (replace(&self.old_string, &self.new_string), true);
        for form in FORMS {
            if matches!(spliced, Err(Failure::NoMatch)) && !self.old_string.is_ascii() {
                (spliced, is_as_written) = (replace(&form(&self.old_string), &form(&self.new_string)), false);
            }
        }
        let spliced = spliced.map_err(|failure| match failure {
            Failure::NoMatch => {
                let advice = nearest::advice(content, &self.old_string);
                ToolError::new(Code::NoMatch, format!("old_string is not in {target}. {advice}"))
            }
            Failure::Ambiguous { count, lines } => {
                let more = if count > lines.len() { ", …" } else { "" };
                let lines = lines.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
                let advice = "Include more of the text around it, or set replace_all.";
                let message = format!("old_string is in {target} {count} times (lines {lines}{more}). {advice}");
                ToolError::new(Code::Ambiguous, message)
            }
            Failure::TooLarge => rewrite::too_large(target),
        })?;
        if !self.new_string.is_ascii() && is_legacy(content) {
            let message = format!(
                "{target} is not UTF-8, so new_string, which is not ASCII, would mix two encodings. \
                 Keep to ASCII, or convert the file with iconv."
            );
            return Err(ToolError::new(Code::InvalidArguments, message));
        }
        Ok((spliced, is_as_written))
    }
}

/// Whether `content` has bytes beyond ASCII, and none of them is UTF-8.
fn is_legacy(content: &[u8]) -> bool {
    !content.is_ascii() && content.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
}

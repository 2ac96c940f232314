//! Edit: one piece of text for another, with every other byte left alone.

mod nearest;
mod splice;

use std::io;

use async_trait::async_trait;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::workspace::Target;
use serde::Deserialize;

use super::rewrite::{self, Draft, Old, Rewriter};
use super::text::{self, counted};
use super::{args, look};
use crate::{Call, Caller, Tool};
use splice::Failure;

pub(super) struct Edit;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    #[serde(alias = "file_path", alias = "filePath", alias = "file", alias = "absolute_path")]
    path: String,
    #[serde(alias = "oldString", alias = "old_str", alias = "old_text", alias = "oldText")]
    old_string: String,
    #[serde(alias = "newString", alias = "new_str", alias = "new_text", alias = "newText")]
    new_string: String,
    #[serde(default, deserialize_with = "args::loose", alias = "replaceAll")]
    replace_all: Option<bool>,
}

#[async_trait]
impl Tool for Edit {
    fn name(&self) -> &str {
        "Edit"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(
            self.name(),
            "Replace text in a file. old_string must match exactly, with indentation and without line numbers, \
             and only once unless replace_all.",
            r#"{"type":"object","properties":{"path":{"type":"string"},"old_string":{"type":"string"},"new_string":{"type":"string"},"replace_all":{"type":"boolean"}},"required":["path","old_string","new_string"]}"#,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let args: Args = call.args()?;
        let objection = match &args.old_string {
            old if old.is_empty() => "old_string is empty. Quote the text to replace, or use Write for a new file.",
            old if *old == args.new_string => "old_string and new_string are the same, so nothing would change.",
            _ => return rewrite::run(call, args.path.clone(), args).await,
        };
        Err(ToolError::new(Code::InvalidArguments, objection))
    }

    fn winds_down(&self) -> bool {
        true
    }
}

impl Rewriter for Args {
    fn draft(&self, call: &Call, target: &Target, old: Option<&Old>) -> Result<Draft, ToolError> {
        let old = old.ok_or_else(|| look::failure(call.workspace(), target, &io::ErrorKind::NotFound.into()))?;
        let (content, encoding) = text::decoded(&old.bytes);
        let miss = |code, message: String| {
            *call.caller().activity().edit_failures.entry(target.to_string()).or_default() += 1;
            ToolError::new(code, message)
        };
        let spliced = splice::replace(&content, &self.old_string, &self.new_string, self.replace_all == Some(true));
        let (edited, count) = spliced.map_err(|failure| match failure {
            Failure::NoMatch => {
                let advice = nearest::advice(&content, &self.old_string);
                miss(Code::NoMatch, format!("old_string is not in {target}. {advice}"))
            }
            Failure::Ambiguous { count, lines } => {
                let more = if count > lines.len() { ", …" } else { "" };
                let lines = lines.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
                let advice = "Include more of the text around it, or set replace_all.";
                miss(
                    Code::Ambiguous,
                    format!("old_string is in {target} {count} times (lines {lines}{more}). {advice}"),
                )
            }
            Failure::TooLarge => rewrite::too_large(target),
        })?;
        if !self.new_string.is_ascii() && is_legacy(&content) {
            let message = format!(
                "{target} is not UTF-8, so new_string, which is not ASCII, would mix two encodings. \
                 Keep to ASCII, or convert the file with iconv."
            );
            return Err(ToolError::new(Code::InvalidArguments, message));
        }
        let places = if count > 1 { format!(" in {}", counted(count, "place")) } else { String::new() };
        Ok(Draft { bytes: text::encoded(edited, encoding), summary: format!("Edited {target}{places}.") })
    }
}

/// Whether `content` has bytes beyond ASCII, and none of them is UTF-8.
fn is_legacy(content: &[u8]) -> bool {
    !content.is_ascii() && content.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
}

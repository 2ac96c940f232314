//! Write: a whole file.

use async_trait::async_trait;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::workspace::Target;
use serde::Deserialize;

use super::read::MAX_LOADED_BYTES;
use super::read_files::Knowledge;
use super::rewrite::{self, Draft, Old, Rewriter};
use super::text::{self, BOM, counted};
use crate::journal::MAX_FILE_BYTES;
use crate::{Call, Caller, Tool};

pub(super) struct Write;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    #[serde(alias = "file_path", alias = "filePath", alias = "file", alias = "absolute_path")]
    path: String,
    #[serde(alias = "contents", alias = "file_text", alias = "text")]
    content: String,
}

#[async_trait]
impl Tool for Write {
    fn name(&self) -> &str {
        "Write"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(
            self.name(),
            "Create a file and its folders, or replace one that you have Read in full. Prefer Edit for changes.",
            r#"{"type":"object","properties":{"path":{"type":"string"},"content":{"type":"string"}},"required":["path","content"]}"#,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let args: Args = call.args()?;
        if args.path.ends_with('/') {
            let message = "The path ends in `/`. Name a file; its folders are made for it.";
            return Err(ToolError::new(Code::InvalidArguments, message));
        }
        rewrite::run(call, args.path.clone(), args).await
    }

    fn winds_down(&self) -> bool {
        true
    }
}

impl Rewriter for Args {
    fn draft(&self, call: &Call, target: &Target, old: Option<&Old>) -> Result<Draft, ToolError> {
        let bytes = self.content.clone().into_bytes();
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(rewrite::too_large(target));
        }
        let lines = counted(text::count_lines(&bytes), "line");
        let Some(old) = old else {
            return Ok(Draft { bytes, summary: format!("Created {target} ({lines})."), needs_echo: false });
        };
        let objection = match call.caller().state().read_files.of(target, old.hash) {
            _ if old.bytes.is_empty() || old.bytes == bytes => None,
            Knowledge::Nothing
                if text::is_binary(&text::decoded(&old.bytes).0) || old.bytes.len() as u64 > MAX_LOADED_BYTES =>
            {
                Some("is binary or very large, so you cannot have read it. Use Edit, or delete it first".into())
            }
            Knowledge::Nothing => Some("exists, and you have not read it. Read it first, or use Edit".into()),
            Knowledge::Stale => Some("has changed since you read it. Read it again".into()),
            Knowledge::UpTo(line) => {
                Some(format!("has more than you have read. Read from offset={line}; if that line is cut, use Edit"))
            }
            Knowledge::All if self.content.contains('\u{fffd}') && str::from_utf8(&old.bytes).is_err() => {
                Some("is not UTF-8, and \u{fffd} would replace its other bytes for good. Use Edit around them".into())
            }
            Knowledge::All => None,
        };
        if let Some(objection) = objection {
            return Err(ToolError::new(Code::Conflict, format!("Not written: {target} {objection}.")));
        }
        Ok(Draft {
            summary: format!("Replaced {target} ({lines}).{}", lost_form(&old.bytes, &bytes)),
            bytes,
            needs_echo: true,
        })
    }
}

/// Read hides these, so the model may not know that it dropped them.
fn lost_form(old: &[u8], new: &[u8]) -> String {
    let losses = [
        (text::utf16_of(old).is_some(), " It was UTF-16 and is now UTF-8."),
        (old.starts_with(BOM) && !new.starts_with(BOM), " Its byte order mark is gone."),
        (text::has_crlf(old) && !text::has_crlf(new), " Its line endings were CRLF and are now LF."),
    ];
    losses.into_iter().filter(|(is_lost, _)| *is_lost).map(|(_, word)| word).collect()
}

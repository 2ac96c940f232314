//! Read: a window of a file's lines, an image, or a folder's entries.

mod image;
mod large;
mod notebook;
mod outline;
mod window;

use std::io::{self, Read as _};

use async_trait::async_trait;
use remit_protocol::{ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::workspace::walk::{Entry, Kind};
use serde::Deserialize;

use super::{args, look, text};
use crate::door::{Ignored, Sight};
use crate::journal::MAX_FILE_BYTES;
use crate::{Call, Caller, Tool};
pub use image::image;
pub(crate) use large::LineCounts;
use window::{Span, Window};

/// A larger file is not loaded: only the window is read.
pub(super) const MAX_LOADED_BYTES: u64 = 8 << 20;

pub(super) struct Read;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    #[serde(alias = "file_path", alias = "filePath", alias = "file", alias = "absolute_path")]
    path: String,
    #[serde(default, deserialize_with = "args::loose", alias = "start_line")]
    offset: Option<i64>,
    #[serde(default, deserialize_with = "args::loose")]
    limit: Option<usize>,
    #[serde(default, deserialize_with = "args::loose")]
    end_line: Option<i64>,
}

#[async_trait]
impl Tool for Read {
    fn name(&self) -> &str {
        "Read"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(
            self.name(),
            "Read a file as numbered lines, view an image, or list a folder. Over 32 KB you get the start and an \
             outline, unless you set limit (lines). offset: first line, from 1; negative counts from the end.",
            r#"{"type":"object","properties":{"path":{"type":"string"},"offset":{"type":"integer"},"limit":{"type":"integer"}},"required":["path"]}"#,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let Args { path, offset, limit, end_line } = call.args()?;
        let up_to = |last: i64| usize::try_from(last.checked_sub(offset.unwrap_or(1).max(1))?).ok()?.checked_add(1);
        let span = Span::new(offset, limit.or_else(|| up_to(end_line?)));
        call.looking(path, move |call, sight| {
            let read = match file(call, sight, span) {
                Err(error) if error.kind() == io::ErrorKind::IsADirectory => folder(sight, span).map(Ok),
                read => read,
            };
            read.map_err(|error| look::failure(call.workspace(), sight.target(), &error))?
        })
        .await
    }
}

/// The whole of a file of at most `limit` bytes, under Read's rules.
pub async fn read_bytes(call: &Call, path: String, limit: u64) -> Result<Vec<u8>, ToolError> {
    call.looking(path, move |call, sight| {
        let bytes = sight.read(limit).map_err(|error| look::failure(call.workspace(), sight.target(), &error))?;
        call.caller().state().read_files.note_all(sight.target(), blake3::hash(&bytes));
        call.caller().activity().inspected.insert(sight.to_string());
        Ok(bytes)
    })
    .await
}

fn file(call: &Call, sight: &Sight, span: Span) -> io::Result<Result<ToolOutcome, ToolError>> {
    let (file, metadata) = sight.open_file()?;
    let (file, size) = (file.into_std(), metadata.len());
    let wanted = if size > MAX_LOADED_BYTES { 8 << 10 } else { MAX_LOADED_BYTES };
    let mut bytes = Vec::with_capacity(size.min(wanted) as usize + 1);
    (&file).take(wanted).read_to_end(&mut bytes)?;
    let is_utf16 = text::utf16_of(&bytes).is_some();
    let is_notebook = notebook::has_name_of_one(sight.target().absolute()) && size <= MAX_FILE_BYTES;
    if size > MAX_LOADED_BYTES && (is_utf16 || is_notebook || image(&bytes).is_some()) {
        bytes = sight.read(MAX_FILE_BYTES)?;
    }
    let (seen, decoded) = (&call.caller().state().read_files, text::decoded(&bytes).0);
    let outcome = if let Some(image) = image(&bytes) {
        let mut outcome = ToolOutcome::ok(format!("{sight}: an image of {size} bytes"));
        match image {
            Ok(image) => outcome.content.push(image),
            Err(error) => return Ok(Err(error)),
        }
        seen.note_all(sight.target(), blake3::hash(&bytes));
        outcome
    } else if text::is_binary(&decoded) {
        ToolOutcome::ok(format!("{sight} is a binary file of {size} bytes, and is not shown. Inspect it with Bash."))
    } else if size > MAX_LOADED_BYTES && !is_utf16 && !is_notebook {
        large::window(call, &file, span)?.into_outcome("")
    } else {
        let cells = is_notebook.then(|| notebook::cells(&decoded)).flatten();
        let (heading, text) = cells.as_ref().map_or(("", &*decoded), |cells| (notebook::HEADING, cells.as_bytes()));
        let window = Window::of(text, span)?.with_outline(sight.target().absolute(), text);
        seen.note(sight.target(), blake3::hash(&bytes), window.whole_lines(), window.total.unwrap_or_default());
        window.into_outcome(heading)
    };
    call.caller().activity().inspected.insert(sight.to_string());
    Ok(Ok(outcome))
}

fn folder(sight: &Sight, span: Span) -> io::Result<ToolOutcome> {
    let mark = |entry: &Entry| {
        Some(match entry.kind() {
            Kind::Folder => "/".into(),
            Kind::Link => format!(" -> {}", text::shown(&entry.read_link().ok()?)),
            Kind::File | Kind::Other => String::new(),
        })
    };
    let entries = sight.collect(Ignored::Shown, |_| false, mark)?;
    let lines =
        entries.iter().map(|(path, mark)| format!("{}{mark}\n", text::shown(look::below(sight.target(), path))));
    let window = Window::of(lines.collect::<String>().as_bytes(), span)?;
    Ok(window.into_outcome(&format!("{sight} is a folder:\n")))
}

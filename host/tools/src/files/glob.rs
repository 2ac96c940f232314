//! Glob: files by name.

use std::path::Path;
use std::{fmt, io};

use async_trait::async_trait;
use ignore::overrides::{Override, OverrideBuilder};
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::workspace::walk::{Entry, Kind};
use serde::Deserialize;

use super::{forms, look};
use crate::door::{Ignored, Sight};
use crate::{Call, Caller, Tool};

const MAX_PATHS: usize = 1000;
const MAX_BYTES: usize = 64_000;
const MAX_PATTERN_BYTES: usize = 4096;

pub(super) struct Glob;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    #[serde(alias = "glob", alias = "glob_pattern")]
    pattern: String,
    #[serde(default, alias = "directory", alias = "dir_path", alias = "target_directory")]
    path: Option<String>,
}

#[async_trait]
impl Tool for Glob {
    fn name(&self) -> &str {
        "Glob"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(
            self.name(),
            "List files by glob, such as src/**/*.{ts,js}. A pattern without / matches at any depth. \
             Skips ignored files.",
            r#"{"type":"object","properties":{"pattern":{"type":"string"},"path":{"type":"string"}},"required":["pattern"]}"#,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let Args { pattern, path } = call.args()?;
        let matches = glob(call, &pattern, &path.unwrap_or_default()).await?;
        Ok(look::outcome(matches.to_string(), matches.paths.len()))
    }
}

/// The files that a glob found. It displays as what the model is told.
#[derive(Debug, Default)]
pub struct Matches {
    /// The first of them in order, as models see them.
    pub paths: Vec<String>,
    /// How many there are in all.
    pub total: usize,
    /// The folder that the pattern spells out, if it does not exist.
    missing_folder: Option<String>,
}

impl Matches {
    /// What to do about it, if there were too many to list.
    pub fn cut_note(&self) -> Option<String> {
        let (listed, total) = (self.paths.len(), self.total);
        (listed < total).then(|| format!("[Cut: the first {listed} of {total} files. Narrow the pattern or the path.]"))
    }
}

impl fmt::Display for Matches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(folder) = &self.missing_folder {
            return write!(f, "No files match: {folder} does not exist.");
        }
        if self.total == 0 {
            return f.write_str("No files match. Ignored files are searched only if the path names their folder.");
        }
        f.write_str(&self.paths.join("\n"))?;
        self.cut_note().map_or(Ok(()), |note| write!(f, "\n{note}"))
    }
}

/// The files below the folder `path` that match `pattern`, under Glob's rules.
pub async fn glob(call: &Call, pattern: &str, path: &str) -> Result<Matches, ToolError> {
    let (folders, rest) = split(pattern);
    let start = Path::new(path).join(folders).to_string_lossy().into_owned();
    let is_part_of_pattern = !folders.is_empty();
    call.looking(start, move |call, start| match list(call, start, &rest, &matcher([&rest])?) {
        Err(error) if is_part_of_pattern && error.kind() == io::ErrorKind::NotFound => {
            Ok(Matches { missing_folder: Some(start.to_string()), ..Matches::default() })
        }
        listed => listed.map_err(|error| look::failure(call.workspace(), start.target(), &error)),
    })
    .await
}

/// The folders that `pattern` spells out, where the walk can start, and the pattern for what lies in them.
fn split(pattern: &str) -> (&str, String) {
    let literal = pattern.find(['*', '?', '[', '{', '\\', '!']).unwrap_or(pattern.len());
    let all_inside = if pattern.ends_with('/') { "**" } else { "" };
    match pattern[..literal].rfind('/') {
        Some(slash) => (&pattern[..=slash], format!("{}{all_inside}", &pattern[slash..])),
        None => ("", format!("{pattern}{all_inside}")),
    }
}

/// Whether `path` gets past what [`matcher`] made.
pub(super) fn passes(globs: &Override, path: &Path, is_folder: bool) -> bool {
    !globs.matched(forms::composed_path(path), is_folder).is_ignore()
}

/// Globs as in `rg -g`, for relative paths.
pub(super) fn matcher(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Override, ToolError> {
    let invalid = |error: ignore::Error| ToolError::new(Code::InvalidArguments, format!("Bad glob: {error}"));
    let (mut builder, mut bytes) = (OverrideBuilder::new("."), 0);
    for glob in globs {
        let glob = glob.as_ref();
        bytes += glob.len();
        if bytes > MAX_PATTERN_BYTES {
            return Err(ToolError::new(
                Code::TooLarge,
                format!("Globs may be at most {MAX_PATTERN_BYTES} bytes long."),
            ));
        }
        // The syntax is that of ignore files, where this would begin a comment.
        let escape = if glob.starts_with('#') { "\\" } else { "" };
        let glob = format!("{escape}{}", forms::composed(glob.strip_prefix("./").unwrap_or(glob)));
        let as_pattern = builder.add(&glob).map(drop);
        // Web frameworks name folders like `[id]`, and templates like `{{name}}`, so such a glob is also read as a name.
        let may_be_name = (glob.contains(']') || glob.contains('}')) && !glob.contains('\\');
        if !may_be_name {
            as_pattern.map_err(invalid)?;
            continue;
        }
        let plain_brackets = glob.replace('[', "\\[").replace(']', "\\]");
        let with_plain_brackets = builder.add(&plain_brackets).map(drop);
        let as_name = builder.add(&plain_brackets.replace('{', "\\{").replace('}', "\\}")).map(drop);
        as_pattern.or(with_plain_brackets).or(as_name).map_err(invalid)?;
    }
    builder.build().map_err(invalid)
}

fn list(call: &Call, start: &Sight, pattern: &str, matcher: &Override) -> io::Result<Matches> {
    let is_bounded = pattern.starts_with('/') && !pattern.contains("**");
    let depth = if is_bounded { pattern.matches('/').count() } else { usize::MAX };
    let enters = |folder: &Path| {
        let folder = look::below(start.target(), folder);
        folder.iter().count() < depth && passes(matcher, folder, true) && !call.caller().is_cancelled()
    };
    let matches = |entry: &Entry| {
        (entry.kind() == Kind::File && passes(matcher, look::below(start.target(), entry.path()), false)).then_some(())
    };
    let found = start.collect(Ignored::Skipped, enters, matches)?;
    let shown = found.iter().take(MAX_PATHS).map(|(path, ())| look::shown(start.target(), path));
    Ok(Matches { paths: look::fitting(shown, MAX_BYTES), total: found.len(), missing_folder: None })
}

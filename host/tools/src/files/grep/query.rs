//! From Grep's arguments to ready matchers.

use std::path::Path;

use grep_matcher::LineTerminator;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use ignore::overrides::Override;
use ignore::types::{Types, TypesBuilder};
use remit_protocol::{Code, ToolError};
use remit_sandbox::workspace::Target;
use serde::Deserialize;

use super::needs::Needs;
use crate::files::args::{keyword, loose, strings};
use crate::files::{forms, glob, look};

const DEFAULT_ROWS: usize = 300;
/// How far into a result `offset` and `limit` can reach.
pub(super) const MAX_ROWS: usize = 10_000;
const MAX_CONTEXT: usize = 100;
const MAX_PATTERN_BYTES: usize = 16 << 10;
/// The most memory for a compiled pattern, and for each thread's cache of its states.
const MAX_REGEX_BYTES: usize = 32 << 20;
/// The longest line, and for `multiline` the largest file.
const MAX_BUFFER_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Args {
    #[serde(alias = "query", alias = "regex")]
    pattern: String,
    #[serde(default, alias = "file_path", alias = "directory", alias = "dir_path")]
    pub(super) path: Option<String>,
    #[serde(default, deserialize_with = "strings", alias = "include")]
    glob: Vec<String>,
    #[serde(default, deserialize_with = "strings", rename = "type")]
    types: Vec<String>,
    #[serde(default, deserialize_with = "loose", alias = "-i", alias = "ignoreCase", alias = "case_insensitive")]
    ignore_case: Option<bool>,
    #[serde(default, deserialize_with = "loose")]
    case_sensitive: Option<bool>,
    #[serde(default, deserialize_with = "loose", alias = "-F", alias = "fixed_strings")]
    literal: Option<bool>,
    #[serde(default, deserialize_with = "loose")]
    multiline: Option<bool>,
    #[serde(default, deserialize_with = "loose", alias = "-C")]
    context: Option<usize>,
    #[serde(default, deserialize_with = "loose", alias = "-B")]
    before: Option<usize>,
    #[serde(default, deserialize_with = "loose", alias = "-A")]
    after: Option<usize>,
    #[serde(default, deserialize_with = "keyword", alias = "output_mode", alias = "mode")]
    output: Option<Output>,
    #[serde(default, deserialize_with = "loose", alias = "head_limit")]
    limit: Option<usize>,
    #[serde(default, deserialize_with = "loose")]
    offset: Option<usize>,
    /// Lines are always numbered.
    #[serde(default, rename = "-n")]
    _numbered: serde::de::IgnoredAny,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Output {
    #[default]
    Content,
    #[serde(alias = "files_with_matches")]
    Files,
    Count,
}

pub(super) struct Query {
    pub(super) matcher: RegexMatcher,
    pub(super) needs: Needs,
    pub(super) output: Output,
    /// Which rows of the whole result are wanted.
    pub(super) rows: std::ops::Range<usize>,
    pub(super) has_context: bool,
    pub(super) has_filter: bool,
    searcher: SearcherBuilder,
    included: Override,
    excluded: Override,
    types: Types,
}

impl Query {
    pub(super) fn new(args: &Args) -> Result<Self, ToolError> {
        let output = args.output.unwrap_or_default();
        let lines = |side: Option<usize>| side.or(args.context).filter(|_| output == Output::Content).unwrap_or(0);
        let (before, after, offset) = (lines(args.before), lines(args.after), args.offset.unwrap_or(0));
        let limits = [
            ("pattern length", args.pattern.len(), MAX_PATTERN_BYTES),
            ("context", before.max(after), MAX_CONTEXT),
            ("offset", offset, MAX_ROWS - 1),
        ];
        if let Some((what, _, limit)) = limits.into_iter().find(|(_, value, limit)| value > limit) {
            return Err(ToolError::new(Code::TooLarge, format!("The {what} may be at most {limit}.")));
        }
        let pattern =
            if args.literal == Some(true) { regex_syntax::escape(&args.pattern) } else { args.pattern.clone() };
        let pattern = forms::either_form(&pattern);
        let ignores_case = args.ignore_case.unwrap_or(args.case_sensitive == Some(false));
        let spans_lines = args.multiline == Some(true);

        let mut matcher = RegexMatcherBuilder::new();
        matcher.case_insensitive(ignores_case).multi_line(true).crlf(true);
        matcher.size_limit(MAX_REGEX_BYTES).dfa_size_limit(MAX_REGEX_BYTES);
        if spans_lines {
            matcher.line_terminator(None).dot_matches_new_line(true);
        }
        let mut searcher = SearcherBuilder::new();
        searcher.line_terminator(LineTerminator::crlf()).multi_line(spans_lines).heap_limit(Some(MAX_BUFFER_BYTES));
        searcher.before_context(before).after_context(after).binary_detection(BinaryDetection::quit(0));
        let limit = args.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_ROWS);
        Ok(Self {
            needs: Needs::of(&pattern, ignores_case).map_err(|error| bad_pattern(&error))?,
            matcher: matcher.build(&pattern).map_err(|error| bad_pattern(&error))?,
            output,
            rows: offset..offset.saturating_add(limit).min(MAX_ROWS),
            has_context: before + after > 0,
            has_filter: !args.glob.is_empty() || !args.types.is_empty(),
            searcher,
            included: glob::matcher(args.glob.iter().filter(|glob| !glob.starts_with('!')))?,
            excluded: glob::matcher(args.glob.iter().filter(|glob| glob.starts_with('!')))?,
            types: types(&args.types)?,
        })
    }

    pub(super) fn searcher(&self) -> Searcher {
        self.searcher.build()
    }

    /// Whether the filters let through a path that a walk from `start` found. A glob may be written from the
    /// workspace's top, as for ripgrep, or from `start`.
    pub(super) fn admits(&self, start: &Target, path: &Path, is_folder: bool) -> bool {
        let passes = |globs: &Override, path| glob::passes(globs, path, is_folder);
        let spellings = || [path, look::below(start, path)].into_iter();
        (self.included.is_empty() || spellings().any(|path| passes(&self.included, path)))
            && (self.excluded.is_empty() || spellings().all(|path| passes(&self.excluded, path)))
            && !self.types.matched(path, is_folder).is_ignore()
    }
}

fn bad_pattern(error: &dyn std::error::Error) -> ToolError {
    let error = error.to_string();
    let advice = if error.contains("is not allowed in a regex") {
        "Set multiline to match line endings."
    } else if error.ends_with("not supported") {
        "Write the pattern without that."
    } else {
        "Escape characters that are meant literally, such as \\( and \\{."
    };
    ToolError::new(Code::InvalidArguments, format!("Bad pattern: {error}\n{advice}"))
}

/// File types by ripgrep's names.
fn types(names: &[String]) -> Result<Types, ToolError> {
    if names.is_empty() {
        return Ok(Types::empty());
    }
    let mut builder = TypesBuilder::new();
    names.iter().fold(builder.add_defaults(), |builder, name| builder.select(name));
    builder.build().map_err(|error| ToolError::new(Code::InvalidArguments, format!("{error}. Use glob instead.")))
}

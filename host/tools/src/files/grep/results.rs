//! Gathering matches in path order, in bounded memory, whatever order they are found in.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};
use parking_lot::Mutex;
use remit_protocol::ToolOutcome;
use remit_sandbox::workspace::Target;

use super::query::{MAX_ROWS, Output, Query};
use super::rows::{Row, lay_out};
use crate::files::look;
use crate::files::text::{self, counted, excerpt};

const MAX_LINE_BYTES: usize = 500;
const MAX_BYTES: usize = 64_000;

pub(super) struct Results<'a> {
    query: &'a Query,
    start: &'a Target,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    /// The rows of the first files, up to one row past those that are wanted.
    first: BTreeMap<OsString, Vec<Row>>,
    rows: usize,
    files: usize,
    lines: usize,
    failures: Vec<(PathBuf, io::Error)>,
}

impl<'a> Results<'a> {
    pub(super) fn new(query: &'a Query, start: &'a Target) -> Self {
        Self { query, start, gathered: Mutex::default() }
    }

    pub(super) fn note_failures(&self, failures: Vec<(PathBuf, io::Error)>) {
        self.gathered.lock().failures = failures;
    }

    /// Whether any of a file's rows could still be shown.
    fn has_room_for(&self, path: &Path) -> bool {
        let gathered = self.gathered.lock();
        let comes_earlier = || gathered.first.last_key_value().is_some_and(|(last, _)| path.as_os_str() < last);
        gathered.rows <= self.query.rows.end + 1 || comes_earlier()
    }

    fn add(&self, path: &Path, lines: usize, rows: Vec<Row>) {
        let Gathered { first, rows: held, files, lines: all_lines, .. } = &mut *self.gathered.lock();
        (*files, *all_lines, *held) = (*files + 1, *all_lines + lines, *held + rows.len());
        first.insert(path.into(), rows);
        while let Some(last) = first.last_entry().filter(|last| *held - last.get().len() > self.query.rows.end + 1) {
            *held -= last.remove().len();
        }
    }

    /// The first of `rows` that fit, and how many those are.
    fn page(&self, rows: &[(&Path, &Row)]) -> (String, usize) {
        let (mut page, mut count) = (String::new(), 0);
        for of_one_file in rows.chunk_by(|(one, _), (other, _)| one == other) {
            let name = look::shown(self.start, of_one_file[0].0);
            let mut used = page.len() + name.len();
            let fits = |row: &&Row| {
                used += row.size();
                used <= MAX_BYTES
            };
            let fitting: Vec<_> = of_one_file.iter().map(|(_, row)| *row).take_while(fits).collect();
            page += &lay_out(&name, &fitting);
            count += fitting.len();
            if fitting.len() < of_one_file.len() {
                break;
            }
        }
        (page.trim_end_matches('\n').into(), count)
    }

    pub(super) fn into_outcome(self) -> ToolOutcome {
        let Gathered { first, files, lines, failures, .. } = std::mem::take(&mut *self.gathered.lock());
        let wanted = &self.query.rows;
        let rows = first.iter().flat_map(|(path, rows)| rows.iter().map(move |row| (Path::new(path), row)));
        let rows: Vec<_> = rows.skip(usize::from(self.query.has_context)).collect();
        let available = rows.len();
        let (page, found) = self.page(&rows[wanted.start.min(available)..wanted.end.min(available)]);
        let mut shown = Vec::from_iter((!page.is_empty()).then_some(page));
        let total = match self.query.output {
            Output::Files => format!("{} in all", counted(files, "file")),
            _ => format!("{} in {}", counted(lines, "matching line"), counted(files, "file")),
        };
        let next = wanted.start + found;
        if files == 0 {
            shown.push("No matches.".into());
        } else if next < available {
            let more = if next < MAX_ROWS { format!(", or continue with offset={next}") } else { String::new() };
            shown.push(format!("[Cut: there are {total}. Narrow the search{more}.]"));
        } else if shown.is_empty() {
            shown.push(format!("[Nothing at this offset: there are {total}.]"));
        }
        if let Some((path, error)) = failures.first() {
            let (count, path) = (counted(failures.len(), "file"), look::shown(self.start, path));
            shown.push(format!("[{count} could not be searched, such as {path}: {error}]"));
        }
        look::outcome(shown.join("\n"), found)
    }
}

/// One file's matches.
pub(super) struct Hits<'a> {
    results: &'a Results<'a>,
    path: &'a Path,
    matcher: &'a RegexMatcher,
    /// Whether any of its rows could be shown; found out at the first.
    has_room: Option<bool>,
    rows: Vec<Row>,
    lines: usize,
    is_binary: bool,
}

impl<'a> Hits<'a> {
    pub(super) fn new(results: &'a Results<'a>, path: &'a Path, matcher: &'a RegexMatcher) -> Self {
        Self { results, path, matcher, has_room: None, rows: vec![], lines: 0, is_binary: false }
    }

    /// Adds the row that `row` makes, if it could be shown.
    fn push(&mut self, row: impl FnOnce() -> Row) {
        let query = self.results.query;
        let has_room = *self.has_room.get_or_insert_with(|| self.results.has_room_for(self.path));
        if has_room && self.rows.len() <= query.rows.end + 1 {
            if query.has_context && self.rows.is_empty() {
                self.rows.push(Row::Gap);
            }
            self.rows.push(row());
        }
    }

    pub(super) fn submit(mut self, searcher: &Searcher) {
        let lines = self.lines;
        if lines == 0 || (self.is_binary && searcher.binary_detection().quit_byte().is_some()) {
            return;
        }
        match self.results.query.output {
            Output::Files => self.push(|| Row::Summary(String::new())),
            Output::Count => self.push(|| Row::Summary(format!(":{lines}"))),
            Output::Content if self.is_binary => {
                self.rows.clear();
                self.push(|| Row::Summary(": binary file matches".into()));
            }
            Output::Content => {}
        }
        self.results.add(self.path, lines, self.rows);
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let (output, matcher) = (self.results.query.output, self.matcher);
        for (number, line) in (found.line_number().unwrap_or(0)..).zip(found.lines().map(text::without_ending)) {
            self.lines += 1;
            if output == Output::Content {
                self.push(|| {
                    let focus = (line.len() > MAX_LINE_BYTES).then(|| matcher.find(line).ok()?).flatten();
                    let text = excerpt(line, focus.map_or(0, |at| at.start()), MAX_LINE_BYTES).into();
                    Row::Line { number, mark: ':', text }
                });
            }
        }
        Ok(output != Output::Files)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        let (number, line) = (context.line_number().unwrap_or(0), text::without_ending(context.bytes()));
        self.push(|| Row::Line { number, mark: '-', text: excerpt(line, 0, MAX_LINE_BYTES).into() });
        Ok(true)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.push(|| Row::Gap);
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(true)
    }
}

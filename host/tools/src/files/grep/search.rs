//! Running a query over a file or a tree.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher};
use parking_lot::Mutex;
use remit_protocol::ToolOutcome;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Entry, Kind, Part};
use tokio_util::sync::CancellationToken;

use super::index::Index;
use super::query::Query;
use super::results::{Hits, Results};
use crate::Call;
use crate::door::{Ignored, Sight};
use crate::files::look::{self, Stoppable};

/// A file smaller than this is read whole. The searcher looks this far for the NUL that marks a binary.
const HEAD_BYTES: usize = 64 << 10;

pub(super) fn run(call: &Call, start: &Sight, query: &Query, index: &Index) -> io::Result<ToolOutcome> {
    let results = Results::new(query, start.target());
    let search = Search { query, results: &results, cancel: call.caller().cancellation() };
    match start.open_file() {
        Ok((file, _)) => {
            let mut worker = Worker::new(query);
            // As in ripgrep, a file that is named is searched even if it is binary.
            worker.searcher.set_binary_detection(BinaryDetection::convert(0));
            search.file(&mut worker, start.target().relative(), file.into_std(), None)?;
        }
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => {
            if !search.tree(call.workspace(), start, index)? && query.has_filter {
                let text = "No matches: no file passes the filter. A glob looks like *.rs or src/**/*.{ts,js}.";
                return Ok(look::outcome(text.into(), 0));
            }
        }
        Err(error) => return Err(error),
    }
    Ok(results.into_outcome())
}

struct Search<'a> {
    query: &'a Query,
    results: &'a Results<'a>,
    cancel: &'a CancellationToken,
}

/// What one thread reuses from file to file.
struct Worker {
    searcher: Searcher,
    /// A clone, since threads that share one contend for its working space.
    matcher: RegexMatcher,
    buffer: Vec<u8>,
    slots: Vec<u8>,
}

impl Worker {
    fn new(query: &Query) -> Self {
        Self { searcher: query.searcher(), matcher: query.matcher.clone(), buffer: vec![], slots: vec![] }
    }
}

impl Search<'_> {
    /// Returns whether there was any file to search.
    fn tree(&self, workspace: &Workspace, start: &Sight, index: &Index) -> io::Result<bool> {
        let workers: Vec<Mutex<Option<Worker>>> = (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect();
        let (uses_index, admitted) = (index.serves(&self.query.needs), AtomicUsize::new(0));
        let visit = |entry: &Entry| {
            if entry.kind() != Kind::File || !self.query.admits(start.target(), entry.path(), false) {
                return None;
            }
            admitted.fetch_add(1, Ordering::Relaxed);
            let verdict =
                uses_index.then(|| entry.stamp().ok().and_then(|it| index.read().may_match(it, &self.query.needs)));
            if verdict == Some(Some(false)) {
                return None;
            }
            let mut worker = workers[rayon::current_thread_index().unwrap_or(0) % workers.len()].lock();
            let worker = worker.get_or_insert_with(|| Worker::new(self.query));
            let unsummarised = (verdict == Some(None)).then_some(index);
            let failure = entry.open().and_then(|file| self.file(worker, entry.path(), file, unsummarised)).err();
            failure.filter(|error| error.kind() != io::ErrorKind::NotFound)
        };
        let enters = |folder: &Path| self.query.admits(start.target(), folder, true) && !self.cancel.is_cancelled();
        let part = uses_index.then(|| index.candidates.find(workspace, start.target(), self.query, index)).flatten();
        let failures = start.collect_within(&part.unwrap_or(Part::Whole), Ignored::Skipped, enters, visit)?;
        self.results.note_failures(failures);
        let admitted = admitted.into_inner();
        index.finish(admitted);
        Ok(admitted > 0)
    }

    /// Searches `file`, and adds it to `index` if one is given.
    fn file(&self, worker: &mut Worker, path: &Path, file: File, index: Option<&Index>) -> io::Result<()> {
        let Worker { searcher, matcher, buffer, slots } = worker;
        let summary = index.and_then(|index| Some((index, index.admits(&file)?)));
        let room = summary.map_or(0, |(_, stamp)| stamp.size as usize + 1).max(HEAD_BYTES);
        if buffer.len() < room {
            buffer.resize(room, 0);
        }
        let mut source = Stoppable(file, self.cancel);
        let length = fill(&mut source, &mut buffer[..room])?;
        let head = &buffer[..length];
        if let Some((index, stamp)) = summary.filter(|(_, stamp)| stamp.size == length as u64) {
            index.add(stamp, head, slots);
        }
        let mut hits = Hits::new(self.results, path, matcher);
        if length < HEAD_BYTES {
            searcher.search_slice(&*matcher, head, &mut hits)?;
        } else {
            searcher.search_reader(&*matcher, head.chain(source), &mut hits)?;
        }
        hits.submit(searcher);
        Ok(())
    }
}

/// Reads until `buffer` is full or `source` ends, and returns how much it read.
fn fill(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut length = 0;
    while length < buffer.len() {
        match source.read(&mut buffer[length..])? {
            0 => break,
            more => length += more,
        }
    }
    Ok(length)
}

//! Reading stored sessions.

use std::io::{self, BufRead};

use remit_protocol::{Attribution, Event, SESSION_FORMAT};
use remit_tools::MAIN_AGENT;

use super::{Store, StoreError, delegates, file_of};

/// The events of one file. A last record with no newline was torn by a crash or a full disk, and is passed over.
pub(super) struct Rows {
    source: Box<dyn BufRead + Send>,
    file: String,
    line: u64,
    buffer: Vec<u8>,
    /// The length of the whole records read so far.
    pub(super) whole_bytes: u64,
    /// The length of the torn record, once the end is reached.
    pub(super) torn_bytes: usize,
}

impl Rows {
    pub(super) fn open(store: &dyn Store, session: &str, agent: &str) -> Result<Self, StoreError> {
        let source = store.read(session, &file_of(agent)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if agent == MAIN_AGENT => StoreError::NotFound(session.into()),
            io::ErrorKind::NotFound => StoreError::NotFound(format!("{session}/{agent}")),
            _ => error.into(),
        })?;
        let file = format!("{session}/{}", file_of(agent));
        Ok(Self { source, file, line: 0, buffer: vec![], whole_bytes: 0, torn_bytes: 0 })
    }

    fn read(&mut self) -> Result<Option<Event>, StoreError> {
        self.buffer.clear();
        self.source.read_until(b'\n', &mut self.buffer)?;
        if !self.buffer.ends_with(b"\n") {
            self.torn_bytes = self.buffer.len();
            return Ok(None);
        }
        self.line += 1;
        self.whole_bytes += self.buffer.len() as u64;
        let damaged = |cause| StoreError::Damaged { file: self.file.clone(), line: self.line, cause };
        if self.line == 1 {
            // Read apart from the rest, which a later format may spell differently.
            let header: serde_json::Value = serde_json::from_slice(&self.buffer).map_err(damaged)?;
            if let Some(format) = header["format"].as_u64().filter(|format| *format > SESSION_FORMAT.into()) {
                return Err(StoreError::TooNew { file: self.file.clone(), format });
            }
        }
        serde_json::from_slice(&self.buffer).map(Some).map_err(damaged)
    }
}

impl Iterator for Rows {
    type Item = Result<Event, StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// A stored session's events, its delegates' included, in the order in which they happened.
/// `id` is a session's id, or `SESSION/DELEGATE` for one delegate's file alone.
pub fn transcript(store: &dyn Store, id: &str) -> Result<Vec<Event>, StoreError> {
    if let Some((session, delegate)) = id.split_once('/') {
        return Rows::open(store, session, delegate)?.collect();
    }
    let mut events = Rows::open(store, id, MAIN_AGENT)?.collect::<Result<Vec<_>, _>>()?;
    for delegate in delegates(store, id)? {
        for event in Rows::open(store, id, &delegate)? {
            events.push(event?);
        }
    }
    events.sort_by_key(|event| event.at);
    Ok(events)
}

/// The last thing that a delegate logged.
pub(crate) fn last_event(store: &dyn Store, session: &str, delegate: &str) -> Option<Event> {
    Rows::open(store, session, delegate).ok()?.map_while(Result::ok).last()
}

/// Who last started or resumed a delegate.
pub(crate) fn last_attribution(store: &dyn Store, session: &str, delegate: &str) -> Option<Attribution> {
    last_event(store, session, delegate)?.delegate
}

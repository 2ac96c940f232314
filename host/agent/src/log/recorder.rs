//! The one path of every event: stamped, written to its agent's file, then shown to the observers.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use remit_protocol::{Attribution, Event, EventKind, SESSION_FORMAT};
use remit_tools::{EventSink, LogError, MAIN_AGENT};
use tokio_util::sync::CancellationToken;

use super::reader::Rows;
use super::{Appender, Place, Store, StoreError, file_of, take_over};

pub(crate) type Observer = Box<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Recorder {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) session: String,
    pub(crate) place: Place,
    observers: Vec<Observer>,
    last_stamp: AtomicU64,
    failure: OnceLock<LogError>,
    /// Above every agent's token, so that a failed write stops the whole tree.
    pub(crate) alive: CancellationToken,
}

impl Recorder {
    pub(crate) fn new(store: Arc<dyn Store>, session: String, place: Place, observers: Vec<Observer>) -> Arc<Self> {
        let (last_stamp, failure, alive) = Default::default();
        Arc::new(Self { store, session, place, observers, last_stamp, failure, alive })
    }

    pub(crate) fn failure(&self) -> Option<&LogError> {
        self.failure.get()
    }

    /// The log of a new agent. Its file is made with its first event.
    pub(crate) fn create(self: &Arc<Self>, delegate: Option<Attribution>) -> Arc<AgentLog> {
        Arc::new(AgentLog { recorder: self.clone(), delegate, file: Mutex::new(File::default()) })
    }

    /// Takes over an agent's file, replaying what it holds and repairing a torn end.
    pub(crate) fn reopen(
        self: &Arc<Self>,
        delegate: Option<Attribution>,
        mut replay: impl FnMut(Event),
    ) -> Result<Arc<AgentLog>, StoreError> {
        let log = self.create(delegate);
        // Opened first, so that a mistyped id creates nothing, but read only once the lock is held.
        let mut rows = Rows::open(&*self.store, &self.session, log.agent())?;
        let mut appender = take_over(&*self.store, &self.session, log.agent())?;
        for event in &mut rows {
            let event = event?;
            self.last_stamp.fetch_max(event.at, Ordering::Relaxed);
            replay(event);
        }
        if rows.torn_bytes > 0 {
            appender.truncate(rows.whole_bytes)?;
        }
        *log.file.lock() = File { appender: Some(appender), has_header: rows.whole_bytes > 0, closed: false };
        if rows.torn_bytes > 0 {
            let text = format!("The log ended in a torn record of {} bytes, which was removed.", rows.torn_bytes);
            log.emit(EventKind::Notice { text }).map_err(io::Error::other)?;
        }
        Ok(log)
    }

    fn stamp(&self) -> u64 {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let next = |last: u64| now.max(last.saturating_add(1));
        next(self.last_stamp.update(Ordering::Relaxed, Ordering::Relaxed, next))
    }
}

/// One agent's file.
pub(crate) struct AgentLog {
    recorder: Arc<Recorder>,
    delegate: Option<Attribution>,
    file: Mutex<File>,
}

#[derive(Default)]
struct File {
    appender: Option<Box<dyn Appender>>,
    has_header: bool,
    closed: bool,
}

impl AgentLog {
    fn agent(&self) -> &str {
        self.delegate.as_ref().map_or(MAIN_AGENT, |delegate| &delegate.agent_id)
    }

    /// Lets another writer have the file, even while clones of the agent's `Caller` live on.
    pub(crate) fn close(&self) {
        *self.file.lock() = File { closed: true, ..File::default() };
    }

    /// Makes the file now, if no event has yet.
    pub(crate) fn begin(&self) -> Result<(), LogError> {
        self.append(None)
    }

    /// Writes the header if it is missing, and then `kind`.
    fn append(&self, kind: Option<EventKind>) -> Result<(), LogError> {
        let mut file = self.file.lock();
        let header = (!std::mem::replace(&mut file.has_header, true)).then(|| EventKind::Session {
            format: SESSION_FORMAT,
            session_id: self.recorder.session.clone(),
            workspace: self.recorder.place.workspace.clone(),
            folder_id: self.recorder.place.folder_id.clone(),
        });
        let events: Vec<_> = header.into_iter().chain(kind).map(|kind| self.event(kind)).collect();
        if events.is_empty() {
            return Ok(());
        }
        let written = self.write(&mut file, &events);
        drop(file);
        events.iter().for_each(|event| self.show(event));
        written
    }

    fn show(&self, event: &Event) {
        self.recorder.observers.iter().for_each(|observer| observer(event));
    }

    fn event(&self, kind: EventKind) -> Event {
        Event { kind, at: self.recorder.stamp(), delegate: self.delegate.clone() }
    }

    fn write(&self, file: &mut File, events: &[Event]) -> Result<(), LogError> {
        let recorder = &self.recorder;
        // Nothing may follow a write that failed, or its torn record would end up in the middle of the file.
        if let Some(failure) = recorder.failure() {
            return Err(failure.clone());
        }
        if file.closed {
            return Err(LogError("it was closed".into()));
        }
        let mut append = || {
            let appender = match &mut file.appender {
                Some(appender) => appender,
                none => none.insert(recorder.store.append(&recorder.session, &file_of(self.agent()))?),
            };
            let mut lines = Vec::new();
            for event in events {
                serde_json::to_writer(&mut lines, event)?;
                lines.push(b'\n');
            }
            appender.append(&lines)
        };
        append().map_err(|error| {
            let failure = recorder.failure.get_or_init(|| LogError(error.to_string())).clone();
            recorder.alive.cancel();
            failure
        })
    }
}

impl EventSink for AgentLog {
    fn emit(&self, kind: EventKind) -> Result<(), LogError> {
        if kind.is_transient() {
            self.show(&self.event(kind));
            return Ok(());
        }
        self.append(Some(kind))
    }
}

//! The session log: one append-only file of JSON lines for each agent, in a [`Store`].

mod branches;
mod disk;
mod listing;
mod memory;
mod reader;
mod recorder;

use std::io::{self, BufRead};
use std::path::PathBuf;

pub(crate) use branches::replay_branch;
pub use branches::{Turning, TurningKind, turnings};
pub use disk::DiskStore;
pub(crate) use listing::note_place;
pub use listing::{Place, SessionSummary, delete, find, latest, rename, summaries, summary};
pub use memory::MemoryStore;
pub use reader::transcript;
pub(crate) use reader::{last_attribution, last_event};
pub(crate) use recorder::{AgentLog, Observer, Recorder};

/// Where sessions are kept. A session is a set of named files; what they hold is not the store's concern.
pub trait Store: Send + Sync {
    /// The sessions' ids, the most recently written first.
    fn sessions(&self) -> io::Result<Vec<String>>;

    /// The names of a session's files.
    fn files(&self, session: &str) -> io::Result<Vec<String>>;

    /// Reads a file from its start.
    fn read(&self, session: &str, file: &str) -> io::Result<Box<dyn BufRead + Send>>;

    /// Opens a file for appending, creating it if need be. Fails with [`io::ErrorKind::WouldBlock`] while another
    /// writer has it.
    fn append(&self, session: &str, file: &str) -> io::Result<Box<dyn Appender>>;

    /// Creates a file that is never changed afterwards, and says where it is. Fails if it exists.
    fn keep(&self, session: &str, file: &str, text: &str) -> io::Result<String>;

    /// Removes a session with all its files, and its undo data.
    fn delete(&self, _session: &str) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "it cannot delete sessions"))
    }

    /// A private folder for the session's undo data. Without one, nothing can be undone.
    fn undo_folder(&self, _session: &str) -> Option<PathBuf> {
        None
    }

    /// A private folder for the session's drafts. Without one, they last only as long as the session is open.
    fn drafts_folder(&self, _session: &str) -> Option<PathBuf> {
        None
    }

    /// Where its files are. A session closes these to every tool.
    fn private_paths(&self) -> Vec<PathBuf> {
        vec![]
    }
}

/// The one writer of a file.
pub trait Appender: Send {
    /// Adds `bytes` at the end. They must outlive the process once this returns.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Drops all but the first `length` bytes, to remove a torn last record.
    fn truncate(&mut self, length: u64) -> io::Result<()>;
}

/// A stored session that cannot be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// There is no such session or delegate.
    #[error("there is no session or delegate `{0}`; `remit sessions` lists the sessions")]
    NotFound(String),
    /// An id that a session cannot have.
    #[error(
        "`{0}` cannot be a session's id; use up to {MAX_ID_BYTES} letters, digits, `.`, `_` and `-`, and begin with a letter or a digit"
    )]
    BadId(String),
    /// A name that a session cannot have.
    #[error("a session's name must be one line of 1 to {MAX_NAME_CHARS} characters")]
    BadName,
    /// Several sessions have this name.
    #[error("several sessions are named `{name}`; give one of their ids: {}", ids.join(", "))]
    Ambiguous {
        /// The name.
        name: String,
        /// Their ids.
        ids: Vec<String>,
    },
    /// Another process is writing it.
    #[error("session {0} is open in another process; close it there first")]
    Busy(String),
    /// A newer Remit wrote it.
    #[error("{file} has format {format}, which is newer than this version of Remit; upgrade Remit")]
    TooNew {
        /// `SESSION/FILE`.
        file: String,
        /// The format that it states.
        format: u64,
    },
    /// A record before the last is not an event.
    #[error("{file}, line {line}, is damaged ({cause}); mend or remove that line, or start a new session")]
    Damaged {
        /// `SESSION/FILE`.
        file: String,
        /// Counted from one.
        line: u64,
        /// What the parser said.
        cause: serde_json::Error,
    },
    /// The store failed.
    #[error("the session store failed: {0}")]
    Io(#[from] io::Error),
}

const EXTENSION: &str = ".jsonl";
const MAX_ID_BYTES: usize = 128;
const MAX_NAME_CHARS: usize = 100;

/// Makes an empty session with this id, unless there is one already.
pub(crate) fn reserve(store: &dyn Store, session: &str) -> Result<(), StoreError> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    let begins_well = session.starts_with(|first: char| first.is_ascii_alphanumeric());
    if !begins_well || session.len() > MAX_ID_BYTES || !session.chars().all(is_plain) {
        return Err(StoreError::BadId(session.into()));
    }
    take_over(store, session, remit_tools::MAIN_AGENT).map(drop)
}

/// Becomes the one writer of an agent's file.
fn take_over(store: &dyn Store, session: &str, agent: &str) -> Result<Box<dyn Appender>, StoreError> {
    store.append(session, &file_of(agent)).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => StoreError::Busy(session.into()),
        _ => error.into(),
    })
}

fn file_of(agent: &str) -> String {
    format!("{agent}{EXTENSION}")
}

/// The ids of a session's delegates.
pub(crate) fn delegates(store: &dyn Store, session: &str) -> io::Result<Vec<String>> {
    let files = store.files(session)?;
    let agents = files.iter().filter_map(|file| file.strip_suffix(EXTENSION));
    Ok(agents.filter(|agent| *agent != remit_tools::MAIN_AGENT).map(Into::into).collect())
}

//! Listing, finding, naming and deleting stored sessions.
//!
//! A list must not read every log to its end. So what can change about a session, its name and its place, is kept in a
//! small file beside the log.

use std::io::{self, BufRead};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use remit_protocol::text::one_line;
use remit_protocol::{Content, Event, EventKind};
use remit_tools::MAIN_AGENT;
use serde::{Deserialize, Serialize};

use super::reader::Rows;
use super::{MAX_NAME_CHARS, Store, StoreError, take_over};

/// A [`Label`] on each line. The last of each kind holds.
const LABELS: &str = "labels";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Label {
    Name(String),
    Place(Place),
}

/// The folder in which a session works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Its canonical path.
    pub workspace: String,
    /// Its inode and time of birth, which a rename keeps. `None` if its file system does not tell.
    pub folder_id: Option<String>,
}

#[expect(clippy::disallowed_methods, reason = "the user's own choice of workspace")]
impl Place {
    /// The folder that is now at the canonical path `workspace`.
    pub fn at(workspace: &Path) -> Self {
        let id = |folder: std::fs::Metadata| {
            let born = folder.created().ok()?.duration_since(UNIX_EPOCH).ok().filter(|born| !born.is_zero())?;
            Some(format!("{:x}-{:x}", folder.ino(), born.as_nanos()))
        };
        Self { workspace: workspace.display().to_string(), folder_id: workspace.metadata().ok().and_then(id) }
    }

    /// Whether `other` has the same path, or is the same folder under another.
    pub fn is(&self, other: &Self) -> bool {
        self.workspace == other.workspace || (self.folder_id.is_some() && self.folder_id == other.folder_id)
    }

    /// Whether no folder has its path any more.
    pub fn is_gone(&self) -> bool {
        !Path::new(&self.workspace).is_dir()
    }
}

/// What a list of sessions shows of each.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SessionSummary {
    /// Its id.
    pub id: String,
    /// What the user has named it.
    pub name: Option<String>,
    /// The canonical path of the workspace in which it last worked.
    pub workspace: String,
    /// When it began, in microseconds since the Unix epoch.
    pub started: u64,
    /// Its first prompt; `None` if tools were only called directly.
    pub prompt: Option<String>,
    #[serde(skip)]
    folder_id: Option<String>,
}

impl SessionSummary {
    /// Where it last worked.
    pub fn place(&self) -> Place {
        Place { workspace: self.workspace.clone(), folder_id: self.folder_id.clone() }
    }

    /// Its name, or else its first prompt.
    pub fn title(&self) -> Option<&str> {
        self.name.as_deref().or(self.prompt.as_deref())
    }
}

/// The stored sessions, the most recently written first. Each is read only when it is reached, and only its start.
pub fn summaries(store: &dyn Store) -> Result<impl Iterator<Item = SessionSummary>, StoreError> {
    Ok(store.sessions()?.into_iter().filter_map(|id| summary(store, id)))
}

/// The most recently written session of the workspace at the canonical path `workspace` that has a conversation.
pub fn latest(store: &dyn Store, workspace: &Path) -> Result<Option<SessionSummary>, StoreError> {
    let here = Place::at(workspace);
    Ok(summaries(store)?.find(|session| session.place().is(&here) && session.prompt.is_some()))
}

/// The id of the session that has this id or else this name. Of several with the name, it is the one that works `here`.
pub fn find(store: &dyn Store, id_or_name: &str, here: &Place) -> Result<String, StoreError> {
    match Rows::open(store, id_or_name, MAIN_AGENT) {
        Err(StoreError::NotFound(_)) => {}
        opened => return opened.map(|_| id_or_name.into()),
    }
    let mut named = Vec::from_iter(summaries(store)?.filter(|session| session.name.as_deref() == Some(id_or_name)));
    if named.iter().any(|session| session.place().is(here)) {
        named.retain(|session| session.place().is(here));
    }
    let mut ids = Vec::from_iter(named.into_iter().map(|session| session.id));
    match ids.len() {
        0 => Err(StoreError::NotFound(id_or_name.into())),
        1 => Ok(ids.remove(0)),
        _ => Err(StoreError::Ambiguous { name: id_or_name.into(), ids }),
    }
}

/// Gives a stored session a name, by which it is listed and can be [found](find).
pub fn rename(store: &dyn Store, session: &str, name: &str) -> Result<(), StoreError> {
    let name = name.trim();
    if name.is_empty() || one_line(name, MAX_NAME_CHARS) != name {
        return Err(StoreError::BadName);
    }
    Rows::open(store, session, MAIN_AGENT)?;
    Ok(add_label(store, session, &Label::Name(name.into()))?)
}

/// Removes a session for good, with its undo data. One that is open is refused.
pub fn delete(store: &dyn Store, session: &str) -> Result<(), StoreError> {
    Rows::open(store, session, MAIN_AGENT)?;
    let _only_writer = take_over(store, session, MAIN_AGENT)?;
    Ok(store.delete(session)?)
}

pub(crate) fn note_place(store: &dyn Store, session: &str, place: &Place) -> io::Result<()> {
    add_label(store, session, &Label::Place(place.clone()))
}

fn add_label(store: &dyn Store, session: &str, label: &Label) -> io::Result<()> {
    // The newline comes first, so that a line that a crash tore does not spoil this one.
    store.append(session, LABELS)?.append(format!("\n{}", serde_json::to_string(label)?).as_bytes())
}

/// The stored session with this id, if it can be read.
pub fn summary(store: &dyn Store, id: String) -> Option<SessionSummary> {
    let mut rows = Rows::open(store, &id, MAIN_AGENT).ok()?.map_while(Result::ok);
    let Event { kind: EventKind::Session { workspace, folder_id, .. }, at: started, .. } = rows.next()? else {
        return None;
    };
    let prompt = rows.find_map(|event| match event.kind {
        EventKind::User { content } => Some(Content::joined(content.get(..1)?)),
        _ => None,
    });
    let lines = store.read(&id, LABELS).into_iter().flat_map(|file| file.split(b'\n').map_while(Result::ok));
    let mut summary = SessionSummary { id, name: None, workspace, started, prompt, folder_id };
    for label in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
        match label {
            Label::Name(name) => summary.name = Some(name),
            Label::Place(place) => (summary.workspace, summary.folder_id) = (place.workspace, place.folder_id),
        }
    }
    Some(summary)
}

//! What a session makes of its log: on being resumed, perhaps in another folder, and on being rewound.

use std::sync::Arc;

use remit_protocol::{EventKind, Mode};
use remit_tools::EventSink;

use super::{Session, SessionError};
use crate::delegation::Report;
use crate::history::History;
use crate::log::{self, AgentLog, Recorder, StoreError};

/// Which session to open.
#[derive(Clone, Default)]
pub(super) enum Opening {
    #[default]
    New,
    /// It must exist, and follows its workspace only if that has moved.
    Resume(String),
    /// It is begun if need be, and works wherever it is opened.
    Anywhere(String),
}

impl Opening {
    pub(super) fn id(&self) -> Option<&String> {
        match self {
            Self::New => None,
            Self::Resume(id) | Self::Anywhere(id) => Some(id),
        }
    }
}

/// What the log says.
#[derive(Default)]
pub(super) struct Past {
    pub(super) history: History,
    pub(super) model: Option<String>,
    pub(super) mode: Option<Mode>,
    pub(super) overview: Option<String>,
    /// Their ids.
    pub(super) delegates: Vec<String>,
    workspace: Option<String>,
    was_rewound: bool,
}

impl Past {
    /// Opens the main agent's log, and reads what it holds.
    pub(super) fn open(recorder: &Arc<Recorder>, opening: &Opening) -> Result<(Self, Arc<AgentLog>), SessionError> {
        let (store, id) = (&*recorder.store, &recorder.session);
        let mut past = Self::default();
        match opening {
            Opening::New => return Ok((past, recorder.create(None))),
            Opening::Resume(_) => {}
            Opening::Anywhere(_) => log::reserve(store, id)?,
        }
        let log = recorder.reopen(None, |event| past.apply(event.kind))?;
        let home = log::summary(store, id.clone()).map(|session| session.place());
        if let Some(home) = home.filter(|home| !home.is(&recorder.place) && !home.is_gone())
            && matches!(opening, Opening::Resume(_))
        {
            return Err(SessionError::OtherWorkspace { id: id.clone(), workspace: home.workspace });
        }
        if past.was_rewound {
            past.history = present_branch(recorder)?;
        }
        past.delegates = log::delegates(store, id).map_err(StoreError::from)?;
        if past.history.has_open_task() {
            let started = past.delegates.iter().filter_map(|delegate| log::last_attribution(store, id, delegate));
            started.filter(|child| child.parent_agent_id.is_none()).for_each(|child| past.history.note_delegate(child));
        }
        past.history.recall_reports(|delegate| Report::recall(store, id, delegate).into());
        Ok((past, log))
    }

    /// Records that the session now works in another folder, if it does.
    pub(super) fn follow_move(&mut self, recorder: &Recorder, log: &AgentLog) -> Result<(), SessionError> {
        let here = &recorder.place;
        let Some(from) = self.workspace.take().filter(|from| *from != here.workspace) else { return Ok(()) };
        log::note_place(&*recorder.store, &recorder.session, here).map_err(StoreError::from)?;
        let moved = EventKind::Moved { from, to: here.workspace.clone() };
        log.emit(moved.clone())?;
        self.history.apply(moved);
        Ok(())
    }

    fn apply(&mut self, event: EventKind) {
        match event {
            EventKind::Session { workspace, .. } => self.workspace = Some(workspace),
            EventKind::Moved { ref to, .. } => {
                self.workspace = Some(to.clone());
                self.history.apply(event);
            }
            EventKind::Settings { model, mode, overview, .. } => {
                (self.model, self.mode, self.overview) = (Some(model), Some(mode), Some(overview));
            }
            EventKind::Rewound { .. } => self.was_rewound = true,
            event => self.history.apply(event),
        }
    }
}

fn present_branch(recorder: &Recorder) -> Result<History, StoreError> {
    let mut history = History::default();
    log::replay_branch(&*recorder.store, &recorder.session, |event, is_present| match is_present {
        true => history.apply(event),
        false => history.pass_over(event),
    })?;
    Ok(history)
}

impl Session {
    /// Makes the conversation what it was just before the time `to`, which is that of one of the [`log::turnings`]. No
    /// file changes, and the log keeps the branch that is left. It waits for a running prompt.
    pub async fn rewind(&self, to: u64) -> Result<(), SessionError> {
        let mut history = self.0.conversation.lock().await;
        if !log::turnings(&**self.store(), self.id())?.iter().any(|turning| turning.at == to) {
            return Err(SessionError::NoTurning(to));
        }
        self.0.main.emit(EventKind::Rewound { to })?;
        *history = present_branch(&self.0.shared.recorder)?;
        Ok(())
    }

    /// Gives the session a name, by which it is listed and can be [found](log::find).
    pub fn set_name(&self, name: &str) -> Result<(), SessionError> {
        self.0.log.begin()?;
        Ok(log::rename(&**self.store(), self.id(), name)?)
    }
}

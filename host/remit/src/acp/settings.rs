//! The mode and the model, as an editor's pickers show them.

use agent_client_protocol::v1::schema::*;
use remit_protocol::Mode;

use crate::Session;

pub(super) const MODE: &str = "mode";
pub(super) const MODEL: &str = "model";

const MODES: [(Mode, &str, &str); 3] = [
    (Mode::Agent, "Agent", "Do the work"),
    (Mode::Plan, "Plan", "Only read, and propose steps"),
    (Mode::Goal, "Goal", "Only read, and propose acceptance criteria"),
];

pub(super) fn modes(current: Mode) -> SessionModeState {
    let modes = MODES.map(|(mode, name, purpose)| SessionMode::new(mode.as_str(), name).description(purpose));
    SessionModeState::new(current.as_str(), modes.into())
}

/// An editor that knows options ignores [`modes`], so the mode is among them too.
pub(super) fn options(session: &Session) -> Vec<SessionConfigOption> {
    let modes =
        MODES.map(|(mode, name, purpose)| SessionConfigSelectOption::new(mode.as_str(), name).description(purpose));
    let mode = SessionConfigOption::select(MODE, "Mode", session.mode().as_str(), Vec::from(modes));
    let model = session.model().map(|current| {
        let mut names = session.usable_models();
        if !names.contains(&current.id()) {
            names.insert(0, current.id());
        }
        let models: Vec<_> = names.into_iter().map(|name| SessionConfigSelectOption::new(name.clone(), name)).collect();
        SessionConfigOption::select(MODEL, "Model", current.id(), models).category(SessionConfigOptionCategory::Model)
    });
    [mode.category(SessionConfigOptionCategory::Mode)].into_iter().chain(model).collect()
}

//! The mode, the model and what is asked about, as an editor's pickers show them.

use agent_client_protocol::v1::schema::*;
use remit_protocol::Mode;
use remit_tools::Approval;

use crate::Session;

pub(super) const MODE: &str = "mode";
pub(super) const MODEL: &str = "model";
pub(super) const APPROVE: &str = "approve";

const MODES: [(Mode, &str, &str); 3] = [
    (Mode::Agent, "Agent", "Do the work"),
    (Mode::Plan, "Plan", "Only read, and propose steps"),
    (Mode::Goal, "Goal", "Only read, and propose acceptance criteria"),
];

const APPROVALS: [(Approval, &str, &str, &str); 2] = [
    (Approval::Commands, "commands", "Commands", "Ask before each command"),
    (Approval::Effects, "effects", "Effects", "Run sandboxed commands, and ask before their changes land"),
];

pub(super) fn approval(name: &str) -> Result<Approval, String> {
    let found = APPROVALS.iter().find(|(_, known, ..)| *known == name);
    found.map(|(approval, ..)| *approval).ok_or_else(|| format!("`{name}` cannot be approved; use commands or effects"))
}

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
    let approvals =
        APPROVALS.map(|(_, id, name, purpose)| SessionConfigSelectOption::new(id, name).description(purpose));
    let current = APPROVALS.iter().find(|(approval, ..)| *approval == session.tools().consent().approval());
    let approve = current.map(|(_, id, ..)| SessionConfigOption::select(APPROVE, "Approve", *id, Vec::from(approvals)));
    [mode.category(SessionConfigOptionCategory::Mode)].into_iter().chain(model).chain(approve).collect()
}

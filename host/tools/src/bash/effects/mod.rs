//! Asking about what a command does, and not about its text.
//!
//! A command that needs nothing more is put **on trial**: it runs unasked, with no network, no `git`, no outside write
//! and no way to the session's servers. What it changes in the workspace, but for [build output](output), is then the
//! user's to decide. In a private view they [see the diff](review) when it has ended. On the real files its broker
//! [holds the first such change](held).

mod held;
mod output;
mod review;

use remit_protocol::{Permission, Rule, ToolError};
use remit_sandbox::net::{Admission, Destination, Gatekeeper};

use crate::{Approval, Ask, Call};
pub(super) use held::rule_on_changes;
pub(crate) use output::BuildOutput;
pub(super) use review::review;

pub(super) const KEPT_FROM_SERVERS: &str = "this command ran without asking, so it could not reach the background \
    commands. If it must, run it again with needs [\"bash\"].";

/// How far a command's changes to the workspace are trusted.
#[derive(Clone, Debug, Default)]
pub(super) enum Trust {
    /// The command was allowed, and they are with it.
    #[default]
    Allowed,
    /// It runs unasked. With a question about them, "allow for this session" offers these.
    OnTrial { remember: Vec<Permission> },
}

impl Trust {
    pub fn is_on_trial(&self) -> bool {
        matches!(self, Self::OnTrial { .. })
    }

    /// What to offer with a question about its changes. `None` if there can be no such question.
    pub fn doubt(&self, call: &Call) -> Option<&[Permission]> {
        let Self::OnTrial { remember } = self else { return None };
        // A draft is asked about when it is applied.
        (!call.is_allowed(&Permission::Edit(None)) && !call.workspace().is_layered()).then_some(remember)
    }
}

/// What a command may do.
pub(super) struct Clearance {
    pub held: Vec<Permission>,
    pub trust: Trust,
}

/// Lets a command begin unasked, if it needs nothing but to be run and the user approves effects.
pub(super) fn put_on_trial(call: &Call, ask: &Ask) -> Option<Clearance> {
    let is_allowed = call.is_approved() || ask.needs.iter().all(|need| call.is_allowed(need));
    if is_allowed || call.tools().consent().approval() != Approval::Effects {
        return None;
    }
    call.allowed_by(Rule::NoEffects);
    Some(Clearance { held: permissions(call), trust: Trust::OnTrial { remember: ask.remember.clone() } })
}

/// What a command on trial holds.
fn permissions(call: &Call) -> Vec<Permission> {
    let kept = |held| match held {
        Permission::Read(path) | Permission::Write(path) => Some(Permission::Read(path)),
        _ => None,
    };
    call.held_unasked().into_iter().filter_map(kept).collect()
}

/// Keeps a command on trial from every host.
pub(super) struct Offline;

impl Gatekeeper for Offline {
    fn admit<'a>(&'a self, destination: &'a Destination) -> Admission<'a> {
        let message = format!("To reach {destination}, run it again with needs [\"{}\"].", destination.need());
        Box::pin(std::future::ready(Err(ToolError::denied(Rule::Network, message))))
    }
}

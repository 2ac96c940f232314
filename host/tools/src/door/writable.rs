//! The proof that a caller may change a path.

use std::fmt;

use remit_protocol::{Permission, ToolError};
use remit_sandbox::workspace::{Target, Zone};

use super::{Call, MAIN_AGENT};

/// A path that has passed the hard denies, the grant and ownership. Only the door makes one, and a tool can put a
/// change into a [`Changeset`](crate::files::Changeset) only with one.
#[derive(Clone, Debug)]
pub(crate) struct Writable {
    target: Target,
    need: Option<Permission>,
}

impl Call {
    /// Checks that the caller may change `target`. This blocks.
    pub(crate) fn writable(&self, target: Target) -> Result<Writable, ToolError> {
        let need = self.workspace().to_write(&target)?;
        if let Some(need) = &need {
            self.caller().grant().check(need)?;
        }
        if target.zone() != Zone::Workspace {
            return Ok(Writable { target, need });
        }
        let draft = self.caller().draft();
        // What delegates own are the files that the main agent sees.
        if draft.is_none_or(|draft| draft.id() == MAIN_AGENT) {
            self.tools().claims.check(self.caller().id(), target.relative())?;
        }
        // A change to a draft has no effect to approve until that is applied.
        Ok(Writable { target, need: need.filter(|_| draft.is_none()) })
    }

    /// Checks that the caller may use a program which holds `permission` on the real files, such as an MCP server.
    pub fn check_acting_through(&self, permission: &Permission) -> Result<(), ToolError> {
        self.caller().grant().check(permission)?;
        let Permission::Edit(part) = permission else { return Ok(()) };
        if self.caller().draft().is_some() {
            return Err(ToolError::denied("draft", "It changes the workspace itself, and you work in a draft."));
        }
        self.tools().claims.check_all_under(self.caller().id(), &part.clone().unwrap_or_default())
    }
}

impl Writable {
    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn into_target(self) -> Target {
        self.target
    }

    /// What is left to [`authorize`](Call::authorize), if anything.
    pub fn need(&self) -> Option<&Permission> {
        self.need.as_ref()
    }
}

impl fmt::Display for Writable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

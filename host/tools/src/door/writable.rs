//! The proof that a caller may change a path.

use std::fmt;

use remit_protocol::{Permission, ToolError};
use remit_sandbox::workspace::{Target, Zone};

use super::Call;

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
        if target.zone() == Zone::Workspace {
            self.tools().claims.check(self.caller().id(), target.relative())?;
        }
        Ok(Writable { target, need })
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

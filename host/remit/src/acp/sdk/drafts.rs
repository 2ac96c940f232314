//! `_remit/drafts` and `_remit/patch`. Both block.

use agent_client_protocol::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Session;
use crate::acp::{failed, refused};

#[derive(Deserialize)]
pub(super) struct Named {
    pub draft: String,
}

pub(super) fn list(session: &Session) -> Result<Value> {
    let mut drafts = vec![];
    for draft in session.drafts().map_err(failed)? {
        drafts.push(json!({"id": draft.id(), "files": draft.files().map_err(failed)?}));
    }
    Ok(json!({"drafts": drafts}))
}

/// In base64, since a patch holds files in whatever encoding they have.
pub(super) fn patch(session: &Session, id: &str) -> Result<Value> {
    let changed = session.drafts().map_err(failed)?;
    let draft = session.draft().into_iter().chain(&changed).find(|draft| draft.id() == id);
    let patch = draft.ok_or_else(|| refused(format!("there is no draft `{id}` that holds a change")))?.patch();
    let patch = patch.map_err(failed)?;
    Ok(json!({"data": BASE64_STANDARD.encode(patch.bytes), "left_out": patch.left_out}))
}

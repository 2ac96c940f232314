//! `_remit/undo`.

use agent_client_protocol::Result;
use remit_tools::Tools;
use remit_tools::journal::{Action, Item, Selection, Status, Unconfirmed};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::acp::{failed, refused};

/// A field that is not known is an error, since it may be a misspelt `dryRun`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Undo {
    #[serde(rename = "sessionId")]
    _session: IgnoredAny,
    #[serde(rename = "_meta")]
    _meta: IgnoredAny,
    agent: Option<String>,
    redo: bool,
    dry_run: bool,
    /// Also roll back what commands changed, which cannot be told from what somebody saved meanwhile.
    include_unconfirmed: bool,
}

impl Undo {
    /// Blocks.
    pub(super) fn run(self, tools: &Tools) -> Result<Value> {
        let selection = match (self.agent, self.redo) {
            (None, false) => Selection::Last,
            (None, true) => Selection::Redo,
            (Some(agent), false) => Selection::Agent(agent),
            (Some(_), true) => return Err(refused("a redo takes back the whole of the last undo; name no agent")),
        };
        let (journal, workspace) = (tools.journal(), tools.workspace());
        let mut plan = journal.preview(workspace, &selection).map_err(refused)?;
        if !self.dry_run {
            let unconfirmed = if self.include_unconfirmed { Unconfirmed::Include } else { Unconfirmed::Leave };
            plan = journal.undo(workspace, plan, unconfirmed).map_err(failed)?;
        }
        let files = Vec::from_iter(plan.items.iter().map(describe));
        let is_complete = plan.is_complete() && plan.items.iter().all(|item| item.status != Status::Kept);
        Ok(json!({"subject": plan.subject, "complete": is_complete, "files": files, "text": plan.to_string()}))
    }
}

fn describe(item: &Item) -> Value {
    let action = match item.action {
        Action::Restore => "restore",
        Action::Recreate => "recreate",
        Action::Delete => "delete",
    };
    let status = match item.status {
        Status::Ready => "ready",
        Status::Unconfirmed => "unconfirmed",
        Status::Done => "done",
        Status::Conflict => "conflict",
        Status::Failed(_) => "failed",
        _ => "kept",
    };
    json!({"path": item.path, "action": action, "status": status})
}

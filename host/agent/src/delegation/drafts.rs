//! Delegates that work in drafts, and `Apply`, which publishes one.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::{Code, DraftResult, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::Limit;
use remit_tools::draft::{self, Draft, Drafts};
use remit_tools::{Call, Caller, MAIN_AGENT, Tool};
use serde::Deserialize;

use super::Lanes;
use crate::names::APPLY;

/// `caller` in `draft`, and unable to change anything else.
pub(crate) fn isolated(caller: &Caller, draft: Arc<Draft>) -> Caller {
    caller.narrowed(Limit::new("draft").editing(["".into()])).in_draft(draft)
}

/// The files to name of those that `draft` changes, and the rest of what its parent is told of it. As ever, an ignored
/// file is named only if a file tool has `touched` it. This blocks.
pub(super) fn describe(draft: &Draft, touched: &BTreeSet<String>) -> io::Result<(Vec<String>, DraftResult)> {
    let (mut files, ignored) = (draft.files()?, BTreeSet::from_iter(draft.ignored_files()?));
    let diff_path = (!files.is_empty()).then(|| save_diff(draft)).transpose()?;
    let result = DraftResult { files_changed: files.len(), diff_path, diffs: draft.diffs()? };
    files.retain(|file| touched.contains(file) || !ignored.contains(file));
    Ok((files, result))
}

/// Returns the path at which agents can Read it.
fn save_diff(draft: &Draft) -> io::Result<String> {
    let saved = draft.workspace().scratch()?.save(&format!("{}.diff", draft.id()), &draft.readable_diff()?)?;
    Ok(saved.display().to_string())
}

/// What the main agent must be told of the drafts that an earlier process left, whose diffs went with it. This blocks.
pub(crate) fn left_over(drafts: &Drafts) -> Option<String> {
    let line = |draft: &Arc<Draft>| Some(format!("\n{}: {}", draft.id(), save_diff(draft).ok()?));
    // If they cannot be read, `Apply` says why.
    let unapplied = drafts.unapplied().ok()?;
    let lines = String::from_iter(unapplied.iter().filter(|draft| draft.id() != MAIN_AGENT).filter_map(line));
    (!lines.is_empty()).then(|| format!("These drafts were not applied. Their diffs are now at:{lines}"))
}

pub(super) struct Apply {
    pub(super) drafts: Arc<Drafts>,
    pub(super) lanes: Arc<Lanes>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(alias = "draft")]
    id: String,
}

#[async_trait]
impl Tool for Apply {
    fn name(&self) -> &str {
        APPLY
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        const SCHEMA: &str = r#"{"type":"object","properties":{"id":{"type":"string"}},"required":["id"]}"#;
        ToolSpec::new(APPLY, "Merge a delegate's draft into the workspace.", SCHEMA)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let Arguments { id } = call.args()?;
        // Held meanwhile, so that its delegate is not resumed in it.
        let running = || ToolError::new(Code::Conflict, format!("{id} is still running. Wait for it, or stop it."));
        let _enrolment = self.lanes.enrol(&id).ok_or_else(running)?;
        let drafts = self.drafts.clone();
        let draft = call.blocking(move |call| find(call, &drafts, &id)).await?;
        draft::apply(call, draft).await
    }

    fn winds_down(&self) -> bool {
        true
    }
}

fn find(call: &Call, drafts: &Drafts, id: &str) -> Result<Arc<Draft>, ToolError> {
    let failed = |error| ToolError::io("The drafts cannot be read", &error);
    let is_another = |id: &str| call.caller().draft().is_none_or(|own| own.id() != id);
    if is_another(id) && drafts.ids().map_err(failed)?.iter().any(|known| known == id) {
        return drafts.open(id).map_err(failed);
    }
    let unapplied = drafts.unapplied().map_err(failed)?;
    let ids = Vec::from_iter(unapplied.iter().map(|draft| draft.id()).filter(|id| is_another(id)));
    let ids = if ids.is_empty() { "none".into() } else { ids.join(", ") };
    Err(ToolError::new(Code::NotFound, format!("{id} has no draft to apply. The delegates that have one: {ids}.")))
}

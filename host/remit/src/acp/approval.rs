//! Putting the head of the permission queue to the editor.

use std::sync::Arc;

use agent_client_protocol::v1::schema::*;
use async_trait::async_trait;
use parking_lot::Mutex;
use remit_protocol::text::visible;
use remit_protocol::{Answer, FileDiff, Permission, PermissionRequest};
use remit_tools::{Approver, Question};

use super::updates::Updates;
use super::{cards, diff};

const ONCE: &str = "once";
const SESSION: &str = "session";
const ALL_FOR_SESSION: &str = "all-for-session";
const ALL_IN_PROJECT: &str = "all-in-project";
const CHOICE: &str = "choice-";
const DENY: &str = "deny";

pub(super) struct EditorApprover(pub Arc<Mutex<Updates>>);

#[async_trait]
impl Approver for EditorApprover {
    /// If this is dropped, the request is withdrawn from the editor.
    async fn approve(&self, Question { request, diffs, choices, .. }: Question) -> Answer {
        let Some(asked) = self.ask(&request, &diffs, &choices) else { return Answer::Deny(String::new()) };
        match asked.block_task().await.map(|response| response.outcome) {
            Ok(RequestPermissionOutcome::Selected(chosen)) => {
                let id = chosen.option_id.to_string();
                let choice = id.strip_prefix(CHOICE).and_then(|index| choices.get(index.parse::<usize>().ok()?));
                allowance(&id).or(choice.cloned().map(Answer::Reply)).unwrap_or(Answer::Deny(String::new()))
            }
            _ => Answer::Deny(String::new()),
        }
    }

    fn takes_choices(&self) -> bool {
        true
    }
}

impl EditorApprover {
    fn ask(
        &self,
        request: &PermissionRequest,
        diffs: &[FileDiff],
        choices: &[String],
    ) -> Option<agent_client_protocol::v1::SentRequest<RequestPermissionResponse>> {
        let updates = self.0.lock();
        let (id, title) = updates.asker(request.id)?;
        let is_proposal = request.needs.is_empty();
        let content = if is_proposal {
            vec![visible(&request.detail).into_owned().into()]
        } else if diffs.is_empty() {
            vec![cards::fenced(&request.detail).into()]
        } else {
            diffs.iter().flat_map(|diff| diff::content_to_approve(diff, &updates.workspace)).collect()
        };
        let needs = (!is_proposal).then(|| {
            let asks = format!("{} asks for {}", request.agent, listed(&request.needs));
            let asks = request.stage.iter().fold(asks, |asks, stage| format!("{asks}\n{}", stage.explanation()));
            ToolCallContent::from(cards::fenced(&asks))
        });
        let fields = ToolCallUpdateFields::new()
            .title(title)
            .kind(cards::kind(&request.tool))
            .status(ToolCallStatus::Pending)
            .content(Vec::from_iter(needs.into_iter().chain(content)));
        let options = if choices.is_empty() { answers(request) } else { replies(choices) };
        let call = ToolCallUpdate::new(id, fields);
        Some(updates.editor.send_request(RequestPermissionRequest::new(updates.session.clone()?, call, options)))
    }
}

pub(super) fn answers(request: &PermissionRequest) -> Vec<PermissionOption> {
    let (yes, no) = if request.needs.is_empty() { ("Approve", "Keep planning") } else { ("Allow once", "Deny") };
    let for_session = (!request.remember.is_empty()).then(|| {
        let name = format!("Allow {} for this session", listed(&request.remember));
        PermissionOption::new(SESSION, visible(&name), PermissionOptionKind::AllowAlways)
    });
    let for_all =
        [(ALL_FOR_SESSION, "for this session"), (ALL_IN_PROJECT, "always in this project")].map(|(id, when)| {
            PermissionOption::new(
                id,
                format!("Allow all edits and sandboxed commands {when}"),
                PermissionOptionKind::AllowAlways,
            )
        });
    [PermissionOption::new(ONCE, yes, PermissionOptionKind::AllowOnce)]
        .into_iter()
        .chain(for_session)
        .chain(for_all.into_iter().filter(|_| request.offers_all))
        .chain([PermissionOption::new(DENY, no, PermissionOptionKind::RejectOnce)])
        .collect()
}

/// What the option with this id allows, if anything.
pub(super) fn allowance(id: &str) -> Option<Answer> {
    match id {
        ONCE => Some(Answer::Once),
        SESSION => Some(Answer::Session),
        ALL_FOR_SESSION => Some(Answer::AllForSession),
        ALL_IN_PROJECT => Some(Answer::AllInProject),
        _ => None,
    }
}

fn replies(choices: &[String]) -> Vec<PermissionOption> {
    let option = |(index, choice): (usize, &String)| {
        PermissionOption::new(format!("{CHOICE}{index}"), visible(choice), PermissionOptionKind::AllowOnce)
    };
    let none = PermissionOption::new(DENY, "None of these", PermissionOptionKind::RejectOnce);
    choices.iter().enumerate().map(option).chain([none]).collect()
}

fn listed(permissions: &[Permission]) -> String {
    permissions.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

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

pub(super) const ONCE: &str = "once";
pub(super) const SESSION: &str = "session";
const CHOICE: &str = "choice-";
const DENY: &str = "deny";

pub(super) struct EditorApprover(pub Arc<Mutex<Updates>>);

#[async_trait]
impl Approver for EditorApprover {
    /// If this is dropped, the request is withdrawn from the editor.
    async fn approve(&self, Question { request, diffs, choices, .. }: Question) -> Answer {
        let Some(asked) = self.ask(&request, &diffs, &choices) else { return Answer::Deny(String::new()) };
        match asked.block_task().await.map(|response| response.outcome) {
            Ok(RequestPermissionOutcome::Selected(chosen)) => match &*chosen.option_id.to_string() {
                ONCE => Answer::Once,
                SESSION => Answer::Session,
                id => {
                    let choice = id.strip_prefix(CHOICE).and_then(|index| choices.get(index.parse::<usize>().ok()?));
                    choice.map_or(Answer::Deny(String::new()), |choice| Answer::Reply(choice.clone()))
                }
            },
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
    [PermissionOption::new(ONCE, yes, PermissionOptionKind::AllowOnce)]
        .into_iter()
        .chain(for_session)
        .chain([PermissionOption::new(DENY, no, PermissionOptionKind::RejectOnce)])
        .collect()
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

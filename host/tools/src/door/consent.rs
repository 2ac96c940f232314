//! Which uses of a grant need no asking, and the one queue in which the others wait.

mod standing;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_protocol::{Answer, Code, EventKind, FileDiff, Permission, PermissionRequest, Rule, ToolError, Verdict};
use serde_json::{Map, Value};
use tokio::sync::watch;

use super::{Ask, Call, plain_arguments};
use crate::bash::BuildOutput;
use crate::files::text::listed;
pub use standing::{Approval, Standing};
use standing::{EDITS_AND_COMMANDS, Terms};

/// Whoever answers for the user.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Answers the request at the head of the queue. A session asks one at a time, oldest first. If the request
    /// expires or its agent is stopped, this future is dropped, so a late answer can never reach a later request.
    async fn approve(&self, question: Question) -> Answer;

    /// Whether it can put a question with [choices](Question::choices) to a person. If so, the main agent gets `Ask`.
    fn takes_choices(&self) -> bool {
        false
    }
}

/// The head of the permission queue.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// What is asked, and by whom.
    pub request: PermissionRequest,
    /// The arguments of the call that waits, under the tool's own names and as any hook has left them.
    pub arguments: Map<String, Value>,
    /// The changes that the request's `detail` spells out, if it is a diff.
    pub diffs: Vec<FileDiff>,
    /// If there are any, the request's `detail` is a question of the model's, and wants an [`Answer::Reply`].
    pub choices: Vec<String>,
    /// The live length of the queue, this request included.
    pub queue_length: watch::Receiver<usize>,
}

impl Question {
    /// How many requests wait behind this one now.
    pub fn behind(&self) -> usize {
        self.queue_length.borrow().saturating_sub(1)
    }
}

/// What a session may do unasked, and who is asked about the rest. The default allows nothing and asks nobody.
#[derive(Default)]
pub struct Consent {
    allowed: Vec<Permission>,
    approver: Option<Arc<dyn Approver>>,
    expiry: Option<Duration>,
    /// What was allowed for the session, by agent name.
    remembered: Mutex<Vec<(Arc<str>, Permission)>>,
    terms: Mutex<Terms>,
    build_output: BuildOutput,
    /// Held by the head of the queue. Tokio's mutex is fair, and a dropped waiter leaves from anywhere.
    head: tokio::sync::Mutex<()>,
    queue_length: watch::Sender<usize>,
    last_id: AtomicU64,
    went_unasked: AtomicBool,
}

impl Consent {
    /// `allowed` needs no asking; its paths must be canonical. A request that waits past `expiry` is denied.
    pub fn new(allowed: Vec<Permission>, approver: Option<Arc<dyn Approver>>, expiry: Option<Duration>) -> Self {
        Self { allowed, approver, expiry, ..Self::default() }
    }

    /// All that the agent named `agent` may do unasked, before its grant is applied.
    pub fn allowed(&self, agent: &str) -> Vec<Permission> {
        let wide = self.rule_for_all().map(|_| EDITS_AND_COMMANDS);
        let remembered = self.remembered.lock();
        let own = remembered.iter().filter(|(name, _)| &**name == agent).map(|(_, permission)| permission);
        self.allowed.iter().chain(own).chain(wide.iter().flatten()).cloned().collect()
    }

    /// What every agent may do unasked from the session's start, before its grant is applied.
    pub fn allowed_from_start(&self) -> &[Permission] {
        &self.allowed
    }

    /// The rule that lets the agent named `agent` use `need` unasked.
    pub fn rule_for(&self, agent: &str, need: &Permission) -> Option<Rule> {
        if let Some(held) = self.allowed.iter().find(|held| held.covers(need)) {
            return Some(Rule::Allow(held.clone()));
        }
        if let Some(rule) = is_edit_or_command(need).then(|| self.rule_for_all()).flatten() {
            return Some(rule);
        }
        let remembered = self.remembered.lock();
        let (_, held) = remembered.iter().find(|(name, held)| &**name == agent && held.covers(need))?;
        Some(Rule::Remembered(held.clone()))
    }

    /// Whether there is anybody to ask.
    pub fn is_attended(&self) -> bool {
        self.approver.is_some()
    }

    /// How many requests are waiting for an answer.
    pub fn queue_length(&self) -> usize {
        *self.queue_length.borrow()
    }

    /// What commands may change without a question, under [`Approval::Effects`].
    pub(crate) fn build_output(&self) -> &BuildOutput {
        &self.build_output
    }

    /// Records that a need was denied for want of anybody to ask.
    pub(crate) fn note_unasked(&self) {
        self.went_unasked.store(true, Ordering::Relaxed);
    }

    /// Whether a need was denied for want of anybody to ask, since this was last called.
    pub fn take_went_unasked(&self) -> bool {
        self.went_unasked.swap(false, Ordering::Relaxed)
    }

    /// Returns the deciding rule, unless there was nothing to decide.
    pub(super) async fn obtain(&self, call: &Call, mut ask: Ask) -> Result<Option<Rule>, ToolError> {
        let mut rule = None;
        ask.needs.retain(|need| self.rule_for(call.caller().name(), need).map(|found| rule = Some(found)).is_none());
        if ask.needs.is_empty() {
            return Ok(rule);
        }
        let wanted = listed(ask.needs.iter().map(ToString::to_string));
        let (code, rule, why) = match self.ask(call, ask).await {
            (Verdict::Once, _) => return Ok(Some(Rule::ApprovedOnce)),
            (Verdict::Session, _) => return Ok(Some(Rule::ApprovedForSession)),
            (Verdict::AllForSession, _) => return Ok(Some(Rule::AllForSession)),
            (Verdict::AllInProject, _) => return Ok(Some(Rule::AllInProject)),
            (Verdict::Denied, reason) if reason.is_empty() => (Code::Rejected, Rule::User, "the user refused".into()),
            (Verdict::Denied, reason) => (Code::Rejected, Rule::User, format!("the user refused, saying: {reason}")),
            (Verdict::Expired, _) => (Code::Rejected, Rule::Expired, "nobody answered in time".into()),
            (Verdict::Aborted, _) => (Code::Aborted, Rule::Aborted, "the agent was interrupted".into()),
            (Verdict::Unattended, _) => {
                self.note_unasked();
                (
                    Code::NeedsApproval,
                    Rule::Unattended,
                    "nobody can be asked. The user can permit it with --allow".into(),
                )
            }
        };
        let message = format!("Not done: this needs `{wanted}`, and {why}. Do not try to get around this.");
        Err(ToolError { code, message, rule: Some(rule) })
    }

    /// Puts `ask` to the user whether or not it is allowed. Returns the verdict, and the reason given for a denial.
    pub async fn ask(&self, call: &Call, ask: Ask) -> (Verdict, String) {
        self.enqueue(call, ask, vec![]).await
    }

    /// Puts a model's question to the user, in its turn. Returns the verdict, and the user's words if there were any.
    pub async fn inquire(&self, call: &Call, question: String, choices: Vec<String>) -> (Verdict, String) {
        self.enqueue(call, Ask { detail: question, ..Ask::default() }, choices).await
    }

    async fn enqueue(&self, call: &Call, ask: Ask, choices: Vec<String>) -> (Verdict, String) {
        let caller = call.caller();
        let request = PermissionRequest {
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            agent: caller.name().to_string(),
            call_id: call.id().into(),
            tool: call.tool_name().into(),
            offers_all: self.approval() == Approval::Effects && ask.needs.iter().any(is_edit_or_command),
            stage: ask.stage,
            needs: ask.needs,
            remember: ask.remember,
            detail: ask.detail,
        };
        let mut place = PlaceInQueue::join(self, call, &request);
        let Some(approver) = &self.approver else {
            place.verdict = Verdict::Unattended;
            return (place.verdict, String::new());
        };
        let expiry = async {
            match self.expiry {
                Some(expiry) => tokio::time::sleep(expiry).await,
                None => std::future::pending().await,
            }
        };
        // Held until `place` is gone, so that the next request cannot appear before this one has left.
        let mut head = None;
        let (verdict, reason) = tokio::select! {
            biased;
            () = caller.cancellation().cancelled() => (Verdict::Aborted, String::new()),
            () = expiry => (Verdict::Expired, String::new()),
            answered = async {
                head = Some(self.head.lock().await);
                self.put_to(&**approver, call, request, ask.diffs, choices).await
            } => answered,
        };
        place.verdict = verdict;
        drop(place);
        drop(head);
        (verdict, reason)
    }

    async fn put_to(
        &self,
        approver: &dyn Approver,
        call: &Call,
        request: PermissionRequest,
        diffs: Vec<FileDiff>,
        choices: Vec<String>,
    ) -> (Verdict, String) {
        let (caller, agent) = (call.caller(), call.caller().name());
        // An earlier answer may have covered this request while it waited.
        let is_answered = |need| {
            matches!(self.rule_for(agent, need), Some(Rule::Remembered(_) | Rule::AllForSession | Rule::AllInProject))
        };
        if !request.needs.is_empty() && request.needs.iter().all(is_answered) {
            return (Verdict::Session, String::new());
        }
        let (remember, offers_all, is_inquiry) = (request.remember.clone(), request.offers_all, !choices.is_empty());
        let arguments = plain_arguments(call.tool_name(), call.arguments()).unwrap_or_default();
        let question = Question { request, arguments, diffs, choices, queue_length: self.queue_length.subscribe() };
        match approver.approve(question).await {
            Answer::Session if !remember.is_empty() => {
                self.remembered.lock().extend(remember.into_iter().map(|permission| (agent.into(), permission)));
                (Verdict::Session, String::new())
            }
            Answer::AllInProject if offers_all => match self.allow_all_in_project() {
                Ok(()) => (Verdict::AllInProject, String::new()),
                Err(error) => {
                    let text = format!("That answer cannot be stored ({error}), so it holds for this session only.");
                    let _ = caller.emit(EventKind::Notice { text });
                    self.allow_all_for_session()
                }
            },
            Answer::AllForSession if offers_all => self.allow_all_for_session(),
            Answer::Once | Answer::Session | Answer::AllForSession | Answer::AllInProject => {
                (Verdict::Once, String::new())
            }
            Answer::Reply(words) if is_inquiry => (Verdict::Once, words),
            Answer::Deny(reason) | Answer::Reply(reason) => (Verdict::Denied, reason),
        }
    }

    fn allow_all_for_session(&self) -> (Verdict, String) {
        self.terms.lock().allows_all_for_session = true;
        (Verdict::AllForSession, String::new())
    }
}

fn is_edit_or_command(need: &Permission) -> bool {
    EDITS_AND_COMMANDS.iter().any(|wide| wide.covers(need))
}

/// A place in the queue. However it is left, even by being dropped, the queue and the log hear of it.
struct PlaceInQueue<'a> {
    consent: &'a Consent,
    call: &'a Call,
    request_id: u64,
    verdict: Verdict,
}

impl<'a> PlaceInQueue<'a> {
    fn join(consent: &'a Consent, call: &'a Call, request: &PermissionRequest) -> Self {
        consent.queue_length.send_modify(|length| *length += 1);
        // If the log fails, the sink cancels the run, which denies this request.
        let _ = call.caller().emit(EventKind::PermissionRequested { request: request.clone() });
        Self { consent, call, request_id: request.id, verdict: Verdict::Aborted }
    }
}

impl Drop for PlaceInQueue<'_> {
    fn drop(&mut self) {
        self.consent.queue_length.send_modify(|length| *length -= 1);
        let _ = self
            .call
            .caller()
            .emit(EventKind::PermissionResolved { request_id: self.request_id, verdict: self.verdict });
    }
}

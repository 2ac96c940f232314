//! Plan and Goal mode: the limit that makes them read-only, and the tools that lead out of them.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_protocol::{Code, EventKind, Mode, ProposalKind, Rule, ToolError, ToolOutcome, ToolSpec, Verdict};
use remit_sandbox::Limit;
use remit_tools::{Ask, Call, Caller, Tool};
use serde::Deserialize;

use crate::agent::Inbox;
use crate::log::Recorder;
use crate::names::{MODE_TOOLS, SUBMIT_GOAL, SUBMIT_PLAN, TASK, VERIFY_GOAL};

/// How far the current prompt has got with a plan or goal. It is never restored from the log, so nothing pending
/// replays after a restart.
#[derive(Default)]
pub(crate) struct Negotiation(Mutex<Stage>);

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    Idle,
    /// Submitted with nobody to approve it: this text is the prompt's output.
    Unapproved(String),
    /// Approved, with a goal's criteria while they are not all verified.
    Approved { unverified: Vec<String> },
}

impl Negotiation {
    pub(crate) fn stage(&self) -> Stage {
        self.0.lock().clone()
    }

    pub(crate) fn set(&self, stage: Stage) {
        *self.0.lock() = stage;
    }

    fn unverified(&self) -> Vec<String> {
        if let Stage::Approved { unverified } = self.stage() { unverified } else { vec![] }
    }

    /// What to tell an agent that stops short of its goal.
    pub(crate) fn reminder(&self) -> Option<String> {
        let criteria = self.unverified();
        (!criteria.is_empty()).then(|| {
            format!(
                "The goal is not verified yet. Meet each criterion, check it, then call {VERIFY_GOAL}:\n{}",
                numbered(&criteria)
            )
        })
    }
}

/// What `mode` takes away from the main agent.
pub(crate) fn limit(mode: Mode, explore_while_planning: bool, negotiation: &Negotiation) -> Limit {
    let limit = Limit::new(Rule::Mode(mode));
    let (limit, own_tool) = match mode {
        Mode::Agent => (limit, (!negotiation.unverified().is_empty()).then_some(VERIFY_GOAL)),
        Mode::Plan | Mode::Goal => {
            let limit = limit
                .read_only()
                .without_tools(["Edit", "Write"])
                .without_tools((!explore_while_planning).then_some(TASK));
            (limit, Some(if mode == Mode::Plan { SUBMIT_PLAN } else { SUBMIT_GOAL }))
        }
    };
    limit.without_tools(MODE_TOOLS.into_iter().filter(|tool| Some(*tool) != own_tool))
}

pub(crate) fn tools(
    recorder: &Arc<Recorder>,
    negotiation: &Arc<Negotiation>,
    inbox: &Arc<Inbox>,
) -> [Arc<dyn Tool>; 3] {
    let submit = |kind| {
        Arc::new(Submit { kind, recorder: recorder.clone(), negotiation: negotiation.clone(), inbox: inbox.clone() })
    };
    [submit(ProposalKind::Plan), submit(ProposalKind::Goal), Arc::new(VerifyGoal { negotiation: negotiation.clone() })]
}

fn numbered(items: &[String]) -> String {
    (1..).zip(items).fold(String::new(), |mut text, (number, item)| {
        let _ = writeln!(text, "{number}. {}", item.trim());
        text
    })
}

struct Submit {
    kind: ProposalKind,
    recorder: Arc<Recorder>,
    negotiation: Arc<Negotiation>,
    inbox: Arc<Inbox>,
}

#[derive(Deserialize)]
struct Proposal {
    #[serde(default, alias = "goal", alias = "title")]
    summary: String,
    #[serde(rename = "steps", alias = "criteria")]
    items: Vec<String>,
}

impl Submit {
    /// The tool's name, what it submits, and what that is a list of.
    fn words(&self) -> (&'static str, &'static str, &'static str) {
        match self.kind {
            ProposalKind::Plan => (SUBMIT_PLAN, "plan", "steps"),
            ProposalKind::Goal => (SUBMIT_GOAL, "goal", "criteria"),
        }
    }

    async fn store(&self, call: &Call, text: &str) -> Result<(), ToolError> {
        let (recorder, noun, kept) = (self.recorder.clone(), self.words().1, text.to_owned());
        let keep = move |_: &Call| {
            let stored = recorder.store.files(&recorder.session).and_then(|files| {
                let number = files.iter().filter(|file| file.ends_with(".md")).count() + 1;
                recorder.store.keep(&recorder.session, &format!("{noun}-{number}.md"), &kept)
            });
            stored.map_err(|error| ToolError::io(format!("The {noun} could not be stored"), &error))
        };
        let event = EventKind::Proposal { kind: self.kind, text: text.into(), stored: call.blocking(keep).await? };
        call.caller().emit(event).map_err(|error| ToolError::new(Code::Failed, error.to_string()))
    }
}

#[async_trait]
impl Tool for Submit {
    fn name(&self) -> &str {
        self.words().0
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        let (name, noun, items) = self.words();
        let schema = serde_json::json!({
            "type": "object",
            "properties": {"summary": {"type": "string"}, items: {"type": "array", "items": {"type": "string"}}},
            "required": ["summary", items],
        });
        ToolSpec::new(
            name,
            format!("Submit the {noun} for the user's approval: a short summary, and concrete {items}."),
            schema,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let (_, noun, items_are) = self.words();
        let Proposal { summary, items } = call.args()?;
        if items.iter().all(|item| item.trim().is_empty()) {
            return Err(ToolError::new(
                Code::InvalidArguments,
                format!("A {noun} needs at least one entry in `{items_are}`."),
            ));
        }
        let text = format!("{}\n\n{}", summary.trim(), numbered(&items)).trim().to_owned();
        self.store(call, &text).await?;
        let consent = call.tools().consent();
        let (stage, reply) = if consent.is_attended() {
            match consent.ask(call, Ask { detail: text.clone(), ..Ask::default() }).await {
                (Verdict::Once | Verdict::Session, _) => {}
                (Verdict::Denied, feedback) => {
                    let message =
                        format!("The user rejected the {noun}. Revise it and submit again, or ask. {feedback}");
                    return Err(ToolError {
                        code: Code::Rejected,
                        message: message.trim().into(),
                        rule: Some(Rule::User),
                    });
                }
                _ => {
                    return Err(ToolError::new(
                        Code::Aborted,
                        format!("The {noun} got no answer, so nothing may be changed."),
                    ));
                }
            }
            match self.kind {
                ProposalKind::Plan => {
                    (Stage::Approved { unverified: vec![] }, "Approved. You are in Agent mode now: carry out the plan.")
                }
                ProposalKind::Goal => (
                    Stage::Approved { unverified: items },
                    "Approved. You are in Agent mode now: meet the criteria, then call VerifyGoal.",
                ),
            }
        } else {
            (Stage::Unapproved(text), "Stored. Nobody is here to approve it, so it is this run's output.")
        };
        self.negotiation.set(stage);
        self.inbox.hand_back.store(true, Ordering::Relaxed);
        Ok(ToolOutcome::ok(reply))
    }

    fn winds_down(&self) -> bool {
        true
    }
}

struct VerifyGoal {
    negotiation: Arc<Negotiation>,
}

#[derive(Deserialize)]
struct Verification {
    checks: Vec<Check>,
}

#[derive(Deserialize)]
struct Check {
    criterion: usize,
    met: bool,
    evidence: String,
}

#[async_trait]
impl Tool for VerifyGoal {
    fn name(&self) -> &str {
        VERIFY_GOAL
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        const SCHEMA: &str = r#"{"type":"object","properties":{"checks":{"type":"array","items":{"type":"object","properties":{"criterion":{"type":"integer","description":"Its number"},"met":{"type":"boolean"},"evidence":{"type":"string","description":"What you ran or read, and what it showed"}},"required":["criterion","met","evidence"]}}},"required":["checks"]}"#;
        ToolSpec::new(
            VERIFY_GOAL,
            "Report on every criterion of the approved goal, after checking each yourself.",
            SCHEMA,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let Verification { checks } = call.args()?;
        let negotiation = &self.negotiation;
        let is_met = |number| {
            checks.iter().any(|check| check.criterion == number && check.met && !check.evidence.trim().is_empty())
        };
        let open = (1..).zip(negotiation.unverified()).filter(|(number, _)| !is_met(*number));
        let open: Vec<_> = open.map(|(number, criterion)| format!("{number}. {criterion}")).collect();
        if !open.is_empty() {
            let message = format!(
                "Not met, or without evidence:\n{}\nKeep working, then report on all criteria again.",
                open.join("\n")
            );
            return Err(ToolError::new(Code::Failed, message));
        }
        negotiation.set(Stage::Approved { unverified: vec![] });
        Ok(ToolOutcome::ok("Every criterion is verified. Give your final answer."))
    }
}

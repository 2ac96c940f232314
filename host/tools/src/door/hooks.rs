//! Code that is told what an agent is about to do, or has done, and can block it or add context.

use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::text::{head_and_tail, one_line};
use remit_protocol::{Code, Content, EventKind, Permission, Rule, ToolCall, ToolError, ToolOutcome, Verdict};

use super::{Ask, Call, Caller, Tools};

/// The most of a hook's reason or context that is passed on.
const MAX_CHARS: usize = 10_000;

/// Watches the main agent and every delegate. It can never widen a grant or lift a deny.
#[async_trait]
pub trait Hook: Send + Sync {
    /// What refusals and the log call it.
    fn name(&self) -> &str;

    /// Is called at every [`Moment`], and the agent waits. It is dropped if the agent is interrupted. A hook that guards
    /// calls and cannot reach a verdict should block.
    async fn react(&self, occasion: Occasion<'_>) -> Reaction;
}

/// What a [`Hook`] is told.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Occasion<'a> {
    /// What is happening.
    pub moment: Moment<'a>,
    /// The session's id.
    pub session: &'a str,
    /// The agent that it happens to.
    pub caller: &'a Caller,
    /// The session's tools and workspace.
    pub tools: &'a Arc<Tools>,
}

/// When hooks run, and what [blocking](Reaction::block) does then.
#[derive(Clone, Copy, Debug)]
pub enum Moment<'a> {
    /// Before the first prompt since the session was opened. It cannot be blocked.
    SessionStart {
        /// Whether it continues a stored session.
        is_resumed: bool,
    },
    /// Before a message of the user's joins the conversation. A blocked one never does.
    Prompt {
        /// The message, without its attachments.
        text: &'a str,
    },
    /// Before a call of a tool that the grant holds. A blocked call is not run, and the model is told why.
    BeforeTool {
        /// The call, with the tool's name spelled as the tool spells it.
        call: &'a ToolCall,
    },
    /// After a call that no hook blocked, however it ended. The reason for blocking is added to its result.
    AfterTool {
        /// The call as it was run.
        call: &'a ToolCall,
        /// Its result.
        outcome: &'a ToolOutcome,
    },
    /// When an agent has answered and would stop. If it is blocked, it is told why and goes on.
    Stop {
        /// Its answer.
        answer: &'a str,
        /// Whether it has gone on for a hook since it was last prompted.
        is_repeat: bool,
    },
}

/// What a [`Hook`] answers. The default lets all go on as if there were no hook.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reaction {
    /// Blocks what is happening, for this reason.
    pub block: Option<String>,
    /// Text for the model.
    pub context: Option<String>,
    /// Text for the user.
    pub notice: Option<String>,
    /// Interrupts the agent.
    pub interrupt: bool,
    /// Before a call: JSON to run it with instead. That is checked as the model's would be, by the other hooks too.
    pub arguments: Option<String>,
    /// Before a call: has the user asked about it, for this reason, even if it is allowed.
    pub ask: Option<String>,
    /// Before a call: approves it in the user's place. That never covers a command's `needs` or connections.
    pub approve: bool,
}

impl Reaction {
    /// Blocks, for `reason`.
    pub fn block(reason: impl Into<String>) -> Self {
        Self { block: Some(reason.into()), ..Self::default() }
    }

    /// Gives the model `text`.
    pub fn context(text: impl Into<String>) -> Self {
        Self { context: Some(text.into()), ..Self::default() }
    }
}

/// What all the hooks have said about one moment.
#[derive(Debug, Default)]
pub struct Heard {
    /// Who has blocked it, and why.
    pub blocks: Vec<String>,
    /// Text for the model.
    pub context: Vec<String>,
}

#[derive(Default)]
pub(super) struct Hooks {
    session: String,
    list: Vec<Arc<dyn Hook>>,
}

/// A call that no hook has blocked.
pub(super) struct Cleared {
    pub call: ToolCall,
    /// Why a hook wants the user asked.
    pub question: Option<String>,
    pub approval: Option<Rule>,
    /// For the model, beside the result.
    pub notes: Vec<String>,
}

impl Tools {
    /// Has `hooks` told, in this order, of what happens in the session with the id `session`. Only the first call counts.
    pub fn set_hooks(&self, session: String, list: Vec<Arc<dyn Hook>>) {
        let _ = self.hooks.set(Hooks { session, list });
    }

    fn hooks(&self) -> &[Arc<dyn Hook>] {
        self.hooks.get().map_or(&[], |hooks| &hooks.list)
    }

    /// Whether there is any hook.
    pub fn has_hooks(&self) -> bool {
        !self.hooks().is_empty()
    }

    /// Tells every hook of `moment`.
    pub async fn tell_hooks(self: &Arc<Self>, caller: &Caller, moment: Moment<'_>) -> Heard {
        let mut heard = Heard::default();
        for hook in self.hooks() {
            let Reaction { block, context, .. } = self.consult(&**hook, caller, moment).await;
            heard.blocks.extend(block.map(|reason| format!("The hook {} says: {reason}", hook.name())));
            heard.context.extend(context);
        }
        heard
    }

    /// One hook's reaction, with its notice given and its interruption done.
    async fn consult(self: &Arc<Self>, hook: &dyn Hook, caller: &Caller, moment: Moment<'_>) -> Reaction {
        let session = self.hooks.get().map_or("", |hooks| &hooks.session);
        let reacting = hook.react(Occasion { moment, session, caller, tools: self });
        let mut reaction = caller.cancellation().run_until_cancelled(reacting).await.unwrap_or_default();
        for text in [&mut reaction.block, &mut reaction.context, &mut reaction.notice].into_iter().flatten() {
            *text = head_and_tail(text.trim(), MAX_CHARS, |count| format!("\n[{count} characters left out]\n")).into();
        }
        reaction.context.take_if(|text| text.is_empty());
        if let Some(notice) = &reaction.notice {
            // If the log fails, so does whatever comes next.
            let _ = caller.emit(EventKind::Notice { text: format!("Hook {}: {notice}", hook.name()) });
        }
        if reaction.interrupt {
            caller.cancellation().cancel();
        }
        reaction
    }

    /// Puts a call to each hook. Those that came before the last one to rewrite it then see it once more.
    pub(super) async fn clear(self: &Arc<Self>, caller: &Caller, call: ToolCall) -> Result<Cleared, ToolError> {
        let mut cleared = Cleared { call, question: None, approval: None, notes: vec![] };
        let (asked_for, mut last_to_rewrite) = (cleared.call.arguments.clone(), 0);
        for (index, hook) in self.hooks().iter().enumerate() {
            if self.put_to(&**hook, caller, &mut cleared).await? {
                last_to_rewrite = index;
            }
        }
        for hook in &self.hooks()[..last_to_rewrite] {
            if self.put_to(&**hook, caller, &mut cleared).await? {
                return Err(blocked(&**hook, "it and a later hook disagree about the call's arguments."));
            }
        }
        if cleared.call.arguments != asked_for {
            let text = format!("A hook changed this call's arguments to {}", one_line(&cleared.call.arguments, 2_000));
            let _ = caller.emit(EventKind::Notice { text: text.clone() });
            cleared.notes.push(text);
        }
        Ok(cleared)
    }

    /// Returns whether `hook` rewrote the call.
    async fn put_to(
        self: &Arc<Self>,
        hook: &dyn Hook,
        caller: &Caller,
        so_far: &mut Cleared,
    ) -> Result<bool, ToolError> {
        let reaction = self.consult(hook, caller, Moment::BeforeTool { call: &so_far.call }).await;
        if let Some(reason) = reaction.block {
            return Err(blocked(hook, &reason));
        }
        let parsed = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
        let rewritten = reaction.arguments.filter(|new| parsed(new) != parsed(&so_far.call.arguments));
        if let Some(arguments) = &rewritten {
            so_far.call.arguments.clone_from(arguments);
            // What was approved is no longer what would run.
            so_far.approval = None;
        }
        if reaction.approve {
            so_far.approval = Some(Rule::Hook(hook.name().into()));
        }
        if let Some(reason) = reaction.ask {
            so_far.question = Some(format!("The hook {} wants you asked. {reason}", hook.name()));
        }
        let context = reaction.context.filter(|text| !so_far.notes.contains(text));
        so_far.notes.extend(context);
        Ok(rewritten.is_some())
    }

    /// Tells the hooks of a call's result, and adds to it what they have to say.
    pub(super) async fn review(self: &Arc<Self>, caller: &Caller, cleared: Cleared, outcome: &mut ToolOutcome) {
        let heard = self.tell_hooks(caller, Moment::AfterTool { call: &cleared.call, outcome }).await;
        let notes = cleared.notes.into_iter().chain(heard.blocks).chain(heard.context);
        // Instructions must stay the last content.
        let end = outcome.content.len().saturating_sub(outcome.details.instructions.len());
        outcome.content.splice(end..end, notes.map(|note| Content::text(format!("[{note}]"))));
    }
}

fn blocked(hook: &dyn Hook, reason: &str) -> ToolError {
    ToolError::denied(
        Rule::Hook(hook.name().into()),
        format!("Not done: the hook {} blocked it: {reason}", hook.name()),
    )
}

impl Cleared {
    /// Asks the user if a hook wants that, and notes on `call` who has approved it.
    pub async fn settle(&self, call: &Call) -> Result<(), ToolError> {
        let Some(question) = &self.question else {
            self.approval.iter().for_each(|rule| call.approve(rule.clone()));
            return Ok(());
        };
        let needs = vec![Permission::Tool(Some(self.call.name.clone()))];
        let ask = Ask { needs, detail: format!("{question}\n{}", self.call.arguments), ..Ask::default() };
        let consent = call.tools().consent();
        let (code, rule, why) = match consent.ask(call, ask).await {
            (Verdict::Once | Verdict::Session | Verdict::AllForSession | Verdict::AllInProject, _) => {
                call.approve(Rule::ApprovedOnce);
                return Ok(());
            }
            (Verdict::Denied, reason) => (Code::Rejected, Rule::User, format!("the user refused. {reason}")),
            (Verdict::Expired, _) => (Code::Rejected, Rule::Expired, "nobody answered in time.".into()),
            (Verdict::Aborted, _) => (Code::Aborted, Rule::Aborted, "the agent was interrupted.".into()),
            (Verdict::Unattended, _) => {
                consent.note_unasked();
                (Code::NeedsApproval, Rule::Unattended, "nobody can be asked.".into())
            }
        };
        let message = format!("Not done: a hook wants the user's approval, and {}", why.trim_end());
        Err(ToolError { code, message, rule: Some(rule) })
    }
}

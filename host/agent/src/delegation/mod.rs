//! Bounded delegates behind the one `Task` tool.

mod background;
mod drafts;
mod lanes;
mod report;
mod roster;
mod run;
mod shared;
mod waiting;

use std::fmt::Write;
use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::text::one_line;
use remit_protocol::{Code, Model, Rule, ToolError, ToolOutcome, ToolSpec};
use remit_tools::draft::Drafts;
use remit_tools::files::args::loose;
use remit_tools::{Call, Caller, Tool};
use serde::{Deserialize, Deserializer};

pub(crate) use background::{Background, Report};
use drafts::Apply;
pub(crate) use drafts::{isolated, left_over};
pub(crate) use lanes::Lanes;
pub(crate) use roster::{Roster, delegate_caller, owned_paths};
pub(crate) use shared::Shared;
use waiting::{TaskStop, TaskWait};

use crate::agent::Inbox;
use crate::budget::Budget;
use crate::catalog::Definition;
use crate::names::TASK;

/// Descriptions written for other hosts can run to pages of examples, and are paid for in every request.
const MAX_DESCRIPTION_CHARS: usize = 400;

const SCHEMA: &str = r#"{"type":"object","properties":{"agent":{"type":"string"},"task":{"type":"string"},"description":{"type":"string","description":"Short label"},"ownership":{"type":"array","items":{"type":"string"},"description":"Only it can change these paths, and no others"},"resume":{"type":"string","description":"Earlier delegate's id. New ownership replaces its old"},"background":{"type":"boolean","description":"Return its id at once. Its report comes when it ends"},"draft":{"type":"boolean","description":"Work in a private copy, which changes nothing until you Apply it. Several can try one change"}},"required":["agent","task"]}"#;

/// What an agent that may delegate hands down.
#[derive(Clone)]
pub(crate) struct Parent {
    pub(crate) roster: Arc<Roster>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) budget: Budget,
    /// Set when the parent is itself a delegate: the only agents that it may call.
    pub(crate) delegates: Option<Vec<String>>,
    /// Where reports from the background go. Direct calls have no later request to hear them in, so they always wait.
    pub(crate) inbox: Option<Arc<Inbox>>,
}

/// The tools of delegation, as they are registered.
pub(crate) fn tools(drafts: &Arc<Drafts>, lanes: &Arc<Lanes>) -> Vec<Arc<dyn Tool>> {
    let apply = Apply { drafts: drafts.clone(), lanes: lanes.clone() };
    vec![Arc::new(Task::default()), Arc::new(TaskWait::default()), Arc::new(TaskStop::default()), Arc::new(apply)]
}

impl Parent {
    /// `caller`, able to delegate as this parent.
    pub(crate) fn empower(self, caller: Caller) -> Caller {
        let inbox = self.inbox.clone().unwrap_or_default();
        let caller = caller.with_own(Arc::new(TaskWait(inbox.clone()))).with_own(Arc::new(TaskStop(inbox)));
        caller.with_own(Arc::new(Task { parent: Some(self) }))
    }

    fn offered(&self) -> impl Iterator<Item = &Definition> {
        self.roster.catalog.definitions.iter().filter(|definition| self.admit(definition).is_ok())
    }

    /// The definition called `name`, if this parent may run it.
    fn choose(&self, name: &str) -> Result<&Definition, ToolError> {
        let offer = |mut error: ToolError| {
            let names: Vec<_> = self.offered().map(|definition| definition.name.as_str()).collect();
            let _ = write!(error.message, " You can call: {}.", names.join(", "));
            error
        };
        let missing = || offer(ToolError::new(Code::NotFound, format!("No agent is named {name}.")));
        let definition = self.roster.catalog.get(name).ok_or_else(missing)?;
        self.admit(definition).map_err(offer)?;
        Ok(definition)
    }

    fn admit(&self, definition: &Definition) -> Result<(), ToolError> {
        let name = &definition.name;
        self.roster.admit(definition)?;
        match &self.delegates {
            Some(listed) if !listed.iter().any(|listed| definition.is_named(listed)) => Err(ToolError::denied(
                Rule::Delegates,
                format!("Your definition does not list {name} among its delegates."),
            )),
            Some(_) if definition.tools.writes() => Err(ToolError::denied(
                Rule::Delegates,
                format!("{name} can write, and a delegate's delegates must be read-only."),
            )),
            _ => Ok(()),
        }
    }
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(alias = "subagent_type")]
    agent: String,
    #[serde(alias = "prompt")]
    task: String,
    description: Option<String>,
    #[serde(alias = "fileOwnership", default, deserialize_with = "list")]
    ownership: Vec<String>,
    resume: Option<String>,
    #[serde(default, deserialize_with = "loose", alias = "run_in_background")]
    background: Option<bool>,
    #[serde(default, deserialize_with = "loose")]
    draft: Option<bool>,
    /// How models that know other hosts ask for a draft.
    isolation: Option<String>,
}

impl Arguments {
    fn asks_for_draft(&self) -> bool {
        self.draft == Some(true) || matches!(self.isolation.as_deref(), Some("worktree" | "draft"))
    }
}

/// A list of strings, one string, or a list that the model wrote inside a string.
fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "`ownership` must be a list of paths, and `ids` a list of ids")]
    enum List {
        Many(Vec<String>),
        One(String),
    }
    Ok(match Option::deserialize(deserializer)? {
        Some(List::Many(items)) => items,
        Some(List::One(text)) if !text.is_empty() => serde_json::from_str(&text).unwrap_or_else(|_| vec![text]),
        _ => vec![],
    })
}

/// It is registered with no parent. An agent that may delegate gets an instance of its own.
#[derive(Default)]
struct Task {
    parent: Option<Parent>,
}

#[async_trait]
impl Tool for Task {
    fn name(&self) -> &str {
        TASK
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        let mut description =
            "Run a delegate, which sees only `task`, and get its report. Adjacent Task calls run in parallel. Agents:"
                .to_owned();
        for definition in self.parent.iter().flat_map(Parent::offered) {
            let summary = one_line(&definition.description.replace('\n', " "), MAX_DESCRIPTION_CHARS);
            let _ = write!(description, "\n{}: {summary}", definition.name);
        }
        ToolSpec::new(TASK, description, SCHEMA)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let no_model = || ToolError::new(Code::Unavailable, "Task needs a model, and this session has none.");
        let parent = self.parent.as_ref().ok_or_else(no_model)?;
        let arguments: Arguments = call.args()?;
        if arguments.task.trim().is_empty() {
            return Err(ToolError::new(
                Code::InvalidArguments,
                "`task` is empty. The delegate sees nothing else, so brief it fully.",
            ));
        }
        run::delegate(call, parent, parent.choose(&arguments.agent)?, arguments).await
    }

    fn winds_down(&self) -> bool {
        true
    }
}

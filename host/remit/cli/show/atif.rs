//! A session in the Agent Trajectory Interchange Format, which the Harbor harness reads. Each delegate is a trajectory
//! inside its parent's.

use std::collections::HashMap;
use std::io::{self, Write};

use remit::protocol::{Content, Event, EventKind, Part, Spend};
use serde_json::{Map, Value, json};

const VERSION: &str = "ATIF-v1.8";

pub fn write(events: &[Event], out: &mut impl Write) -> io::Result<()> {
    // In the order of their first events, so the root is first, and a parent comes before its delegates.
    let mut agents: Vec<Agent> = vec![];
    for event in events {
        let id = event.delegate.as_ref().map_or(remit::tools::MAIN_AGENT, |delegate| &delegate.agent_id);
        let index = agents.iter().position(|agent| agent.id == id).unwrap_or_else(|| {
            agents.push(Agent::new(id, event));
            agents.len() - 1
        });
        if let (EventKind::DelegateQueued { .. }, Some(delegate)) = (&event.kind, &event.delegate)
            && let Some(parent) = agents[index].parent(&agents[..index])
        {
            let reference = json!([{"trajectory_id": id}]);
            agents[parent].observe(&delegate.parent_tool_call_id, json!({"subagent_trajectory_ref": reference}));
        }
        agents[index].apply(event);
    }
    while let Some(agent) = agents.pop() {
        if agents.is_empty() {
            serde_json::to_writer_pretty(&mut *out, &agent.trajectory())?;
            return writeln!(out);
        }
        let parent = agent.parent(&agents).unwrap_or(0);
        agents[parent].spent_below += agent.spent_in_all();
        agents[parent].delegates.insert(0, agent.trajectory());
    }
    Err(io::Error::other("the session is empty"))
}

#[derive(Default)]
struct Agent {
    id: String,
    name: String,
    parent_id: String,
    session_id: String,
    model: Option<String>,
    steps: Vec<Step>,
    /// The step that made each call.
    calls: HashMap<String, usize>,
    spent: Spend,
    spent_below: Spend,
    delegates: Vec<Value>,
}

struct Step {
    fields: Value,
    results: Vec<Value>,
}

impl Agent {
    fn new(id: &str, first: &Event) -> Self {
        let name = first.delegate.as_ref().map_or("remit", |delegate| &delegate.agent_name);
        let parent_id = first.delegate.as_ref().and_then(|delegate| delegate.parent_agent_id.as_deref());
        let parent_id = parent_id.unwrap_or(remit::tools::MAIN_AGENT).into();
        Self { id: id.into(), name: name.into(), parent_id, ..Self::default() }
    }

    fn parent(&self, earlier: &[Self]) -> Option<usize> {
        earlier.iter().position(|agent| agent.id == self.parent_id)
    }

    fn apply(&mut self, Event { kind, at, .. }: &Event) {
        match kind {
            EventKind::Session { session_id, .. } => self.session_id.clone_from(session_id),
            EventKind::User { content } => {
                self.step(*at, json!({"source": "user", "message": Content::joined(content)}))
            }
            EventKind::Reminder { text } | EventKind::Report { text, .. } => {
                self.step(*at, json!({"source": "system", "message": text}))
            }
            EventKind::Compacted { summary, usage, .. } => {
                self.spent += *usage;
                let extra = json!({"context_management": {"type": "compaction", "boundary": "replace"}});
                self.step(*at, json!({"source": "system", "message": summary, "extra": extra}));
            }
            EventKind::Retry { usage: Some(usage), .. } => self.spent += *usage,
            EventKind::Assistant { model, parts, usage, .. } => {
                self.spent += *usage;
                self.model.get_or_insert_with(|| model.clone());
                self.calls.extend(Part::calls(parts).map(|call| (call.id.clone(), self.steps.len())));
                self.step(*at, reply(model, parts, usage));
            }
            // A call that no model made, as through `remit tool`. Those of a plugin are inside another call.
            EventKind::ToolStart { call_id, tool, arguments, within: None } if !self.calls.contains_key(call_id) => {
                self.calls.insert(call_id.clone(), self.steps.len());
                let calls = [tool_call(call_id, tool, arguments)];
                self.step(*at, json!({"source": "agent", "message": "", "tool_calls": calls, "llm_call_count": 0}));
            }
            EventKind::ToolEnd { call_id, outcome, .. } => {
                self.observe(call_id, json!({"content": outcome.text(), "extra": {"code": outcome.code}}));
            }
            _ => {}
        }
    }

    fn step(&mut self, at: u64, mut fields: Value) {
        let time = i64::try_from(at).ok().and_then(|at| jiff::Timestamp::from_microsecond(at).ok());
        fields["step_id"] = json!(self.steps.len() + 1);
        fields["timestamp"] = json!(time.map(|time| time.to_string()));
        self.steps.push(Step { fields, results: vec![] });
    }

    /// Adds `fields` to the one result of a call.
    fn observe(&mut self, call_id: &str, mut fields: Value) {
        let Some(step) = self.calls.get(call_id).map(|&index| &mut self.steps[index]) else { return };
        fields["source_call_id"] = call_id.into();
        let earlier = step.results.iter_mut().find(|result| result["source_call_id"] == call_id);
        match (earlier, fields) {
            (Some(Value::Object(earlier)), Value::Object(more)) => earlier.extend(more),
            (_, fields) => step.results.push(fields),
        }
    }

    fn spent_in_all(&self) -> Spend {
        let mut all = self.spent;
        all += self.spent_below;
        all
    }

    fn trajectory(mut self) -> Value {
        // The format wants at least one step.
        if self.steps.is_empty() {
            let fields = json!({"step_id": 1, "source": "system", "message": "This agent never began."});
            self.steps.push(Step { fields, results: vec![] });
        }
        let (spent, total_steps) = (self.spent_in_all(), self.steps.len());
        let steps = self.steps.into_iter().map(|Step { mut fields, results }| {
            if !results.is_empty() {
                fields["observation"] = json!({"results": results});
            }
            fields
        });
        json!({
            "schema_version": VERSION,
            "session_id": self.session_id,
            "trajectory_id": self.id,
            "agent": {"name": self.name, "version": env!("CARGO_PKG_VERSION"), "model_name": self.model},
            "notes": "The totals of tokens and cost include delegates, compaction and failed attempts.",
            "steps": Vec::from_iter(steps),
            "final_metrics": {
                "total_prompt_tokens": spent.tokens.input(),
                "total_completion_tokens": spent.tokens.output_tokens,
                "total_cached_tokens": spent.tokens.cache_read_tokens,
                "total_cost_usd": spent.cost_usd,
                "total_steps": total_steps,
            },
            "subagent_trajectories": self.delegates,
        })
    }
}

fn reply(model: &str, parts: &[Part], usage: &Spend) -> Value {
    let reasoning: String = parts
        .iter()
        .filter_map(|part| if let Part::Reasoning { text, .. } = part { Some(text.as_str()) } else { None })
        .collect();
    let calls = Vec::from_iter(Part::calls(parts).map(|call| tool_call(&call.id, &call.name, &call.arguments)));
    json!({
        "source": "agent",
        "model_name": model,
        "message": Part::joined(parts),
        "reasoning_content": (!reasoning.is_empty()).then_some(reasoning),
        "tool_calls": (!calls.is_empty()).then_some(calls),
        "llm_call_count": 1,
        "metrics": {
            "prompt_tokens": usage.tokens.input(),
            "completion_tokens": usage.tokens.output_tokens,
            "cached_tokens": usage.tokens.cache_read_tokens,
            "cost_usd": usage.cost_usd,
        },
    })
}

/// The format wants an object, so arguments that are none are kept beside an empty one.
fn tool_call(id: &str, tool: &str, arguments: &str) -> Value {
    let parsed = serde_json::from_str::<Map<String, Value>>(arguments).ok();
    let extra = parsed.is_none().then(|| json!({"raw_arguments": arguments}));
    json!({"tool_call_id": id, "function_name": tool, "arguments": parsed.unwrap_or_default(), "extra": extra})
}

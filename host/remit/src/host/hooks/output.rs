//! What a hook's exit code and output mean.

use remit_protocol::text::one_line;
use remit_tools::Reaction;
use serde_json::Value;

use super::Moments;
use super::input::JOINED;

const BLOCKING: i32 = 2;
/// A shell's codes for a program that it cannot run or cannot find. Higher ones stand for signals.
const CANNOT_RUN: i32 = 126;

pub(super) struct Ended {
    pub code: i32,
    pub output: String,
    pub errors: String,
}

/// `ended` is an error if the hook did not run to an end of its own.
pub(super) fn reaction(moments: Moments, input: &Value, ended: Result<Ended, String>) -> Reaction {
    let Ended { code, output, errors } = match ended {
        Ok(ended) if ended.code < CANNOT_RUN => ended,
        Ok(Ended { code, errors, .. }) => {
            return without_verdict(
                moments,
                format!("it cannot start or was killed (exit code {code}). {}", one_line(&errors, 300)),
            );
        }
        Err(cause) => return without_verdict(moments, cause),
    };
    let json = serde_json::from_str(output.trim_start_matches('\u{feff}')).ok().filter(Value::is_object);
    let mut reaction = match json {
        Some(json) => from_json(moments, input, &json),
        None if code == 0 && matches!(moments, Moments::SessionStart | Moments::Prompt) => Reaction::context(output),
        None if code == 0 || code == BLOCKING => Reaction::default(),
        None => notice(format!("it failed with exit code {code}, which blocks nothing. {}", one_line(&errors, 300))),
    };
    if code == BLOCKING && !reaction.interrupt {
        reaction.block.get_or_insert(errors);
    }
    if let Some(reason) = reaction.block.as_mut().filter(|reason| reason.trim().is_empty()) {
        *reason = "it gave no reason.".into();
    }
    if moments == Moments::SessionStart {
        reaction.notice = reaction.block.take().or(reaction.notice);
    }
    reaction
}

/// A guard that has not spoken has not let the call through.
fn without_verdict(moments: Moments, cause: String) -> Reaction {
    Reaction { block: (moments == Moments::BeforeTool).then(|| cause.clone()), ..notice(cause) }
}

fn notice(text: String) -> Reaction {
    Reaction { notice: Some(text), ..Reaction::default() }
}

fn from_json(moments: Moments, input: &Value, json: &Value) -> Reaction {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let specific = &json["hookSpecificOutput"];
    let mut reaction = Reaction {
        context: text(&specific["additionalContext"]),
        notice: text(&json["systemMessage"]),
        ..Reaction::default()
    };
    if json["continue"] == false {
        let reason = text(&json["stopReason"]).unwrap_or_else(|| "it stops the agent.".into());
        // Its reason is for the user alone.
        let block = matches!(moments, Moments::BeforeTool | Moments::Prompt).then(|| "it stops the agent.".into());
        let interrupt = !matches!(moments, Moments::MainStop | Moments::DelegateStop);
        return Reaction { block, interrupt, ..notice(reason) };
    }
    let reason = text(&specific["permissionDecisionReason"]).or(text(&json["reason"])).unwrap_or_default();
    for decision in [&specific["permissionDecision"], &json["decision"]].into_iter().filter(|it| !it.is_null()) {
        match decision.as_str().map(str::to_lowercase).as_deref() {
            Some("block" | "deny") => reaction.block = Some(reason.clone()),
            _ if moments != Moments::BeforeTool => {}
            Some("allow" | "approve") => reaction.approve = true,
            Some("ask" | "defer") => reaction.ask = Some(reason.clone()),
            _ => reaction.block = Some(format!("its decision, {decision}, is not allow, deny or ask.")),
        }
    }
    if specific.get("updatedToolOutput").or(specific.get("updatedMCPToolOutput")).is_some() {
        reaction.notice = Some("it would replace a tool's output, which Remit does not do.".into());
    }
    reaction.arguments = rewritten(&input["tool_input"], &specific["updatedInput"]);
    reaction
}

fn rewritten(shown: &Value, updated: &Value) -> Option<String> {
    let mut updated = updated.as_object().filter(|_| updated != shown)?.clone();
    if updated.contains_key("edits") {
        updated.retain(|key, value| !(JOINED.contains(&&**key) && shown[key] == *value));
    }
    Some(Value::Object(updated).to_string())
}

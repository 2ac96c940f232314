//! Whether a hook is due, and the JSON that it then reads.

use remit_protocol::text::fits;
use remit_protocol::{Code, Mode, Rule, ToolCall, ToolOutcome};
use remit_sandbox::Workspace;
use remit_tools::{MAIN_AGENT, Moment, Occasion, plain_arguments};
use serde_json::{Map, Value, json};

use super::{HookSettings, Moments};
use crate::host::claude::command_prefix;

/// Some tools, their own name of an argument, and Claude Code's.
const RENAMED: [(&str, &str, &str); 4] = [
    ("Bash Task", "background", "run_in_background"),
    ("Read Write Edit", "path", "file_path"),
    ("Task", "agent", "subagent_type"),
    ("Task", "task", "prompt"),
];

/// What stands beside an Edit's `edits` for scripts that know only single ones.
pub(super) const JOINED: [&str; 2] = ["old_string", "new_string"];

/// `None` if the hook is not about this occasion. An error is a reason to block a call unseen.
pub(super) fn of(hook: &HookSettings, occasion: Occasion) -> Result<Option<Value>, String> {
    let Occasion { moment, session, caller, tools, .. } = occasion;
    let (workspace, is_main) = (tools.workspace(), caller.id() == MAIN_AGENT);
    let own = match (hook.moments, moment) {
        (Moments::SessionStart, Moment::SessionStart { is_resumed }) => {
            let source = if is_resumed { "resume" } else { "startup" };
            hook.matcher.matches(source).then(|| json!({"source": source}))
        }
        (Moments::Prompt, Moment::Prompt { text }) => Some(json!({"prompt": text})),
        (Moments::BeforeTool, Moment::BeforeTool { call }) => about_call(hook, call, workspace)?,
        (Moments::AfterSuccess, Moment::AfterTool { call, outcome }) if outcome.is_ok() => {
            about_call(hook, call, workspace).ok().flatten().map(|input| with_response(input, outcome))
        }
        (Moments::AfterFailure, Moment::AfterTool { call, outcome }) if has_failed(outcome) => {
            about_call(hook, call, workspace)
                .ok()
                .flatten()
                .map(|input| merged(input, json!({"error": outcome.text()})))
        }
        (Moments::MainStop | Moments::DelegateStop, Moment::Stop { answer, is_repeat }) => {
            let is_due = if hook.moments == Moments::MainStop {
                is_main
            } else {
                !is_main && hook.matcher.matches(caller.name())
            };
            is_due.then(|| json!({"stop_hook_active": is_repeat, "last_assistant_message": answer}))
        }
        _ => None,
    };
    let is_planning = is_planning(caller);
    Ok(own.map(|own| {
        let common = json!({
            "session_id": session,
            // No program in a sandbox can read the session's log.
            "transcript_path": "/dev/null",
            "cwd": workspace.root().to_string_lossy(),
            "permission_mode": if is_planning { "plan" } else { "default" },
            "hook_event_name": hook.event,
        });
        let agent = if is_main { json!({}) } else { json!({"agent_id": caller.id(), "agent_type": caller.name()}) };
        merged(merged(common, agent), own)
    }))
}

pub(super) fn is_planning(caller: &remit_tools::Caller) -> bool {
    caller.grant().limits().iter().any(|limit| matches!(limit.source(), Rule::Mode(mode) if *mode != Mode::Agent))
}

/// A call that was refused has not failed.
fn has_failed(outcome: &ToolOutcome) -> bool {
    !matches!(outcome.code, Code::Ok | Code::Denied | Code::Rejected | Code::NeedsApproval)
}

fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(keys), Value::Object(more)) = (&mut object, more) {
        keys.extend(more);
    }
    object
}

fn about_call(hook: &HookSettings, call: &ToolCall, workspace: &Workspace) -> Result<Option<Value>, String> {
    let other_name = match &*call.name {
        "Task" => Some("Agent"),
        "Edit" if call.arguments.contains("\"edits\"") => Some("MultiEdit"),
        _ => None,
    };
    let names = Vec::from_iter([&*call.name].into_iter().chain(other_name));
    let Some(name) = names.iter().find(|name| hook.matcher.matches(name)) else { return Ok(None) };
    let arguments = plain_arguments(&call.name, &call.arguments)
        .map_err(|error| format!("the arguments are not one JSON object ({error})."))?;
    let arguments = as_claudes(&call.name, arguments, workspace);
    let is_met = hook.condition.as_ref().is_none_or(|(tool, scope)| {
        let names_it = names.iter().any(|name| fits(tool, name)) || (tool == "Edit" && call.name == "Write");
        names_it && scope.as_ref().is_none_or(|scope| is_in_scope(scope, &arguments))
    });
    Ok(is_met.then(|| json!({"tool_name": name, "tool_input": arguments, "tool_use_id": call.id})))
}

/// Where it cannot be told, the hook runs.
fn is_in_scope(scope: &str, arguments: &Map<String, Value>) -> bool {
    if let Some(command) = arguments.get("command").and_then(Value::as_str) {
        return remit_tools::bash::names_command(command, command_prefix(scope));
    }
    let Some(path) = arguments.get("file_path").and_then(Value::as_str) else { return true };
    let unanchored = scope.trim_start_matches("./").trim_start_matches(['~', '/']).replace("**/", "*");
    fits(&format!("*/{unanchored}"), path)
}

/// `arguments` under Claude Code's names, with the path of the file that would really be opened.
fn as_claudes(tool: &str, mut arguments: Map<String, Value>, workspace: &Workspace) -> Map<String, Value> {
    for (_, own, theirs) in RENAMED.iter().filter(|(tools, ..)| tools.split(' ').any(|listed| listed == tool)) {
        if let Some(value) = arguments.shift_remove(*own) {
            arguments.insert((*theirs).into(), value);
        }
    }
    let is_file_tool = ["Read", "Write", "Edit", "Glob", "Grep"].contains(&tool);
    for key in ["file_path", "path"].into_iter().filter(|_| is_file_tool) {
        if let Some(Value::String(path)) = arguments.get_mut(key)
            && !path.starts_with('$')
            && let Ok(target) = workspace.locate(&path)
        {
            *path = target.absolute().to_string_lossy().into();
        }
    }
    if let Some(Value::Array(edits)) = arguments.get("edits").filter(|_| tool == "Edit").cloned() {
        for key in JOINED {
            let texts = Vec::from_iter(edits.iter().filter_map(|edit| edit[key].as_str()));
            if arguments.get(key).is_none_or(Value::is_null) {
                arguments.insert(key.into(), texts.join("\n").into());
            }
        }
    }
    arguments
}

fn with_response(input: Value, outcome: &ToolOutcome) -> Value {
    let response = match (input["tool_name"] == "Bash", &input["tool_input"]["file_path"]) {
        (true, _) => json!({"stdout": outcome.text(), "stderr": "", "interrupted": false}),
        (false, Value::Null) => json!({"success": true, "content": outcome.text()}),
        (false, path) => json!({"filePath": path, "success": true, "content": outcome.text()}),
    };
    merged(input, json!({"tool_response": response}))
}

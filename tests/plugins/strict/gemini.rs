//! Gemini 3.

use serde_json::{Value, json};

use super::server::{Answer, Asked, Said, holds, list, require, sign, sse, text};

fn signature(model: &str, call: &Value) -> String {
    sign([model, text(&call["id"])])
}

pub fn answer(Asked { path: model, body, .. }: &Asked, said: &Said) -> Answer {
    for (index, function) in list(&body["tools"][0]["functionDeclarations"]).iter().enumerate() {
        let requires_a_stranger =
            |part: &Value| list(&part["required"]).iter().any(|name| part["properties"][text(name)].is_null());
        let rule = format!("tools[0].function_declarations[{index}].parameters.required: property is not defined");
        require(!holds(&function["parametersJsonSchema"], &requires_a_stranger), rule)?;
    }
    let mut open: Vec<&Value> = Vec::new();
    let mut previous_role = "";
    for content in list(&body["contents"]) {
        let (role, parts) = (text(&content["role"]), list(&content["parts"]));
        require(!parts.is_empty(), "contents.parts must not be empty")?;
        let answered: Vec<_> = parts.iter().filter_map(|part| part["functionResponse"].get("name")).collect();
        require(
            answered == std::mem::take(&mut open),
            "the function responses must match the calls of the turn before",
        )?;
        let calls = parts.iter().filter(|part| part["functionCall"].is_object());
        for (index, part) in calls.enumerate() {
            let (call, given) = (&part["functionCall"], text(&part["thoughtSignature"]));
            require(previous_role == "user", "a function call turn must follow a user or function response turn")?;
            require(call["args"].is_object(), "args must be an object")?;
            let is_signed = given == signature(model, call) || given == "skip_thought_signature_validator";
            require(is_signed || index > 0 && given.is_empty(), "Function call is missing a valid thought_signature")?;
            open.push(&call["name"]);
        }
        previous_role = role;
    }
    require(previous_role == "user", "the request must end with a user turn")?;

    // Gemini sends only whole calls, and signs only the first.
    let whole = said.calls.iter().filter_map(|(id, name, arguments)| {
        Some(json!({"id": id, "name": name, "args": serde_json::from_str::<Value>(arguments).ok().filter(Value::is_object)?}))
    });
    let calls = whole.enumerate().map(|(index, call)| json!({"thoughtSignature": (index == 0).then(|| signature(model, &call)), "functionCall": call}));
    let thought = said.thought.iter().map(|thought| json!({"text": thought, "thought": true}));
    let parts: Value = thought.chain([json!({"text": said.text})]).chain(calls).collect();
    let reason = if said.is_cut { "MAX_TOKENS" } else { "STOP" };
    Ok(sse([json!({"candidates": [{"content": {"parts": parts}, "finishReason": reason}]})]))
}

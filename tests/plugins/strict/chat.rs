//! Chat Completions, with the rules that each service adds.

use serde_json::{Value, json};

use super::server::{Answer, Asked, Said, check_function, holds, is_word, list, require, sse, text};

fn check(service: &str, body: &Value) -> Result<(), String> {
    let messages = list(&body["messages"]);
    list(&body["tools"]).iter().try_for_each(|tool| check_function(&tool["function"]))?;
    require(service != "mistral" || body["stream_options"].is_null(), "Extra inputs are not permitted")?;
    let mut open = Vec::new();
    let mut previous_role = "";
    for message in messages {
        let (role, calls) = (text(&message["role"]), list(&message["tool_calls"]));
        if role == "tool" {
            require(open.first() == Some(&&message["tool_call_id"]), "a tool message must answer a preceding call")?;
            require(message["content"].is_string(), "a tool message holds only text")?;
            open.remove(0);
        } else {
            require(open.is_empty(), "tool_calls must be followed by tool messages")?;
            require(!message["content"].is_null() || !calls.is_empty(), "a message needs content or tool_calls")?;
            require(
                service != "mistral" || (previous_role, role) != ("tool", "user"),
                "Unexpected 'user' after 'tool'",
            )?;
        }
        for call in calls {
            let (id, function) = (text(&call["id"]), &call["function"]);
            let is_nine = id.len() == 9 && id.chars().all(char::is_alphanumeric);
            require(if service == "mistral" { is_nine } else { id.len() <= 40 }, "bad tool call id")?;
            let arguments: Value = serde_json::from_str(text(&function["arguments"])).unwrap_or_default();
            require(is_word(text(&function["name"])) && arguments.is_object(), "bad tool call")?;
            open.push(&call["id"]);
        }
        let has_content_field = message["reasoning_content"].is_string();
        match service {
            "deepseek" => require(role != "assistant" || has_content_field, "reasoning_content must be passed back")?,
            "llama" => {}
            _ => require(!has_content_field, "property 'reasoning_content' is unsupported")?,
        }
        previous_role = role;
    }
    require(open.is_empty() && previous_role != "assistant", "the last message must be a user's or a tool's")?;

    // A model that cannot see, with a template like Mistral's.
    if service == "llama" {
        require(!holds(&body["messages"], &|part| part["type"] == "image_url"), "image input is not supported")?;
        let is_speech = |message: &&Value| {
            message["role"] == "user" || message["role"] == "assistant" && message["tool_calls"].is_null()
        };
        let mut speech = messages.iter().filter(is_speech).zip(["user", "assistant"].into_iter().cycle());
        require(speech.all(|(message, role)| message["role"] == role), "Jinja Exception: roles must alternate")?;
    }
    Ok(())
}

pub fn answer(Asked { service, body, .. }: &Asked, said: &Said) -> Answer {
    check(service, body)?;
    let thought = said.thought.iter().map(|thought| match service.as_str() {
        "mistral" => json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]}),
        "cerebras" => json!({"reasoning": thought}),
        _ => json!({"reasoning_content": thought}),
    });
    let calls = said.calls.iter().enumerate().map(|(index, (id, name, arguments))| {
        // Some servers number each reply's calls afresh, with characters that others refuse.
        let id = if service == "llama" { format!("functions.call:{index}") } else { id.clone() };
        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]})
    });
    let deltas =
        thought.chain([json!({"content": said.text})]).chain(calls).map(|delta| json!({"choices": [{"delta": delta}]}));
    Ok(sse(deltas.chain([json!({"choices": [{"finish_reason": if said.is_cut { "length" } else { "stop" }}]})])))
}

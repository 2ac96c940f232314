//! OpenAI's Responses, without stored state.

use serde_json::{Value, json};

use super::server::{Answer, Asked, Said, check_function, is_word, list, require, sign, sse, text};

pub fn answer(Asked { body, .. }: &Asked, said: &Said) -> Answer {
    let (model, items) = (text(&body["model"]), list(&body["input"]));
    list(&body["tools"]).iter().try_for_each(check_function)?;
    let mut open = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let id = text(&item["id"]);
        // An item that followed reasoning has that reasoning's id in its own.
        if let Some((_, thought)) = id.split_once("_after_") {
            let is_there = items[..index].iter().any(|earlier| earlier["id"] == thought);
            require(is_there, "an item was provided without its required 'reasoning' item")?;
        }
        match text(&item["type"]) {
            "reasoning" => {
                require(item["encrypted_content"] == sign([model, id]), "the encrypted content could not be verified")?;
                let is_followed = items.get(index + 1).is_some_and(|next| text(&next["id"]).ends_with(id));
                require(is_followed, "an item of type 'reasoning' was provided without its required following item")?;
            }
            "function_call" => {
                require(is_word(text(&item["call_id"])) && is_word(text(&item["name"])), "bad function call")?;
                open.push(&item["call_id"]);
            }
            "function_call_output" => {
                let call = open.iter().position(|id| **id == item["call_id"]);
                open.remove(call.ok_or("No tool call found for function call output")?);
            }
            _ => {}
        }
    }
    require(open.is_empty(), "No tool output found for function call")?;

    let thought = said.thought.as_ref().map(|thought| format!("rs_{}", sign(thought)));
    let id = |own: &str| thought.as_ref().map_or(own.to_owned(), |thought| format!("{own}_after_{thought}"));
    let reasoning = thought
        .iter()
        .map(|id| json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": sign([model, id])}));
    let message =
        (!said.text.is_empty()).then(|| json!({"type": "message", "id": id("msg"), "content": [{"text": said.text}]}));
    let calls = said.calls.iter().map(|(call, name, arguments)| {
        json!({"type": "function_call", "id": id(&format!("fc_{call}")), "call_id": call, "name": name, "arguments": arguments})
    });
    let done = |(index, item): (usize, Value)| json!({"type": "response.output_item.done", "output_index": index, "item": item});
    let end = json!({"type": if said.is_cut { "response.incomplete" } else { "response.completed" }, "response": {}});
    Ok(sse(reasoning.chain(message).chain(calls).enumerate().map(done).chain([end])))
}

//! Claude, through Anthropic's Messages, Vertex AI and Bedrock's Converse.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::server::{Answer, Asked, Said, is_plain_object, is_word, list, require, sign, sse, text};

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// Checks a request in the form of Messages, and returns what signs a thought of the reply.
fn check(model: &str, betas: &str, body: &Value) -> Result<impl Fn(&str) -> String + use<>, String> {
    let (thinking, messages) = (&body["thinking"], list(&body["messages"]));
    let (is_bound, drops_stale) = (model.contains("-5-6"), !thinking["block_binding"].is_null());
    require(!drops_stale || betas.contains(BINDING_BETA), "thinking.block_binding: Extra inputs are not permitted")?;
    require(!is_bound || thinking["type"] != "enabled", "thinking.type.enabled is not supported for this model")?;
    require(thinking["budget_tokens"].as_u64() < body["max_tokens"].as_u64(), "max_tokens must exceed the budget")?;
    require(body.to_string().matches("cache_control").count() <= 4, "at most 4 blocks may have cache_control")?;
    require(list(&body["tools"]).iter().all(|tool| is_plain_object(&tool["input_schema"])), "bad input_schema")?;
    require(messages.len() % 2 == 1, "the conversation must end with a user message")?;

    let unmarked = |value: &Value| value.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    let mut prefix = sign([unmarked(&body["system"]), unmarked(&body["tools"])]);
    let (mut ids, mut open) = (HashSet::new(), Vec::new());
    let mut loop_began_unthinking = false;
    for (index, message) in messages.iter().enumerate() {
        let blocks = list(&message["content"]);
        require(message["role"] == ["user", "assistant"][index % 2], "roles must alternate")?;
        require(
            blocks.last().is_some_and(|last| last["type"] != "thinking"),
            "a message is empty or ends in thinking",
        )?;
        let results: Vec<_> = blocks.iter().map_while(|block| block["tool_use_id"].as_str()).collect();
        require(
            results == std::mem::take(&mut open),
            "each tool_use needs a tool_result at the start of the next message",
        )?;
        if index % 2 == 0 && results.is_empty() {
            loop_began_unthinking =
                messages.get(index + 1).is_some_and(|next| next["content"][0]["type"] != "thinking");
        }
        for block in blocks {
            match text(&block["type"]) {
                "text" => require(!text(&block["text"]).trim().is_empty(), "text blocks must not be blank")?,
                "tool_use" => {
                    let id = text(&block["id"]);
                    require(is_word(id) && ids.insert(id), "tool_use ids must be unique words")?;
                    require(is_word(text(&block["name"])) && block["input"].is_object(), "bad tool_use")?;
                    open.push(id);
                }
                "tool_result" if block["is_error"] == true => {
                    let is_text = list(&block["content"]).iter().all(|piece| piece["type"] == "text");
                    require(is_text, "all content must be type `text` if `is_error` is true")?;
                }
                "thinking" => {
                    let (of_thought, of_prefix) = text(&block["signature"]).split_once('+').unwrap_or_default();
                    require(
                        of_thought == sign([model, text(&block["thinking"])]),
                        "Invalid `signature` in `thinking`",
                    )?;
                    let is_in_place = !is_bound || drops_stale || of_prefix == prefix;
                    require(is_in_place, "The block is bound to a different conversation")?;
                }
                _ => {}
            }
        }
        prefix = sign([prefix, unmarked(message)]);
    }
    require(
        thinking["type"] != "enabled" || !loop_began_unthinking,
        "the final turn must start with a thinking block",
    )?;
    let model = model.to_owned();
    Ok(move |thought: &str| format!("{}+{prefix}", sign([&model, thought])))
}

fn stop_reason(said: &Said) -> &'static str {
    if said.is_cut { "max_tokens" } else { "end_turn" }
}

pub fn messages(asked: &Asked, said: &Said) -> Answer {
    let Asked { path, betas, body, .. } = asked;
    let in_path = path.strip_prefix("models/").and_then(|rest| rest.split(':').next());
    require(in_path.is_some() == body["model"].is_null(), "the model goes in the path on Vertex, and only there")?;
    require(in_path.is_some() == body["anthropic_version"].is_string(), "anthropic_version is for Vertex")?;
    let signature = check(in_path.unwrap_or(text(&body["model"])), betas, body)?;

    let thought = said
        .thought
        .iter()
        .map(|thought| (json!({"type": "thinking"}), json!({"thinking": thought, "signature": signature(thought)})));
    let calls = said.calls.iter().map(|(id, name, arguments)| {
        (json!({"type": "tool_use", "id": id, "name": name}), json!({"partial_json": arguments}))
    });
    let blocks = thought.chain([(json!({"type": "text"}), json!({"text": said.text}))]).chain(calls);
    let events = blocks.enumerate().flat_map(|(index, (block, delta))| {
        [
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]
    });
    let end = [
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason(said)}}),
        json!({"type": "message_stop"}),
    ];
    Ok(sse(events.chain(end)))
}

/// A list of Converse's blocks in the form of Messages, without its cache points.
fn translated(blocks: &Value) -> Value {
    let translate = |block: &Value| {
        let (kind, inner) = block.as_object()?.iter().next()?;
        Some(match kind.as_str() {
            "cachePoint" => return None,
            "toolUse" => {
                json!({"type": "tool_use", "id": inner["toolUseId"], "name": inner["name"], "input": inner["input"]})
            }
            "toolResult" => {
                let (is_error, content) = (inner["status"] == "error", translated(&inner["content"]));
                json!({"type": "tool_result", "tool_use_id": inner["toolUseId"], "is_error": is_error, "content": content})
            }
            "reasoningContent" => {
                let thought = &inner["reasoningText"];
                json!({"type": "thinking", "thinking": thought["text"], "signature": thought["signature"]})
            }
            "toolSpec" => json!({"name": inner["name"], "input_schema": inner["inputSchema"]["json"]}),
            _ => json!({"type": kind, kind: inner}),
        })
    };
    list(blocks).iter().filter_map(translate).collect()
}

pub fn converse(Asked { path, body, .. }: &Asked, said: &Said) -> Answer {
    require(body["toolConfig"].is_object() || !body.to_string().contains("toolUseId"), "toolConfig must be defined")?;
    let fields = &body["additionalModelRequestFields"];
    let message = |message: &Value| json!({"role": message["role"], "content": translated(&message["content"])});
    let as_messages = json!({
        "system": translated(&body["system"]),
        "tools": translated(&body["toolConfig"]["tools"]),
        "messages": list(&body["messages"]).iter().map(message).collect::<Value>(),
        "thinking": fields["thinking"],
        "max_tokens": body["inferenceConfig"]["maxTokens"],
    });
    let signature = check(path, &fields["anthropic_beta"].to_string(), &as_messages)?;

    let thought = said
        .thought
        .iter()
        .map(|thought| (json!({}), json!({"reasoningContent": {"text": thought, "signature": signature(thought)}})));
    let calls = said.calls.iter().map(|(id, name, arguments)| {
        (json!({"toolUse": {"toolUseId": id, "name": name}}), json!({"toolUse": {"input": arguments}}))
    });
    let blocks = thought.chain([(json!({}), json!({"text": said.text}))]).chain(calls);
    let frames = blocks.enumerate().flat_map(|(index, (start, delta))| {
        [
            frame("contentBlockStart", json!({"contentBlockIndex": index, "start": start})),
            frame("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta})),
            frame("contentBlockStop", json!({"contentBlockIndex": index})),
        ]
    });
    Ok(frames.chain([frame("messageStop", json!({"stopReason": stop_reason(said)}))]).flatten().collect())
}

/// One frame of an AWS event stream.
fn frame(kind: &str, payload: Value) -> Vec<u8> {
    let with_checksum = |bytes: Vec<u8>| {
        let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
        let crc = !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift));
        [bytes, crc.to_be_bytes().into()].concat()
    };
    let header = [b"\x0b:event-type\x07\0", &[kind.len() as u8][..], kind.as_bytes()].concat();
    let payload = payload.to_string().into_bytes();
    let lengths = [16 + header.len() + payload.len(), header.len()].map(|length| (length as u32).to_be_bytes());
    with_checksum([with_checksum(lengths.concat()), header, payload].concat())
}

//! The request.

use remit_sdk::provider::json::{self, Array, Object};
use remit_sdk::provider::{Content, IdRule, Part, Passage, Request, Thinking, Turn, UserTurn, texts};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Tag, Thought};

const ID_LIMIT: usize = 64;
const IDS: IdRule = IdRule::Word;
const SMALLEST_CAP: u32 = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    extra: Map<String, Value>,
}

pub fn body(request: &Request, options: &Options) -> Vec<u8> {
    json::body(request, &options.extra, |body| {
        body.field("model", &request.model).raw("stream", "true").raw("store", "false");
        // Models from before reasoning refuse to be asked for it.
        let is_old = ["gpt-3", "gpt-4"].iter().any(|family| request.model.starts_with(family));
        if !is_old && !request.model.contains("non-reasoning") {
            body.raw("include", r#"["reasoning.encrypted_content"]"#);
            if let Some(level) = request.thinking {
                body.object("reasoning", |reasoning| {
                    reasoning.field("effort", level.effort());
                    reasoning.optional("summary", (level != Thinking::Off).then_some("auto"));
                });
            }
        }
        body.optional("max_output_tokens", request.max_output_tokens.map(|cap| cap.max(SMALLEST_CAP)));
        body.optional("prompt_cache_key", request.cache_key());
        body.optional("instructions", Some(&request.system).filter(|system| !system.is_empty()));
        tools(body, request);
        body.array("input", |items| {
            for turn in &request.turns {
                match turn {
                    Turn::User(turn) => user(items, turn),
                    Turn::Assistant(parts) => assistant(items, parts),
                }
            }
        });
    })
}

fn tools(body: &mut Object, request: &Request) {
    if request.tools.is_empty() {
        return;
    }
    body.optional("tool_choice", request.forbid_calls.then_some("none")).array("tools", |tools| {
        for tool in &request.tools {
            tools.object(|entry| {
                entry.field("type", "function").field("name", &tool.name).field("description", &tool.description);
                // Strict is the default here, and it would make every optional argument required.
                entry.raw("parameters", &tool.plain_schema()).raw("strict", "false");
            });
        }
    });
}

fn user(items: &mut Array, turn: &UserTurn) {
    for result in &turn.results {
        items.object(|item| {
            item.field("type", "function_call_output").field("call_id", &*IDS.fit(&result.call_id));
            content(item, "output", &result.content);
        });
    }
    if !turn.content.is_empty() {
        items.object(|item| content(item.field("role", "user"), "content", &turn.content));
    }
}

fn content(item: &mut Object, name: &str, content: &[Content]) {
    if content.iter().all(|piece| piece.image().is_none()) {
        item.field(name, &*texts(content));
        return;
    }
    item.array(name, |pieces| {
        for piece in content {
            pieces.object(|out| {
                match piece {
                    Content::Text(text) => out.field("type", "input_text").field("text", text),
                    Content::Image(image) => {
                        out.field("type", "input_image").field("detail", "auto").field("image_url", &image.url())
                    }
                };
            });
        }
    });
}

fn assistant(items: &mut Array, parts: &[Part]) {
    // Reasoning without the item that followed it is refused.
    let end = parts.iter().rposition(|part| !matches!(part, Part::Reasoning(_))).map_or(0, |last| last + 1);
    // So is an item's id without the reasoning that led to it, so ids are sent only after reasoning.
    let mut is_linked = false;
    for part in &parts[..end] {
        let tag = |opaque: &Option<String>| {
            let tag: Tag = opaque.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            Tag { id: tag.id.filter(|id| is_linked && id.len() <= ID_LIMIT), ..tag }
        };
        match part {
            Part::Reasoning(_) => {
                let item = reasoning_item(part, parts);
                item.into_iter().for_each(|item| items.raw(item));
                is_linked = item.is_some();
            }
            Part::Text(passage) => items.object(|item| message(item, &passage.text, tag(&passage.opaque))),
            Part::ToolCall(call) => items.object(|item| {
                item.field("type", "function_call")
                    .optional("id", tag(&call.opaque).id.filter(|id| id.starts_with("fc")));
                item.field("call_id", &*IDS.fit(&call.id))
                    .field("name", &call.name)
                    .field("arguments", &call.arguments);
            }),
        }
    }
}

fn thought(part: &Part) -> Option<Thought<'_>> {
    if let Part::Reasoning(Passage { opaque: Some(opaque), .. }) = part { Some(Thought::read(opaque)) } else { None }
}

/// The item to send in the place of `part`, which is one of `parts`.
fn reasoning_item<'a>(part: &'a Part, parts: &'a [Part]) -> Option<&'a str> {
    match thought(part)? {
        Thought::Whole(item) => Some(item),
        Thought::Late(..) => None,
        Thought::Awaited(awaited) => parts.iter().find_map(|other| match thought(other)? {
            Thought::Late(index, item) if index == awaited => Some(item),
            _ => None,
        }),
    }
}

fn message(item: &mut Object, text: &str, tag: Tag) {
    item.field("type", "message").field("role", "assistant").optional("phase", tag.phase);
    match tag.id {
        None => item.field("content", text),
        Some(id) => item.field("id", &id).field("status", "completed").array("content", |pieces| {
            pieces.object(|piece| {
                piece.field("type", "output_text").field("text", text).raw("annotations", "[]");
            });
        }),
    };
}

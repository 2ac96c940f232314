//! The request.

use remit_sdk::provider::json::{self, Array, Object};
use remit_sdk::provider::{Content, Part, Request, Thinking, ToolCall, Turn, UserTurn, texts};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Given;

/// Stands in on a call that this model did not make. From version 3, one without a signature is refused.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    extra: Map<String, Value>,
}

pub fn body(request: &Request, options: &Options) -> Vec<u8> {
    let version = version(&request.model);
    json::body(request, &options.extra, |body| {
        body.object("generationConfig", |config| {
            config.optional("maxOutputTokens", request.max_output_tokens);
            if let Some(level) = request.thinking.filter(|_| version >= (2, 5)) {
                config.object("thinkingConfig", |config| thinking(config, &request.model, version, level));
            }
        });
        if !request.system.is_empty() {
            body.object("systemInstruction", |system| {
                system.array("parts", |parts| parts.object(|part| _ = part.field("text", &request.system)));
            });
        }
        tools(body, request);
        body.array("contents", |contents| {
            let mut calls = Vec::new();
            for turn in &request.turns {
                match turn {
                    Turn::User(turn) => user(contents, turn, &calls),
                    Turn::Assistant(parts) => {
                        calls = parts.iter().filter_map(Part::call).collect();
                        content(contents, "model", |out| model(out, parts, version >= (3, 0)));
                    }
                }
            }
        });
    })
}

/// The version in a name such as `gemini-2.5-flash`. An alias such as `gemini-flash-latest` is taken to be 3.
fn version(model: &str) -> (u8, u8) {
    let Some((_, rest)) = model.split_once("gemini-") else { return (0, 0) };
    let mut numbers = rest.split(['-', '.']).map_while(|word| word.parse().ok());
    (numbers.next().unwrap_or(3), numbers.next().unwrap_or(0))
}

fn thinking(config: &mut Object, model: &str, version: (u8, u8), level: Thinking) {
    let is_pro = model.contains("pro");
    config.field("includeThoughts", &(level != Thinking::Off));
    if version < (3, 0) {
        config.field("thinkingBudget", &if is_pro { level.budget().max(128) } else { level.budget().min(24_576) });
        return;
    }
    let name = match level {
        Thinking::Off | Thinking::Minimal if !is_pro => "MINIMAL",
        Thinking::Off | Thinking::Minimal | Thinking::Low => "LOW",
        Thinking::Medium if !(is_pro && version == (3, 0)) => "MEDIUM",
        Thinking::Xhigh | Thinking::Max if version >= (4, 0) => "XHIGH",
        _ => "HIGH",
    };
    config.field("thinkingLevel", name);
}

fn tools(body: &mut Object, request: &Request) {
    if request.tools.is_empty() {
        return;
    }
    if request.forbid_calls {
        body.raw("toolConfig", r#"{"functionCallingConfig":{"mode":"NONE"}}"#);
    }
    let declarations = |declarations: &mut Array| {
        for tool in &request.tools {
            declarations.object(|entry| {
                entry.field("name", &tool.name).field("description", &tool.description);
                entry.raw("parametersJsonSchema", &tool.schema);
            });
        }
    };
    body.array("tools", |tools| tools.object(|group| _ = group.array("functionDeclarations", declarations)));
}

fn content(contents: &mut Array, role: &str, parts: impl FnOnce(&mut Array)) {
    contents.object(|content| _ = content.field("role", role).array("parts", parts));
}

fn present(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// Results go in a content of their own, and in the order of `calls`, which is all that pairs those without ids.
fn user(contents: &mut Array, turn: &UserTurn, calls: &[&ToolCall]) {
    let answers = |parts: &mut Array| {
        for call in calls {
            let Some(result) = turn.results.iter().find(|result| result.call_id == call.id) else { continue };
            parts.object(|part| {
                part.object("functionResponse", |answer| {
                    answer.optional("id", present(Given::read(call.opaque.as_deref()).id)).field("name", &call.name);
                    answer.object("response", |response| {
                        response.field(if result.is_error { "error" } else { "output" }, &*texts(&result.content));
                    });
                });
            });
        }
    };
    if !calls.is_empty() {
        content(contents, "user", answers);
    }
    let pieces = turn.content_with_result_images();
    if pieces.is_empty() {
        return;
    }
    content(contents, "user", |parts| {
        for piece in pieces {
            parts.object(|part| {
                match piece {
                    Content::Text(text) => part.field("text", text),
                    Content::Image(image) => part.object("inlineData", |data| {
                        data.field("mimeType", &image.media_type).field("data", &image.data);
                    }),
                };
            });
        }
    });
}

fn model(out: &mut Array, parts: &[Part], needs_signature: bool) {
    // Of parallel calls only the first is signed.
    let mut stand_in = needs_signature.then_some(NO_SIGNATURE);
    for part in parts {
        match part {
            Part::Text(passage) => out.object(|part| {
                part.field("text", &passage.text).optional("thoughtSignature", passage.opaque.as_ref());
            }),
            Part::Reasoning(passage) if passage.opaque.is_none() => {}
            Part::Reasoning(passage) => out.object(|part| {
                part.field("text", &passage.text).raw("thought", "true").field("thoughtSignature", &passage.opaque);
            }),
            Part::ToolCall(call) => out.object(|part| {
                let given = Given::read(call.opaque.as_deref());
                part.object("functionCall", |function| {
                    function.optional("id", present(given.id)).field("name", &call.name).raw("args", &call.arguments);
                });
                part.optional("thoughtSignature", present(given.signature).or(stand_in.take()));
            }),
        }
    }
}

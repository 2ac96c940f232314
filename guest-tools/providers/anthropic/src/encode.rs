//! The request.

use remit_sdk::provider::claude::{self, Plan, Seal};
use remit_sdk::provider::json::{self, Array, Object};
use remit_sdk::provider::{Content, HttpRequest, IdRule, Part, Request, Turn, UserTurn, texts};
use serde::Deserialize;
use serde_json::{Map, Value};

pub const PATH: &str = "/messages";
pub const VERTEX_PATH: &str = "/models/{model}:streamRawPredict";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    cache: Cache,
    dialect: Dialect,
    extra: Map<String, Value>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Dialect {
    #[default]
    Anthropic,
    /// Google's, which takes the model in the path and the API's version in the body.
    Vertex,
    /// For gateways that refuse fields that they do not know.
    Plain,
}

/// How long the provider keeps the prompt.
#[derive(Clone, Copy, Default, Deserialize)]
enum Cache {
    #[serde(rename = "none")]
    None,
    #[default]
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    OneHour,
}

impl Cache {
    fn mark(self, block: &mut Object) {
        match self {
            Self::None => block,
            Self::FiveMinutes => block.raw("cache_control", r#"{"type":"ephemeral"}"#),
            Self::OneHour => block.raw("cache_control", r#"{"type":"ephemeral","ttl":"1h"}"#),
        };
    }
}

pub fn http_request(request: &Request, options: &Options) -> HttpRequest {
    let plan = Plan::new(request, options.dialect == Dialect::Plain);
    let path = if options.dialect == Dialect::Vertex { VERTEX_PATH } else { PATH };
    let http = HttpRequest::json(path, body(request, options, &plan)).header("anthropic-version", "2023-06-01");
    match plan.beta() {
        Some(beta) => http.header("anthropic-beta", beta),
        None => http,
    }
}

fn body(request: &Request, options: &Options, plan: &Plan) -> Vec<u8> {
    json::body(request, &options.extra, |body| {
        match options.dialect {
            Dialect::Vertex => body.field("anthropic_version", "vertex-2023-10-16"),
            Dialect::Anthropic | Dialect::Plain => body.field("model", &request.model),
        };
        body.raw("stream", "true").field("max_tokens", &plan.max_tokens);
        plan.write(body);
        tools(body, request, options.dialect);
        if !request.system.trim().is_empty() {
            // The tools come before the system prompt in the cache, so this breakpoint covers both.
            body.array("system", |blocks| {
                blocks.object(|block| options.cache.mark(block.field("type", "text").field("text", &request.system)));
            });
        }
        body.array("messages", |messages| {
            for (index, turn) in request.turns.iter().enumerate() {
                let cache = if claude::is_breakpoint(&request.turns, index) { options.cache } else { Cache::None };
                messages.object(|message| {
                    match turn {
                        Turn::User(turn) => {
                            message.field("role", "user").array("content", |out| user(out, turn, cache))
                        }
                        Turn::Assistant(parts) => {
                            message.field("role", "assistant").array("content", |out| assistant(out, parts))
                        }
                    };
                });
            }
        });
    })
}

fn tools(body: &mut Object, request: &Request, dialect: Dialect) {
    // Otherwise a call's arguments are held back until they are whole, and a long one looks like a stalled stream.
    let streams_arguments = dialect != Dialect::Plain && request.model.contains("claude");
    if request.tools.is_empty() {
        return;
    }
    if request.forbid_calls {
        body.raw("tool_choice", r#"{"type":"none"}"#);
    }
    body.array("tools", |tools| {
        for tool in &request.tools {
            tools.object(|entry| {
                entry.field("name", &tool.name).field("description", &tool.description);
                entry.raw("input_schema", &tool.plain_schema());
                entry.optional("eager_input_streaming", streams_arguments.then_some(true));
            });
        }
    });
}

/// Writes the turn's blocks, and marks the last with `cache`.
fn user(blocks: &mut Array, turn: &UserTurn, cache: Cache) {
    // The result of a failed call may hold only text.
    let said = turn.content_with_images_of(|result| result.is_error);
    let mut left = turn.results.len() + said.len();
    let mut mark_if_last = |block: &mut Object| {
        left -= 1;
        if left == 0 {
            cache.mark(block);
        }
    };
    for result in &turn.results {
        blocks.object(|block| {
            block.field("type", "tool_result").field("tool_use_id", &*IdRule::Word.fit(&result.call_id));
            block.optional("is_error", result.is_error.then_some(true));
            match &result.content[..] {
                [Content::Text(text)] => block.field("content", text),
                pieces if result.is_error => block.field("content", &texts(pieces)),
                pieces => block.array("content", |inner| {
                    pieces.iter().for_each(|piece| inner.object(|block| content(block, piece)));
                }),
            };
            mark_if_last(block);
        });
    }
    for piece in said {
        blocks.object(|block| {
            content(block, piece);
            mark_if_last(block);
        });
    }
}

fn content(block: &mut Object, piece: &Content) {
    match piece {
        Content::Text(text) => block.field("type", "text").field("text", text),
        Content::Image(image) => block.field("type", "image").object("source", |source| {
            source.field("type", "base64").field("media_type", &image.media_type).field("data", &image.data);
        }),
    };
}

fn assistant(blocks: &mut Array, parts: &[Part]) {
    for part in parts {
        match part {
            Part::Text(passage) => blocks.object(|block| {
                block.field("type", "text").field("text", &passage.text);
            }),
            Part::Reasoning(passage) => {
                // Reasoning that was cut off before its signature would be refused.
                let Some(opaque) = &passage.opaque else { continue };
                blocks.object(|block| {
                    match Seal::read(opaque) {
                        Seal::Redacted(data) => block.field("type", "redacted_thinking").field("data", data),
                        Seal::Signature(signature) => block
                            .field("type", "thinking")
                            .field("thinking", &passage.text)
                            .field("signature", signature),
                    };
                });
            }
            Part::ToolCall(call) => blocks.object(|block| {
                block.field("type", "tool_use").field("id", &*IdRule::Word.fit(&call.id)).field("name", &call.name);
                block.raw("input", &call.arguments);
            }),
        }
    }
}

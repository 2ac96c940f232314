//! The request. What is allowed in it depends on whose model it is for.

use remit_sdk::provider::claude::{self, Plan, Seal};
use remit_sdk::provider::json::{self, Array, Object};
use remit_sdk::provider::{Content, IdRule, Part, Request, Thinking, ToolResult, Turn, UserTurn, texts};
use serde::Deserialize;
use serde_json::{Map, Value};

const CACHE_POINT: &str = r#"{"cachePoint":{"type":"default"}}"#;
/// A history with calls is refused unless some tool is listed.
const PLACEHOLDER_TOOL: &str =
    r#"{"toolSpec":{"name":"none","description":"Never call this.","inputSchema":{"json":{"type":"object"}}}}"#;
/// Converse can require a call, but cannot forbid one.
const NO_CALLS: &str = r#"{"text":"Answer in text. Do not call any tool."}"#;
const FIELDS: &str = "additionalModelRequestFields";
/// Without it a call's arguments are held back until they are whole, and Bedrock ends a stream that is silent so long.
const STREAMING_BETA: &str = "fine-grained-tool-streaming-2025-05-14";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Whether to mark cache points, for models whose name does not tell, such as an ARN.
    cache: Option<bool>,
    dialect: Dialect,
    extra: Map<String, Value>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Dialect {
    #[default]
    Bedrock,
    /// Without Claude's newer fields, which GovCloud refuses.
    Plain,
}

struct Encoder<'a> {
    request: &'a Request,
    is_claude: bool,
    is_nova: bool,
}

pub fn body(request: &Request, options: &Options) -> Vec<u8> {
    let model = &request.model;
    let encoder = Encoder { request, is_claude: model.contains("claude"), is_nova: model.contains("nova") };
    let caches = options.cache.unwrap_or(encoder.is_nova || (encoder.is_claude && claude::version(model) >= (3, 7)));
    json::body(request, &options.extra, |body| {
        match encoder.is_claude {
            true => claude_settings(body, request, options.dialect == Dialect::Plain),
            false => other_settings(body, request),
        }
        encoder.tools(body);
        if !request.system.trim().is_empty() {
            body.array("system", |blocks| {
                blocks.object(|block| _ = block.field("text", &request.system));
                if caches {
                    blocks.raw(CACHE_POINT);
                }
            });
        }
        body.array("messages", |messages| {
            for (index, turn) in request.turns.iter().enumerate() {
                match turn {
                    Turn::Assistant(parts) => message(messages, "assistant", |blocks| encoder.assistant(blocks, parts)),
                    Turn::User(turn) => message(messages, "user", |blocks| {
                        encoder.user(blocks, turn);
                        if caches && claude::is_breakpoint(&request.turns, index) {
                            blocks.raw(CACHE_POINT);
                        }
                        if request.forbid_calls && index + 1 == request.turns.len() {
                            blocks.raw(NO_CALLS);
                        }
                    }),
                }
            }
        });
    })
}

fn message(messages: &mut Array, role: &str, blocks: impl FnOnce(&mut Array)) {
    messages.object(|message| _ = message.field("role", role).array("content", blocks));
}

fn cap(body: &mut Object, tokens: u32) {
    body.object("inferenceConfig", |config| _ = config.field("maxTokens", &tokens));
}

fn claude_settings(body: &mut Object, request: &Request, is_plain: bool) {
    let plan = Plan::new(request, is_plain);
    let streams_arguments = !is_plain && !request.tools.is_empty() && claude::version(&request.model) >= (4, 0);
    let betas: Vec<&str> = plan.beta().into_iter().chain(streams_arguments.then_some(STREAMING_BETA)).collect();
    cap(body, plan.max_tokens);
    body.object(FIELDS, |fields| {
        plan.write(fields);
        if !betas.is_empty() {
            fields.field("anthropic_beta", &Value::from(betas));
        }
    });
}

fn other_settings(body: &mut Object, request: &Request) {
    if let Some(tokens) = request.max_output_tokens {
        cap(body, tokens);
    }
    let Some(level) = request.thinking else { return };
    let is = |family: &str| request.model.contains(family);
    let usual = level.clamp(Thinking::Low, Thinking::High).effort();
    if is("gpt-oss") {
        body.object(FIELDS, |fields| _ = fields.field("reasoning_effort", usual));
    } else if is("gpt-") {
        let effort = level.max(Thinking::Low).effort();
        body.object(FIELDS, |fields| _ = fields.object("reasoning", |reasoning| _ = reasoning.field("effort", effort)));
    } else if is("kimi-k3.") || is("glm-5.3") {
        body.object(FIELDS, |fields| _ = fields.field("reasoning_effort", level.max(Thinking::Low).effort()));
    } else if is("nova-2") && level != Thinking::Off {
        body.object(FIELDS, |fields| {
            fields.object("reasoningConfig", |config| {
                config.field("type", "enabled").field("maxReasoningEffort", usual);
            });
        });
    }
}

impl Encoder<'_> {
    fn tools(&self, body: &mut Object) {
        let Request { tools, turns, .. } = self.request;
        if tools.is_empty() && !turns.iter().any(|turn| matches!(turn, Turn::User(user) if !user.results.is_empty())) {
            return;
        }
        let list = |entries: &mut Array| {
            if tools.is_empty() {
                entries.raw(PLACEHOLDER_TOOL);
            }
            for tool in tools {
                entries.object(|entry| {
                    entry.object("toolSpec", |spec| {
                        spec.field("name", &tool.name);
                        spec.optional("description", Some(&tool.description).filter(|text| !text.is_empty()));
                        spec.object("inputSchema", |schema| _ = schema.raw("json", &tool.plain_schema()));
                    });
                });
            }
        };
        body.object("toolConfig", |config| _ = config.array("tools", list));
    }

    fn user(&self, blocks: &mut Array, turn: &UserTurn) {
        // Only Claude and Nova take a picture inside a result, and Claude not in that of a failed call.
        let holds_only_text = |result: &ToolResult| result.is_error || !(self.is_claude || self.is_nova);
        for result in &turn.results {
            blocks.object(|block| {
                block.object("toolResult", |out| {
                    out.field("toolUseId", &*IdRule::Word.fit(&result.call_id));
                    out.optional("status", (result.is_error && (self.is_claude || self.is_nova)).then_some("error"));
                    out.array("content", |blocks| match holds_only_text(result) {
                        true => blocks.object(|block| _ = block.field("text", &texts(&result.content))),
                        false => content(blocks, &result.content),
                    });
                });
            });
        }
        content(blocks, turn.content_with_images_of(holds_only_text));
    }

    fn assistant(&self, blocks: &mut Array, parts: &[Part]) {
        for part in parts {
            match part {
                Part::Text(passage) => blocks.object(|block| _ = block.field("text", &passage.text)),
                Part::Reasoning(passage) => {
                    // Reasoning without a seal is needed by no model, and refused by some.
                    let Some(seal) = passage.opaque.as_deref().map(Seal::read) else { continue };
                    let reasoning = |out: &mut Object| match seal {
                        Seal::Redacted(data) => _ = out.field("redactedContent", data),
                        Seal::Signature(signature) => {
                            out.object("reasoningText", |out| {
                                out.field("text", &passage.text).field("signature", signature);
                            });
                        }
                    };
                    blocks.object(|block| _ = block.object("reasoningContent", reasoning));
                }
                Part::ToolCall(call) => blocks.object(|block| {
                    block.object("toolUse", |out| {
                        out.field("toolUseId", &*IdRule::Word.fit(&call.id)).field("name", &call.name);
                        out.raw("input", &call.arguments);
                    });
                }),
            }
        }
    }
}

fn content<'a>(blocks: &mut Array, content: impl IntoIterator<Item = &'a Content>) {
    for piece in content {
        blocks.object(|block| {
            match piece {
                Content::Text(text) => block.field("text", text),
                Content::Image(image) => block.object("image", |out| {
                    out.field("format", image.media_type.trim_start_matches("image/"));
                    out.object("source", |source| _ = source.field("bytes", &image.data));
                }),
            };
        });
    }
}

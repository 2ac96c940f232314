//! The request, in each service's dialect.

use remit_sdk::provider::json::{self, Array, Object};
use remit_sdk::provider::{Content, IdRule, Part, Request, Thinking, Turn, UserTurn, claude, texts};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::CAME_AS_REASONING;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    dialect: Dialect,
    extra: Map<String, Value>,
}

/// Whose departures from the common form to follow.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Dialect {
    #[default]
    Generic,
    OpenAi,
    OpenRouter,
    DeepSeek,
    Groq,
    Mistral,
    Moonshot,
    Qwen,
    XAi,
}

pub fn body(request: &Request, options: &Options) -> Vec<u8> {
    use Dialect::*;
    let dialect = options.dialect;
    let encoder = Encoder {
        request,
        dialect,
        ids: match dialect {
            Mistral => IdRule::Nine,
            OpenRouter if request.model.contains("claude") => IdRule::Word,
            _ => IdRule::Any(40),
        },
        marks_cache: dialect == OpenRouter && request.model.contains("claude"),
    };
    json::body(request, &options.extra, |body| {
        body.field("model", &request.model).raw("stream", "true");
        // Mistral refuses fields that it does not know, and always reports usage.
        if dialect != Mistral {
            body.raw("stream_options", r#"{"include_usage":true}"#);
        }
        let cap = if matches!(dialect, OpenAi | Groq | XAi) { "max_completion_tokens" } else { "max_tokens" };
        body.optional(cap, request.max_output_tokens);
        if matches!(dialect, OpenAi | Mistral) {
            body.optional("prompt_cache_key", request.cache_key());
        }
        if let Some(level) = request.thinking {
            thinking(body, dialect, level);
        }
        encoder.tools(body);
        body.array("messages", |messages| encoder.messages(messages));
    })
}

fn thinking(body: &mut Object, dialect: Dialect, level: Thinking) {
    let on = level != Thinking::Off;
    match dialect {
        Dialect::OpenAi | Dialect::Moonshot => body.field("reasoning_effort", level.effort()),
        Dialect::OpenRouter => body.object("reasoning", |reasoning| {
            reasoning.field("effort", level.min(Thinking::Xhigh).effort());
        }),
        Dialect::DeepSeek if on => body
            .raw("thinking", r#"{"type":"enabled"}"#)
            .field("reasoning_effort", if level > Thinking::High { "max" } else { "high" }),
        Dialect::DeepSeek => body.raw("thinking", r#"{"type":"disabled"}"#),
        Dialect::Qwen => body.field("enable_thinking", &on),
        Dialect::XAi => body,
        Dialect::Generic | Dialect::Groq | Dialect::Mistral => {
            body.field("reasoning_effort", if on { level.clamp(Thinking::Low, Thinking::High) } else { level }.effort())
        }
    };
}

struct Encoder<'a> {
    request: &'a Request,
    dialect: Dialect,
    ids: IdRule,
    /// Claude behind a gateway caches only up to marked places.
    marks_cache: bool,
}

impl Encoder<'_> {
    fn tools(&self, body: &mut Object) {
        if self.request.tools.is_empty() {
            return;
        }
        body.optional("tool_choice", self.request.forbid_calls.then_some("none")).array("tools", |tools| {
            for tool in &self.request.tools {
                tools.object(|entry| {
                    entry.field("type", "function").object("function", |function| {
                        function.field("name", &tool.name).field("description", &tool.description);
                        function.raw("parameters", &tool.plain_schema());
                    });
                });
            }
        });
    }

    fn messages(&self, messages: &mut Array) {
        let Request { system, turns, .. } = self.request;
        if !system.is_empty() {
            messages.object(|message| self.text(message.field("role", "system"), system, true));
        }
        for (index, turn) in turns.iter().enumerate() {
            match turn {
                Turn::User(user) => self.user(messages, user, claude::is_breakpoint(turns, index)),
                Turn::Assistant(parts) => messages.object(|message| self.assistant(message, parts)),
            }
        }
    }

    fn user(&self, messages: &mut Array, user: &UserTurn, is_breakpoint: bool) {
        let content = user.content_with_result_images();
        for (index, result) in user.results.iter().enumerate() {
            let is_last = content.is_empty() && index + 1 == user.results.len();
            messages.object(|message| {
                message.field("role", "tool").field("tool_call_id", &*self.ids.fit(&result.call_id));
                self.text(message, &texts(&result.content), is_breakpoint && is_last);
            });
        }
        if content.is_empty() {
            return;
        }
        if self.dialect == Dialect::Mistral && !user.results.is_empty() {
            // Mistral refuses a user message straight after a tool's.
            messages.raw(r#"{"role":"assistant","content":"I have the results."}"#);
        }
        messages.object(|message| {
            message.field("role", "user");
            if content.iter().all(|piece| piece.image().is_none()) {
                return self.text(message, &texts(&user.content), is_breakpoint);
            }
            message.array("content", |pieces| {
                for piece in content {
                    pieces.object(|out| {
                        match piece {
                            Content::Text(text) => out.field("type", "text").field("text", text),
                            Content::Image(image) => out.field("type", "image_url").object("image_url", |url| {
                                url.field("url", &image.url());
                            }),
                        };
                    });
                }
            });
        });
    }

    fn text(&self, message: &mut Object, text: &str, is_breakpoint: bool) {
        if !self.marks_cache {
            message.field("content", text);
            return;
        }
        message.array("content", |pieces| {
            pieces.object(|piece| {
                piece.field("type", "text").field("text", text);
                if is_breakpoint {
                    piece.raw("cache_control", r#"{"type":"ephemeral"}"#);
                }
            });
        });
    }

    fn assistant(&self, message: &mut Object, parts: &[Part]) {
        let (mut text, mut reasoning, mut payload, mut calls) = (String::new(), String::new(), None, Vec::new());
        for part in parts {
            match part {
                Part::Text(passage) => text += &passage.text,
                Part::Reasoning(passage) => {
                    reasoning += &passage.text;
                    payload = passage.opaque.as_deref().or(payload);
                }
                Part::ToolCall(call) => calls.push(call),
            }
        }
        message.field("role", "assistant");
        if self.dialect == Dialect::Mistral && !reasoning.is_empty() {
            message.array("content", |pieces| thinking_and_text(pieces, &reasoning, &text));
        } else {
            message.field("content", &Some(&text).filter(|text| !text.is_empty()));
            self.reasoning(message, &reasoning, payload);
        }
        if calls.is_empty() {
            return;
        }
        message.array("tool_calls", |entries| {
            for call in calls {
                entries.object(|entry| {
                    entry.field("id", &*self.ids.fit(&call.id)).field("type", "function");
                    entry.object("function", |function| {
                        function.field("name", &call.name).field("arguments", &call.arguments);
                    });
                    if let Some(extra) = &call.opaque {
                        entry.raw("extra_content", extra);
                    }
                });
            }
        });
    }

    /// Reasoning goes back in the field that it came in: servers refuse the other, or drop it in silence.
    fn reasoning(&self, message: &mut Object, text: &str, payload: Option<&str>) {
        use Dialect::*;
        match (payload, self.dialect) {
            (Some(details), _) if details != CAME_AS_REASONING => message.raw("reasoning_details", details),
            // These want the field even when it is empty.
            (_, DeepSeek | Moonshot) => message.field("reasoning_content", text),
            (Some(_), Generic | Qwen) => message.field("reasoning", text),
            (None, Generic | Qwen) if !text.is_empty() => message.field("reasoning_content", text),
            _ => message,
        };
    }
}

/// Mistral's form of a reply that has reasoning.
fn thinking_and_text(pieces: &mut Array, thinking: &str, text: &str) {
    let add_text =
        |pieces: &mut Array, text: &str| pieces.object(|piece| _ = piece.field("type", "text").field("text", text));
    pieces.object(|piece| _ = piece.field("type", "thinking").array("thinking", |inner| add_text(inner, thinking)));
    if !text.is_empty() {
        add_text(pieces, text);
    }
}

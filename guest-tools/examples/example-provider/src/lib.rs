//! A Remit provider. It speaks the core of Chat Completions; change it to speak your API.
//! `provider.wit` documents every type.

use remit_sdk::provider::{
    Adapter, Auth, Description, Event, Events, Failure, HttpRequest, Part, Request, Sse, SseDecoder, Stop, ToolCall,
    Turn, Usage, count, parse, texts,
};
use serde_json::{Value, json};

const PATH: &str = "/chat/completions";

struct Provider;

impl Adapter for Provider {
    type Decoder = Sse<Reply>;

    fn describe() -> Description {
        Description {
            name: "example-provider".into(),
            summary: "The core of Chat Completions".into(),
            paths: vec![PATH.into()],
            auth: Auth::Bearer,
        }
    }

    fn encode(request: &Request) -> Result<HttpRequest, Failure> {
        let system = json!({"role": "system", "content": request.system});
        let messages: Vec<Value> = [system].into_iter().chain(request.turns.iter().flat_map(messages)).collect();
        let mut body = json!({"model": request.model, "messages": messages, "stream": true});
        body["stream_options"] = json!({"include_usage": true});
        if let Some(cap) = request.max_output_tokens {
            body["max_tokens"] = cap.into();
        }
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                let schema: Value = parse(&tool.schema)?;
                let function = json!({"name": tool.name, "description": tool.description, "parameters": schema});
                Ok(json!({"type": "function", "function": function}))
            });
            body["tools"] = tools.collect::<Result<_, Failure>>()?;
            body["tool_choice"] = if request.forbid_calls { "none" } else { "auto" }.into();
        }
        Ok(HttpRequest::json(PATH, body.to_string().into()))
    }
}

fn messages(turn: &Turn) -> Vec<Value> {
    match turn {
        Turn::User(user) => {
            let results = user.results.iter().map(
                |result| json!({"role": "tool", "tool_call_id": result.call_id, "content": texts(&result.content)}),
            );
            let said = (!user.content.is_empty()).then(|| json!({"role": "user", "content": texts(&user.content)}));
            results.chain(said).collect()
        }
        Turn::Assistant(parts) => {
            let (mut text, mut calls) = (String::new(), Vec::new());
            for part in parts {
                match part {
                    Part::Text(passage) => text += &passage.text,
                    Part::Reasoning(_) => {}
                    Part::ToolCall(ToolCall { id, name, arguments, .. }) => {
                        calls.push(
                            json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}),
                        );
                    }
                }
            }
            let mut message = json!({"role": "assistant", "content": text});
            if !calls.is_empty() {
                message["tool_calls"] = calls.into();
            }
            vec![message]
        }
    }
}

/// One reply. The SDK joins chunks into events, and classifies error responses.
#[derive(Default)]
struct Reply {
    calls: Vec<ToolCall>,
    was_cut_short: bool,
}

impl SseDecoder for Reply {
    fn data(&mut self, data: &str, events: &mut Events) -> Result<(), Failure> {
        if data == "[DONE]" {
            self.calls.drain(..).for_each(|call| events.push(Event::ToolCall(call)));
            events.push(Event::Finish(if self.was_cut_short { Stop::Length } else { Stop::Complete }));
            return Ok(());
        }
        let chunk: Value = parse(data)?;
        if !chunk["error"].is_null() {
            return Err(Failure::from_body(None, data));
        }
        let (choice, usage) = (&chunk["choices"][0], &chunk["usage"]);
        events.text(text(&choice["delta"]["content"]));
        for delta in choice["delta"]["tool_calls"].as_array().into_iter().flatten() {
            if let Some(name) = delta["function"]["name"].as_str().filter(|name| !name.is_empty()) {
                self.calls.push(ToolCall::named(text(&delta["id"]), name));
            }
            if let Some(call) = self.calls.last_mut() {
                call.arguments += text(&delta["function"]["arguments"]);
            }
        }
        self.was_cut_short |= choice["finish_reason"] == "length";
        if let Some((input, output)) = count(&usage["prompt_tokens"]).zip(count(&usage["completion_tokens"])) {
            events.push(Event::Usage(Usage::from_totals(input, 0, 0, output)));
        }
        Ok(())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

remit_sdk::export_provider!(Provider);

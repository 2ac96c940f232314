//! Conversations that between them hold all that the WIT can carry.

use remit_protocol::{Content, Message, ModelInfo, Part, Request, ThinkingLevel, ToolCall, ToolSpec};
use serde_json::json;

/// A PNG of one pixel.
const PICTURE: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const SYSTEM: &str = "You are mark-system.";

/// A conversation to encode.
#[derive(Clone, Debug)]
pub struct Sample {
    /// What it holds.
    pub name: &'static str,
    /// Its messages.
    pub messages: Vec<Message>,
    /// Words that any request for it must hold.
    pub marks: Vec<&'static str>,
    tools: Vec<ToolSpec>,
    is_last_turn: bool,
}

impl Sample {
    fn new(name: &'static str, marks: &[&'static str], messages: Vec<Message>) -> Self {
        let path = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
        let either = json!({"type": "object", "anyOf": [path, {"properties": {"all": {"const": true}}}]});
        let tools = vec![ToolSpec::new("Read", "Reads mark-tool.", path), ToolSpec::new("List", "Lists.", either)];
        Self { name, messages, marks: [&["mark-system"], marks].concat(), tools, is_last_turn: false }
    }

    /// A conversation in which `model` has replied with `parts`, and every call in those has its result.
    pub fn continuing(model: &ModelInfo, parts: Vec<Part>) -> Self {
        let results: Vec<_> = Part::calls(&parts).map(|call| result(call, vec![Content::text("done")])).collect();
        let next = if results.is_empty() { vec![user("Go on.")] } else { results };
        let messages = [vec![user("Begin."), Message::Assistant { origin: model.id(), parts }], next].concat();
        Self::new("a recorded reply", &[], messages)
    }

    /// `count` rounds of one call each. Round `n` holds the words `mark-round-n.`
    pub fn rounds(model: &ModelInfo, count: usize) -> Self {
        let round = |index| {
            let call = ToolCall::new(format!("call_{index}"), "Read", json!({"path": format!("{index}.txt")}));
            let answer = result(&call, vec![Content::text(format!("mark-round-{index}."))]);
            [Message::Assistant { origin: model.id(), parts: vec![Part::text("Next."), Part::ToolCall(call)] }, answer]
        };
        Self::new("many rounds", &[], [user("Read them all.")].into_iter().chain((0..count).flat_map(round)).collect())
    }

    /// The request for it.
    pub fn request(&self, thinking: Option<ThinkingLevel>) -> Request<'_> {
        Request {
            system: SYSTEM,
            messages: &self.messages,
            tools: &self.tools,
            forbid_calls: self.is_last_turn,
            thinking,
            max_output_tokens: self.is_last_turn.then_some(4096),
            cache_key: "sample",
        }
    }
}

/// The conversations that `remit provider check` encodes for `model`.
pub fn samples(model: &ModelInfo) -> Vec<Sample> {
    let picture = || Content::Image { media_type: "image/png".into(), data: PICTURE.into() };
    let calls = |origin: String, lead: Part, calls: &[ToolCall], output: Vec<Content>| {
        let parts = [lead].into_iter().chain(calls.iter().cloned().map(Part::ToolCall)).collect();
        let results = calls.iter().map(|call| result(call, output.clone()));
        [user("mark-user"), Message::Assistant { origin, parts }].into_iter().chain(results).collect::<Vec<_>>()
    };
    let own = [ToolCall::new("call_1", "Read", r#"{"path":"mark-argument"}"#), ToolCall::new("call_2", "List", "{}")];
    let own = |output| calls(model.id(), Part::text("mark-reply"), &own, output);
    let output = || vec![Content::text("mark-result")];
    let signed = Part::Reasoning { text: "Foreign thoughts.".into(), opaque: Some("other:signature".into()) };
    let odd = [ToolCall::new(format!("fc|{}", "/+=".repeat(40)), "mcp.read file", r#"{"path": "cut"#)];
    let foreign = [calls("other/model".into(), signed, &odd, output()), vec![user("mark-again")]].concat();
    let text = vec![user("mark-user \"\\ \n\t\u{0}\u{7f}\u{2028} é 日本 🦀")];
    vec![
        Sample { tools: vec![], ..Sample::new("text of every kind", &["mark-user"], text) },
        Sample::new("parallel calls", &["mark-tool", "mark-reply", "mark-argument", "mark-result"], own(output())),
        Sample::new("pictures", &["mark-user"], [own(vec![picture()]), vec![Message::User(vec![picture()])]].concat()),
        Sample::new("another model's history", &["mark-result", "mark-again"], foreign),
        Sample { is_last_turn: true, ..Sample::new("a last turn without calls", &["mark-result"], own(output())) },
    ]
}

fn user(text: &str) -> Message {
    Message::User(vec![Content::text(text)])
}

fn result(call: &ToolCall, content: Vec<Content>) -> Message {
    Message::ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error: call.name == "List" }
}

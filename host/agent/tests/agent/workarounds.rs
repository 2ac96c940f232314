//! What is changed in a request that the provider refuses, and what is kept of that.

use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::{Content, EventKind, Part, RunStatus, ToolError, ToolOutcome, ToolSpec};
use remit_tools::{Call, Caller, Tool};
use serde_json::{Value, json};

use crate::support::*;

struct Odd(&'static str, Value);

#[async_trait]
impl Tool for Odd {
    fn name(&self) -> &str {
        self.0
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(self.0, "", &self.1)
    }

    async fn run(&self, _: &Call) -> Result<ToolOutcome, ToolError> {
        Ok(ToolOutcome::ok("ran"))
    }
}

fn schema_sent(request: &Seen, tool: &str) -> Option<Value> {
    request.tools.iter().find(|spec| spec.name == tool).map(|spec| serde_json::from_str(&spec.schema).unwrap())
}

fn thinking(mut turn: Turn) -> Turn {
    turn.parts.insert(0, Part::Reasoning { text: "Hm.".into(), opaque: Some("signed".into()) });
    turn
}

fn recorded(bench: &Bench) -> usize {
    bench.count(|kind| matches!(kind, EventKind::Workaround { .. } | EventKind::ImagesRemoved { .. }))
}

fn with_picture() -> remit_agent::Prompt {
    remit_agent::Prompt::new(vec![Content::Image { media_type: "image/png".into(), data: "PICTURE".into() }])
}

#[tokio::test]
async fn a_schema_is_completed_at_every_depth_before_it_is_first_sent() {
    let bench = Bench::new();
    let list = json!({"type": ["array", "null"]});
    let odd =
        json!({"properties": {"type": {"anyOf": [list]}, "a": {"default": list}}, "$defs": {"b": {"items": list}}});
    go(bench.on("go", []).builder().tool(Arc::new(Odd("Odd", odd)))).await;
    let whole = json!({"type": ["array", "null"], "items": {}});
    let properties = json!({"type": {"anyOf": [whole]}, "a": {"default": list}});
    let expected = json!({"type": "object", "properties": properties, "$defs": {"b": {"items": whole}}});
    assert_eq!(schema_sent(&bench.last("go"), "Odd"), Some(expected));
    assert_eq!(schema_sent(&bench.last("go"), "Probe"), Some(json!({"type": "object", "properties": {}})));
}

#[tokio::test]
async fn a_refused_schema_is_made_plain_and_then_left_out_for_that_model_alone_also_after_a_resume() {
    let bench = Bench::new();
    let text = json!({"anyOf": [{"type": "null"}, {"type": "string", "format": "uri"}], "description": "Where."});
    let odd = json!({"type": "object", "properties": {"a": text}, "required": ["a", "absent"]});
    let builder = || bench.builder().tool(Arc::new(Odd("Odd", odd.clone()))).tool(Arc::new(Odd("Other", odd.clone())));
    bench.on("go", vec![refusal("Invalid schema for function 'Odd'."); 2]);
    let id = go(builder()).await.session_id;
    go(builder().resume(&id)).await;
    go(builder().resume(&id).model("fake/other")).await;

    let text = json!({"type": "string", "description": "Where."});
    let plain = json!({"type": "object", "properties": {"a": text}, "required": ["a"]});
    let sent: Vec<_> = bench.requests("go").iter().map(|request| schema_sent(request, "Odd")).collect();
    assert_eq!(sent, [Some(odd.clone()), Some(plain), None, None, Some(odd.clone())]);
    assert!(bench.requests("go").iter().all(|request| schema_sent(request, "Other").as_ref() == Some(&odd)));
}

#[tokio::test]
async fn what_the_refusal_blames_is_changed_first_and_nothing_else_is_lost() {
    for (words, gone, kept) in [
        ("Invalid `signature` in `thinking` block", "Hm.", "PICTURE"),
        ("This model takes no images", "PICTURE", "Hm."),
        ("Provisioned throughput says no", "Hm.", "PICTURE"),
    ] {
        let bench = Bench::new();
        let session = bench.on("go", [thinking(say("first")), refusal(words)]).builder().build().unwrap();
        session.prompt("go").await;
        assert_eq!(session.prompt(with_picture()).await.status, RunStatus::Completed);
        let sent = bench.last("go").text();
        assert!(!sent.contains(gone) && sent.contains(kept) && recorded(&bench) == 1, "{words}: {sent}");
    }
}

#[tokio::test]
async fn changes_that_do_not_help_are_forgotten() {
    let bench = Bench::new();
    let session = bench.on("go", [thinking(say("first")), refusal("no"), refusal("no"), refusal("still no")]).builder();
    let session = session.build().unwrap();
    session.prompt("go").await;
    assert_eq!(session.prompt(with_picture()).await.error.as_deref(), Some("still no"));
    session.prompt("go").await;
    let sent = bench.last("go").text();
    assert!(sent.contains("Hm.") && sent.contains("PICTURE") && recorded(&bench) == 0, "{sent}");
}

#[tokio::test]
async fn a_plain_conversation_with_the_built_in_tools_has_nothing_to_change() {
    let bench = Bench::new();
    let result = bench.on("go", [glob(), refusal("This model does not support tools")]).run().await;
    assert_eq!((result.status, bench.requests("go").len()), (RunStatus::Failed, 2));
}

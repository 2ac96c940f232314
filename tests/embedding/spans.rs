//! What a `tracing` subscriber is told.

use std::fmt::{Debug, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use remit::scripted::{Reply, Script};
use serde_json::json;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::builder;
use crate::support::{World, assert_has};

/// Each span as its ancestry and its fields, and each event as its fields, at every level.
#[derive(Clone, Default)]
struct Recorder {
    lines: Arc<Mutex<Vec<(String, String)>>>,
    entered: Arc<Mutex<Vec<usize>>>,
}

fn into(fields: &mut String) -> impl FnMut(&Field, &dyn Debug) {
    move |field, value| write!(fields, " {field}={value:?}").unwrap()
}

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("remit")
    }

    fn new_span(&self, span: &Attributes) -> Id {
        let (mut lines, mut fields) = (self.lines.lock(), String::new());
        span.record(&mut into(&mut fields));
        let parent = self.entered.lock().last().map(|parent| lines[*parent].0.clone()).unwrap_or_default();
        lines.push((format!("{parent}/{}", span.metadata().name()), fields));
        Id::from_u64(lines.len() as u64)
    }

    fn record(&self, span: &Id, values: &Record) {
        values.record(&mut into(&mut self.lines.lock()[span.into_u64() as usize - 1].1));
    }

    fn event(&self, event: &Event) {
        let mut fields = String::new();
        event.record(&mut into(&mut fields));
        self.lines.lock().push(("event".into(), fields));
    }

    fn enter(&self, span: &Id) {
        self.entered.lock().push(span.into_u64() as usize - 1);
    }

    fn exit(&self, _: &Id) {
        self.entered.lock().pop();
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
}

#[tokio::test]
async fn spans_nest_carry_the_genai_names_and_hold_no_content() {
    let world = World::new();
    world.write("private.txt", "private words");
    let read = Reply::call("Read", json!({"path": "private.txt"})).and_call("Read", json!({"path": "private.missing"}));
    let task = Reply::call("Task", json!({"agent": "explorer", "task": "private brief"}));
    let script = Script::new().on("private prompt", [task, Reply::error(400, "private error")]);
    let model = script.on("private brief", [read, Reply::text("private report")]).serve().unwrap();
    let recorder = Recorder::default();
    // With one subscriber alone, `tracing` lets another test's thread switch a span off for all.
    let _second = tracing::Dispatch::new(Recorder::default());
    let _recording = tracing::subscriber::set_default(recorder.clone());
    let session = builder(&world, &model).tools(["Read", "Task"]).build().unwrap();
    session.prompt("private prompt").await;

    let lines = recorder.lines.lock();
    let fields = |path: &str| Vec::from_iter(lines.iter().filter(|line| line.0 == path).map(|line| line.1.as_str()));
    let (main, delegate) = ("/session/invoke_agent", "/session/invoke_agent/execute_tool/invoke_agent");
    assert_has(fields("/session")[0], &format!("gen_ai.conversation.id={:?}", session.id()));
    assert_has(fields(main)[0], r#"gen_ai.operation.name="invoke_agent" gen_ai.agent.name="main""#);
    assert_has(fields(delegate)[0], r#"gen_ai.agent.name="explorer""#);
    let (requests, calls) = (fields(&format!("{main}/chat")), fields(&format!("{delegate}/execute_tool")));
    assert_has(requests[0], r#"gen_ai.provider.name="scripted" gen_ai.request.model="model""#);
    assert_has(requests[0], "gen_ai.usage.input_tokens=");
    assert_has(requests[0], "gen_ai.usage.output_tokens=");
    assert_has(calls[0], r#"gen_ai.tool.name="Read" gen_ai.tool.call.id="call_2""#);
    assert_eq!([requests[0], calls[0]].map(|fields| fields.contains("error.type")), [false; 2]);
    assert_has(requests[1], "error.type=");
    assert_has(calls[1], "error.type=NotFound");
    assert!(!format!("{lines:?}").contains("private"), "{lines:#?}");
}

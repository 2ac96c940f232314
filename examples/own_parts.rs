//! A session with a tool, a delegate, an approver and a store of the embedder's own, followed through its events and
//! tested against the scripted model:
//!
//!     cargo run --example own_parts
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use std::sync::Arc;

use remit::log::DiskStore;
use remit::scripted::{MODEL, Reply, Script};
use remit::{Answer, EventKind, Question, Runtime, Session};
use serde_json::json;

const FIXER: &str = "---
description: Fixes one ticket.
tools: inherit
---
Look the ticket up, then make the smallest change that fixes it.";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Ticket {
    number: u32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (project, sessions, model) = (tempfile::tempdir()?, tempfile::tempdir()?, script().serve()?);
    let tickets = remit::tool("Ticket", "Look up a ticket.", async |Ticket { number }| match number {
        7 => Ok("There is no NOTICE file.".to_owned()),
        _ => Err("There is no such ticket."),
    });
    let approver = remit::approver(async |Question { request, .. }| {
        println!("{} asks to make this change:\n{}", request.agent, request.detail);
        if request.agent == "fixer" { Answer::Once } else { Answer::Deny("Leave changes to the fixer.".into()) }
    });
    let (builder, mut events) = Session::builder(project.path())
        .provider(model.provider(&Runtime::new(None))?)
        .model(MODEL)
        .tools(["Read", "Write", "Task"])
        .tool(tickets)
        .definition("fixer", FIXER)
        .askable(["edit".parse()?])
        .approver(approver)
        .store(Arc::new(DiskStore::new(sessions.path())))
        .events();
    let session = builder.build()?;

    let follow = async {
        while let Some(event) = events.recv().await {
            let agent = event.delegate.map_or("main".into(), |delegate| delegate.agent_name);
            match event.kind {
                EventKind::ToolStart { tool, arguments, .. } => println!("{agent} calls {tool} {arguments}"),
                EventKind::Result(_) => break,
                _ => {}
            }
        }
    };
    let (result, ()) = tokio::join!(session.prompt("Close ticket 7"), follow);
    session.close().await;
    println!("{} ({})", result.text, result.usage);
    assert_eq!(result.files_changed, ["NOTICE"]);
    Ok(())
}

fn script() -> Script {
    let fixer = [
        Reply::call("Ticket", json!({"number": 7})),
        Reply::call("Write", json!({"path": "NOTICE", "content": "Nothing to declare.\n"})),
        Reply::text("Added NOTICE."),
    ];
    let main = [Reply::call("Task", json!({"agent": "fixer", "task": "Fix number 7"})), Reply::text("It is fixed.")];
    Script::new().on("Close ticket 7", main).on("Fix number 7", fixer)
}

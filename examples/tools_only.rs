//! The confined tools with no model, for a program that has its own loop:
//!
//!     cargo run --example tools_only
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use remit::Session;
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let project = tempfile::tempdir()?;
    let session =
        Session::builder(project.path()).tools(["Read", "Grep", "Write"]).allow(["edit=notes".parse()?]).build()?;
    let tools = session.tool_handle().await?;

    for (tool, arguments, is_granted) in [
        ("Write", json!({"path": "notes/todo.md", "content": "- water the plants\n"}), true),
        ("Grep", json!({"pattern": "plants"}), true),
        ("Write", json!({"path": "main.rs", "content": ""}), false),
        ("Read", json!({"path": "../elsewhere"}), false),
        ("Glob", json!({"pattern": "*"}), false),
    ] {
        let outcome = tools.call(tool, arguments).await;
        println!("{tool}: {:?}: {}", outcome.code, outcome.text());
        assert_eq!(outcome.is_ok(), is_granted);
    }
    tools.finish().await;
    session.close().await;
    Ok(())
}

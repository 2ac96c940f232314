//! `remit tool`: calls through `tools.execute` with no model.

use remit::protocol::{Code, ToolError, ToolOutcome};
use remit::{Host, ToolHandle};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::sync::CancellationToken;

use crate::exit::{Exit, Outcome, interruption_token};
use crate::options::Options;
use crate::run::print_json;

#[derive(clap::Args)]
pub struct Args {
    /// The tool. Without it, each line of stdin is a call: {"tool": NAME, "args": {...}}
    name: Option<String>,
    /// Its arguments
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// Call with this delegate's grant
    #[arg(long = "as", value_name = "AGENT")]
    agent: Option<String>,
    /// A path that the delegate owns; may be repeated
    #[arg(long, value_name = "PATH", requires = "agent")]
    own: Vec<String>,
}

#[derive(serde::Deserialize)]
struct Line {
    tool: String,
    #[serde(alias = "arguments")]
    args: Option<Box<RawValue>>,
}

pub async fn run(options: &Options, args: Args) -> Outcome {
    let mut host = Host::from_env()?;
    if args.name.as_ref().is_some_and(|name| !name.to_lowercase().starts_with("mcp__")) {
        host.leave_out_servers();
    }
    let session = options.session(&host)?.on_event(crate::serve::print_notice).build()?;
    let handle = match &args.agent {
        Some(agent) => session.tool_handle_as(agent, &args.own).await?,
        None => session.tool_handle().await?,
    };
    let cancel = interruption_token()?;
    let exit = match &args.name {
        Some(name) => print(&handle.execute(&handle.request(name, &args.arguments), &cancel).await),
        None => run_lines(&handle, &cancel).await,
    };
    handle.finish().await;
    session.close().await;
    match exit? {
        _ if cancel.is_cancelled() => Ok(Exit::Interrupted),
        _ if session.tools().consent().take_went_unasked() => Ok(Exit::NeedsApproval),
        exit => Ok(exit),
    }
}

async fn run_lines(handle: &ToolHandle, cancel: &CancellationToken) -> Outcome {
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    let mut exit = Exit::Done;
    while let Some(line) = cancel.run_until_cancelled(lines.next_segment()).await.transpose()?.flatten() {
        let line = remit::catalog::decode(&line);
        let outcome = match serde_json::from_str(&line) {
            Ok(Line { tool, args }) => {
                handle.execute(&handle.request(&tool, args.as_deref().map_or("{}", RawValue::get)), cancel).await
            }
            Err(_) if line.trim().is_empty() => continue,
            Err(error) => {
                let message = format!(r#"Each line must be {{"tool": NAME, "args": {{...}}}}: {error}"#);
                ToolError::new(Code::InvalidArguments, message).into()
            }
        };
        exit = exit.max(print(&outcome)?);
    }
    Ok(exit)
}

fn print(outcome: &ToolOutcome) -> Outcome {
    print_json(
        &json!({"ok": outcome.is_ok(), "code": outcome.code, "output": outcome.text(), "rule": outcome.decision.rule}),
    )?;
    Ok(if outcome.is_ok() { Exit::Done } else { Exit::Failed })
}

//! `remit exec`: any program, confined as an agent's command is.

mod terminal;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use remit::log::MemoryStore;
use remit::protocol::text::visible;
use remit::protocol::{Code, ToolOutcome};
use remit::tools::Attached;
use remit::{Host, Permission};

use crate::exit::{Outcome, interruption_token};
use crate::options::Options;
use terminal::Terminal;

/// As with `env` and `timeout`.
const OWN_FAILURE: i32 = 125;
const NOT_FOUND: i32 = 127;
const INTERRUPTED: i32 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// Run with this delegate's grant
    #[arg(long = "as", value_name = "AGENT")]
    agent: Option<String>,
    /// A path that the delegate owns; may be repeated
    #[arg(long, value_name = "PATH", requires = "agent")]
    own: Vec<String>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

pub async fn run(options: &Options, args: Args) -> Outcome {
    let mut host = Host::from_env()?;
    host.leave_out_servers();
    let builder = options.session(&host)?.allow([Permission::Bash(None)]).store(Arc::new(MemoryStore::default()));
    let session = builder.on_event(crate::serve::print_notice).build()?;
    let handle = match &args.agent {
        Some(agent) => session.tool_handle_as(agent, &args.own).await?,
        None => session.tool_handle().await?,
    };
    let cancel = interruption_token()?;
    let own = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned();
    let mut program = Attached {
        arguments: args.arguments,
        streams: [own(&io::stdin())?, own(&io::stdout())?, own(&io::stderr())?],
        has_terminal: false,
        environment: vec![],
        transcript: Box::new(String::new),
    };
    let terminal = Terminal::lend(&mut program)?;
    let outcome = handle.exec(program, &cancel).await;
    drop(terminal);
    handle.finish().await;
    session.close().await;
    drop((handle, session));
    explain(&outcome);
    // The program's code can be any number, and all that had to be put away has been.
    std::process::exit(exit_code(&outcome))
}

fn explain(outcome: &ToolOutcome) {
    let text = outcome.text();
    let is_obvious =
        |line: &&str| line.starts_with("[Exit code") || line.starts_with("[Interrupted") || *line == "[No output]";
    let notes = text.lines().filter(|line| !is_obvious(line));
    let notes = notes.map(|note| note.strip_prefix('[').and_then(|note| note.strip_suffix(']')).unwrap_or(note));
    for note in notes.chain(text.contains("needs [").then_some("To give it what it needs, use --allow.")) {
        let _ = writeln!(io::stderr(), "remit: {}", visible(note));
    }
}

fn exit_code(outcome: &ToolOutcome) -> i32 {
    match (outcome.details.exit_code, outcome.code) {
        // Its changes were refused.
        (Some(0), code) if code != Code::Ok => OWN_FAILURE,
        (Some(code), _) => code,
        (None, Code::Aborted) => INTERRUPTED,
        (None, Code::NotFound) => NOT_FOUND,
        (None, _) => OWN_FAILURE,
    }
}

//! `remit sessions`: the stored sessions, the most recently written first.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use remit::protocol::text::one_line;
use remit::{Host, log};

use crate::exit::{Exit, Outcome};
use crate::options::Options;
use crate::run::print_json;

#[derive(clap::Args)]
pub struct Args {
    /// List those of every workspace
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, args: Args) -> Outcome {
    let (store, workspace) = (Host::from_env()?.store(), options.workspace()?);
    let sessions: Vec<_> = log::summaries(&store)?
        .filter(|session| args.all || session.workspace == workspace.to_string_lossy())
        .collect();
    if args.json {
        print_json(&serde_json::json!({"sessions": sessions}))?;
        return Ok(Exit::Done);
    }
    if sessions.is_empty() {
        writeln!(
            io::stderr(),
            "No sessions{}.",
            if args.all { "" } else { " in this workspace; --all lists the others" }
        )?;
    }
    let zone = TimeZone::system();
    for session in sessions {
        let started =
            Timestamp::from_microsecond(session.started as i64).unwrap_or_default().to_zoned_datetime(zone.clone());
        let place = if args.all { one_line(&session.workspace, 200) + "  " } else { String::new() };
        let prompt = one_line(session.prompt.as_deref().unwrap_or("(direct tool calls)"), 60);
        writeln!(io::stdout(), "{}  {}  {place}{prompt}", session.id, started.strftime("%F %R"))?;
    }
    Ok(Exit::Done)
}

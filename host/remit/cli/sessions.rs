//! `remit sessions`: the stored sessions, the most recently written first.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use remit::log::Place;
use remit::protocol::text::one_line;
use remit::{Host, log};

use crate::exit::{Exit, Outcome, usage};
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
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a session a name, by which it is listed and can be resumed
    #[command(alias = "name")]
    Rename {
        /// Its id, or its present name
        session: String,
        name: String,
    },
    /// Remove sessions for good, with their undo data. The workspace's files stay as they are
    #[command(alias = "rm")]
    Delete {
        /// Their ids or names
        #[arg(required = true)]
        sessions: Vec<String>,
    },
}

pub fn run(options: &Options, args: Args) -> Outcome {
    let host = Host::from_env()?;
    match &args.action {
        None => list(&host, options, &args)?,
        Some(Action::Rename { session, name }) => {
            log::rename(&host.store(), &options.find_session(&host, session)?, name).map_err(usage)?;
        }
        Some(Action::Delete { sessions }) => {
            // All are looked up first, so that one mistyped name deletes nothing.
            let ids = sessions.iter().map(|session| options.find_session(&host, session));
            for id in ids.collect::<anyhow::Result<std::collections::BTreeSet<_>>>()? {
                log::delete(&host.store(), &id)?;
                writeln!(io::stderr(), "Deleted {}.", one_line(&id, 200))?;
            }
        }
    }
    Ok(Exit::Done)
}

fn list(host: &Host, options: &Options, args: &Args) -> anyhow::Result<()> {
    let (store, here) = (host.store(), Place::at(&options.workspace()?));
    let sessions: Vec<_> = log::summaries(&store)?.filter(|session| args.all || session.place().is(&here)).collect();
    if args.json {
        return Ok(print_json(&serde_json::json!({"sessions": sessions}))?);
    }
    if sessions.is_empty() {
        let scope = if args.all { "" } else { " in this workspace; --all lists the others" };
        writeln!(io::stderr(), "No sessions{scope}.")?;
    }
    let zone = TimeZone::system();
    for session in sessions {
        let started =
            Timestamp::from_microsecond(session.started as i64).unwrap_or_default().to_zoned_datetime(zone.clone());
        let place = if args.all { one_line(&session.workspace, 200) + "  " } else { String::new() };
        let name = session.name.as_ref().map(|name| format!("[{}] ", one_line(name, 100))).unwrap_or_default();
        let prompt = one_line(session.prompt.as_deref().unwrap_or("(direct tool calls)"), 60);
        writeln!(io::stdout(), "{}  {}  {place}{name}{prompt}", one_line(&session.id, 200), started.strftime("%F %R"))?;
    }
    Ok(())
}

//! `remit undo`: chooses a session, shows what would be rolled back, asks if need be, and does it.

use std::cmp::Reverse;
use std::io::{self, IsTerminal, Write};

use anyhow::bail;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use remit::Host;
use remit::log::{self, Place, Store, StoreError};
use remit::protocol::text::visible;
use remit::sandbox::Workspace;
use remit::tools::journal::{Journal, Plan, Selection, Status, Unconfirmed, UndoError};

use crate::exit::{Exit, Outcome, usage};
use crate::options::Options;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject"))]
pub struct Args {
    /// A session's id, or SESSION/DELEGATE. By default, this workspace's latest that changed something
    #[arg(value_name = "ID")]
    id: Option<String>,
    /// Roll back only the work of the delegate with this id, such as worker-1
    #[arg(long, value_name = "ID", group = "subject")]
    agent: Option<String>,
    /// Roll back the prompt that --list shows with this number
    #[arg(long, value_name = "N", group = "subject")]
    prompt: Option<u64>,
    /// Take back the last undo
    #[arg(long, group = "subject")]
    redo: bool,
    /// List the prompts that can be undone, the latest first
    #[arg(long, group = "subject", conflicts_with_all = ["dry_run", "diff"])]
    list: bool,
    /// List the files that would be rolled back, and change nothing
    #[arg(long, short = 'n', alias = "preview")]
    dry_run: bool,
    /// Like --dry-run, with the changes as a diff
    #[arg(long)]
    diff: bool,
    /// Also roll back the changes that may be your own saves, without asking
    #[arg(long, short)]
    yes: bool,
    /// Keep those changes, and roll back the rest
    #[arg(long, conflicts_with = "yes")]
    keep_unconfirmed: bool,
}

/// A session that has changes on record.
struct Recorded {
    id: String,
    journal: Journal,
}

pub fn run(options: &Options, args: Args) -> Outcome {
    let id = args.id.as_ref().or(options.resume.as_ref()).or(options.chosen_id.as_ref());
    let (id, delegate) = id.map_or((None, None), |id| match id.split_once('/') {
        Some((session, delegate)) => (Some(session), Some(delegate.to_owned())),
        None => (Some(&**id), None),
    });
    let selection = match (args.agent.clone().or(delegate), args.prompt, args.redo) {
        (None, None, false) => Selection::Last,
        (None, None, true) => Selection::Redo,
        (None, Some(number), _) => Selection::Prompt(number),
        (Some(agent), None, false) => Selection::Agent(agent),
        (Some(_), ..) => return Err(usage("a delegate cannot be combined with --prompt or --redo")),
    };
    let (workspace, sessions) = recorded(options, id)?;
    if args.list {
        return list(&workspace, sessions);
    }
    let (session, plan) = choose(&workspace, sessions, &selection)?;
    let subject = format!("{} of session {}", plan.subject, session.id);
    let preview = format!("Rolling back {subject} would do this:\n{plan}");
    if args.dry_run || args.diff {
        let diff = if args.diff { format!("\n{}", session.journal.diff(&plan)?) } else { String::new() };
        say(&(preview + &diff))?;
        return Ok(Exit::Done);
    }
    let unconfirmed = if args.yes {
        Unconfirmed::Include
    } else if args.keep_unconfirmed || !plan.needs_confirmation() {
        Unconfirmed::Leave
    } else {
        match ask(&preview)? {
            Ok(answer) => answer,
            Err(exit) => return Ok(exit),
        }
    };
    report(&subject, &session.journal.undo(&workspace, plan, unconfirmed)?)
}

/// The session `id` or else those of the current workspace, the latest first, and the workspace that they worked in.
fn recorded(options: &Options, id: Option<&str>) -> anyhow::Result<(Workspace, Vec<Recorded>)> {
    let host = Host::from_env()?;
    let store = host.store();
    let baselines = host.paths.baselines();
    let open = |id: String| {
        let journal = Journal::open(store.undo_folder(&id)?).sharing_baselines(baselines.clone());
        journal.last_written().map(|_| Recorded { id, journal })
    };
    let here = Place::at(&options.workspace()?);
    let (root, sessions) = match id {
        Some(id) => {
            let named = log::summary(&store, options.find_session(&host, id)?);
            let named = named.ok_or_else(|| usage(StoreError::NotFound(id.into())))?;
            // As with resuming, `--session-id` means this folder wherever the session worked before.
            let is_here = options.chosen_id.is_some() || named.place().is(&here);
            if !is_here && named.place().is_gone() {
                let remedy = format!("to undo in this folder, use --session-id {}", named.id);
                return Err(usage(format!("the session's workspace {} is gone; {remedy}", named.workspace)));
            }
            (if is_here { options.workspace()? } else { named.workspace.into() }, Vec::from_iter(open(named.id)))
        }
        None => {
            let sessions = log::summaries(&store)?.filter(|session| session.place().is(&here));
            (options.workspace()?, sessions.filter_map(|session| open(session.id)).collect())
        }
    };
    let workspace = Workspace::open(&root, host.policy())?.with_shell(host.shell.clone());
    for note in Journal::default().sharing_baselines(baselines).recover(&workspace) {
        writeln!(io::stderr(), "remit: {}", visible(&note))?;
    }
    Ok((workspace, sessions))
}

/// Every `remit run` is a session, so going back and forth crosses them. Numbers and delegates' ids do not.
fn choose(
    workspace: &Workspace,
    mut sessions: Vec<Recorded>,
    selection: &Selection,
) -> anyhow::Result<(Recorded, Plan)> {
    match selection {
        Selection::Last => {}
        Selection::Redo => {
            sessions.reverse();
            sessions.sort_by_cached_key(|session| Reverse(session.journal.last_written()));
        }
        Selection::Prompt(_) | Selection::Agent(_) | Selection::Since(_) => sessions.truncate(1),
    }
    for session in sessions {
        match session.journal.preview(workspace, selection) {
            Err(UndoError::Nothing(_)) if matches!(selection, Selection::Last | Selection::Redo) => {}
            plan => return Ok((session, plan?)),
        }
    }
    bail!(
        "nothing to {} in {}",
        if *selection == Selection::Redo { "redo" } else { "undo" },
        workspace.root().display()
    )
}

fn list(workspace: &Workspace, sessions: Vec<Recorded>) -> Outcome {
    let (zone, mut is_empty) = (TimeZone::system(), true);
    for Recorded { id, journal } in sessions {
        for prompt in journal.prompts(workspace)?.into_iter().rev() {
            let time = Timestamp::try_from(prompt.time)?.to_zoned_datetime(zone.clone());
            let (time, agents) = (time.strftime("%F %R"), Vec::from_iter(prompt.agents).join(", "));
            let paths = if prompt.paths == 1 { "1 path".into() } else { format!("{} paths", prompt.paths) };
            say(&format!("{id}  prompt {}  {time}  {}  ({paths}, by {agents})\n", prompt.number, prompt.title))?;
            is_empty = false;
        }
    }
    if is_empty {
        writeln!(io::stderr(), "Nothing to undo.")?;
    }
    Ok(Exit::Done)
}

/// What to do about the changes that may be the user's own, or else how to exit with nothing changed.
fn ask(preview: &str) -> io::Result<Result<Unconfirmed, Exit>> {
    say(&format!("{preview}\nA command's changes cannot be told from what you saved while the prompt ran.\n"))?;
    if !io::stdin().is_terminal() {
        writeln!(io::stderr(), "remit: nothing was changed; pass --yes to roll back all, or --keep-unconfirmed")?;
        return Ok(Err(Exit::NeedsApproval));
    }
    say("Roll back all of it? [y]es, [k]eep those and roll back the rest, [N]o: ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(Unconfirmed::Include),
        "k" | "keep" => Ok(Unconfirmed::Leave),
        _ => say("Nothing was changed.\n").map(|()| Err(Exit::Failed))?,
    })
}

fn report(subject: &str, done: &Plan) -> Outcome {
    let did_something = done.items.iter().any(|item| item.status == Status::Done);
    let headline = match (did_something, done.is_complete()) {
        (true, true) => "Rolled back",
        (true, false) => "Partly rolled back",
        (false, _) => "Nothing was rolled back of",
    };
    say(&format!("{headline} {subject}:\n{done}"))?;
    if !did_something {
        say("`remit undo --list` shows earlier prompts, and `remit undo ID --prompt N` rolls one back.\n")?;
    }
    Ok(if done.is_complete() { Exit::Done } else { Exit::Failed })
}

fn say(text: &str) -> io::Result<()> {
    let mut out = io::stdout();
    out.write_all(visible(text).as_bytes()).and_then(|()| out.flush())
}

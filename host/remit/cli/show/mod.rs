//! `remit show`: a stored session, as text, as a page or as a trajectory.

mod atif;
mod html;
mod markup;
mod review;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use remit::protocol::Event;
use remit::{Host, log};

use crate::exit::{Exit, Outcome, usage};
use crate::options::Options;
use crate::view::text::style::{FAINT, Paint, STRONG};
use crate::view::text::{Folds, Level, Page, Size};
use crate::view::{ROOT, View, words};

#[derive(clap::Args)]
pub struct Args {
    /// A session's id, SESSION/DELEGATE, or the path of a .jsonl file [default: this workspace's latest session]
    id: Option<String>,
    /// Write one self-contained page to stdout
    #[arg(long, group = "form")]
    html: bool,
    /// Leave out the delegates' steps, as the terminal does
    #[arg(long, group = "form")]
    outline: bool,
    /// Print all reasoning, tool output and diffs in full
    #[arg(long, group = "form")]
    full: bool,
    /// Write it as JSON in the Agent Trajectory Interchange Format
    #[arg(long, group = "form")]
    atif: bool,
}

pub fn run(options: &Options, args: Args) -> Outcome {
    let events = events(options, args.id.clone())?;
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match args {
        Args { atif: true, .. } => atif::write(&events, &mut out)?,
        Args { html: true, .. } => html::write(&View::stored(events), &mut out)?,
        Args { outline: true, .. } => write_text(&View::stored(events), Level::Outline, &mut out)?,
        Args { full: true, .. } => write_text(&View::stored(events), Level::Full, &mut out)?,
        _ => write_text(&View::stored(events), Level::Steps, &mut out)?,
    }
    out.flush()?;
    Ok(Exit::Done)
}

fn events(options: &Options, id: Option<String>) -> anyhow::Result<Vec<Event>> {
    let (store, id) = match id.as_deref().and_then(|id| id.strip_suffix(".jsonl")) {
        Some(stem) => stored_at(&std::path::absolute(stem)?).ok_or_else(|| usage("that file is in no folder"))?,
        None => {
            let host = Host::from_env()?;
            (host.store(), options.session_id(&host, id)?)
        }
    };
    log::transcript(&store, &id).map_err(|error| match error {
        log::StoreError::NotFound(_) => usage(error),
        error => error.into(),
    })
}

/// The store and the id under which a file is found, given its path without the extension.
fn stored_at(stem: &Path) -> Option<(log::DiskStore, String)> {
    let (agent, folder) = (stem.file_name()?.to_str()?, stem.parent()?);
    let session = folder.file_name()?.to_str()?;
    let id = if agent == remit::tools::MAIN_AGENT { session.into() } else { format!("{session}/{agent}") };
    Some((log::DiskStore::new(folder.parent()?), id))
}

fn write_text(view: &View, level: Level, out: &mut impl Write) -> io::Result<()> {
    let (paint, width, root) = (Paint::of(&io::stdout()), Size::of(io::stdout()).columns, view.root());
    let mut print = |write: &dyn Fn(&mut Page)| {
        let mut page = Page::scrolling(width);
        write(&mut page);
        out.write_all(paint.text(&page.lines).as_bytes())
    };
    print(&|page| {
        page.say(&view.title(), STRONG);
        page.say(&format!("{} · {} · {}", view.workspace, words::date(root.started.unwrap_or(0)), root.model), FAINT);
    })?;
    let folds = Folds::new(level);
    let writer = view.writer(&folds, None);
    (0..root.rows.len()).try_for_each(|row| print(&|page| writer.row(page, ROOT, row)))
}

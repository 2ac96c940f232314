//! `remit run`: one prompt, with nobody to ask.

mod patch;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use remit::catalog::read_ambient_text;
use remit::protocol::{Event, RunResult, RunStatus};
use remit::{Host, OutputSchema, Prompt, Session, SessionBuilder};
use tokio_util::sync::CancellationToken;

use crate::attachments;
use crate::exit::{Outcome, interruption_token, usage};
use crate::monorepo::Monorepo;
use crate::options::{Options, no_model_advice};
use crate::progress::{self, Progress};
use patch::PatchFile;

#[derive(clap::Args)]
pub struct Args {
    /// What to do. What is piped in goes with it; without it, or with `-`, that is the prompt
    pub prompt: Option<String>,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Default, PartialEq, clap::Args)]
pub struct Flags {
    /// Run the prompt with nobody to ask, and print the answer: `remit -p` is `remit run`
    #[arg(long, short)]
    pub print: bool,
    /// Print every event as a line of JSON; the last has the type `result`
    #[arg(long)]
    json: bool,
    /// Make the answer JSON that satisfies this JSON Schema
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Leave the workspace as it is, and write the changes to FILE for `git apply`. Edits then need no --allow
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// Wait for stdin even if it is silent at first
    #[arg(long)]
    stdin: bool,
}

pub async fn run(options: &Options, Args { prompt, flags: args }: Args) -> Outcome {
    let host = Host::from_env()?;
    // The first request describes the sandbox.
    host.shell.find_tier_ahead();
    let schema = args.output_schema.as_deref().map(load_schema).transpose()?;
    let patch = args.patch.map(PatchFile::at).transpose()?;
    let images = attachments::images(options, &host)?;
    let (text, piped) = match prompt.filter(|prompt| prompt != "-") {
        Some(text) => (text, attachments::piped(args.stdin)?),
        None if io::stdin().is_terminal() => {
            return Err(usage("give a prompt, as in: remit run \"fix the failing test\""));
        }
        None => (attachments::read_stdin()?, vec![]),
    };
    if text.trim().is_empty() {
        return Err(usage("the prompt is empty; give it as an argument or on stdin"));
    }
    let notice = Monorepo::around(&host, options).and_then(Monorepo::notice);
    let builder = notice.into_iter().fold(options.session_with_model(&host)?, SessionBuilder::notice);
    let builder = patch.iter().fold(builder, |builder, patch| patch.prepare(builder));
    let headless = Headless::open(builder, (!args.json).then(Progress::new))?;
    if headless.session.model().is_none() {
        return Err(usage(no_model_advice(&host)));
    }
    options.session_name.iter().try_for_each(|name| headless.session.set_name(name))?;
    // Only the user's own words are searched for mentions: a diff or a log is full of `@`.
    let prompt = Prompt::new([headless.session.with_mentions(&text).await, piped, images].concat());
    let session = headless.session.clone();
    let result = headless.run(schema.into_iter().fold(prompt, |prompt, schema| schema.constrain(prompt))).await;
    patch.iter().try_for_each(|patch| patch.write(&session))?;
    Ok(result?.status.into())
}

/// A session that reports to stdout and stderr.
pub struct Headless {
    pub session: Session,
    json: bool,
    progress: Option<Progress>,
    cancel: CancellationToken,
}

impl Headless {
    /// With no `progress`, the events are printed as JSON.
    pub fn open(builder: SessionBuilder, progress: Option<Progress>) -> anyhow::Result<Self> {
        let cancel = interruption_token()?;
        let json = progress.is_none();
        let (shown, reader_left) = (progress.clone(), cancel.clone());
        let observe = move |event: &Event| match &shown {
            Some(progress) => progress.show(event),
            None => print_json(event).unwrap_or_else(|_| reader_left.cancel()),
        };
        Ok(Self { session: builder.on_event(observe).build()?, json, progress, cancel })
    }

    /// Runs `prompt`, closes the session and prints the answer.
    pub async fn run(self, prompt: Prompt) -> io::Result<RunResult> {
        let result = self.session.prompt(prompt.cancelled_by(self.cancel)).await;
        self.session.close().await;
        let answered = !matches!(result.status, RunStatus::Failed | RunStatus::OverBudget | RunStatus::Interrupted);
        let printed = if answered && !self.json { print_answer(&result.text) } else { Ok(()) };
        self.progress.inspect(|progress| progress.finish(&result));
        // A reader that left early does not change how the run went.
        printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
        Ok(result)
    }
}

fn print_answer(text: &str) -> io::Result<()> {
    let text = text.trim_end_matches('\n');
    if text.is_empty() { Ok(()) } else { io::stdout().write_all(progress::answer(text).as_bytes()) }
}

/// Prints one line of JSON in one write.
pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    io::stdout().write_all(&line)
}

fn load_schema(file: &Path) -> anyhow::Result<OutputSchema> {
    let load = || anyhow::Ok(OutputSchema::new(serde_json::from_str(&read_ambient_text(file)?)?)?);
    load().map_err(|error| usage(format!("{}: {error}", file.display())))
}

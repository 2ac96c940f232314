//! `remit run`: one prompt, with nobody to ask.

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use remit::catalog::{decode, read_ambient_text};
use remit::protocol::{Event, RunResult, RunStatus};
use remit::{Host, OutputSchema, Prompt, Session, SessionBuilder};
use tokio_util::sync::CancellationToken;

use crate::exit::{Outcome, interruption_token, usage};
use crate::monorepo::Monorepo;
use crate::options::{Options, no_model_advice};
use crate::progress::{self, Progress};

const MAX_PROMPT_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// What to do. Without it, or with `-`, it is read from stdin
    prompt: Option<String>,
    /// Print every event as a line of JSON; the last has the type `result`
    #[arg(long)]
    json: bool,
    /// Make the answer JSON that satisfies this JSON Schema
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
}

pub async fn run(options: &Options, args: Args) -> Outcome {
    let host = Host::from_env()?;
    let schema = args.output_schema.as_deref().map(load_schema).transpose()?;
    // Stdin is left alone when a prompt is given: CI often leaves it open.
    let text = args.prompt.filter(|prompt| prompt != "-").map_or_else(read_stdin, Ok)?;
    if text.trim().is_empty() {
        return Err(usage("the prompt is empty; give it as an argument or on stdin"));
    }
    let notice = Monorepo::around(&host, options).and_then(Monorepo::notice);
    let builder = notice.into_iter().fold(options.session_with_model(&host)?, SessionBuilder::notice);
    let headless = Headless::open(builder, (!args.json).then(Progress::new))?;
    if headless.session.model().is_none() {
        return Err(usage(no_model_advice(&host)));
    }
    let prompt = Prompt::new(headless.session.with_mentions(&text).await);
    let result = headless.run(schema.into_iter().fold(prompt, |prompt, schema| schema.constrain(prompt))).await?;
    point_out_unread_input();
    Ok(result.status.into())
}

/// Only at the end has the other side of a pipe surely written.
fn point_out_unread_input() {
    if !io::stdin().is_terminal() && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|waiting| waiting > 0) {
        let remedy = "To send both, pipe them together: (echo PROMPT; cat) | remit run";
        let _ = writeln!(io::stderr(), "remit: the model did not get stdin, because a prompt was given. {remedy}");
    }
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

fn read_stdin() -> anyhow::Result<String> {
    if io::stdin().is_terminal() {
        return Err(usage("give a prompt, as in: remit run \"fix the failing test\""));
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_PROMPT_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_PROMPT_BYTES {
        return Err(usage(format!(
            "the prompt is over {} MB; put it in a file that the agent can read",
            MAX_PROMPT_BYTES >> 20
        )));
    }
    Ok(decode(&bytes))
}

fn load_schema(file: &Path) -> anyhow::Result<OutputSchema> {
    let load = || anyhow::Ok(OutputSchema::new(serde_json::from_str(&read_ambient_text(file)?)?)?);
    load().map_err(|error| usage(format!("{}: {error}", file.display())))
}

//! `remit provider test`: a few short sessions with a real model, each of which proves one thing.

use std::collections::HashSet;
use std::sync::Arc;

use clap::ValueEnum;
use parking_lot::Mutex;
use remit::plugins::preset_model;
use remit::protocol::text::one_line;
use remit::protocol::{Content, Part, Spend, ThinkingLevel};
use remit::{CancellationToken, Event, EventKind, Host, Limits, Prompt, RunStatus, Session, SessionBuilder};

use super::{notify, say};
use crate::exit::{Exit, Outcome, interruption_token, usage};
use crate::options::Options;
use crate::view::words;

/// A red square.
const PICTURE: &str = "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAAS0lEQVR42u3PQQkAAAgAsetfWiP4FgYrsKZeS0BAQEBAQEBAQEBA\
    QEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEDgsqnc8OJg6Ln3AAAAAElFTkSuQmCC";
const CODES: [(&str, &str); 2] = [("north", "4821"), ("south", "7365")];
/// Lines of about 13 tokens. No provider needs more than 4,096 tokens before it caches.
const FILLER_LINES: usize = 340;
const MAX_TURNS: u32 = 4;

#[derive(clap::Args)]
pub struct Test {
    /// A provider, or PROVIDER/MODEL
    name: String,
    /// Run only these checks
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    only: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Check {
    Text,
    Tools,
    Thinking,
    Image,
    Cache,
    Compaction,
}

/// Why a check did not pass.
enum Miss {
    /// A request failed.
    Error(String),
    /// The model answered, but not as it should.
    Wrong(String),
    /// There was nothing to judge.
    Skipped(&'static str),
}

impl Test {
    pub async fn run(self, options: &Options) -> Outcome {
        let (host, interrupt, folder) = (Host::from_env()?, interruption_token()?, tempfile::tempdir()?);
        let model = self.model(&host, options)?;
        say(&format!("Testing {model}. Its requests are billed as usual.\n"))?;
        let (mut total, mut exit) = (Spend::default(), Exit::Done);
        let told = Arc::new(Mutex::new(HashSet::new()));
        for &check in Check::value_variants().iter().filter(|check| self.only.is_empty() || self.only.contains(check)) {
            let limits = Limits {
                max_cost: options.max_cost.map(|max| max - total.cost_usd.unwrap_or_default()),
                max_tokens: options.max_tokens.map(|max| max.saturating_sub(total.tokens.total())),
            };
            let mut builder = Session::builder(folder.path()).model(&model).limits(limits).max_turns(MAX_TURNS);
            builder = host.providers().iter().cloned().fold(builder, SessionBuilder::provider);
            let thinks = matches!(check, Check::Thinking | Check::Compaction).then_some(ThinkingLevel::High);
            builder = options.thinking.or(thinks).into_iter().fold(builder, SessionBuilder::thinking);

            let trial = Trial::open(builder, told.clone(), interrupt.clone())?;
            let result = trial.run(check).await;
            trial.session.close().await;
            if interrupt.is_cancelled() {
                return Ok(Exit::Interrupted);
            }
            total += trial.session.spent();
            report(check, &result, trial.session.spent())?;
            match result {
                Ok(()) | Err(Miss::Skipped(_)) => {}
                // The other checks would only repeat the error.
                Err(Miss::Error(_)) if check == Check::Text => return Ok(Exit::Failed),
                Err(_) => exit = Exit::Failed,
            }
        }
        say(&format!("\nIn all: {total}"))?;
        Ok(exit)
    }

    /// The model that was named, or else the one that the user would get from this provider.
    fn model(&self, host: &Host, options: &Options) -> anyhow::Result<String> {
        let name = &self.name;
        if name.contains('/') {
            return Ok(name.clone());
        }
        let provider = host.providers().iter().find(|provider| provider.info().id.eq_ignore_ascii_case(name));
        let provider =
            provider.ok_or_else(|| usage(format!("no provider is called {name}; see `remit provider list`")))?;
        provider.model("any").map_err(usage)?;

        let id = &provider.info().id;
        let prefix = format!("{id}/");
        let given = options.model.as_deref().map(|model| model.strip_prefix(&prefix).unwrap_or(model));
        let configured = || host.config.providers.get(id)?.models.keys().next().map(String::as_str);
        let model =
            given.or_else(|| host.default_model()?.strip_prefix(&prefix)).or(preset_model(id)).or_else(configured);
        let unnamed = || usage(format!("{id} has no default model; run `remit provider test {id}/MODEL`"));
        Ok(format!("{prefix}{}", model.ok_or_else(unnamed)?))
    }
}

fn report(check: Check, result: &Result<(), Miss>, spent: Spend) -> Outcome {
    let (verdict, why) = match result {
        Ok(()) => ("pass", None),
        Err(Miss::Skipped(why)) => ("skip", Some(*why)),
        Err(Miss::Error(why) | Miss::Wrong(why)) => ("FAIL", Some(why.as_str())),
    };
    let (name, why) = (format!("{check:?}").to_lowercase(), why.map(|why| format!("\n      {why}")));
    say(&format!("{verdict}  {name:<11} {spent}{}", why.unwrap_or_default()))
}

/// One check's session. It has no tool but one that looks up a code, and it is not stored.
struct Trial {
    session: Session,
    events: Arc<Mutex<Vec<EventKind>>>,
    interrupt: CancellationToken,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// north or south
    door: String,
}

impl Trial {
    /// `told` holds the notices that earlier checks have shown.
    fn open(
        builder: SessionBuilder,
        told: Arc<Mutex<HashSet<String>>>,
        interrupt: CancellationToken,
    ) -> anyhow::Result<Self> {
        let tool = remit::tool("Code", "Gives the code of one door.", async |Lookup { door }| {
            let known = CODES.iter().find(|(name, _)| door.to_lowercase().contains(name));
            known.map(|(_, code)| (*code).to_owned()).ok_or("There is no such door.")
        });
        let events = Arc::<Mutex<Vec<_>>>::default();
        let kept = events.clone();
        let watch = move |event: &Event| match &event.kind {
            EventKind::Notice { text } if told.lock().insert(text.clone()) => notify(text),
            EventKind::Retry { delay_ms, reason, .. } => notify(&words::retry(*delay_ms, reason)),
            kind => kept.lock().push(kind.clone()),
        };
        Ok(Self { session: builder.tool(tool).on_event(watch).build()?, events, interrupt })
    }

    async fn run(&self, check: Check) -> Result<(), Miss> {
        let [(_, north), (_, south)] = CODES;
        let riddle = "Work out whether 391 is prime. If it is, get the south door's code from the Code tool, and if \
                      not, the north door's. Then tell me the code.";
        match check {
            Check::Text => expect(&self.ask("What is the capital of France? Answer in one word.").await?, "paris"),
            Check::Tools => {
                let answer = self
                    .ask("Call the Code tool for the north and south doors, both at once. Then tell me the codes.")
                    .await?;
                match self.replies().iter().map(|parts| Part::calls(parts).count()).max() {
                    Some(2..) => expect(&answer, north).and_then(|()| expect(&answer, south)),
                    Some(1) => Err(Miss::Wrong("it made only one call at a time".into())),
                    _ => Err(Miss::Wrong(format!("it called no tool, and said: {}", one_line(&answer, 100)))),
                }
            }
            Check::Thinking => {
                expect(&self.ask(riddle).await?, north)?;
                self.expect_unchanged()?;
                let reasons = |parts: &Vec<Part>| parts.iter().any(|part| matches!(part, Part::Reasoning { .. }));
                let carried_over = self.replies().iter().any(|parts| reasons(parts) && Part::calls(parts).count() > 0);
                if carried_over { Ok(()) } else { Err(Miss::Skipped("it showed no reasoning before its call")) }
            }
            Check::Image => {
                let picture = Content::Image { media_type: "image/png".into(), data: PICTURE.into() };
                let question = Content::text("What colour is this picture? Answer in one word.");
                let answer = self.ask(Prompt::new(vec![question, picture])).await?;
                self.expect_unchanged().and_then(|()| expect(&answer, "red"))
            }
            Check::Cache => {
                self.ask(filler()).await?;
                // Some providers fill their cache a moment after they reply.
                for _ in 0..2 {
                    self.ask("Say OK.").await?;
                    if self.session.spent().tokens.cache_read_tokens > 0 {
                        return Ok(());
                    }
                }
                Err(Miss::Wrong("three requests began alike, and it reported no input as read from its cache".into()))
            }
            Check::Compaction => {
                self.ask(filler()).await?;
                self.ask(riddle).await?;
                let compacted = self.interrupt.run_until_cancelled(self.session.compact()).await;
                if compacted.transpose().map_err(|error| Miss::Error(error.to_string()))? != Some(true) {
                    return Err(Miss::Skipped("there was nothing to compact"));
                }
                expect(&self.ask("Tell me that code again.").await?, north)
            }
        }
    }

    async fn ask(&self, prompt: impl Into<Prompt>) -> Result<String, Miss> {
        let result = self.session.prompt(prompt.into().cancelled_by(self.interrupt.clone())).await;
        match result.status {
            RunStatus::Completed | RunStatus::Truncated | RunStatus::OutOfTurns => Ok(result.text),
            _ => Err(Miss::Error(result.error.unwrap_or_default())),
        }
    }

    fn replies(&self) -> Vec<Vec<Part>> {
        let parts =
            |event: &EventKind| if let EventKind::Assistant { parts, .. } = event { Some(parts.clone()) } else { None };
        self.events.lock().iter().filter_map(parts).collect()
    }

    /// A session survives a refused request by leaving something out, but then the check has proved nothing.
    fn expect_unchanged(&self) -> Result<(), Miss> {
        self.events.lock().iter().try_for_each(|event| match event {
            EventKind::Workaround { reason, .. } | EventKind::ImagesRemoved { reason } => {
                Err(Miss::Wrong(reason.clone()))
            }
            _ => Ok(()),
        })
    }
}

fn expect(answer: &str, wanted: &str) -> Result<(), Miss> {
    match answer.split(|letter: char| !letter.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case(wanted)) {
        true => Ok(()),
        false => Err(Miss::Wrong(format!("its answer lacks `{wanted}`: {}", one_line(answer, 100)))),
    }
}

fn filler() -> String {
    let lines = (0..FILLER_LINES).map(|number| format!("Shelf {number} of the store holds one plain box of nails.\n"));
    lines.chain(["That is only a list. Say OK.".into()]).collect()
}

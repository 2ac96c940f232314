//! What a first start asks. With no model: choose one, see that it answers, and save it.
#![expect(clippy::disallowed_methods, reason = "the user's own config, in a folder that no tool can reach")]

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use crossterm::event::KeyCode;
use remit::plugins::{ProviderConfig, default_model, key_variables};
use remit::protocol::RunStatus;
use remit::{Config, Host, Prompt, Session};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::console::{Console, Cursor, Input, cancels};
use super::picker::{Field, Item, Picked, Picker};
use crate::exit::Exit;
use crate::monorepo::{self, Monorepo};
use crate::options::{Options, no_model_advice};
use crate::view::Tone;
use crate::view::text::style::{FAINT, PLAIN, STRONG};
use crate::view::text::{PROGRESS_INTERVAL, Page};
use crate::view::words;

const OWN_SERVER: &str = "local";
const TRIAL_KEY_VARIABLE: &str = "REMIT_TRIAL_KEY";

/// Why a step did not lead on.
enum Stop {
    Back,
    Exit(Exit),
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

struct Candidate {
    provider: String,
    model: String,
    /// Set for a server that is no preset.
    base_url: Option<String>,
    key: Option<String>,
}

/// Returns once the config names a model that answered, or else how to exit.
pub fn guide(console: &mut Console, host: &Host, options: &Options) -> io::Result<Result<(), Exit>> {
    console.print(|page| {
        page.say("Remit needs a model.", STRONG);
        page.say("Choose one, and it is tried and saved. `remit demo` works without one.", PLAIN);
    });
    let exit = loop {
        let attempt = candidate(console).and_then(|candidate| {
            try_out(console, host, options, &candidate)?;
            save(host, &candidate)
        });
        match attempt {
            Ok(()) => {
                let saved = format!("It answers. Saved in {}.", host.paths.config_file().display());
                tell(console, Tone::Good, &saved);
                console.print(Page::blank);
                return Ok(Ok(()));
            }
            Err(Stop::Back) => {}
            Err(Stop::Failed(error)) => tell(console, Tone::Bad, &format!("{error:#}")),
            Err(Stop::Exit(exit)) => break exit,
        }
    };
    tell(console, Tone::Warning, &no_model_advice(host));
    console.clear().map(|()| Err(exit))
}

/// In one package of a larger repository, asks once whether agents may read the rest. An error says how to exit.
pub fn offer_repository(console: &mut Console, host: &Host, options: &Options) -> io::Result<Result<(), Exit>> {
    let Some(found) = Monorepo::around(host, options).filter(|found| found.is_readable.is_none()) else {
        return Ok(Ok(()));
    };
    let explanation = format!("This folder is part of the repository {}.", found.top.display());
    console.print(|page| page.say(&explanation, PLAIN));
    // Keys that were typed ahead must widen nothing, so the first is No.
    let items = vec![
        Item::new("No", "git will not work here", false),
        Item::new("Yes", "git works, and changes stay in this folder", true),
    ];
    match choose(console, Picker::new("Let agents read all of it?", items)) {
        Ok(answer) => {
            found.remember(host, answer)?;
            tell(console, Tone::Good, &format!("Remembered in {}.", monorepo::file(host).display()));
            Ok(Ok(()))
        }
        Err(Stop::Exit(exit)) => console.clear().map(|()| Err(exit)),
        Err(Stop::Back | Stop::Failed(_)) => Ok(Ok(())),
    }
}

fn tell(console: &mut Console, tone: Tone, text: &str) {
    console.print(|page| {
        page.blank();
        page.note(tone, text);
    });
}

fn candidate(console: &mut Console) -> Result<Candidate, Stop> {
    let preset = |variable: &str| {
        let model = default_model(&|name| (name == variable).then(|| "set".into()))?;
        let (provider, model) = model.split_once('/')?;
        Some(Item::new(provider, format!("{model}, with a key"), Some((provider.to_owned(), model.to_owned()))))
    };
    let own = Item::new("your own server", "Ollama, llama.cpp, vLLM or any like OpenAI's", None);
    let items = key_variables().into_iter().filter_map(preset).chain([own]).collect();
    let needed = |text: String| if text.is_empty() { Err(Stop::Back) } else { Ok(text) };
    Ok(match choose(console, Picker::new("Provider:", items))? {
        Some((provider, model)) => {
            let hint = "It is kept in a file that only you can read, and no tool or plugin.";
            let key = needed(ask(console, &format!("Key for {provider}: "), hint, true)?)?;
            Candidate { provider, model, base_url: None, key: Some(key) }
        }
        None => Candidate {
            provider: OWN_SERVER.into(),
            base_url: Some(needed(ask(console, "Address: ", "For Ollama: http://127.0.0.1:11434/v1", false)?)?),
            model: needed(ask(console, "Model: ", "The server's name for it, such as qwen3", false)?)?,
            key: Some(ask(console, "Key: ", "Leave it empty if the server wants none", true)?)
                .filter(|it| !it.is_empty()),
        },
    })
}

/// Draws, and returns the next input if one comes in time.
fn wait(
    console: &mut Console,
    patience: Duration,
    draw: impl FnOnce(&mut Page, usize) -> Cursor,
) -> Result<Option<Input>, Stop> {
    let (size, mut page) = (console.size(), Page::new(console.size().columns));
    page.blank();
    let cursor = draw(&mut page, size.rows);
    console.draw(size, page, cursor).map_err(|_| Stop::Exit(Exit::Failed))?;
    match console.next(patience) {
        Some(Input::Quit(exit)) => Err(Stop::Exit(exit)),
        input => Ok(input),
    }
}

fn choose<T>(console: &mut Console, mut picker: Picker<T>) -> Result<T, Stop> {
    loop {
        if let Some(Input::Key(key, _)) = wait(console, Duration::MAX, |page, height| picker.draw(page, height))? {
            match picker.press(key) {
                Picked::Nothing => {}
                Picked::Cancelled => return Err(Stop::Exit(Exit::Usage)),
                Picked::Item(value) => return Ok(value),
            }
        }
    }
}

fn ask(console: &mut Console, label: &str, hint: &'static str, is_secret: bool) -> Result<String, Stop> {
    let mut field = Field { is_secret, ..Field::default() };
    loop {
        let draw = |page: &mut Page, _| field.draw(page, label).inspect(|_| page.say(hint, FAINT));
        match wait(console, Duration::MAX, draw)? {
            Some(Input::Key(key, _)) if cancels(&key) => return Err(Stop::Back),
            Some(Input::Key(key, _)) if key.code == KeyCode::Enter => return Ok(field.text.trim().into()),
            Some(Input::Key(key, _)) => field.press(key),
            Some(Input::Paste(text)) => field.paste(&text),
            _ => {}
        }
    }
}

impl Candidate {
    fn id(&self) -> String {
        format!("{}/{}", self.provider, self.model)
    }

    /// Its entry under `providers`, where `key_source` is a setting that leads to the key.
    fn entry(&self, key_source: (&str, &str)) -> serde_json::Value {
        let server = self.base_url.iter().flat_map(|url| [("adapter", "openai-chat"), ("base-url", url)]);
        server.chain(self.key.as_ref().map(|_| key_source)).collect()
    }
}

/// Sends one short prompt, in a session that has no tools and is not stored.
fn try_out(console: &mut Console, host: &Host, options: &Options, candidate: &Candidate) -> Result<(), Stop> {
    let config: ProviderConfig = serde_json::from_value(candidate.entry(("api-key-env", TRIAL_KEY_VARIABLE)))?;
    // Retries are not shown here, and the error is more use than a long wait.
    let config = ProviderConfig { retries: Some(1), ..config };
    let env = |name: &str| if name == TRIAL_KEY_VARIABLE { candidate.key.clone() } else { std::env::var(name).ok() };
    let providers = host.runtime.providers(&[(candidate.provider.clone(), config)].into(), &host.paths.config, &env)?;
    let builder = Session::builder(options.workspace()?).model(candidate.id());
    let session = providers.into_iter().fold(builder, |builder, provider| builder.provider(provider)).build()?;
    let (cancel, inputs) = (CancellationToken::new(), console.sender());
    let prompt = Prompt::from("Reply with the one word OK.").cancelled_by(cancel.clone());
    tokio::spawn(async move {
        let result = session.prompt(prompt).await;
        let _ = inputs.send(Input::Finished(result.status, result.error));
    });
    let draw = |page: &mut Page, _| {
        page.working(words::now(), &format!("Trying {} · esc cancels", candidate.id()));
        None
    };
    loop {
        match wait(console, PROGRESS_INTERVAL, draw)? {
            Some(Input::Key(key, _)) if cancels(&key) => cancel.cancel(),
            Some(Input::Finished(RunStatus::Completed, _)) => return Ok(()),
            Some(Input::Finished(RunStatus::Interrupted, _)) => return Err(Stop::Back),
            Some(Input::Finished(_, error)) => {
                let error = error.unwrap_or_default().replace(TRIAL_KEY_VARIABLE, "the key");
                return Err(anyhow::anyhow!("{} did not answer: {error}", candidate.id()).into());
            }
            _ => {}
        }
    }
}

/// Adds to the config. What the user wrote there is never rewritten.
fn save(host: &Host, candidate: &Candidate) -> Result<(), Stop> {
    let file = host.paths.config_file();
    let mut names = (1..).map(|number| format!("{}-{number}.key", candidate.provider));
    let key_file = names.find(|name| !host.paths.config.join(name).exists()).unwrap_or_default();
    let entry = candidate.entry(("api-key-file", &key_file));
    let addition = serde_yaml::to_string(&json!({"model": candidate.id(), "providers": {&candidate.provider: entry}}))?;
    DirBuilder::new().recursive(true).mode(0o700).create(&host.paths.config)?;
    let private = |path: &Path, how: &mut OpenOptions| how.create(true).mode(0o600).open(path);
    if let Some(key) = &candidate.key {
        let path = host.paths.config.join(&key_file);
        private(&path, OpenOptions::new().write(true).create_new(true))?.write_all(key.as_bytes())?;
    }
    let mut config = private(&file, OpenOptions::new().append(true))?;
    let length = config.metadata()?.len();
    config.write_all(format!("{}{addition}", if length > 0 { "\n" } else { "" }).as_bytes())?;
    if Config::load(&file).is_err() {
        config.set_len(length)?;
        let file = file.display();
        return Err(anyhow::anyhow!(
            "It answers. {file} has such settings already, so merge these into it:\n\n{addition}"
        )
        .into());
    }
    Ok(())
}

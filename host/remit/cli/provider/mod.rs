//! `remit provider`, and `remit plugin` for tool components.

mod offline;
pub mod plugin;
mod scaffold;
mod trial;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use remit::plugins::{Adapter, BUNDLED_ADAPTERS, Components, Description, KeyHeader, Runtime, Source, Suggestion};
use remit::protocol::text::{one_line, visible};
use remit::{Host, Paths};

use crate::exit::{Exit, Outcome, usage};
use crate::options::Options;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the adapters, and the providers with what each still needs
    List,
    /// Try a provider for real: text, tools, thinking, an image, its cache and compaction
    Test(trial::Test),
    /// Create a project for a new adapter
    New {
        /// The adapter's name, and its new folder
        name: PathBuf,
        /// What to write it in
        #[arg(long, default_value = "rust")]
        language: scaffold::Language,
    },
    /// Run the conformance suite on an adapter, and list what it imports
    Check(offline::Check),
    /// Install an adapter, pinned by its SHA-256
    Add {
        /// The component
        file: PathBuf,
        /// Refuse the file unless it has this digest
        #[arg(long, value_name = "HEX")]
        sha256: Option<String>,
    },
    /// Uninstall an adapter
    Remove {
        /// Its name
        name: String,
    },
    /// Print the requests that an adapter makes of sample conversations
    Encode(offline::Encode),
    /// Replay a recorded response body through an adapter
    Decode(offline::Decode),
}

pub async fn run(options: &Options, args: Args) -> Outcome {
    match args.command {
        Command::List => list(),
        Command::Test(test) => test.run(options).await,
        Command::New { name, language } => scaffold::create(&name, language.provider(), "provider"),
        Command::Check(check) => check.run(options).await,
        Command::Add { file, sha256 } => add(pin(file, sha256)?).await,
        Command::Remove { name } => {
            Workshop::open()?.components.remove_adapter(&name).map_err(usage)?;
            say(&format!("Removed the adapter {name}."))
        }
        Command::Encode(encode) => encode.run(options).await,
        Command::Decode(decode) => decode.run().await,
    }
}

/// What these commands work with. They do not read the config, which may name what is about to be installed.
struct Workshop {
    runtime: Arc<Runtime>,
    components: Components,
    config_file: PathBuf,
}

impl Workshop {
    fn open() -> anyhow::Result<Self> {
        let paths = Paths::from_env(&|name| std::env::var(name).ok().filter(|value| !value.is_empty()))?;
        let (components, config_file) = (Components::new(&paths.config), paths.config_file());
        Ok(Self { runtime: Runtime::new(Some(paths.cache)), components, config_file })
    }

    /// `name` is an adapter's, or a file's.
    async fn adapter(&self, name: &str) -> anyhow::Result<Adapter> {
        let source = if is_file(name) { Source::file(name) } else { self.components.adapter(name).map_err(usage)?.0 };
        Ok(self.runtime.adapter(&source, &mut notify).await?)
    }
}

fn is_file(name: &str) -> bool {
    name.contains(['.', '/'])
}

/// Pinned before it is examined, so that the file that is installed is the one that was shown.
fn pin(path: PathBuf, sha256: Option<String>) -> anyhow::Result<Source> {
    Ok(if sha256.is_some() { Source::File { path, sha256 } } else { Source::pinned(&path)? })
}

fn notify(notice: &str) {
    let _ = writeln!(io::stderr(), "{}", visible(notice));
}

fn say(text: &str) -> Outcome {
    writeln!(io::stdout(), "{}", visible(text))?;
    Ok(Exit::Done)
}

fn list() -> Outcome {
    let mut text = format!("Bundled adapters: {}\n", BUNDLED_ADAPTERS.join(", "));
    for adapter in Workshop::open()?.components.adapters()? {
        text += &format!("\n{}{}\n", describe(&adapter.about), digest(&adapter.source));
    }
    say(&format!("{text}\nProviders:"))?;
    for provider in Host::from_env()?.providers() {
        let id = &provider.info().id;
        let state = provider.model("any").map_or_else(|error| error.message, |_| "configured".into());
        say(&format!("  {id:<14} {}", state.trim_start_matches(&format!("the provider {id} "))))?;
    }
    Ok(Exit::Done)
}

async fn add(source: Source) -> Outcome {
    let Workshop { runtime, components, config_file } = Workshop::open()?;
    let adapter = runtime.adapter(&source, &mut notify).await?;
    let installed = components.add_adapter(&source, adapter.description())?;
    say(&format!(
        "Installed {}{}{}\n\n\
         It sees the conversation and can invent tool calls, as the model can. It never sees your key.\n\
         To use it, add to {}:\n\n{}",
        describe(adapter.description()),
        imports(adapter.imports()),
        digest(&installed),
        config_file.display(),
        suggested_config(adapter.description()),
    ))
}

/// The adapter's words are quoted, so that none can add a setting of its own.
fn suggested_config(Description { name, gateway, .. }: &Description) -> String {
    let Suggestion { base_url, api_key_env, api_key_command, model } = &gateway.suggestion;
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let address = base_url.as_deref().map_or("https://HOST/v1".into(), quoted);
    let key = match (api_key_env, api_key_command) {
        (Some(variable), _) => format!("api-key-env: {}", quoted(variable)),
        (None, Some(command)) => format!("api-key-command: {}", quoted(command)),
        (None, None) => "api-key-env: VARIABLE".into(),
    };
    let model = model.as_ref().map(|model| format!("    model: {}\n", quoted(&format!("{name}/{model}"))));
    let caution = match gateway.suggestion == Suggestion::default() {
        true => "",
        false => {
            "\n\nThose values are the adapter's suggestion, so read them first: the key goes to that address, and a \
             command runs outside the sandbox."
        }
    };
    format!(
        "{}    providers:\n      {name}:\n        adapter: {name}\n        base-url: {address}\n        {key}{caution}",
        model.unwrap_or_default()
    )
}

fn describe(description: &Description) -> String {
    let Description { name, summary, paths, gateway, .. } = description;
    let (summary, paths) = (one_line(summary, 100), paths.join(", "));
    let KeyHeader { name: header, prefix } = description.key_header();
    let mut text = format!(
        "{name}: {summary}\n  posts to: {paths} (below base-url)\n  key header: {header}: {prefix}KEY (set by Remit)"
    );
    if !gateway.headers.is_empty() {
        text += &format!("\n  sets headers: {}", gateway.headers.join(", "));
    }
    text
}

fn imports(imports: &[String]) -> String {
    let has_wasi = imports.iter().any(|import| import.starts_with("wasi:"));
    let note = if has_wasi { " (its WASI has no files, variables or sockets)" } else { "" };
    match imports {
        [] => "\n  imports: nothing".into(),
        _ => format!("\n  imports{note}:\n    {}", imports.join("\n    ")),
    }
}

fn digest(source: &Source) -> String {
    match source {
        Source::File { sha256: Some(sha256), .. } => format!("\n  sha256: {sha256}"),
        _ => String::new(),
    }
}

//! `remit plugin`: tool components.

use std::path::PathBuf;

use remit::Host;
use remit::plugins::{Definition, Examined, Source};
use remit::protocol::text::one_line;

use super::{Workshop, digest, imports, notify, pin, say, scaffold};
use crate::exit::{Exit, Outcome, usage};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tool plugins, and what each is granted
    List,
    /// Create a project for a new tool
    New {
        /// Its new folder. `word-count` makes the tool WordCount
        name: PathBuf,
        /// What to write it in
        #[arg(long, default_value = "rust")]
        language: scaffold::Language,
    },
    /// Load a tool, check its definition, and list what it asks for and imports
    Check {
        /// The component
        file: PathBuf,
    },
    /// Install a tool, pinned by its SHA-256. It stays off until the config names it
    Add {
        /// The component
        file: PathBuf,
        /// Refuse the file unless it has this digest
        #[arg(long, value_name = "HEX")]
        sha256: Option<String>,
    },
    /// Uninstall a tool
    Remove {
        /// Its name
        name: String,
    },
}

pub async fn run(args: Args) -> Outcome {
    match args.command {
        Command::List => list(),
        Command::New { name, language } => scaffold::create(&name, language.tool(), "plugin"),
        Command::Check { file } => {
            let examined = Workshop::open()?.runtime.examine_tool(&Source::file(file), &mut notify).await?;
            say(&in_full(&examined))
        }
        Command::Add { file, sha256 } => add(pin(file, sha256)?).await,
        Command::Remove { name } => {
            Workshop::open()?.components.remove_tool(&name).map_err(usage)?;
            say(&format!("Removed the plugin {name}. If config.yaml names it under `plugins`, take it out there too."))
        }
    }
}

fn list() -> Outcome {
    let host = Host::from_env()?;
    for tool in Workshop::open()?.components.tools()? {
        let Definition { name, description, .. } = &tool.about;
        let enabled = host.plugins.iter().find(|plugin| plugin.definition().name == *name);
        let state = enabled.map_or("off".into(), |plugin| format!("on, granted [{}]", plugin.granted().join(", ")));
        let (description, asked) = (one_line(description, 100), asks_for(&tool.about));
        say(&format!("{name} ({state})\n  {description}\n  asks for: {asked}{}", digest(&tool.source)))?;
    }
    Ok(Exit::Done)
}

async fn add(source: Source) -> Outcome {
    let Workshop { runtime, components, config_file } = Workshop::open()?;
    let examined = runtime.examine_tool(&source, &mut notify).await?;
    let installed = components.add_tool(&source, &examined.definition)?;
    say(&format!(
        "Installed {}{}\n\nTo turn it on, add this to {}, with no wider a grant than it needs:\n\n    \
         plugins:\n      {}:\n        grant: {}",
        in_full(&examined),
        digest(&installed),
        config_file.display(),
        examined.definition.name,
        asks_for(&examined.definition),
    ))
}

/// Uncut, because the model will read all of it.
fn in_full(Examined { definition, imports: interfaces }: &Examined) -> String {
    let Definition { name, description, schema, .. } = definition;
    let description = description.replace('\n', "\n    | ");
    format!("{name}: {description}\n  arguments: {schema}\n  asks for: {}{}", asks_for(definition), imports(interfaces))
}

fn asks_for(definition: &Definition) -> String {
    format!("[{}]", definition.capabilities.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
}

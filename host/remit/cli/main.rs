//! The `remit` binary: flags are parsed here, and each subcommand has its own module.

mod agents;
mod attachments;
mod demo;
mod doctor;
mod exec;
mod exit;
mod inspect;
mod login;
mod monorepo;
mod options;
mod progress;
mod provider;
mod rules;
mod run;
mod serve;
mod sessions;
mod show;
mod terminal;
mod tool;
mod trust;
mod undo;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::{Exit, Outcome};
use crate::options::Options;

/// A coding agent whose tools, delegates and plugins cannot act beyond what you grant.
///
/// With no subcommand, opens the interactive terminal.
#[derive(Parser)]
#[command(name = "remit", version)]
struct Cli {
    /// The first prompt of the interactive session
    prompt: Option<String>,
    #[command(flatten, next_help_heading = "With -p")]
    headless: run::Flags,
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run one prompt with nobody to ask: the answer on stdout, progress on stderr
    Run(run::Args),
    /// Watch the whole system fix a sample project, with a scripted model and no key
    Demo(demo::Args),
    /// Call one tool, with no model
    Tool(tool::Args),
    /// Run a program in the sandbox, as an agent's command would run
    Exec(exec::Args),
    /// List the delegates on offer
    Agents(agents::Args),
    /// Show what each agent and plugin may do, and which rule says so
    Inspect(inspect::Args),
    /// Show what this machine can enforce
    Doctor(doctor::Args),
    /// List, write, check and install model adapters
    Provider(provider::Args),
    /// List, write, check and install tool plugins
    Plugin(provider::plugin::Args),
    /// List, name or delete stored sessions
    Sessions(sessions::Args),
    /// Print a stored session, as text or as a page
    Show(show::Args),
    /// Roll back the last prompt's changes, or one delegate's
    Undo(undo::Args),
    /// Review and trust this project's definitions, skills, commands, hooks and servers
    Trust(trust::Args),
    /// Serve an editor on stdio, over the Agent Client Protocol
    Acp(serve::AcpArgs),
    /// Serve the confined tools to an MCP client on stdio, or sign in to a remote MCP server
    Mcp {
        #[command(subcommand)]
        action: Option<login::Action>,
    },
    /// Print the JSON Schema of the events that `run --json` prints
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // One thread is enough, and starts fastest: whatever blocks runs on the blocking pool.
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            let outcome = runtime.block_on(dispatch(cli));
            // A read of stdin that will never end must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    exit::report(outcome)
}

async fn dispatch(Cli { prompt, headless, options, command }: Cli) -> Outcome {
    if headless.print && command.is_none() {
        return run::run(&options, run::Args { prompt, flags: headless }).await;
    }
    if headless != run::Flags::default() {
        return Err(exit::usage("flags for a headless run go with -p in place of a subcommand, or after `run`"));
    }
    let Some(command) = command else {
        prompt.as_deref().map_or(Ok(()), refuse_mistyped_subcommand)?;
        return terminal::run(&options, prompt).await;
    };
    if let Some(prompt) = prompt {
        return Err(exit::usage(format!(
            "`{prompt}` stands before the subcommand; put a prompt in quotes, or after `run`"
        )));
    }
    match command {
        Command::Run(args) => run::run(&options, args).await,
        Command::Demo(args) => demo::run(args).await,
        Command::Tool(args) => tool::run(&options, args).await,
        Command::Exec(args) => exec::run(&options, args).await,
        Command::Agents(args) => agents::run(&options, args),
        Command::Inspect(args) => inspect::run(&options, args).await,
        Command::Doctor(args) => doctor::run(&options, args).await,
        Command::Provider(args) => provider::run(&options, args).await,
        Command::Plugin(args) => provider::plugin::run(args).await,
        Command::Sessions(args) => sessions::run(&options, args),
        Command::Show(args) => show::run(&options, args),
        Command::Undo(args) => undo::run(&options, args),
        Command::Trust(args) => trust::run(&options, args),
        Command::Acp(args) => serve::acp(&options, args).await,
        Command::Mcp { action: None } => serve::mcp(&options).await,
        Command::Mcp { action: Some(action) } => login::run(action).await,
        Command::Schema => {
            std::io::Write::write_all(&mut std::io::stdout(), format!("{:#}\n", remit::event_schema()).as_bytes())?;
            Ok(Exit::Done)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "remit", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script)?;
            Ok(Exit::Done)
        }
    }
}

/// As a prompt, it would be sent to a model and paid for.
fn refuse_mistyped_subcommand(word: &str) -> anyhow::Result<()> {
    let cli = Cli::command();
    let is_near = |name: &&str| word.len() < 20 && strsim::damerau_levenshtein(word, name) <= 1;
    let Some(name) = cli.get_subcommands().map(clap::Command::get_name).find(is_near) else { return Ok(()) };
    Err(exit::usage(format!("did you mean `remit {name}`? To send `{word}` as a prompt, start `remit` and type it")))
}

//! `remit trust`: shows a project's definitions and skills, and binds trust to what was shown.

use std::io::{self, IsTerminal, Write};

use remit::Host;
use remit::catalog::Project;
use remit::protocol::text::visible;

use crate::exit::{Exit, Outcome};
use crate::options::Options;

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask for confirmation at a terminal
    #[arg(long, short)]
    yes: bool,
    /// Withdraw trust instead
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

pub fn run(options: &Options, args: Args) -> Outcome {
    let paths = Host::from_env()?.paths;
    let project = Project::find(&options.workspace()?, paths.user_agents().as_deref());
    let say = |text: String| writeln!(io::stdout(), "{}", visible(&text));
    let folder = project.folder().display();
    if args.revoke {
        project.revoke(&paths.trust())?;
        say(format!("{folder} is not trusted."))?;
        return Ok(Exit::Done);
    }
    if project.is_empty() {
        say(format!("There is nothing to trust: {folder} holds no subagents or skills."))?;
        return Ok(Exit::Done);
    }
    for file in project.definitions.iter().chain(&project.skills) {
        say(match file {
            Ok(document) => format!("{}\n  | {}\n", document.source, document.text.trim_end().replace('\n', "\n  | ")),
            Err(diagnostic) => format!("{diagnostic} (it will not load)\n"),
        })?;
    }
    if !args.yes && io::stdin().is_terminal() {
        say("Let agents use these files? [y/N]".into())?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            say("Nothing was trusted.".into())?;
            return Ok(Exit::Failed);
        }
    }
    project.trust(&paths.trust())?;
    say(format!("Trusted {folder} as shown. Any change to these files needs `remit trust` again."))?;
    Ok(Exit::Done)
}

//! `remit demo`: the whole system on a sample project. Only the model is scripted.
#![expect(clippy::disallowed_methods, reason = "it lays out the sample project in a temporary folder")]

mod script;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use remit::protocol::{Permission, RunStatus};
use remit::{Host, scripted};

use crate::exit::{Exit, Outcome};
use crate::progress::{self, Progress};
use crate::run::Headless;

const ABOUT: &str = "Only the model is scripted, and its price made up. The WASM adapter, HTTP on loopback, the tools \
                     and the sandbox are real.";
const PROJECT: [(&str, &str); 2] =
    [("total.sh", include_str!("project/total.sh")), ("test.sh", include_str!("project/test.sh"))];

#[derive(clap::Args)]
pub struct Args {
    /// Print every event as a line of JSON
    #[arg(long)]
    json: bool,
    /// Keep the project and its session, to try `remit show` and `remit undo` on them
    #[arg(long)]
    keep: bool,
}

pub async fn run(args: Args) -> Outcome {
    let folder = tempfile::Builder::new().prefix("remit-demo-").disable_cleanup(args.keep).tempdir()?;
    let (project, home) = (folder.path().join("project"), folder.path().join("remit"));
    std::fs::create_dir(&project)?;
    for (name, text) in PROJECT {
        std::fs::write(project.join(name), text)?;
    }
    // None of the user's config, keys or definitions can change what the demo does.
    let host = Host::new(&|name| match name {
        "REMIT_HOME" => Some(home.display().to_string()),
        "PATH" | "TMPDIR" => std::env::var(name).ok(),
        _ => None,
    })?;
    // A person needs time to see the delegates run.
    let (script, pace) = (script::script(), Duration::from_millis(if io::stderr().is_terminal() { 400 } else { 0 }));
    let model = scripted::Server::start(move |request| script.reply(request).after(pace))?;
    let builder = host.session(&project).provider(model.provider(&host.runtime)?).model(scripted::MODEL);
    let headless = Headless::open(
        builder.allow([Permission::Edit(None), Permission::Bash(None)]),
        (!args.json).then(Progress::detailed),
    )?;

    let (project, home) = (project.display(), home.display());
    progress::introduce("Remit demo", &format!("{ABOUT}\nProject: {project}"), script::PROMPT);
    let result = headless.run(script::PROMPT.into()).await?;
    if args.keep {
        writeln!(io::stderr(), "\nKept. Try: REMIT_HOME={home} remit -C {project} show")?;
    }
    let fixed = result.text.starts_with(script::FIXED);
    Ok(if result.status == RunStatus::Completed && !fixed { Exit::Failed } else { result.status.into() })
}

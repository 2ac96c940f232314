//! `remit acp` and `remit mcp`. Stdout belongs to the protocol.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use remit::acp::Sdk;
use remit::mcp::ServeError;
use remit::protocol::text::visible;
use remit::{Event, EventKind, Host};
use rmcp::transport::io::stdio_pipes;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::exit::{Exit, Outcome, interruption_token, usage};
use crate::options::{Options, no_model_advice};

#[derive(clap::Args)]
pub struct AcpArgs {
    /// Let the client describe its own sessions, with their grants and keys, as the SDKs do
    #[arg(long)]
    sdk: bool,
}

pub async fn acp(options: &Options, args: AcpArgs) -> Outcome {
    if options.directory.is_some() || options.names_a_session() {
        return Err(usage(
            "the editor chooses the folder and the session; leave out -C, --continue, --resume and --session-id",
        ));
    }
    let (host, options) = (Host::from_env()?, options.clone());
    let sdk = args.sdk.then(|| sdk(host.clone(), options.clone())).transpose()?;
    let agent = remit::acp::Agent::new(Arc::new(host.store()), host.mcp.clone(), move |folder: &Path| {
        if options.model.is_none() && host.default_model().is_none() {
            return Err(no_model_advice(&host));
        }
        let options = Options { directory: Some(folder.into()), ..options.clone() };
        options.session_with_model(&host).map_err(|error| error.to_string())
    });
    let agent = sdk.into_iter().fold(agent, remit::acp::Agent::with_sdk);
    let ((input, output), stop) = (stdio_pipes(), interruption_token()?);
    agent.serve(input, output, stop.clone()).await?;
    Ok(if stop.is_cancelled() { Exit::Interrupted } else { Exit::Done })
}

fn sdk(host: Host, options: Options) -> io::Result<Sdk> {
    // The usual soft limit of 1,024 descriptors is enough for only some dozens of sessions.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    remit_sandbox::shell::share_one_helper();
    let describe = move |host: &Host, folder: &Path| {
        let options = Options { directory: Some(folder.into()), ..options.clone() };
        options.session_with_model(host).map_err(|error| error.to_string())
    };
    Ok(Sdk::new(host, |name| std::env::var(name).ok(), describe))
}

pub async fn mcp(options: &Options) -> Outcome {
    let builder = options.session_with_model(&Host::from_env()?)?.on_event(print_notice);
    let ((input, output), stop) = (stdio_pipes(), interruption_token()?);
    match remit::mcp::serve(builder, input, output, stop.clone()).await {
        Ok(()) => Ok(if stop.is_cancelled() { Exit::Interrupted } else { Exit::Done }),
        Err(ServeError::Session(error)) => Err(error.into()),
        Err(error) => Err(usage(error)),
    }
}

/// For subcommands that show no progress.
pub fn print_notice(event: &Event) {
    if let EventKind::Notice { text } = &event.kind {
        let _ = writeln!(io::stderr(), "remit: {}", visible(text));
    }
}

//! `remit acp` and `remit mcp`. Stdout belongs to the protocol.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use remit::mcp::ServeError;
use remit::protocol::text::visible;
use remit::{Event, EventKind, Host};
use rmcp::transport::io::stdio_pipes;

use crate::exit::{Exit, Outcome, interruption_token, usage};
use crate::options::{Options, no_model_advice};

pub async fn acp(options: &Options) -> Outcome {
    if options.directory.is_some() || options.resume.is_some() || options.continue_latest {
        return Err(usage("the editor chooses the folder and the session; leave out -C, --continue and --resume"));
    }
    let (host, options) = (Host::from_env()?, options.clone());
    let agent = remit::acp::Agent::new(Arc::new(host.store()), host.mcp.clone(), move |folder: &Path| {
        if options.model.is_none() && host.default_model().is_none() {
            return Err(no_model_advice(&host));
        }
        let options = Options { directory: Some(folder.into()), ..options.clone() };
        options.session_with_model(&host).map_err(|error| error.to_string())
    });
    let ((input, output), stop) = (stdio_pipes(), interruption_token()?);
    agent.serve(input, output, stop.clone()).await?;
    Ok(if stop.is_cancelled() { Exit::Interrupted } else { Exit::Done })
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

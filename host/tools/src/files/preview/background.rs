//! A server that the agent runs in the background, opened to the user's browser.

use remit_protocol::{Code, ToolError, ToolOutcome};

use crate::Call;

const OWN_HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"];

/// This blocks.
pub(super) fn expose(call: &Call, url: &str) -> Result<ToolOutcome, ToolError> {
    let Some((scheme, port, rest)) = parts(url) else {
        let message = "A URL must be that of your own background server, such as http://localhost:3000/.";
        return Err(ToolError::new(Code::InvalidArguments, message));
    };
    let exposed = call.caller().state().shells.with_jobs().map_or(Ok(None), |sandbox| sandbox.expose(port));
    let Some(outside) = exposed.map_err(|error| ToolError::io("Cannot forward the port", &error))? else {
        let message =
            format!("No background command of yours listens on port {port}. Start one, and wait until it answers.");
        return Err(ToolError::new(Code::NotFound, message));
    };
    let url = format!("{scheme}://localhost:{outside}{rest}");
    let mut outcome = ToolOutcome::ok(format!("The user can open your server at {url} while it runs."));
    outcome.details.url = Some(url);
    Ok(outcome)
}

/// Its scheme, its port, and all from its path on.
fn parts(url: &str) -> Option<(&str, u16, &str)> {
    let (scheme, rest) =
        url.split_once("://").filter(|_| !url.contains(|c: char| c.is_control() || c.is_whitespace()))?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (_, port) = authority.rsplit_once(':').filter(|(host, _)| OWN_HOSTS.contains(host))?;
    Some((scheme, port.parse().ok()?, rest))
}

//! BrowserPreview: a workspace page and its assets, served on loopback for the user to look at.

mod background;
mod server;
mod site;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use async_trait::async_trait;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::workspace::Target;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::look;
use crate::{Call, Caller, Tool};
use server::Server;

/// A server starts with the first call and stops with the session, so a delegate's page outlives the delegate. There is
/// one for the workspace, and one for each draft by its id.
#[derive(Default)]
pub(super) struct BrowserPreview(Mutex<HashMap<Option<String>, Server>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    #[serde(alias = "file_path", alias = "filePath", alias = "file", alias = "url")]
    path: String,
}

#[async_trait]
impl Tool for BrowserPreview {
    fn name(&self) -> &str {
        "BrowserPreview"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(
            self.name(),
            "Give the user a link to view a workspace HTML page, with local assets only, or the URL of your background server.",
            r#"{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}"#,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let Args { path } = call.args()?;
        if path.starts_with("http://") || path.starts_with("https://") {
            return call.blocking(move |call| background::expose(call, &path)).await;
        }
        let page = call.blocking(move |call| page(call, &path)).await?;
        let unavailable = |error| ToolError::new(Code::Unavailable, format!("Cannot serve on loopback: {error}"));
        let mut servers = self.0.lock().await;
        let server = match servers.entry(call.caller().draft().map(|draft| draft.id().into())) {
            Entry::Occupied(running) => running.into_mut(),
            Entry::Vacant(free) => free.insert(Server::start(call.workspace().clone()).await.map_err(unavailable)?),
        };
        let url = server.site().publish(&page).map_err(unavailable)?;
        let mut outcome = ToolOutcome::ok(format!("The user can open {page} at {url} while this session lasts."));
        outcome.details.url = Some(url);
        Ok(outcome)
    }
}

fn page(call: &Call, path: &str) -> Result<Target, ToolError> {
    let page = site::servable(call.workspace(), path.as_ref())?;
    page.open_file().map_err(|error| look::failure(call.workspace(), &page, &error))?;
    Ok(page)
}

//! Tools that are known only once something has been asked for them, such as an MCP server's.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use remit_protocol::{EventKind, Rule};
use remit_sandbox::{Grant, Limit, Workspace};
use remit_tools::Tool;
use tokio::sync::OnceCell;

use super::Session;
use super::selection::{Selection, no_such_tool};
use crate::on_demand::LoadTools;

/// Something that a session asks for tools, once, before it first needs them.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// The tools for one session. The first prompt waits for this, so it must bound its own time.
    async fn load(&self, workspace: &Arc<Workspace>) -> Found;

    /// Where it keeps keys. A session closes these to every tool.
    fn private_paths(&self) -> Vec<std::path::PathBuf> {
        vec![]
    }
}

/// What a [`ToolSource`] has to offer.
#[derive(Default)]
pub struct Found {
    /// The main agent is granted these. A delegate gets them through `tools: inherit`, and an MCP server's by name too.
    pub tools: Vec<Arc<dyn Tool>>,
    /// What the user should hear, such as why there are none.
    pub warnings: Vec<String>,
}

/// What a session leaves until it is first used.
#[derive(Default)]
pub(super) struct Deferred {
    pub(super) sources: Vec<Arc<dyn ToolSource>>,
    pub(super) notices: Vec<String>,
    pub(super) selection: Selection,
    done: OnceCell<()>,
}

impl Session {
    /// Loads the sources side by side, and gives the notices. If this is dropped, the next call starts over.
    pub(super) async fn prepare(&self) {
        let Deferred { sources, notices, selection, done } = &self.0.deferred;
        let load = || async {
            let mut notices = notices.clone();
            let tools = self.tools().clone();
            // That would change the workspace. It is left to the next session that may.
            if self.draft().is_none() {
                let recovery = tokio::task::spawn_blocking(move || tools.journal().recover(tools.workspace()));
                notices.extend(recovery.await.unwrap_or_default());
            }
            let mut names = self.tools().names(&Grant::new(Limit::new(Rule::Session)));
            let workspace = self.draft().map_or(self.tools().workspace(), |draft| draft.workspace());
            for Found { tools, warnings } in join_all(sources.iter().map(|source| source.load(workspace))).await {
                notices.extend(warnings);
                names.extend(tools.iter().map(|tool| tool.name().to_owned()));
                let selected = tools.into_iter().filter(|tool| selection.has(tool.name()));
                notices.extend(selected.filter_map(|tool| Some(self.tools().register(tool).err()?.to_string())));
            }
            notices.extend(selection.unknown(&names).map(|name| no_such_tool(name, &names)));
            if !sources.is_empty()
                && let Some(loader) = LoadTools::if_needed(&self.tools().specs(&self.0.main))
            {
                notices.extend(self.tools().register(loader).err().map(|error| error.to_string()));
            }
            for text in notices {
                // If the log fails, so does whatever comes next.
                let _ = self.0.main.emit(EventKind::Notice { text });
            }
        };
        done.get_or_init(load).await;
    }
}

//! Scanning a large workspace while the user types or the model thinks, so that the first command need not.

use std::io;

use parking_lot::Mutex;
use remit_protocol::Permission;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{Call, MAIN_AGENT};

/// A session's one early scan.
#[derive(Default)]
pub(super) struct EarlyScan {
    cancel: CancellationToken,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl EarlyScan {
    /// Does nothing the second time, or if no command could be run.
    pub fn start(&self, call: &Call) {
        let is_allowed = || call.held_unasked().iter().any(|held| matches!(held, Permission::Bash(_)));
        if call.caller().id() != MAIN_AGENT || !(call.tools().consent().is_attended() || is_allowed()) {
            return;
        }
        let (call, cancel) = (call.clone(), self.cancel.clone());
        let scan = move || {
            if let Err(error) = scan(&call, &cancel) {
                tracing::debug!(%error, "the first command will scan the workspace");
            }
        };
        self.task.lock().get_or_insert_with(|| tokio::task::spawn_blocking(scan));
    }

    /// Returns once it has let go of the workspace. No other is started after this.
    pub async fn stop(&self) {
        self.cancel.cancel();
        let task = self.task.lock().take();
        futures_util::future::join_all(task).await;
    }
}

fn scan(call: &Call, cancel: &CancellationToken) -> io::Result<()> {
    let workspace = call.tools().workspace();
    // Without a watch, the command would have to look at everything again.
    if cancel.is_cancelled() || !workspace.start_watching() {
        return Ok(());
    }
    workspace.guards(&workspace.top(), &[])?;
    let works_directly = call.caller().grant().permits(&Permission::Edit(None)) && !call.workspace().is_layered();
    if works_directly && !cancel.is_cancelled() {
        call.tools().journal().prepare_baseline(workspace, cancel)?;
    }
    Ok(())
}

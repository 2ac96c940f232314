//! The session's running commands that could change a file, so that none outlives Agent mode.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remit_protocol::Permission;
use remit_sandbox::shell::Process;

use crate::Caller;

#[derive(Default)]
pub(super) struct Writers(Mutex<Vec<Weak<Process>>>);

impl Writers {
    /// Notes a command that has just begun, unless the grant of its caller is read-only.
    pub(super) fn note(&self, caller: &Caller, process: &Arc<Process>) {
        if !caller.grant().clamp(&Permission::everything()).iter().any(Permission::changes_files) {
            return;
        }
        let mut running = self.0.lock();
        running.retain(|process| process.strong_count() > 0);
        running.push(Arc::downgrade(process));
        drop(running);
        // Callers are cancelled before their writers are stopped, so this catches a command that `stop` just missed.
        if caller.is_cancelled() {
            process.stop();
        }
    }

    pub(super) fn stop(&self) {
        let running = std::mem::take(&mut *self.0.lock());
        running.iter().filter_map(Weak::upgrade).for_each(|process| process.stop());
    }
}

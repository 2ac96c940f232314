//! A lock per canonical path, so that changes to one file are ordered and different files never wait.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// The right to change one path. Dropping it lets the next change in.
pub type PathLock = OwnedMutexGuard<()>;

#[derive(Default)]
pub(super) struct PathLocks(parking_lot::Mutex<HashMap<PathBuf, Weak<Mutex<()>>>>);

impl PathLocks {
    pub(super) async fn lock(&self, path: &Path) -> PathLock {
        self.mutex(path).lock_owned().await
    }

    fn mutex(&self, path: &Path) -> Arc<Mutex<()>> {
        let mut table = self.0.lock();
        // Sweeping only when the table would grow keeps the cost per lock constant.
        if table.len() == table.capacity() {
            table.retain(|_, lock| lock.strong_count() > 0);
        }
        table.get(path).and_then(Weak::upgrade).unwrap_or_else(|| {
            let fresh = Arc::default();
            table.insert(path.into(), Arc::downgrade(&fresh));
            fresh
        })
    }
}

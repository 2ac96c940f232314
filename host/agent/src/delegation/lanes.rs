//! Which delegates exist now, and how many may run at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

type Enrolled = Arc<Mutex<HashMap<String, CancellationToken>>>;

pub(crate) struct Lanes {
    /// Tokio's semaphore is fair, so lanes are first come, first served.
    shared: Semaphore,
    /// Only for the delegates of delegates. Those are leaves and wait for no lane, so this one always comes free.
    reserved: Semaphore,
    /// The running and queued delegates, each with the token that stops it.
    enrolled: Enrolled,
    last_number: AtomicUsize,
}

/// A delegate's entry among the running and queued, until it is dropped.
pub(super) struct Enrolment {
    enrolled: Enrolled,
    id: String,
    pub(super) stop: CancellationToken,
}

impl Lanes {
    /// `earlier` are the ids that the session has already used.
    pub(crate) fn new(count: usize, earlier: &[String]) -> Self {
        let numbers = earlier.iter().filter_map(|id| id.rsplit('-').next()?.parse().ok());
        Self {
            shared: Semaphore::new(count.clamp(1, Semaphore::MAX_PERMITS)),
            reserved: Semaphore::new(1),
            enrolled: Arc::default(),
            last_number: numbers.max().unwrap_or(0).into(),
        }
    }

    pub(crate) fn new_id(&self, agent: &str) -> String {
        format!("{agent}-{}", self.last_number.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// `None` if that delegate is already running or queued.
    pub(super) fn enrol(&self, id: &str) -> Option<Enrolment> {
        let mut enrolled = self.enrolled.lock();
        let stop = CancellationToken::new();
        (!enrolled.contains_key(id)).then(|| {
            enrolled.insert(id.into(), stop.clone());
            Enrolment { enrolled: self.enrolled.clone(), id: id.into(), stop }
        })
    }

    /// Returns whether there was such a delegate.
    pub(crate) fn stop(&self, id: &str) -> bool {
        let token = self.enrolled.lock().get(id).cloned();
        token.inspect(CancellationToken::cancel).is_some()
    }

    /// Waits for a lane. The semaphores are never closed, so this is always `Some`.
    pub(super) async fn acquire(&self, nested: bool) -> Option<SemaphorePermit<'_>> {
        tokio::select! {
            biased;
            lane = self.reserved.acquire(), if nested => lane.ok(),
            lane = self.shared.acquire() => lane.ok(),
        }
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.enrolled.lock().remove(&self.id);
    }
}

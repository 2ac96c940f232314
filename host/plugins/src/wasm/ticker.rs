//! The clock that makes a running guest yield, so that it neither starves other agents nor outruns its deadline.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(10);

/// A thread that advances the engine's epoch, and is parked while no guest runs.
pub struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker going.
pub struct Running<'a>(&'a AtomicUsize);

impl Ticker {
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let (engine, weak) = (engine.weak(), Arc::downgrade(&running));
        let tick = move || {
            loop {
                // Sleeping first spares a burst of short calls from waking this thread for each.
                thread::sleep(TICK);
                match (weak.upgrade().map(|running| running.load(SeqCst)), engine.upgrade()) {
                    (Some(0), Some(engine)) => {
                        drop(engine);
                        thread::park();
                    }
                    (Some(_), Some(engine)) => engine.increment_epoch(),
                    _ => return,
                }
            }
        };
        Ok(Self { running, thread: thread::Builder::new().name("remit-epoch".into()).spawn(tick)?.thread().clone() })
    }

    pub fn run(&self) -> Running<'_> {
        if self.running.fetch_add(1, SeqCst) == 0 {
            self.thread.unpark();
        }
        Running(&self.running)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // It sleeps a tick on waking, by when the counter is gone and it ends.
        self.thread.unpark();
    }
}

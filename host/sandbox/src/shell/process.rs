//! A running program, and the watch that is kept on it.

use std::io::PipeReader;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use remit_protocol::ToolError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::watch;

use super::cell::Cell;
use super::launcher::Notice;
use super::ports::Forward;
use super::{HeldChange, Refusal, Ruling, Sandbox, Tier, memory};
use crate::net::Gatekeeper;
use crate::net::proxy::Proxy;
use crate::workspace::disk_usage;

/// How often limits are checked.
const TICK: Duration = Duration::from_millis(200);
/// How long an interrupted program has to put things back before it is killed.
const TIME_TO_TIDY: Duration = Duration::from_secs(2);
/// How long a keeper may take to kill a program before its whole sandbox is ended.
const STOP_LIMIT: Duration = Duration::from_secs(5);
/// Private files that take less are few enough to be measured every time.
const LARGE_BYTES: u64 = 32 << 20;

/// How many of its broker's refusals are kept.
const MAX_REFUSALS: usize = 32;

/// How a program ended. Either way, none of its descendants is left.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// By itself.
    Exited {
        /// As a shell gives it: 128 plus the signal, if one killed it.
        code: i32,
        /// Whether it left processes running, which were killed.
        had_leftovers: bool,
    },
    /// By force.
    Stopped(Cause),
}

/// Why a program was stopped.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// [`Process::stop`] was called, or its sandbox was ended.
    Asked,
    /// It ran out of time.
    Time,
    /// Its output was no longer wanted.
    Output,
    /// Its agent had too many processes.
    Processes,
    /// Its agent's commands held more than this many MiB of memory.
    Memory(u64),
    /// Its agent's private files grew too large.
    Space,
    /// This protected path was replaced from outside, which undid its protection.
    Unguarded(PathBuf),
    /// The process that watched over it was killed, so the whole sandbox was ended.
    Unsupervised,
}

/// The last measure of a sandbox's private files.
pub(super) struct Gauge {
    bytes: u64,
    due: Instant,
    /// How much of their disk was free then, if they were many.
    free: Option<u64>,
}

impl Default for Gauge {
    fn default() -> Self {
        Self { bytes: 0, due: Instant::now() + TICK, free: None }
    }
}

/// A running program. Dropping it kills the program.
pub struct Process {
    sandbox: Arc<Sandbox>,
    /// Until the program has ended.
    cell: Mutex<Option<Arc<Cell>>>,
    pid: i32,
    proxy: Arc<Proxy>,
    /// Until the program has ended, like its cell.
    forwards: Mutex<Vec<Arc<Forward>>>,
    cause: OnceLock<(Cause, Instant)>,
    refused: Mutex<Vec<Refusal>>,
    /// The change at which its broker waits.
    held: watch::Sender<Option<HeldChange>>,
    /// Whether its broker has held any. What was ruled then must not pass to another program.
    was_held: AtomicBool,
}

impl Process {
    pub(super) fn new(
        sandbox: Arc<Sandbox>,
        cell: Arc<Cell>,
        pid: i32,
        gatekeeper: Arc<dyn Gatekeeper>,
        forwards: Vec<Arc<Forward>>,
    ) -> Arc<Self> {
        let proxy = Proxy::new(
            cell.reach.hosts.clone(),
            sandbox.denies.clone(),
            gatekeeper,
            sandbox.config().upstreams.clone(),
        );
        let (cause, refused, held, was_held) = Default::default();
        let (cell, forwards) = (Mutex::new(Some(cell)), forwards.into());
        Arc::new(Self { sandbox, cell, pid, proxy, forwards, cause, refused, held, was_held })
    }

    /// Its id, and that of its process group, as its agent's commands know it.
    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// The first few connections that its proxy refused.
    pub fn refusals(&self) -> Vec<ToolError> {
        self.proxy.refusals()
    }

    /// The latest distinct calls that its broker refused, oldest first. Reads are among them only if the broker makes
    /// those, as it does where something is hidden in a writable folder.
    pub fn refused_calls(&self) -> Vec<Refusal> {
        if let Some(cell) = &*self.cell.lock() {
            self.hear_broker(cell);
        }
        self.refused.lock().clone()
    }

    /// Waits for its broker to [hold a change](super::Reach::hold_changes). Its time stands still until [`Self::rule`].
    pub async fn next_held_change(&self) -> HeldChange {
        let mut held = self.held.subscribe();
        loop {
            if let Some(change) = held.borrow_and_update().clone() {
                return change;
            }
            // The sender is `self`'s, and so is still there.
            let _ = held.changed().await;
        }
    }

    /// Answers the change that is held.
    pub fn rule(&self, ruling: &Ruling) {
        if let (Some(_), Some(cell)) = (self.held.send_replace(None), &*self.cell.lock()) {
            cell.keeper.rule(ruling);
        }
    }

    fn hear_broker(&self, cell: &Cell) {
        let mut refused = self.refused.lock();
        for notice in cell.keeper.notices() {
            let refusal = match notice {
                Notice::Refused(refusal) => refusal,
                Notice::Held(change) => {
                    self.was_held.store(true, Ordering::Relaxed);
                    self.held.send_replace(Some(change));
                    continue;
                }
            };
            refused.retain(|earlier| *earlier != refusal);
            refused.push(refusal);
            if refused.len() > MAX_REFUSALS {
                refused.remove(0);
            }
        }
    }

    /// Interrupts it as Ctrl-C would. [`Self::watch`] kills what is left after two seconds, and returns when all is gone.
    pub fn stop(&self) {
        self.interrupt_for(Cause::Asked);
    }

    /// Begins to kill it and its descendants at once.
    pub fn kill(&self) {
        self.kill_for(Cause::Asked);
    }

    fn interrupt_for(&self, cause: Cause) {
        if let Some(cell) = &*self.cell.lock()
            && self.cause.set((cause, Instant::now())).is_ok()
        {
            cell.keeper.interrupt();
        }
    }

    fn kill_for(&self, cause: Cause) {
        if let Some(cell) = &*self.cell.lock() {
            let _ = self.cause.set((cause, Instant::now()));
            cell.keeper.stop();
        }
    }

    /// Serves its proxy until `until` is done. Without this, it reaches no host.
    pub async fn serve_until<T>(&self, until: impl Future<Output = T>) -> T {
        let cell = self.cell.lock().clone();
        let serve = async {
            if let Some(listener) = cell.as_ref().and_then(|cell| cell.listener.as_ref())
                && let Err(error) = self.proxy.serve(listener).await
            {
                tracing::warn!(%error, "a command's proxy has stopped");
            }
            std::future::pending().await
        };
        let mut forwarding = tokio::task::JoinSet::new();
        self.forwards.lock().iter().for_each(|forward| forward.serve(&self.proxy, &mut forwarding));
        let done = tokio::select! {
            done = until => done,
            never = serve => never,
        };
        // The next command must find these ports closed.
        forwarding.shutdown().await;
        done
    }

    /// Blocks until it has ended, holding it to its limits and giving `sink` what arrives on `output`. `sink` returns
    /// whether to go on. Time that is spent waiting for the user does not count against `limit`.
    pub fn watch(&self, output: PipeReader, mut limit: Duration, mut sink: impl FnMut(&[u8]) -> bool) -> End {
        let Some(cell) = self.cell.lock().clone() else { return End::Stopped(Cause::Asked) };
        let _ = rustix::io::ioctl_fionbio(&output, true);
        let (mut output, mut buffer) = (Some(output), Vec::with_capacity(64 << 10));
        let mut relay = |output: &mut Option<PipeReader>| {
            buffer.clear();
            let read = output.as_ref().map(|pipe| rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut buffer)));
            if read == Some(Ok(0)) {
                *output = None;
            }
            // What was printed after a secret became readable may hold it.
            if !buffer.is_empty() && self.is_guarded(&cell) && !sink(&buffer) {
                self.kill_for(Cause::Output);
            }
            !buffer.is_empty()
        };
        let mut ticked = Instant::now();
        loop {
            let wait = Timespec::try_from(TICK.min(limit).saturating_sub(ticked.elapsed())).unwrap_or_default();
            let mut events = vec![PollFd::from_borrowed_fd(cell.keeper.channel(), PollFlags::IN)];
            events.extend(output.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            events.extend(
                cell.reach.held.as_ref().map(|_| PollFd::from_borrowed_fd(cell.keeper.broker(), PollFlags::IN)),
            );
            let _ = poll(&mut events, Some(&wait));
            if !events[0].revents().is_empty() {
                break;
            }
            relay(&mut output);
            self.hear_broker(&cell);
            if ticked.elapsed() >= TICK.min(limit) {
                let spent = std::mem::replace(&mut ticked, Instant::now()).elapsed();
                let is_waiting = self.proxy.is_asking() || self.held.borrow().is_some();
                limit = limit.saturating_sub(if is_waiting { Duration::ZERO } else { spent });
                if limit.is_zero() {
                    self.interrupt_for(Cause::Time);
                    limit = Duration::MAX;
                }
                self.enforce_limits(&cell);
            }
        }
        // Another command may have been handed the pipe, so its end is not waited for.
        (0..32).take_while(|_| relay(&mut output)).for_each(drop);
        self.finish(cell)
    }

    fn is_guarded(&self, cell: &Cell) -> bool {
        // Landlock's rules name what is allowed, so only a mount can be slipped.
        let mut guards = cell.reach.guards.iter().filter(|_| self.sandbox.tier() == Tier::Full);
        let displaced = guards.find(|guard| guard.is_displaced());
        displaced.inspect(|guard| self.kill_for(Cause::Unguarded(guard.path.clone()))).is_none()
    }

    fn enforce_limits(&self, cell: &Cell) {
        let most = self.sandbox.config().settings().max_processes as usize;
        let ((processes, tasks), most_memory) =
            (self.sandbox.supervisor.census(most), self.sandbox.config().settings().memory_limit_mib());
        match self.cause.get() {
            Some((_, asked)) if asked.elapsed() > TIME_TO_TIDY + STOP_LIMIT => self.sandbox.end(),
            Some((_, asked)) if asked.elapsed() > TIME_TO_TIDY => cell.keeper.stop(),
            _ if tasks > most => self.kill_for(Cause::Processes),
            _ if memory::exceeds(&processes, most_memory) => self.kill_for(Cause::Memory(most_memory)),
            _ if self.is_overflowing() => self.kill_for(Cause::Space),
            _ => _ = self.is_guarded(cell),
        }
    }

    /// Only growth counts, so that a command can still run to make room. Measuring takes a twentieth of the time at most.
    fn is_overflowing(&self) -> bool {
        let began = Instant::now();
        let Some(mut gauge) = self.sandbox.gauge.try_lock().filter(|gauge| gauge.due <= began) else { return false };
        let in_shared_folders = self.sandbox.brokerage.as_ref().map_or(0, |brokerage| brokerage.disk_usage());
        let disk = rustix::fs::fstatvfs(self.sandbox.dir()).ok();
        let free = disk.map(|disk| disk.f_bfree.saturating_mul(disk.f_frsize));
        // A copy of the workspace takes long to measure, and cannot have grown by more than its disk has lost.
        let lost = gauge.free.zip(free).map(|(then, now)| then.saturating_sub(now));
        let most = self.sandbox.config().settings().max_scratch_mib;
        if lost.is_some_and(|lost| (gauge.bytes + in_shared_folders + lost) >> 20 < most / 2) {
            gauge.due = began + TICK;
            return false;
        }
        let bytes = disk_usage(self.sandbox.dir()) + disk_usage(&self.sandbox.scratch) + in_shared_folders;
        let free = free.filter(|_| bytes >= LARGE_BYTES);
        let before = std::mem::replace(&mut *gauge, Gauge { bytes, due: began + TICK.max(began.elapsed() * 20), free });
        bytes > before.bytes && bytes >> 20 >= most
    }

    fn finish(&self, cell: Arc<Cell>) -> End {
        let was_alive = self.sandbox.supervisor.is_wanted();
        let exit = cell.keeper.exit().inspect_err(|_| self.sandbox.end());
        if self.is_guarded(&cell) && self.is_overflowing() {
            self.kill_for(Cause::Space);
        }
        self.hear_broker(&cell);
        self.cell.lock().take();
        self.forwards.lock().clear();
        match (self.cause.get(), exit) {
            (Some((cause, _)), _) => End::Stopped(cause.clone()),
            (None, Err(_)) => End::Stopped(if was_alive { Cause::Unsupervised } else { Cause::Asked }),
            (None, Ok(exit)) => {
                if !self.was_held.load(Ordering::Relaxed) {
                    self.sandbox.idle.lock().get_or_insert(cell);
                }
                End::Exited { code: exit.code, had_leftovers: exit.had_leftovers }
            }
        }
    }
}

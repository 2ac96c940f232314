//! The broker's duplicates of its commands' sockets.
//!
//! Docker refuses `pidfd_getfd`, so the broker can act only on a socket that it made and kept. It keeps one until that
//! listens or is connected, after which `close` must really close. One that is closed earlier is found by a sweep,
//! and until then keeps its port and its place in an `epoll` set.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// While a socket is held, sweeps begin this far apart and grow rarer.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// There is also a sweep whenever this many more are held.
const BATCH: usize = 128;

/// By their inodes. A clone shares the sockets.
#[derive(Clone, Default)]
pub(super) struct HeldSockets(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    held: HashMap<u64, Held>,
    listening: HashSet<u64>,
    /// When the next sweep is due, and how long the pause before it is.
    next: Option<(Instant, Duration)>,
    left_by_last_sweep: usize,
}

struct Held {
    socket: Arc<OwnedFd>,
    /// Whether the last sweep found it in no command. One sweep can miss a socket that passes between processes.
    was_missed: bool,
}

impl HeldSockets {
    pub fn hold(&self, inode: u64, socket: Arc<OwnedFd>) {
        let mut table = self.0.lock();
        table.held.insert(inode, Held { socket, was_missed: false });
        table.next = Some((Instant::now() + FIRST_PAUSE, FIRST_PAUSE));
    }

    pub fn get(&self, inode: u64) -> Option<Arc<OwnedFd>> {
        self.0.lock().held.get(&inode).map(|held| held.socket.clone())
    }

    pub fn note_listening(&self, inode: u64) {
        self.release(inode);
        self.0.lock().listening.insert(inode);
    }

    pub fn is_listening(&self, inode: u64) -> bool {
        self.0.lock().listening.contains(&inode)
    }

    pub fn release(&self, inode: u64) {
        self.0.lock().held.remove(&inode);
    }

    pub fn time_to_sweep(&self) -> Option<Duration> {
        self.0.lock().next.map(|(due, _)| due.saturating_duration_since(Instant::now()))
    }

    pub fn sweep_if_due(&self) {
        let mut table = self.0.lock();
        if table.held.len() > table.left_by_last_sweep + BATCH {
            table.sweep();
        } else if let Some((_, pause)) = table.next.filter(|(due, _)| *due <= Instant::now()) {
            table.sweep();
            let was_missed = table.held.values().any(|held| held.was_missed);
            let pause = if was_missed { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            table.next = (!table.held.is_empty()).then(|| (Instant::now() + pause, pause));
        }
    }

    /// Gives up at once the ports of sockets that commands have closed.
    pub fn free_ports(&self) {
        let mut table = self.0.lock();
        table.sweep();
        table.sweep();
    }
}

impl Table {
    fn sweep(&mut self) {
        if !self.held.is_empty() {
            let open = open_sockets();
            self.held.retain(|inode, held| {
                let was_missed_before = std::mem::replace(&mut held.was_missed, !open.contains(inode));
                !(held.was_missed && was_missed_before)
            });
        }
        self.left_by_last_sweep = self.held.len();
    }
}

/// The inodes of the sockets that the broker's commands have open. Landlock shows it no other process's descriptors.
fn open_sockets() -> HashSet<u64> {
    let own = std::process::id();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let mut inodes = HashSet::new();
    for descriptors in processes.filter(|id| *id != own).flat_map(|id| std::fs::read_dir(format!("/proc/{id}/fd"))) {
        for link in descriptors.flatten() {
            match std::fs::read_link(link.path()) {
                Ok(target) => inodes.extend(socket_inode(&target)),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => break,
                Err(_) => {}
            }
        }
    }
    inodes
}

fn socket_inode(link: &Path) -> Option<u64> {
    link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

//! The clock that dates changes to files.
//!
//! It moves in ticks of a few milliseconds. A file that is written twice within one tick can keep its stamp, so a stamp
//! vouches for content only if that content is read after the tick has passed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use remit_sandbox::workspace::walk::Stamp;

const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1000 * MILLISECOND;
/// A date that lies further ahead comes from another machine's clock, and is not waited for.
const LONGEST_WAIT: i64 = 2 * SECOND + 50 * MILLISECOND;

/// A time, in nanoseconds since 1970, as a local file system would date a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(i64);

impl Moment {
    /// The exact time. No earlier change is dated after it, but until it has [passed](Self::wait_until_past) a later one
    /// can be dated before it.
    pub fn now() -> Self {
        Self(exact_time())
    }

    /// Returns once every further change is dated after this moment, which takes a tick at most.
    pub fn wait_until_past(self) {
        // The count bounds the wait if someone sets the clock back.
        for _ in 0..LONGEST_WAIT / MILLISECOND * 4 {
            if present_tick() > self.0 {
                return;
            }
            std::thread::sleep(Duration::from_micros(250));
        }
    }

    /// The moment that lay `span` before this one.
    #[must_use]
    pub fn earlier_by(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.as_nanos().try_into().unwrap_or(i64::MAX)))
    }

    /// Whether the last change to what has this stamp is dated at this moment or later.
    pub fn precedes(self, stamp: &Stamp) -> bool {
        stamp.changed >= self.0
    }

    /// Whether the content of what has this stamp is dated before this moment.
    pub fn follows_content_of(self, stamp: &Stamp) -> bool {
        stamp.modified < self.0
    }
}

#[cfg(target_os = "linux")]
fn present_tick() -> i64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    now.tv_sec * SECOND + now.tv_nsec
}

#[cfg(not(target_os = "linux"))]
fn present_tick() -> i64 {
    exact_time() - 20 * MILLISECOND
}

fn exact_time() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(i64::MAX))
}

/// Returns once any further change to these files is sure to alter their stamps.
pub(crate) fn wait_until_reliable<'a>(stamps: impl Iterator<Item = &'a Stamp>) {
    let horizon = exact_time() + LONGEST_WAIT;
    if let Some(settled) = stamps.map(end_of_tick).filter(|end| *end < horizon).max() {
        Moment(settled).wait_until_past();
    }
}

/// Some file systems round dates further: FAT to two seconds, and exFAT to ten milliseconds.
fn end_of_tick(stamp: &Stamp) -> i64 {
    let rounding = match stamp.changed {
        changed if changed % SECOND == 0 => 2 * SECOND,
        changed if changed % MILLISECOND == 0 => 10 * MILLISECOND,
        _ => 0,
    };
    stamp.changed.saturating_add(rounding)
}

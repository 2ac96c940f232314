//! When to try again, and the pause that a rate limit puts on every agent.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use parking_lot::Mutex;
use remit_protocol::{ErrorKind, Progress, ProviderError};
use tokio::time::Instant;

use crate::adapter::OnProgress;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);

pub struct Policy {
    retries: u32,
    max_delay: Duration,
    paused_until: Mutex<Option<Instant>>,
}

/// What a response's headers say about trying again.
#[derive(Clone, Copy, Default)]
pub struct Advice {
    pub should_retry: Option<bool>,
    pub delay: Option<Duration>,
}

impl Advice {
    pub fn read(headers: &HeaderMap) -> Self {
        let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
        let span = |name: &str, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
        let date = || httpdate::parse_http_date(text("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
        // Azure sends `retry-after-ms: 0` beside a real `retry-after`.
        let precise = span("retry-after-ms", 1e-3).filter(|delay| !delay.is_zero());
        Self {
            should_retry: text("x-should-retry").and_then(|value| value.parse().ok()),
            delay: precise.or_else(|| span("retry-after", 1.0)).or_else(date),
        }
    }
}

impl Policy {
    pub fn new(retries: u32, max_delay: Duration) -> Self {
        Self { retries, max_delay, paused_until: Mutex::default() }
    }

    /// How long to wait before trying again, if at all, when `retried` retries have gone before.
    pub fn after(&self, error: &ProviderError, should_retry: Option<bool>, retried: u32) -> Option<Duration> {
        use ErrorKind::*;
        let backoff = || FIRST_BACKOFF.saturating_mul(1 << retried.min(16)).mul_f64(1.0 - fastrand::f64() / 4.0);
        let delay = error.retry_after.unwrap_or_else(backoff).min(self.max_delay);
        if error.kind == RateLimit {
            let mut until = self.paused_until.lock();
            *until = (*until).max(Some(Instant::now() + delay));
        }
        let may_help = match error.kind {
            RateLimit | Overloaded | Server | Network => should_retry != Some(false),
            Auth | InvalidRequest => should_retry == Some(true),
            Quota | ContextOverflow | Adapter => false,
        };
        (may_help && retried < self.retries).then_some(delay)
    }

    /// Waits until no rate limit is in force.
    pub async fn wait_for_turn(&self, progress: &mut OnProgress<'_>) {
        let pause = || self.paused_until.lock().filter(|until| *until > Instant::now());
        while let Some(until) = pause() {
            progress(Progress::Paused(until - Instant::now()));
            tokio::time::sleep_until(until).await;
        }
    }
}

//! When to try again, and the pause that a rate limit puts on every agent.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use parking_lot::Mutex;
use remit_protocol::{ErrorKind, Progress, ProviderError};
use tokio::time::Instant;

use crate::adapter::OnProgress;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// How long a request is retried by default, and so also the longest delay of a server's that is worth obeying.
const PATIENCE: Duration = Duration::from_secs(300);
/// The back-offs that fill that time.
const DEFAULT_RETRIES: u32 = 16;
/// By default, for replies that broke off. Each is billed, and the same request may well break the next.
const BROKEN_REPLY_RETRIES: u32 = 3;
/// By default, for a server that has never answered. Its address is more likely wrong than busy.
const UNREACHED_RETRIES: u32 = 1;

/// One provider's rules, and what its agents have learned of it together.
pub struct Policy {
    retries: Option<u32>,
    max_delay: Option<Duration>,
    has_answered: AtomicBool,
    paused_until: Mutex<Option<Instant>>,
}

/// The failed attempts at one request.
#[derive(Default)]
pub struct Failures {
    count: u32,
    broken_replies: u32,
    first: Option<Instant>,
}

/// One of them.
pub struct Failure {
    pub error: ProviderError,
    pub advice: Advice,
    /// Whether the model had begun to reply.
    pub had_begun: bool,
}

impl From<ProviderError> for Failure {
    fn from(error: ProviderError) -> Self {
        Self { error, advice: Advice::default(), had_begun: false }
    }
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
    pub fn new(retries: Option<u32>, max_delay: Option<Duration>) -> Self {
        Self { retries, max_delay, has_answered: AtomicBool::new(false), paused_until: Mutex::default() }
    }

    pub fn note_answer(&self) {
        self.has_answered.store(true, Relaxed);
    }

    /// Adds `failure` to `failures`, and returns how long to wait before trying again, if at all.
    pub fn after(&self, failure: &Failure, failures: &mut Failures) -> Option<Duration> {
        use ErrorKind::*;
        let Failure { error, advice, had_begun } = failure;
        if *had_begun || error.kind != Network {
            self.note_answer();
        }
        let delay = self.delay(error.retry_after, failures.count)?;
        if error.kind == RateLimit {
            let mut until = self.paused_until.lock();
            *until = (*until).max(Some(Instant::now() + delay));
        }
        failures.count += 1;
        failures.broken_replies += u32::from(*had_begun && matches!(error.kind, Server | Network));
        let elapsed = failures.first.get_or_insert_with(Instant::now).elapsed();

        let may_help = match error.kind {
            RateLimit | Overloaded | Server | Network => advice.should_retry != Some(false),
            Auth | InvalidRequest => advice.should_retry == Some(true),
            Quota | ContextOverflow | Refused | Adapter => false,
        };
        let is_allowed = match self.retries {
            Some(retries) => failures.count <= retries,
            None if !self.has_answered.load(Relaxed) => failures.count <= UNREACHED_RETRIES,
            None => {
                failures.count <= DEFAULT_RETRIES
                    && failures.broken_replies <= BROKEN_REPLY_RETRIES
                    && elapsed < PATIENCE
            }
        };
        (may_help && is_allowed).then_some(delay)
    }

    /// The back-off or what the server `asked` for, whichever is longer. `None` if that is too long to wait.
    fn delay(&self, asked: Option<Duration>, retried: u32) -> Option<Duration> {
        let backoff = FIRST_BACKOFF.saturating_mul(1 << retried.min(16)).min(LONGEST_BACKOFF);
        let delay = backoff.mul_f64(1.0 - fastrand::f64() / 4.0).max(asked.unwrap_or_default());
        match self.max_delay {
            Some(max_delay) => Some(delay.min(max_delay)),
            None => (delay <= PATIENCE).then_some(delay),
        }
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

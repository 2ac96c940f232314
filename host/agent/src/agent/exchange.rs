//! One request: reserve, send, watch for idleness, and account for every attempt.

use std::time::Duration;

use parking_lot::Mutex;
use remit_protocol::{Channel, EventKind, Message, Part, Progress, Reply, Request, Spend, Stop, Usage};
use remit_tools::Caller;
use tokio::sync::SetOnce;
use tokio::time::Instant;
use tracing::{Instrument, Span, field};

use super::{Halt, Setup};
use crate::budget::{Attempt, Reservation};
use crate::history::{size, tokens_in};

/// What came of one request, even a failed one. Attempts that were retried have had events of their own.
pub(super) struct Exchange {
    pub(super) parts: Vec<Part>,
    pub(super) usage: Spend,
    pub(super) ending: Result<Stop, Halt>,
}

/// Sends `request`. Its text is shown as it comes if it `streams`.
pub(super) async fn exchange(
    setup: &Setup,
    channel: &mut dyn Channel,
    request: Request<'_>,
    input_tokens: u64,
    streams: bool,
) -> Exchange {
    let (caller, model) = (&setup.caller, setup.model.info());
    let unsent = |halt| Exchange { parts: vec![], usage: Spend::default(), ending: Err(halt) };
    let reservation = match caller.cancellation().run_until_cancelled(setup.budget.reserve(model, input_tokens)).await {
        Some(Ok(reservation)) => reservation,
        Some(Err(message)) => return unsent(Halt::OverBudget(message)),
        None => return unsent(Halt::Cancelled),
    };
    let request = Request { max_output_tokens: reservation.max_output_tokens, ..request };

    let (busy_until, exhausted) = (Mutex::new(Instant::now()), SetOnce::new());
    let mut watch =
        Watch { caller, streams, reservation, text: String::new(), bytes: 0, billed: None, exhausted: &exhausted };
    let mut on_progress = |progress: Progress<'_>| *busy_until.lock() = Instant::now() + watch.observe(progress);
    let span = request_span(setup);
    let completed = tokio::select! {
        biased;
        () = caller.cancellation().cancelled() => Err(Halt::Cancelled),
        why = exhausted.wait() => Err(Halt::OverBudget(why.clone())),
        reply = channel.complete(&request, &mut on_progress).instrument(span.clone()) => reply.map_err(Halt::from),
        idle = idleness(setup.idle_timeout, &busy_until) => Err(Halt::Idle(idle)),
    };
    match completed {
        Ok(reply) => {
            let exchange = watch.answered(reply);
            span.record("gen_ai.usage.input_tokens", exchange.usage.tokens.input());
            span.record("gen_ai.usage.output_tokens", exchange.usage.tokens.output_tokens);
            exchange
        }
        Err(halt) => {
            match &halt {
                Halt::Provider(error) => span.record("error.type", field::debug(error.kind)),
                _ => span.record("error.type", "Abandoned"),
            };
            watch.halted(halt)
        }
    }
}

/// Follows a request in flight.
struct Watch<'a> {
    caller: &'a Caller,
    streams: bool,
    reservation: Reservation,
    /// Of the current attempt: its visible text, the size of that and its reasoning, and what the provider billed.
    text: String,
    bytes: usize,
    billed: Option<f64>,
    /// Set once failed attempts have left too little to pay for another.
    exhausted: &'a SetOnce<String>,
}

impl Watch<'_> {
    /// Passes on a piece of progress, and returns for how long silence is expected after it.
    fn observe(&mut self, progress: Progress<'_>) -> Duration {
        let mut silence = Duration::ZERO;
        let event = match progress {
            Progress::Text(text) => {
                self.text.push_str(text);
                self.bytes += text.len();
                self.streams.then(|| EventKind::TextDelta { text: text.into() })
            }
            Progress::Reasoning(text) => {
                self.bytes += text.len();
                self.streams.then(|| EventKind::ReasoningDelta { text: text.into() })
            }
            Progress::Billed(dollars) => {
                self.billed = Some(dollars);
                None
            }
            Progress::Notice(text) => Some(EventKind::Notice { text: text.into() }),
            Progress::Alive => None,
            Progress::Paused(delay) => {
                silence = delay;
                Some(retry_event(delay, "another agent met the provider's rate limit".into(), Spend::default()))
            }
            Progress::Retrying { delay, error } => {
                let attempt = self.take_attempt(error.usage);
                let spent = self.reservation.charge_failure(attempt);
                if let Some(why) = self.reservation.overdrawn() {
                    let _ = self.exhausted.set(why);
                }
                self.text.clear();
                silence = delay;
                Some(retry_event(delay, error.to_string(), spent))
            }
        };
        if let Some(event) = event {
            // If the log fails, the sink cancels this request.
            let _ = self.caller.emit(event);
        }
        silence
    }

    fn take_attempt(&mut self, reported: Option<Usage>) -> Attempt {
        Attempt { reported, seen_tokens: tokens_in(std::mem::take(&mut self.bytes)), billed: self.billed.take() }
    }

    fn answered(mut self, Reply { parts, stop, usage }: Reply) -> Exchange {
        let over_budget = self.reservation.if_cut_short.take().filter(|_| stop == Stop::Length);
        if usage.is_none() {
            self.bytes = size(&Message::Assistant { origin: String::new(), parts: parts.clone() });
        }
        let attempt = self.take_attempt(usage);
        let ending = over_budget.map_or(Ok(stop), |why| Err(Halt::OverBudget(why)));
        Exchange { parts, usage: self.reservation.close(attempt), ending }
    }

    fn halted(mut self, halt: Halt) -> Exchange {
        let usage = match &halt {
            Halt::Provider(error) => {
                let attempt = self.take_attempt(error.usage);
                self.reservation.charge_failure(attempt)
            }
            _ => {
                let attempt = self.take_attempt(None);
                self.reservation.charge_abandoned(attempt)
            }
        };
        let parts = if self.text.is_empty() { vec![] } else { vec![Part::text(self.text)] };
        Exchange { parts, usage, ending: Err(halt) }
    }
}

pub(super) fn retry_event(delay: Duration, reason: String, spent: Spend) -> EventKind {
    let usage = Some(spent).filter(|spent| *spent != Spend::default());
    EventKind::Retry { delay_ms: delay.as_millis() as u64, reason, usage }
}

/// Returns once nothing has happened for `timeout`. It runs only while a model is awaited, so time spent in tools,
/// approvals and queues is never idleness.
async fn idleness(timeout: Option<Duration>, busy_until: &Mutex<Instant>) -> Duration {
    let Some(timeout) = timeout else { return std::future::pending().await };
    loop {
        let deadline = *busy_until.lock() + timeout;
        if Instant::now() >= deadline {
            return timeout;
        }
        tokio::time::sleep_until(deadline).await;
    }
}

fn request_span(setup: &Setup) -> Span {
    tracing::info_span!(
        "chat",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = setup.model.info().provider,
        gen_ai.request.model = setup.model.info().name,
        gen_ai.usage.input_tokens = field::Empty,
        gen_ai.usage.output_tokens = field::Empty,
        "error.type" = field::Empty,
    )
}

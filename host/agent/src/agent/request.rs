//! One turn: make room, reserve, send, watch for idleness, record.

use std::time::Duration;

use parking_lot::Mutex;
use remit_protocol::{
    Channel, ErrorKind, EventKind, Message, Part, Progress, ProviderError, Request, Spend, Stop, ToolCall,
};
use tokio::time::Instant;
use tracing::{Instrument, Span, field};

use super::{Agent, Halt, Setup};
use crate::history::{size, tokens_in};

/// What came of one request, even a failed one.
struct Exchange {
    parts: Vec<Part>,
    usage: Spend,
    ending: Result<Stop, Halt>,
}

impl Agent<'_> {
    /// Asks the model, records its reply, and returns the calls that it made.
    pub(super) async fn take_turn(&mut self, forbid_calls: bool) -> Result<(Vec<ToolCall>, Stop), Halt> {
        self.make_room().await?;
        let mut exchange = self.send_history(forbid_calls).await;
        if let Err(Halt::Provider(error)) = &exchange.ending
            && self.recover_from(error).await?
        {
            exchange = self.send_history(forbid_calls).await;
        }
        let Exchange { mut parts, usage, ending } = exchange;
        if forbid_calls || ending.is_err() {
            parts.retain(|part| !matches!(part, Part::ToolCall(_)));
        }
        self.history.make_ids_unique(&mut parts);
        self.tame_invented_names(&mut parts);
        self.note_text(&parts);
        let calls = Part::calls(&parts).cloned().collect();
        if ending.is_ok() || !parts.is_empty() || usage.tokens.total() > 0 {
            self.turns += 1;
            let stop = *ending.as_ref().unwrap_or(&Stop::Error);
            self.record(EventKind::Assistant { model: self.setup.model.info().id(), parts, stop, usage })?;
        }
        Ok((calls, ending?))
    }

    /// A name such as `multi_tool_use.parallel` would make providers refuse every later request that holds the call.
    fn tame_invented_names(&self, parts: &mut [Part]) {
        const MAX_NAME_CHARS: usize = 64;
        for part in parts {
            if let Part::ToolCall(call) = part
                && !self.specs.iter().any(|spec| spec.name == call.name)
            {
                let tame = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
                let name: String = call.name.trim().chars().take(MAX_NAME_CHARS).map(tame).collect();
                call.name = if name.is_empty() { "unnamed".into() } else { name };
            }
        }
    }

    /// Mends a conversation that would otherwise be refused for ever, and returns whether anything changed.
    async fn recover_from(&mut self, error: &ProviderError) -> Result<bool, Halt> {
        let said = error.message.to_lowercase();
        let blames_images = ["image", "vision", "multimodal"].iter().any(|word| said.contains(word));
        match error.kind {
            ErrorKind::ContextOverflow => self.recover_from_overflow().await,
            // Some local servers answer 500 when their model cannot see.
            ErrorKind::InvalidRequest | ErrorKind::Server if blames_images && self.history.has_images() => {
                self.record(EventKind::Notice { text: format!("Going on without the images: {error}") })?;
                self.record(EventKind::ImagesRemoved { reason: error.message.clone() })?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    async fn send_history(&mut self, forbid_calls: bool) -> Exchange {
        let input_tokens = self.history.tokens(self.fixed_bytes());
        let request = Request {
            system: &self.setup.system,
            messages: self.history.messages(),
            tools: &self.specs,
            forbid_calls,
            thinking: self.setup.thinking,
            max_output_tokens: None,
            cache_key: &self.setup.cache_key,
        };
        exchange(&self.setup, &mut *self.channel, request, input_tokens, true).await
    }

    /// Puts one question to the model outside the conversation. Its answer is not streamed or recorded.
    pub(crate) async fn ask_aside(&mut self, system: &str, message: Message) -> (Result<String, Halt>, Spend) {
        let input_tokens = tokens_in(system.len() + size(&message));
        let request = Request { system, messages: &[message], cache_key: &self.setup.cache_key, ..Request::default() };
        let exchange = exchange(&self.setup, &mut *self.channel, request, input_tokens, false).await;
        (exchange.ending.map(|_| Part::joined(&exchange.parts)), exchange.usage)
    }
}

async fn exchange(
    setup: &Setup,
    channel: &mut dyn Channel,
    request: Request<'_>,
    input_tokens: u64,
    streams: bool,
) -> Exchange {
    let (caller, model) = (&setup.caller, setup.model.info());
    let unsent = |halt| Exchange { parts: vec![], usage: Spend::default(), ending: Err(halt) };
    let mut reservation =
        match caller.cancellation().run_until_cancelled(setup.budget.reserve(model, input_tokens)).await {
            Some(Ok(reservation)) => reservation,
            Some(Err(message)) => return unsent(Halt::OverBudget(message)),
            None => return unsent(Halt::Cancelled),
        };
    let request = Request { max_output_tokens: reservation.max_output_tokens, ..request };

    let busy_until = Mutex::new(Instant::now());
    let mut streamed = String::new();
    let mut received = 0;
    let mut on_progress = |progress: Progress<'_>| {
        if let Progress::Text(text) | Progress::Reasoning(text) = progress {
            received += text.len();
        }
        let (event, pause) = observe(progress, &mut streamed);
        *busy_until.lock() = Instant::now() + pause;
        if let Some(event) = event.filter(|event| streams || !event.is_transient()) {
            // If the log fails, the sink cancels this request.
            let _ = caller.emit(event);
        }
    };
    let span = request_span(setup);
    let completed = tokio::select! {
        biased;
        () = caller.cancellation().cancelled() => Err(Halt::Cancelled),
        reply = channel.complete(&request, &mut on_progress).instrument(span.clone()) => reply.map_err(Halt::from),
        idle = idleness(setup.idle_timeout, &busy_until) => Err(Halt::Idle(idle)),
    };

    match completed {
        Ok(reply) => {
            let over_budget = reservation.if_cut_short.take().filter(|_| reply.stop == Stop::Length);
            let usage = match reply.usage {
                Some(reported) => reservation.settle(reported),
                None => {
                    let estimate = size(&Message::Assistant { origin: String::new(), parts: reply.parts.clone() });
                    reservation.settle_unreported(tokens_in(estimate))
                }
            };
            span.record("gen_ai.usage.input_tokens", usage.tokens.total().saturating_sub(usage.tokens.output_tokens));
            span.record("gen_ai.usage.output_tokens", usage.tokens.output_tokens);
            Exchange {
                parts: reply.parts,
                usage,
                ending: over_budget.map_or(Ok(reply.stop), |why| Err(Halt::OverBudget(why))),
            }
        }
        Err(halt) => {
            match &halt {
                Halt::Provider(error) => span.record("error.type", field::debug(error.kind)),
                _ => span.record("error.type", "Abandoned"),
            };
            let usage = match &halt {
                Halt::Provider(error) if error.usage.is_some() || received == 0 => {
                    reservation.settle(error.usage.unwrap_or_default())
                }
                _ => reservation.abandon(tokens_in(received)),
            };
            let parts = if streamed.is_empty() { vec![] } else { vec![Part::text(streamed)] };
            Exchange { parts, usage, ending: Err(halt) }
        }
    }
}

/// The event for a piece of progress, and for how long silence is expected after it.
fn observe(progress: Progress<'_>, streamed: &mut String) -> (Option<EventKind>, Duration) {
    let event = match progress {
        Progress::Text(text) => {
            streamed.push_str(text);
            EventKind::TextDelta { text: text.into() }
        }
        Progress::Reasoning(text) => EventKind::ReasoningDelta { text: text.into() },
        Progress::Notice(text) => EventKind::Notice { text: text.into() },
        Progress::Alive | Progress::Billed(_) => return (None, Duration::ZERO),
        Progress::Paused(delay) => return (None, delay),
        Progress::Retrying { delay, error } => {
            streamed.clear();
            return (Some(EventKind::Retry { delay_ms: delay.as_millis() as u64, reason: error.to_string() }), delay);
        }
    };
    (Some(event), Duration::ZERO)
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

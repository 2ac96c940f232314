//! One turn: make room, send until some model accepts the request, and record its reply.

use std::time::Duration;

use remit_protocol::{ErrorKind, EventKind, Message, Part, ProviderError, Request, Spend, Stop, ToolCall};

use super::compaction::Compactor;
use super::exchange::{Exchange, exchange, retry_event};
use super::workaround::{self, Outgoing};
use super::{Agent, Halt};
use crate::history::{History, size, tokens_in};

/// Changes that are being tried, and a copy of the history that has them.
struct Trial {
    changes: Vec<EventKind>,
    history: History,
}

/// A model that has taken this long leaves the tools time to get ready. A quicker one is not made to wait for that.
const SPARE_TIME: std::time::Duration = std::time::Duration::from_millis(50);

impl Agent<'_> {
    /// Asks the model, records its reply, and returns the calls that it made.
    pub(super) async fn take_turn(&mut self, forbid_calls: bool) -> Result<(Vec<ToolCall>, Stop), Halt> {
        let Exchange { mut parts, usage, ending } = self.send_until_accepted(forbid_calls).await?;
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

    /// The provider has already retried. What is left is to shorten the request, change it, or ask another model.
    async fn send_until_accepted(&mut self, forbid_calls: bool) -> Result<Exchange, Halt> {
        let (mut trial, mut has_compacted) = (None::<Trial>, false);
        self.make_room().await?;
        loop {
            let exchange = self.send_history(trial.as_ref(), forbid_calls).await;
            let error = match &exchange.ending {
                Err(Halt::Provider(error)) => error,
                Err(_) => return Ok(exchange),
                Ok(_) => {
                    trial.into_iter().try_for_each(|trial| self.adopt(trial))?;
                    return Ok(exchange);
                }
            };
            if error.kind == ErrorKind::InvalidRequest && self.extend_trial(&mut trial, error) {
                self.record(retry_event(Duration::ZERO, error.to_string(), exchange.usage))?;
            } else if error.kind == ErrorKind::ContextOverflow && !has_compacted && self.recover_from_overflow().await?
            {
                self.record(retry_event(Duration::ZERO, error.to_string(), exchange.usage))?;
                (trial, has_compacted) = (None, true);
            } else if self.fall_back(error, exchange.usage)? {
                (trial, has_compacted) = (None, false);
                self.make_room().await?;
            } else {
                return Ok(exchange);
            }
        }
    }

    /// Adds the next change to try, and returns whether there was one.
    fn extend_trial(&self, trial: &mut Option<Trial>, refusal: &ProviderError) -> bool {
        let history = trial.as_ref().map_or(&*self.history, |trial| &trial.history);
        let outgoing = Outgoing { history, specs: &self.specs, model: &self.setup.model.info().id() };
        let Some(change) = outgoing.next_change(&refusal.message) else { return false };
        let trial = trial.get_or_insert_with(|| Trial { changes: vec![], history: self.history.clone() });
        trial.history.apply(change.clone());
        trial.changes.push(change);
        true
    }

    fn adopt(&mut self, trial: Trial) -> Result<(), Halt> {
        for change in trial.changes {
            let notice = workaround::notice(&change).map(|text| EventKind::Notice { text });
            notice.into_iter().chain([change]).try_for_each(|event| self.record(event))?;
        }
        Ok(())
    }

    /// Changes to the next model that the user listed, if `error` is one that another model may not have. It keeps
    /// that model for as long as this agent runs.
    fn fall_back(&mut self, error: &ProviderError, spent: Spend) -> Result<bool, Halt> {
        use ErrorKind::*;
        if !matches!(error.kind, RateLimit | Quota | Overloaded | Server | Network) {
            return Ok(false);
        }
        let failed = self.setup.model.info().id();
        while let Some(next) = self.setup.fallbacks.pop_front() {
            let id = next.info().id();
            if id == failed {
                continue;
            }
            if let Err(why) = self.setup.budget.admit(next.info()) {
                self.record(EventKind::Notice { text: format!("Not falling back to {id}: {why}") })?;
                continue;
            }
            self.record(retry_event(Duration::ZERO, error.to_string(), spent))?;
            self.record(EventKind::Notice { text: format!("Falling back from {failed} to {id}.") })?;
            (self.channel, self.compactor) = (next.open(), Compactor::new(next.info().context_window));
            self.setup.model = next;
            return Ok(true);
        }
        Ok(false)
    }

    async fn send_history(&mut self, trial: Option<&Trial>, forbid_calls: bool) -> Exchange {
        let history = trial.map_or(&*self.history, |trial| &trial.history);
        let outgoing = Outgoing { history, specs: &self.specs, model: &self.setup.model.info().id() };
        let request = Request {
            system: &self.setup.system,
            messages: &outgoing.messages(),
            tools: &outgoing.tools(),
            forbid_calls,
            thinking: self.setup.thinking,
            max_output_tokens: None,
            cache_key: &self.setup.cache_key,
        };
        let input_tokens = history.tokens(self.fixed_bytes());
        let mut exchange = std::pin::pin!(exchange(&self.setup, &mut *self.channel, request, input_tokens, true));
        if let Ok(quick) = tokio::time::timeout(SPARE_TIME, &mut exchange).await {
            return quick;
        }
        self.tools.prepare(&self.setup.caller);
        exchange.await
    }

    /// Puts one question to the model outside the conversation. Its answer is not streamed or recorded.
    pub(super) async fn ask_aside(&mut self, system: &str, message: Message) -> (Result<String, Halt>, Spend) {
        let input_tokens = tokens_in(system.len() + size(&message));
        let messages = &[message];
        loop {
            let request = Request { system, messages, cache_key: &self.setup.cache_key, ..Request::default() };
            let Exchange { parts, usage, ending } =
                exchange(&self.setup, &mut *self.channel, request, input_tokens, false).await;
            if let Err(Halt::Provider(error)) = &ending {
                match self.fall_back(error, usage) {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(halt) => return (Err(halt), usage),
                }
            }
            return (ending.map(|_| Part::joined(&parts)), usage);
        }
    }
}

//! One budget for a whole tree of agents. Each request reserves its worst case first, so lanes cannot overshoot together.

use std::sync::Arc;

use parking_lot::Mutex;
use remit_protocol::{ModelInfo, Price, Spend, Usage};
use tokio::sync::Notify;

/// A reply is given at least this much room, unless the budget holds no more.
const ROOMY_REPLY_TOKENS: u64 = 4096;
/// With less room than this, a request is not worth sending.
const SMALLEST_REPLY_TOKENS: u64 = 64;
/// The most that is reserved for a model whose own output limit is unknown.
const UNKNOWN_REPLY_LIMIT: u64 = 8192;
/// The least that is taken to be left of a window, since the size of the input is only an estimate.
const LEAST_LEFT_OF_WINDOW: u64 = 1024;

/// The most that may be spent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    /// US dollars.
    pub max_cost: Option<f64>,
    /// Tokens of every kind, input included.
    pub max_tokens: Option<u64>,
}

/// An agent's account and those above it, all of which pay for its requests.
#[derive(Clone, Default)]
pub(crate) struct Budget {
    accounts: Vec<Arc<Mutex<Account>>>,
    tree: Arc<Tree>,
}

#[derive(Default)]
struct Tree {
    /// Held while several accounts are read or changed together.
    consistent: Mutex<()>,
    released: Notify,
}

#[derive(Default)]
struct Account {
    limits: Limits,
    /// What providers reported.
    spent: Spend,
    /// What counts against the limits: reports, estimates where there was none, and open reservations.
    charged_tokens: u64,
    charged_cost: f64,
    open_reservations: usize,
}

impl Account {
    /// How long a reply it can pay for after `input`; `None` if it has no limit.
    fn room(&self, input: &Usage, price: &Price) -> Option<u64> {
        let by_tokens =
            self.limits.max_tokens.map(|max| max.saturating_sub(self.charged_tokens).saturating_sub(input.total()));
        let by_cost = self.limits.max_cost.map(|max| match max - self.charged_cost - price.of(input) {
            left if left < 0.0 => 0,
            _ if price.output == 0.0 => u64::MAX,
            left => (left * 1e6 / price.output) as u64,
        });
        by_tokens.into_iter().chain(by_cost).min()
    }

    fn charge(&mut self, tokens: u64, dollars: f64) {
        self.charged_tokens = self.charged_tokens.saturating_add(tokens);
        self.charged_cost += dollars;
    }

    fn is_overdrawn(&self) -> bool {
        // Less than any token costs, and more than sums of prices are off by.
        const ROUNDING: f64 = 1e-10;
        self.limits.max_tokens.is_some_and(|max| self.charged_tokens > max)
            || self.limits.max_cost.is_some_and(|max| self.charged_cost > max + ROUNDING)
    }

    fn exhausted(&self) -> String {
        let cost = self.limits.max_cost.map(|max| format!("${max}"));
        let limits: Vec<_> =
            cost.into_iter().chain(self.limits.max_tokens.map(|max| format!("{max} tokens"))).collect();
        format!(
            "the budget of {} cannot pay for another request (spent: {}); raise it to go on",
            limits.join(" and "),
            self.spent
        )
    }
}

impl Budget {
    /// A new account below this one.
    pub(crate) fn within(&self, limits: Limits) -> Self {
        let mut budget = self.clone();
        budget.accounts.push(Arc::new(Mutex::new(Account { limits, ..Account::default() })));
        budget
    }

    /// What this account and those below it have spent.
    pub(crate) fn spent(&self) -> Spend {
        self.accounts.last().map(|account| account.lock().spent).unwrap_or_default()
    }

    /// Refuses a model that a cost limit could not bound.
    pub(crate) fn admit(&self, model: &ModelInfo) -> Result<(), String> {
        if model.price.is_none() && self.accounts.iter().any(|account| account.lock().limits.max_cost.is_some()) {
            let id = model.id();
            return Err(format!(
                "a cost limit needs the price of {id}, which is unknown; configure it or limit tokens instead"
            ));
        }
        Ok(())
    }

    /// Reserves a request of about `input_tokens`. While other requests hold what is left, waits for them to end.
    pub(crate) async fn reserve(&self, model: &ModelInfo, input_tokens: u64) -> Result<Reservation, String> {
        self.admit(model)?;
        loop {
            let released = self.tree.released.notified();
            match self.try_reserve(model, input_tokens)? {
                Some(reservation) => return Ok(reservation),
                None => released.await,
            }
        }
    }

    fn try_reserve(&self, model: &ModelInfo, input_tokens: u64) -> Result<Option<Reservation>, String> {
        let price = model.price_at(input_tokens).unwrap_or_default();
        let mut held = match price.cache_write > price.input {
            true => Usage { cache_write_tokens: input_tokens, ..Usage::default() },
            false => Usage { input_tokens, ..Usage::default() },
        };
        let _consistent = self.tree.consistent.lock();
        let rooms = self.accounts.iter().filter_map(|account| Some((account.lock().room(&held, &price)?, account)));
        let mut reply_limit = None;
        if let Some((room, tightest)) = rooms.min_by_key(|(room, _)| *room) {
            let tightest = tightest.lock();
            let longest = longest_reply(model, input_tokens);
            if room < ROOMY_REPLY_TOKENS.min(longest) && tightest.open_reservations > 0 {
                return Ok(None);
            }
            if room < SMALLEST_REPLY_TOKENS {
                return Err(tightest.exhausted());
            }
            // A share of the room, so that one request does not make the other lanes wait.
            held.output_tokens = (room / 4).max(ROOMY_REPLY_TOKENS).min(room).min(longest);
            let is_last = held.output_tokens == room;
            reply_limit = Some((held.output_tokens, is_last.then(|| tightest.exhausted())));
        }
        for account in &self.accounts {
            let mut account = account.lock();
            account.charge(held.total(), price.of(&held));
            account.open_reservations += 1;
        }
        let (max_output_tokens, if_cut_short) = reply_limit.unzip();
        Ok(Some(Reservation {
            budget: self.clone(),
            model: model.clone(),
            held,
            held_cost: price.of(&held),
            has_failed_at_a_cost: false,
            max_output_tokens,
            if_cut_short: if_cut_short.flatten(),
        }))
    }
}

/// Some providers refuse a cap that does not fit in the window beside the input. Half of what is left allows for an
/// estimate of the input that is too low.
fn longest_reply(model: &ModelInfo, input_tokens: u64) -> u64 {
    let left = model.context_window.map(|window| (window.saturating_sub(input_tokens) / 2).max(LEAST_LEFT_OF_WINDOW));
    model.max_output_tokens.unwrap_or(UNKNOWN_REPLY_LIMIT).min(left.unwrap_or(u64::MAX))
}

/// What is known of the cost of one attempt at a request.
pub(crate) struct Attempt {
    /// The provider's counts.
    pub(crate) reported: Option<Usage>,
    /// An estimate of the output that arrived.
    pub(crate) seen_tokens: u64,
    /// The provider's own figure, in dollars.
    pub(crate) billed: Option<f64>,
}

/// Money and tokens set aside for one request, until it is dropped.
pub(crate) struct Reservation {
    budget: Budget,
    model: ModelInfo,
    held: Usage,
    held_cost: f64,
    has_failed_at_a_cost: bool,
    /// The cap that keeps the reply inside the reservation.
    pub(crate) max_output_tokens: Option<u64>,
    /// Set when that cap is all that the budget has left: the error for a reply that reaches it.
    pub(crate) if_cut_short: Option<String>,
}

impl Reservation {
    /// Charges a whole reply. If it came with no counts, the limits are charged an estimate, and its cost is unknown.
    pub(crate) fn close(self, Attempt { reported, seen_tokens, billed }: Attempt) -> Spend {
        let charged = self.priced(reported.unwrap_or(self.estimate(seen_tokens)), billed);
        let unreported = Spend { tokens: Usage::default(), cost_usd: billed };
        self.charge(charged, if reported.is_some() { charged } else { unreported })
    }

    /// Charges an attempt that failed. The provider bills for what it had made, which its last counts may leave out.
    pub(crate) fn charge_failure(&mut self, Attempt { reported, seen_tokens, billed }: Attempt) -> Spend {
        let tokens = match reported {
            Some(reported) => Usage { output_tokens: reported.output_tokens.max(seen_tokens), ..reported },
            None if seen_tokens > 0 => self.estimate(seen_tokens),
            None => Usage::default(),
        };
        let spent = self.priced(tokens, billed);
        self.has_failed_at_a_cost |= spent != Spend::default();
        self.charge(spent, spent)
    }

    /// Charges an attempt that the host gave up on. If the reply had not begun, the provider may never have seen the
    /// request, so the estimate counts only against the limits.
    pub(crate) fn charge_abandoned(&mut self, attempt: Attempt) -> Spend {
        match attempt.seen_tokens {
            0 => self.charge(self.priced(self.estimate(0), None), Spend::default()),
            _ => self.charge_failure(attempt),
        }
    }

    /// The error to stop with, if failed attempts have used up what another would need.
    pub(crate) fn overdrawn(&self) -> Option<String> {
        let accounts = self.budget.accounts.iter().filter(|_| self.has_failed_at_a_cost);
        accounts.map(|account| account.lock()).find(|account| account.is_overdrawn()).map(|account| account.exhausted())
    }

    fn estimate(&self, output_tokens: u64) -> Usage {
        Usage { output_tokens, ..self.held }
    }

    fn priced(&self, tokens: Usage, billed: Option<f64>) -> Spend {
        match billed {
            Some(dollars) => Spend { tokens, cost_usd: Some(dollars) },
            None if tokens.total() == 0 => Spend::default(),
            None => Spend::new(tokens, self.model.price_at(tokens.input()).as_ref()),
        }
    }

    /// Counts `charged` against the limits, and reports `spent`.
    fn charge(&self, charged: Spend, spent: Spend) -> Spend {
        let _consistent = self.budget.tree.consistent.lock();
        for account in &self.budget.accounts {
            let mut account = account.lock();
            account.charge(charged.tokens.total(), charged.cost_usd.unwrap_or_default());
            account.spent += spent;
        }
        spent
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let _consistent = self.budget.tree.consistent.lock();
        for account in &self.budget.accounts {
            let mut account = account.lock();
            account.charged_tokens = account.charged_tokens.saturating_sub(self.held.total());
            account.charged_cost -= self.held_cost;
            account.open_reservations -= 1;
        }
        self.budget.tree.released.notify_waiters();
    }
}

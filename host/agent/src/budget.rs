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
    settled: Notify,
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

    /// Reserves a request of about `input_tokens`. While other requests hold what is left, waits for them to settle.
    pub(crate) async fn reserve(&self, model: &ModelInfo, input_tokens: u64) -> Result<Reservation, String> {
        self.admit(model)?;
        loop {
            let settled = self.tree.settled.notified();
            match self.try_reserve(model, input_tokens)? {
                Some(reservation) => return Ok(reservation),
                None => settled.await,
            }
        }
    }

    fn try_reserve(&self, model: &ModelInfo, input_tokens: u64) -> Result<Option<Reservation>, String> {
        let price = model.price.unwrap_or_default();
        let mut held = match price.cache_write > price.input {
            true => Usage { cache_write_tokens: input_tokens, ..Usage::default() },
            false => Usage { input_tokens, ..Usage::default() },
        };
        let _consistent = self.tree.consistent.lock();
        let rooms = self.accounts.iter().filter_map(|account| Some((account.lock().room(&held, &price)?, account)));
        let mut reply_limit = None;
        if let Some((room, tightest)) = rooms.min_by_key(|(room, _)| *room) {
            let tightest = tightest.lock();
            let longest = model.max_output_tokens.unwrap_or(UNKNOWN_REPLY_LIMIT);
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
            account.charged_tokens = account.charged_tokens.saturating_add(held.total());
            account.charged_cost += price.of(&held);
            account.open_reservations += 1;
        }
        let (max_output_tokens, if_cut_short) = reply_limit.unzip();
        let charge = Usage { output_tokens: 0, ..held };
        let if_cut_short = if_cut_short.flatten();
        Ok(Some(Reservation {
            budget: self.clone(),
            price: model.price,
            held,
            charge,
            spent: None,
            max_output_tokens,
            if_cut_short,
        }))
    }
}

/// Money and tokens set aside for one request. If it is dropped unsettled, the input is charged as estimated.
pub(crate) struct Reservation {
    budget: Budget,
    price: Option<Price>,
    held: Usage,
    charge: Usage,
    spent: Option<Spend>,
    /// The cap that keeps the reply inside the reservation.
    pub(crate) max_output_tokens: Option<u64>,
    /// Set when that cap is all that the budget has left: the error for a reply that reaches it.
    pub(crate) if_cut_short: Option<String>,
}

impl Reservation {
    /// Charges what the provider reported.
    pub(crate) fn settle(mut self, reported: Usage) -> Spend {
        self.charge = reported;
        let spent = if reported.total() == 0 { Spend::default() } else { Spend::new(reported, self.price.as_ref()) };
        *self.spent.insert(spent)
    }

    /// Charges an estimate for a reply that was cut off. The provider bills for it, but has reported nothing. If
    /// the reply had not begun, it may never have seen the request, so the estimate counts only against limits.
    pub(crate) fn abandon(mut self, output_tokens: u64) -> Spend {
        self.charge.output_tokens = output_tokens;
        *self.spent.insert(if output_tokens == 0 {
            Spend::default()
        } else {
            Spend::new(self.charge, self.price.as_ref())
        })
    }

    /// Charges an estimate for a reply that came with no counts. The reported cost becomes unknown.
    pub(crate) fn settle_unreported(mut self, output_tokens: u64) -> Spend {
        self.charge.output_tokens = output_tokens;
        *self.spent.insert(Spend::new(Usage::default(), None))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let price = self.price.unwrap_or_default();
        let _consistent = self.budget.tree.consistent.lock();
        for account in &self.budget.accounts {
            let mut account = account.lock();
            account.charged_tokens =
                account.charged_tokens.saturating_sub(self.held.total()).saturating_add(self.charge.total());
            account.charged_cost += price.of(&self.charge) - price.of(&self.held);
            account.spent += self.spent.unwrap_or_default();
            account.open_reservations -= 1;
        }
        self.budget.tree.settled.notify_waiters();
    }
}

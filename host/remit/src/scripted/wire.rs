//! A reply as JSON, which is how the SDKs write one.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::Reply;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Written {
    text: String,
    calls: Vec<(String, Value)>,
    /// In seconds.
    delay: f64,
    /// An HTTP error's status, whose message is `text`.
    status: Option<u16>,
}

impl TryFrom<Written> for Reply {
    type Error = &'static str;

    fn try_from(Written { text, calls, delay, status }: Written) -> Result<Self, Self::Error> {
        let delay = Duration::try_from_secs_f64(delay).map_err(|_| "a reply's delay must be a number of seconds")?;
        let reply = Self { text, delay, error_status: status, ..Self::default() };
        Ok(calls.into_iter().fold(reply, |reply, (tool, arguments)| reply.and_call(&tool, arguments)))
    }
}

//! What the host does for a running tool. Each request is a call through `tools.execute`, so it is checked, asked
//! about, logged and journalled like a model's.

use remit_protocol::text::head_and_tail;
use remit_protocol::{Code, ToolCall, ToolError, ToolOutcome};
use remit_sandbox::Limit;
use remit_tools::{Call, Caller, execute_with, files};
use serde_json::{Value, json};

use super::abi::{Errand, Failure, HttpRequest, HttpResponse, Reply};
use super::fetch;
use crate::http::Proxies;

const MAX_OUTPUT_CHARACTERS: usize = 50_000;
const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_REQUESTS: usize = 2000;
const MAX_FETCHES: usize = 100;
/// What it writes is also logged, so this bounds the log's growth too.
const MAX_SENT_BYTES: usize = 64 << 20;

pub struct Bridge<'a> {
    proxies: &'a Proxies,
    call: &'a Call,
    /// The calling agent, narrowed to the plugin's grant.
    caller: Caller,
    requests: usize,
    fetches: usize,
    sent_bytes: usize,
    last_error: Option<ToolError>,
}

impl<'a> Bridge<'a> {
    pub fn new(call: &'a Call, limit: Limit, proxies: &'a Proxies) -> Self {
        Self { proxies, call, caller: call.nested(limit), requests: 0, fetches: 0, sent_bytes: 0, last_error: None }
    }

    /// Fails with the limit that the tool has passed.
    pub async fn serve(&mut self, errand: Errand) -> Result<(), String> {
        self.count(&errand)?;
        match errand {
            Errand::ReadFile(path, reply) => self.answer(self.read(path).await, reply),
            Errand::WriteFile(path, content, reply) => {
                let written = self.execute("Write", json!({"path": path, "content": content})).await;
                self.answer(written.map(drop), reply);
            }
            Errand::Glob(pattern, reply) => self.answer(self.glob(pattern).await, reply),
            Errand::Fetch(request, reply) => self.answer(self.fetch(request).await, reply),
        }
        Ok(())
    }

    /// The error that the tool ended with. Only the host's own words can claim that something was denied.
    pub fn explain(&mut self, Failure { code, message }: Failure) -> ToolError {
        use Code::{Ambiguous, Conflict, Failed, InvalidArguments, NoMatch, NotFound, TimedOut, TooLarge};
        let own = || match serde_json::from_value(code.into()) {
            Ok(code @ (InvalidArguments | NotFound | NoMatch | Ambiguous | Conflict | TooLarge | TimedOut)) => code,
            _ => Failed,
        };
        let passed_on = self.last_error.take().filter(|error| error.message == message);
        let error = passed_on.unwrap_or_else(|| ToolError::new(own(), message));
        ToolError { message: bounded(&error.message), ..error }
    }

    fn count(&mut self, errand: &Errand) -> Result<(), String> {
        self.requests += 1;
        self.fetches += usize::from(matches!(errand, Errand::Fetch(..)));
        self.sent_bytes += match errand {
            Errand::ReadFile(text, _) | Errand::Glob(text, _) => text.len(),
            Errand::WriteFile(path, content, _) => path.len() + content.len(),
            Errand::Fetch(request, _) => request.url.len() + request.body.len(),
        };
        if self.last_error.as_ref().is_some_and(|error| error.code == Code::Rejected) {
            return Err("it went on asking after the user had refused".into());
        }
        if self.requests > MAX_REQUESTS || self.fetches > MAX_FETCHES || self.sent_bytes > MAX_SENT_BYTES {
            let mebibytes = MAX_SENT_BYTES >> 20;
            return Err(format!(
                "it passed {MAX_REQUESTS} requests, {MAX_FETCHES} fetches or {mebibytes} MiB in one call"
            ));
        }
        Ok(())
    }

    fn answer<T>(&mut self, result: Result<T, ToolError>, reply: Reply<T>) {
        let _ = reply.send(result.map_err(|error| {
            let error = self.last_error.insert(error);
            Failure { code: json!(error.code).as_str().unwrap_or_default().into(), message: error.message.clone() }
        }));
    }

    async fn read(&self, path: String) -> Result<Vec<u8>, ToolError> {
        self.obtain("Read", json!({"path": path}), |call| async move {
            let bytes = files::read_bytes(&call, path, MAX_FILE_BYTES).await?;
            Ok((format!("{} bytes", bytes.len()), bytes))
        })
        .await
    }

    async fn glob(&self, pattern: String) -> Result<Vec<String>, ToolError> {
        self.obtain("Glob", json!({"pattern": pattern}), |call| async move {
            let matches = files::glob(&call, &pattern, "").await?;
            match matches.cut_note() {
                Some(note) => Err(ToolError::new(Code::TooLarge, note)),
                None => Ok((matches.to_string(), matches.paths)),
            }
        })
        .await
    }

    async fn fetch(&self, request: HttpRequest) -> Result<HttpResponse, ToolError> {
        let arguments = json!({"method": request.method, "url": request.url});
        self.obtain(self.call.tool_name(), arguments, |call| async move {
            let sent =
                call.caller().cancellation().run_until_cancelled(fetch::send(&call, self.proxies, request)).await;
            let response = sent.unwrap_or_else(|| Err(interrupted()))?;
            Ok((format!("HTTP {}, {} bytes", response.status, response.body.len()), response))
        })
        .await
    }

    async fn execute(&self, tool: &str, arguments: Value) -> Result<String, ToolError> {
        into_result(self.call.tools().execute(&self.caller, &self.request(tool, arguments)).await)
    }

    /// Passes the door as `tool`, and there does `work`, which gives a line for the log and a value for the guest.
    async fn obtain<T, F>(&self, tool: &str, arguments: Value, work: impl FnOnce(Call) -> F) -> Result<T, ToolError>
    where
        F: Future<Output = Result<(String, T), ToolError>>,
    {
        let (request, mut obtained) = (self.request(tool, arguments), None);
        let slot = &mut obtained;
        let outcome = execute_with(self.call.tools(), &self.caller, &request, |call| async move {
            let (summary, value) = work(call).await?;
            *slot = Some(value);
            Ok(ToolOutcome::ok(summary))
        });
        let summary = into_result(outcome.await)?;
        obtained.ok_or_else(|| ToolError::new(Code::Failed, summary))
    }

    fn request(&self, tool: &str, arguments: Value) -> ToolCall {
        ToolCall::new(format!("{}.{}", self.call.id(), self.requests), tool, arguments)
    }
}

fn into_result(outcome: ToolOutcome) -> Result<String, ToolError> {
    let message = outcome.text();
    if outcome.is_ok() {
        return Ok(message);
    }
    let rule = (!outcome.decision.allowed).then_some(outcome.decision.rule);
    Err(ToolError { code: outcome.code, message, rule })
}

pub fn bounded(text: &str) -> String {
    head_and_tail(text, MAX_OUTPUT_CHARACTERS, |count| format!("\n[{count} characters are left out.]\n")).into()
}

pub fn interrupted() -> ToolError {
    ToolError::new(Code::Aborted, "Interrupted while it ran.")
}

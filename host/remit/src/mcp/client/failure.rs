//! What a failure in rmcp means, and how it is put to the user.

use std::error::Error;
use std::path::Path;

use remit_protocol::Permission;
use remit_protocol::text::{head_and_tail, visible};
use remit_sandbox::Workspace;
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::config::{Address, Server, downloader};

type HttpError = StreamableHttpError<reqwest::Error>;

const MAX_CAUSE_CHARS: usize = 1_000;

/// Whether the server is there, and would not have this request.
pub(super) fn is_refusal(error: &ClientInitializeError) -> bool {
    use ClientInitializeError::{JsonRpcError, UncorrelatedErrorResponse};
    matches!(error, JsonRpcError(_) | UncorrelatedErrorResponse { .. }) || has_status(error, &[400, 404, 405])
}

/// rmcp reports these statuses only in words.
fn has_status(error: &(dyn Error + 'static), statuses: &[u16]) -> bool {
    causes(error).any(|cause| match cause.downcast_ref() {
        Some(HttpError::UnexpectedServerResponse(words)) => {
            statuses.iter().any(|status| words.starts_with(&format!("HTTP {status}")))
        }
        _ => false,
    })
}

pub(super) fn brief(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    visible(&head_and_tail(&words, MAX_CAUSE_CHARS, |_| " … ".into())).into()
}

impl Server {
    pub(super) fn has_own_token(&self) -> bool {
        self.config.api_key_env.is_some()
            || self.config.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// Whether `error` is one that signing in, or doing so again, could mend.
    pub(super) fn wants_login(&self, error: &(dyn Error + 'static)) -> bool {
        let is_challenge = |cause: &(dyn Error + 'static)| {
            matches!(cause.downcast_ref(), Some(HttpError::AuthRequired(_) | HttpError::InsufficientScope(_)))
        };
        !self.has_own_token() && (causes(error).any(is_challenge) || has_status(error, &[401]))
    }

    pub(super) fn login_advice(&self) -> String {
        format!("wants the user to sign in, with `remit mcp login {}`", self.name)
    }

    /// What a program that did not start most likely lacks.
    pub(super) fn remedy(&self, workspace: &Workspace, held: &[Permission]) -> String {
        let Address::Program(program) = &self.address else { return String::new() };
        let paths = self.config.args.iter().map(Path::new).filter(|path| path.is_absolute());
        let unreadable = paths.filter_map(|path| {
            let target = workspace.locate(path).ok()?;
            let need = workspace.to_read(&target).ok()?.filter(|need| !held.iter().any(|held| held.covers(need)))?;
            let folder = target.absolute().parent().filter(|_| target.metadata().is_ok_and(|found| found.is_file()));
            target.metadata().is_ok().then(|| folder.map_or(need, |folder| Permission::Read(folder.into())))
        });
        let is_offline = !held.iter().any(|held| matches!(held, Permission::Net(_)));
        let download = (is_offline && downloader(program).is_some()).then_some(Permission::Net(None));
        match Vec::from_iter(download.into_iter().chain(unreadable).map(|need| need.to_string())).join(", ") {
            needs if needs.is_empty() => "; its `allow` says what it can reach".into(),
            needs => {
                format!("; add `{needs}` to its `allow`, or for a repository's server grant that with `remit trust`")
            }
        }
    }

    /// The root of `error`, without the path and query of the address, which may hold a key.
    pub(super) fn cause(&self, error: &(dyn Error + 'static)) -> String {
        let root = causes(error).last().unwrap_or(error).to_string();
        brief(&match &self.address {
            Address::Web { url, .. } => root.replace(url.as_str(), &url.origin().ascii_serialization()),
            Address::Program(_) => root,
        })
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| beneath(*error))
}

/// rmcp keeps some causes in fields that `source` does not lead to.
fn beneath<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    if let Some(ClientInitializeError::TransportError { error, .. }) = error.downcast_ref() {
        Some(&*error.error)
    } else if let Some(ServiceError::TransportSend(error)) = error.downcast_ref() {
        Some(&*error.error)
    } else if let Some(HttpError::Client(error)) = error.downcast_ref() {
        Some(error)
    } else {
        error.source()
    }
}

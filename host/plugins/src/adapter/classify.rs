//! The kind of a failure, where an adapter gave none or the usual reading of it would do harm.

use remit_protocol::{ErrorKind, ProviderError};

/// In errors that forbid a request for its content. Sending it again is against the vendors' rules.
const POLICY_WORDINGS: [&str; 6] =
    ["_policy", "usage policy", "content management policy", "content_filter", "policy_violation", "invalid_prompt"];
/// In errors that local servers answer with HTTP 500, although the request is at fault and waiting cannot help.
const REQUEST_WORDINGS: [&str; 6] = ["jinja", "must alternate", "image input", "multimodal", "mmproj", "json schema"];

/// For adapters that leave error responses to the host.
pub fn by_status(status: u16) -> ErrorKind {
    match status {
        401 | 403 => ErrorKind::Auth,
        402 => ErrorKind::Quota,
        413 => ErrorKind::ContextOverflow,
        429 => ErrorKind::RateLimit,
        503 | 529 => ErrorKind::Overloaded,
        408 | 409 | 500.. => ErrorKind::Server,
        _ => ErrorKind::InvalidRequest,
    }
}

pub fn corrected(error: ProviderError) -> ProviderError {
    let said = error.message.to_lowercase();
    let says = |wordings: &[&str]| wordings.iter().any(|wording| said.contains(wording));
    let kind = match error.kind {
        ErrorKind::Auth | ErrorKind::InvalidRequest | ErrorKind::Server if says(&POLICY_WORDINGS) => ErrorKind::Refused,
        ErrorKind::Server if says(&REQUEST_WORDINGS) => ErrorKind::InvalidRequest,
        kind => kind,
    };
    ProviderError { kind, ..error }
}

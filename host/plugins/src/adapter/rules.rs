//! What an adapter may ask for. Each check returns the rule that was broken.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::abi::{self, Description};

const MAX_PATHS: usize = 16;
const MAX_HEADERS: usize = 16;
const MAX_FIELD_BYTES: usize = 1024;

/// A request that an adapter made and the host has cleared. It holds no key yet.
#[derive(Clone, Debug, PartialEq)]
pub struct HttpRequest {
    /// One of the declared paths, with `{model}` filled in.
    pub path: String,
    /// The adapter's headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: bytes::Bytes,
}

pub fn check_description(description: &Description) -> Result<(), String> {
    let Description { name, summary, paths, .. } = description;
    if !is_adapter_name(name) {
        return Err(format!("its name `{name}` is not 1 to 64 lower-case letters, digits and hyphens"));
    }
    if summary.len() > MAX_FIELD_BYTES || !(1..=MAX_PATHS).contains(&paths.len()) {
        return Err(format!("it must have a summary of one line and declare 1 to {MAX_PATHS} paths"));
    }
    match paths.iter().find(|path| !is_plain_path(&path.replace("{model}", "m"))) {
        Some(path) => Err(format!("it declares `{path}`, which is not a plain path below the base URL")),
        None => Ok(()),
    }
}

pub fn is_adapter_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=64).contains(&name.len()) && !name.starts_with('-') && name.bytes().all(is_allowed)
}

/// No escapes and no dot segments, so every server reads it as the user did when it was shown.
fn is_plain_path(target: &str) -> bool {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let holds_only = |text: &str, marks: &[u8]| text.bytes().all(|b| b.is_ascii_alphanumeric() || marks.contains(&b));
    let is_segment = |segment: &str| !matches!(segment, "" | "." | "..") && holds_only(segment, b"-._~:");
    target.len() <= MAX_FIELD_BYTES
        && path.strip_prefix('/').is_some_and(|path| path.split('/').all(is_segment))
        && holds_only(query, b"-._~=&")
}

pub fn clear(request: abi::HttpRequest, description: &Description, model: &str) -> Result<HttpRequest, String> {
    if !description.paths.contains(&request.path) {
        let declared = description.paths.join(", ");
        return Err(format!("it asked for the path `{}`, but declared only {declared}", request.path));
    }
    if request.headers.len() > MAX_HEADERS {
        return Err(format!("it set more than {MAX_HEADERS} headers"));
    }
    let mut headers = HeaderMap::new();
    for abi::Header { name, value } in request.headers {
        let cleared = HeaderName::try_from(&name).ok().filter(is_harmless).filter(|_| name.len() <= MAX_FIELD_BYTES);
        let cleared = cleared.ok_or_else(|| {
            format!("it set the header `{name}`; adapters may set only accept, content-type, *-version and *-beta")
        })?;
        let value = HeaderValue::try_from(value).ok().filter(|value| value.len() <= MAX_FIELD_BYTES);
        headers.append(cleared, value.ok_or_else(|| format!("its value for the header `{name}` is not valid"))?);
    }
    headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    Ok(HttpRequest { path: request.path.replace("{model}", &segment(model)), headers, body: request.body.into() })
}

/// A list of what is allowed, because gateways keep inventing headers that choose an account or an upstream.
fn is_harmless(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(name, "accept" | "content-type") || name.ends_with("-version") || name.ends_with("-beta")
}

/// `text` as one segment of a path.
fn segment(text: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

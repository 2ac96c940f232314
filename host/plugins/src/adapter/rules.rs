//! What an adapter may ask for. Each check returns the rule that was broken.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::abi::{self, Gateway, KeyHeader, Suggestion};
use super::description::Description;
use crate::wit::Header;

const MAX_PATHS: usize = 16;
const MAX_HEADERS: usize = 16;
const MAX_FIELD_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 64;

/// Parts of the names of headers that carry a credential.
pub const CREDENTIAL_WORDS: [&str; 5] = ["auth", "key", "token", "secret", "credential"];
/// Parts of the names of headers that frame the connection, or choose a host, a route or an account.
const RESERVED_WORDS: &str = "account amz backend base cluster config connection content cookie destination encoding \
    endpoint envoy expect forward host keep-alive location method organization origin overrid passw project provider \
    proxy redirect region rewrite route routing server signature target trailer upgrade upstream uri url";
/// The same, for words so short that they count only when they stand alone between hyphens.
const RESERVED_SHORT_WORDS: [&str; 6] = ["ip", "org", "path", "port", "te", "via"];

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
    if !is_hyphenated_name(name) {
        return Err(format!("its name `{name}` is not 1 to 64 lower-case letters, digits and hyphens"));
    }
    if summary.len() > MAX_FIELD_BYTES || !(1..=MAX_PATHS).contains(&paths.len()) {
        return Err(format!("it must have a summary of one line and declare 1 to {MAX_PATHS} paths"));
    }
    match paths.iter().find(|path| !is_plain_path(&path.replace("{model}", "m"))) {
        Some(path) => Err(format!("it declares `{path}`, which is not a plain path below the base URL")),
        None => check_gateway(&description.gateway),
    }
}

fn check_gateway(Gateway { headers, key_header, suggestion }: &Gateway) -> Result<(), String> {
    if headers.len() > MAX_HEADERS {
        return Err(format!("it declares more than {MAX_HEADERS} headers"));
    }
    if let Some(name) = headers.iter().find(|name| !is_free(name) || names_a_credential(name)) {
        return Err(format!("it declares the header `{name}`, which is named like a credential, a host or a route"));
    }
    if let Some(KeyHeader { name, prefix }) = key_header {
        // A server may echo or act on a header that it does not know for a secret.
        if !is_free(name) || !names_a_credential(name) {
            return Err(format!("it wants the key in the header `{name}`, which is not named like a key's"));
        }
        if prefix.len() > MAX_NAME_BYTES || !is_one_line(prefix) {
            return Err(format!("the prefix of its key is not up to {MAX_NAME_BYTES} characters of plain ASCII"));
        }
    }
    let Suggestion { base_url, api_key_env, api_key_command, model } = suggestion;
    let mut settings = [base_url, api_key_env, api_key_command, model].into_iter().flatten();
    match settings.all(|setting| setting.len() <= MAX_FIELD_BYTES && is_one_line(setting)) {
        true => Ok(()),
        false => Err("a setting that it suggests is not one line of plain ASCII".into()),
    }
}

fn is_one_line(text: &str) -> bool {
    text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
}

fn names_a_credential(header: &str) -> bool {
    CREDENTIAL_WORDS.iter().any(|word| header.contains(word))
}

/// Whether `header` is a valid name that is not the host's or the user's to set. An underscore is not valid, because
/// some servers read it as a hyphen.
fn is_free(header: &str) -> bool {
    is_hyphenated_name(header)
        && !RESERVED_WORDS.split(' ').any(|word| header.contains(word))
        && !header.split('-').any(|word| RESERVED_SHORT_WORDS.contains(&word))
}

fn is_hyphenated_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('-') && name.bytes().all(is_allowed)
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
    for Header { name, value } in request.headers {
        let cleared = HeaderName::try_from(&name).ok().filter(|_| name.len() <= MAX_FIELD_BYTES);
        let cleared = cleared
            .filter(|name| is_harmless(name) || description.gateway.headers.iter().any(|own| name == own.as_str()));
        let cleared = cleared.ok_or_else(|| {
            format!("it set the header `{name}`; adapters may set only accept, content-type, *-version, *-beta and those that they declare")
        })?;
        let value = HeaderValue::try_from(value).ok().filter(|value| value.len() <= MAX_FIELD_BYTES);
        headers.append(cleared, value.ok_or_else(|| format!("its value for the header `{name}` is not valid"))?);
    }
    headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    Ok(HttpRequest { path: request.path.replace("{model}", &segment(model)), headers, body: request.body.into() })
}

/// What needs no declaring. It is a list of what is allowed, because gateways keep inventing headers that choose an account or an upstream.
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

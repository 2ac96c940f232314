//! What the preview server answers.
//!
//! A content security policy stops a page from loading anything from elsewhere, but not from navigating there. So a
//! browser's tab gets only a frame, from an outer port, and the page inside it comes from an inner one. The frame's
//! policy decides where the page may go, and being of another origin, the page cannot reach it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use remit_protocol::{Rule, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::{Target, Zone};

const MAX_ASSET_BYTES: u64 = 64 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const SANDBOX: &str = "allow-scripts allow-same-origin allow-forms allow-modals allow-pointer-lock";

type Response = hyper::Response<Full<Bytes>>;

pub(super) struct Site {
    workspace: Arc<Workspace>,
    outer: SocketAddr,
    inner: SocketAddr,
    /// For each token, the folder of the pages that it was made for.
    tokens: Mutex<HashMap<String, PathBuf>>,
}

/// The file that `path` names, or a folder's `index.html`, if it may be served.
pub(super) fn servable(workspace: &Workspace, path: &Path) -> Result<Target, ToolError> {
    let mut target = workspace.locate(path)?;
    if target.metadata().is_ok_and(|found| found.is_dir()) {
        target = workspace.locate(target.absolute().join("index.html"))?;
    }
    workspace.to_read(&target)?;
    if target.zone() != Zone::Workspace || target.relative().iter().any(|name| name.eq_ignore_ascii_case(".git")) {
        return Err(ToolError::denied(
            Rule::Preview,
            format!("{target} is not a file of the workspace. Copy it there."),
        ));
    }
    Ok(target)
}

impl Site {
    pub(super) fn new(workspace: Arc<Workspace>, outer: SocketAddr, inner: SocketAddr) -> Self {
        Self { workspace, outer, inner, tokens: Mutex::default() }
    }

    /// The URL of `page`.
    pub(super) fn publish(&self, page: &Target) -> io::Result<String> {
        let folder = page.relative().parent().unwrap_or(Path::new(""));
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let mut tokens = self.tokens.lock();
        let known = tokens.iter().find(|(_, known)| *known == folder).map(|(token, _)| token.clone());
        let token = known.unwrap_or_else(|| format!("{:032x}", u128::from_le_bytes(random)));
        tokens.insert(token.clone(), folder.into());
        Ok(format!("http://{}{}", self.outer, url_path(&token, page.relative())))
    }

    pub(super) fn answer(&self, request: &Parts, is_inner: bool) -> Response {
        let mut response = self.route(request, is_inner).unwrap_or_else(|| plain(StatusCode::NOT_FOUND));
        let policy = format!(
            "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; base-uri 'self'; \
             frame-ancestors 'self' http://{}; sandbox {SANDBOX}",
            self.outer
        );
        let defaults = [
            ("content-security-policy", &*policy),
            // This covers what that policy does not, such as WebRTC. Our own redirects stay on our ports.
            ("connection-allowlist", "(response-origin);redirects=allow"),
            ("referrer-policy", "same-origin"),
            ("x-content-type-options", "nosniff"),
            ("x-dns-prefetch-control", "off"),
            ("cache-control", "no-store"),
        ];
        for (name, value) in defaults {
            if !response.headers().contains_key(name) {
                response = with(response, name, value);
            }
        }
        response
    }

    fn route(&self, request: &Parts, is_inner: bool) -> Option<Response> {
        let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return Some(plain(StatusCode::METHOD_NOT_ALLOWED));
        }
        let Some((token, _, path)) = self.parse(request.uri.path()) else {
            // A page that asks for `/style.css` means the one beside it, and proves itself by its own address.
            let referrer = header("referer")?.strip_prefix(&format!("http://{}", self.inner))?;
            let (token, folder, _) = self.parse(referrer).filter(|_| is_inner)?;
            let location = url_path(token, &folder).trim_end_matches('/').to_owned() + request.uri.path();
            return Some(redirect(&location));
        };
        let file = servable(&self.workspace, &path).ok()?;
        let address = url_path(token, file.relative());
        match header("sec-fetch-dest") {
            Some("document") if is_inner => Some(redirect(&format!("http://{}{address}", self.outer))),
            Some("document") => Some(self.frame(&address)),
            // A service worker would answer for the inner port, without its policy.
            Some("serviceworker") => None,
            // Relative links work only from an address that ends in the page's name or a slash.
            _ if self.workspace.locate(&path).ok()?.open_dir().is_ok() => Some(redirect(&address)),
            _ => asset(&file),
        }
    }

    /// The token that `path` begins with, that token's folder, and the rest of the path.
    fn parse<'a>(&self, path: &'a str) -> Option<(&'a str, PathBuf, PathBuf)> {
        let (token, rest) = path.strip_prefix('/')?.split_once('/')?;
        let folder = self.tokens.lock().get(token)?.clone();
        Some((token, folder, OsStr::from_bytes(&percent_decode_str(rest).collect::<Vec<u8>>()).into()))
    }

    /// `address` is percent-encoded, so it is safe in an attribute.
    fn frame(&self, address: &str) -> Response {
        let inner = self.inner;
        let page = format!(
            "<!doctype html><title>Preview</title><meta name=viewport content=\"width=device-width\">\
             <iframe title=Preview src=\"http://{inner}{address}\" sandbox=\"{SANDBOX}\" \
             style=\"position:fixed;inset:0;width:100%;height:100%;border:0\"></iframe>"
        );
        let policy = format!("default-src 'none'; style-src 'unsafe-inline'; frame-src http://{inner}");
        let response = with(Response::new(page.into()), "content-security-policy", &policy);
        let response = with(response, "connection-allowlist", &format!("(\"http://{inner}/*\")"));
        with(response, "content-type", "text/html; charset=utf-8")
    }
}

fn url_path(token: &str, path: &Path) -> String {
    format!("/{token}/{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED))
}

fn asset(file: &Target) -> Option<Response> {
    let bytes = file.read(MAX_ASSET_BYTES).ok()?;
    let kind = mime_guess::from_path(file.relative()).first_or_octet_stream();
    // Other text is left to declare its own encoding.
    let is_utf8 = kind.type_() == mime_guess::mime::TEXT && str::from_utf8(&bytes).is_ok();
    let kind = format!("{kind}{}", if is_utf8 { "; charset=utf-8" } else { "" });
    Some(with(Response::new(bytes.into()), "content-type", &kind))
}

fn redirect(location: &str) -> Response {
    with(plain(StatusCode::TEMPORARY_REDIRECT), "location", location)
}

fn plain(status: StatusCode) -> Response {
    let mut response = Response::new(status.to_string().into());
    *response.status_mut() = status;
    with(response, "content-type", "text/plain")
}

fn with(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().extend(HeaderValue::from_str(value).map(|value| (HeaderName::from_static(name), value)));
    response
}

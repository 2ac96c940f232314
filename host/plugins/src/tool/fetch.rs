//! A tool's HTTP request. The name is authorised before it is resolved, and only checked addresses are dialled.

use std::net::SocketAddr;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use remit_protocol::text::head_and_tail;
use remit_protocol::{Code, Permission, ToolError};
use remit_sandbox::net::Destination;
use remit_tools::{Ask, Call};
use reqwest::Url;

use super::abi::{HttpRequest, HttpResponse};
use crate::blocking::blocking;
use crate::error::quoted;
use crate::http::{Proxies, describe};
use crate::wit::Header;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 10 << 20;
const MAX_HEADERS: usize = 64;
/// With these a request could reach another site than the one that was authorised.
const RESERVED_HEADERS: [&str; 8] =
    ["connection", "content-length", "expect", "host", "te", "trailer", "transfer-encoding", "upgrade"];

pub async fn send(call: &Call, proxies: &Proxies, request: HttpRequest) -> Result<HttpResponse, ToolError> {
    let (request, destination) = parse(request).map_err(|why| ToolError::new(Code::InvalidArguments, quoted(&why)))?;
    let held = authorize(call, &request, &destination).await?;
    let late = |_| ToolError::new(Code::TimedOut, format!("{destination} did not answer in {TIME_LIMIT:?}."));
    tokio::time::timeout(TIME_LIMIT, exchange(request, &destination, &held, proxies)).await.map_err(late)?
}

fn parse(HttpRequest { method, url, headers, body }: HttpRequest) -> Result<(reqwest::Request, Destination), String> {
    let destination = |url: &Url| {
        let is_plain =
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
        Destination::new(url.host_str().filter(|_| is_plain)?, url.port_or_known_default()?)
    };
    let parsed = Url::parse(&url).ok().and_then(|url| destination(&url).map(|destination| (url, destination)));
    let (url, destination) = parsed.ok_or(format!("{url} is not an http or https URL without a user or password."))?;
    let parsed = method.parse().ok().filter(|method| method != Method::CONNECT);
    let mut request =
        reqwest::Request::new(parsed.ok_or(format!("`{method}` is not a method that can be sent."))?, url);
    if headers.len() > MAX_HEADERS {
        return Err(format!("A request can have at most {MAX_HEADERS} headers."));
    }
    let header = |Header { name, value }| {
        let is_free =
            |name: &HeaderName| !RESERVED_HEADERS.contains(&name.as_str()) && !name.as_str().starts_with("proxy-");
        let parsed = HeaderName::try_from(&name).ok().filter(is_free).zip(HeaderValue::try_from(value).ok());
        parsed.ok_or(format!("The header `{name}` is not valid, or is not a plugin's to set."))
    };
    *request.headers_mut() = headers.into_iter().map(header).collect::<Result<HeaderMap, _>>()?;
    *request.body_mut() = (!body.is_empty()).then(|| body.into());
    Ok((request, destination))
}

/// Returns the permissions by which its addresses are judged.
async fn authorize(call: &Call, request: &reqwest::Request, to: &Destination) -> Result<Vec<Permission>, ToolError> {
    call.workspace().denies().check_host(to)?;
    let grant = call.caller().grant();
    // Leave for the host, or for this port alone: whichever needs no asking, or else can be asked for.
    let needs = [to.need(), Permission::Net(Some(to.to_string()))];
    let allowed = needs.iter().find(|need| call.is_allowed(need));
    let need = allowed.or_else(|| needs.iter().find(|need| grant.permits(need))).unwrap_or(&needs[0]).clone();

    let mut held = grant.clamp(&call.tools().consent().allowed(call.caller().name()));
    held.extend((!call.is_allowed(&need)).then(|| need.clone()));
    let body = String::from_utf8_lossy(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
    let body = head_and_tail(&body, 2000, |count| format!(" [{count} more characters] "));
    call.authorize(Ask::one(need, format!("{} {}\n{body}", request.method(), request.url()).trim_end())).await?;
    Ok(held)
}

#[expect(clippy::disallowed_methods, reason = "this is where an authorised name is resolved")]
async fn exchange(
    request: reqwest::Request,
    to: &Destination,
    held: &[Permission],
    proxies: &Proxies,
) -> Result<HttpResponse, ToolError> {
    let failed = |cause: String| ToolError::new(Code::Failed, format!("Cannot reach {to}: {cause}."));
    let route = proxies.route(request.url());
    let addresses: Vec<SocketAddr> = match tokio::net::lookup_host((to.host(), to.port())).await {
        Ok(addresses) => addresses.collect(),
        // Behind a proxy, outside names often resolve only there.
        Err(_) if route.proxy.is_some() => Vec::new(),
        Err(error) => return Err(failed(error.to_string())),
    };
    addresses.iter().try_for_each(|address| to.check_address(address.ip(), held))?;

    let name = request.url().host_str().unwrap_or_default().to_owned();
    let client = blocking(move || route.builder()?.resolve_to_addrs(&name, &addresses).build().map_err(describe));
    let mut response = client.await.map_err(failed)?.execute(request).await.map_err(describe).map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe).map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            let message = format!("The response is larger than the limit of {} MiB.", MAX_BODY_BYTES >> 20);
            return Err(ToolError::new(Code::TooLarge, message));
        }
    }
    let header = |(name, value): (&HeaderName, &HeaderValue)| Header {
        name: name.to_string(),
        value: String::from_utf8_lossy(value.as_bytes()).into(),
    };
    Ok(HttpResponse {
        status: response.status().as_u16(),
        headers: response.headers().iter().map(header).collect(),
        body,
    })
}

//! Base URLs: checking them, and working out those of the clouds.

use reqwest::Url;

pub const DEFAULT_AWS_REGION: &str = "us-east-1";
pub const OLLAMA_PORT: u16 = 11434;

pub fn parse(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("base-url cannot hold a user or password; use api-key-env or headers".into())
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(format!("base-url `{text}` is not an http:// or https:// URL")),
    }
}

/// `target`, a cleared path with perhaps a query, below `base` and after its query.
pub fn below(base: &Url, target: &str) -> Url {
    let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
    let mut url = base.clone();
    url.set_path(&[base.path().trim_end_matches('/'), path].concat());
    let query: Vec<&str> = base.query().into_iter().chain(query).collect();
    url.set_query(Some(&*query.join("&")).filter(|query| !query.is_empty()));
    url
}

/// `address` ending in `suffix`, whether or not it did.
pub fn ending_in(address: &str, suffix: &str) -> String {
    let address = address.trim().trim_end_matches('/');
    [address.strip_suffix(suffix).unwrap_or(address), suffix].concat()
}

/// `text`, if it can stand in an address without changing whose that is.
pub fn plain<'a>(what: &str, text: &'a str) -> Result<&'a str, String> {
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        true => Ok(text),
        false => Err(format!("the {what} `{text}` may hold only letters, digits and hyphens")),
    }
}

pub fn bedrock(region: &str) -> Result<String, String> {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    Ok(format!("https://bedrock-runtime.{}.{domain}", plain("region", region)?))
}

/// Where Vertex AI is served for `location`.
pub fn vertex(location: &str) -> Result<String, String> {
    Ok(match plain("location", location)? {
        "global" => "https://aiplatform.googleapis.com".into(),
        "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com"),
        _ => format!("https://{location}-aiplatform.googleapis.com"),
    })
}

/// Azure's portal shows a resource's address in several forms, some with an API's path and version.
pub fn azure(endpoint: &str) -> Result<String, String> {
    let mut url = parse(endpoint.trim())?;
    let path = format!("{}/", url.path());
    let resource = path.split_once("/openai/").map_or(&*path, |(resource, _)| resource);
    url.set_path(&format!("{}/openai/v1", resource.trim_end_matches('/')));
    url.set_query(None);
    Ok(url.into())
}

/// `OLLAMA_HOST` may lack its scheme, and then also its port.
pub fn ollama(host: &str) -> Result<String, String> {
    let host = host.trim();
    let has_scheme = host.contains("://");
    let mut url = parse(&if has_scheme { host.into() } else { format!("http://{host}") })?;
    if !has_scheme && url.port().is_none() && !host.ends_with(":80") {
        let _ = url.set_port(Some(OLLAMA_PORT));
    }
    Ok(ending_in(url.as_str(), "/v1"))
}

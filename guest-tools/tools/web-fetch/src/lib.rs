//! WebFetch: a page as Markdown. HTML from the open web is parsed here, where a parser's bug can reach nothing.

mod page;

use remit_sdk::tool::{Capability, Definition, Failure, Header, HttpRequest, HttpResponse, Tool, fetch};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

const MAX_REDIRECTS: usize = 10;
const PAGE_CHARACTERS: usize = 20_000;
const ERROR_CHARACTERS: usize = 500;
const ACCEPT: &str = "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5";

struct WebFetch;

#[derive(Deserialize)]
struct Arguments {
    url: String,
    #[serde(default)]
    offset: usize,
}

impl Tool for WebFetch {
    type Arguments = Arguments;

    /// The host reads the same file, so that it need not load this component before the first call.
    fn define() -> Definition {
        let definition: Value = serde_json::from_str(include_str!("../definition.json")).unwrap_or_default();
        let text = |name: &str| definition[name].as_str().unwrap_or_default().to_owned();
        Definition {
            name: text("name"),
            description: text("description"),
            schema: definition["schema"].to_string(),
            capabilities: vec![Capability::Net],
        }
    }

    fn run(Arguments { url, offset }: Arguments) -> Result<String, Failure> {
        let written = if url.contains("://") { url } else { format!("https://{}", url.trim()) };
        let url = Url::parse(&written).map_err(|error| Failure::invalid(format!("{written} is no URL: {error}.")))?;
        let (url, response) = follow(url)?;
        let text = page::text(&url, header(&response, "content-type").unwrap_or_default(), &response.body);
        if !(200..300).contains(&response.status) {
            let start: String = text.unwrap_or_default().chars().take(ERROR_CHARACTERS).collect();
            return Err(Failure::new(format!("{url} answered HTTP {}.\n{start}", response.status).trim_end()));
        }
        Ok(format!("{url}\n\n{}", window(&text?, offset)?))
    }
}

/// Each hop is a request of its own, so the host checks where it leads.
fn follow(mut url: Url) -> Result<(Url, HttpResponse), Failure> {
    for _ in 0..=MAX_REDIRECTS {
        let headers = vec![Header { name: "accept".into(), value: ACCEPT.into() }];
        let response = fetch(&HttpRequest { method: "GET".into(), url: url.to_string(), headers, body: vec![] })?;
        let Some(location) = header(&response, "location").filter(|_| (300..400).contains(&response.status)) else {
            return Ok((url, response));
        };
        url = url.join(location).map_err(|error| Failure::new(format!("{url} redirects to no URL: {error}.")))?;
    }
    Err(Failure::new(format!("Gave up after {MAX_REDIRECTS} redirects, at {url}.")))
}

fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers.iter().find(|header| header.name == name).map(|header| &*header.value)
}

fn window(text: &str, offset: usize) -> Result<String, Failure> {
    let (total, end) = (text.chars().count(), offset.saturating_add(PAGE_CHARACTERS));
    let shown: String = text.chars().skip(offset).take(PAGE_CHARACTERS).collect();
    match total {
        0 => Ok("[The page has no text. It may need scripts to run.]".into()),
        _ if offset >= total => Err(Failure::invalid(format!("The page has only {total} characters."))),
        _ if end < total => Ok(format!("{shown}\n\n[Cut at character {end} of {total}. Continue with offset={end}.]")),
        _ => Ok(shown),
    }
}

remit_sdk::export_tool!(WebFetch);

//! OpenAI's Responses API, used without server-side state.

mod decode;
mod encode;

use remit_sdk::provider::{Adapter, Auth, Description, Failure, HttpRequest, Request, Sse};

const PATH: &str = "/responses";

struct OpenAiResponses;

impl Adapter for OpenAiResponses {
    type Decoder = Sse<decode::Reply>;

    fn describe() -> Description {
        let summary = "OpenAI Responses".into();
        Description { name: "openai-responses".into(), summary, paths: vec![PATH.into()], auth: Auth::Bearer }
    }

    fn encode(request: &Request) -> Result<HttpRequest, Failure> {
        Ok(HttpRequest::json(PATH, encode::body(request, &request.options()?)))
    }
}

/// The opaque payload of reasoning.
enum Thought<'a> {
    /// Its whole item.
    Whole(&'a str),
    /// The place of an item that ended without its encrypted content, with the item's index in the response.
    Awaited(&'a str),
    /// Such an index, and the whole item, which Azure may give only once the response is complete.
    Late(&'a str, &'a str),
}

impl<'a> Thought<'a> {
    fn read(opaque: &'a str) -> Self {
        match opaque.strip_prefix('#') {
            None => Self::Whole(opaque),
            Some(rest) => rest.split_once(' ').map_or(Self::Awaited(rest), |(index, item)| Self::Late(index, item)),
        }
    }

    fn opaque(&self) -> String {
        match self {
            Self::Whole(item) => (*item).into(),
            Self::Awaited(index) => ["#", index].concat(),
            Self::Late(index, item) => ["#", index, " ", item].concat(),
        }
    }
}

/// The opaque payload of text and calls: the fields of their item that must come back with them.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Tag {
    id: Option<String>,
    phase: Option<String>,
}

remit_sdk::export_provider!(OpenAiResponses);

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

/// The opaque payload of text and calls: the fields of their item that must come back with them. That of reasoning is
/// its whole item.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Tag {
    id: Option<String>,
    phase: Option<String>,
}

remit_sdk::export_provider!(OpenAiResponses);

//! OpenAI's Chat Completions API, and the many services and local servers that imitate it.

mod decode;
mod encode;

use remit_sdk::provider::{Adapter, Auth, Description, Failure, HttpRequest, Request, Sse};

const PATH: &str = "/chat/completions";
/// The opaque payload of reasoning that came in the field `reasoning`, and must go back there. Any other payload of
/// reasoning is its `reasoning_details`.
const CAME_AS_REASONING: &str = "reasoning";

struct OpenAiChat;

impl Adapter for OpenAiChat {
    type Decoder = Sse<decode::Reply>;

    fn describe() -> Description {
        let summary = "OpenAI Chat Completions and compatible servers".into();
        Description { name: "openai-chat".into(), summary, paths: vec![PATH.into()], auth: Auth::Bearer }
    }

    fn encode(request: &Request) -> Result<HttpRequest, Failure> {
        Ok(HttpRequest::json(PATH, encode::body(request, &request.options()?)))
    }
}

remit_sdk::export_provider!(OpenAiChat);

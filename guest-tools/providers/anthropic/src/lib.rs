//! Anthropic's Messages API.

mod decode;
mod encode;

use encode::{PATH, VERTEX_PATH};
use remit_sdk::provider::{Adapter, Auth, Description, Failure, HttpRequest, Request, Sse};

struct Anthropic;

impl Adapter for Anthropic {
    type Decoder = Sse<decode::Reply>;

    fn describe() -> Description {
        let summary = "Anthropic Messages".into();
        let paths = vec![PATH.into(), VERTEX_PATH.into()];
        Description { name: "anthropic".into(), summary, paths, auth: Auth::XApiKey }
    }

    fn encode(request: &Request) -> Result<HttpRequest, Failure> {
        Ok(encode::http_request(request, &request.options()?))
    }
}

remit_sdk::export_provider!(Anthropic);

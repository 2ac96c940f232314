//! Anthropic's Messages API.

mod decode;
mod encode;

use remit_sdk::provider::{Adapter, Auth, Description, Failure, HttpRequest, Request, Sse};

const PATH: &str = "/messages";

struct Anthropic;

impl Adapter for Anthropic {
    type Decoder = Sse<decode::Reply>;

    fn describe() -> Description {
        let summary = "Anthropic Messages".into();
        Description { name: "anthropic".into(), summary, paths: vec![PATH.into()], auth: Auth::XApiKey }
    }

    fn encode(request: &Request) -> Result<HttpRequest, Failure> {
        Ok(HttpRequest::json(PATH, encode::body(request, &request.options()?))
            .header("anthropic-version", "2023-06-01"))
    }
}

remit_sdk::export_provider!(Anthropic);

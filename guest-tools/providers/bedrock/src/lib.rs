//! Amazon Bedrock's Converse API. The host signs the request.

mod decode;
mod encode;
mod frame;

use remit_sdk::provider::{Adapter, Auth, Description, Failure, HttpRequest, Request};

const PATH: &str = "/model/{model}/converse-stream";

struct Bedrock;

impl Adapter for Bedrock {
    type Decoder = decode::Reply;

    fn describe() -> Description {
        let summary = "Amazon Bedrock Converse".into();
        Description { name: "bedrock".into(), summary, paths: vec![PATH.into()], auth: Auth::Bearer }
    }

    fn encode(request: &Request) -> Result<HttpRequest, Failure> {
        Ok(HttpRequest::json(PATH, encode::body(request, &request.options()?)))
    }
}

remit_sdk::export_provider!(Bedrock);

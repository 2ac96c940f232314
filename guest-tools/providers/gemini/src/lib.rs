//! Google's Gemini API.

mod decode;
mod encode;

use remit_sdk::provider::{Adapter, Auth, Description, Failure, HttpRequest, Request, Sse};

const PATH: &str = "/models/{model}:streamGenerateContent?alt=sse";

struct Gemini;

impl Adapter for Gemini {
    type Decoder = Sse<decode::Reply>;

    fn describe() -> Description {
        let summary = "Google Gemini".into();
        Description { name: "gemini".into(), summary, paths: vec![PATH.into()], auth: Auth::XGoogApiKey }
    }

    fn encode(request: &Request) -> Result<HttpRequest, Failure> {
        Ok(HttpRequest::json(PATH, encode::body(request, &request.options()?)))
    }
}

/// The opaque payload of a call: what Gemini gave with it, and so wants back. Either may be empty.
#[derive(Default)]
struct Given<'a> {
    id: &'a str,
    signature: &'a str,
}

impl<'a> Given<'a> {
    fn read(opaque: Option<&'a str>) -> Self {
        // A signature is base64, so it holds no colon.
        let fields = opaque.and_then(|opaque| opaque.rsplit_once(':'));
        fields.map(|(id, signature)| Self { id, signature }).unwrap_or_default()
    }

    fn opaque(&self) -> String {
        [self.id, ":", self.signature].concat()
    }
}

remit_sdk::export_provider!(Gemini);

//! A model API as a codec: implement [`Adapter`] and name it in [`export_provider!`](crate::export_provider).

pub mod claude;
mod decode;
mod failure;
pub mod json;
mod request;
mod value;

use std::cell::{Cell, RefCell};

#[doc(hidden)]
#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "provider-with-extras",
        pub_export_macro: true,
        export_macro_name: "export_codec",
        additional_derives: [Clone, PartialEq],
    });
}

pub use bindings::exports::remit::plugin::codec::{
    Auth, Content, Description, Event, Failure, FailureKind, Header, HttpRequest, Image, Part, Passage, Request, Stop,
    Thinking, ToolCall, ToolResult, ToolSpec, Turn, Usage, UserTurn,
};
pub use bindings::exports::remit::plugin::extras::{Gateway, KeyHeader, Suggestion};
use bindings::exports::remit::plugin::{codec, extras};
pub use decode::{Decoder, Events, Sse, SseDecoder, billed, count, parse};
pub use request::{IdRule, texts};

/// One model API.
pub trait Adapter {
    /// Reads the body of a successful response.
    type Decoder: Decoder + Default + 'static;

    /// What the adapter is and needs.
    fn describe() -> Description;

    /// The headers of its own that it sets, a header for the key that [`Auth`] lacks, and the settings to suggest.
    fn gateway() -> Gateway {
        Gateway::default()
    }

    /// Turns a conversation into a request. The same input must give the same output.
    fn encode(request: &Request) -> Result<HttpRequest, Failure>;

    /// Classifies a response whose status is not 2xx. The default knows the usual shapes and wordings.
    fn failure(status: u16, _headers: &[Header], body: &str) -> Failure {
        Failure::from_body(Some(status), body)
    }
}

enum Response {
    Reply(Box<dyn Decoder>),
    Error { status: u16, headers: Vec<Header>, body: Vec<u8> },
}

thread_local! {
    static RESPONSE: RefCell<Option<Response>> = const { RefCell::new(None) };
    static BILLED: Cell<Option<f64>> = const { Cell::new(None) };
}

#[allow(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Gateway {
    fn default() -> Self {
        let suggestion = Suggestion { base_url: None, api_key_env: None, api_key_command: None, model: None };
        Self { headers: Vec::new(), key_header: None, suggestion }
    }
}

/// Hands over the events of one call, and keeps the cost that came with them until the host asks for it.
fn deliver(events: Events) -> Vec<Event> {
    BILLED.set(events.billed.or(BILLED.get()));
    events.into()
}

impl<A: Adapter> extras::Guest for A {
    fn declare() -> Gateway {
        A::gateway()
    }

    fn billed() -> Option<f64> {
        BILLED.get()
    }
}

impl<A: Adapter> codec::Guest for A {
    fn describe() -> Description {
        <A as Adapter>::describe()
    }

    fn encode(request: Request) -> Result<HttpRequest, Failure> {
        <A as Adapter>::encode(&request)
    }

    fn begin(status: u16, headers: Vec<Header>) {
        BILLED.set(None);
        RESPONSE.set(Some(match status {
            200..300 => Response::Reply(Box::new(A::Decoder::default())),
            _ => Response::Error { status, headers, body: Vec::new() },
        }));
    }

    fn decode(chunk: Vec<u8>) -> Vec<Event> {
        let mut events = Events::default();
        RESPONSE.with_borrow_mut(|response| match response {
            Some(Response::Reply(decoder)) => {
                if let Err(failure) = decoder.feed(&chunk, &mut events) {
                    events.push(Event::Failure(failure));
                }
            }
            Some(Response::Error { body, .. }) => body.extend(chunk),
            None => {}
        });
        deliver(events)
    }

    fn end() -> Vec<Event> {
        let mut events = Events::default();
        match RESPONSE.take() {
            Some(Response::Reply(mut decoder)) => decoder.end(&mut events),
            Some(Response::Error { status, headers, body }) => {
                events.push(Event::Failure(A::failure(status, &headers, &String::from_utf8_lossy(&body))));
            }
            None => {}
        }
        deliver(events)
    }
}

/// Makes an [`Adapter`] the component's export.
#[macro_export]
macro_rules! export_provider {
    ($adapter:ident) => {
        $crate::provider::bindings::export_codec!($adapter with_types_in $crate::provider::bindings);
    };
}

//! A model API as a codec: implement [`Adapter`] and name it in [`export_provider!`](crate::export_provider).

pub mod claude;
mod decode;
mod failure;
pub mod json;
mod request;
mod value;

use std::cell::RefCell;

#[doc(hidden)]
#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "provider",
        pub_export_macro: true,
        export_macro_name: "export_codec",
        additional_derives: [Clone, PartialEq],
    });
}

use bindings::exports::remit::plugin::codec::Guest;
pub use bindings::exports::remit::plugin::codec::{
    Auth, Content, Description, Event, Failure, FailureKind, Header, HttpRequest, Image, Part, Passage, Request, Stop,
    Thinking, ToolCall, ToolResult, ToolSpec, Turn, Usage, UserTurn,
};
pub use decode::{Decoder, Events, Sse, SseDecoder, count, parse};
pub use request::{IdRule, texts};

/// One model API.
pub trait Adapter {
    /// Reads the body of a successful response.
    type Decoder: Decoder + Default + 'static;

    /// What the adapter is and needs.
    fn describe() -> Description;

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
}

impl<A: Adapter> Guest for A {
    fn describe() -> Description {
        <A as Adapter>::describe()
    }

    fn encode(request: Request) -> Result<HttpRequest, Failure> {
        <A as Adapter>::encode(&request)
    }

    fn begin(status: u16, headers: Vec<Header>) {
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
        events.into()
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
        events.into()
    }
}

/// Makes an [`Adapter`] the component's export.
#[macro_export]
macro_rules! export_provider {
    ($adapter:ident) => {
        $crate::provider::bindings::export_codec!($adapter with_types_in $crate::provider::bindings);
    };
}

//! What a running tool asks of the host, in the types of `wit/tool.wit`.

use tokio::sync::{mpsc, oneshot};
use wasmtime::component::{ComponentType, Lift, Lower};

use crate::wit::Header;

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<Header>,
    pub body: Vec<u8>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Vec<Header>,
    pub body: Vec<u8>,
}

pub type Reply<T> = oneshot::Sender<Result<T, Failure>>;
pub type Errands = mpsc::UnboundedSender<Errand>;

/// A call of one of the imports. The guest waits for the reply.
pub enum Errand {
    ReadFile(String, Reply<Vec<u8>>),
    WriteFile(String, String, Reply<()>),
    Glob(String, Reply<Vec<String>>),
    Fetch(HttpRequest, Reply<HttpResponse>),
}

//! An HTTP server on loopback that plays a list of responses, with control over chunks, stalls and cuts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Response {
    status: u16,
    headers: String,
    chunks: Vec<Vec<u8>>,
    ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    Cut,
    Stall,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), chunks: vec![body.into()], ending: Ending::Whole }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, body)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Sends `more` after a pause that is long enough for it to arrive on its own.
    pub fn then(mut self, more: impl Into<Vec<u8>>) -> Self {
        self.chunks.push(more.into());
        self
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

#[derive(Default)]
struct Shared {
    responses: Mutex<VecDeque<Response>>,
    received: Mutex<Vec<Received>>,
    connections: AtomicUsize,
}

pub struct Server {
    pub origin: String,
    shared: Arc<Shared>,
}

impl Server {
    /// The last response is repeated for ever.
    pub async fn start(responses: impl IntoIterator<Item = Response>) -> Self {
        Self::listen(responses, None).await
    }

    /// A server that speaks TLS, and the PEM certificate of the private authority that vouches for it.
    pub async fn start_tls(responses: impl IntoIterator<Item = Response>) -> (Self, String) {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
        #[allow(deprecated, reason = "as in the client")]
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.serialize_der().try_into().unwrap());
        (Self::listen(responses, Some(Arc::new(config.unwrap()).into())).await, authority.pem())
    }

    async fn listen(responses: impl IntoIterator<Item = Response>, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let shared = Arc::new(Shared { responses: Mutex::new(responses.into_iter().collect()), ..Shared::default() });
        let state = shared.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                state.connections.fetch_add(1, SeqCst);
                let (tls, state) = (tls.clone(), state.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(socket).await.ok()?, state).await,
                        None => serve(socket, state).await,
                    }
                });
            }
        });
        Self { origin, shared }
    }

    pub fn received(&self) -> Vec<Received> {
        self.shared.received.lock().clone()
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) -> Option<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let request = read_request(&mut socket).await?;
        shared.received.lock().push(request);
        let Response { status, headers, chunks, ending } = {
            let mut responses = shared.responses.lock();
            if responses.len() > 1 { responses.pop_front()? } else { responses[0].clone() }
        };
        let mut pending = format!("HTTP/1.1 {status} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n").into_bytes();
        for (index, chunk) in chunks.iter().filter(|chunk| !chunk.is_empty()).enumerate() {
            if index > 0 {
                socket.write_all(&std::mem::take(&mut pending)).await.ok()?;
                tokio::time::sleep(Duration::from_millis(15)).await;
            }
            pending.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        pending.extend(if ending == Ending::Whole { &b"0\r\n\r\n"[..] } else { b"" });
        socket.write_all(&pending).await.ok()?;
        match ending {
            Ending::Whole => {}
            Ending::Cut => return None,
            Ending::Stall => std::future::pending().await,
        }
    }
}

async fn read_request(socket: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Received> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        socket.read_line(&mut head).await.ok().filter(|count| *count > 0)?;
    }
    let mut words = head.split(' ').map(str::to_owned);
    let fields = head.lines().skip(1).filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await.ok()?;
    Some(Received { method: words.next()?, target: words.next()?, headers, body })
}

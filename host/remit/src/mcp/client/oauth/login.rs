//! Signing in: the user's browser goes to the server's issuer, and comes back to a port on this machine.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::Ipv4Addr;

use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, AuthorizationRequest, AuthorizationSession};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::tokens::TokenFile;
use super::{manager, may_contact};
use crate::mcp::Client;
use crate::mcp::client::failure::brief;

/// What some issuers need to be told. With the defaults, Remit registers itself and asks for what the server suggests.
#[derive(Clone, Default)]
pub struct LoginOptions {
    /// The id of a client that was registered beforehand.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
    /// The port of `http://127.0.0.1:PORT/callback`. With 0, any free one.
    pub port: u16,
}

/// Why the user could not be signed in or out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoginError(String);

impl From<AuthError> for LoginError {
    fn from(error: AuthError) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Self(brief(&Vec::from_iter(causes.map(ToString::to_string)).join(": ")))
    }
}

impl From<io::Error> for LoginError {
    fn from(error: io::Error) -> Self {
        Self(format!("cannot listen for the browser: {error}"))
    }
}

/// A sign-in that waits for the user.
pub struct Login {
    session: AuthorizationSession,
    listener: TcpListener,
    /// The random value that only the true answer holds.
    state: Option<String>,
}

impl Client {
    /// Begins to sign in to the server at `url`.
    #[expect(clippy::disallowed_methods, reason = "the user's own sign-in, on loopback")]
    pub async fn log_in(&self, url: &str, options: LoginOptions) -> Result<Login, LoginError> {
        let (url, mut file) = self.token_file(url)?;
        if !may_contact(&url, &url) {
            return Err(LoginError("a token would cross the network in the clear; use an https:// address".into()));
        }
        file.client_secret.clone_from(&options.client_secret);
        let mut manager = manager(self, &url, file, None).await?;
        manager.set_metadata(manager.resolve_metadata().await?.metadata);

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await?;
        let mut request = AuthorizationRequest::new(format!("http://{}/callback", listener.local_addr()?))
            .with_client_name("Remit")
            .with_scopes(options.scopes);
        (request.client_id, request.client_secret) = (options.client_id, options.client_secret);
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        // The page is handed to a program that opens any kind of address.
        let page = Url::parse(session.get_authorization_url()).ok().filter(|page| may_contact(&url, page));
        let page = page.ok_or_else(|| LoginError("the server's sign-in page is not at an HTTPS address".into()))?;
        Ok(Login { state: parameter(&page, "state"), session, listener })
    }

    /// Forgets the login for the server at `url`, and returns whether there was one. The issuer is not told.
    pub fn log_out(&self, url: &str) -> Result<bool, LoginError> {
        Ok(self.token_file(url)?.1.remove()?)
    }

    fn token_file(&self, url: &str) -> Result<(Url, TokenFile), LoginError> {
        let url = Url::parse(url).map_err(|error| LoginError(format!("the server's address is not valid: {error}")))?;
        let file =
            TokenFile::of(self, &url).ok_or_else(|| LoginError("this client has no folder for logins".into()))?;
        Ok((url, file))
    }
}

impl Login {
    /// The page that the user must open.
    pub fn page(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Waits for the browser to come back, and stores the tokens. A browser on another machine cannot come back, so the
    /// address at which it ended up may be `pasted` instead.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<(), LoginError> {
        let answer = tokio::select! {
            answer = self.await_browser() => answer?,
            pasted = pasted => Url::parse(pasted.trim()).map_err(|_| LoginError("that is not an address".into()))?,
        };
        if let Some(refusal) = parameter(&answer, "error") {
            let why = parameter(&answer, "error_description").unwrap_or(refusal);
            return Err(LoginError(format!("the sign-in was refused: {}", brief(&why))));
        }
        self.session.handle_callback_url(answer.as_str()).await?;
        Ok(())
    }

    async fn await_browser(&self) -> io::Result<Url> {
        // Browsers open connections that they never use, so each is served apart.
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => drop(visits.spawn(visit(accepted?.0, self.state.clone()))),
                Some(visited) = visits.join_next() => {
                    if let Ok(Some(answer)) = visited {
                        return Ok(answer);
                    }
                }
            }
        }
    }
}

/// Answers one request, and returns its address if that holds `state`. Any page can make a browser call this port.
async fn visit(stream: tokio::net::TcpStream, state: Option<String>) -> Option<Url> {
    let (found, mut answers) = mpsc::unbounded_channel();
    let respond = |request: hyper::Request<Incoming>| {
        let address = Url::parse(&format!("http://127.0.0.1{}", request.uri())).ok();
        let text = match address.filter(|address| parameter(address, "state") == state) {
            Some(address) => found.send(address).map_or("", |()| "You can close this page and return to Remit."),
            None => "This is not the sign-in that Remit waits for.",
        };
        std::future::ready(Ok::<_, Infallible>(hyper::Response::new(text.to_owned())))
    };
    let mut http = hyper::server::conn::http1::Builder::new();
    let _ = http.keep_alive(false).serve_connection(TokioIo::new(stream), hyper::service::service_fn(respond)).await;
    answers.try_recv().ok()
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

//! OAuth for remote servers. rmcp does the protocol. Here are where the tokens are kept and what may be contacted.

mod login;
mod tokens;

use std::sync::Arc;

use remit_sandbox::Workspace;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, OAuthClientConfig, OAuthHttpClient, OAuthHttpClientError, OAuthHttpClientFuture,
    OAuthHttpRequest,
};

use super::Client;
use super::limits::check_host;
pub use login::{Login, LoginError, LoginOptions};
use tokens::TokenFile;

const MAX_ANSWER_BYTES: usize = 1 << 20;

/// The user's login for the server at `url`, if there is one. It renews its token by itself.
pub(super) async fn signed_in(
    client: &Client,
    url: &Url,
    workspace: &Arc<Workspace>,
) -> Result<Option<AuthorizationManager>, AuthError> {
    let Some(mut file) = TokenFile::of(client, url) else { return Ok(None) };
    let Some(kept) = file.read()? else { return Ok(None) };
    file.client_secret = kept.client_secret.clone();
    let mut manager = manager(client, url, file, Some(workspace.clone())).await?;
    if !manager.initialize_from_store().await? {
        return Ok(None);
    }
    if let Some(secret) = kept.client_secret {
        let registered = OAuthClientConfig::new(kept.credentials.client_id, url.as_str());
        manager.configure_client(registered.with_client_secret(secret))?;
    }
    Ok(Some(manager))
}

async fn manager(
    client: &Client,
    url: &Url,
    file: TokenFile,
    workspace: Option<Arc<Workspace>>,
) -> Result<AuthorizationManager, AuthError> {
    let http = Http { client: client.clone(), server: url.clone(), workspace };
    let mut manager = AuthorizationManager::new_with_oauth_http_client(url.clone(), Arc::new(http)).await?;
    manager.set_credential_store(file);
    Ok(manager)
}

/// A server chooses the addresses of its login. Without TLS they could be anything on the user's network, and would get
/// tokens in the clear. Only a server on this machine may name this machine.
fn may_contact(server: &Url, target: &Url) -> bool {
    let is_local = |url: &Url| {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    };
    match is_local(target) {
        true => is_local(server) && matches!(target.scheme(), "http" | "https"),
        false => target.scheme() == "https",
    }
}

/// Remit's own HTTP client, which obeys the proxy variables and follows no redirect.
struct Http {
    client: Client,
    server: Url,
    /// In a session, the hosts that it denies cannot be contacted for a token either.
    workspace: Option<Arc<Workspace>>,
}

impl OAuthHttpClient for Http {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(asked.request)?;
            if !may_contact(&self.server, request.url()) {
                return Err(format!("{} is not an HTTPS address", request.url().origin().ascii_serialization()).into());
            }
            self.workspace.iter().try_for_each(|workspace| check_host(workspace, request.url()))?;
            *request.timeout_mut() = asked.timeout;
            let http = self.client.runtime.http_client(request.url(), &*self.client.env).await?;
            let mut response = http.execute(request).await.map_err(reqwest::Error::without_url)?;
            let mut answer = hyper::Response::new(Vec::new());
            (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
            // A server that wants no login answers the search for one with a stream of events, which never ends.
            if answer
                .headers()
                .get("content-type")
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
            {
                return Ok(answer);
            }
            while let Some(chunk) = response.chunk().await? {
                answer.body_mut().extend(chunk);
                if answer.body().len() > MAX_ANSWER_BYTES {
                    return Err(OAuthHttpClientError::from("the answer is too long"));
                }
            }
            Ok(answer)
        })
    }
}

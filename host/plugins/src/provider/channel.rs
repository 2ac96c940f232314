//! The driver: one agent's requests, through the adapter, the network and back.

use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::{Channel, ErrorKind, Progress, ProviderError, Reply, Request};
use reqwest::Response;

use super::body::{Body, stalled};
use super::credentials::Secret;
use super::endpoint::{Endpoint, Served};
use super::retry::Advice;
use super::scrub::Scrubber;
use crate::HttpRequest;
use crate::adapter::{Job, OnProgress};
use crate::http::describe;
use crate::wasm::Guest;

pub struct Line {
    model: Arc<Served>,
    /// This agent's instance, between requests.
    idle: Option<Guest>,
}

impl Line {
    pub fn new(model: Arc<Served>) -> Self {
        Self { model, idle: None }
    }

    async fn exchange(&mut self, request: &Request<'_>, progress: &mut OnProgress<'_>) -> Result<Reply, ProviderError> {
        let Served { endpoint, info, options, .. } = &*self.model;
        let adapter = endpoint.adapter(&mut self.idle, &mut |notice| progress(Progress::Notice(notice))).await?;
        let mut job = adapter.job(&mut self.idle, endpoint.adapter_timeout);
        let messages = &self.model.legible(request.messages);
        let encoded = job.encode(info, options, &Request { messages, ..self.model.fit(request) }).await?;
        let auth = endpoint.auth.unwrap_or(adapter.description().auth);

        let (mut retried, mut renewed) = (0, false);
        loop {
            endpoint.retry.wait_for_turn(progress).await;
            let secret =
                endpoint.credentials.current().await.map_err(|why| ProviderError::new(ErrorKind::Auth, why))?;
            let mut advice = Advice::default();
            let attempt = async {
                let response = Box::pin(send(endpoint, &encoded, &secret, auth)).await?;
                advice = Advice::read(response.headers());
                receive(endpoint, response, &secret, &mut job, progress).await
            };
            let mut error = match attempt.await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            error.retry_after = advice.delay.or(error.retry_after);
            if error.kind == ErrorKind::Auth && !renewed && endpoint.credentials.renew(&secret).await {
                renewed = true;
                progress(Progress::Retrying { delay: std::time::Duration::ZERO, error: &error });
                continue;
            }
            let Some(delay) = endpoint.retry.after(&error, advice.should_retry, retried) else { return Err(error) };
            progress(Progress::Retrying { delay, error: &error });
            tokio::time::sleep(delay).await;
            retried += 1;
        }
    }
}

#[async_trait]
impl Channel for Line {
    async fn complete(
        &mut self,
        request: &Request<'_>,
        progress: &mut (dyn for<'p> FnMut(Progress<'p>) + Send),
    ) -> Result<Reply, ProviderError> {
        let result = self.exchange(request, progress).await;
        result.map_err(|error| self.model.endpoint.explain(error))
    }
}

async fn send(
    endpoint: &Endpoint,
    encoded: &HttpRequest,
    secret: &Secret,
    auth: crate::Auth,
) -> Result<Response, ProviderError> {
    let client = endpoint.client().await.map_err(|why| ProviderError::new(ErrorKind::InvalidRequest, why))?;
    let mut request = reqwest::Request::new(http::Method::POST, endpoint.url(&encoded.path));
    *request.headers_mut() = encoded.headers.clone();
    request.headers_mut().extend(endpoint.headers.clone());
    *request.body_mut() = Some(encoded.body.clone().into());
    secret.attach(auth, &mut request).map_err(|why| ProviderError::new(ErrorKind::Auth, why))?;

    let sent = tokio::time::timeout(endpoint.idle_timeout, client.execute(request)).await;
    let response = sent.map_err(|_| stalled(endpoint.idle_timeout))?.map_err(|error| {
        let origin = endpoint.base_url.origin().ascii_serialization();
        let cause = describe(error);
        let remedy =
            if cause.contains("UnknownIssuer") { "; if its authority is a private one, set ca-file" } else { "" };
        ProviderError::new(ErrorKind::Network, format!("cannot reach {origin}: {cause}{remedy}"))
    })?;
    if response.status().is_redirection() {
        let status = response.status().as_u16();
        let message = format!("the server redirected (HTTP {status}), and Remit follows no redirect; correct base-url");
        return Err(ProviderError::new(ErrorKind::InvalidRequest, message));
    }
    Ok(response)
}

async fn receive(
    endpoint: &Endpoint,
    response: Response,
    secret: &Secret,
    job: &mut Job<'_>,
    progress: &mut OnProgress<'_>,
) -> Result<Reply, ProviderError> {
    let status = response.status();
    let scrubber = Scrubber::new(secret.values().into_iter().chain(endpoint.secret_headers()));
    let blotted = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        scrubber.blot(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let headers = response.headers().iter().filter(|(name, _)| *name != http::header::SET_COOKIE);
    let headers = headers.map(|(name, value)| (blotted(name.as_ref()), blotted(value.as_ref()))).collect();

    let mut body = Body::read(response, scrubber, endpoint.idle_timeout);
    let mut decoding = job.begin(status.as_u16(), headers).await;
    while !decoding.is_over() {
        match body.next().await {
            Some(Ok(batch)) => decoding.feed(&batch, progress).await,
            Some(Err(error)) => decoding.fail(error),
            None => break,
        }
    }
    let mut reply = decoding.end(progress).await.into_reply();
    match &mut reply {
        Ok(_) => body.finish().await,
        Err(error) if !status.is_success() => error.message = format!("HTTP {}: {}", status.as_u16(), error.message),
        Err(_) => {}
    }
    reply
}

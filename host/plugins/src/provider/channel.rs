//! The driver: one agent's requests, through the adapter, the network and back.

use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::{Channel, ErrorKind, Progress, ProviderError, Reply, Request};
use reqwest::Response;

use super::body::{Body, stalled};
use super::credentials::Lease;
use super::endpoint::Endpoint;
use super::model::Served;
use super::retry::{Advice, Failure, Failures};
use super::scrub::Scrubber;
use super::secret::Secret;
use super::{address, window};
use crate::adapter::{HttpRequest, Job, KeyHeader, OnProgress};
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
        let Served { endpoint, info, like, options, .. } = &*self.model;
        let adapter = endpoint.adapter(&mut self.idle, &mut |notice| progress(Progress::Notice(notice))).await?;
        let mut job = adapter.job(&mut self.idle, endpoint.adapter_timeout);
        let messages = &self.model.legible(request.messages);
        let encoded =
            job.encode(info, like.as_deref(), options, &Request { messages, ..self.model.fit(request) }).await?;
        let key_header = endpoint.auth.map_or_else(|| adapter.description().key_header(), Into::into);

        let (mut failures, mut renewed) = (Failures::default(), false);
        loop {
            endpoint.retry.wait_for_turn(progress).await;
            let lease = endpoint.credentials.current().await.map_err(|why| ProviderError::new(ErrorKind::Auth, why))?;
            let attempt = async {
                let response = Box::pin(send(endpoint, &encoded, &lease, &key_header)).await?;
                receive(endpoint, response, &lease.secret, &mut job, progress).await
            };
            let failure = match attempt.await {
                Ok(reply) => {
                    endpoint.retry.note_answer();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let error = &failure.error;
            if error.kind == ErrorKind::Auth && !renewed && endpoint.credentials.renew(&lease).await {
                renewed = true;
                progress(Progress::Retrying { delay: std::time::Duration::ZERO, error });
                continue;
            }
            let Some(delay) = endpoint.retry.after(&failure, &mut failures) else { return Err(failure.error) };
            progress(Progress::Retrying { delay, error });
            tokio::time::sleep(delay).await;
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

    async fn ask_window(&mut self, progress: &mut (dyn for<'p> FnMut(Progress<'p>) + Send)) -> Option<u64> {
        window::ask(&self.model, progress).await
    }
}

async fn send(
    endpoint: &Endpoint,
    encoded: &HttpRequest,
    lease: &Lease,
    key_header: &KeyHeader,
) -> Result<Response, ProviderError> {
    let misconfigured = |why| ProviderError::new(ErrorKind::InvalidRequest, why);
    let base_url = endpoint.address(lease).map_err(misconfigured)?;
    let client = endpoint.client(base_url).await.map_err(misconfigured)?;
    let mut request = reqwest::Request::new(http::Method::POST, address::below(base_url, &encoded.path));
    *request.headers_mut() = endpoint.with_user_headers(&encoded.headers);
    *request.body_mut() = Some(encoded.body.clone().into());
    lease.secret.attach(key_header, &mut request).map_err(|why| ProviderError::new(ErrorKind::Auth, why))?;

    let sent = tokio::time::timeout(endpoint.idle_timeout, client.execute(request)).await;
    let response = sent.map_err(|_| stalled(endpoint.idle_timeout))?.map_err(|error| {
        let origin = base_url.origin().ascii_serialization();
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
) -> Result<Reply, Failure> {
    let (status, advice) = (response.status(), Advice::read(response.headers()));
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
    let decoded = decoding.end(progress).await;
    let had_begun = !decoded.parts.is_empty() || decoded.usage.is_some();
    match decoded.into_reply() {
        Ok(reply) => {
            body.finish().await;
            Ok(reply)
        }
        Err(mut error) => {
            if !status.is_success() {
                error.message = format!("HTTP {}: {}", status.as_u16(), error.message);
            }
            error.retry_after = advice.delay.or(error.retry_after);
            Err(Failure { error, advice, had_begun })
        }
    }
}

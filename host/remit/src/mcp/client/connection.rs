//! Starting a server in its sandbox, or reaching one over HTTP.

use std::collections::HashMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use remit_protocol::Permission;
use remit_protocol::text::{head_and_tail, visible};
use remit_sandbox::Workspace;
use remit_sandbox::shell::{Service, ServiceHandle};
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientCapabilities, ClientConfig};
use rmcp::service::{ClientInitializeError, RunningService, ServiceError};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::{RoleClient, ServiceExt};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::config::{Address, Server, downloader, header};

/// How long a server gets to hear that the session is over.
const FAREWELL: Duration = Duration::from_secs(1);
const MAX_CAUSE_CHARS: usize = 1_000;

/// Dropping it kills the program, if there is one.
pub(super) struct Connection {
    pub service: RunningService<RoleClient, ClientConfig>,
    program: Option<Mutex<ServiceHandle>>,
}

impl Connection {
    pub(super) async fn open(server: &Server, workspace: &Arc<Workspace>, held: &[Permission]) -> Result<Self, String> {
        server.check_limits(workspace).await?;
        // With no capability declared, a server cannot ask for the model, the user or their folders.
        let client = ClientConfig::new(ClientCapabilities::default(), crate::mcp::implementation());
        let (greeted, program) = match &server.address {
            Address::Program(program) => {
                let Service { stdin, stdout, handle } = start(server, program, workspace, held).await?;
                (client.serve((stdout, stdin)).await, Some(Mutex::new(handle)))
            }
            Address::Web { url, headers } => (client.serve(reach(server, url, headers.clone()).await?).await, None),
        };
        match greeted {
            Ok(service) => Ok(Self { service, program }),
            Err(error) => {
                let cause = last_words(program.as_ref()).await.unwrap_or_else(|| server.cause(&error));
                let place = if program.is_some() { " in its sandbox" } else { "" };
                // A package manager would only say that it was forbidden.
                let refused = program.and_then(|program| program.into_inner().refusals().into_iter().next());
                let refused = refused.map(|refusal| format!(". {}", refusal.message.trim_end_matches('.')));
                let (refused, remedy) = (refused.unwrap_or_default(), server.remedy(workspace, held));
                Err(format!("did not start{place} ({cause}){refused}{remedy}"))
            }
        }
    }

    /// Ends a program that has failed, and returns the end of what it wrote to its standard error.
    pub(super) async fn last_words(&self) -> Option<String> {
        last_words(self.program.as_ref()).await
    }

    pub(super) async fn close(self) {
        let _ = timeout(FAREWELL, self.service.cancel()).await;
        if let Some(program) = self.program {
            program.into_inner().stop().await;
        }
    }
}

async fn start(
    server: &Server,
    program: &Path,
    workspace: &Arc<Workspace>,
    held: &[Permission],
) -> Result<Service, String> {
    let arguments = [program.into()].into_iter().chain(server.config.args.iter().map(OsString::from)).collect();
    let mut environment: Vec<_> = server.config.env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    for name in &server.config.pass_env {
        environment.push((name.into(), server.variable(name)?.into()));
    }
    let itself = program.is_absolute().then(|| Permission::Read(program.into()));
    let held = [held, &workspace.resolve(itself).unwrap_or_default()].concat();
    let started = Service::start(&server.client.shell, workspace, &held, arguments, environment).await;
    started.map_err(|error| format!("did not start ({})", error.message.trim_end_matches('.')))
}

async fn reach(
    server: &Server,
    url: &Url,
    mut headers: HashMap<HeaderName, HeaderValue>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    if let Some(name) = &server.config.api_key_env {
        headers.extend([header("authorization", &format!("Bearer {}", server.variable(name)?))?]);
    }
    let http = server.client.runtime.http_client(url, &*server.client.env).await;
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    Ok(StreamableHttpClientTransport::with_client(
        http.map_err(|error| format!("cannot be reached ({error})"))?,
        config,
    ))
}

async fn last_words(program: Option<&Mutex<ServiceHandle>>) -> Option<String> {
    let mut program = program?.lock().await;
    program.stop().await;
    Some(brief(&program.errors())).filter(|words| !words.is_empty())
}

fn brief(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    visible(&head_and_tail(&words, MAX_CAUSE_CHARS, |_| " … ".into())).into()
}

impl Server {
    /// What a program that did not start most likely lacks.
    fn remedy(&self, workspace: &Workspace, held: &[Permission]) -> String {
        let Address::Program(program) = &self.address else { return String::new() };
        let paths = self.config.args.iter().map(Path::new).filter(|path| path.is_absolute());
        let unreadable = paths.filter_map(|path| {
            let target = workspace.locate(path).ok()?;
            let need = workspace.to_read(&target).ok()?.filter(|need| !held.iter().any(|held| held.covers(need)))?;
            let folder = target.absolute().parent().filter(|_| target.metadata().is_ok_and(|found| found.is_file()));
            target.metadata().is_ok().then(|| folder.map_or(need, |folder| Permission::Read(folder.into())))
        });
        let is_offline = !held.iter().any(|held| matches!(held, Permission::Net(_)));
        let download = (is_offline && downloader(program).is_some()).then_some(Permission::Net(None));
        match Vec::from_iter(download.into_iter().chain(unreadable).map(|need| need.to_string())).join(", ") {
            needs if needs.is_empty() => "; its `allow` says what it can reach".into(),
            needs => {
                format!("; add `{needs}` to its `allow`, or for a repository's server grant that with `remit trust`")
            }
        }
    }

    /// The root of `error`, without the path and query of the address, which may hold a key.
    pub(super) fn cause(&self, error: &(dyn Error + 'static)) -> String {
        let root = std::iter::successors(Some(error), |error| beneath(*error)).last().unwrap_or(error).to_string();
        brief(&match &self.address {
            Address::Web { url, .. } => root.replace(url.as_str(), &url.origin().ascii_serialization()),
            Address::Program(_) => root,
        })
    }
}

/// rmcp keeps some causes in fields that `source` does not lead to.
fn beneath<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    use rmcp::transport::streamable_http_client::StreamableHttpError;
    if let Some(ClientInitializeError::TransportError { error, .. }) = error.downcast_ref() {
        Some(&*error.error)
    } else if let Some(ServiceError::TransportSend(error)) = error.downcast_ref() {
        Some(&*error.error)
    } else if let Some(StreamableHttpError::<reqwest::Error>::Client(error)) = error.downcast_ref() {
        Some(error)
    } else {
        error.source()
    }
}

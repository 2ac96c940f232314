//! Starting a server in its sandbox, or reaching one over HTTP.

use std::collections::HashMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use remit_protocol::Permission;
use remit_sandbox::Workspace;
use remit_sandbox::shell::{Service, ServiceHandle};
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientCapabilities, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::transport::{AuthClient, IntoTransport};
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::config::{Address, Server, header};
use super::failure::{brief, is_refusal};
use super::oauth;

/// How long a server gets to hear that the session is over.
const FAREWELL: Duration = Duration::from_secs(1);

/// Dropping it kills the program, if there is one.
pub(super) struct Connection {
    pub service: RunningService<RoleClient, ClientConfig>,
    program: Option<Mutex<ServiceHandle>>,
}

impl Connection {
    pub(super) async fn open(server: &Server, workspace: &Arc<Workspace>, held: &[Permission]) -> Result<Self, String> {
        server.check_limits(workspace).await?;
        let mut greeting = Greeting::Initialize;
        loop {
            let (greeted, program) = match &server.address {
                Address::Program(program) => {
                    let Service { stdin, stdout, handle } = start(server, program, workspace, held).await?;
                    (greeting.send((stdout, stdin)).await, Some(Mutex::new(handle)))
                }
                Address::Web { url, headers } => {
                    (reach(server, workspace, url, headers.clone(), &greeting).await?, None)
                }
            };
            let error = match greeted {
                Ok(service) => return Ok(Self { service, program }),
                Err(error) => error,
            };
            let last_words = last_words(program.as_ref()).await;
            let cause = server.cause(&error);
            match &greeting {
                Greeting::Initialize if is_refusal(&error) => greeting = Greeting::Discover { first_refusal: cause },
                _ if server.wants_login(&error) => return Err(server.login_advice()),
                Greeting::Discover { first_refusal } => {
                    return Err(format!("refused both `initialize` ({first_refusal}) and `server/discover` ({cause})"));
                }
                Greeting::Initialize => {
                    let place = if program.is_some() { " in its sandbox" } else { "" };
                    let (cause, remedy) = (last_words.unwrap_or(cause), server.remedy(workspace, held));
                    // A package manager would only say that it was forbidden.
                    let refused = program.and_then(|program| program.into_inner().refusals().into_iter().next());
                    let refused = refused.map(|refusal| format!(". {}", refusal.message.trim_end_matches('.')));
                    return Err(format!("did not start{place} ({cause}){}{remedy}", refused.unwrap_or_default()));
                }
            }
        }
    }

    /// Ends a program that has failed, and returns the end of what it wrote to its standard error.
    pub(super) async fn last_words(&self) -> Option<String> {
        last_words(self.program.as_ref()).await
    }

    /// Closes a program's input, and gives it `patience` to end by itself.
    pub(super) async fn close(self, patience: Option<Duration>) {
        let _ = timeout(FAREWELL, self.service.cancel()).await;
        match (self.program.map(Mutex::into_inner), patience) {
            (Some(mut program), Some(patience)) => program.wind_down(patience).await,
            (Some(mut program), None) => program.stop().await,
            (None, _) => {}
        }
    }
}

/// How a connection begins. MCP 2026-07-28 has `server/discover` in place of `initialize`. The old way is tried first,
/// because a new server refuses it at once, while old ones are known to ignore, misread or die of the new.
enum Greeting {
    Initialize,
    Discover { first_refusal: String },
}

type Greeted = Result<RunningService<RoleClient, ClientConfig>, ClientInitializeError>;

impl Greeting {
    async fn send<E: Error + Send + Sync + 'static, A>(
        &self,
        transport: impl IntoTransport<RoleClient, E, A>,
    ) -> Greeted {
        // With no capability declared, a server cannot ask for the model, the user or their folders.
        let mut client = ClientConfig::new(ClientCapabilities::default(), crate::mcp::implementation());
        let lifecycle = match self {
            Self::Initialize => {
                client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
                ClientLifecycleMode::Initialize
            }
            Self::Discover { .. } => {
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] }
            }
        };
        client.serve_with_lifecycle(transport, lifecycle).await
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
    workspace: &Arc<Workspace>,
    url: &Url,
    mut headers: HashMap<HeaderName, HeaderValue>,
    greeting: &Greeting,
) -> Result<Greeted, String> {
    if let Some(name) = &server.config.api_key_env {
        headers.extend([header("authorization", &format!("Bearer {}", server.variable(name)?))?]);
    }
    let http = server.client.runtime.http_client(url, &*server.client.env).await;
    let http = http.map_err(|error| format!("cannot be reached ({error})"))?;
    let signed_in =
        if server.has_own_token() { Ok(None) } else { oauth::signed_in(&server.client, url, workspace).await };
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    Ok(match signed_in.map_err(|error| format!("cannot use your login ({})", server.cause(&error)))? {
        Some(login) => {
            greeting.send(StreamableHttpClientTransport::with_client(AuthClient::new(http, login), config)).await
        }
        None => greeting.send(StreamableHttpClientTransport::with_client(http, config)).await,
    })
}

async fn last_words(program: Option<&Mutex<ServiceHandle>>) -> Option<String> {
    let mut program = program?.lock().await;
    program.stop().await;
    Some(brief(&program.errors())).filter(|words| !words.is_empty())
}

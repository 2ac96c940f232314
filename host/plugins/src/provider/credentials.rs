//! Where a provider's secrets come from, and how they go on a request.
#![expect(clippy::disallowed_methods, reason = "the file and the command are named by the user's configuration")]

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::Auth;
use crate::error::quoted;
use crate::runtime::blocking;

/// Long enough to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// What proves who is asking.
pub enum Secret {
    None,
    Key(SecretString),
    Aws { region: String, id: String, key: SecretString, token: Option<SecretString> },
}

/// A place from which a [`Secret`] is fetched when it is first needed.
pub enum Origin {
    File(PathBuf),
    Command { command: String, folder: PathBuf },
    AwsCommand { command: String, folder: PathBuf, region: String },
}

pub enum Credentials {
    Fixed(Arc<Secret>),
    Fetched { origin: Origin, latest: Mutex<Option<Arc<Secret>>> },
}

impl Credentials {
    pub fn fixed(secret: Secret) -> Self {
        Self::Fixed(Arc::new(secret))
    }

    pub fn fetched(origin: Origin) -> Self {
        Self::Fetched { origin, latest: Mutex::default() }
    }

    pub async fn current(&self) -> Result<Arc<Secret>, String> {
        self.other_than(None).await
    }

    /// Whether fetching again, after `rejected` was, gives something else to try. Tokens expire and files are rotated.
    pub async fn renew(&self, rejected: &Arc<Secret>) -> bool {
        self.other_than(Some(rejected)).await.is_ok_and(|fresh| fresh.values() != rejected.values())
    }

    /// Holds the lock while it fetches, so that many agents run a command only once.
    async fn other_than(&self, rejected: Option<&Arc<Secret>>) -> Result<Arc<Secret>, String> {
        let (origin, mut latest) = match self {
            Self::Fixed(secret) => return Ok(secret.clone()),
            Self::Fetched { origin, latest } => (origin, latest.lock().await),
        };
        match &*latest {
            Some(secret) if !rejected.is_some_and(|rejected| Arc::ptr_eq(rejected, secret)) => Ok(secret.clone()),
            _ => Ok(latest.insert(Arc::new(Box::pin(origin.fetch()).await?)).clone()),
        }
    }
}

impl Origin {
    async fn fetch(&self) -> Result<Secret, String> {
        match self {
            Self::File(path) => {
                let owned = path.clone();
                let text = blocking(move || std::fs::read_to_string(owned)).await.map_err(|error| error.to_string());
                text.and_then(|text| Secret::key(&text))
                    .map_err(|why| format!("api-key-file {}: {why}", path.display()))
            }
            Self::Command { command, folder } => {
                let key = output_of(command, folder).await.and_then(|text| Secret::key(&text));
                key.map_err(|why| format!("api-key-command: {why}"))
            }
            Self::AwsCommand { command, folder, region } => {
                let json = output_of(command, folder).await.map_err(|why| format!("aws-credentials-command: {why}"))?;
                let json: Value = serde_json::from_str(&json).unwrap_or_default();
                let field = |name: &str| json[name].as_str().map(str::to_owned);
                Secret::aws(region, [field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken")])
                    .ok_or("aws-credentials-command: it must print JSON with AccessKeyId and SecretAccessKey".into())
            }
        }
    }
}

/// Runs in the configuration's folder, never the workspace, whose content could otherwise steer it.
async fn output_of(command: &str, folder: &Path) -> Result<String, String> {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", command]).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
    let finished = tokio::time::timeout(COMMAND_TIMEOUT, shell.output()).await;
    let output =
        finished.map_err(|_| format!("no answer in {COMMAND_TIMEOUT:?}"))?.map_err(|error| error.to_string())?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(format!("{}: {}", output.status, quoted(&String::from_utf8_lossy(&output.stderr)))),
    }
}

impl Secret {
    /// A key as people save it: perhaps with a byte-order mark and a line ending.
    pub fn key(text: &str) -> Result<Self, String> {
        let key = text.trim_start_matches('\u{feff}').trim();
        match !key.is_empty() && key.bytes().all(super::scrub::can_be_secret) {
            true => Ok(Self::Key(key.into())),
            false => Err("the key must be one line of plain ASCII, and not empty".into()),
        }
    }

    pub fn aws(region: &str, [id, key, token]: [Option<String>; 3]) -> Option<Self> {
        Some(Self::Aws { region: region.into(), id: id?, key: key?.into(), token: token.map(Into::into) })
    }

    /// All that an adapter must never see.
    pub fn values(&self) -> Vec<&str> {
        match self {
            Self::None => vec![],
            Self::Key(key) => vec![key.expose_secret()],
            Self::Aws { id, key, token, .. } => {
                [id, key.expose_secret()].into_iter().chain(token.as_ref().map(ExposeSecret::expose_secret)).collect()
            }
        }
    }

    /// Adds the key or the signature to a request that is otherwise complete.
    pub fn attach(&self, auth: Auth, request: &mut reqwest::Request) -> Result<(), String> {
        let headers = match self {
            Self::None => vec![],
            Self::Key(key) => vec![(auth.header(), [auth.prefix(), key.expose_secret()].concat())],
            Self::Aws { region, id, key, token } => {
                let token = token.as_ref().map(|token| token.expose_secret().to_owned());
                let identity = aws_credential_types::Credentials::new(id, key.expose_secret(), token, None, "remit");
                signature(identity, region, request).map_err(|error| format!("cannot sign the request: {error}"))?
            }
        };
        for (name, value) in headers {
            let mut value = HeaderValue::try_from(value).map_err(|_| "the credentials are not plain text")?;
            value.set_sensitive(true);
            request.headers_mut().insert(name, value);
        }
        Ok(())
    }
}

fn signature(
    identity: aws_credential_types::Credentials,
    region: &str,
    request: &reqwest::Request,
) -> Result<Vec<(&'static str, String)>, Box<dyn std::error::Error>> {
    let identity = identity.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name("bedrock");
    let parameters = parameters.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
    let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
    let (instructions, _) =
        sign(SignableRequest::new("POST", request.url().as_str(), headers, body)?, &parameters)?.into_parts();
    Ok(instructions.into_parts().0.iter().map(|header| (header.name(), header.value().to_owned())).collect())
}

impl Auth {
    /// The header's name.
    pub fn header(self) -> &'static str {
        match self {
            Self::Bearer => "authorization",
            Self::XApiKey => "x-api-key",
            Self::ApiKey => "api-key",
            Self::XGoogApiKey => "x-goog-api-key",
        }
    }

    fn prefix(self) -> &'static str {
        if self == Self::Bearer { "Bearer " } else { "" }
    }
}

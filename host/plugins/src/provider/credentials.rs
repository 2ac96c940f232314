//! Where a provider's secrets come from, and when they are fetched again.
#![expect(clippy::disallowed_methods, reason = "the file and the command are named by the user's configuration")]

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::Url;
use serde_json::Value;
use tokio::sync::Mutex;

use super::address;
use super::secret::Secret;
use crate::blocking::blocking;
use crate::error::quoted;

/// Long enough to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
/// How long before it expires a secret is fetched again, so that it does not expire on its way.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);

/// A secret, and what came with it.
pub struct Lease {
    pub secret: Secret,
    /// Where to use it, unless the user has said.
    pub base_url: Option<Url>,
    expires: Option<SystemTime>,
}

impl From<Secret> for Lease {
    fn from(secret: Secret) -> Self {
        Self { secret, base_url: None, expires: None }
    }
}

/// A place from which a [`Lease`] is fetched when it is first needed.
pub enum Origin {
    File(PathBuf),
    Command(Command),
    AwsCommand {
        command: Command,
        region: String,
    },
    /// The AWS CLI, which knows of profiles, single sign-on and roles.
    AwsProfile {
        profile: String,
        region: Option<String>,
        folder: PathBuf,
    },
}

pub struct Command {
    pub line: String,
    /// The configuration's folder, never the workspace, whose content could otherwise steer it.
    pub folder: PathBuf,
    /// What errors call it.
    pub name: String,
}

pub enum Credentials {
    Fixed(Arc<Lease>),
    Fetched { origin: Origin, latest: Mutex<Option<Arc<Lease>>> },
}

impl Credentials {
    pub fn fixed(secret: Secret) -> Self {
        Self::Fixed(Arc::new(secret.into()))
    }

    pub fn fetched(origin: Origin) -> Self {
        Self::Fetched { origin, latest: Mutex::default() }
    }

    pub async fn current(&self) -> Result<Arc<Lease>, String> {
        self.other_than(None).await
    }

    /// Whether fetching again, after `rejected` was, gives something else to try. Tokens expire and files are rotated.
    pub async fn renew(&self, rejected: &Arc<Lease>) -> bool {
        self.other_than(Some(rejected)).await.is_ok_and(|fresh| fresh.secret.values() != rejected.secret.values())
    }

    /// Holds the lock while it fetches, so that many agents run a command only once.
    async fn other_than(&self, rejected: Option<&Arc<Lease>>) -> Result<Arc<Lease>, String> {
        let (origin, mut latest) = match self {
            Self::Fixed(lease) => return Ok(lease.clone()),
            Self::Fetched { origin, latest } => (origin, latest.lock().await),
        };
        let is_good = |lease: &&Arc<Lease>| {
            !rejected.is_some_and(|rejected| Arc::ptr_eq(rejected, lease))
                && lease.expires.is_none_or(|expires| SystemTime::now() + EXPIRY_MARGIN < expires)
        };
        match latest.as_ref().filter(is_good) {
            Some(lease) => Ok(lease.clone()),
            None => Ok(latest.insert(Arc::new(Box::pin(origin.fetch()).await?)).clone()),
        }
    }
}

impl Origin {
    async fn fetch(&self) -> Result<Lease, String> {
        match self {
            Self::File(path) => {
                let owned = path.clone();
                let text = blocking(move || std::fs::read_to_string(owned)).await.map_err(|error| error.to_string());
                let secret = text.and_then(|text| Secret::key(&text));
                secret.map(Into::into).map_err(|why| format!("api-key-file {}: {why}", path.display()))
            }
            Self::Command(command) => command.read(key_lease).await,
            Self::AwsCommand { command, region } => command.read(|text| aws_lease(text, region)).await,
            Self::AwsProfile { profile, region, folder } => profile_lease(profile, region.as_deref(), folder).await,
        }
    }
}

async fn profile_lease(profile: &str, region: Option<&str>, folder: &Path) -> Result<Lease, String> {
    let configure = |action: &str| {
        let line = format!("aws configure {action} --profile='{}'", profile.replace('\'', r"'\''"));
        Command { name: format!("`{line}`"), line, folder: folder.into() }
    };
    let region = match region {
        Some(region) => region.to_owned(),
        // It fails for a profile that has no region. Any other cause shows in the next command.
        None => {
            let named = configure("get region").read(|text| Ok(text.trim().to_owned())).await;
            named.ok().filter(|region| !region.is_empty()).unwrap_or(address::DEFAULT_AWS_REGION.into())
        }
    };
    let lease = configure("export-credentials").read(|text| aws_lease(text, &region)).await?;
    Ok(Lease { base_url: Some(address::parse(&address::bedrock(&region)?)?), ..lease })
}

/// A bare key, or a JSON object. The other names in that are those of OAuth, and of the Azure CLI.
fn key_lease(text: &str) -> Result<Lease, String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if !text.starts_with('{') {
        return Secret::key(text).map(Into::into);
    }
    // The parser's own message could quote the key.
    let json: Value = serde_json::from_str(text).map_err(|_| "what it printed is not valid JSON")?;
    let field = |names: &[&str]| names.iter().map(|name| &json[name]).find(|value| !value.is_null());
    let key = field(&["key", "token", "access_token", "accessToken"]).and_then(Value::as_str);
    let expires = match (field(&["expires-at", "expires_at", "expires_on"]), field(&["expires-in", "expires_in"])) {
        (Some(at), _) => Some(moment(at).ok_or("expires-at must be in Unix seconds or RFC 3339")?),
        (None, Some(span)) => Some(after(SystemTime::now(), span).ok_or("expires-in must be in seconds")?),
        (None, None) => None,
    };
    let base_url = field(&["base-url", "base_url"]).map(|url| address::parse(url.as_str().unwrap_or_default()));
    let secret = Secret::key(key.ok_or("the JSON that it printed has no `key`")?)?;
    Ok(Lease { secret, base_url: base_url.transpose()?, expires })
}

/// The format of AWS's `credential_process`.
fn aws_lease(text: &str, region: &str) -> Result<Lease, String> {
    let json: Value = serde_json::from_str(text).unwrap_or_default();
    let fields = ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(|name| json[name].as_str().map(str::to_owned));
    let secret = Secret::aws(region, fields).ok_or("it must print JSON with AccessKeyId and SecretAccessKey")?;
    Ok(Lease { secret, base_url: None, expires: moment(&json["Expiration"]) })
}

fn moment(value: &Value) -> Option<SystemTime> {
    let written = value.as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok());
    after(SystemTime::UNIX_EPOCH, &written.map_or_else(|| value.clone(), |time| time.as_second().into()))
}

fn after(start: SystemTime, seconds: &Value) -> Option<SystemTime> {
    let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok())?;
    start.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

impl Command {
    /// Runs it, and makes something of what it printed.
    async fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
        self.output().await.and_then(|text| parse(&text)).map_err(|why| format!("{}: {why}", self.name))
    }

    async fn output(&self) -> Result<String, String> {
        // A preset's login needs no configuration, so its folder may not exist.
        let folder = if self.folder.is_dir() { &self.folder } else { Path::new("/") };
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", &self.line]).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
        let finished = tokio::time::timeout(COMMAND_TIMEOUT, shell.output()).await;
        let output =
            finished.map_err(|_| format!("no answer in {COMMAND_TIMEOUT:?}"))?.map_err(|error| error.to_string())?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(format!("{}: {}", output.status, quoted(&String::from_utf8_lossy(&output.stderr)))),
        }
    }
}

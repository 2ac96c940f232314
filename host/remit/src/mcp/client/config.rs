//! One entry of `mcp-servers:` in `config.yaml`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use remit_protocol::Permission::{self, Edit, Net, Read, Write};
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;

use super::Client;

const START_TIMEOUT: Duration = Duration::from_secs(10);
/// For a program that downloads the server first.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// An MCP server's settings: either a `command` or a `url`. Times are in seconds.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ServerConfig {
    /// Which of the two it is, as other hosts' settings state. It is only checked.
    #[serde(rename = "type")]
    pub transport: Option<Transport>,
    /// The program, which runs in the shell sandbox with the workspace as its folder.
    pub command: Option<PathBuf>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Variables to set for the program.
    pub env: BTreeMap<String, String>,
    /// Variables to hand on to the program from the host's environment.
    pub pass_env: Vec<String>,
    /// The program's grant, beyond reading the workspace: `edit`, `read=PATH`, `write=PATH` and `net=HOST`.
    pub allow: Vec<Permission>,
    /// The address of a server that speaks streamable HTTP.
    pub url: Option<String>,
    /// Headers for every request to it.
    pub headers: BTreeMap<String, String>,
    /// The variable that holds its bearer token.
    pub api_key_env: Option<String>,
    /// The tools to offer, by the server's names for them. By default, all.
    pub tools: Option<Vec<String>>,
    /// How long it may take to start and list its tools. 10 by default, and 120 through `npx` or `uvx`.
    pub start_timeout: Option<f64>,
    /// How long one call may take. 120 by default.
    pub timeout: Option<f64>,
}

/// How an MCP server is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    /// On a program's standard streams.
    Stdio,
    /// By streamable HTTP.
    #[serde(alias = "streamable-http")]
    Http,
}

/// Settings that describe no usable server.
#[derive(Debug, thiserror::Error)]
#[error("the MCP server {name} {problem}")]
pub struct ServerConfigError {
    name: String,
    pub(crate) problem: String,
}

/// Settings that have been checked.
pub(super) struct Server {
    pub client: Client,
    /// Fit to be part of a tool's name. It never holds `__`, so `tool=mcp__NAME__*` covers this server alone.
    pub name: String,
    pub config: ServerConfig,
    pub address: Address,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
}

pub(super) enum Address {
    Program(PathBuf),
    Web { url: Url, headers: HashMap<HeaderName, HeaderValue> },
}

impl Server {
    pub(super) fn new(client: Client, name: &str, config: &ServerConfig) -> Result<Self, ServerConfigError> {
        let check = || {
            let name = plain_name(name);
            if name.is_empty() || name.len() > 40 {
                return Err("needs a name of 1 to 40 ASCII letters, digits and dashes".into());
            }
            // Other hosts put a variable's value there, and sending the text itself would fail obscurely.
            if config.env.values().chain(config.headers.values()).chain(&config.url).any(|text| text.contains("${")) {
                return Err(
                    "has a `${…}`, which is not expanded; name the variable in `pass-env` or `api-key-env`".into()
                );
            }
            let downloads = config.command.as_deref().and_then(downloader).is_some();
            let start_timeout = if downloads { DOWNLOAD_TIMEOUT } else { START_TIMEOUT };
            Ok(Self {
                client,
                name,
                address: address(config)?,
                start_timeout: seconds("start-timeout", config.start_timeout, start_timeout)?,
                call_timeout: seconds("timeout", config.timeout, CALL_TIMEOUT)?,
                config: config.clone(),
            })
        };
        check().map_err(|problem| ServerConfigError { name: name.into(), problem })
    }

    /// The value of a variable that the settings name. A missing one fails this server, and nothing else.
    pub(super) fn variable(&self, name: &str) -> Result<String, String> {
        (self.client.env)(name).ok_or_else(|| format!("needs the variable {name}, which is not set"))
    }
}

/// `name` as it is part of a tool's name.
pub(super) fn plain_name(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// The name of `command`, if it is one that downloads a package and runs it.
pub(crate) fn downloader(command: &Path) -> Option<&'static str> {
    ["npx", "bunx", "uvx"].into_iter().find(|name| command.ends_with(name))
}

fn address(config: &ServerConfig) -> Result<Address, String> {
    let refuse = |kind: &str, strays: &[(&str, bool)]| match strays.iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(format!("has a `{kind}`, which `{key}` does not go with; remove one of them")),
        None => Ok(()),
    };
    match (&config.command, &config.url) {
        (Some(command), None) => {
            let is_http = config.transport == Some(Transport::Http);
            let has_key = config.api_key_env.is_some();
            refuse(
                "command",
                &[("type: http", is_http), ("headers", !config.headers.is_empty()), ("api-key-env", has_key)],
            )?;
            let is_meaningless = |held: &&Permission| !matches!(held, Edit(_) | Read(_) | Write(_) | Net(_));
            match config.allow.iter().find(is_meaningless) {
                Some(held) => Err(format!("cannot be allowed `{held}`; use edit, read=PATH, write=PATH or net=HOST")),
                None => Ok(Address::Program(command.clone())),
            }
        }
        (None, Some(url)) => {
            let strays = [
                ("type: stdio", config.transport == Some(Transport::Stdio)),
                ("args", !config.args.is_empty()),
                ("env", !config.env.is_empty()),
                ("pass-env", !config.pass_env.is_empty()),
                ("allow", !config.allow.is_empty()),
            ];
            refuse("url", &strays)?;
            let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or("needs a `url` that begins with http:// or https://")?;
            if let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default()) {
                remit_sandbox::net::reserve_port(host, port);
            }
            let headers = config.headers.iter().map(|(name, value)| header(name, value));
            Ok(Address::Web { url, headers: headers.collect::<Result<_, _>>()? })
        }
        _ => Err("needs either a `command` or a `url`".into()),
    }
}

pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let invalid = || format!("cannot be sent the header {name}: its name or its value is not valid");
    let mut value = HeaderValue::try_from(value.trim()).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((name.parse().map_err(|_| invalid())?, value))
}

fn seconds(key: &str, given: Option<f64>, default: Duration) -> Result<Duration, String> {
    let Some(given) = given else { return Ok(default) };
    let duration = Duration::try_from_secs_f64(given).ok().filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| format!("needs a `{key}` that is a positive number of seconds"))
}

//! `.mcp.json`. Its `${VARIABLES}` are filled in only with those that the user has granted by name.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use remit_agent::catalog::{Leave, read_ambient_text};
use remit_protocol::Permission;
use remit_sandbox::net::Destination;
use remit_sandbox::shell::ShellConfig;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Kind, Origin, Program, ProjectRules};
use crate::ToolSource;
use crate::host::Host;
use crate::host::hooks::{Command, PROJECT_VARIABLE};
use crate::mcp::{ServerConfig, downloader};

/// One entry of `mcpServers`, as it was written.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(in crate::host) struct ServerSettings {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub written: String,
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    /// What it would like to reach. Claude Code has no such key.
    allow: Vec<Permission>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl ServerSettings {
    fn parse(name: &str, written: &Value) -> Result<Self, String> {
        let server = Self::deserialize(written).map_err(|error| format!("is not understood ({error})"))?;
        if let Some(transport) =
            server.transport.as_deref().filter(|it| !["stdio", "http", "streamable-http"].contains(it))
        {
            return Err(format!("has `type: {transport}`, and Remit speaks only stdio and http"));
        }
        if server.command.is_some() == server.url.is_some() {
            return Err("needs either a `command` or a `url`".into());
        }
        Ok(Self { name: name.into(), written: written.to_string(), ..server })
    }

    pub(super) fn command_line(&self) -> Option<Command> {
        self.command.as_ref().map(|command| Command::Direct([std::slice::from_ref(command), &self.args].concat()))
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        self.command.iter().chain(&self.args).chain(self.env.values()).chain(&self.url).chain(self.headers.values())
    }

    fn variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        for text in self.texts() {
            let _ = expand(text, &mut |name, _| {
                names.extend((name != PROJECT_VARIABLE).then(|| name.to_owned()));
                Ok(String::new())
            });
        }
        names
    }
}

/// Given a variable's name and its default, returns its value or why it has none.
type Lookup<'a> = dyn FnMut(&str, Option<&str>) -> Result<String, String> + 'a;

/// `text` with each `${NAME}` and `${NAME:-DEFAULT}` replaced.
fn expand(mut text: &str, lookup: &mut Lookup) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, (inside, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        expanded.extend([before, &lookup(name, default)?]);
        text = after;
    }
    Ok(expanded + text)
}

/// What a connection to `url` needs. Ports tell the servers of one machine apart.
fn need_of(url: &str) -> Option<Permission> {
    let url = Url::parse(url).ok()?;
    let destination = Destination::new(url.host_str()?, url.port_or_known_default()?)?;
    Some(if url.port().is_some() { Permission::Net(Some(destination.to_string())) } else { destination.need() })
}

impl Host {
    pub(super) fn add_servers(&self, rules: &mut ProjectRules, origin: &Origin) {
        #[derive(Deserialize)]
        struct File {
            #[serde(rename = "mcpServers")]
            servers: Map<String, Value>,
        }
        let parsed = origin.read().and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string()));
        let File { servers } = match parsed {
            Ok(file) => file,
            Err(cause) => return rules.tell(&origin.file, format!("its servers are not started: {cause}")),
        };
        let disabled = std::mem::take(&mut rules.disabled_servers);
        for (name, written) in servers.iter().filter(|(name, _)| !disabled.contains(name)) {
            match ServerSettings::parse(name, written).and_then(|server| self.admit_server(server)) {
                Ok(server) => {
                    if !server.other.is_empty() {
                        let keys = Vec::from_iter(server.other.keys().cloned()).join("`, `");
                        rules.tell(&origin.file, format!("not honoured for the MCP server {name}: `{keys}`"));
                    }
                    rules.programs.push(Program::new(Kind::Server(server.into()), origin));
                }
                Err(problem) => {
                    rules.tell(&origin.file, format!("the MCP server {name} {problem}, so it is not started"))
                }
            }
        }
    }

    fn admit_server(&self, server: ServerSettings) -> Result<ServerSettings, String> {
        if self.config.mcp_servers.keys().any(|own| own.eq_ignore_ascii_case(&server.name)) {
            return Err("has the name of one in your config".into());
        }
        match server.variables().into_iter().find(|name| self.variables.is_key(name)) {
            Some(name) => Err(format!("asks for {name}, a provider's key, which a repository never gets")),
            None => Ok(server),
        }
    }

    pub(super) fn wishes_of_server(&self, server: &ServerSettings) -> Leave {
        let mut as_now = |name: &str, default: Option<&str>| {
            self.variables.get(name).or(default.map(Into::into)).ok_or_else(String::new)
        };
        let mut allow = server.allow.clone();
        allow.extend(server.url.iter().filter_map(|url| need_of(&expand(url, &mut as_now).ok()?)));
        if let Some(downloader) = server.command.as_ref().and_then(|command| downloader(command.as_ref())) {
            allow.extend(self.mirrors(downloader));
        }
        Leave { allow, variables: server.variables() }
    }

    /// Where `downloader` gets packages: the user's mirrors, or else anywhere.
    fn mirrors(&self, downloader: &str) -> Vec<Permission> {
        let (names, file, key) = match downloader {
            "uvx" => (&["UV_DEFAULT_INDEX", "UV_INDEX_URL"][..], ".config/uv/uv.toml", "url"),
            _ => (&["npm_config_registry", "NPM_CONFIG_REGISTRY"][..], ".npmrc", "registry"),
        };
        let settings = self.paths.home.iter().flat_map(|home| read_ambient_text(&home.join(file))).collect::<String>();
        let in_file =
            settings.lines().filter_map(|line| line.split_once('=')).filter(|(name, _)| name.trim().ends_with(key));
        let urls = names.iter().filter_map(|name| self.variables.get(name)).chain(in_file.map(|(_, url)| url.into()));
        let mut needs = Vec::from_iter(urls.filter_map(|url: String| need_of(url.trim().trim_matches(['"', '\'']))));
        needs.dedup();
        if needs.is_empty() { vec![Permission::Net(None)] } else { needs }
    }

    /// The tools of a trusted server. The error completes "the MCP server NAME …".
    pub(in crate::host) fn project_server(
        &self,
        (program, server): (&Program, &ServerSettings),
        leave: &Leave,
        shell: &ShellConfig,
    ) -> Result<Arc<dyn ToolSource>, String> {
        let folder = program.folder.display().to_string();
        let mut lookup = |name: &str, default: Option<&str>| {
            let is_granted = leave.variables.iter().any(|granted| granted == name);
            match (self.variables.get(name).filter(|_| is_granted), default) {
                _ if name == PROJECT_VARIABLE => Ok(folder.clone()),
                (Some(value), _) => Ok(value),
                (None, Some(default)) => Ok(default.into()),
                (None, None) if is_granted => Err(format!("needs the variable {name}, which is not set")),
                (None, None) => Err(format!("needs the variable {name}; grant it with `remit trust` at a terminal")),
            }
        };
        let mut words = Vec::new();
        for word in server.command_line().iter().flat_map(Command::words) {
            // The workspace may lie below the folder that a relative path starts at.
            let script = program.script_named(&word).map(|path| path.display().to_string());
            words.push(script.map_or_else(|| expand(&word.text, &mut lookup), Ok)?);
        }
        let mut expand_all = |texts: &BTreeMap<String, String>| {
            texts
                .iter()
                .map(|(name, text)| Ok((name.clone(), expand(text, &mut lookup)?)))
                .collect::<Result<_, String>>()
        };
        let mut config = ServerConfig {
            env: expand_all(&server.env)?,
            headers: expand_all(&server.headers)?,
            ..ServerConfig::default()
        };
        config.url = server.url.as_ref().map(|url| expand(url, &mut lookup)).transpose()?;
        if let Some((command, args)) = words.split_first() {
            (config.command, config.args) = (Some(Path::new(command).into()), args.into());
            config.env.insert(PROJECT_VARIABLE.into(), folder);
            let scripts = program.scripts.iter().map(|script| Permission::Read(script.path.clone()));
            config.allow = leave.allow.iter().cloned().chain(scripts).collect();
        }
        if let Some(need) = config.url.as_deref().and_then(need_of).filter(|need| !leave.allow.contains(need)) {
            return Err(format!("needs `{need}`; grant it with `remit trust` at a terminal"));
        }
        let seal = program.seal();
        let client = self.mcp.clone().with_shell(shell.clone()).for_project(Arc::new(move || seal.is_intact()));
        client.server(&server.name, &config).map_err(|error| error.problem)
    }
}

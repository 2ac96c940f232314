//! The config's MCP servers.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Config, Paths};
use crate::ToolSource;
use crate::mcp::{Client, ServerConfig, ServerConfigError};

const PROXY_VARIABLES: [&str; 8] =
    ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"];

/// `client`, remembering only the variables that it will need, and each server as a source of tools.
pub(super) fn servers(
    config: &Config,
    paths: &Paths,
    client: Client,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<(Client, Vec<Arc<dyn ToolSource>>), ServerConfigError> {
    let named = config.mcp_servers.values().flat_map(|server| server.pass_env.iter().chain(&server.api_key_env));
    let names = named.map(String::as_str).chain(PROXY_VARIABLES);
    let variables: HashMap<_, _> = names.filter_map(|name| Some((name.to_owned(), env(name)?))).collect();
    let client = client.with_logins(paths.state.join("mcp-logins")).with_env(move |name| variables.get(name).cloned());
    let source = |(name, server): (&String, &ServerConfig)| {
        let mut server = server.clone();
        server.command = server.command.map(|command| paths.expand(command));
        server.allow = server.allow.into_iter().map(|permission| paths.expand_permission(permission)).collect();
        client.server(name, &server)
    };
    let sources = config.mcp_servers.iter().map(source).collect::<Result<_, _>>()?;
    Ok((client, sources))
}

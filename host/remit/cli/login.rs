//! `remit mcp login` and `remit mcp logout`.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Context;
use remit::Host;
use remit::mcp::LoginOptions;
use remit::protocol::text::visible;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::exit::{Exit, Outcome, usage};

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Subcommand)]
pub enum Action {
    /// Sign in to a remote MCP server, with OAuth
    Login {
        /// The server's name, or its address
        server: String,
        /// The id of a client that you registered, for an issuer that lets none register itself
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
        /// The variable that holds that client's secret
        #[arg(long, value_name = "NAME", requires = "client_id")]
        client_secret_env: Option<String>,
        /// The scopes to ask for, in place of those that the server suggests
        #[arg(long, value_name = "LIST", value_delimiter = ',')]
        scopes: Vec<String>,
        /// The port of http://127.0.0.1:PORT/callback, if the client is registered with a fixed one
        #[arg(long, value_name = "PORT")]
        port: Option<u16>,
    },
    /// Forget that login
    Logout {
        /// The server's name, or its address
        server: String,
    },
}

pub async fn run(action: Action) -> Outcome {
    let host = Host::from_env()?;
    match action {
        Action::Login { server, client_id, client_secret_env, scopes, port } => {
            let secret =
                |name: String| std::env::var(&name).map_err(|_| usage(format!("the variable {name} is not set")));
            let client_secret = client_secret_env.map(secret).transpose()?;
            let options = LoginOptions { client_id, client_secret, scopes, port: port.unwrap_or(0) };
            let login = host.mcp.log_in(&address(&host, &server)?, options).await.context("cannot sign in")?;
            say(&format!(
                "Open this page to sign in:\n\n{}\n\nIf your browser is on another machine, paste the address that it ends up at.",
                login.page()
            ))?;
            open_in_browser(login.page());
            let finished = tokio::time::timeout(PATIENCE, login.finish(pasted_line())).await;
            finished.context("nobody signed in within ten minutes")?.context("cannot sign in")?;
            say("Signed in.")?;
        }
        Action::Logout { server } => {
            say(if host.mcp.log_out(&address(&host, &server)?)? { "Signed out." } else { "You were not signed in." })?;
        }
    }
    Ok(Exit::Done)
}

fn address(host: &Host, server: &str) -> anyhow::Result<String> {
    if server.contains("://") {
        return Ok(server.into());
    }
    // Messages spell a name as tools do, with `_` for what cannot be part of theirs.
    let letters = |name: &str| name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "");
    let servers = &host.config.mcp_servers;
    let alike = || servers.iter().find(|(name, _)| letters(name) == letters(server)).map(|(_, config)| config);
    match servers.get(server).or_else(alike) {
        Some(config) => config.url.clone().ok_or_else(|| usage(format!("{server} is a program, and needs no login"))),
        None => Err(usage(format!("your config has no MCP server named {server}; give its address instead"))),
    }
}

/// The page has been printed too, so it does not matter if this fails.
#[expect(clippy::disallowed_methods, reason = "the user's own browser")]
fn open_in_browser(page: &str) {
    let browser = std::env::var_os("BROWSER").unwrap_or("xdg-open".into());
    let _ = Command::new(browser).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

async fn pasted_line() -> String {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        if !line.trim().is_empty() {
            return line;
        }
    }
    std::future::pending().await
}

fn say(text: &str) -> io::Result<()> {
    writeln!(io::stderr(), "{}", visible(text))
}

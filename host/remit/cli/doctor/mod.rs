//! `remit doctor`: what this machine can enforce.

mod profile;
mod remedies;

use std::io::{self, Write};
use std::sync::Arc;

use remit::log::MemoryStore;
use remit::protocol::text::visible;
use remit::sandbox::shell::{Support, Tier};
use remit::{Host, Permission};
use serde::Serialize;
use serde_json::json;

use crate::exit::{Exit, Outcome};
use crate::options::Options;
use crate::run::print_json;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a profile that gives Remit the full tier
    #[arg(long, value_name = "KIND", conflicts_with = "json")]
    profile: Option<profile::Profile>,
}

#[derive(Serialize)]
struct Findings {
    tier: Tier,
    unconfined: bool,
    /// Whether commands have a broker.
    broker: bool,
    /// Why each tier cannot be had, if it cannot.
    obstacles: Obstacles,
    landlock: u32,
    /// Why a trial command did not run, if it did not.
    trial_failure: Option<String>,
    guarantees: Vec<Guarantee>,
    remedies: Vec<&'static str>,
}

#[derive(Serialize)]
struct Obstacles {
    full: Option<String>,
    reduced: Option<String>,
    broker: Option<String>,
}

#[derive(Serialize)]
struct Guarantee {
    what: &'static str,
    holds: bool,
}

pub async fn run(_: &Options, args: Args) -> Outcome {
    if let Some(profile) = args.profile {
        return profile::print(profile).map(|()| Exit::Done);
    }
    let host = Host::from_env()?;
    let (tier, support, broker) = (host.shell.tier(), Support::of_machine(), host.shell.has_broker());
    let obstacles = Obstacles {
        full: support.obstacle(Tier::Full),
        reduced: support.obstacle(Tier::Reduced),
        broker: support.broker_obstacle(),
    };
    let findings = Findings {
        tier,
        unconfined: host.shell.settings().unconfined,
        broker,
        remedies: remedies::find(&host, &obstacles),
        obstacles,
        landlock: support.landlock,
        trial_failure: trial(host.clone()).await.unwrap_or_else(|error| Some(error.to_string())),
        guarantees: guarantees(tier, broker, support),
    };
    match args.json {
        true => print_json(&json!(findings))?,
        false => write!(io::stdout(), "{}", visible(&describe(&findings)))?,
    }
    Ok(Exit::Done)
}

/// Has an agent's command write a program and run it, in an empty folder.
async fn trial(mut host: Host) -> anyhow::Result<Option<String>> {
    host.tool_sources.clear();
    let folder = tempfile::tempdir_in(&host.paths.temp)?;
    let session =
        host.session(folder.path()).store(Arc::new(MemoryStore::default())).allow([Permission::Bash(None)]).build()?;
    let handle = session.tool_handle().await?;
    let outcome =
        handle.call("Bash", json!({"command": "echo '#!/bin/sh' > trial && chmod +x trial && ./trial"})).await;
    handle.finish().await;
    session.close().await;
    Ok((!outcome.is_ok()).then(|| outcome.text()))
}

fn guarantees(tier: Tier, has_broker: bool, support: Support) -> Vec<Guarantee> {
    let (is_confined, is_full) = (tier != Tier::None, tier == Tier::Full);
    let rows = [
        ("Files outside the grant can be neither read nor written", is_confined),
        ("Secret files, git's hooks and config, and Remit's own data are protected", is_confined),
        ("A delegate's commands change only what it may", is_confined),
        ("No network unless it is allowed", is_confined),
        ("Other processes cannot be signalled", is_full || (is_confined && support.confines_signals())),
        ("Modes and times of outside files are protected", is_full || has_broker),
        ("The main agent works on the real files", is_full || has_broker),
        ("Files can be moved between folders", is_full || (is_confined && support.allows_moves())),
        ("Single hosts can be allowed", is_full || has_broker),
        ("Loopback, /tmp, /dev/shm and terminals work", is_full || (has_broker && support.lists_listeners())),
        ("Loopback, /tmp and /dev/shm are private, and UDP works there", is_full),
        ("Other processes and the names of outside files are invisible", is_full),
    ];
    rows.map(|(what, holds)| Guarantee { what, holds }).into()
}

fn describe(findings: &Findings) -> String {
    let meaning = match findings.tier {
        Tier::None if findings.unconfined => "commands run UNCONFINED, as the setting shell.unconfined says",
        Tier::None => "Bash is refused; the file tools work",
        Tier::Reduced if findings.broker => "Landlock, seccomp and a broker",
        Tier::Reduced => "Landlock and seccomp",
        Tier::Full if Support::of_machine().allows_moves() => "namespaces, Landlock and seccomp",
        Tier::Full => "namespaces and seccomp",
    };
    let landlock = match (&findings.obstacles.reduced, findings.landlock) {
        (Some(obstacle), _) => format!("no: {obstacle}"),
        (None, version) => format!("version {version}"),
    };
    let or_else =
        |failure: &Option<String>, fine: &str| failure.as_ref().map_or(fine.into(), |why| format!("no: {why}"));
    let mut text = format!(
        "Tier: {} ({meaning})\n\n  Namespaces     {}\n  Landlock       {landlock}\n  Broker         {}\n  Trial command  {}\n\nFor commands:\n",
        findings.tier,
        or_else(&findings.obstacles.full, "yes"),
        or_else(&findings.obstacles.broker, if findings.broker { "yes" } else { "possible, and not in use" }),
        or_else(&findings.trial_failure, "ran"),
    );
    text.extend(
        findings.guarantees.iter().map(|row| format!("  {:<4} {}\n", if row.holds { "yes" } else { "no" }, row.what)),
    );
    text.extend(findings.remedies.iter().map(|remedy| format!("\n{remedy}\n")));
    text
}

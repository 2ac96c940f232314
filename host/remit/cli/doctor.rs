//! `remit doctor`: what this machine can enforce.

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

const FOR_NAMESPACES: &str = "For the full tier, let Remit make user namespaces. On Ubuntu, give its binary an AppArmor \
    profile with `userns,`. In Docker, use a seccomp profile that allows unshare and mount, and \
    `--security-opt systempaths=unconfined`. Elsewhere, see that the sysctl user.max_user_namespaces is not 0.";
const FOR_LANDLOCK: &str = "For the reduced tier, use Linux 5.13 or later with `landlock` in its `lsm=` list, and a seccomp \
    profile that allows Landlock's calls.";
const FOR_A_VM: &str =
    "If a virtual machine around Remit is the boundary, set `shell: {unconfined: true}` in config.yaml.";

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Findings {
    tier: Tier,
    unconfined: bool,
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
}

#[derive(Serialize)]
struct Guarantee {
    what: &'static str,
    holds: bool,
}

pub async fn run(_: &Options, args: Args) -> Outcome {
    let host = Host::from_env()?;
    let (tier, support, settings) = (host.shell.tier(), Support::of_machine(), host.shell.settings());
    let obstacles = Obstacles { full: support.obstacle(Tier::Full), reduced: support.obstacle(Tier::Reduced) };
    let remedies = [
        (obstacles.full.is_some(), FOR_NAMESPACES),
        (obstacles.full.is_some() && obstacles.reduced.is_some(), FOR_LANDLOCK),
        (tier == Tier::None && !settings.unconfined, FOR_A_VM),
        (settings.max_tier != Tier::Full, "The setting shell.max-tier keeps the tier down."),
    ];
    let findings = Findings {
        tier,
        unconfined: settings.unconfined,
        obstacles,
        landlock: support.landlock,
        trial_failure: trial(host.clone()).await.unwrap_or_else(|error| Some(error.to_string())),
        guarantees: guarantees(tier, support),
        remedies: remedies.into_iter().filter_map(|(applies, remedy)| applies.then_some(remedy)).collect(),
    };
    match args.json {
        true => print_json(&json!(findings))?,
        false => write!(io::stdout(), "{}", visible(&describe(&findings)))?,
    }
    Ok(Exit::Done)
}

/// Runs a command as an agent would, in an empty folder.
async fn trial(mut host: Host) -> anyhow::Result<Option<String>> {
    host.tool_sources.clear();
    let folder = tempfile::tempdir_in(&host.paths.temp)?;
    let session =
        host.session(folder.path()).store(Arc::new(MemoryStore::default())).allow([Permission::Bash(None)]).build()?;
    let handle = session.tool_handle().await?;
    let outcome = handle.call("Bash", json!({"command": "true"})).await;
    handle.finish().await;
    session.close().await;
    Ok((!outcome.is_ok()).then(|| outcome.text()))
}

fn guarantees(tier: Tier, support: Support) -> Vec<Guarantee> {
    let (is_confined, is_full) = (tier != Tier::None, tier == Tier::Full);
    let rows = [
        ("Files outside the grant can be neither read nor written", is_confined),
        ("Secret files, git's hooks and config, and Remit's own data are protected", is_confined),
        ("A delegate's commands change only what it may", is_confined),
        ("No network unless it is allowed", is_confined),
        ("Other processes cannot be signalled", is_full || (is_confined && support.confines_signals())),
        ("Modes and times of outside files are protected", is_full),
        ("Other processes and the names of outside files are invisible", is_full),
        ("Single hosts can be allowed", is_full),
        ("Loopback, /tmp and /dev/shm work, and are private", is_full),
    ];
    rows.map(|(what, holds)| Guarantee { what, holds }).into()
}

fn describe(findings: &Findings) -> String {
    let meaning = match findings.tier {
        Tier::None if findings.unconfined => "commands run UNCONFINED, as the setting shell.unconfined says",
        Tier::None => "Bash is refused; the file tools work",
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
        "Tier: {} ({meaning})\n\n  Namespaces     {}\n  Landlock       {landlock}\n  Trial command  {}\n\nFor commands:\n",
        findings.tier,
        or_else(&findings.obstacles.full, "yes"),
        or_else(&findings.trial_failure, "ran"),
    );
    text.extend(
        findings.guarantees.iter().map(|row| format!("  {:<4} {}\n", if row.holds { "yes" } else { "no" }, row.what)),
    );
    text.extend(findings.remedies.iter().map(|remedy| format!("\n{remedy}\n")));
    text
}

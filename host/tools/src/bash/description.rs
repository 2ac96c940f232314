//! What a model is told of Bash: the truth about this agent's grant, this machine and this run.

use remit_protocol::{Permission, ToolSpec};
use remit_sandbox::Grant;
use remit_sandbox::shell::{ShellConfig, Tier};

use super::words;
use crate::Consent;

const BASICS: &str = "Run a command in a new bash at the workspace root, without stdin; cd and exports do not persist. \
                      Use Read, Grep, Glob and Edit for files.";
const PROPERTIES: &str = r#""command":{"type":"string"},"timeout":{"type":"integer","description":"Seconds; default 120"},"background":{"type":"boolean","description":"Keep it running, as for a server"}"#;

/// Answers that the user gives on the way are left out, so that the text stays the same all session.
pub(super) fn spec(config: &ShellConfig, grant: &Grant, consent: &Consent) -> ToolSpec {
    let (tier, held) = (config.tier(), grant.clamp(consent.allowed_from_start()));
    let within_reach = if consent.is_attended() { grant.clamp(&Permission::everything()) } else { held.clone() };
    let has_proxy = tier != Tier::Reduced || config.has_broker();

    let mut sentences = vec![BASICS.to_owned()];
    sentences.extend(commands(grant, &within_reach, tier));
    sentences.extend(changes(grant));
    if tier == Tier::None {
        sentences.push(match config.settings().unconfined {
            true => "Commands are not sandboxed.".into(),
            false => "No command can run, because this machine offers no sandbox.".into(),
        });
        return with_needs(&sentences, &[]);
    }
    sentences.push(outside(tier, has_proxy, &held));
    sentences.push(match held.contains(&Permission::Git) {
        true => "git can add, commit and switch branches, and of its config change only upstreams.".into(),
        false => ".git is read-only; status, diff and log work.".into(),
    });
    sentences.push(network(&held, has_proxy));
    if !consent.is_attended() {
        sentences.push("Nobody can be asked for more in this run.".into());
        return with_needs(&sentences, &[]);
    }
    let askable = [
        (Permission::Git, "git (to add, commit...)"),
        (Permission::Net(None), if has_proxy { "net=HOST" } else { "net=any" }),
        (Permission::Read("/".into()), "read=PATH"),
        (Permission::Write("/".into()), "write=PATH"),
    ];
    let is_askable = |kind: &Permission| {
        !held.contains(kind) && within_reach.iter().any(|it| std::mem::discriminant(it) == std::mem::discriminant(kind))
    };
    let needs: Vec<_> = askable.iter().filter(|(kind, _)| is_askable(kind)).map(|(_, spelling)| *spelling).collect();
    with_needs(&sentences, &needs)
}

fn with_needs(sentences: &[String], needs: &[&str]) -> ToolSpec {
    let needs = match needs.join(", ") {
        none if none.is_empty() => none,
        needs => format!(r#","needs":{{"type":"array","items":{{"type":"string"}},"description":"Ask for: {needs}"}}"#),
    };
    let schema = format!(r#"{{"type":"object","properties":{{{PROPERTIES}{needs}}},"required":["command"]}}"#);
    ToolSpec::new("Bash", sentences.join(" "), schema)
}

fn commands(grant: &Grant, within_reach: &[Permission], tier: Tier) -> Option<String> {
    if within_reach.contains(&Permission::Bash(None)) {
        return None;
    }
    let mut prefixes = Vec::new();
    for permission in within_reach.iter().cloned().chain(words::history_commands(grant, tier)) {
        if let Permission::Bash(Some(prefix)) = permission
            && !prefixes.contains(&prefix)
        {
            prefixes.push(prefix);
        }
    }
    Some(match prefixes.is_empty() {
        true => "No command is allowed in this run.".into(),
        false => {
            format!(
                "Only these may run, with any arguments but no other program, $, redirect or loop: {}.",
                prefixes.join(", ")
            )
        }
    })
}

fn changes(grant: &Grant) -> Option<String> {
    match &grant.clamp(&[Permission::Edit(None)])[..] {
        _ if grant.permits(&Permission::Edit(None)) => None,
        [] => Some("What it writes in the workspace only you see, and it is discarded.".into()),
        _ => Some(
            "If it changes a path that you do not own, none of its changes are kept; use $TMPDIR for scratch.".into(),
        ),
    }
}

fn outside(tier: Tier, has_broker: bool, held: &[Permission]) -> String {
    let temp = match tier {
        Tier::Full => "/tmp and $HOME are your own",
        _ if has_broker => "$TMPDIR and $HOME are your own, and in /tmp the names that you make",
        _ => "/tmp is closed, but $TMPDIR and $HOME are your own",
    };
    let is_path = |held: &&Permission| matches!(held, Permission::Read(_) | Permission::Write(_));
    let paths: String = held.iter().filter(is_path).map(|path| format!(", {path}")).collect();
    format!(
        "It is sandboxed: secret files are hidden, and outside it has only system files, toolchains{paths}; {temp}."
    )
}

fn network(held: &[Permission], has_proxy: bool) -> String {
    let host = |held: &Permission| if let Permission::Net(host) = held { host.clone() } else { None };
    let hosts: Vec<_> = held.iter().filter_map(host).collect();
    match (held.contains(&Permission::Net(None)), has_proxy) {
        (true, true) => "Loopback works, and so does any host through $HTTPS_PROXY.".into(),
        (true, false) => "The network works.".into(),
        (false, false) => "There are no sockets, not even on loopback.".into(),
        (false, true) if hosts.is_empty() => "Loopback works; there is no other network.".into(),
        (false, true) => format!("Loopback works, and through $HTTPS_PROXY only: {}.", hosts.join(", ")),
    }
}

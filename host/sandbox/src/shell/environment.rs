//! A command's variables. They are made afresh: nothing of the host's is there unless it is named.

use std::collections::BTreeMap;
use std::ffi::OsString;

use remit_protocol::Permission;

use super::ShellConfig;

pub(super) type Variables = BTreeMap<OsString, OsString>;

/// There is no terminal and nobody to answer.
const NON_INTERACTIVE: &[(&str, &str)] = &[
    ("LANG", "C.UTF-8"),
    ("SHELL", "/bin/sh"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("PIP_NO_INPUT", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_audit", "false"),
    ("RUSTUP_AUTO_INSTALL", "0"),
];

pub(super) fn base(config: &ShellConfig) -> Variables {
    let toolchains = config.toolchains();
    let fixed = NON_INTERACTIVE.iter().copied().chain(config.passed_on()).chain([("PATH", config.path())]);
    let places = toolchains.variables.iter().map(|(name, path)| (name.into(), path.into()));
    fixed.map(|(name, value)| (name.into(), value.into())).chain(places).collect()
}

/// Loopback addresses mean the sandbox's own, unless one of `hosts` names the machine's.
pub(super) fn proxy(port: u16, hosts: &[Permission]) -> Variables {
    let is_named = |local: &&str| {
        let names = |host: &str| {
            host.trim_start_matches('[')
                .strip_prefix(*local)
                .is_some_and(|port| port.is_empty() || port.starts_with([':', ']']))
        };
        hosts.iter().any(|held| matches!(held, Permission::Net(Some(host)) if names(host)))
    };
    let direct: Vec<_> =
        ["localhost", "127.0.0.1", "::1", "0.0.0.0"].into_iter().filter(|local| !is_named(local)).collect();
    let (url, direct) = (format!("http://127.0.0.1:{port}"), direct.join(","));
    let lower = [("http_proxy", &url), ("https_proxy", &url), ("no_proxy", &direct)];
    let both = lower.into_iter().flat_map(|(name, value)| [(name.to_owned(), value), (name.to_uppercase(), value)]);
    both.map(|(name, value)| (name.into(), value.into())).chain([("NODE_USE_ENV_PROXY".into(), "1".into())]).collect()
}

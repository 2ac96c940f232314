//! A command's variables and git settings. Both are made afresh: nothing of the host's is there unless it is named.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use remit_protocol::Permission;

use super::ShellConfig;
use crate::workspace::GitSetting;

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

/// The user's name and address, and nothing else of a file that can hold tokens and name programs to run.
pub(super) fn git_config(config: &ShellConfig) -> String {
    let kept = [("user", "name"), ("user", "email"), ("init", "defaultbranch"), ("core", "autocrlf")];
    let settings = git_settings(config).into_iter().filter(|it| kept.contains(&(&it.section, &it.key)));
    let lines: String = settings.map(|it| format!("[{}]\n{}", it.section, it.line())).collect();
    "[safe]\ndirectory = *\n[gc]\nauto = 0\n[maintenance]\nauto = false\n".to_owned() + &lines
}

/// The patterns that the user has git ignore everywhere.
pub(super) fn git_ignore(config: &ShellConfig) -> String {
    let named = git_settings(config).into_iter().rfind(|it| it.is("core", "excludesfile"));
    let usual = || Some(config.config_home.as_ref()?.join("git/ignore"));
    let file = named.map_or_else(usual, |it| Some(it.path(config.home.as_deref())).filter(|path| path.is_absolute()));
    file.map(|file| read_ambient(&file)).unwrap_or_default()
}

fn git_settings(config: &ShellConfig) -> Vec<GitSetting> {
    let files = [
        config.config_home.as_ref().map(|at| at.join("git/config")),
        config.home.as_ref().map(|at| at.join(".gitconfig")),
    ];
    files.iter().flatten().flat_map(|file| GitSetting::all_in(read_ambient(file).as_bytes())).collect()
}

#[expect(clippy::disallowed_methods, reason = "the user's own git settings")]
fn read_ambient(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}

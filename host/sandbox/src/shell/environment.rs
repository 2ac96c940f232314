//! A command's variables. They are made afresh: nothing of the host's is there unless it is named.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use remit_protocol::Permission;

use super::ShellConfig;
use super::config::SEARCH_PATHS;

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
    // No hard link can be made from a cache to the workspace.
    ("UV_LINK_MODE", "copy"),
];

pub(super) fn base(config: &ShellConfig) -> Variables {
    let toolchains = config.toolchains();
    let fixed = NON_INTERACTIVE.iter().copied().chain(config.passed_on()).chain([("PATH", config.path())]);
    let places = toolchains.variables.iter().map(|(name, path)| (name.into(), path.into()));
    fixed.map(|(name, value)| (name.into(), value.into())).chain(places).collect()
}

/// Loopback is reached directly, unless one of `hosts` names all of the machine's ports there.
pub(super) fn proxy(port: u16, hosts: &[Permission]) -> Variables {
    let is_named = |local: &&str| {
        hosts.iter().any(|held| matches!(held, Permission::Net(Some(host)) if host.trim_matches(['[', ']']) == *local))
    };
    let direct: Vec<_> =
        ["localhost", "127.0.0.1", "::1", "0.0.0.0"].into_iter().filter(|local| !is_named(local)).collect();
    let (url, direct) = (format!("http://127.0.0.1:{port}"), direct.join(","));
    // Not `all_proxy`: some HTTP clients refuse to start if that names SOCKS.
    let socks = format!("socks5h://127.0.0.1:{port}");
    let lower = [("http_proxy", &url), ("https_proxy", &url), ("socks_proxy", &socks), ("no_proxy", &direct)];
    let both = lower.into_iter().flat_map(|(name, value)| [(name.to_owned(), value), (name.to_uppercase(), value)]);
    both.map(|(name, value)| (name.into(), value.into())).chain([("NODE_USE_ENV_PROXY".into(), "1".into())]).collect()
}

/// Says again, in the one way that every JVM heeds, what `variables` say to other programs.
pub(super) fn add_java_options(variables: &mut Variables) {
    let get = |name: &str| variables.get(std::ffi::OsStr::new(name)).map(|value| value.to_string_lossy().into_owned());
    let folders = [("user.home", "HOME"), ("java.io.tmpdir", "TMPDIR"), ("maven.repo.local", "M2_REPO")];
    let mut properties: Vec<_> =
        folders.into_iter().filter_map(|(property, name)| Some((property.to_owned(), get(name)?))).collect();
    let proxy = get("https_proxy").unwrap_or_default();
    if let Some((host, port)) = proxy.strip_prefix("http://").and_then(|place| place.rsplit_once(':')) {
        for scheme in ["http", "https"] {
            properties
                .extend([(format!("{scheme}.proxyHost"), host.into()), (format!("{scheme}.proxyPort"), port.into())]);
        }
        properties.push((
            "http.nonProxyHosts".into(),
            get("no_proxy").unwrap_or_default().replace("::1", "[::1]").replace(',', "|"),
        ));
        properties.push(("aether.connector.http.useSystemProperties".into(), "true".into()));
    }
    let option = |(property, value): (String, String)| match value.contains([' ', '\'']) {
        true => format!("-D{property}=\"{value}\""),
        false => format!("-D{property}={value}"),
    };
    // The user's own come last, and so win.
    let options: Vec<_> = properties.into_iter().map(option).chain(get("JAVA_TOOL_OPTIONS")).collect();
    variables.insert("JAVA_TOOL_OPTIONS".into(), options.join(" ").into());
}

/// Has search paths lead into `copy` where they led into the workspace at `real`, or tests would run the old code.
pub(super) fn move_search_paths(variables: &mut Variables, real: &Path, copy: &Path) {
    for (_, value) in variables.iter_mut().filter(|(name, _)| SEARCH_PATHS.iter().any(|known| *name == known)) {
        let moved = std::env::split_paths(value)
            .map(|path| path.strip_prefix(real).map_or(path.clone(), |inside| copy.join(inside)));
        if let Ok(joined) = std::env::join_paths(moved) {
            *value = joined;
        }
    }
}

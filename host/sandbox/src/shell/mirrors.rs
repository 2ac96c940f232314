//! The user's mirrors and certificates for package managers, without their tokens.
//!
//! These settings lie in files that also hold credentials. Commands get copies with only the keys listed here.

use std::path::{Path, PathBuf};

use super::ShellConfig;
use crate::workspace::mentions_credential;

/// The variables that name a mirror.
pub(super) const ADDRESSES: &[&str] = &[
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_NATIVE_TLS",
    "npm_config_registry",
    "NPM_CONFIG_REGISTRY",
    "YARN_NPM_REGISTRY_SERVER",
    "COREPACK_NPM_REGISTRY",
    "GOPROXY",
    "GOSUMDB",
    "GONOSUMDB",
    "GONOPROXY",
    "GOPRIVATE",
    "GOINSECURE",
];

/// The variables that name certificates to trust.
pub(super) const CERTIFICATES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
    "npm_config_cafile",
    "NPM_CONFIG_CAFILE",
];

/// The variables that move a file of settings.
pub(super) const PLACES: &[&str] =
    &["NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "PIP_CONFIG_FILE", "UV_CONFIG_FILE"];

pub(super) const NPM_KEYS: &[&str] = &["registry", "cafile", "strict-ssl"];
const PIP_KEYS: &[&str] = &["index-url", "extra-index-url", "trusted-host", "cert"];
const UV_KEYS: &[&str] = &["index-url", "extra-index-url", "index", "name", "url", "default", "explicit", "native-tls"];
const GO_KEYS: &[&str] = &["goproxy", "gosumdb", "gonosumdb", "gonoproxy", "goprivate", "goinsecure"];
const CARGO_KEYS: &[&str] = &["replace-with", "registry", "index", "default", "protocol", "cainfo"];
const CERTIFICATE_KEYS: &[&str] = &["cafile", "cert", "cainfo"];

#[derive(Debug, Default)]
pub(super) struct Mirrors {
    /// Each has its path in a command's home folder. Of two with one path, the later counts.
    pub files: Vec<(&'static str, String)>,
    /// Cargo's, which it looks for in its own folder.
    pub of_cargo: String,
    /// The files that those settings name as certificates to trust.
    pub certificates: Vec<PathBuf>,
}

impl Mirrors {
    pub fn find(config: &ShellConfig, cargo_home: Option<&Path>) -> Self {
        let named = |variable| config.variable(variable).map(PathBuf::from);
        let in_home = |path| Some(config.home.as_ref()?.join(path));
        let in_config = |path| Some(config.config_home.as_ref()?.join(path));
        let npmrc = named("NPM_CONFIG_USERCONFIG").or(named("npm_config_userconfig")).or(in_home(".npmrc"));
        let sources = [
            (npmrc, ".npmrc", NPM_KEYS),
            (Some("/etc/pip.conf".into()), ".pip/pip.conf", PIP_KEYS),
            (in_home(".pip/pip.conf"), ".pip/pip.conf", PIP_KEYS),
            (in_config("pip/pip.conf"), ".config/pip/pip.conf", PIP_KEYS),
            (named("PIP_CONFIG_FILE"), ".config/pip/pip.conf", PIP_KEYS),
            (named("UV_CONFIG_FILE").or(in_config("uv/uv.toml")), ".config/uv/uv.toml", UV_KEYS),
            (in_config("go/env"), ".config/go/env", GO_KEYS),
        ];
        let mut files = Vec::from_iter(sources.map(|(source, place, keys)| (place, carried(&read(source), keys))));
        files.push((".m2/settings.xml", maven_mirrors(&read(in_home(".m2/settings.xml")))));
        files.retain(|(_, text)| !text.is_empty());
        let of_cargo = carried(&read(cargo_home.map(|home| home.join("config.toml"))), CARGO_KEYS);
        let lines = files.iter().map(|(_, text)| text).chain([&of_cargo]).flat_map(|text| text.lines());
        let certificates = lines.filter_map(certificate).collect();
        Self { files, of_cargo, certificates }
    }
}

/// The section headers of an INI or TOML file, and its settings with one of `keys`. Empty if there is no such setting.
pub(super) fn carried(text: &str, keys: &[&str]) -> String {
    let (mut kept, mut is_any) = (String::new(), false);
    // Whether the last setting was kept, and how far it was indented. A value goes on in lines that are indented further.
    let mut last: Option<(bool, usize)> = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        let is_kept = match (last, key_of(content)) {
            _ if content.is_empty() || content.starts_with(['#', ';']) => false,
            (Some((is_kept, above)), key) if content.starts_with(']') || (indent > above && key.is_none()) => {
                is_kept && !mentions_credential(&without_logins(content))
            }
            _ if content.starts_with('[') => {
                last = None;
                true
            }
            (_, key) => {
                let is_kept = key.is_some_and(|key| keys.contains(&&*key));
                (last, is_any) = (Some((is_kept, indent)), is_any || is_kept);
                is_kept
            }
        };
        if is_kept {
            kept += &(without_logins(line) + "\n");
        }
    }
    if is_any { kept } else { String::new() }
}

/// In lower case, and without npm's `@scope:`.
fn key_of(line: &str) -> Option<String> {
    let key = line.split_once('=')?.0.trim();
    let key = key.strip_prefix('@').and_then(|scoped| scoped.split_once(':')).map_or(key, |(_, key)| key);
    (!key.contains("://") && !key.starts_with('{')).then(|| key.to_lowercase().replace('_', "-"))
}

fn certificate(line: &str) -> Option<PathBuf> {
    key_of(line).filter(|key| CERTIFICATE_KEYS.contains(&&**key))?;
    Some(line.split_once('=')?.1.trim().trim_matches(['"', '\'']).into())
}

/// `text` with no login, no query and no token in any of its web addresses.
pub(super) fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (address, rest) =
            part.split_at(part.find(|c: char| c.is_whitespace() || "\"'<".contains(c)).unwrap_or(part.len()));
        let authority = &address[..address.find('/').unwrap_or(address.len())];
        let address = &address[authority.rfind('@').map_or(0, |at| at + 1)..];
        kept.extend(["://", &without_tokens(address.split('?').next().unwrap_or_default()), rest]);
    }
    kept
}

/// Some mirrors take the token as a folder of the address. A stand-in fails there, and does not lead to another mirror.
fn without_tokens(address: &str) -> String {
    // Go lists several addresses, with `,` or `|` between them.
    const ENDS: [char; 3] = ['/', ',', '|'];
    let mut parts = address.split_inclusive(ENDS);
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, end) = part.split_at(part.trim_end_matches(ENDS).len());
        kept.extend([if looks_like_token(name) { "TOKEN-WITHHELD-FROM-SANDBOX" } else { name }, end]);
    }
    kept
}

/// A long name in which digits and letters, or the two cases, alternate far more often than they do in words.
fn looks_like_token(name: &str) -> bool {
    const SHORTEST: usize = 16;
    const SHORTEST_RUN: usize = 8;
    // Azure's feeds have one for their project, and may add a view, as in `@Release`.
    let feed = name.split(['@', '%']).next().unwrap_or_default();
    let is_uuid = feed.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let is_short_words = name.split(|c: char| !c.is_ascii_alphanumeric()).all(|run| run.len() < SHORTEST_RUN);
    let kind = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let pairs = name.as_bytes().windows(2).filter(|pair| pair.iter().all(u8::is_ascii_alphanumeric));
    // A capital that begins a word is counted once, not twice.
    let begins_word = |pair: &[u8]| pair[0].is_ascii_uppercase() && pair[1].is_ascii_lowercase();
    let changes = pairs.filter(|pair| kind(pair[0]) != kind(pair[1]) && !begins_word(pair)).count();
    name.len() >= SHORTEST && !is_uuid && !is_short_words && changes * 4 >= name.len()
}

/// Maven's settings with only their mirrors. Passwords stand apart from those, under `servers`.
fn maven_mirrors(settings: &str) -> String {
    let mut parts = settings.split("<!--");
    let first = parts.next().unwrap_or_default();
    let plain: String = [first].into_iter().chain(parts.filter_map(|part| Some(part.split_once("-->")?.1))).collect();
    let mirrors = plain.split_once("<mirrors>").and_then(|(_, rest)| rest.split_once("</mirrors>"));
    mirrors.map_or(String::new(), |(list, _)| {
        format!("<settings><mirrors>{}</mirrors></settings>\n", without_logins(list))
    })
}

#[expect(clippy::disallowed_methods, reason = "the user's own settings")]
fn read(file: Option<PathBuf>) -> String {
    file.filter(|file| file.is_file()).and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default()
}

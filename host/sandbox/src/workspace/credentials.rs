//! Credentials inside files of settings, which tools need for the rest of what they hold.

use super::repository::split_header;
use super::{Target, Workspace};

const MAX_CONFIG_BYTES: u64 = 16 << 20;
/// How deep submodules, and the folders that their names make, may nest.
const MAX_DEPTH: usize = 32;
const GIT_CONFIGS: [&str; 2] = ["config", "config.worktree"];
const WORDS: [&str; 8] = ["token", "password", "smtppass", "secret", "apikey", "_auth", "authorization", "extraheader"];
/// A token is often given as the user's name. None is shorter than this, and few names are as long.
const SHORTEST_TOKEN: usize = 20;

/// Whether a line of any kind of settings may hold a credential.
pub(crate) fn mentions_credential(line: &str) -> bool {
    has_word(line) || line.split("://").skip(1).any(|address| login(address).is_some())
}

fn has_word(text: &str) -> bool {
    let text = text.to_lowercase();
    WORDS.iter().any(|word| text.contains(word))
}

/// A git config without the logins of its web addresses, and without each setting that holds a credential.
fn without_credentials(config: &str) -> String {
    let mut kept = String::new();
    let mut lines = config.split_inclusive('\n');
    while let Some(mut line) = lines.next() {
        let (header, setting) = split_header(line);
        if !is_credential(setting) && !includes_outside_file(setting) {
            kept += &without_logins(line);
            continue;
        }
        kept += &(without_logins(header) + "\n");
        while line.trim_end().ends_with('\\') {
            line = lines.next().unwrap_or_default();
        }
    }
    kept
}

/// Few values are looked into: a branch, a host or a filter may well be called `secret`, and git needs it.
fn is_credential(line: &str) -> bool {
    let Some((key, value)) = line.split_once('=') else { return false };
    match &*key.trim().to_lowercase() {
        "helper" => has_word(value),
        "proxy" => value.contains('@'),
        "url" | "pushurl" => value.split_once('?').is_some_and(|(_, query)| has_word(query)),
        key => has_word(key),
    }
}

/// What stands before the `@` of a web address, given without its scheme.
fn login(address: &str) -> Option<&str> {
    Some(address.split('/').next()?.rsplit_once('@')?.0)
}

fn without_logins(line: &str) -> String {
    let mut parts = line.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let secret = login(part).filter(|login| login.contains(':') || login.len() >= SHORTEST_TOKEN);
        kept.extend(["://", &part[secret.map_or(0, |login| login.len() + 1)..]]);
    }
    kept
}

/// Git gives up on a repository whose config includes a file that cannot be read, as one outside it cannot.
fn includes_outside_file(line: &str) -> bool {
    let (name, value) = line.split_once('=').unwrap_or_default();
    name.trim().eq_ignore_ascii_case("path") && value.trim_start_matches([' ', '\t', '"']).starts_with(['/', '~'])
}

pub(super) fn is_named_as_git_config(name: &std::ffi::OsStr) -> bool {
    GIT_CONFIGS.iter().any(|config| name.eq_ignore_ascii_case(config))
}

impl Workspace {
    /// What commands get in place of `target`, if that is a repository's config that holds credentials or includes an
    /// outside file. CI systems keep their token in both ways.
    pub fn cleaned_git_config(&self, target: &Target) -> Option<String> {
        let is_included = self.included_in_git_data.iter().any(|path| path == target.absolute());
        target.absolute().file_name().filter(|name| is_included || is_named_as_git_config(name))?;
        let config = String::from_utf8_lossy(&target.read(MAX_CONFIG_BYTES).ok()?).into_owned();
        let is_in_repository =
            || is_included || self.target(target.absolute().with_file_name("HEAD")).metadata().is_ok();
        Some(without_credentials(&config)).filter(|cleaned| *cleaned != config && is_in_repository())
    }

    /// Where the configs of the git data in `folder` would be, its submodules' included.
    pub(super) fn git_configs(&self, folder: &Target) -> Vec<Target> {
        let included = self.included_in_git_data.iter().filter(|path| path.starts_with(folder.absolute()));
        let mut configs: Vec<_> = included.map(|path| self.target(path.clone())).collect();
        let mut pending = vec![(folder.clone(), 0)];
        while let Some((folder, depth)) = pending.pop() {
            let Some(handle) = folder.open_dir().ok().filter(|_| depth < MAX_DEPTH) else { continue };
            let names = match handle.symlink_metadata("HEAD") {
                Ok(_) => {
                    configs.extend(GIT_CONFIGS.map(|name| self.entry(&folder, name)));
                    vec!["modules".into(), "worktrees".into()]
                }
                Err(_) => handle.entries().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect(),
            };
            pending.extend(names.iter().map(|name| (self.entry(&folder, name), depth + 1)));
        }
        configs
    }
}

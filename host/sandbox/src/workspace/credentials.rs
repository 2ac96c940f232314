//! Credentials inside files of settings, which tools need for the rest of what they hold.

use super::repository::config::{GitSetting, Piece, PieceKind, pieces};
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
/// `stand_in` gives the settings to put in the place of an include.
fn without_credentials(config: &str, stand_in: impl Fn(&GitSetting) -> Option<Vec<GitSetting>>) -> String {
    let mut kept = String::new();
    for Piece { written, kind } in pieces(config.as_bytes()) {
        let written = String::from_utf8_lossy(written);
        kept += &match kind {
            PieceKind::Setting(setting) => match stand_in(&setting) {
                Some(carried) => {
                    format!("\n{}{}", String::from_iter(carried.iter().map(GitSetting::with_header)), setting.header())
                }
                None => cleaned_setting(setting, &written),
            },
            PieceKind::Unread if looks_like_credential(&written) => "\n".into(),
            PieceKind::Unread | PieceKind::Structure => without_logins(&written),
        };
    }
    kept
}

fn cleaned_setting(setting: GitSetting, written: &str) -> String {
    let value = String::from_utf8_lossy(setting.value.as_deref().unwrap_or_default());
    if is_credential(&setting.key, &value) || looks_like_credential(written) {
        return "\n".into();
    }
    // Quotes or a line break can hide a login from a look at what is written.
    match without_logins(&value) {
        cleaned if cleaned == value => without_logins(written),
        cleaned => GitSetting { value: Some(cleaned.into()), ..setting }.line(),
    }
}

/// Few values are looked into: a branch, a host or a filter may well be called `secret`, and git needs it.
fn is_credential(key: &str, value: &str) -> bool {
    match key {
        "helper" => has_word(value),
        "proxy" => value.contains('@'),
        "url" | "pushurl" => value.split_once('?').is_some_and(|(_, query)| has_word(query)),
        key => has_word(key) && !value.is_empty(),
    }
}

/// For text that git does not read, and people do: a setting that is commented out or mistyped.
fn looks_like_credential(written: &str) -> bool {
    let Some((key, value)) = written.split_once('=') else { return false };
    is_credential(&key.trim_start_matches(['#', ';']).trim().to_lowercase(), value)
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
        let stand_in = |setting: &GitSetting| {
            self.includes_outside_file(setting, target).then(|| self.carried_by_include(setting, target.absolute()))
        };
        is_in_repository().then(|| without_credentials(&config, stand_in)).filter(|cleaned| *cleaned != config)
    }

    /// Git gives up on a repository whose config includes a file that cannot be read, as one outside it cannot.
    fn includes_outside_file(&self, setting: &GitSetting, config: &Target) -> bool {
        let leaves = || {
            let file = self.canonical(&config.absolute().with_file_name(setting.path(None))).unwrap_or_default();
            !file.starts_with(self.root()) && self.policy.read_only.contains(&file)
        };
        setting.is_include() && (setting.text().starts_with(['/', '~']) || leaves())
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

//! Credentials inside files of settings, which tools need for the rest of what they hold.

use super::{Target, Workspace};

const MAX_CONFIG_BYTES: u64 = 16 << 20;
/// How deep submodules, and the folders that their names make, may nest.
const MAX_DEPTH: usize = 32;
const GIT_CONFIGS: [&str; 2] = ["config", "config.worktree"];
const WORDS: [&str; 7] = ["token", "password", "smtppass", "secret", "_auth", "authorization", "extraheader"];

/// `settings` without the logins of their web addresses, and without each setting that names a credential.
pub(crate) fn without_credentials(settings: &str) -> String {
    let mut kept = String::new();
    let mut lines = settings.split_inclusive('\n');
    while let Some(mut line) = lines.next() {
        if !names_credential(line) {
            kept += &without_logins(line);
            continue;
        }
        while line.trim_end().ends_with('\\') {
            line = lines.next().unwrap_or_default();
        }
    }
    kept
}

/// A word counts only if a value follows it, so a branch or a project called `tokens` is no credential.
fn names_credential(line: &str) -> bool {
    let name = line.rsplit_once(['=', ':']).map_or(String::new(), |(name, _)| name.to_lowercase());
    WORDS.iter().any(|word| name.contains(word))
}

/// A token is often given as the user's name, so that goes too. SSH's user is no secret.
fn without_logins(line: &str) -> String {
    let mut parts = line.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let login =
            part.split('/').next().and_then(|authority| authority.rfind('@')).filter(|_| !kept.ends_with("ssh"));
        kept.extend(["://", &part[login.map_or(0, |at| at + 1)..]]);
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
        target.absolute().file_name().filter(|name| is_named_as_git_config(name))?;
        let config = String::from_utf8_lossy(&target.read(MAX_CONFIG_BYTES).ok()?).into_owned();
        let local: String = config.split_inclusive('\n').filter(|line| !includes_outside_file(line)).collect();
        let is_in_repository = || self.target(target.absolute().with_file_name("HEAD")).metadata().is_ok();
        Some(without_credentials(&local)).filter(|cleaned| *cleaned != config && is_in_repository())
    }

    /// Where the configs of the git data in `folder` would be, its submodules' included.
    pub(super) fn git_configs(&self, folder: &Target) -> Vec<Target> {
        let (mut configs, mut pending) = (Vec::new(), vec![(folder.clone(), 0)]);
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

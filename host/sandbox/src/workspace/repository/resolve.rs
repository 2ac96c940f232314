//! The settings that the user's git would go by here, as far as commands may have them.
//!
//! Their config can hold tokens, and lies where commands cannot read. So its includes are followed here, by the rules of
//! git-config(1), and only settings from a fixed list come out.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::{GitSetting, Repository};
use crate::workspace::{Workspace, mentions_credential};

/// Git's own limit on includes within includes.
const MAX_DEPTH: usize = 10;
/// Files can include each other many times over.
const MAX_FILES: usize = 256;

/// By section, the keys that hold no credential. `filter.*` stands for every subsection.
const CARRIED: &[(&str, &[&str])] = &[
    ("user", &["name", "email", "useconfigonly"]),
    ("author", &["name", "email"]),
    ("committer", &["name", "email"]),
    ("init", &["defaultbranch"]),
    ("core", &["autocrlf", "eol", "safecrlf", "whitespace", "commentchar", "commentstring", "quotepath", "ignorecase"]),
    ("core", &["hookspath", "excludesfile", "attributesfile"]),
    ("i18n", &["commitencoding"]),
    ("commit", &["gpgsign", "cleanup"]),
    ("tag", &["gpgsign", "forcesignannotated"]),
    ("apply", &["whitespace"]),
    ("branch", &["autosetupmerge"]),
    ("checkout", &["defaultremote"]),
    ("diff", &["algorithm", "renames"]),
    ("fetch", &["prune"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
    ("merge", &["ff", "log", "conflictstyle", "renames", "renormalize", "autostash"]),
    ("merge.*", &["driver", "recursive"]),
    ("rebase", &["autostash", "autosquash", "updaterefs"]),
    ("rerere", &["enabled", "autoupdate"]),
    ("filter.*", &["clean", "smudge", "process", "required"]),
];

const COMMAND_KEYS: [&str; 4] = ["clean", "smudge", "process", "driver"];
const WITHHELD_COMMAND: &str =
    "echo Sandbox: this filter or driver is withheld, since its command may hold a credential. >&2; false";

struct Resolver<'a> {
    workspace: &'a Workspace,
    /// What a `gitdir:` condition is tried on.
    git_folder: PathBuf,
    repository: Option<&'a Repository>,
    files_read: usize,
    settings: Vec<GitSetting>,
}

impl Workspace {
    /// The settings that commands may have from `files` and all that they include here, in the order that git reads them.
    pub(crate) fn carried_git_settings(&self, files: &[PathBuf], repository: Option<&Repository>) -> Vec<GitSetting> {
        let mut resolver = Resolver::new(self, repository);
        files.iter().for_each(|file| resolver.read(file, 0));
        resolver.settings
    }

    /// The same for what `include`, a setting of the config at `file`, brings in.
    pub(in crate::workspace) fn carried_by_include(&self, include: &GitSetting, file: &Path) -> Vec<GitSetting> {
        let repository = self.repository();
        let mut resolver = Resolver::new(self, repository.as_ref());
        resolver.take(include.clone(), file, 0);
        resolver.settings
    }
}

impl<'a> Resolver<'a> {
    fn new(workspace: &'a Workspace, repository: Option<&'a Repository>) -> Self {
        // Where there is no repository yet, it is the one that `git init` would make.
        let own = repository.map_or_else(|| workspace.root().join(".git"), |repository| repository.own.clone());
        Self { workspace, git_folder: own, repository, files_read: 0, settings: vec![] }
    }

    fn read(&mut self, file: &Path, depth: usize) {
        self.files_read += 1;
        let Ok(real) = self.workspace.canonical(file) else { return };
        if depth <= MAX_DEPTH && self.files_read <= MAX_FILES {
            self.workspace.git_settings(&real).into_iter().for_each(|setting| self.take(setting, file, depth));
        }
    }

    fn take(&mut self, setting: GitSetting, file: &Path, depth: usize) {
        if !setting.is_include() {
            self.settings.extend(carried(setting));
        } else if setting.section.strip_prefix("includeif.").is_none_or(|condition| self.holds(condition, file)) {
            self.read(&file.with_file_name(setting.path(self.workspace.policy.home.as_deref())), depth + 1);
        }
    }

    fn holds(&self, condition: &str, file: &Path) -> bool {
        let Some((kind, pattern)) = condition.split_once(':') else { return false };
        let with_contents = |pattern: String| if pattern.ends_with('/') { pattern + "**" } else { pattern };
        match (kind, self.repository) {
            ("gitdir" | "gitdir/i", _) => self
                .folder_patterns(pattern, file)
                .into_iter()
                .map(with_contents)
                .any(|pattern| matches(&pattern, &self.git_folder, kind == "gitdir/i")),
            ("onbranch", Some(repository)) => {
                let head = self.workspace.text(&repository.own.join("HEAD")).unwrap_or_default();
                let branch = head.trim_end().strip_prefix("ref: refs/heads/");
                branch.is_some_and(|branch| matches(&with_contents(pattern.into()), branch.as_ref(), false))
            }
            ("hasconfig", Some(repository)) => pattern.strip_prefix("remote.*.url:").is_some_and(|pattern| {
                let settings = repository.settings(self.workspace);
                let mut urls = settings.iter().filter(|it| it.section.starts_with("remote.") && it.key == "url");
                urls.any(|url| matches(pattern, &url.path(None), false))
            }),
            _ => false,
        }
    }

    /// The pattern of a `gitdir:` condition in full. Git also tries the path by which the user came to the repository,
    /// so a second pattern has the links in its plain beginning followed.
    fn folder_patterns(&self, pattern: &str, file: &Path) -> Vec<String> {
        let under = |folder: Option<&Path>, rest: &str| {
            Some(format!("{}/{rest}", globset::escape(folder?.to_str()?.trim_end_matches('/'))))
        };
        let real_file = self.workspace.canonical(file).unwrap_or_default();
        let whole = match pattern.split_once('/') {
            Some(("~", rest)) => under(self.workspace.policy.home.as_deref(), rest),
            Some((".", rest)) => under(real_file.parent(), rest),
            Some(("", _)) => Some(pattern.into()),
            _ => Some(format!("**/{pattern}")),
        };
        let followed = whole.as_ref().and_then(|whole| {
            let plain = &whole[..whole.find(['*', '?', '[', '\\']).unwrap_or(whole.len())];
            let (folder, rest) = whole.split_at(plain.rfind('/')? + 1);
            under(Some(&self.workspace.canonical(folder.as_ref()).ok()?), rest)
        });
        whole.into_iter().chain(followed).collect()
    }
}

fn matches(pattern: &str, text: &Path, ignores_case: bool) -> bool {
    let glob = GlobBuilder::new(pattern).literal_separator(true).case_insensitive(ignores_case).build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(text))
}

/// `setting` as commands get it, if they do.
fn carried(setting: GitSetting) -> Option<GitSetting> {
    let section =
        setting.section.split_once('.').map_or_else(|| setting.section.clone(), |(name, _)| format!("{name}.*"));
    CARRIED.iter().find(|(known, keys)| *known == section && keys.contains(&&*setting.key))?;
    let value = setting.text();
    // To leave it out would have git store the file unfiltered.
    let is_withheld = COMMAND_KEYS.contains(&&*setting.key) && (mentions_credential(&value) || value.contains("pass:"));
    Some(if is_withheld { GitSetting { value: Some(WITHHELD_COMMAND.into()), ..setting } } else { setting })
}

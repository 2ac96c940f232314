//! The files from which commands' git takes the user's settings. They are made afresh, and commands cannot change them.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Permissions, PermissionsExt};

use super::{Reach, Sandbox, ShellConfig};
use crate::Workspace;
use crate::workspace::walk::Kind;
use crate::workspace::{GitSetting, Repository};

/// Among the sandbox's private files.
const FOLDER: &str = "git-settings";
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Objects are packed and pruned only by the user's own git.
const FIXED: &str = "[safe]\ndirectory = *\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";

const SIGNER: &str = "#!/bin/sh
echo 'Sandbox: the user has git sign this, and no command can use their key. Leave it staged for them to finish.' >&2
exit 1
";

/// The variables of the host that say where git finds its settings.
pub(super) const VARIABLES: [&str; 3] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// What the view of one command has to tell git.
#[derive(Default)]
pub struct GitNeeds<'a> {
    /// The workspace's repository, if the command can see it.
    pub repository: Option<&'a Repository>,
    /// The absolute paths of the workspace's secret files.
    pub hidden: Vec<&'a Path>,
    /// The paths in the workspace that git must pass over, because it could not read them.
    pub excluded: &'a [PathBuf],
    /// Whether the command can write to git's data.
    pub can_write: bool,
    /// Where the command finds the workspace, if the git data there borrows its objects from another folder.
    pub borrower: Option<&'a Path>,
}

/// How git was set up for one command.
pub struct GitSetup {
    /// The variables that it must be given.
    pub environment: Vec<(OsString, OsString)>,
    /// The folder of hooks that the user's git would run and the command's cannot see.
    pub unseen_hooks: Option<PathBuf>,
}

/// Has `~/.gitconfig` include the user's settings. The file itself stays the agent's to change.
pub(super) fn furnish(dir: &Dir, path: &Path) -> io::Result<()> {
    dir.create_dir(FOLDER)?;
    let signer = Path::new(FOLDER).join("sign");
    dir.write(&signer, SIGNER)?;
    dir.set_permissions(&signer, Permissions::from_mode(0o700))?;
    dir.write(
        "home/.gitconfig",
        FIXED.to_owned() + &setting("include", "path", &path.join(FOLDER).join("config")).with_header(),
    )
}

impl Workspace {
    /// The absolute paths that git's settings could be naming here, such as a folder of hooks or a filter's program.
    /// They need not exist.
    pub fn named_by_git_settings(&self) -> Vec<PathBuf> {
        let Some(repository) = self.repository() else { return vec![] };
        let mut settings = self.carried_git_settings(&config_files(&self.shell), Some(&repository));
        settings.extend(repository.carried_settings(self).into_iter().chain(repository.settings(self)));
        let mut named = Vec::new();
        // A person or a branch can be called as a folder is, and git runs nothing by that name.
        let is_a_name =
            |section: &str| matches!(section.split('.').next(), Some("user" | "author" | "committer" | "branch"));
        for setting in settings.iter().filter(|setting| !is_a_name(&setting.section)) {
            let start = if setting.is_include() { &repository.common } else { &repository.top };
            named.push(start.join(setting.path(self.shell.home.as_deref())));
            named.extend(setting.text().split([' ', '!', '"', '\'']).map(|word| start.join(word)));
        }
        named.iter().filter_map(|path| self.canonical(path).ok()).collect()
    }
}

impl Sandbox {
    /// Gives git what the user's own would go by here and now, and lets that into `reach`.
    pub fn set_up_git(&self, workspace: &Workspace, needs: &GitNeeds, reach: &mut Reach) -> io::Result<GitSetup> {
        let (config, folder) = (self.config(), self.path().join(FOLDER));
        let global = workspace.carried_git_settings(&config_files(config), needs.repository);
        let local = needs.repository.map_or(vec![], |repository| repository.carried_settings(workspace));
        let top = needs.repository.map_or(workspace.root(), |repository| &repository.top);
        let files = NamedFiles { workspace, config, top, global: &global, local: &local };

        let inside = workspace.root().strip_prefix(top).unwrap_or(Path::new(""));
        let excluded: String = needs.excluded.iter().map(|path| ignore_pattern(&inside.join(path))).collect();
        self.write("ignore", files.text("excludesfile", "git/ignore") + &excluded)?;
        let secrets = workspace.secret_attributes(top, needs.hidden.iter().copied());
        self.write("attributes", files.text("attributesfile", "git/attributes") + "\n" + &secrets)?;

        // These must outrank the repository's config, as only variables do.
        let mut overriding = Vec::new();
        let mut settings = with_required_filters(&global);
        for (key, name) in [("excludesfile", "ignore"), ("attributesfile", "attributes")] {
            let list = if last(&local, "core", key).is_some() { &mut overriding } else { &mut settings };
            list.push(setting("core", key, &folder.join(name)));
        }
        if global.iter().chain(&local).any(|it| it.key.contains("sign") && it.is_true()) {
            overriding.push(setting("gpg", "format", "openpgp".as_ref()));
            overriding.extend(["gpg", "gpg.openpgp"].map(|section| setting(section, "program", &folder.join("sign"))));
        }
        // To compare a file with its pointer, LFS writes a copy to its store.
        let has_store = |repository: &Repository| workspace.target(repository.common.join("lfs")).metadata().is_ok();
        if !needs.can_write && needs.repository.is_some_and(has_store) {
            let store = self.path().join("lfs-scratch");
            self.dir().create_dir_all("lfs-scratch")?;
            reach.show(&store, &store, true);
            overriding.push(setting("lfs", "storage", &store));
        }
        settings.extend(needs.borrower.map(cloned_by_url));
        let hooks = files.path("hookspath");
        if let Some(hooks) = hooks.as_ref().filter(|hooks| !hooks.starts_with(top)) {
            // Written out, since `~` may be another folder for commands.
            let list = if last(&local, "core", "hookspath").is_some() { &mut overriding } else { &mut settings };
            list.push(setting("core", "hookspath", hooks));
            // Only the user's own word lets a folder in, never the repository's.
            if last(&local, "core", "hookspath").is_none() && !config.toolchains().is_too_wide(hooks) {
                self.let_in(workspace, workspace.target(hooks.clone()), false, reach)?;
            }
        }
        self.write("config", settings.iter().map(GitSetting::with_header).collect())?;
        reach.show(&folder, &folder, false);

        let is_unseen = |hooks: &PathBuf| {
            let is_there =
                workspace.target(hooks.clone()).stamp().is_ok_and(|it| it.is_some_and(|it| it.kind() == Kind::Folder));
            is_there
                && reach.access_to(hooks).is_none()
                && !config.toolchains().readable.iter().any(|it| hooks.starts_with(it))
        };
        let mut environment = variables(&overriding);
        // Git would give up at a file that it cannot read.
        if self.hidden.iter().any(|path| path == Path::new("/etc/gitconfig")) {
            environment.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));
        }
        Ok(GitSetup { environment, unseen_hooks: hooks.filter(is_unseen) })
    }

    /// In one step, since a background command may be reading.
    fn write(&self, name: &str, text: String) -> io::Result<()> {
        let (dir, file, draft) = (self.dir(), Path::new(FOLDER).join(name), Path::new(FOLDER).join("draft"));
        if dir.read(&file).is_ok_and(|present| present == text.as_bytes()) {
            return Ok(());
        }
        dir.write(&draft, text)?;
        dir.rename(&draft, dir, &file)
    }
}

/// Finds the files that settings under `core` name.
struct NamedFiles<'a> {
    workspace: &'a Workspace,
    config: &'a ShellConfig,
    top: &'a Path,
    global: &'a [GitSetting],
    local: &'a [GitSetting],
}

impl NamedFiles<'_> {
    fn path(&self, key: &str) -> Option<PathBuf> {
        let named = last(self.local, "core", key).or(last(self.global, "core", key))?;
        Some(self.workspace.locate(self.top.join(named.path(self.config.home.as_deref()))).ok()?.absolute().into())
    }

    /// What the file holds. One that the repository names counts only if every tool may read it.
    fn text(&self, key: &str, usual: &str) -> String {
        let read = || {
            let path = self.path(key).or_else(|| Some(self.config.config_home.as_ref()?.join(usual)))?;
            let file = self.workspace.locate(path).ok()?;
            let is_global = last(self.local, "core", key).is_none() && !file.absolute().starts_with(self.top);
            (is_global || self.workspace.to_read(&file) == Ok(None)).then(|| file.read(MAX_FILE_BYTES).ok())?
        };
        String::from_utf8_lossy(&read().unwrap_or_default()).into()
    }
}

/// The system's and the user's, in the order in which git reads them.
fn config_files(config: &ShellConfig) -> Vec<PathBuf> {
    let system = config.variable("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig");
    let has_system =
        config.variable("GIT_CONFIG_NOSYSTEM").is_none_or(|value| ["0", "false", "no", "off"].contains(&value));
    let global = match config.variable("GIT_CONFIG_GLOBAL") {
        Some(file) => [Some(file.into()), None],
        None => [
            config.config_home.as_ref().map(|folder| folder.join("git/config")),
            config.home.as_ref().map(|folder| folder.join(".gitconfig")),
        ],
    };
    has_system.then(|| system.into()).into_iter().chain(global.into_iter().flatten()).collect()
}

/// A filter that works for the user may fail in the sandbox, and git would then store the file unfiltered.
fn with_required_filters(settings: &[GitSetting]) -> Vec<GitSetting> {
    let mut all = settings.to_vec();
    for filter in settings.iter().filter(|it| it.section.starts_with("filter.") && it.key == "clean") {
        all.push(setting(&filter.section, "required", "true".as_ref()));
        if last(settings, &filter.section, "smudge").is_none() {
            all.push(setting(&filter.section, "smudge", "cat".as_ref()));
        }
    }
    all
}

/// Given a path, `git clone` copies files, and would borrow from a folder that does not last. Given a URL, it fetches.
fn cloned_by_url(folder: &Path) -> GitSetting {
    let url = format!("file://{}", folder.to_string_lossy().replace('%', "%25"));
    setting(&format!("url.{url}"), "insteadof", folder)
}

fn last<'a>(settings: &'a [GitSetting], section: &str, key: &str) -> Option<&'a GitSetting> {
    settings.iter().rfind(|it| it.is(section, key))
}

fn setting(section: &str, key: &str, value: &Path) -> GitSetting {
    GitSetting { section: section.into(), key: key.into(), value: Some(value.as_os_str().as_encoded_bytes().into()) }
}

fn ignore_pattern(path: &Path) -> String {
    let escaped = |c: char| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c]);
    format!("\n/{}", String::from_iter(path.to_string_lossy().chars().flat_map(escaped)))
}

fn variables(settings: &[GitSetting]) -> Vec<(OsString, OsString)> {
    let mut variables =
        Vec::from_iter((!settings.is_empty()).then(|| ("GIT_CONFIG_COUNT".into(), settings.len().to_string().into())));
    for (number, setting) in settings.iter().enumerate() {
        variables
            .push((format!("GIT_CONFIG_KEY_{number}").into(), format!("{}.{}", setting.section, setting.key).into()));
        variables.push((format!("GIT_CONFIG_VALUE_{number}").into(), setting.path(None).into()));
    }
    variables
}

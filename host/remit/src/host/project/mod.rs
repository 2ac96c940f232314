//! What a repository says about its sessions: rules, which need no trust because they only narrow, and hooks and
//! servers, which do.

mod programs;
mod remit_yaml;
#[cfg(feature = "mcp")]
mod servers;

use std::path::{Path, PathBuf};

use remit_agent::catalog::{Places, is_absent, read_ambient_text};
use remit_protocol::Permission;
use remit_sandbox::shell::Tier;
use remit_sandbox::workspace::Deny;

use super::claude::{Anchors, Settings};
use super::narrowing::ShellLimits;
use super::{ConfigError, Host, hooks};
pub(super) use programs::{Kind, Seal};
pub use programs::{Program, Script};

const REMIT_YAML: &str = ".agents/remit.yaml";
const CLAUDE_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MCP_JSON: &str = ".mcp.json";
/// What else Claude Code reads.
const UNREAD: [&str; 5] =
    [".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules", ".claude/output-styles", ".claude-plugin"];

/// What holds in one workspace, beyond the user's config and the organisation's policy.
#[derive(Default)]
#[non_exhaustive]
pub struct ProjectRules {
    /// What its files deny, and `~/.claude/settings.json`.
    pub denies: Vec<Deny>,
    /// Each weakest tier that is asked for, with the file that does so.
    pub min_tiers: Vec<(Tier, PathBuf)>,
    /// Likewise each cost limit, in dollars.
    pub max_costs: Vec<(f64, PathBuf)>,
    /// Likewise each pattern of secret files.
    pub secrets: Vec<(String, PathBuf)>,
    /// The definitions to leave out.
    pub disabled_agents: Vec<String>,
    /// Its hooks and MCP servers, trusted or not.
    pub programs: Vec<Program>,
    /// One line for each thing that was found and is not honoured.
    pub notices: Vec<String>,
    pub(super) shell: Vec<ShellLimits>,
    disabled_servers: Vec<String>,
}

/// One of a repository's files of settings.
struct Origin<'a> {
    places: &'a Places,
    /// The folder whose `.agents` or `.claude` holds it.
    folder: &'a Path,
    file: PathBuf,
}

impl Host {
    /// Reads the settings in the canonical `workspace` and above it, as far as the repository's top. Rules that cannot be
    /// read are an error, since to go on would be to work without them.
    pub fn project_rules(&self, workspace: &Path) -> Result<ProjectRules, ConfigError> {
        let places = Places::around(workspace, self.paths.user_agents().as_deref());
        let origins = |name: &'static str| {
            places
                .holding(name.as_ref())
                .map(|folder| Origin { places: &places, folder, file: folder.join(name) })
                .collect::<Vec<_>>()
        };
        let mut rules = ProjectRules::default();
        for name in [REMIT_YAML].into_iter().chain(CLAUDE_SETTINGS) {
            for origin in origins(name) {
                let before = rules.count();
                let add =
                    if name == REMIT_YAML { ProjectRules::add_remit_yaml } else { ProjectRules::add_claude_settings };
                origin.read().and_then(|text| add(&mut rules, &text, &origin)).map_err(|cause| ConfigError::File {
                    file: origin.file.clone(),
                    message: format!("{cause}. It may hold rules, so Remit does not work here until it is fixed"),
                })?;
                if rules.count() > before {
                    rules.protect(origin.folder, name.as_ref(), &origin.file);
                }
            }
        }
        for origin in origins(MCP_JSON).into_iter().take(1) {
            #[cfg(feature = "mcp")]
            self.add_servers(&mut rules, &origin);
            #[cfg(not(feature = "mcp"))]
            rules.tell(&origin.file, "this program was built without MCP");
        }
        for origin in UNREAD.into_iter().flat_map(origins) {
            rules.tell(&origin.file, "Remit does not read this; instructions belong in AGENTS.md or CLAUDE.md");
        }
        self.paths.user_claude().iter().for_each(|folder| rules.add_users_claude_settings(folder));
        Ok(rules)
    }
}

impl Origin<'_> {
    fn read(&self) -> Result<String, String> {
        self.places.read(self.folder, &self.file)
    }
}

impl ProjectRules {
    fn count(&self) -> usize {
        let lists = [self.denies.len(), self.secrets.len(), self.shell.len(), self.max_costs.len()];
        lists.iter().sum::<usize>() + self.disabled_agents.len() + self.programs.len()
    }

    /// Keeps agents from changing the file at `path` in `folder`, and so from lifting the next session's rules.
    pub(super) fn protect(&mut self, folder: &Path, path: &Path, source: &Path) {
        let (source, start) = (source.display().to_string(), Some(folder.into()));
        self.denies.push(Deny { permission: Permission::Write(path.into()), source, start });
    }

    fn tell(&mut self, file: &Path, what: impl std::fmt::Display) {
        self.notices.push(format!("{}: {what}", file.display()));
    }

    fn add_hooks(&mut self, written: &serde_json::Value, origin: &Origin) {
        let (hooks, problems) = hooks::read(written, &origin.file);
        problems.iter().for_each(|problem| self.tell(&origin.file, problem));
        self.programs.extend(hooks.into_iter().map(|hook| Program::new(Kind::Hook(hook.into()), origin)));
    }

    fn add_claude_settings(&mut self, text: &str, origin: &Origin) -> Result<(), String> {
        let anchors = Anchors { settings: origin.folder, relative: Some(origin.folder) };
        let mut settings = Settings::parse(text, &origin.file, anchors)?;
        self.add_hooks(&settings.hooks, origin);
        if !settings.other_keys.is_empty() {
            let keys = settings.other_keys.join("`, `");
            self.tell(
                &origin.file,
                format!("not honoured: `{keys}`. Remit takes only deny rules and hooks from this file"),
            );
        }
        self.disabled_servers.append(&mut settings.disabled_servers);
        self.add_denies(settings, &origin.file);
        Ok(())
    }

    /// The rest of that file is about how another program should behave, and is passed over.
    fn add_users_claude_settings(&mut self, folder: &Path) {
        let file = folder.join("settings.json");
        let text = match read_ambient_text(&file) {
            Err(error) if is_absent(&error) => return,
            text => text.map_err(|error| error.to_string()),
        };
        match text.and_then(|text| Settings::parse(&text, &file, Anchors { settings: folder, relative: None })) {
            Ok(settings) => {
                if settings.hooks.as_object().is_some_and(|hooks| !hooks.is_empty()) {
                    self.tell(&file, "its hooks are not run; copy those that you want to `hooks` in Remit's config");
                }
                self.add_denies(settings, &file);
            }
            Err(cause) => self.tell(&file, format!("{cause}, so its deny rules are not enforced")),
        }
    }

    fn add_denies(&mut self, settings: Settings, file: &Path) {
        settings.lost_rules.iter().for_each(|line| self.tell(file, line));
        self.denies.extend(settings.denies);
        self.disabled_agents.extend(settings.disabled_agents);
    }
}

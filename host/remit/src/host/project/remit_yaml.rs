//! `.agents/remit.yaml`: the config's spelling, and of its keys only those that narrow.

use remit_protocol::Permission;
use remit_sandbox::workspace::Deny;
use serde::Deserialize;
use serde_yaml::{Mapping, Value};

use super::{Origin, ProjectRules};
use crate::host::config::parse_yaml;
use crate::host::narrowing::{ShellLimits, dollars};
use crate::host::spelling::{self, letters};

/// The config's keys that are the user's alone. Any other unknown key is an error, since it may be a misspelled rule.
const USERS_KEYS: &str = "model fallback-models thinking aliases providers plugins allow approval-expiry lanes \
                          explore-while-planning agent-folders mcp-servers";
const USERS_SHELL_KEYS: &str = "env pass-env toolchains max-tier unconfined";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
struct Written {
    deny: Option<Vec<Permission>>,
    secrets: Option<Vec<String>>,
    shell: Option<ShellLimits>,
    #[serde(deserialize_with = "dollars")]
    max_cost: Option<f64>,
    disabled_agents: Option<Vec<String>>,
    hooks: serde_json::Value,
}

impl ProjectRules {
    pub(super) fn add_remit_yaml(&mut self, text: &str, origin: &Origin) -> Result<(), String> {
        let mut keys: Mapping = parse_yaml(text)?;
        let mut ignored = take(&mut keys, USERS_KEYS);
        let is_shell = |key: &Value| key.as_str().is_some_and(|key| letters(key) == "shell");
        for shell in keys.iter_mut().filter(|(key, _)| is_shell(key)).filter_map(|(_, shell)| shell.as_mapping_mut()) {
            ignored.extend(take(shell, USERS_SHELL_KEYS).iter().map(|key| format!("shell.{key}")));
        }
        let written: Written = spelling::deserialize(Value::Mapping(keys)).map_err(|error| error.to_string())?;
        let (exceptions, secrets): (Vec<_>, Vec<_>) =
            written.secrets.into_iter().flatten().partition(|pattern| pattern.starts_with('!'));
        ignored.extend(exceptions.iter().map(|pattern| format!("secrets: {pattern}")));
        if !ignored.is_empty() {
            self.tell(
                &origin.file,
                format!("not honoured, since a repository can only narrow: `{}`", ignored.join("`, `")),
            );
        }

        let (source, start) = (origin.file.display().to_string(), Some(origin.folder.to_owned()));
        let deny = |permission| Deny { permission, source: source.clone(), start: start.clone() };
        self.denies.extend(written.deny.into_iter().flatten().map(deny));
        self.secrets.extend(secrets.into_iter().map(|pattern| (pattern, origin.file.clone())));
        self.min_tiers.extend(written.shell.iter().filter_map(|shell| Some((shell.min_tier?, origin.file.clone()))));
        self.shell.extend(written.shell);
        self.max_costs.extend(written.max_cost.map(|dollars| (dollars, origin.file.clone())));
        self.disabled_agents.extend(written.disabled_agents.into_iter().flatten());
        self.add_hooks(&written.hooks, origin);
        Ok(())
    }
}

/// Removes from `keys` those in the list `names`, and returns them as they were written.
fn take(keys: &mut Mapping, names: &str) -> Vec<String> {
    let is_listed = |key: &&str| names.split_whitespace().any(|name| letters(name) == letters(key));
    let taken: Vec<String> = keys.keys().filter_map(Value::as_str).filter(is_listed).map(Into::into).collect();
    taken.iter().for_each(|key| drop(keys.shift_remove(key)));
    taken
}

//! The host's variables, as far as hooks and a repository's servers can be given them.

use std::sync::Arc;

use super::Config;

/// Commands get these anyway, or their own.
const ORDINARY: &str = "HOME PATH PWD OLDPWD TMPDIR USER LOGNAME SHELL LANG LC_ALL TZ TERM CLAUDE_PROJECT_DIR";

type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(super) struct Variables {
    lookup: Arc<Lookup>,
    /// Those that the config names as holding a provider's key.
    keys: Vec<String>,
}

impl Variables {
    pub fn new(config: &Config, lookup: Arc<Lookup>) -> Self {
        Self { lookup, keys: config.providers.values().filter_map(|provider| provider.api_key_env.clone()).collect() }
    }

    /// An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        (self.lookup)(name).filter(|value| !value.is_empty())
    }

    /// Whether `name` is a variable for a provider's key, or holds what one does.
    pub fn is_key(&self, name: &str) -> bool {
        let value = self.get(name);
        let holds_it = |key: &str| {
            self.get(key).zip(value.as_ref()).is_some_and(|(key, value)| key.len() >= 8 && value.contains(&key))
        };
        let presets = remit_plugins::secret_variables();
        presets.into_iter().chain(self.keys.iter().map(String::as_str)).any(|key| key == name || holds_it(key))
    }

    /// Those that are set, and that `text` has as `$NAME` or `${NAME}`.
    pub fn mentioned_in(&self, text: &str) -> Vec<String> {
        let is_part = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let names =
            text.split('$').skip(1).filter_map(|rest| rest.trim_start_matches('{').split(|it| !is_part(it)).next());
        let is_special = |name: &&str| name.len() > 1 && !ORDINARY.split(' ').any(|ordinary| ordinary == *name);
        names.filter(is_special).filter(|name| self.get(name).is_some()).map(Into::into).collect()
    }
}

//! `config.yaml`, which only the user can supply.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use remit_agent::catalog::read_ambient_text;
use remit_plugins::{PluginConfig, ProviderConfig};
use remit_protocol::{Permission, ThinkingLevel};
use remit_sandbox::shell::ShellSettings;
use remit_tools::Approval;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::spelling;

const SCRIPT_FLAGS: [&str; 6] = ["-c", "-e", "-ec", "-lc", "-euc", "--eval"];

/// Configuration that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// There is nowhere to keep Remit's files.
    #[error(
        "there is no writable home, and {} cannot stand in for it ({cause}); set REMIT_HOME to a writable folder",
        folder.display()
    )]
    NoFolder {
        /// The temporary folder that was tried.
        folder: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// The file is unreadable or wrong.
    #[error("{}: {message}", file.display())]
    File {
        /// The config file.
        file: PathBuf,
        /// The line, the cause and the remedy.
        message: String,
    },
}

/// The user's settings. `docs/configuration.md` describes each.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The default model.
    pub model: Option<String>,
    /// The models that take over, in order, when the one before cannot be reached.
    pub fallback_models: Vec<String>,
    /// How hard models think.
    pub thinking: Option<ThinkingLevel>,
    /// Short names for models.
    pub aliases: BTreeMap<String, String>,
    /// Endpoints, beyond or over the presets.
    pub providers: BTreeMap<String, ProviderConfig>,
    /// Tool components to turn on, and what each is granted.
    pub plugins: BTreeMap<String, PluginConfig>,
    /// What needs no asking, as for `--allow`.
    pub allow: Vec<Permission>,
    /// What nothing allows, as for `--deny`.
    pub deny: Vec<Permission>,
    /// Commands to run around tool calls and prompts, in Claude Code's shape.
    pub hooks: serde_json::Value,
    /// What the terminal asks about. By default, effects.
    pub approve: Option<Approval>,
    /// Seconds after which an unanswered permission request is denied.
    pub approval_expiry: Option<u64>,
    /// Patterns added to the list of secret files. `!PATTERN` takes files off it.
    pub secrets: Vec<String>,
    /// The shell's sandbox.
    pub shell: ShellSettings,
    /// How many delegates run at once.
    pub lanes: Option<NonZero<usize>>,
    /// Whether Plan and Goal mode offer read-only delegates.
    pub explore_while_planning: bool,
    /// More folders of definitions.
    pub agent_folders: Vec<PathBuf>,
    /// Definitions to leave out.
    pub disabled_agents: Vec<String>,
    /// MCP servers whose tools every session gets.
    #[cfg(feature = "mcp")]
    pub mcp_servers: BTreeMap<String, crate::mcp::ServerConfig>,
}

impl Config {
    /// Reads `file`. A missing one is an empty one.
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        let parsed = match read_ambient_text(file) {
            Ok(text) => Self::parse(&text),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(Self::default())
            }
            Err(error) => Err(error.to_string()),
        };
        parsed.map_err(|message| ConfigError::File { file: file.into(), message })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let config = parse_yaml(text)?;
        // Other programs put a variable's value there. Sent as text, it would fail obscurely.
        let values = if text.contains("${") { serde_yaml::from_str(text).ok() } else { None };
        match values.as_ref().and_then(place_of_variable) {
            Some(place) => Err(format!(
                "`{}` has a `${{…}}`, which is not expanded; write the value out, or name the variable in `pass-env` or \
                 `api-key-env`",
                place.trim_start_matches('.')
            )),
            None => Ok(config),
        }
    }
}

/// Settings in the config's spelling. An empty text has the default ones.
pub(super) fn parse_yaml<T: DeserializeOwned + Default>(text: &str) -> Result<T, String> {
    let parsed: Result<Option<T>, _> = spelling::deserialize(serde_yaml::Deserializer::from_str(text));
    parsed.map(Option::unwrap_or_default).map_err(|error| explained(&error, text))
}

/// The keys that lead to the first text with a `${`, each after a dot.
fn place_of_variable(value: &serde_yaml::Value) -> Option<String> {
    use serde_yaml::Value;
    match value {
        Value::String(text) => text.contains("${").then(String::new),
        Value::Sequence(items) => {
            // What follows `sh -c` or `node -e` is a script, which does its own expanding.
            let is_script =
                |at: usize| at > 0 && items[at - 1].as_str().is_some_and(|flag| SCRIPT_FLAGS.contains(&flag));
            items.iter().enumerate().filter(|(at, _)| !is_script(*at)).find_map(|(_, item)| place_of_variable(item))
        }
        Value::Mapping(entries) => entries
            .iter()
            // So is a hook's command.
            .filter(|(key, _)| key.as_str().is_none_or(|key| spelling::letters(key) != "hooks"))
            .find_map(|(key, inner)| Some(format!(".{}{}", key.as_str().unwrap_or("?"), place_of_variable(inner)?))),
        _ => None,
    }
}

/// The parser's message, with the line itself, whose tabs and odd spaces are otherwise hard to see.
fn explained(error: &serde_yaml::Error, text: &str) -> String {
    let number = error.location().map_or(1, |at| at.line());
    let line = text.lines().nth(number.saturating_sub(1)).unwrap_or_default();
    let remedy = if line.trim_start_matches(' ').starts_with('\t') { "; indent with spaces, not tabs" } else { "" };
    // Only the key is shown, since a value may be a secret.
    let key = line.split_inclusive(':').next().unwrap_or_default();
    format!("{error} (line {number} begins {:?}){remedy}", key.chars().take(40).collect::<String>())
}

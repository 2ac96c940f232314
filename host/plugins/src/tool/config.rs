//! One entry of `plugins:` in `config.yaml`.

use std::fmt;
use std::time::Duration;

use remit_protocol::Permission;
use serde::Deserialize;

use super::abi::Capability;

/// How long a call may run, unless the plugin's entry says otherwise.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(30);

/// A tool plugin's settings. The entry itself turns the plugin on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct PluginConfig {
    /// The most that it may do. It gets only what it also asks for, and what the calling agent also holds.
    pub grant: Vec<PluginGrant>,
    /// How many seconds one call may run, not counting its waits for the host. 30 by default.
    pub timeout: Option<f64>,
}

/// `read`, `edit`, `edit=PATH`, `net=HOST` or `net=any`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct PluginGrant {
    pub(super) capability: Capability,
    /// Reading the workspace has none: it comes with the tools that do so.
    pub(super) permission: Option<Permission>,
}

impl std::str::FromStr for PluginGrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let permission = text.parse().ok();
        let capability = match &permission {
            None if text.trim().eq_ignore_ascii_case("read") => Capability::Read,
            Some(Permission::Edit(path)) if path.as_ref().is_none_or(|path| path.is_relative()) => Capability::Edit,
            Some(Permission::Net(_)) => Capability::Net,
            _ => {
                let choices = "read, edit, edit=PATH (relative to the workspace), net=HOST or net=any";
                return Err(format!("`{text}` cannot be granted to a plugin; use {choices}"));
            }
        };
        Ok(Self { capability, permission })
    }
}

impl TryFrom<String> for PluginGrant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for PluginGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.permission {
            Some(permission) => permission.fmt(f),
            None => self.capability.fmt(f),
        }
    }
}

/// As the widest grant of its kind is written.
impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Edit => "edit",
            Self::Net => "net=any",
        })
    }
}

//! What decides whether a call is let through.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Mode, Permission};

/// The rule behind a [`Decision`](crate::Decision). Events hold it as the words that it displays as.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Rule {
    /// This permission needs no asking.
    Allow(Permission),
    /// The user allowed this permission for the session, in answer to an earlier call.
    Remembered(Permission),
    /// The session's mode.
    Mode(Mode),
    /// The definition with this name.
    Definition(String),
    /// The grant of the plugin with this name.
    Plugin(String),
    /// This item of a `deny` list.
    Deny(Permission),
    /// The hook with this name.
    Hook(String),
    /// An organisation's policy.
    Policy,
    /// The grant covers it, and it needs no approval.
    Grant,
    /// The user allowed this call.
    ApprovedOnce,
    /// The user allowed this call, and its like for the session.
    ApprovedForSession,
    /// The user allowed all edits and sandboxed commands for the session.
    AllForSession,
    /// The user allowed all edits and sandboxed commands in the project.
    AllInProject,
    /// The command ran without asking, and changed nothing that needs approval.
    NoEffects,
    /// The user refused.
    User,
    /// Nobody answered in time.
    Expired,
    /// The agent was interrupted while it waited for an answer.
    Aborted,
    /// Nobody could be asked.
    Unattended,
    /// The session's own ceiling.
    Session,
    /// What a delegate owns.
    Ownership,
    /// Which delegates a delegate may call.
    Delegates,
    /// A mentioned file is read only if that needs no approval.
    Mention,
    /// Remit's own files are closed to every tool.
    HostData,
    /// So are the home folder's dot-entries.
    HomeDotEntry,
    /// So are secret files.
    SecretFile,
    /// Only git changes git's data.
    GitData,
    /// Only the user changes what defines agents.
    UserDefinitions,
    /// An address that is not public must be allowed by name.
    PrivateAddress,
    /// A host that was not allowed beforehand, where nobody can be asked.
    Network,
    /// This machine cannot confine a command.
    TierNone,
    /// A preview serves only files of the workspace.
    Preview,
    /// A rule that has only a name, such as one of your own tool's.
    Other(String),
}

/// The words for each rule that carries no value. Programs that read events rely on them.
const NAMES: &[(Rule, &str)] = &[
    (Rule::Policy, "policy"),
    (Rule::Grant, "grant"),
    (Rule::ApprovedOnce, "approved once"),
    (Rule::ApprovedForSession, "approved for the session"),
    (Rule::AllForSession, "all approved for the session"),
    (Rule::AllInProject, "all approved in the project"),
    (Rule::NoEffects, "no effects"),
    (Rule::User, "user"),
    (Rule::Expired, "expired"),
    (Rule::Aborted, "aborted"),
    (Rule::Unattended, "unattended"),
    (Rule::Session, "session"),
    (Rule::Ownership, "ownership"),
    (Rule::Delegates, "delegates"),
    (Rule::Mention, "mention"),
    (Rule::HostData, "host data"),
    (Rule::HomeDotEntry, "home dot-entry"),
    (Rule::SecretFile, "secret file"),
    (Rule::GitData, "git data"),
    (Rule::UserDefinitions, "user definitions"),
    (Rule::PrivateAddress, "private address"),
    (Rule::Network, "network"),
    (Rule::TierNone, "tier none"),
    (Rule::Preview, "preview"),
];

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allow(permission) => write!(f, "allow {permission}"),
            Self::Remembered(permission) => write!(f, "approved {permission} for the session"),
            Self::Mode(mode) => write!(f, "mode {}", mode.as_str()),
            Self::Definition(name) => write!(f, "definition {name}"),
            Self::Plugin(name) => write!(f, "plugin {name}"),
            Self::Deny(permission) => write!(f, "deny {permission}"),
            Self::Hook(name) => write!(f, "hook {name}"),
            Self::Other(name) => f.pad(name),
            plain => f.pad(NAMES.iter().find(|(rule, _)| rule == plain).map_or("unnamed", |(_, name)| name)),
        }
    }
}

/// The rule that displays as `words`.
impl From<&str> for Rule {
    fn from(words: &str) -> Self {
        if let Some((rule, _)) = NAMES.iter().find(|(_, name)| *name == words) {
            return rule.clone();
        }
        let with_value = words.split_once(' ').and_then(|(kind, value)| match kind {
            "allow" => value.parse().ok().map(Self::Allow),
            "approved" => value.strip_suffix(" for the session")?.parse().ok().map(Self::Remembered),
            "mode" => value.parse().ok().map(Self::Mode),
            "definition" => Some(Self::Definition(value.into())),
            "plugin" => Some(Self::Plugin(value.into())),
            "deny" => value.parse().ok().map(Self::Deny),
            "hook" => Some(Self::Hook(value.into())),
            _ => None,
        });
        with_value.unwrap_or_else(|| Self::Other(words.into()))
    }
}

impl From<String> for Rule {
    fn from(words: String) -> Self {
        words.as_str().into()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

//! One vocabulary for what a grant permits, what `--allow` lists and what a user is asked.

use std::fmt;
use std::path::{Component, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Rule;

/// Something that an agent may be let do. `None` stands for every path, command, host or tool.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub enum Permission {
    /// `edit` or `edit=PATH`: change a file or folder, named relative to the workspace.
    Edit(Option<PathBuf>),
    /// `bash` or `bash=PREFIX`: run commands that begin with these words.
    Bash(Option<String>),
    /// `git`: change the repository's objects, refs and index.
    Git,
    /// `net=any` or `net=HOST`: reach a host. `*.example.com` covers its subdomains.
    Net(Option<String>),
    /// `read=PATH`: read a file or folder outside the workspace.
    Read(PathBuf),
    /// `write=PATH`: change, and so also read, a file or folder outside the workspace.
    Write(PathBuf),
    /// `workspace`: run commands on the real workspace even where `.git` and secrets cannot be protected.
    Workspace,
    /// `tool=any` or `tool=NAME`: call a tool that asks first, such as an MCP server's. `NAME*` covers a prefix.
    Tool(Option<String>),
}

impl Permission {
    /// Whether its holder can change a file outside scratch.
    pub fn changes_files(&self) -> bool {
        matches!(self, Self::Edit(_) | Self::Git | Self::Write(_) | Self::Workspace)
    }

    /// The widest permission of each kind.
    pub fn everything() -> Vec<Self> {
        use Permission::*;
        vec![Edit(None), Bash(None), Git, Net(None), Read("/".into()), Write("/".into()), Workspace, Tool(None)]
    }

    /// Whether holding `self` is enough for `need`. Paths are compared by component, and must be canonical.
    pub fn covers(&self, need: &Self) -> bool {
        use Permission::*;
        match (self, need) {
            (Edit(None), Edit(_)) | (Bash(None), Bash(_)) | (Net(None), Net(_)) | (Tool(None), Tool(_)) => true,
            (Git, Git) | (Workspace, Workspace) => true,
            (Edit(Some(held)), Edit(Some(path)))
            | (Read(held), Read(path))
            | (Write(held), Read(path) | Write(path)) => path.starts_with(held),
            (Bash(Some(prefix)), Bash(Some(command))) => {
                command.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
            }
            (Net(Some(held)), Net(Some(host))) => {
                held == host || held.strip_prefix('*').is_some_and(|end| end.starts_with('.') && host.ends_with(end))
            }
            (Tool(Some(held)), Tool(Some(name))) => {
                held == name || held.strip_suffix('*').is_some_and(|start| name.starts_with(start))
            }
            _ => false,
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Edit(None) => f.write_str("edit"),
            Self::Edit(Some(path)) => write!(f, "edit={}", path.display()),
            Self::Bash(None) => f.write_str("bash"),
            Self::Bash(Some(prefix)) => write!(f, "bash={prefix}"),
            Self::Git => f.write_str("git"),
            Self::Net(host) => write!(f, "net={}", host.as_deref().unwrap_or("any")),
            Self::Read(path) => write!(f, "read={}", path.display()),
            Self::Write(path) => write!(f, "write={}", path.display()),
            Self::Workspace => f.write_str("workspace"),
            Self::Tool(name) => write!(f, "tool={}", name.as_deref().unwrap_or("any")),
        }
    }
}

/// Text that names no [`Permission`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "`{0}` is not a permission; use edit, edit=PATH, bash, bash=PREFIX, git, net=HOST, net=any, read=PATH, write=PATH, \
     workspace or tool=NAME"
)]
pub struct PermissionParseError(String);

impl FromStr for Permission {
    type Err = PermissionParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, value) = text.split_once('=').map_or((text, None), |(kind, value)| (kind, Some(value.trim())));
        Ok(match (kind.trim().to_lowercase().as_str(), value) {
            (_, Some("")) => return Err(PermissionParseError(text.into())),
            ("edit", None) => Self::Edit(None),
            ("edit", Some(path)) => {
                let path: PathBuf =
                    PathBuf::from(path).components().filter(|part| *part != Component::CurDir).collect();
                Self::Edit((!path.as_os_str().is_empty()).then_some(path))
            }
            ("bash", prefix) => Self::Bash(prefix.map(Into::into)),
            ("git", None) => Self::Git,
            ("net", Some("any")) => Self::Net(None),
            ("net", Some(host)) => Self::Net(Some(host.to_lowercase())),
            ("read", Some(path)) => Self::Read(path.into()),
            ("write", Some(path)) => Self::Write(path.into()),
            ("workspace", None) => Self::Workspace,
            ("tool", Some("any")) => Self::Tool(None),
            ("tool", Some(name)) => Self::Tool(Some(name.into())),
            _ => return Err(PermissionParseError(text.into())),
        })
    }
}

impl From<Permission> for String {
    fn from(permission: Permission) -> Self {
        permission.to_string()
    }
}

impl TryFrom<String> for Permission {
    type Error = PermissionParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// A question for the user. All of its text may come from a model, so show it as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PermissionRequest {
    /// Unique while the session is open.
    pub id: u64,
    /// Who asks: a delegate's name, or `main`.
    pub agent: String,
    /// The tool call that waits.
    pub call_id: String,
    /// The tool that was called.
    pub tool: String,
    /// What is not yet allowed. Empty for a plan, a goal or a question.
    pub needs: Vec<Permission>,
    /// What [`Answer::Session`] would allow this agent. Empty when that answer is not on offer.
    pub remember: Vec<Permission>,
    /// The exact command, diff, plan or question.
    pub detail: String,
    /// Whether [`Answer::AllForSession`] and [`Answer::AllInProject`] are on offer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offers_all: bool,
    /// Set if this is about the changes of a command that began without asking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
}

/// How far a command has come when its changes are asked about. None of them has reached the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It waits at its first change, whose path is the request's `detail`. To allow it is to allow the later ones too.
    Held,
    /// It has ended in a private view, and the request's `detail` is its diff.
    Ended,
}

impl Stage {
    /// A sentence for whoever must answer.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Held => "The command waits at its first change. If you allow it, it goes on, and may change more.",
            Self::Ended => "The command has run in a private view. None of this has reached the workspace.",
        }
    }
}

/// A user's answer to a [`PermissionRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Allow this call.
    Once,
    /// Allow this call, and [`PermissionRequest::remember`] for the same agent until the session closes.
    Session,
    /// Allow this call, and all edits and sandboxed commands of every agent until the session closes.
    AllForSession,
    /// The same, and in every later session in this workspace.
    AllInProject,
    /// Refuse. The reason, which may be empty, goes to the model.
    Deny(String),
    /// Answer a question that came with choices: one of them, or other words. To any other request, this is a refusal.
    Reply(String),
}

/// What became of a [`PermissionRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Allowed once.
    Once,
    /// Allowed for the session.
    Session,
    /// Allowed, with all edits and sandboxed commands for the session.
    AllForSession,
    /// Allowed, with all edits and sandboxed commands in the project.
    AllInProject,
    /// Refused by the user.
    Denied,
    /// Refused because nobody could be asked.
    Unattended,
    /// Refused because nobody answered in time.
    Expired,
    /// Refused because the asker was interrupted.
    Aborted,
}

/// Whether a call was let through, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// Whether it was let through.
    pub allowed: bool,
    /// The deciding rule, such as `allow edit`, `mode plan` or `secret file`.
    #[schemars(with = "String")]
    pub rule: Rule,
}

impl Default for Decision {
    /// A call that the grant covers and that needs no approval.
    fn default() -> Self {
        Self { allowed: true, rule: Rule::Grant }
    }
}

//! Notes on what a command's broker says that it refused.

use std::path::Path;

use remit_protocol::{Permission, Rule};
use remit_sandbox::shell::{Bar, Refusal};

use super::{Hint, Hinter, REFUSED, says};

/// Whether a line of output complains of `refusal`. Programs try much that they can do without, such as caching beside
/// a system library, and those refusals are no news.
pub(super) fn is_behind(refusal: &Refusal, line: &str) -> bool {
    let names = |path: &str| Path::new(path).file_name().is_some_and(|name| line.contains(&*name.to_string_lossy()));
    match refusal {
        Refusal::File { path, .. } | Refusal::ConnectUnix(path) => says(line, &REFUSED) && names(path),
        Refusal::Connect(_) => says(line, &["connect", "unreachable", "enetunreach"]),
        Refusal::Port(_) => says(line, &["in use", "eaddrinuse"]),
        Refusal::SocketKind => says(line, &["not permitted", "eperm", "broken pipe", "epipe"]),
    }
}

impl Hinter<'_> {
    pub(super) fn about_refusal(&self, refusal: &Refusal) -> Hint {
        match refusal {
            Refusal::File { path, is_change, bar } => self.about_file(path.as_ref(), *is_change, *bar),
            Refusal::Connect(address) if address.ip().to_canonical().is_loopback() || address.ip().is_unspecified() => {
                self.not_listening(&address.port().to_string()).by(Rule::Network)
            }
            Refusal::Connect(address) => {
                Hint::new(format!("{address} was not reached: {}", self.no_dns())).by(Rule::Network)
            }
            Refusal::ConnectUnix(path) => {
                Hint::new(format!("{path} leads outside the sandbox. Work without it.")).by(Rule::Network)
            }
            Refusal::Port(port) => {
                Hint::new(format!("port {port} belongs to something outside this agent. Listen on another, or on 0."))
            }
            Refusal::SocketKind => Hint::new(
                "this machine's sandbox has TCP and Unix stream sockets, and no UDP, datagram or abstract ones.",
            ),
        }
    }

    fn about_file(&self, path: &Path, is_change: bool, bar: Bar) -> Hint {
        let workspace = self.call.workspace();
        let shown = path.strip_prefix(workspace.root()).unwrap_or(path).display().to_string();
        let is_workspaces = path.starts_with(workspace.root()) || path.starts_with(&self.conditions.shown.folder);
        match bar {
            Bar::Hidden => self.about_hidden(path, &shown),
            Bar::Pinned => self
                .about_holder(path, &shown)
                .unwrap_or_else(|| Hint::new(format!("{shown} cannot be moved or removed."))),
            Bar::Taken => Hint::new(format!(
                "{shown} is not this agent's: that folder is shared with the machine. Use another name, or $TMPDIR."
            )),
            _ if is_change && path.iter().any(|name| name == ".git") && is_workspaces => self.about_git(),
            Bar::Protected => Hint::new(format!("only the user can change {shown}.")).by(Rule::UserDefinitions),
            _ if is_workspaces => self.about_copy(path, &shown).unwrap_or_else(|| {
                Hint::new(format!(
                    "commands of this agent cannot {} {shown}.",
                    if is_change { "change" } else { "read" }
                ))
            }),
            _ if super::is_kernels(path) => Hint::new(format!("{shown} is closed to every command.")),
            _ if is_change => {
                let need = Permission::Write(path.parent().unwrap_or(path).into());
                self.needing(format!("{shown} is outside what this command may change."), need)
            }
            _ => {
                let need = Permission::Read(path.into());
                self.if_there(Hint::new(format!("{shown} is outside the workspace. {}", self.remedy(&need))), need)
            }
        }
    }
}

//! Whether what a command missed is really there outside its sandbox, so that `--allow` would have helped. That decides
//! how a run ends, and the model is not told.
#![expect(clippy::disallowed_methods, reason = "only whether something exists, which no tool gets to know")]

use std::path::Path;

use remit_protocol::Permission;

use super::{Hint, Hinter};

impl Hinter<'_> {
    /// `hint`, for a command that would have worked with `need`, if that is so.
    pub(super) fn if_there(&self, hint: Hint, need: Permission) -> Hint {
        let workspace = self.call.workspace();
        let is_open = |path: &Path| workspace.locate(path).is_ok_and(|target| workspace.to_read(&target).is_ok());
        let would_help = match &need {
            Permission::Read(path) | Permission::Write(path) => path.exists() && is_open(path),
            Permission::Net(Some(host)) => host.strip_prefix("localhost:").is_some_and(has_listener),
            _ => false,
        };
        Hint { need: Some(need).filter(|need| would_help && self.call.caller().grant().permits(need)), ..hint }
    }
}

/// From the kernel's tables, because a connection to find out would itself be what was refused.
fn has_listener(port: &str) -> bool {
    const LISTENING: &str = "0A";
    let Ok(suffix) = port.parse().map(|port: u16| format!(":{port:04X}")) else { return false };
    let listens = |row: &str| {
        let fields = Vec::from_iter(row.split_whitespace());
        matches!(fields[..], [_, local, _, LISTENING, ..] if local.ends_with(&suffix))
    };
    let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(std::fs::read_to_string);
    tables.any(|table| table.lines().any(listens))
}

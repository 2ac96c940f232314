//! Telling the model when a failure was the sandbox's doing, and what would allow it.
//!
//! The kernel does not report what it refuses, so this goes by what the command printed. It only ever adds a note.

use std::path::{Component, Path, PathBuf};

use remit_protocol::{Code, Permission, ToolError};
use remit_sandbox::shell::Tier;
use remit_sandbox::workspace::walk::Kind;

use super::output::Report;
use super::view::{Conditions, ViewKind};
use crate::Call;

pub(super) const NO_SOCKETS: &str = "This machine allows neither user namespaces nor a broker, so the sandbox \
    cannot tell hosts apart. Commands have no sockets, not even on loopback, unless they run with needs [\"net=any\"].";

const REFUSED: [&str; 5] = ["read-only file system", "permission denied", "resource busy", "eacces", "erofs"];
const MISSING: [&str; 3] = ["no such file or directory", "enoent", "can only add regular files"];
const OFFLINE: [&str; 7] = [
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "network is unreachable",
    "eai_again",
    "enetunreach",
    "name or service not known",
];
const MAX_NOTES: usize = 3;

pub(super) fn add(report: &mut Report, call: &Call, conditions: &Conditions, refusals: Vec<ToolError>) {
    for refusal in refusals {
        let message = format!("Sandbox: a connection was refused. {}", refusal.message);
        // A command that did without the connection has still worked.
        if report.is_ok() || refusal.code == Code::Failed {
            report.note(message)
        } else {
            report.fail(ToolError { message, ..refusal })
        }
    }
    conditions.shown.notes.iter().for_each(|note| report.note(note));
    let mut notes: Vec<String> = Vec::new();
    for note in
        report.output.lines().filter(|line| line.len() < 1000).filter_map(|line| explain(line, call, conditions))
    {
        if !notes.contains(&note) {
            notes.push(note);
        }
        if notes.len() == MAX_NOTES {
            break;
        }
    }
    notes.into_iter().for_each(|note| report.note(format!("Sandbox: {note}")));
}

fn explain(line: &str, call: &Call, conditions: &Conditions) -> Option<String> {
    let (lower, tier) = (line.to_lowercase(), conditions.sandbox.tier());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let has_sockets = conditions.held.contains(&Permission::Net(None));
    if tier == Tier::None {
        return None;
    }
    if says(&REFUSED) || says(&MISSING) {
        let words =
            line.split(|c: char| c.is_whitespace() || "'\"`‘’(),".contains(c)).map(|word| word.trim_end_matches(':'));
        // A line begins with the name of the program that complains.
        let paths = words.enumerate().filter(|(at, word)| !word.is_empty() && (*at > 0 || !word.contains("bin/")));
        if let Some(note) = paths.into_iter().find_map(|(_, word)| about_path(word, says(&REFUSED), call, conditions)) {
            return Some(note);
        }
    }
    Some(
        if !conditions.sandbox.has_network()
            && !has_sockets
            && (says(&OFFLINE) || says(&["operation not permitted", "eperm", "connect to"]))
        {
            format!("if this needed a socket, that was the sandbox. {NO_SOCKETS}")
        } else if !conditions.sandbox.has_network()
            && says(&["permission denied"])
            && says(&["semlock", "[errno 13] permission denied"])
            && !line.contains('/')
        {
            "shared memory needs user namespaces, which this machine refuses, or needs [\"write=/dev/shm\"].".into()
        } else if conditions.sandbox.has_network() && says(&OFFLINE) {
            "there is no DNS and no direct network. Programs that obey $HTTPS_PROXY reach hosts with needs [\"net=HOST\"].".into()
        } else if conditions.sandbox.has_network()
            && says(&[
                "connection refused",
                "econnrefused",
                "failed to connect to 127.",
                "failed to connect to localhost",
            ])
        {
            "loopback is private to this agent. For HTTP to one of the machine's own ports, add needs [\"net=localhost:PORT\"].".into()
        } else if says(&["invalid cross-device link"]) && !conditions.is_direct() {
            "a folder cannot be renamed in one step here. Use mv, which copies.".into()
        } else if says(&["fork: retry", "fork: resource temporarily"]) {
            "there is a limit on processes. The user can raise shell.max-processes.".into()
        } else if says(&["not a git repository"]) {
            let top = conditions.outer_repository.as_ref()?.display();
            let how = if conditions.shown.folder == call.workspace().root() {
                "Run git".into()
            } else {
                format!("Run git -C {top}")
            };
            format!(
                "the repository begins above the workspace. {how} with needs [\"read={top}\"], or have the user start there."
            )
        } else {
            return None;
        },
    )
}

/// `was_refused` is false if the path was only said to be missing.
fn about_path(word: &str, was_refused: bool, call: &Call, conditions: &Conditions) -> Option<String> {
    let (workspace, named) = (call.workspace(), resolved(call.workspace().root(), word));
    let path =
        named.strip_prefix(&conditions.shown.folder).map_or(named.clone(), |inside| workspace.root().join(inside));
    if let Some(guard) = conditions.guards.iter().find(|guard| guard.hidden && path.starts_with(&guard.path)) {
        let what = if guard.kind == Kind::Other { "leads outside the sandbox" } else { "is secret or Remit's own" };
        return Some(format!("{word} {what}, so no tool can read or change it. Work without it."));
    }
    let remedy = |need: Permission| match call.caller().grant().permits(&need) {
        true => format!("Run it again with needs [\"{need}\"]."),
        false => "This agent's grant does not allow more; report what is needed.".into(),
    };
    if path.iter().any(|name| name == ".git") && was_refused {
        return Some(match conditions.has_git {
            true => "git's hooks and config, and other repositories' data, cannot be changed by any agent.".into(),
            false if conditions.is_background => "git's data is read-only for background commands.".into(),
            false => format!("git's data is read-only. {}", remedy(Permission::Git)),
        });
    }
    if was_refused && conditions.shown.linked.iter().any(|linked| path.starts_with(workspace.root().join(linked))) {
        return Some(format!("{word} is too large to copy, and so is only linked and read-only here."));
    }
    if was_refused
        && conditions.kind == ViewKind::Copy
        && Path::new(word).starts_with(workspace.root())
        && named == path
    {
        let copy = conditions.shown.folder.display();
        return Some(format!(
            "commands run in {copy}, a copy of the workspace, and cannot write to {word}. Use a relative path."
        ));
    }
    if path.starts_with(workspace.root()) || path.starts_with(conditions.sandbox.path()) {
        return None;
    }
    let is_toolchain = conditions.sandbox.config().toolchains().readable.iter().any(|top| path.starts_with(top));
    let is_kernels = ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top));
    let (write, read) = (Permission::Write(path.parent()?.into()), Permission::Read(path.clone()));
    let shown = path.display();
    match conditions.reach.access_to(&path).or((is_toolchain || is_kernels).then_some(false)) {
        Some(true) => None,
        Some(false) if !was_refused || is_kernels => None,
        Some(false) => Some(format!("{shown} is read-only or hidden. To write there: {}", remedy(write))),
        None if conditions.sandbox.tier() == Tier::Reduced && !was_refused => None,
        None if conditions.sandbox.tier() == Tier::Reduced && path.parent() == Some("/tmp".as_ref()) => {
            Some("a private /tmp needs user namespaces, which this machine refuses. Use $TMPDIR.".into())
        }
        None if !call.caller().grant().permits(&write) => {
            Some(format!("{shown} is outside the workspace. To read it: {}", remedy(read)))
        }
        None => Some(format!(
            "{shown} is outside the workspace, where commands see only their own files. \
             For the real one, run it again with needs [\"{read}\"] or [\"{write}\"]."
        )),
    }
}

/// By its text alone: the command has ended, and nothing is opened.
fn resolved(root: &Path, word: &str) -> PathBuf {
    let mut path = root.to_owned();
    for part in Path::new(word).components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            part => path.push(part),
        }
    }
    path
}

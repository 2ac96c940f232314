//! Telling the model when a failure was the sandbox's doing, and what would allow it.
//!
//! A proxy and a broker say exactly what they refused. The rest is guessed from the command's output.

mod guessed;
mod outside;
mod refused;

use std::path::Path;

use remit_protocol::{Code, Permission, Rule, ToolError};
use remit_sandbox::shell::{Process, Tier};
use remit_sandbox::workspace::walk::Kind;

use super::effects::KEPT_FROM_SERVERS;
use super::output::Report;
use super::view::{Conditions, ViewKind};
use crate::Call;
use crate::files::text::{self, listed};

const REFUSED: [&str; 5] = ["read-only file system", "permission denied", "resource busy", "eacces", "erofs"];
const MAX_NOTES: usize = 3;

struct Hint {
    text: String,
    /// What refused it, for the log.
    rule: Option<Rule>,
    /// What would have let the command do it.
    need: Option<Permission>,
}

impl Hint {
    fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), rule: None, need: None }
    }

    fn by(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }
}

struct Hinter<'a> {
    call: &'a Call,
    conditions: &'a Conditions,
}

pub(super) fn add(report: &mut Report, call: &Call, conditions: &Conditions, process: &Process) {
    for refusal in process.refusals() {
        let message = format!("Sandbox: a connection was refused. {}", refusal.message);
        // A command that did without the connection has still worked.
        if report.is_ok() || refusal.code == Code::Failed {
            report.note(message)
        } else {
            report.fail(ToolError { message, ..refusal })
        }
    }
    conditions.shown.notes.iter().for_each(|note| report.note(note));
    if conditions.reach.misses_servers() && !report.is_ok() {
        report.note(format!("Sandbox: {KEPT_FROM_SERVERS}"));
    }
    if conditions.sandbox.tier() == Tier::None {
        return;
    }
    for Hint { text, mut rule, need } in (Hinter { call, conditions }).hints(&report.output, process) {
        let consent = call.tools().consent();
        if need.is_some_and(|need| consent.rule_for(call.caller().name(), &need).is_none()) && !consent.is_attended() {
            consent.note_unasked();
            rule = Some(Rule::Unattended);
        }
        let message = format!("Sandbox: {text}");
        match rule {
            Some(_) if !report.is_ok() => report.fail(ToolError { code: Code::Failed, message, rule }),
            _ => report.note(message),
        }
    }
}

/// For a command whose output is unknown: notes on the last few calls that its broker refused.
pub(super) fn add_refused_calls(report: &mut Report, call: &Call, conditions: &Conditions, process: &Process) {
    for refusal in process.refused_calls().iter().rev().take(MAX_NOTES).rev() {
        report.note(format!("Sandbox: {}", Hinter { call, conditions }.about_refusal(refusal).text));
    }
}

impl Hinter<'_> {
    /// One for each of the first few complaints in `output` that the sandbox caused.
    fn hints(&self, output: &str, process: &Process) -> Vec<Hint> {
        let refusals = process.refused_calls();
        refusals.iter().for_each(|refusal| tracing::debug!(?refusal, "a command's call was refused"));
        let mut hints: Vec<Hint> = Vec::new();
        for line in output.lines().filter(|line| line.len() < 1000) {
            let cause = refusals.iter().rfind(|refusal| refused::is_behind(refusal, line));
            let hint = cause.map(|refusal| self.about_refusal(refusal)).or_else(|| self.guess(line));
            hints.extend(hint.filter(|hint| hints.iter().all(|earlier| earlier.text != hint.text)));
            if hints.len() == MAX_NOTES {
                break;
            }
        }
        hints
    }

    fn remedy(&self, need: &Permission) -> String {
        match self.conditions.held.iter().any(|held| held.covers(need)) {
            true => format!("The command had `{need}` already, so no permission will help."),
            false => remedy(self.call, need),
        }
    }

    fn no_dns(&self) -> String {
        let has_hosts = self.conditions.held.iter().any(|held| matches!(held, Permission::Net(_)));
        let remedy = match has_hosts {
            true => "Point this one there, or to $SOCKS_PROXY.".into(),
            false => self.remedy(&Permission::Net(Some("HOST".into()))),
        };
        format!("there is no DNS and no direct network. Programs that obey $HTTPS_PROXY reach allowed hosts. {remedy}")
    }

    fn not_listening(&self, port: &str) -> Hint {
        if self.conditions.reach.misses_servers() {
            return Hint::new(KEPT_FROM_SERVERS);
        }
        let is_granted =
            |held: &Permission| matches!(held, Permission::Net(Some(name)) if name.ends_with(&format!(":{port}")));
        if self.conditions.held.iter().any(is_granted) {
            return Hint::new(format!("port {port} is allowed, but nothing answers there."));
        }
        let need = Permission::Net(Some(format!("localhost:{port}")));
        let text = format!(
            "nothing that this agent started listens there, and loopback is private to this agent. Start the server \
             with background: true. If you mean a server that the user runs: {}",
            // `net=any` does not cover loopback, so this is not held.
            remedy(self.call, &need)
        );
        self.if_there(Hint::new(text), need)
    }

    /// For a change that was refused, as `problem` says, for want of `need`.
    fn needing(&self, problem: String, need: Permission) -> Hint {
        let hint = Hint::new(format!("{problem} {}", self.remedy(&need)));
        Hint { need: Some(need).filter(|need| self.call.caller().grant().permits(need)), ..hint }
    }

    fn about_hidden(&self, path: &Path, shown: &str) -> Hint {
        let is_special = self.conditions.guards.iter().any(|guard| guard.kind == Kind::Other && guard.path == path);
        let workspace = self.call.workspace();
        let rule = workspace.locate(path).and_then(|target| workspace.to_read(&target)).err().and_then(|it| it.rule);
        let what = match &rule {
            Some(Rule::Deny(denied)) => format!("is denied by `{denied}`"),
            _ if is_special => "leads outside the sandbox".into(),
            _ => "is secret or Remit's own".into(),
        };
        Hint { rule, ..Hint::new(format!("{shown} {what}, so no tool can read or change it. Work without it.")) }
    }

    /// For the folder at `path`, if it cannot be moved or removed because of what it holds.
    fn about_holder(&self, path: &Path, shown: &str) -> Option<Hint> {
        let root = self.call.workspace().root();
        let inside = self
            .conditions
            .guards
            .iter()
            .filter(|guard| guard.path.starts_with(path) && guard.path != path && path != root);
        let names = listed(inside.map(|guard| text::shown(guard.path.strip_prefix(root).unwrap_or(&guard.path))));
        (!names.is_empty()).then(|| {
            Hint::new(format!(
                "{shown} cannot be moved or removed, because it holds what is secret or protected: {names}. Move the rest, \
                 and leave that to the user."
            ))
        })
    }

    fn about_git(&self) -> Hint {
        let hint = match self.conditions.has_git {
            true => {
                Hint::new("git's hooks and worktrees, and other repositories' data, cannot be changed by any agent.")
            }
            false if self.conditions.is_background => Hint::new("git's data is read-only for background commands."),
            false => self.needing("git's data is read-only.".into(), Permission::Git),
        };
        hint.by(Rule::GitData)
    }

    /// For a change to the workspace's real `path` by a command that works in a copy.
    fn about_copy(&self, path: &Path, shown: &str) -> Option<Hint> {
        let (root, view) = (self.call.workspace().root(), &self.conditions.shown);
        if view.linked.iter().any(|linked| path.starts_with(root.join(linked))) {
            return Some(Hint::new(format!("{shown} is too large to copy, and so is only linked and read-only here.")));
        }
        let (copy, real) = (view.folder.display(), path.display());
        (self.conditions.kind == ViewKind::Copy && path.starts_with(root)).then(|| {
            Hint::new(format!(
                "commands run in {copy}, a copy of the workspace, and cannot write to {real}. Use a relative path."
            ))
        })
    }
}

pub(super) fn no_sockets(call: &Call) -> String {
    format!(
        "This machine allows neither user namespaces nor a broker, so the sandbox cannot tell hosts apart, and commands \
         have no sockets, not even on loopback. {}",
        remedy(call, &Permission::Net(None))
    )
}

/// How to get `need`. It never recommends a call that is sure to be refused.
fn remedy(call: &Call, need: &Permission) -> String {
    if !call.caller().grant().permits(need) {
        "This agent's grant does not allow more; report what is needed.".into()
    } else if can_ask_for(call, need) {
        format!("Run it again with needs [\"{need}\"].")
    } else {
        format!("Only the user can allow that; if you need it, tell the user of `--allow {need}`.")
    }
}

fn can_ask_for(call: &Call, need: &Permission) -> bool {
    call.is_allowed(need) || (call.tools().consent().is_attended() && call.caller().grant().permits(need))
}

fn says(line: &str, phrases: &[&str]) -> bool {
    let line = line.to_lowercase();
    phrases.iter().any(|phrase| line.contains(phrase))
}

fn is_kernels(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top))
}

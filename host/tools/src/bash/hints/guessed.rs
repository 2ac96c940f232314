//! Notes that go by what a command printed, because mounts and Landlock do not report what they refuse.

use std::path::{Component, Path, PathBuf};

use remit_protocol::Permission;
use remit_sandbox::shell::{Support, Tier};
use remit_sandbox::workspace::Guard;

use super::{Hint, Hinter, REFUSED, can_ask_for, is_kernels, no_sockets, says};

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
const NOT_LISTENING: [&str; 4] =
    ["connection refused", "econnrefused", "failed to connect to 127.", "failed to connect to localhost"];

impl Hinter<'_> {
    pub(super) fn guess(&self, line: &str) -> Option<Hint> {
        self.guess_holder(line)
            .or_else(|| self.guess_path(line))
            .or_else(|| self.guess_network(line))
            .or_else(|| self.guess_other(line).map(Hint::new))
    }

    /// A folder above a guard is a mount point.
    fn guess_holder(&self, line: &str) -> Option<Hint> {
        let mut words = words(line).filter(|_| says(line, &["resource busy", "ebusy"]));
        words.find_map(|word| self.about_holder(&resolved(self.call.workspace().root(), word), word))
    }

    fn guess_path(&self, line: &str) -> Option<Hint> {
        let was_refused = says(line, &REFUSED);
        if !was_refused && !says(line, &MISSING) {
            return None;
        }
        // A line begins with the name of the program that complains.
        let mut paths =
            words(line).enumerate().filter(|(at, word)| !word.is_empty() && (*at > 0 || !word.contains("bin/")));
        paths.find_map(|(_, word)| self.about_word(word, was_refused, is_about_a_change(line)))
    }

    fn guess_network(&self, line: &str) -> Option<Hint> {
        let sandbox = &self.conditions.sandbox;
        let has_sockets = sandbox.has_network() || self.conditions.held.contains(&Permission::Net(None));
        if !has_sockets && (says(line, &OFFLINE) || says(line, &["operation not permitted", "eperm", "connect to"])) {
            Some(Hint::new(format!("if this needed a socket, that was the sandbox. {}", no_sockets(self.call))))
        } else if sandbox.has_network() && says(line, &OFFLINE) {
            Some(Hint::new(self.no_dns()))
        } else if sandbox.tier() == Tier::Full && says(line, &NOT_LISTENING) {
            Some(self.not_listening(port_in(line).unwrap_or("PORT")))
        } else {
            None
        }
    }

    fn guess_other(&self, line: &str) -> Option<String> {
        let (sandbox, machine) = (&self.conditions.sandbox, Support::of_machine());
        let is_brokerless = !sandbox.has_network();
        let is_refused_without_a_path = says(line, &["permission denied"]) && !line.contains('/');
        let note = if is_brokerless
            && (says(line, &["out of pty", "/dev/ptmx"]) || is_refused_without_a_path && says(line, &["errno 13"]))
        {
            "if this needed a terminal or shared memory, that was the sandbox: on this machine it has neither."
        } else if says(line, &["permission denied"]) && !machine.runs_programs_in(sandbox.path()) {
            "no program can be run from $TMPDIR or a copy of the workspace, because their folder is mounted noexec. \
             The user can start Remit with another TMPDIR."
        } else if says(line, &["invalid cross-device link"])
            && sandbox.tier() == Tier::Reduced
            && !machine.allows_moves()
        {
            "before Linux 5.19 the sandbox lets no file be renamed or linked into another folder. mv copies instead; \
             for rustc or git mv the user needs a later kernel."
        } else if says(line, &["invalid cross-device link"]) && self.conditions.kind == super::ViewKind::Overlay {
            "a folder cannot be renamed in one step here. Use mv, which copies."
        } else if says(line, &["fork: retry", "fork: resource temporarily"]) {
            "there is a limit on processes. The user can raise shell.max-processes."
        } else if says(line, &["not a git repository"]) {
            return self.about_outer_repository();
        } else {
            return None;
        };
        Some(note.into())
    }

    fn about_outer_repository(&self) -> Option<String> {
        let top = self.conditions.outer_repository.as_ref()?;
        let is_in_place = self.conditions.shown.folder == self.call.workspace().root();
        let how = if is_in_place { String::new() } else { format!(" Use git -C {}.", top.display()) };
        let remedy = self.remedy(&Permission::Read(top.clone()));
        Some(format!("the repository begins above the workspace.{how} {remedy} Or have the user start there."))
    }

    /// `was_refused` is false if the path was only said to be missing.
    fn about_word(&self, word: &str, was_refused: bool, is_change: bool) -> Option<Hint> {
        let (root, conditions) = (self.call.workspace().root(), self.conditions);
        let named = resolved(root, word);
        let path = named.strip_prefix(&conditions.shown.folder).map_or(named.clone(), |inside| root.join(inside));
        let is_hidden = |guard: &Guard| {
            guard.hidden && path.ancestors().any(|above| above.as_os_str().eq_ignore_ascii_case(&guard.path))
        };
        if conditions.guards.iter().any(is_hidden) {
            return Some(self.about_hidden(&path, word));
        }
        // A broker has said what it did not let the command change.
        let may_be_a_change = was_refused && !conditions.sandbox.has_broker();
        if may_be_a_change && path.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            return Some(self.about_git());
        }
        if path.starts_with(root) || path.starts_with(conditions.sandbox.path()) {
            let is_linked = conditions.shown.linked.iter().any(|linked| path.starts_with(root.join(linked)));
            let is_real = is_linked || (Path::new(word).is_absolute() && named == path);
            return self.about_copy(&path, word).filter(|_| may_be_a_change && is_real);
        }
        let hint = Hint::new(self.about_outside(&path, was_refused, is_change)?);
        let is_change = is_change || (may_be_a_change && conditions.reach.access_to(&path).is_some());
        let need = if is_change { Permission::Write(path.parent()?.into()) } else { Permission::Read(path) };
        // A broker has named what it refused.
        Some(if conditions.sandbox.has_broker() { hint } else { self.if_there(hint, need) })
    }

    fn about_outside(&self, path: &Path, was_refused: bool, is_change: bool) -> Option<String> {
        let sandbox = &self.conditions.sandbox;
        let is_toolchain = sandbox.config().toolchains().readable.iter().any(|top| path.starts_with(top));
        let (write, read) = (Permission::Write(path.parent()?.into()), Permission::Read(path.into()));
        let (shown, is_in_tmp) = (path.display(), path.parent() == Some("/tmp".as_ref()));
        match self.conditions.reach.access_to(path).or((is_toolchain || is_kernels(path)).then_some(false)) {
            Some(true) => None,
            Some(false) if !was_refused || is_kernels(path) => None,
            Some(false) if sandbox.has_broker() => None,
            Some(false) => Some(format!("{shown} is read-only or hidden. To write there: {}", self.remedy(&write))),
            None if sandbox.tier() == Tier::Reduced && !was_refused => None,
            // It is far more often a file that the agent forgot to make than one of the user's.
            None if !was_refused && path.starts_with("/tmp") => {
                Some(format!("/tmp is this agent's own. If you mean the user's {shown}: {}", self.remedy(&read)))
            }
            None if sandbox.has_broker() && is_in_tmp => Some(format!(
                "{shown} is not this agent's, or is one of more new names in /tmp than one command can read back. \
                 Use $TMPDIR. For another's file: {}",
                self.remedy(&read)
            )),
            None if sandbox.tier() == Tier::Reduced && is_in_tmp => {
                Some("a private /tmp needs user namespaces, which this machine refuses. Use $TMPDIR.".into())
            }
            None if is_change && !sandbox.has_broker() && !can_ask_for(self.call, &write) => {
                Some(format!("{shown} is outside the workspace. To write there: {}", self.remedy(&write)))
            }
            None if sandbox.has_broker() || !can_ask_for(self.call, &write) => {
                Some(format!("{shown} is outside the workspace. To read it: {}", self.remedy(&read)))
            }
            None => Some(format!(
                "{shown} is outside the workspace, where commands see only their own files. \
                 For the real one, run it again with needs [\"{read}\"] or [\"{write}\"]."
            )),
        }
    }
}

/// Whether `line` is how a common program, or a redirection of bash's, says that it could not make a file.
fn is_about_a_change(line: &str) -> bool {
    let is_redirection = line.starts_with("bash: line ") && line.matches(": ").count() == 3;
    is_redirection || says(line, &["cannot create", "cannot touch", "cannot move", "for writing", "tee: "])
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "'\"`‘’(),".contains(c)).map(|word| word.trim_end_matches(':'))
}

/// As in `port 5432`, `port=5432`, `localhost:5432` and bash's `/dev/tcp/localhost/5432`.
fn port_in(line: &str) -> Option<&str> {
    let starts = ["port ", "port=", "localhost:", "localhost/", "127.0.0.1:", "127.0.0.1/", "::1:", "[::1]:"];
    let rest = starts.iter().find_map(|start| Some(line.split_once(start)?.1))?;
    rest.split(|c: char| !c.is_ascii_digit()).next().filter(|port| port.parse::<u16>().is_ok())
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

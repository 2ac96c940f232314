//! Which changes to git's data may reach the user's repository. The user's own git will act on them unconfined.

use std::collections::HashSet;
use std::path::Path;

use remit_sandbox::workspace::walk::Kind;

const OPERATIONS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];
/// What tells git which programs to run or where its data lies.
const SETTINGS: [&str; 10] = [
    "config",
    "config.worktree",
    "hooks",
    "info",
    "modules",
    "worktrees",
    "commondir",
    "gitdir",
    "remotes",
    "branches",
];
/// Any other name makes git run the program `git-merge-NAME`.
const BUILT_IN_STRATEGIES: [&str; 6] = ["ort", "recursive", "resolve", "octopus", "ours", "subtree"];

/// What becomes of a changed path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It is added, unless the repository has it. None is ever replaced or deleted.
    Object,
    /// History, the index or the state of an operation: it is published.
    State,
    /// Git's own bookkeeping, which it does without.
    Dropped,
    /// Nothing of git's, such as a hook's scratch file. It stays private.
    Scratch,
    /// A setting, which only the user changes.
    Setting,
    /// A part of a stopped operation that would have the user's git run a program.
    Program,
    /// State that would break the repository. The rest of the state makes no sense without it.
    Unsound,
}

/// Judges `path` in the repository's common folder, in which this working tree's own data lies at `own_part`. `kind` is
/// what is there now. `text` gives its content, or `None` if that cannot be read.
pub(super) fn judge(path: &Path, own_part: &Path, kind: Option<Kind>, text: impl Fn() -> Option<String>) -> Verdict {
    let names: Vec<_> = path.iter().map(|name| name.to_str().unwrap_or_default()).collect();
    let own = path.starts_with(own_part).then(|| &names[own_part.iter().count()..]);
    let (is_file, is_folder) = (kind == Some(Kind::File), kind == Some(Kind::Folder));
    let state_if = |is_sound: bool| if is_sound { Verdict::State } else { Verdict::Unsound };
    let verdict = match (&names[..], own) {
        _ if path.extension() == Some("lock".as_ref()) => Verdict::Dropped,
        (["objects", "pack", name], _) if is_file && name.starts_with("pack-") => Verdict::Object,
        (["objects", fan, name] | ["lfs", "objects", _, fan, name], _) if is_file && is_hex(fan) && is_hex(name) => {
            Verdict::Object
        }
        (["objects" | "lfs" | "gc.pid" | "gc.log", ..] | ["info", "refs"], _) => Verdict::Dropped,
        (["info"], _) if is_folder => Verdict::Dropped,
        (_, Some(["info"])) if is_folder => Verdict::Dropped,
        (_, Some(["info", "sparse-checkout"])) => state_if(!is_folder),
        (["packed-refs" | "shallow"], _) => state_if(!is_folder),
        // Without a sound HEAD this is no repository, and git would look for one among the workspace's files.
        (_, Some(["HEAD"])) => state_if(is_file && text().is_some_and(|head| is_sound_head(&head))),
        (["refs" | "logs" | "reftable" | "rr-cache", _, ..], _) | (_, Some(["refs" | "logs" | "reftable", _, ..])) => {
            Verdict::State
        }
        (["logs" | "rr-cache"], _) | (_, Some(["logs"])) => state_if(!is_file),
        (["refs" | "reftable"], _) | (_, Some(["refs" | "reftable"])) => state_if(is_folder),
        (_, Some([operation, rest @ ..])) if OPERATIONS.contains(operation) => {
            if is_file && runs_a_program(rest.last().unwrap_or(&""), text) { Verdict::Program } else { Verdict::State }
        }
        // `git gc` rewrites the other working trees' logs.
        (["worktrees", _, "logs", ..], _) => Verdict::Dropped,
        (_, Some([name])) if is_state_file(name) => state_if(!is_folder),
        (_, Some([name, ..])) if !SETTINGS.iter().any(|setting| name.eq_ignore_ascii_case(setting)) => Verdict::Scratch,
        _ => Verdict::Setting,
    };
    match (verdict, kind) {
        (Verdict::State, Some(Kind::Link | Kind::Other)) => Verdict::Unsound,
        _ => verdict,
    }
}

/// Whether git takes `PATH.lock` before it changes `path`.
pub(super) fn has_lock(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_in = |folder: &str| path.iter().any(|above| above == folder);
    !is_in("logs")
        && (is_in("refs")
            || name.ends_with("HEAD")
            || ["index", "packed-refs", "shallow", "tables.list"].contains(&name))
}

pub(super) fn is_object_id(word: &str) -> bool {
    matches!(word.len(), 40 | 64) && is_hex(word)
}

fn is_hex(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_sound_head(head: &str) -> bool {
    head.starts_with("ref: refs/") || is_object_id(head.trim_end())
}

fn is_state_file(name: &str) -> bool {
    matches!(name, "index" | "AUTO_MERGE")
        || ["sharedindex.", "MERGE_", "BISECT_"].iter().any(|start| name.starts_with(start))
        || ["_HEAD", "MSG"].iter().any(|end| name.ends_with(end))
}

/// Whether this file of an unfinished operation would have the user's next `git rebase --continue` run something.
fn runs_a_program(name: &str, text: impl Fn() -> Option<String>) -> bool {
    let is_harmless: fn(&str) -> bool = match &*name.to_lowercase() {
        "strategy" => |text| BUILT_IN_STRATEGIES.contains(&text.trim_end()),
        "strategy_opts" => are_plain_options,
        "git-rebase-todo" | "todo" => |text| !text.lines().any(is_exec_line),
        "opts" => are_harmless_sequencer_options,
        _ => return false,
    };
    !text().is_some_and(|text| is_harmless(&text))
}

/// The list of a rebase's steps in `todo`, less those that run a program and are not in `trusted` too. `None` if `path`
/// is no such list.
pub(super) fn without_new_programs(path: &Path, todo: &str, trusted: &str) -> Option<String> {
    let trusted: HashSet<&str> = trusted.lines().collect();
    let is_harmless = |line: &&str| !is_exec_line(line) || trusted.contains(line.trim_end_matches('\n'));
    path.ends_with("git-rebase-todo").then(|| todo.split_inclusive('\n').filter(is_harmless).collect())
}

/// Old versions of git hand these to a shell.
fn are_plain_options(options: &str) -> bool {
    options.trim_end().chars().all(|c| c.is_alphanumeric() || " '\"=%_./-".contains(c))
}

fn is_exec_line(line: &str) -> bool {
    matches!(line.split_whitespace().next(), Some("exec" | "x"))
}

/// `sequencer/opts` is a config file.
fn are_harmless_sequencer_options(text: &str) -> bool {
    remit_sandbox::workspace::GitSetting::all_in(text.as_bytes()).iter().all(|setting| {
        let is_built_in = || BUILT_IN_STRATEGIES.iter().any(|name| setting.path(None) == Path::new(name));
        !setting.is("options", "strategy") || is_built_in()
    })
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Dropped, Object, Program, Scratch, Setting, State, Unsound};
    use super::*;

    fn of_file(path: &str, own_part: &str, text: &str) -> Verdict {
        judge(path.as_ref(), own_part.as_ref(), Some(Kind::File), || Some(text.into()))
    }

    #[test]
    fn each_path_gets_its_verdict() {
        let files = [
            ("objects/ab/cdef", Object),
            ("objects/pack/pack-1.idx", Object),
            ("objects/info/alternates", Dropped),
            ("refs/heads/main", State),
            ("refs/heads/main.lock", Dropped),
            ("index", State),
            ("COMMIT_EDITMSG", State),
            ("refs", Unsound),
            ("commondir", Setting),
            ("CONFIG", Setting),
            ("info/attributes", Setting),
            ("hooks/pre-commit", Setting),
            ("worktrees/other/HEAD", Setting),
            ("lint-staged_unstaged.patch", Scratch),
        ];
        for (path, verdict) in files {
            assert_eq!(of_file(path, "", ""), verdict, "{path}");
        }
        assert_eq!(judge("refs/heads/x".as_ref(), "".as_ref(), Some(Kind::Link), || None), Unsound);
        assert_eq!(judge("HEAD".as_ref(), "".as_ref(), None, || None), Unsound);
        assert_eq!(judge("objects/ab/cdef".as_ref(), "".as_ref(), None, || None), Dropped);
    }

    #[test]
    fn a_linked_worktree_changes_only_its_own_state() {
        let head = |path| of_file(path, "worktrees/w", "ref: refs/heads/x\n");
        let paths = ["worktrees/w/HEAD", "refs/heads/x", "HEAD", "worktrees/v/HEAD", "worktrees/w/commondir"];
        assert_eq!(paths.map(head), [State, State, Setting, Setting, Setting]);
    }

    #[test]
    fn a_stopped_operation_keeps_its_options_unless_they_name_a_program() {
        let files = [
            ("rebase-merge/strategy", "ort\n", State),
            ("rebase-merge/strategy", "mine\n", Program),
            ("rebase-merge/strategy_opts", "\"theirs\" \"find-renames=50%\"\n", State),
            ("rebase-merge/strategy_opts", "$(touch x)", Program),
            ("rebase-merge/git-rebase-todo", "pick 1 exec x\n", State),
            ("rebase-merge/git-rebase-todo", "pick 1 a\n\tx make\n", Program),
            ("sequencer/opts", "[options]\n\tstrategy = ours\n\tstrategy-option = theirs\n", State),
            ("sequencer/opts", "[options] Strategy = mine\n", Program),
            ("sequencer/opts", "[options]\nstrategy = ours\\\n-not\n", Program),
        ];
        for (path, text, verdict) in files {
            assert_eq!(of_file(path, "", text), verdict, "{path}: {text}");
        }
        assert_eq!(judge("sequencer/todo".as_ref(), "".as_ref(), Some(Kind::File), || None), Program);
    }
}

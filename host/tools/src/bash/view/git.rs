//! Git data that a command can change: a private copy, from which only history and the state of work are published.
//!
//! Mounts cannot do this. Git must make new files in `.git`, and a new `commondir` there redirects hooks and config.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::OpenOptions;
use remit_protocol::{Code, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::shell::Sandbox;
use remit_sandbox::workspace::walk::{Entry, Kind, Stamp};
use remit_sandbox::workspace::{Repository, Target, remove_tree};

use super::layer::{Known, Layer, Source, at, essence, essence_of, modified, same_content};
use super::{Scene, ViewKind};
use crate::files::{New, replace};

/// No change to these is ever published.
const BORROWED: [&str; 3] = ["config", "hooks", "modules"];
/// Not copied. What is new in them is added to the real ones.
const STORES: [&str; 2] = ["objects", "lfs"];
const OPERATIONS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];
const MAX_STATE_BYTES: u64 = 16 << 20;

pub(super) struct Shadow {
    pub repository: Repository,
    real: Workspace,
    layer: Layer,
}

/// What becomes of a changed path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// Objects go first, so that no ref ever names one that is missing.
    Added,
    /// Then these, so that a loose ref is deleted only once it is packed.
    Packed,
    Published,
    Dropped,
    Refused,
}

impl Shadow {
    pub fn new(sandbox: &Sandbox, repository: Repository) -> io::Result<Self> {
        remove_tree(sandbox.dir(), "git".as_ref())?;
        Ok(Self { real: Workspace::bare(&repository.common)?, layer: Layer::new(sandbox, "git".as_ref())?, repository })
    }

    /// Brings the copy up to date and lets it in. Returns the path of this working tree's part of it.
    pub fn prepare(&mut self, workspace: &Workspace, scene: &mut Scene) -> io::Result<PathBuf> {
        let (common, now, is_mounted) = (&self.repository.common, SystemTime::now(), scene.kind != ViewKind::Copy);
        let is_apart = |path: &Path| BORROWED.iter().chain(&STORES).any(|name| path == Path::new(name));
        let is_secret = |path: &Path| scene.guards.iter().any(|guard| guard.hidden && guard.path == common.join(path));
        let source = |entry: &Entry| {
            let is_borrowed = BORROWED.iter().any(|name| entry.path() == Path::new(name));
            match entry.kind() {
                _ if entry.path().extension() == Some("lock".as_ref()) => None,
                Kind::Other => None,
                Kind::File if is_secret(entry.path()) => {
                    Some(Source::Bytes(workspace.cleaned_git_config(&entry.target())?.into(), 0o444))
                }
                // Git can write a copy, and so goes on with a checkout. The change is then refused by name.
                Kind::File if is_borrowed && !is_mounted => entry.stamp().ok().map(Source::Real),
                _ if is_borrowed && !is_mounted => Some(Source::Link(common.join(entry.path()))),
                Kind::File if is_borrowed => Some(Source::Bytes(vec![], 0o444)),
                _ => entry.stamp().ok().map(|stamp| Source::Real(essence(stamp))),
            }
        };
        let top = self.real.top();
        let mut wanted = self.real.walk(&top).with_ignored().descending(|path| !is_apart(path)).collect(source)?;
        let objects = if is_mounted { scene.sandbox.path().join("objects") } else { common.join("objects") };
        let alternates = Source::Bytes([objects.as_os_str().as_encoded_bytes(), b"\n"].concat(), 0o444);
        let store = [
            ("objects/info", Source::Folder),
            ("objects/pack", Source::Folder),
            ("objects/info/alternates", alternates),
        ];
        wanted.extend(store.map(|(path, source)| (path.into(), source)));
        self.layer.mirror(&self.real, wanted, now)?;

        let own = self.layer.own.root();
        scene.reach.show(own, if is_mounted { common } else { own }, scene.has_git);
        if is_mounted {
            scene.reach.show(&common.join("objects"), &objects, false);
            let is_plain =
                |name: &&&str| essence_of(&at(&self.real, name.as_ref())).is_some_and(|real| real.kind() != Kind::Link);
            BORROWED.iter().filter(is_plain).for_each(|name| scene.reach.open(&common.join(name), false));
        }
        Ok(own.join(self.own_part()))
    }

    fn own_part(&self) -> &Path {
        self.repository.own.strip_prefix(&self.repository.common).unwrap_or(Path::new(""))
    }

    fn changes(&self) -> io::Result<Vec<(Fate, PathBuf, Option<Stamp>)>> {
        let changed = self.layer.differences(&self.real, |_| false)?.changed;
        let mut changes: Vec<_> = changed.into_iter().map(|(path, own)| (self.fate(&path, own), path, own)).collect();
        // Deletions come before the rest, the deepest first.
        changes.sort_by(|one, other| {
            let order = (one.0, one.2.is_some()).cmp(&(other.0, other.2.is_some()));
            order.then_with(|| if one.2.is_some() { one.1.cmp(&other.1) } else { other.1.cmp(&one.1) })
        });
        Ok(changes)
    }

    pub fn has_changes(&self) -> bool {
        self.changes().is_ok_and(|changes| changes.iter().any(|change| change.0 <= Fate::Published))
    }

    /// Unless `is_wanted`, the changes are dropped.
    pub fn publish(&mut self, is_wanted: bool) -> Vec<ToolError> {
        let failed = |error| ToolError::io("Git's changes did NOT all reach the repository", &error);
        let changes = match self.changes() {
            Ok(changes) => changes,
            Err(error) => return vec![failed(error)],
        };
        // Objects arrive even if a ref is in conflict, so that what was stashed or committed can still be found.
        let (objects, rest) = changes.split_at(changes.partition_point(|change| change.0 == Fate::Added));
        let committed = if is_wanted { self.commit(objects).and_then(|()| self.commit(rest)) } else { Ok(()) };
        let mut failures = Vec::from_iter(committed.err().map(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => ToolError::new(
                Code::Conflict,
                format!("Git's changes did NOT reach the repository: {error}. Check git status, and run it again."),
            ),
            _ => failed(error),
        }));
        let refused: Vec<_> = changes
            .iter()
            .filter(|change| change.0 == Fate::Refused)
            .map(|change| change.1.to_string_lossy())
            .take(10)
            .collect();
        if !refused.is_empty() {
            let message = format!(
                "These changes to git's data were undone, because only history, the index and the state of a merge or \
                 rebase can be changed, and nothing that makes git run a program: {}",
                refused.join(", ")
            );
            failures.push(ToolError::denied("git data", message));
        }
        // Whatever happened, the next command starts from what the repository holds.
        self.layer
            .known
            .extend(changes.into_iter().map(|(_, path, own)| (path, Known::private(own, Some(Source::Stale)))));
        failures
    }

    fn fate(&self, path: &Path, own: Option<Stamp>) -> Fate {
        let names: Vec<_> = path.iter().map(|name| name.to_str().unwrap_or_default()).collect();
        let inside = path.starts_with(self.own_part()).then(|| &names[self.own_part().iter().count()..]);
        let kind = own.map(|own| own.kind());
        let is_id = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let text = || {
            String::from_utf8_lossy(&at(&self.layer.own, path).read(MAX_STATE_BYTES).unwrap_or(b"exec ".into()))
                .into_owned()
        };
        let published_if = |is_safe: bool| if is_safe { Fate::Published } else { Fate::Refused };
        if kind == Some(Kind::File)
            && essence_of(&at(&self.real, path)).is_some_and(|real| Some(real.size) == own.map(|own| own.size))
            && same_content(&at(&self.layer.own, path), &at(&self.real, path))
        {
            return Fate::Dropped;
        }
        match (&names[..], inside) {
            _ if path.extension() == Some("lock".as_ref()) => Fate::Dropped,
            _ if matches!(kind, Some(Kind::Link | Kind::Other)) => Fate::Refused,
            (["objects", "pack", name], _) if kind == Some(Kind::File) && name.starts_with("pack-") => Fate::Added,
            (["objects", fan, name] | ["lfs", "objects", _, fan, name], _)
                if kind == Some(Kind::File) && is_id(fan) && is_id(name) =>
            {
                Fate::Added
            }
            (["objects" | "lfs" | "gc.pid" | "gc.log", ..] | ["info", "refs"], _) => Fate::Dropped,
            (["packed-refs"], _) => {
                if kind == Some(Kind::Folder) {
                    Fate::Refused
                } else {
                    Fate::Packed
                }
            }
            // Without a sound HEAD this is no repository, and git would look for one among the workspace's files.
            (_, Some(["HEAD"])) => published_if(
                kind == Some(Kind::File)
                    && (text().starts_with("ref: refs/") || (text().trim().len() >= 40 && is_id(text().trim_end()))),
            ),
            (["refs" | "logs" | "reftable" | "rr-cache", _, ..] | ["shallow"], _) => Fate::Published,
            (["logs" | "rr-cache"], _) | (_, Some(["logs" | "refs"])) if kind == Some(Kind::Folder) => Fate::Published,
            (_, Some(["refs" | "logs" | "reftable", _, ..])) => Fate::Published,
            (_, Some([operation, rest @ ..])) if OPERATIONS.contains(operation) => {
                published_if(kind != Some(Kind::File) || !runs_a_program(rest.last().unwrap_or(&""), text))
            }
            (_, Some([name])) => published_if(
                matches!(*name, "index" | "AUTO_MERGE")
                    || ["sharedindex.", "MERGE_", "BISECT_"].iter().any(|start| name.starts_with(start))
                    || ["_HEAD", "MSG"].iter().any(|end| name.ends_with(end)),
            ),
            _ => Fate::Refused,
        }
    }

    /// Takes git's own lock on every file, and changes none unless all are as the command found them.
    fn commit(&self, changes: &[(Fate, PathBuf, Option<Stamp>)]) -> io::Result<()> {
        let mut ready = Vec::new();
        for (fate, path, own) in changes.iter().filter(|change| change.0 <= Fate::Published) {
            let target = at(&self.real, path);
            let lock = if *fate == Fate::Added { None } else { Lock::take(&self.real, path)? };
            let file = |source: Option<Source>| {
                source.filter(|source| matches!(source, Source::Real(real) if real.kind() != Kind::Folder))
            };
            let (then, now) = (self.layer.known.get(path).and_then(|known| known.source.clone()), essence_of(&target));
            if *fate == Fate::Added && now.is_some() {
                continue;
            } else if file(then) != file(now.map(Source::Real)) {
                return Err(io::Error::new(
                    io::ErrorKind::AlreadyExists,
                    format!("{} was changed meanwhile", path.display()),
                ));
            }
            ready.push((target, at(&self.layer.own, path), own, lock));
        }
        for (target, mine, own, lock) in ready {
            match own {
                // A folder stays if someone else has put something in it.
                None => replace(&target, New::Absent).or_else(|error| {
                    if error.kind() == io::ErrorKind::DirectoryNotEmpty { Ok(()) } else { Err(error) }
                })?,
                Some(own) if own.kind() == Kind::Folder => replace(&target, New::Folder { mode: own.permissions() })?,
                Some(own) => {
                    let open = Box::new(move || Ok(mine.open_file()?.0.into_std()));
                    replace(&target, New::Copy { open, mode: own.permissions() & 0o666 | 0o400 })?;
                    // Git trusts the index for the files that are older than it.
                    target.open_file()?.0.into_std().set_modified(modified(own))?;
                }
            }
            drop(lock);
        }
        Ok(())
    }
}

/// Whether this file of an unfinished operation would have the user's next `git rebase --continue` run something.
fn runs_a_program(name: &str, text: impl Fn() -> String) -> bool {
    let names_program = |line: &str| {
        matches!(line.split_whitespace().next(), Some("exec" | "x"))
            || line.to_lowercase().trim_start().starts_with("strategy")
    };
    match &*name.to_lowercase() {
        "strategy" | "strategy_opts" => true,
        "git-rebase-todo" | "todo" | "opts" => text().lines().any(names_program),
        _ => false,
    }
}

/// The file `PATH.lock`, by which git keeps others from changing `PATH`.
struct Lock(Target);

impl Lock {
    /// `None` if its folder does not exist yet.
    fn take(real: &Workspace, path: &Path) -> io::Result<Option<Self>> {
        let target = at(real, &path.with_added_extension("lock"));
        let Ok((folder, name)) = target.parent() else { return Ok(None) };
        let made = folder.open_with(name, OpenOptions::new().write(true).create_new(true));
        made.map_err(|error| io::Error::new(error.kind(), format!("{target}: {error}")))?;
        Ok(Some(Self(target)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = replace(&self.0, New::Absent);
    }
}

//! Secret files that git tracks, such as a committed `.env` into which the user has put values of their own.
//!
//! Git cannot read them, and would give up at each `diff`, `commit -a` or `stash`. So commands get an index in which
//! they are marked `skip-worktree`: git then takes them for unchanged, and leaves them alone. The user's index never
//! gets the marks.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use remit_changes::read_index;
use remit_sandbox::Workspace;
use remit_sandbox::shell::{Reach, Sandbox};
use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Guard, Repository};

/// Remembers its answer, since most secrets are not tracked and an index can be large.
#[derive(Default)]
pub(crate) struct TrackedSecrets {
    /// The index and the secrets that the answer is for.
    asked: (Option<Stamp>, Vec<PathBuf>),
    /// Relative to the top of the working tree.
    paths: Vec<PathBuf>,
    /// The name of the marked index among the sandbox's private files, if one was made for this answer.
    marked: Option<String>,
}

impl TrackedSecrets {
    /// The files that `guards` hide, that the index has, and that the user has not marked already.
    pub fn find(
        &mut self,
        workspace: &Workspace,
        sandbox: &Sandbox,
        repository: &Repository,
        guards: &[Guard],
    ) -> io::Result<&[PathBuf]> {
        let secrets = guards.iter().filter(|guard| guard.hidden && matches!(guard.kind, Kind::File | Kind::Folder));
        let secrets = secrets.filter_map(|guard| guard.path.strip_prefix(&repository.top).ok()).map(Path::to_owned);
        let index = workspace.unchecked(repository.own.join("index"));
        let asked = (index.stamp()?, Vec::from_iter(secrets));
        if asked != self.asked {
            let found = if asked.1.is_empty() { None } else { read_index(&index) };
            self.paths =
                found.iter().flat_map(|found| asked.1.iter().flat_map(|path| found.watched_in(path))).collect();
            self.asked = asked;
            self.marked.take().map_or(Ok(()), |name| sandbox.dir().remove_file(name))?;
        }
        Ok(&self.paths)
    }

    /// Shows a marked index in the place of the real one, to a command that has no copy of git's data.
    pub fn show_index(
        &mut self,
        workspace: &Workspace,
        sandbox: &Sandbox,
        repository: &Repository,
        reach: &mut Reach,
    ) -> io::Result<()> {
        let real = workspace.unchecked(repository.own.join("index"));
        let Some(stamp) = self.asked.0.filter(|_| !self.paths.is_empty()) else { return Ok(()) };
        if self.marked.is_none() {
            let Some(index) = read_index(&real).and_then(|index| index.marking(&self.paths, true)) else {
                return Ok(());
            };
            let name = format!("index-{:08x}", getrandom::u32().map_err(io::Error::other)?);
            let mut file = sandbox.dir().create(&name)?.into_std();
            file.write_all(&index.into_bytes())?;
            // Git trusts the index only for the files that are older than it.
            file.set_modified(UNIX_EPOCH + Duration::from_nanos(stamp.modified.try_into().unwrap_or_default()))?;
            self.marked = Some(name);
        }
        self.marked.iter().for_each(|name| reach.show(&sandbox.path().join(name), real.absolute(), false));
        Ok(())
    }
}

//! What Read, Glob and Grep look at: the real files, and over them those that only the caller's commands see.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use cap_std::fs::{File, Metadata};
use remit_protocol::ToolError;
use remit_sandbox::shell::Sandbox;
use remit_sandbox::workspace::walk::{Entry, Kind, Part, path_order};
use remit_sandbox::workspace::{Target, Zone};

use super::world::{Purpose, commands_can_read};
use super::{Ask, Call};
use crate::bash::PrivateFiles;

/// A path that the caller is cleared to read, as the caller sees it. Its methods block.
pub(crate) struct Sight {
    call: Call,
    target: Target,
    private: Option<PrivateFiles>,
    /// Set if it is readable only because commands can read it, so that no more may be shown than they find.
    toolchains: Option<Arc<Sandbox>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ignored {
    Shown,
    Skipped,
}

impl Call {
    /// Runs the blocking `work` on what `path` names, once the caller is cleared to read it. Unless the user must be
    /// asked, that takes a single trip to another thread.
    pub(crate) async fn looking<T, W>(&self, path: String, work: W) -> Result<T, ToolError>
    where
        T: Send + 'static,
        W: FnOnce(&Self, &Sight) -> Result<T, ToolError> + Send + 'static,
    {
        enum Progress<T, W> {
            Done(T),
            MustAsk(Ask, Box<Sight>, W),
        }
        let unasked = self.blocking(move |call| {
            let target = call.locate(&path, Purpose::Look)?;
            let need = call.workspace().to_read(&target)?;
            call.visited(&target);
            let toolchains =
                need.as_ref().filter(|it| !call.is_allowed(it)).and_then(|_| call.sandbox_showing(&target));
            let private = match target.zone() {
                Zone::Workspace => call.caller().state().shells.private_files(call),
                Zone::Scratch | Zone::Outside => None,
            };
            let need = need.filter(|_| toolchains.is_none());
            let sight = Sight { call: call.clone(), target, private, toolchains };
            Ok(match need {
                None => Progress::Done(work(call, &sight)?),
                Some(need) => Progress::MustAsk(Ask::one(need, format!("read {sight}")), sight.into(), work),
            })
        });
        match unasked.await? {
            Progress::Done(value) => Ok(value),
            Progress::MustAsk(ask, sight, work) => {
                self.authorize(ask).await?;
                self.blocking(move |call| work(call, &sight)).await
            }
        }
    }
}

impl Sight {
    /// For naming it and what lies in it.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Opens a regular file. Anything else is refused at once.
    pub fn open_file(&self) -> io::Result<(File, Metadata)> {
        self.holder()?.open_file()
    }

    pub fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        self.holder()?.read(limit)
    }

    /// The entry that holds its content.
    fn holder(&self) -> io::Result<Target> {
        let path = self.target.relative();
        let Some(private) = &self.private else { return Ok(self.target.clone()) };
        let own = private.tree.at(path);
        match own.stamp().ok().flatten().map(|stamp| stamp.kind()) {
            Some(Kind::File) if private.covers(path) => Ok(own),
            Some(Kind::Folder) if private.covers(path) || private.has_some_under(path) => Ok(own),
            None | Some(Kind::Other) if private.paths.contains(path) => Err(io::ErrorKind::NotFound.into()),
            _ => Ok(self.target.clone()),
        }
    }

    /// Shows `visit` what lies in this folder, and in those under it that `enters` passes. Returns what it keeps.
    pub fn collect<T: Send>(
        &self,
        ignored: Ignored,
        enters: impl Fn(&Path) -> bool + Sync,
        visit: impl Fn(&Entry) -> Option<T> + Sync,
    ) -> io::Result<Vec<(PathBuf, T)>> {
        self.collect_within(&Part::Whole, ignored, enters, visit)
    }

    /// Like [`Self::collect`], but of the real files it shows only those in `part`.
    pub fn collect_within<T: Send>(
        &self,
        part: &Part,
        ignored: Ignored,
        enters: impl Fn(&Path) -> bool + Sync,
        visit: impl Fn(&Entry) -> Option<T> + Sync,
    ) -> io::Result<Vec<(PathBuf, T)>> {
        let walk = self.call.workspace().walk(&self.target).within(part);
        let walk = if ignored == Ignored::Shown { walk.with_ignored() } else { walk };
        let real = walk
            .descending(|folder| enters(folder) && self.shows_real(folder))
            .collect(|entry| self.shows_real(entry.path()).then(|| visit(entry))?);
        let Some(private) = self.private.as_ref() else { return real };
        let (own, start) = (self.private_paths(private, ignored), self.target.relative());
        if !own.covers(start) && !own.has_some_under(start) {
            return real;
        }
        let is_own = |path: &Path| {
            let workspace = self.call.workspace();
            (own.covers(path) || own.has_some_under(path)) && workspace.to_read(&workspace.unchecked(path)).is_ok()
        };
        let of_view = own.tree.walk(start).descending(|folder| is_own(folder) && enters(folder));
        // An overlay records a deletion as a device.
        let of_view =
            of_view.collect(|entry| (entry.kind() != Kind::Other && is_own(entry.path())).then(|| visit(entry))?);
        let mut found = match (real, of_view) {
            (Ok(real), Ok(of_view)) => real.into_iter().chain(of_view).collect(),
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => only,
            (Err(error), Err(_)) => return Err(error),
        };
        found.sort_by(|(one, _), (other, _)| path_order(one, other));
        found.dedup_by(|(one, _), (other, _)| one == other);
        Ok(found)
    }

    /// Whether the real entry that a walk found at `path` is what the caller's commands find there.
    fn shows_real(&self, path: &Path) -> bool {
        if let Some(sandbox) = &self.toolchains {
            let real = self.call.workspace().unchecked(Path::new("/").join(path));
            return commands_can_read(sandbox, &real);
        }
        self.private.as_ref().is_none_or(|private| !private.replaces(path))
    }

    /// `private`, less what a walk from here passes over.
    fn private_paths(&self, private: &PrivateFiles, ignored: Ignored) -> PrivateFiles {
        let (mut ignores, start) = (self.call.workspace().ignores(), self.target.relative());
        let mut own = private.clone();
        if ignored == Ignored::Skipped && (start == "" || !ignores.is_ignored(start, true)) {
            own.paths.retain(|path| start.starts_with(path) || !ignores.is_ignored(path, private.is_folder(path)));
        }
        own
    }
}

impl fmt::Display for Sight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

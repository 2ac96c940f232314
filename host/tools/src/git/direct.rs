//! The git data of a command that works on the real files.
//!
//! Such a command cannot be refused afterwards: `git stash` has emptied the working tree by the time that its stash is
//! published. So its copy lies among the records of pending work, where the next start finds it if Remit is killed, and
//! what cannot be published is handed to the user.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use cap_std::fs::MetadataExt;
use remit_changes::add_missing_folders;
use remit_changes::{Cause, Change, Content, Failure, Folders, New, Pending, Transaction, Work};
use remit_protocol::ToolError;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::{Guard, Repository, Target};

use super::changes::text_of;
use super::{GitChanges, GitCopy, Known, Placement, rules};
use crate::files::explain;
use crate::files::text::listed;

/// The kind of pending work that a copy is.
const KIND: &str = "git";
/// A conflict can be a race with the user's `git status`, which a second look does not find.
const MAX_ATTEMPTS: usize = 3;
const OVERTAKEN: &str = "Someone else staged or committed something while this ran, and its git did not see that. If it \
    cleaned, reset or checked out files, compare them with `git status`.";

/// A copy of git's data that outlives its process for as long as it may hold something that is not published.
///
/// The file of its [`Work`] is empty, or else holds the repository's [`identity`] and a [`Known`] that is true of the copy.
pub(crate) struct LastingCopy {
    pub git: GitCopy,
    work: Work,
    pending: Pending,
    /// Whether a command has been given the copy since it was last published.
    is_in_use: bool,
}

/// What became of a command's git data.
#[derive(Default)]
pub(crate) struct Published {
    pub notes: Vec<String>,
    pub errors: Vec<ToolError>,
    is_any: bool,
}

impl LastingCopy {
    pub fn new(repository: Repository, pending: Pending) -> io::Result<Self> {
        let work = pending.begin(KIND)?;
        Ok(Self { git: GitCopy::new(repository, work.open_folder()?), work, pending, is_in_use: false })
    }

    /// Brings the copy up to date, and records how it stands.
    pub fn follow(&mut self, workspace: &Workspace, guards: &[Guard], placement: Placement) -> io::Result<()> {
        let wanted = self.git.wanted(workspace, guards, placement)?;
        if *self.git.known.mirror.sources() != wanted || self.work.file().metadata()?.len() == 0 {
            // A half-made copy must not be taken for a command's work.
            self.work.file().set_len(0)?;
            self.git.follow_to(workspace, wanted)?;
            let identity = identity(workspace, &self.git.repository);
            if let Some(name) = &identity {
                self.pending.add_name(name)?;
            }
            let record = (identity, &self.git.known);
            let written = self.work.file().write_all(&serde_json::to_vec(&record)?);
            written.or_else(|error| self.work.file().set_len(0).and(Err(error)))?;
        }
        self.is_in_use = true;
        Ok(())
    }

    /// Publishes what commands did to the copy, or else hands it to the user. If neither can be done it stays pending.
    pub fn publish(&mut self, workspace: &Workspace) -> io::Result<Published> {
        let mut published = Published::default();
        if self.git.is_index_overtaken(workspace) {
            published.notes.push(OVERTAKEN.into());
        }
        for attempt in 1.. {
            let mut changes = self.git.changes(workspace)?;
            if changes.is_empty() {
                break;
            }
            published.is_any = !changes.state.is_empty();
            changes.state.append(&mut changes.defused);
            let obstacle = match changes.refusal() {
                Some(refusal) if !changes.unsound.is_empty() || changes.moved_branch.is_some() => Some(refusal),
                _ => match self.apply(workspace, changes.objects.drain(..).chain(changes.state.drain(..)).collect()) {
                    Err(Failure { cause: Cause::Conflicts(_), .. }) if attempt < MAX_ATTEMPTS => continue,
                    applied => applied.err().map(|failure| explain(workspace, &failure)),
                },
            };
            match obstacle {
                Some(obstacle) => published.errors.push(self.hand_over(workspace, obstacle)?),
                None => {
                    self.git.refresh_real_index(workspace, &self.pending, &changes, |_| None);
                    let stands = "All else that the command did stands, so look at what it has left.";
                    let left_out =
                        changes.refusal().map(|why| ToolError { message: format!("{} {stands}", why.message), ..why });
                    published.errors.extend(left_out.into_iter().chain(changes.config_refusal()));
                    published.notes.extend(changes.notes());
                }
            }
            self.work.file().set_len(0)?;
            self.git.move_on(changes)?;
            break;
        }
        self.is_in_use = false;
        Ok(published)
    }

    fn apply(&self, workspace: &Workspace, mut changes: Vec<Change>) -> Result<(), Failure> {
        if changes.is_empty() {
            return Ok(());
        }
        add_missing_folders(workspace, &mut changes);
        Transaction::stage(workspace, &self.pending, &changes, Folders::AsTheyAre)?.commit().map(drop)
    }

    /// Adds the new objects to the repository, with refs of their own for what the command's refs would have named.
    fn hand_over(&self, workspace: &Workspace, obstacle: ToolError) -> io::Result<ToolError> {
        let GitChanges { objects: mut rescue, changed, .. } = self.git.changes(workspace)?;
        let file =
            |target: Target, content| Change::new(target, None, New::File { content, mode: None, modified: None });
        let name = format!("{:08x}", getrandom::u32().map_err(io::Error::other)?);
        let (mut seen, mut kept) = (HashSet::new(), Vec::new());
        for path in changed.iter().rev() {
            let (own, real) = (self.git.copy.at(path), self.git.real(workspace, path));
            for id in new_ids(path, &own, &real).into_iter().filter(|id| seen.insert(id.clone())) {
                let last = path.file_name().unwrap_or_default().to_string_lossy();
                let last = last.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
                let reference = format!("refs/remit/{name}/{}-{last:.100}", kept.len() + 1);
                rescue.push(file(self.git.real(workspace, reference.as_ref()), Content::Bytes((id + "\n").into())));
                kept.push(reference);
            }
        }
        let mut message = format!(
            "The command's changes to files stand, but its changes to git's data could not be made: {}",
            obstacle.message
        );
        if !kept.is_empty() {
            message +=
                &format!(" Its commits and stashes are kept as {}, for `git log` and `git stash apply`.", listed(kept));
        }
        let index = self.git.copy.at(self.git.index_path());
        if changed.contains(&self.git.index_path()) && index.open_file().is_ok() {
            let saved = self.git.real(workspace, &self.git.own_part().join(format!("remit-{name}.index")));
            message += &format!(" What it staged is in the index file {saved}, until git next prunes.");
            rescue.push(file(saved, self.git.own_index_content()));
        }
        message += " `git fsck --lost-found` lists anything else.";
        self.apply(workspace, rescue).map_err(|failure| io::Error::other(explain(workspace, &failure).message))?;
        Ok(ToolError { message, ..obstacle })
    }
}

impl Drop for LastingCopy {
    fn drop(&mut self) {
        if !self.is_in_use
            && let Err(error) = self.work.end()
        {
            tracing::warn!(%error, "cannot remove a copy of git's data");
        }
    }
}

/// The ids of the commits and tags that the file `own` names and `real` does not, if it is one that keeps them alive.
fn new_ids(path: &Path, own: &Target, real: &Target) -> Vec<String> {
    let column = match path.file_name().and_then(|name| name.to_str()) {
        // Each stash but the latest is known only from this log.
        _ if path == Path::new("logs/refs/stash") => 1,
        _ if path.iter().any(|name| name == "logs") => return vec![],
        _ if path.starts_with("refs") => 0,
        Some("HEAD" | "packed-refs" | "autostash" | "MERGE_AUTOSTASH") => 0,
        _ => return vec![],
    };
    let ids = |file: &Target| -> Vec<String> {
        let text = text_of(file).unwrap_or_default();
        let words = text.lines().filter_map(|line| line.split(' ').nth(column));
        words.filter(|word| rules::is_object_id(word)).map(String::from).collect()
    };
    let old: HashSet<_> = ids(real).into_iter().collect();
    ids(own).into_iter().filter(|id| !old.contains(id)).collect()
}

/// What tells a repository from another that is made at its path, and stays when it is moved. `None` where the file
/// system does not say when a folder was made.
fn identity(workspace: &Workspace, repository: &Repository) -> Option<String> {
    let folder = workspace.unchecked(&repository.own).metadata().ok()?;
    let made = folder.created().ok()?.into_std().duration_since(UNIX_EPOCH).ok()?;
    Some(format!("git-{:x}-{:x}", folder.ino(), made.as_nanos()))
}

/// Publishes, or hands to the user, the git data of each command whose process was killed. Returns what to tell them.
pub(crate) fn recover(workspace: &Workspace, pending: &Pending) -> io::Result<Vec<String>> {
    let mut notes = Vec::new();
    let repository = workspace.repository();
    let identity = repository.as_ref().and_then(|repository| identity(workspace, repository));
    let mut abandoned = pending.abandoned(KIND)?;
    // The workspace may have had another path then.
    abandoned.extend(identity.as_ref().map_or(Ok(vec![]), |name| pending.named(name).abandoned(KIND))?);
    for work in abandoned {
        let mut text = Vec::new();
        work.file().read_to_end(&mut text)?;
        // A record that is empty or cut short was never followed by a command.
        let Ok((then, known)) = serde_json::from_slice::<(Option<String>, Known)>(&text) else {
            work.end()?;
            continue;
        };
        let place: PathBuf = work.path().with_extension("");
        let Some(repository) = repository.clone().filter(|_| then == identity) else {
            let (place, record) = (place.display(), work.path().display());
            notes.push(format!(
                "Git data that a command left for a repository which is no longer here waits in {place}. To drop it, \
                 delete that and {record}."
            ));
            continue;
        };
        let git = GitCopy { repository, copy: work.open_folder()?, known };
        let stopped = "Remit was stopped while a command ran git.";
        match (LastingCopy { git, work, pending: pending.clone(), is_in_use: true }).publish(workspace) {
            Ok(Published { errors, .. }) if !errors.is_empty() => {
                notes.extend(errors.iter().map(|error| format!("{stopped} {}", error.message)));
            }
            Ok(Published { is_any: true, .. }) => notes.push(format!(
                "{stopped} What it had done is now in the repository; see `git status` and `git stash list`."
            )),
            Ok(_) => {}
            Err(error) => {
                notes.push(format!(
                    "{stopped} What it had done waits in {} for the next start: {error}",
                    place.display()
                ));
            }
        }
    }
    Ok(notes)
}

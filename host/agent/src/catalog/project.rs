//! Where a project keeps its own definitions, skills, commands and settings.
#![expect(clippy::disallowed_methods, reason = "a project's configuration is read before any grant exists")]

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{is_absent, read_ambient_text};
use super::layer::{AGENTS, CLAUDE, Layer};
use super::{Diagnostic, Document};

/// The folders in which a workspace's project files are looked for.
#[derive(Clone, Debug)]
pub struct Places {
    /// The workspace, and those above it as far as the repository's top.
    folders: Vec<PathBuf>,
    is_repository: bool,
    /// The user's own `.agents` and `.claude`, which are no project's.
    users: Vec<PathBuf>,
}

impl Places {
    /// Those of the canonical `workspace`. `user` is the user's own `.agents`.
    pub fn around(workspace: &Path, user: Option<&Path>) -> Self {
        let top = workspace.ancestors().position(|folder| folder.join(".git").exists());
        let folders = workspace.ancestors().take(top.map_or(usize::MAX, |top| top + 1)).map(Path::to_owned).collect();
        let users = user.into_iter().flat_map(|user| [user.to_owned(), user.with_file_name(CLAUDE)]).collect();
        Self { folders, is_repository: top.is_some(), users }
    }

    /// The top of the repository, if there is one.
    pub fn top(&self) -> Option<&Path> {
        self.folders.last().map(PathBuf::as_path).filter(|_| self.is_repository)
    }

    /// Each folder that has something at the relative `path`, the nearest first.
    pub fn holding<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let is_users = move |folder: &Path| {
            let owner = path.iter().next().and_then(|name| fs::canonicalize(folder.join(name)).ok());
            owner.is_some() && self.users.iter().any(|own| fs::canonicalize(own).ok() == owner)
        };
        let has_it =
            move |folder: &&Path| !fs::symlink_metadata(folder.join(path)).is_err_and(|error| is_absent(&error));
        self.folders.iter().map(PathBuf::as_path).filter(has_it).filter(move |folder| !is_users(folder))
    }

    /// The text of the project's file at `path`.
    pub fn read(&self, folder: &Path, path: &Path) -> Result<String, String> {
        match fs::canonicalize(path) {
            Ok(real) if !real.starts_with(self.top().unwrap_or(folder)) => Err(LEADS_OUTSIDE.into()),
            _ => read_ambient_text(path).map_err(|error| error.to_string()),
        }
    }

    /// The nearest folder with any of a project's files, or else the workspace.
    fn nearest(&self) -> &Path {
        let holders = [AGENTS, CLAUDE, ".mcp.json"].into_iter().filter_map(|name| self.holding(name.as_ref()).next());
        holders.max_by_key(|folder| folder.as_os_str().len()).unwrap_or(&self.folders[0])
    }
}

/// A repository must not make the host read, and send to a model, a file elsewhere on the machine.
const LEADS_OUTSIDE: &str = "links to a file outside the project; copy it in instead";

/// What a project ships, read once, so that what is shown, what is trusted and what is loaded are the same text.
#[derive(Clone, Debug)]
pub struct Project {
    /// Where it was looked for.
    pub places: Places,
    /// The files of the nearest folder of each kind.
    pub files: Layer,
    folder: PathBuf,
}

impl Project {
    /// Looks in `workspace` and upwards as far as the repository's top. `user`, the user's own `.agents`, is no project.
    pub fn find(workspace: &Path, user: Option<&Path>) -> Self {
        let places = Places::around(workspace, user);
        let mut files = Layer::read(|owner, kind| places.folder_of(owner, kind));
        for document in files.lists().into_iter().flatten() {
            if let Ok(Document { source, .. }) = document
                && !places.keeps_inside(source.as_ref())
            {
                *document = Err(Diagnostic::new(source, None, LEADS_OUTSIDE));
            }
        }
        Self { folder: places.nearest().into(), places, files }
    }

    /// The nearest folder that holds any of its files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether it ships no definition, skill or command.
    pub fn is_empty(&self) -> bool {
        self.files.all().next().is_none()
    }

    /// The folders that hold its definitions, skills and commands, as a user would name them.
    pub(super) fn folders(&self) -> Vec<String> {
        let folder = |file: &str| {
            let is_kind = |path: &&Path| path.parent().is_some_and(|it| it.ends_with(AGENTS) || it.ends_with(CLAUDE));
            let kind = Path::new(file).ancestors().find(is_kind)?;
            Some(kind.strip_prefix(&self.folder).unwrap_or(kind).display().to_string())
        };
        let files = self.files.all().map(|found| found.as_ref().map_or_else(|fault| &fault.file, |read| &read.source));
        let mut folders: Vec<_> = files.filter_map(|file| folder(file)).collect();
        folders.dedup();
        folders
    }
}

impl Places {
    /// The nearest folder such as `.agents/skills`.
    pub(super) fn folder_of(&self, owner: &str, kind: &str) -> Option<PathBuf> {
        let path = Path::new(owner).join(kind);
        self.holding(&path).map(|folder| folder.join(&path)).find(|folder| folder.is_dir())
    }

    fn keeps_inside(&self, file: &Path) -> bool {
        let holder = self.top().or_else(|| self.folders.iter().map(PathBuf::as_path).find(|it| file.starts_with(it)));
        fs::canonicalize(file).is_ok_and(|real| holder.is_some_and(|holder| real.starts_with(holder)))
    }
}

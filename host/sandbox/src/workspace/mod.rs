//! The folder that agents work in, and the one way from a path to a file.

mod credentials;
mod denied_paths;
mod denies;
mod layer;
mod policy;
mod private;
mod repository;
mod scratch;
mod secrets;
mod survey;
mod target;
mod tree;
pub mod walk;
mod watch;
mod writers;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cap_std::fs::Dir;
use parking_lot::Mutex;

pub(crate) use credentials::mentions_credential;
pub use denies::{Denies, Deny, HostList};
pub use layer::{Layer, LayerEntry};
pub use policy::Policy;
pub(crate) use private::disk_usage;
pub use private::{PrivateFolder, remove_tree, set_mode_in};
pub use repository::GitSetting;
pub use repository::Repository;
pub use scratch::Scratch;
pub use secrets::DEFAULT_SECRETS;
use secrets::Secrets;
pub use survey::{Guard, Names};
pub use target::{Target, Zone};
pub use tree::Tree;
pub use watch::Follower;
pub use writers::{Writers, is_local};

use crate::shell::ShellConfig;

/// A workspace that could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    /// The folder is missing or unreadable.
    #[error("cannot open the workspace {}: {cause}; name a folder that exists", path.display())]
    Open {
        /// As it was given.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The folder is one that no tool may read.
    #[error(
        "the workspace {} lies inside {}, which is Remit's own and closed to every tool; work in another folder, or \
         point REMIT_HOME elsewhere",
        path.display(),
        private.display()
    )]
    Private {
        /// The workspace's canonical path.
        path: PathBuf,
        /// The private folder that holds it.
        private: PathBuf,
    },
    /// A deny forbids reading the folder itself.
    #[error("the workspace {} is denied by `{}` in {}; work in another folder", path.display(), deny.permission, deny.source)]
    Denied {
        /// The workspace's canonical path.
        path: PathBuf,
        /// The deny that covers it.
        deny: Box<Deny>,
    },
    /// A deny would forbid nothing as it is written.
    #[error("`{}` in {} would deny nothing; {remedy}", deny.permission, deny.source)]
    MistakenDeny {
        /// The deny as it was read.
        deny: Box<Deny>,
        /// How to write it.
        remedy: &'static str,
    },
    /// The denied paths cannot be made into patterns.
    #[error("bad path in a deny: {0}")]
    DeniedPath(#[from] globset::Error),
    /// A pattern in the list of secret files is malformed.
    #[error("bad pattern in the list of secret files: {0}")]
    Pattern(#[from] ignore::Error),
}

/// Handles to a workspace and its scratch folder, and the hard denies that hold for every agent in it.
#[derive(Clone, Debug)]
pub struct Workspace {
    root: PathBuf,
    dir: Arc<Dir>,
    /// The file system's root: for following links, and for outside paths that a grant permits.
    machine: Arc<Dir>,
    policy: Policy,
    secrets: Arc<Secrets>,
    denies: Arc<Denies>,
    /// The files in the repository's data that its config includes.
    included_in_git_data: Vec<PathBuf>,
    scratch: Arc<OnceLock<Scratch>>,
    /// The paths of copies that stand for the workspace.
    aliases: Arc<Mutex<Vec<PathBuf>>>,
    surveys: Arc<Mutex<survey::Surveys>>,
    watch: Arc<OnceLock<Arc<watch::Watch>>>,
    /// Both are set if it shows a draft.
    layer: Option<Arc<Layer>>,
    real: Option<Arc<Self>>,
    /// Where the git that Remit runs for itself is found, and how it is confined.
    pub(crate) shell: ShellConfig,
}

impl Workspace {
    /// Opens the folder at `path`, which may be reached through symlinks.
    pub fn open(path: &Path, policy: Policy) -> Result<Self, WorkspaceError> {
        let mut workspace =
            Self::without_policy(path).map_err(|cause| WorkspaceError::Open { path: path.into(), cause })?;
        let repository = workspace.repository();
        let mut included = vec![];
        if let Some(found) = &repository {
            let all = found.included_configs(&workspace, policy.home.as_deref());
            (workspace.included_in_git_data, included) =
                all.into_iter().partition(|path| path.starts_with(&found.common));
        }
        let start = repository.and_then(|found| Some((found.head(&workspace)?, found)));
        workspace.secrets =
            Secrets::new(&policy.secrets, start.map(|(commit, repository)| (repository, commit)))?.into();
        workspace.policy = policy.map_paths(|path| workspace.canonical(&path).unwrap_or(path));
        workspace.policy.read_only.extend(included);
        workspace.policy.private.push(private::parent_in(&workspace.policy.temp));
        workspace.denies = Arc::new(Denies::new(&workspace)?);
        if let Some(deny) = workspace.denies.paths.hiding(&workspace.root) {
            return Err(WorkspaceError::Denied { deny: deny.clone().into(), path: workspace.root.clone() });
        }
        match workspace.policy.private.iter().find(|private| workspace.root.starts_with(private)) {
            Some(private) => Err(WorkspaceError::Private { private: private.clone(), path: workspace.root }),
            None => Ok(workspace),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "this is where paths become handles")]
    fn without_policy(path: &Path) -> io::Result<Self> {
        let open = |path: &Path| Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(Arc::new);
        let root = path.canonicalize()?;
        Ok(Self {
            dir: open(&root)?,
            machine: open(Path::new("/"))?,
            root,
            secrets: Arc::default(),
            denies: Arc::default(),
            included_in_git_data: vec![],
            policy: Policy { secrets: vec![], ..Policy::default() },
            scratch: Arc::default(),
            aliases: Arc::default(),
            surveys: Arc::default(),
            watch: Arc::default(),
            layer: None,
            real: None,
            shell: ShellConfig::default(),
        })
    }

    /// This, finding and confining git as `shell` does. By default only the system's usual folders are searched.
    #[must_use]
    pub fn with_shell(self, shell: ShellConfig) -> Self {
        Self { shell, ..self }
    }

    /// The canonical path of the workspace.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The workspace's handle. Using it directly skips every check, so tools go through [`Self::locate`].
    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// The hard denies, with canonical paths.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The session's scratch folder, made on first use and removed with the workspace.
    pub fn scratch(&self) -> io::Result<&Scratch> {
        if let Some(scratch) = self.scratch.get() {
            return Ok(scratch);
        }
        let scratch = Scratch::create(&self.policy.temp)?;
        Ok(self.scratch.get_or_init(|| scratch))
    }
}

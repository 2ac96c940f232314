//! A workspace that is one package of a larger repository. Git works there only if agents may read all of that.
#![expect(clippy::disallowed_methods, reason = "the user's own answers, in a folder that no tool can reach")]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use remit::sandbox::Workspace;
use remit::{Host, Permission};

use crate::options::Options;

/// By the top of each repository, whether agents may read it.
type Answers = BTreeMap<PathBuf, bool>;

/// A repository that begins above the workspace, and that neither the config nor a flag lets agents read.
pub struct Monorepo {
    pub top: PathBuf,
    /// `None` until the user has been asked.
    pub is_readable: Option<bool>,
}

impl Monorepo {
    pub fn around(host: &Host, options: &Options) -> Option<Self> {
        let folder = options.workspace().ok()?;
        // Nearly every start ends here.
        folder.ancestors().find(|above| above.join(".git").exists()).filter(|top| *top != folder)?;
        let workspace = Workspace::open(&folder, host.policy()).ok()?;
        let top = workspace.repository()?.top;
        let allowed =
            workspace.resolve(options.allow.iter().chain(&host.config.allow).map(|it| host.expand(it.clone())));
        let is_allowed = allowed.ok()?.iter().any(|held| held.covers(&Permission::Read(top.clone())));
        // A repository of dotfiles makes no project of the home folder.
        let holds_home = workspace.policy().home.as_ref().is_some_and(|home| home.starts_with(&top));
        let is_readable = answers(host).get(&top).copied();
        (!is_allowed && !holds_home && top.to_str().is_some()).then_some(Self { top, is_readable })
    }

    /// What the user has agreed to.
    pub fn permission(self) -> Option<Permission> {
        self.is_readable?.then_some(Permission::Read(self.top))
    }

    /// For a run in which nobody can be asked.
    pub fn notice(self) -> Option<String> {
        let top = self.top.display();
        self.is_readable.is_none().then(|| {
            format!("This folder is part of the repository {top}, so git will not work. To let agents read all of it, add --allow read={top}")
        })
    }

    pub fn remember(&self, host: &Host, is_readable: bool) -> io::Result<()> {
        let mut answers = answers(host);
        answers.insert(self.top.clone(), is_readable);
        fs::create_dir_all(&host.paths.state)?;
        fs::write(file(host), serde_json::to_vec_pretty(&answers)?)
    }
}

pub fn file(host: &Host) -> PathBuf {
    host.paths.state.join("repositories.json")
}

/// A damaged file allows nothing, and the user is asked again.
fn answers(host: &Host) -> Answers {
    serde_json::from_slice(&fs::read(file(host)).unwrap_or_default()).unwrap_or_default()
}

//! The copy view, for where there is no overlay: the workspace's files, less the secret ones, in a private folder.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use remit_sandbox::Workspace;
use remit_sandbox::shell::Sandbox;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Entry, Kind};

use super::layer::{Layer, Source, at, essence};
use super::{Scene, editable};
use crate::Call;

/// An ignored folder or file that weighs more is linked, not copied. An entry weighs its size and this much more.
const MAX_IGNORED_WEIGHT: u64 = 64 << 20;
const ENTRY_WEIGHT: u64 = 64 << 10;

/// Folders that tools make anew. An agent that cannot write to the real one starts without it.
const OUTPUTS: &str =
    "_build .cache .gradle .next .nuxt .tox .turbo .vite .vite-temp build coverage dist obj out target";

type Wanted = Vec<(PathBuf, Source)>;

pub(super) struct Copy {
    pub layer: Layer,
    /// The ignored folders that have been found too large to copy.
    large: HashSet<PathBuf>,
}

impl Copy {
    pub fn new(sandbox: &Sandbox, workspace: &Workspace) -> io::Result<Self> {
        // Tools name a project after its folder.
        let name = Path::new("copy").join(workspace.root().file_name().unwrap_or("workspace".as_ref()));
        Ok(Self { layer: Layer::new(sandbox, &name)?, large: HashSet::new() })
    }

    /// Copies what has changed in the workspace. `git_link` is where the top `.git` leads, if not to the real one.
    pub fn prepare(
        &mut self,
        call: &Call,
        scene: &mut Scene,
        git_link: Option<PathBuf>,
        is_busy: bool,
    ) -> io::Result<()> {
        let (workspace, editable, now) = (call.workspace(), editable(call), SystemTime::now());
        let top = workspace.top();
        let look = |entry: &Entry| Some((source(workspace, entry)?, entry.is_ignored()));
        let (mut wanted, mut lent) = (Wanted::new(), Vec::new());
        for (path, (source, is_ignored)) in workspace.walk(&top).with_excluded().collect(look)? {
            let real = match &source {
                Source::Real(real) if is_ignored => *real,
                Source::Link(_) if path == Path::new(".git") && git_link.is_some() => {
                    wanted.extend(git_link.clone().map(|to| (path, Source::Link(to))));
                    continue;
                }
                _ => {
                    wanted.push((path, source));
                    continue;
                }
            };
            let target = at(workspace, &path);
            let small = match real.kind() {
                Kind::Folder => self.small_content(workspace, &target, is_busy)?,
                _ => (real.size <= MAX_IGNORED_WEIGHT).then(Wanted::new),
            };
            let may_write = editable.iter().any(|owned| path.starts_with(owned))
                && is_ours(&target)
                && call.check_write(&target).is_ok()
                // A backup would hold the link alone, and deleting the originals must then fail.
                && (real.kind() != Kind::Folder || is_disposable(workspace, &target));
            match small {
                Some(content) => wanted.extend([(path, source)].into_iter().chain(content)),
                None if may_write || real.kind() != Kind::Folder => {
                    wanted.push((path.clone(), Source::Link(target.absolute().into())));
                    lent.extend(may_write.then_some(path));
                }
                None if is_output(workspace, &target) => {}
                None => {
                    wanted.extend([(path, source)].into_iter().chain(links_into(workspace, &target)?));
                    scene.read_only_links.push(target.absolute().into());
                }
            }
        }
        self.layer.mirror(workspace, wanted, now)?;

        // Links lead to the real files, and so do the paths that tools have recorded.
        scene.reach.open(workspace.root(), false);
        scene.reach.guard(scene.guards.clone());
        lent.iter().for_each(|path| scene.reach.open(&workspace.root().join(path), true));
        scene.folder = self.layer.own.root().into();
        scene.reach.show(&scene.folder, &scene.folder, true);
        scene.excluded.extend(lent);
        Ok(())
    }

    /// What to copy of an ignored folder, unless that is too much.
    fn small_content(&mut self, workspace: &Workspace, folder: &Target, is_busy: bool) -> io::Result<Option<Wanted>> {
        // A Python environment installs to the path that it was made at.
        let is_environment = workspace.entry(folder, "pyvenv.cfg").metadata().is_ok();
        // A background command could not follow a folder to the real one.
        let is_in_use = is_busy
            && self
                .layer
                .known
                .get(folder.relative())
                .is_some_and(|known| matches!(known.source, Some(Source::Real(_))));
        let limit = if is_in_use && !self.large.contains(folder.relative()) { u64::MAX } else { MAX_IGNORED_WEIGHT };
        if self.large.contains(folder.relative()) || (is_environment && !is_in_use) {
            self.large.insert(folder.relative().into());
            return Ok(None);
        }
        let weight = AtomicU64::new(0);
        let fits = || weight.load(Ordering::Relaxed) <= limit;
        let weigh = |entry: &Entry| {
            let found = source(workspace, entry).filter(|_| fits())?;
            weight.fetch_add(
                ENTRY_WEIGHT + if let Source::Real(real) = &found { real.size } else { 0 },
                Ordering::Relaxed,
            );
            Some(found)
        };
        let content = workspace.walk(folder).with_ignored().with_excluded().descending(|_| fits()).collect(weigh);
        if !fits() {
            self.large.insert(folder.relative().into());
        }
        match content {
            Err(error) if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound) => {
                Ok(Some(vec![]))
            }
            content => Ok(fits().then_some(content?)),
        }
    }
}

/// A secret is absent, so that git does not trip over it. If git would take that for a deletion, it is unreadable.
fn source(workspace: &Workspace, entry: &Entry) -> Option<Source> {
    if entry.path().file_name() == Some(".git".as_ref()) && !entry.is_hidden() {
        return Some(Source::Link(entry.target().absolute().into()));
    }
    match entry.kind() {
        Kind::Other => None,
        Kind::File if entry.is_hidden() => workspace.was_committed(&entry.target()).then(|| Source::Bytes(vec![], 0)),
        Kind::Folder if entry.is_hidden() => None,
        _ => entry.stamp().ok().map(|stamp| Source::Real(essence(stamp))),
    }
}

/// A link to each entry, so that a tool can still put its cache beside them.
fn links_into(workspace: &Workspace, folder: &Target) -> io::Result<Wanted> {
    let link = |entry: &Entry| {
        let target = entry.target();
        let is_cache = entry.path().file_name()?.as_encoded_bytes().starts_with(b".") && is_output(workspace, &target);
        (!is_cache).then(|| Source::Link(target.absolute().into()))
    };
    workspace.walk(folder).with_ignored().descending(|_| false).collect(link)
}

/// Whether tools can make the folder again.
pub(super) fn is_disposable(workspace: &Workspace, folder: &Target) -> bool {
    is_output(workspace, folder)
        || folder.relative().ends_with("node_modules")
        || workspace.entry(folder, "pyvenv.cfg").metadata().is_ok()
}

fn is_output(workspace: &Workspace, folder: &Target) -> bool {
    let holds = |name| workspace.entry(folder, name).metadata().is_ok();
    OUTPUTS.split(' ').any(|name| folder.relative().ends_with(name)) || (holds("CACHEDIR.TAG") && !holds("pyvenv.cfg"))
}

/// Root has no capabilities in the sandbox.
fn is_ours(target: &Target) -> bool {
    !rustix::process::geteuid().is_root()
        || target.metadata().is_ok_and(|found| cap_std::fs::MetadataExt::uid(&found) == 0)
}

//! What the copy view holds. Everything is a real copy, except ignored files and folders that are very large.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use remit_changes::{Generated, Snapshot, Source, StoredPath, Tracked, generated};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Entry, Kind, Listing, Part, Walk};

use crate::bash::view::Request;

/// An entry weighs its size and this much more.
const ENTRY_WEIGHT: u64 = 32 << 10;
/// The most that an ignored folder or file may weigh: about 16,000 entries, or half a gibibyte.
const MAX_WEIGHT: u64 = 512 << 20;
/// The same for dependencies and build output, which work as links or can be made again.
const MAX_GENERATED_WEIGHT: u64 = 32 << 20;

/// An ignored file or folder that is not copied.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Large {
    pub path: PathBuf,
    /// If not, it is left out.
    pub is_linked: bool,
    pub is_generated: bool,
}

type Wanted = Vec<(PathBuf, Source)>;

/// What the copy is to hold in `part`, and what there is too large. `large` and `copied` are what was chosen for the last
/// command. An ignored folder is weighed as one, so `part` is widened to the whole of each that it touches.
pub(super) fn choose(
    request: &Request,
    part: &mut Part,
    large: &[Large],
    copied: &Snapshot<Source>,
) -> io::Result<(Snapshot<Source>, Vec<Large>)> {
    let workspace = request.workspace;
    let chooser = Chooser { workspace, tracked: Tracked::new(workspace), git_folder: request.git_folder.as_deref() };
    let top = workspace.top();
    let (mut wanted, ignored) = chooser.list(workspace.walk(&top).within(part).ignoring_as_git(), |_| true)?;
    wanted.extend(top.stamp()?.map(|stamp| (PathBuf::new(), Source::Original(stamp))));

    let mut now_large = Vec::new();
    for (path, source) in ignored {
        part.add(&path);
        let stamp = source.original().unwrap_or_default();
        let made_by = generated(&workspace.unchecked(&path));
        let is_known_large = large.iter().any(|it| it.path == path);
        // What is in the copy already may have been built there, and a background command may be using it.
        let limit = match (copied.get(&path).and_then(Source::original), made_by) {
            (Some(_), _) if request.is_busy => u64::MAX,
            (None, Some(_)) => MAX_GENERATED_WEIGHT,
            _ => MAX_WEIGHT,
        };
        let content = match stamp.kind() {
            _ if is_known_large => None,
            Kind::Folder => chooser.content_within(&path, limit)?,
            _ => (stamp.size <= limit || chooser.must_copy(&path)).then(Wanted::new),
        };
        if let Some(content) = content {
            // The content comes first, since it may say that the folder cannot be read.
            wanted.extend(content.into_iter().chain([(path, source)]));
            continue;
        }
        let is_linked = made_by != Some(Generated::Output) || chooser.must_copy(&path);
        now_large.push(Large { path: path.clone(), is_linked, is_generated: made_by.is_some() });
        if stamp.kind() == Kind::Folder && is_linked {
            chooser.link_entries(&path, &mut wanted, &mut now_large)?;
            wanted.push((path, source));
        } else if is_linked {
            wanted.push((path.clone(), if chooser.must_copy(&path) { source } else { chooser.link_to(&path) }));
        }
    }
    Ok((Snapshot::new(wanted), now_large))
}

struct Chooser<'a> {
    workspace: &'a Workspace,
    tracked: Tracked<'a>,
    git_folder: Option<&'a Path>,
}

impl Chooser<'_> {
    /// The entries of `walk` that are to be copied, and those that it reports as ignored. `fits` is shown each, and the
    /// walk turns back once it returns false.
    fn list(&self, walk: Walk, fits: impl Fn(&Source) -> bool + Sync) -> io::Result<(Wanted, Wanted)> {
        let look = |entry: &Entry| {
            let source = self.source(entry).filter(&fits)?;
            Some((entry.is_ignored() && source.original().is_some(), source))
        };
        let Listing { entries, unlisted } = walk.with_excluded().list(look)?;
        let unlisted: std::collections::HashSet<_> = unlisted.into_iter().collect();
        let (mut wanted, mut ignored) = (Wanted::with_capacity(entries.len()), Wanted::new());
        for (path, (is_ignored, source)) in entries {
            let is_folder = source.original().is_some_and(|stamp| stamp.kind() == Kind::Folder);
            if is_ignored {
                ignored.push((path, source));
            } else if is_folder && unlisted.contains(&path) {
                wanted.push((path, Source::Unreadable { is_folder }));
            } else {
                wanted.push((path, source));
            }
        }
        Ok((wanted, ignored))
    }

    /// A secret is absent, so that git does not trip over it. If git would take that for a deletion, it is unreadable.
    fn source(&self, entry: &Entry) -> Option<Source> {
        let (path, kind) = (entry.path(), entry.kind());
        match kind {
            Kind::Other => None,
            Kind::File | Kind::Folder if entry.is_hidden() => {
                self.tracked.holds(path).then_some(Source::Unreadable { is_folder: kind == Kind::Folder })
            }
            _ if path == Path::new(".git") && self.git_folder.is_some() => {
                self.git_folder.map(|to| Source::Link(to.into()))
            }
            _ if path.ends_with(".git") => Some(self.link_to(path)),
            _ => entry.stamp().ok().map(Source::Original),
        }
    }

    /// Whether `path` is or holds something for which a link would not do: git's files, and a draft's.
    fn must_copy(&self, path: &Path) -> bool {
        self.tracked.holds(path) || self.workspace.is_in_layer(path)
    }

    fn link_to(&self, path: &Path) -> Source {
        Source::Link(StoredPath(self.workspace.root().join(path)))
    }

    /// All that the ignored `folder` holds, unless it weighs more than `limit`.
    fn content_within(&self, folder: &Path, limit: u64) -> io::Result<Option<Wanted>> {
        let weight = AtomicU64::new(0);
        let has_room = || weight.load(Ordering::Relaxed) <= limit;
        let fits = |source: &Source| {
            weight.fetch_add(ENTRY_WEIGHT + source.original().map_or(0, |stamp| stamp.size), Ordering::Relaxed);
            has_room()
        };
        let walk = self.workspace.walk(&self.workspace.unchecked(folder)).with_ignored().descending(|_| has_room());
        match self.list(walk, fits) {
            Ok((content, _)) => Ok(has_room().then_some(content)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Some(vec![])),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Ok(Some(vec![(folder.into(), Source::Unreadable { is_folder: true })]))
            }
            Err(error) => Err(error),
        }
    }

    /// Links each entry of `folder` by itself, so that a tool can put its cache beside them. What git tracks is copied
    /// all the same, and so is a link: one to a package of this workspace must lead to the copy of that.
    fn link_entries(&self, folder: &Path, wanted: &mut Wanted, large: &mut Vec<Large>) -> io::Result<()> {
        let walk = self.workspace.walk(&self.workspace.unchecked(folder)).with_ignored().with_excluded();
        let holds_packages = folder.ends_with("node_modules");
        for (path, source) in walk.descending(|_| false).collect(|entry| self.source(entry))? {
            let (kind, name) = (source.original().map(|stamp| stamp.kind()), path.file_name().unwrap_or_default());
            let is_scope = holds_packages && (name == ".bin" || name.as_encoded_bytes().starts_with(b"@"));
            if holds_packages && [".cache", ".vite", ".vite-temp"].iter().any(|cache| name == *cache) {
                large.push(Large { path, is_linked: false, is_generated: true });
            } else if kind == Some(Kind::Folder) && (is_scope || self.must_copy(&path)) {
                self.link_entries(&path, wanted, large)?;
                wanted.push((path, source));
            } else if matches!(kind, None | Some(Kind::Link)) || self.must_copy(&path) {
                wanted.push((path, source));
            } else {
                wanted.push((path.clone(), self.link_to(&path)));
            }
        }
        Ok(())
    }
}

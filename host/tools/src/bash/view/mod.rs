//! How a command sees the workspace: directly, through an overlay, or as a copy.

mod copy;
mod excludes;
mod git;
mod layer;
mod overlay;
mod scan;
mod settle;

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::MetadataExt;
use remit_protocol::{Permission, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::shell::{Reach, Sandbox, Tier};
use remit_sandbox::workspace::walk::Kind;
use remit_sandbox::workspace::{Guard, Repository};

use crate::files::Change;
use crate::{Call, MAIN_AGENT};
use copy::Copy;
use excludes::Excludes;
use git::Shadow;
use overlay::Overlay;
use scan::Found;
pub(super) use scan::Verdict;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ViewKind {
    Direct,
    Overlay,
    Copy,
}

/// One command's circumstances.
pub(super) struct Scene {
    pub sandbox: Arc<Sandbox>,
    pub kind: ViewKind,
    pub reach: Reach,
    pub held: Vec<Permission>,
    /// Those of the workspace.
    pub guards: Vec<Guard>,
    /// Where the command finds the workspace.
    pub folder: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    pub began: SystemTime,
    pub is_background: bool,
    /// Whether its agent may change anything in the workspace.
    pub is_writer: bool,
    /// Whether it has git data of its own to change.
    pub has_git: bool,
    /// The top of a repository that begins above the workspace.
    pub outer_repository: Option<PathBuf>,
    /// Whether this is the first of its agent's commands that [`Self::inward`] has changed.
    pub is_first_respelling: bool,
    /// What the copy view links to and cannot write, by real paths.
    read_only_links: Vec<PathBuf>,
    /// What git must pass over, from the top of the workspace: masked secrets, which it cannot add, and links to
    /// folders, which a pattern for a folder does not match.
    excluded: Vec<PathBuf>,
    root: PathBuf,
}

impl Scene {
    pub fn is_direct(&self) -> bool {
        self.kind == ViewKind::Direct
    }

    /// Whether the real `path` is only linked into the view, and read-only.
    pub fn links_to(&self, path: &Path) -> bool {
        self.read_only_links.iter().any(|folder| path.starts_with(folder))
    }

    /// `command`, with the workspace's path turned into the view's.
    pub fn inward(&self, command: &str) -> OsString {
        // Scratch and the view itself can lie inside the workspace.
        let private = self.sandbox.path().parent().unwrap_or(self.sandbox.path());
        OsString::from_vec(respell(command.as_bytes(), &self.root, &self.folder, Some(private)).into())
    }

    /// `output`, with the view's path turned into the workspace's.
    pub fn outward<'a>(&self, output: &'a [u8]) -> Cow<'a, [u8]> {
        respell(output, &self.folder, &self.root, None)
    }
}

/// Replaces the path `from` where it stands whole, and does not begin the path `except`.
fn respell<'a>(text: &'a [u8], from: &Path, to: &Path, except: Option<&Path>) -> Cow<'a, [u8]> {
    if from == to || from.parent().is_none() {
        return text.into();
    }
    let (from, to) = (from.as_os_str().as_bytes(), to.as_os_str().as_bytes());
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte) || !byte.is_ascii();
    let (mut changed, mut done) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(text, from) {
        let (before, after) = (&text[..at], &text[at + from.len()..]);
        let follows_option = matches!(before, [.., b' ', b'-', _]);
        let is_longer =
            (except.is_some() && !follows_option && before.last().is_some_and(|byte| is_name(byte) || *byte == b'.'))
                || after.strip_prefix(b".").unwrap_or(after).first().is_some_and(is_name);
        if !is_longer && !except.is_some_and(|path| text[at..].starts_with(path.as_os_str().as_bytes())) {
            changed.extend([&text[done..at], to].concat());
            done = at + from.len();
        }
    }
    if done == 0 { text.into() } else { [&changed, &text[done..]].concat().into() }
}

/// The private views of one shell, each made when it is first needed.
#[derive(Default)]
pub(super) struct Views {
    overlay: Option<io::Result<Overlay>>,
    copy: Option<Copy>,
    git: Option<Shadow>,
    excludes: Excludes,
}

impl Views {
    /// `is_busy` says that background commands are using the view.
    pub fn prepare(
        &mut self,
        call: &Call,
        sandbox: Arc<Sandbox>,
        held: &[Permission],
        is_background: bool,
        is_busy: bool,
    ) -> Result<Scene, ToolError> {
        let workspace = call.workspace();
        let mut scene = Scene {
            reach: sandbox.reach(workspace, held)?,
            sandbox,
            kind: ViewKind::Direct,
            held: held.into(),
            guards: vec![],
            folder: workspace.root().into(),
            environment: vec![],
            began: SystemTime::now(),
            is_background,
            is_writer: !editable(call).is_empty(),
            has_git: false,
            outer_repository: None,
            is_first_respelling: false,
            read_only_links: vec![],
            excluded: vec![],
            root: workspace.root().into(),
        };
        let arranged =
            self.arrange(call, &mut scene, is_busy).and_then(|()| self.excludes.configure_git(workspace, &mut scene));
        arranged.map_err(|error| ToolError::io("Not run: its view of the workspace cannot be made", &error))?;
        Ok(scene)
    }

    fn arrange(&mut self, call: &Call, scene: &mut Scene, is_busy: bool) -> io::Result<()> {
        let (workspace, sandbox) = (call.workspace(), scene.sandbox.clone());
        let may_edit_all = call.caller().id() == MAIN_AGENT && call.caller().grant().permits(&Permission::Edit(None));
        if may_edit_all {
            workspace.reserve_protected(workspace.root())?;
        }
        scene.guards = workspace.guards(&workspace.top(), &[])?;
        scene.guards.retain(|guard| !sandbox.is_harmless(guard));
        let repository = let_in_repository(workspace, scene)?;
        scene.kind = match may_edit_all && can_be_direct(workspace, scene, repository.as_ref())? {
            true => ViewKind::Direct,
            false => self.private_kind(workspace, scene)?,
        };

        // Without mounts the direct view cannot swap git's data, and is used only if that may be written as it is.
        let can_swap = sandbox.guards_in_place() || !scene.is_direct();
        let wants_git = scene.held.contains(&Permission::Git) && !scene.is_background && can_swap;
        // Nor can a secret config be covered without mounts, so git gets a copy of its data to read.
        let has_secret = |found: &Repository| {
            let is_its_config = |guard: &Guard| guard.hidden && guard.path.starts_with(&found.common);
            can_swap && sandbox.tier() == Tier::Reduced && scene.guards.iter().any(is_its_config)
        };
        let mut git_link = None;
        if let Some(repository) = repository.filter(|found| {
            (wants_git || has_secret(found)) && (scene.kind != ViewKind::Copy || found.top == scene.root)
        }) {
            let shadow = self.git.take().filter(|shadow| shadow.repository == repository);
            let shadow = self.git.insert(shadow.map_or_else(|| Shadow::new(&sandbox, repository), Ok)?);
            scene.has_git = wants_git;
            git_link = Some(shadow.prepare(workspace, scene)?);
        }

        match (scene.kind, &mut self.overlay) {
            (ViewKind::Overlay, Some(Ok(overlay))) => overlay.prepare(workspace, scene, is_busy),
            (ViewKind::Direct, _) => {
                scene.reach.open(workspace.root(), true);
                if sandbox.guards_in_place() {
                    scene.reach.guard(scene.guards.clone());
                    let (hidden, mut ignores) = (scene.guards.iter().filter(|guard| guard.hidden), workspace.ignores());
                    let inside = hidden.filter_map(|guard| guard.path.strip_prefix(workspace.root()).ok());
                    scene.excluded = inside.filter(|path| !ignores.is_ignored(path, false)).map(Into::into).collect();
                }
                Ok(())
            }
            _ => {
                let copy = self.copy.take().map_or_else(|| Copy::new(&sandbox, workspace), Ok)?;
                self.copy.insert(copy).prepare(call, scene, git_link, is_busy)
            }
        }
    }

    /// An overlay cannot take in a file of another user or group, and not every file system can carry one.
    fn private_kind(&mut self, workspace: &Workspace, scene: &Scene) -> io::Result<ViewKind> {
        let top = workspace.dir().dir_metadata()?;
        let is_ours =
            (top.uid(), top.gid()) == (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        if scene.sandbox.tier() != Tier::Full || !is_ours {
            return Ok(ViewKind::Copy);
        }
        let mount =
            || Overlay::new(workspace, scene).inspect_err(|error| tracing::debug!(%error, "using the copy view"));
        Ok(if self.overlay.get_or_insert_with(mount).is_ok() { ViewKind::Overlay } else { ViewKind::Copy })
    }

    fn layer(&mut self, kind: ViewKind) -> Option<&mut layer::Layer> {
        match kind {
            ViewKind::Direct => None,
            ViewKind::Overlay => Some(&mut self.overlay.as_mut()?.as_mut().ok()?.layer),
            ViewKind::Copy => Some(&mut self.copy.as_mut()?.layer),
        }
    }

    /// What commands have changed in the view, and the changes to the workspace that would match it.
    pub fn scan(&mut self, call: &Call, kind: ViewKind, began: SystemTime) -> io::Result<(Found, Vec<Change>)> {
        self.layer(kind).map_or(Ok(Default::default()), |layer| scan::scan(layer, call, kind, began))
    }

    /// Records how each change went, and returns those that did not reach the workspace.
    pub fn settle(
        &mut self,
        call: &Call,
        kind: ViewKind,
        found: Found,
        results: Vec<Result<(), ToolError>>,
    ) -> Vec<Verdict> {
        self.layer(kind).map_or(vec![], |layer| settle::settle(layer, call.workspace(), kind, found, results))
    }

    /// Brings what git wrote to the real repository, and says what did not get there.
    pub fn publish_git(&mut self, is_wanted: bool) -> Vec<ToolError> {
        self.git.as_mut().map_or(vec![], |shadow| shadow.publish(is_wanted))
    }

    pub fn has_git_changes(&self) -> bool {
        self.git.as_ref().is_some_and(Shadow::has_changes)
    }
}

/// The parts of the workspace that the caller's grant lets it change.
fn editable(call: &Call) -> Vec<PathBuf> {
    let edits = call.caller().grant().clamp(&[Permission::Edit(None)]);
    edits
        .into_iter()
        .filter_map(|held| if let Permission::Edit(path) = held { Some(path.unwrap_or_default()) } else { None })
        .collect()
}

/// Lets in the workspace's git data, wherever it lies. A repository that begins above the workspace holds the history of
/// files outside it, so that needs leave to read them.
fn let_in_repository(workspace: &Workspace, scene: &mut Scene) -> io::Result<Option<Repository>> {
    let Some(repository) = workspace.repository() else { return Ok(None) };
    scene.outer_repository = Some(repository.top.clone()).filter(|top| top != workspace.root());
    if scene.outer_repository.as_ref().is_some_and(|top| scene.reach.access_to(top).is_none()) {
        return Ok(None);
    }
    if !repository.common.starts_with(workspace.root()) {
        scene.reach.open(&repository.common, false);
        scene.guards.extend(workspace.guards_in_git_data(&repository.common)?);
    } else if !scene.guards.iter().any(|guard| repository.common.starts_with(&guard.path)) {
        scene.guards.extend(Guard::at(repository.common.clone(), false)?);
    }
    Ok(Some(repository))
}

/// Whether the kernel can keep commands from all that they must not touch, while they work on the real files.
fn can_be_direct(workspace: &Workspace, scene: &Scene, repository: Option<&Repository>) -> io::Result<bool> {
    let (policy, top) = (workspace.policy(), workspace.dir().dir_metadata()?);
    // Root has no capabilities here, and so cannot write to another user's tree. The host can, when it publishes.
    let is_writable = !rustix::process::geteuid().is_root() || top.uid() == 0;
    let holds_host_data = policy.private.iter().chain(&policy.read_only).any(|path| path.starts_with(workspace.root()));
    let must_swap_git = scene.held.contains(&Permission::Git)
        && repository.is_some_and(|found| !found.common.starts_with(workspace.root()));
    Ok(match scene.sandbox.tier() {
        Tier::None => is_writable,
        _ if !is_writable || workspace.home_within().is_some() => false,
        _ if scene.sandbox.guards_in_place() => scene.guards.iter().all(|guard| guard.kind != Kind::Link),
        _ => {
            !holds_host_data
                && !must_swap_git
                && (scene.guards.is_empty() || scene.held.contains(&Permission::Workspace))
        }
    })
}

//! From openings and guards to the steps that have the kernel enforce them.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::launcher::{Brokered, Rights, Step, text};
use super::reach::{Opening, enclosing};
use super::spelling;
use crate::workspace::Guard;
use crate::workspace::walk::Kind;

pub(super) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// All that a sandbox holds.
pub(super) struct Plan<'a> {
    pub openings: Vec<Opening>,
    pub guards: &'a [Guard],
    /// Each is a path, and where it leads.
    pub links: &'a [(PathBuf, PathBuf)],
    /// Paths whose parents must not be writable, even inside a private folder. A write beside the workspace would
    /// otherwise seem to work, and be lost.
    pub fenced: Vec<&'a Path>,
}

enum Mount<'a> {
    Open(&'a Opening),
    Guard(&'a Guard),
    Blank,
    Link(&'a Path),
}

impl Plan<'_> {
    /// Builds a root at `root` that holds only the openings, and enters it.
    #[expect(clippy::disallowed_methods, reason = "fixed paths in /dev")]
    pub fn mounts(&self, root: &Path, terminals: &Path) -> Vec<Step> {
        let mut steps = vec![
            Step::OwnMounts,
            Step::Mount { kind: text("tmpfs"), at: text(root), options: text("mode=755") },
            Step::Root { path: text(root) },
        ];
        let devices = DEVICES.iter().map(|path| (Path::new(path), *path)).chain([(terminals, "/dev/pts")]);
        for (source, at) in devices.filter(|(source, _)| source.exists()) {
            // The terminals are the agent's own, so their modes are too.
            let (writable, source, at) = (source == terminals, text(source), inside(at.as_ref()));
            steps.push(Step::Bind { source, at, writable, device: true, create: true });
        }
        steps.extend(DEVICE_LINKS.map(|(at, to)| Step::Link { to: text(to), at: inside(at.as_ref()) }));
        let mut blanks = Vec::new();
        for (at, mount) in self.layout() {
            match mount {
                Mount::Open(opening) => self.open(opening, &mut steps),
                Mount::Link(to) => steps.push(Step::Link { to: text(to), at: inside(at) }),
                // A device on a mount that allows none cannot be opened.
                Mount::Guard(Guard { hidden: true, kind: Kind::File | Kind::Other, .. }) => {
                    steps.push(bind("/dev/null".as_ref(), at, false, false));
                }
                Mount::Guard(Guard { hidden: false, .. }) => steps.push(bind(at, at, false, false)),
                Mount::Guard(..) | Mount::Blank => {
                    steps.push(Step::Blank { at: inside(at) });
                    blanks.push(Step::Freeze { at: inside(at) });
                }
            }
        }
        steps.extend(blanks.into_iter().chain([Step::Enter]));
        steps
    }

    /// What goes where, parents first.
    fn layout(&self) -> Vec<(&Path, Mount<'_>)> {
        let mut layout: Vec<_> = self.openings.iter().map(|opening| (&*opening.at, Mount::Open(opening))).collect();
        layout.extend(self.effective_guards().map(|guard| (&*guard.path, Mount::Guard(guard))));
        let fences = self.fenced.iter().filter_map(|path| {
            let within = enclosing(&self.openings, path.parent()?).filter(|within| !within.is_real)?;
            let first = path.ancestors().skip(1).find(|above| above.parent() == Some(&within.at))?;
            // Tools must be able to write to `~/.cache` and its like.
            let is_for_tools =
                within.at != Path::new("/tmp") && first.file_name()?.as_encoded_bytes().starts_with(b".");
            (!is_for_tools).then_some(first)
        });
        layout.extend(fences.collect::<BTreeSet<_>>().into_iter().map(|at| (at, Mount::Blank)));
        for (at, to) in self.links {
            let is_there = enclosing(&self.openings, at).is_some_and(|within| within.is_real)
                || self.links.iter().any(|(other, _)| at != other && at.starts_with(other));
            if !is_there {
                layout.push((at, Mount::Link(to)));
            }
        }
        layout.sort_by_key(|(at, _)| *at);
        layout
    }

    /// The guards whose paths would otherwise be reachable.
    fn effective_guards(&self) -> impl Iterator<Item = &Guard> {
        let closed: Vec<_> = self.guards.iter().filter(|guard| guard.hidden && guard.kind == Kind::Folder).collect();
        self.guards.iter().filter(move |guard| {
            let Some(within) = enclosing(&self.openings, &guard.path) else { return false };
            let covers = |outer: &&Guard| {
                outer.path != guard.path && guard.path.starts_with(&outer.path) && outer.path.starts_with(&within.at)
            };
            within.is_real
                && guard.kind != Kind::Link
                && (guard.hidden || within.writable)
                && !closed.iter().any(covers)
        })
    }

    /// Moving a folder above a guard would change the path that policy judges it by, so those folders are made mount
    /// points, which cannot be moved. The kernel asks only whether one is a mount point somewhere, so the opening is
    /// then mounted again on top, and files can still be renamed from one such folder to another.
    fn open(&self, opening: &Opening, steps: &mut Vec<Step>) {
        let whole = bind(&opening.source, &opening.at, opening.writable, true);
        if opening.writable && opening.source == opening.at {
            let guarded = self.guards.iter().map(|guard| &guard.path);
            let inner = guarded.chain(self.openings.iter().filter(|inner| !inner.writable).map(|inner| &inner.at));
            let is_inside = |path: &&Path| *path != opening.at && path.starts_with(&opening.at);
            let pins: BTreeSet<_> = inner.flat_map(|path| path.ancestors().skip(1).take_while(is_inside)).collect();
            if !pins.is_empty() {
                steps.push(whole.clone());
                steps.extend(pins.into_iter().map(|folder| bind(folder, folder, false, false)));
            }
        }
        steps.push(whole);
    }

    /// Landlock rules for inside the new root, where mounts have already hidden what must be.
    pub fn second_line(&self) -> Vec<Step> {
        let writable = self.openings.iter().filter(|opening| opening.writable).map(|opening| &*opening.at);
        let rules = writable.chain([Path::new("/dev")]).map(|path| allow(path, Rights::Write));
        rules.chain([allow("/".as_ref(), Rights::Read), Step::Landlock]).collect()
    }

    /// Whether a guarded name has another spelling, which a mount on it would not cover.
    pub fn has_caseless_guard(&self) -> bool {
        !spelling::caseless_folders(self.effective_guards()).is_empty()
    }

    /// Landlock rules that need no help from mounts or a broker.
    pub fn rules(&self) -> Vec<Step> {
        let mut steps: Vec<_> = DEVICES.iter().map(|path| allow(path.as_ref(), Rights::Write)).collect();
        let hidden: Vec<_> = self.guards.iter().filter(|guard| guard.hidden).map(|guard| &*guard.path).collect();
        for opening in &self.openings {
            let read_only = self.openings.iter().filter(|inner| !inner.writable && inner.at != opening.at);
            let fixed = self.guards.iter().map(|guard| &*guard.path).chain(read_only.map(|inner| &*inner.at));
            allow_around(&opening.at, Rights::Read, &hidden, &mut steps);
            if opening.writable {
                allow_around(&opening.at, Rights::Write, &fixed.collect::<Vec<_>>(), &mut steps);
            }
        }
        steps.push(Step::Landlock);
        steps
    }

    /// Landlock rules for a broker. They know nothing of guards, and are only its second line.
    pub fn rules_of_broker(&self) -> Vec<Step> {
        let rights = |opening: &Opening| if opening.writable { Rights::Write } else { Rights::Read };
        let devices = DEVICES.iter().chain(&["/dev/ptmx", "/dev/pts"]).map(|path| allow(path.as_ref(), Rights::Write));
        devices.chain(self.openings.iter().map(|opening| allow(&opening.source, rights(opening)))).collect()
    }

    /// Landlock rules for a broker's commands, which change nothing themselves.
    pub fn rules_under_broker(&self) -> Vec<Step> {
        let mut steps: Vec<_> = DEVICES.iter().map(|path| allow(path.as_ref(), Rights::Write)).collect();
        let hidden: Vec<_> = self.guards.iter().filter(|guard| guard.hidden).map(|guard| &*guard.path).collect();
        for opening in &self.openings {
            // What a command makes it must be able to run, and `execve` needs the right to read.
            let barred = if opening.writable { &[][..] } else { &hidden };
            allow_around(&opening.source, Rights::Read, barred, &mut steps);
        }
        steps
    }

    /// The calls that [`Self::rules_under_broker`] would get wrong.
    #[expect(clippy::disallowed_methods, reason = "the sources are chosen by the host")]
    pub fn brokered(&self) -> Brokered {
        let redirects: Vec<_> = self.openings.iter().filter(|opening| opening.at != opening.source).collect();
        let is_readable = |guard: &Guard| {
            self.openings.iter().any(|opening| opening.writable && guard.path.starts_with(&opening.source))
        };
        let mut secrets = self.guards.iter().filter(|guard| guard.hidden && !is_socket(guard));
        if redirects.iter().any(|redirect| redirect.source.is_dir()) {
            Brokered::Lookups
        } else if !redirects.is_empty() || secrets.any(is_readable) {
            Brokered::Reads
        } else {
            Brokered::Changes
        }
    }
}

/// Landlock has no rule that takes a right away, so a folder that holds something `barred` is allowed entry by entry.
#[expect(clippy::disallowed_methods, reason = "only lists names; the rules follow no link")]
fn allow_around(path: &Path, rights: Rights, barred: &[&Path], steps: &mut Vec<Step>) {
    let barred: Vec<_> = barred.iter().copied().filter(|barred| barred.starts_with(path)).collect();
    if barred.is_empty() {
        steps.push(allow(path, rights));
    } else if !barred.contains(&path) {
        steps.push(allow(path, Rights::List));
        for entry in path.read_dir().into_iter().flatten().flatten() {
            allow_around(&entry.path(), rights, &barred, steps);
        }
    }
}

/// Opening one fails by itself.
#[expect(clippy::disallowed_methods, reason = "only identifies a path that the kernel is to protect")]
fn is_socket(guard: &Guard) -> bool {
    guard.kind == Kind::Other && guard.path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket())
}

pub(super) fn allow(path: &Path, rights: Rights) -> Step {
    Step::Allow { path: text(path), rights }
}

fn bind(source: &Path, at: &Path, writable: bool, create: bool) -> Step {
    Step::Bind { source: text(source), at: inside(at), writable, device: false, create }
}

fn inside(path: &Path) -> Vec<u8> {
    text(path.strip_prefix("/").unwrap_or(path))
}

//! Showing the user what a command has changed in its private view, before any of it is published.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use remit_protocol::{FileChange, FileDiff, Omission, Permission, Stage, ToolError};
use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Target, Tree};

use super::output::Judge;
use crate::bash::view::Edit;
use crate::files::diff::{self, Diffs};
use crate::files::text::shown;
use crate::{Ask, Call};

const MAX_NAMED: usize = 500;
const MAX_DIFF_BYTES: usize = 256 << 10;

/// What the user is shown at one path.
#[derive(Clone, Copy)]
enum Item {
    Entry {
        old: Option<Stamp>,
        new: Option<Stamp>,
    },
    /// An ignored folder, such as one of dependencies, which stands for the changes in it.
    Folder,
}

/// Gets leave for `writes`, each with what the workspace holds there now. `view` has their content. This blocks.
pub(in crate::bash) fn review<'a>(
    call: &Call,
    view: &Tree,
    writes: impl Iterator<Item = (&'a Edit, Option<Stamp>)>,
    remember: &[Permission],
) -> Result<(), ToolError> {
    let items = items(call, view, writes);
    let needs: Vec<_> = items.keys().map(|path| need(path)).collect();
    if needs.iter().all(|need| call.is_allowed(need)) {
        return Ok(());
    }
    let (mut diffs, mut room) = (Vec::new(), MAX_DIFF_BYTES);
    for (path, item) in items.iter().take(MAX_NAMED) {
        let diff = describe(&call.workspace().unchecked(path), &view.at(path), *item, room);
        room = room.saturating_sub(diff.size());
        diffs.push(diff);
    }
    if items.len() > MAX_NAMED {
        diffs.push(FileDiff::omitted(format!("{} more", items.len() - MAX_NAMED), Omission::Cut));
    }
    let ask = Ask { needs, remember: remember.into(), stage: Some(Stage::Ended), ..Ask::default() };
    tokio::runtime::Handle::current().block_on(call.authorize(ask.showing(diffs)))
}

fn need(path: &Path) -> Permission {
    Permission::Edit((path != "").then(|| path.into()))
}

fn items<'a>(
    call: &Call,
    view: &Tree,
    writes: impl Iterator<Item = (&'a Edit, Option<Stamp>)>,
) -> BTreeMap<PathBuf, Item> {
    let (mut judge, mut items) = (Judge::new(call, Some(view)), BTreeMap::new());
    let mut outputs: Vec<PathBuf> = Vec::new();
    for (Edit { path, now: new, .. }, old) in writes {
        let is_folder = [old, *new].iter().flatten().all(|stamp| stamp.kind() == Kind::Folder);
        // A folder's date follows its entries, which answer for themselves.
        let is_only_dated = is_folder && old.zip(*new).is_some_and(|(old, new)| old.permissions() == new.permissions());
        if is_only_dated || outputs.iter().any(|folder| path.starts_with(folder)) {
            continue;
        }
        if let Some(folder) = judge.output_at(path, is_folder) {
            outputs.push(folder);
            continue;
        }
        items.insert(path.clone(), Item::Entry { old, new: *new });
    }
    if items.len() > Diffs::MAX_FILES { folded(call, &mut judge, items) } else { items }
}

/// `items`, with each ignored folder in the place of what it holds, so that those do not bury the rest.
fn folded(call: &Call, judge: &mut Judge, items: BTreeMap<PathBuf, Item>) -> BTreeMap<PathBuf, Item> {
    let mut folded = BTreeMap::new();
    for (path, item) in items {
        let mut folders: Vec<_> = path.ancestors().skip(1).collect();
        folders.reverse();
        let is_dispensable = |folder: &&Path| judge.is_ignored(folder) && call.caller().grant().permits(&need(folder));
        match folders.into_iter().skip(1).find(is_dispensable).map(Path::to_owned) {
            Some(folder) => folded.insert(folder, Item::Folder),
            None => folded.insert(path, item),
        };
    }
    folded
}

/// The change from `real` to `own`, in about `room` bytes.
fn describe(real: &Target, own: &Target, item: Item, room: usize) -> FileDiff {
    let name = shown(real.relative());
    let Item::Entry { old, new } = item else { return FileDiff::omitted(name + "/", Omission::Folder) };
    let change = match (old, new) {
        (None, _) => FileChange::Created,
        (_, None) => FileChange::Deleted,
        _ => FileChange::Modified,
    };
    let is_folder = [old, new].iter().flatten().all(|stamp| stamp.kind() == Kind::Folder);
    let (Ok(before), Ok(after)) = (content(real, old), content(own, new)) else {
        return FileDiff { change, ..FileDiff::omitted(name, Omission::TooLarge) };
    };
    let name = if is_folder { name + "/" } else { name };
    if before != after {
        return diff::between(&name, before.as_deref(), after.as_deref(), room);
    }
    let has_same_mode = old.map(|old| old.permissions()) == new.map(|new| new.permissions());
    FileDiff::omitted(name, if has_same_mode { Omission::OnlyDate } else { Omission::OnlyMode })
}

fn content(entry: &Target, stamp: Option<Stamp>) -> std::io::Result<Option<Vec<u8>>> {
    let read = |stamp: Stamp| match stamp.kind() {
        Kind::File => entry.read(Diffs::MAX_FILE_BYTES),
        Kind::Link => Ok(format!("A link to {}\n", shown(&entry.read_link()?)).into()),
        Kind::Folder | Kind::Other => Ok(vec![]),
    };
    stamp.map(read).transpose()
}

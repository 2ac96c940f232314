//! The order in which changes are made, and where each waits. Nothing here touches the disk.

use std::collections::HashSet;
use std::path::Path;

/// What a path holds, as far as the order goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Nothing,
    Folder,
    /// A file or a link.
    Leaf,
}

/// A change, as far as the order goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outline<'a> {
    pub path: &'a Path,
    pub old: Shape,
    pub new: Shape,
}

/// Half of a change. A leaf that replaces a leaf needs only the second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Remove,
    Put,
}

/// The actions that make `changes`, each with the index of its change.
///
/// Everything new is put in place before anything is removed, except where a folder and a leaf trade places. Leaves
/// keep the order that they were given in, so that git's objects can arrive before the refs that name them.
pub(super) fn order(changes: &[Outline]) -> Vec<(Action, usize)> {
    let trades_places = |change: &&Outline| {
        matches!((change.old, change.new), (Shape::Folder, Shape::Leaf) | (Shape::Leaf, Shape::Folder))
    };
    let traded: HashSet<&Path> = changes.iter().filter(trades_places).map(|change| change.path).collect();
    let (mut in_the_way, mut folders, mut leaves, mut removals) = (vec![], vec![], vec![], vec![]);
    for (index, change) in changes.iter().enumerate() {
        if change.old != Shape::Nothing && change.old != change.new {
            let is_in_the_way = !traded.is_empty() && change.path.ancestors().any(|path| traded.contains(path));
            if is_in_the_way { &mut in_the_way } else { &mut removals }.push(index);
        }
        match change.new {
            Shape::Folder if change.old != Shape::Folder => folders.push(index),
            Shape::Leaf => leaves.push(index),
            Shape::Folder | Shape::Nothing => {}
        }
    }
    folders.sort_by_key(|index| changes[*index].path);
    for removals in [&mut in_the_way, &mut removals] {
        removals.sort_by_key(|index| std::cmp::Reverse(changes[*index].path));
    }
    let phases =
        [(Action::Remove, in_the_way), (Action::Put, folders), (Action::Put, leaves), (Action::Remove, removals)];
    phases.into_iter().flat_map(|(action, indexes)| indexes.into_iter().map(move |index| (action, index))).collect()
}

/// The folders that `changes` make or remove.
pub(super) struct PassingFolders<'a>(HashSet<&'a Path>);

impl<'a> PassingFolders<'a> {
    pub fn of(changes: &[Outline<'a>]) -> Self {
        let is_passing = |change: &&Outline| (change.old == Shape::Folder) != (change.new == Shape::Folder);
        Self(changes.iter().filter(is_passing).map(|change| change.path).collect())
    }

    /// The nearest folder above `path` that is there throughout. It is on the same file system, so the file for `path`
    /// can wait there.
    pub fn lasting_above<'p>(&self, path: &'p Path) -> &'p Path {
        path.ancestors().skip(1).find(|above| !self.0.contains(above)).unwrap_or(path)
    }
}

#[cfg(test)]
mod tests {
    use super::Shape::{Folder, Leaf, Nothing};
    use super::*;

    fn outlines(changes: &[(&'static str, Shape, Shape)]) -> Vec<Outline<'static>> {
        changes.iter().map(|&(path, old, new)| Outline { path: Path::new(path), old, new }).collect()
    }

    fn ordered(changes: &[(&'static str, Shape, Shape)]) -> String {
        let word = |(action, index): (Action, usize)| {
            format!("{}{}", if action == Action::Put { '+' } else { '-' }, changes[index].0)
        };
        Vec::from_iter(order(&outlines(changes)).into_iter().map(word)).join(" ")
    }

    #[test]
    fn a_move_arrives_before_it_leaves() {
        let changes = [("a", Folder, Nothing), ("a/f", Leaf, Nothing), ("b/f", Nothing, Leaf), ("b", Nothing, Folder)];
        assert_eq!(ordered(&changes), "+b +b/f -a/f -a");
    }

    #[test]
    fn only_what_is_in_the_way_goes_first() {
        let changes = [
            ("gone", Leaf, Nothing),
            ("d", Folder, Leaf),
            ("d/f", Leaf, Nothing),
            ("f", Leaf, Folder),
            ("f/g", Nothing, Leaf),
        ];
        assert_eq!(ordered(&changes), "-f -d/f -d +f +d +f/g -gone");
    }

    #[test]
    fn leaves_keep_their_order_and_a_folder_that_stays_needs_no_step() {
        assert_eq!(ordered(&[("z", Nothing, Leaf), ("d", Folder, Folder), ("a", Leaf, Leaf)]), "+z +a");
    }

    #[test]
    fn a_file_waits_in_the_nearest_folder_that_lasts() {
        let changes = outlines(&[("/w/new", Nothing, Folder), ("/w/old", Folder, Leaf), ("/w/same", Folder, Folder)]);
        let passing = PassingFolders::of(&changes);
        let waits = ["/w/new/f", "/w/old/f", "/w/same/f"].map(|path| passing.lasting_above(Path::new(path)));
        assert_eq!(waits, ["/w", "/w", "/w/same"].map(Path::new));
    }
}

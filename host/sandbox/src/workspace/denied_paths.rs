//! The denies of paths, as one set of patterns over canonical paths.
//!
//! As with secrets, case is ignored, because some file systems ignore it. Unlike a secret, a file is not let off for
//! being committed.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use remit_protocol::Permission;

use super::{Deny, Workspace};

const MAX_CHOICES: usize = 256;

/// Where one deny's paths are.
#[derive(Debug)]
pub(super) struct Place {
    deny: Deny,
    /// The denied path, or the folder in which a pattern starts.
    pub top: PathBuf,
    pub is_pattern: bool,
    /// Whether reading is denied too.
    pub hides: bool,
}

impl Place {
    pub fn overlaps(&self, folder: &Path) -> bool {
        self.top.starts_with(folder) || folder.starts_with(&self.top)
    }
}

#[derive(Debug, Default)]
pub(super) struct DeniedPaths {
    places: Vec<Place>,
    patterns: GlobSet,
    /// For each of the patterns, the index of its place.
    owners: Vec<usize>,
}

impl DeniedPaths {
    pub fn new(workspace: &Workspace, denies: &[Deny]) -> Result<Self, globset::Error> {
        let (mut places, mut patterns, mut owners) = (Vec::new(), GlobSetBuilder::new(), Vec::new());
        let denies = denies.iter().filter(|deny| !deny.is_of_whole_kind());
        for (deny, path) in denies.flat_map(|deny| paths_of(deny).into_iter().map(move |path| (deny, path))) {
            let hides = matches!(deny.permission, Permission::Read(_));
            let (start, path) = match (below_home(&path), &workspace.policy.home) {
                (Some(rest), Some(home)) => (&**home, rest),
                _ => (deny.start.as_deref().unwrap_or(workspace.root()), &*path),
            };
            // A folder is denied with all that it holds anyway.
            let path = if path.ends_with("**") { path.parent().unwrap_or(path) } else { path };
            let plain: PathBuf = path.components().take_while(|part| !has_wildcard(part)).collect();
            let rest: PathBuf = path.components().skip_while(|part| !has_wildcard(part)).collect();
            let canonical = |path: PathBuf| workspace.canonical(&path).unwrap_or(path);
            let top = canonical(start.join(plain));

            let mut globs = Vec::from(with_contents(&literal(&top.join(&rest)))?);
            let is_pattern = !rest.as_os_str().is_empty();
            if is_pattern {
                // What is no valid pattern, such as `[draft`, is only a name.
                globs.extend(with_contents(&format!("{}/{}", literal(&top), rest.display())).into_iter().flatten());
            }
            for glob in globs {
                patterns.add(glob);
                owners.push(places.len());
            }
            places.push(Place { deny: deny.clone(), top, is_pattern, hides });
        }
        Ok(Self { places, patterns: patterns.build()?, owners })
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.places.iter()
    }

    /// The deny that forbids reading the canonical `path`.
    pub fn hiding(&self, path: &Path) -> Option<&Deny> {
        self.covering(path).find(|place| place.hides).map(|place| &place.deny)
    }

    /// The deny that forbids changing the canonical `path`.
    pub fn protecting(&self, path: &Path) -> Option<&Deny> {
        self.covering(path).next().map(|place| &place.deny)
    }

    fn covering(&self, path: &Path) -> impl Iterator<Item = &Place> {
        let matching = self.patterns.matches(path).into_iter().map(|index| &self.places[self.owners[index]]);
        // A pattern cannot spell a name that is not UTF-8.
        matching.chain(self.places.iter().filter(move |place| !place.is_pattern && path.starts_with(&place.top)))
    }
}

/// The path of `deny` as it is written, which may be a real name, and those that its braces stand for.
fn paths_of(deny: &Deny) -> Vec<PathBuf> {
    let Some(path) = deny.path() else { return vec![] };
    let choices = path.to_str().and_then(without_braces).into_iter().flatten().map(PathBuf::from);
    [path.to_owned()].into_iter().chain(choices.filter(|choice| choice != path)).collect()
}

/// Each text that `text` stands for if `{a,b}` means either, or `None` if they are too many.
pub(super) fn without_braces(text: &str) -> Option<Vec<String>> {
    let (mut pending, mut texts) = (vec![text.to_owned()], Vec::new());
    while let Some(text) = pending.pop() {
        // The innermost pair first.
        let choices_before = |(end, _)| {
            let start = text[..end].rfind(['{', '}']).filter(|start| text[*start..].starts_with('{'))?;
            text[start..end].contains(',').then_some((start, end))
        };
        match text.match_indices('}').find_map(choices_before) {
            Some((start, end)) => pending.extend(
                text[start + 1..end]
                    .split(',')
                    .take(MAX_CHOICES + 1)
                    .map(|it| [&text[..start], it.trim(), &text[end + 1..]].concat()),
            ),
            None => texts.push(text),
        }
        if pending.len() + texts.len() > MAX_CHOICES {
            return None;
        }
    }
    Some(texts)
}

/// The rest of `path`, if it begins with a name for the home folder.
pub(super) fn below_home(path: &Path) -> Option<&Path> {
    ["~", "$HOME", "${HOME}"].iter().find_map(|home| path.strip_prefix(home).ok())
}

fn has_wildcard(part: &Component) -> bool {
    part.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// A pattern for exactly `path`, with no slash at its end.
fn literal(path: &Path) -> String {
    globset::escape(&path.to_string_lossy().trim_end_matches('/').replace('\\', r"\\"))
}

/// `pattern`, and all that lies under what fits it.
fn with_contents(pattern: &str) -> Result<[Glob; 2], globset::Error> {
    let glob = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).case_insensitive(true).build();
    Ok([glob(pattern)?, glob(&format!("{pattern}/**"))?])
}

//! Reading folders of Markdown files.
#![expect(
    clippy::disallowed_methods,
    reason = "definitions are the host's own configuration, read before any grant exists"
)]

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Diagnostic;

/// The largest definition, skill, template or `AGENTS.md`.
pub const MAX_FILE_BYTES: u64 = 256 << 10;
/// Counted with those of its subfolders.
const MAX_ENTRIES: usize = 1_000;
/// How many folders can lie between a folder of skills or commands and one of them.
const MAX_CATEGORIES: usize = 3;
const SKILL_FILES: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];

/// Files that were read, and those that could not be.
pub type Documents = Vec<Result<Document, Diagnostic>>;

/// A file's text.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// What it is called unless it says otherwise: its file's stem, or a skill's folder.
    pub name: String,
    /// Its path.
    pub source: String,
    /// Its text, with no byte-order mark and LF line ends.
    pub text: String,
}

impl Document {
    /// Whether it lies in `.claude/KIND`, and so was written for Claude Code's defaults.
    pub(super) fn is_claudes(&self, kind: &str) -> bool {
        self.source.contains(&format!("/.claude/{kind}/"))
    }
}

/// The text of a file as people save it: UTF-8, or UTF-16 with a byte-order mark, with any line ends.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// The `.md` files directly in `folder`, by name. A missing folder has none.
pub fn ambient_markdown_files(folder: &Path) -> Documents {
    documents(folder, 0, markdown_file)
}

/// The `.md` files in `folder` and its subfolders.
pub(super) fn ambient_markdown_tree(folder: &Path) -> Documents {
    documents(folder, MAX_CATEGORIES, markdown_file)
}

/// The `SKILL.md` of each skill in `folder`, or in its subfolders.
pub(super) fn ambient_skill_files(folder: &Path) -> Documents {
    documents(folder, MAX_CATEGORIES, skill_file)
}

/// The canonical folders of the skills in `folder` that links lead out of it.
pub fn linked_skill_folders(folder: &Path) -> Vec<PathBuf> {
    let Ok(top) = fs::canonicalize(folder) else { return vec![] };
    let skills = search(folder, MAX_CATEGORIES, skill_file).unwrap_or_default();
    let folders = skills
        .iter()
        .flat_map(|skill| [skill.file.parent().and_then(|it| fs::canonicalize(it).ok()), skill_folder(&skill.file)]);
    let mut folders: Vec<_> = folders.flatten().filter(|folder| !folder.starts_with(&top)).collect();
    folders.dedup();
    folders
}

/// Where the files of the skill with this `SKILL.md` really are.
pub(super) fn skill_folder(file: &Path) -> Option<PathBuf> {
    // A link to `~/notes.md` does not make a skill of the home folder.
    let real = fs::canonicalize(file).ok().filter(|real| SKILL_FILES.iter().any(|name| real.ends_with(name)));
    real.map_or_else(|| fs::canonicalize(file.parent()?).ok(), |real| Some(real.parent()?.into()))
}

/// A file to read, and what it is called.
struct Named {
    name: String,
    file: PathBuf,
}

fn markdown_file(path: &Path) -> Option<Named> {
    let name = path.file_stem()?.to_string_lossy().into();
    path.extension()?.eq_ignore_ascii_case("md").then(|| Named { name, file: path.into() })
}

fn skill_file(folder: &Path) -> Option<Named> {
    let file = SKILL_FILES.iter().map(|name| folder.join(name)).find(|file| file.exists())?;
    Some(Named { name: folder.file_name()?.to_string_lossy().into(), file })
}

fn documents(folder: &Path, depth: usize, pick: fn(&Path) -> Option<Named>) -> Documents {
    let read = |Named { name, file }| match read_ambient_text(&file) {
        Ok(text) => Ok(Document { name, source: file.display().to_string(), text }),
        Err(error) => Err(Diagnostic::new(file.display(), None, error.to_string())),
    };
    search(folder, depth, pick).map_or_else(|problem| vec![Err(problem)], |found| found.into_iter().map(read).collect())
}

/// What `pick` makes of the entries of `top`. Those that it passes over are entered, `depth` folders deep.
fn search(top: &Path, depth: usize, pick: fn(&Path) -> Option<Named>) -> Result<Vec<Named>, Diagnostic> {
    let (mut found, mut folders, mut room) = (Vec::new(), vec![top.to_owned()], MAX_ENTRIES);
    for level in 0..=depth {
        for folder in std::mem::take(&mut folders) {
            let mut paths: Vec<_> = match fs::read_dir(&folder) {
                Ok(entries) => entries.flatten().take(room + 1).map(|entry| entry.path()).collect(),
                Err(error) if level > 0 || is_absent(&error) => continue,
                Err(error) => return Err(Diagnostic::new(folder.display(), None, error.to_string())),
            };
            let too_many =
                || Diagnostic::new(top.display(), None, format!("holds more than {MAX_ENTRIES} entries; remove some"));
            room = room.checked_sub(paths.len()).ok_or_else(too_many)?;
            paths.sort();
            for path in paths {
                match pick(&path) {
                    Some(named) => found.push(named),
                    None if is_category(&path) => folders.push(path),
                    None => {}
                }
            }
        }
    }
    Ok(found)
}

fn is_category(path: &Path) -> bool {
    path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".") && name != "node_modules")
}

/// Whether `error` says only that there is no such file.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// A regular file of at most [`MAX_FILE_BYTES`], [decoded](decode).
pub fn read_ambient_text(path: &Path) -> io::Result<String> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("larger than {} KB; shorten it", MAX_FILE_BYTES >> 10)));
    }
    Ok(decode(&bytes))
}

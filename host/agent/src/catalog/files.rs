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
const MAX_FILES_IN_FOLDER: usize = 1_000;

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

/// The text of a file as people save it: UTF-8, or UTF-16 with a byte-order mark, with any line ends.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// The `.md` files directly in `folder`, by name. A missing folder has none.
pub fn ambient_markdown_files(folder: &Path) -> Vec<Result<Document, Diagnostic>> {
    documents(folder, |path| {
        path.extension()?.eq_ignore_ascii_case("md").then(|| (path.file_stem().map(Into::into), path.into()))
    })
}

/// The `SKILL.md` of each folder in `folder`.
pub(super) fn ambient_skill_files(folder: &Path) -> Vec<Result<Document, Diagnostic>> {
    documents(folder, |skill| {
        let file = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"]
            .map(|name| skill.join(name))
            .into_iter()
            .find(|file| file.exists());
        Some((skill.file_name().map(Into::into), file?))
    })
}

/// `pick` maps an entry of `folder` to a name and the file to read.
fn documents(
    folder: &Path,
    pick: impl Fn(&Path) -> Option<(Option<PathBuf>, PathBuf)>,
) -> Vec<Result<Document, Diagnostic>> {
    let failed = |path: &Path, cause: String| Diagnostic::new(path.display(), None, cause);
    let mut paths: Vec<_> = match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().take(MAX_FILES_IN_FOLDER + 1).map(|entry| entry.path()).collect(),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => return vec![],
        Err(error) => return vec![Err(failed(folder, error.to_string()))],
    };
    if paths.len() > MAX_FILES_IN_FOLDER {
        return vec![Err(failed(folder, format!("holds more than {MAX_FILES_IN_FOLDER} entries; remove some")))];
    }
    paths.sort();
    let document = |(name, path): (Option<PathBuf>, PathBuf)| {
        let text = read_ambient_text(&path).map_err(|error| failed(&path, error.to_string()))?;
        Ok(Document { name: name.unwrap_or_default().display().to_string(), source: path.display().to_string(), text })
    };
    paths.iter().filter_map(|path| pick(path)).map(document).collect()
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

//! Images whose paths were pasted, which is how a terminal delivers a file that is dropped on it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use remit::Paths;
use remit::protocol::Content;
use remit::sandbox::Workspace;

use crate::attachments;

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
const MAX_PASTE_BYTES: usize = 2_000;

/// Each is read when it is pasted, since a screenshot's file may not last. It goes with a message that still holds the
/// pasted text.
#[derive(Default)]
pub struct PastedImages(Vec<Pasted>);

struct Pasted {
    text: String,
    content: Vec<Content>,
}

impl PastedImages {
    pub fn attach_to_next(&mut self, content: Vec<Content>) {
        self.0.extend((!content.is_empty()).then(|| Pasted { text: String::new(), content }));
    }

    /// Reads the images if `text` is nothing but their paths. A log that happens to name one attaches nothing.
    pub fn notice(&mut self, text: &str, paths: &Paths, workspace: &Workspace) -> Result<()> {
        let text = text.trim();
        if text.len() > MAX_PASTE_BYTES {
            return Ok(());
        }
        let image = |word: &str| image_at(word, paths, workspace.root());
        // Terminals quote as a shell would, or not at all.
        let bare: Option<Vec<_>> = text.lines().map(|line| image(line.trim())).collect();
        let files = bare
            .or_else(|| Some(vec![image(&text.trim_matches(['\'', '"']).replace("\\ ", " "))?]))
            .unwrap_or_default();
        let read = |file: &PathBuf| {
            attachments::image(file, workspace).with_context(|| format!("{} is not attached", file.display()))
        };
        let content = files.iter().map(read).collect::<Result<Vec<_>>>()?.concat();
        if !content.is_empty() {
            self.0.retain(|earlier| earlier.text != text);
            self.0.push(Pasted { text: text.into(), content });
        }
        Ok(())
    }

    /// What goes with `message`.
    pub fn of<'a>(&'a self, message: &'a str) -> impl Iterator<Item = &'a Content> {
        self.0.iter().filter(|pasted| message.contains(&pasted.text)).flat_map(|pasted| &pasted.content)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[expect(clippy::disallowed_methods, reason = "the user's own choice of file")]
fn image_at(word: &str, paths: &Paths, workspace: &Path) -> Option<PathBuf> {
    let path = match word.starts_with("file://") {
        true => reqwest::Url::parse(word).ok()?.to_file_path().ok()?,
        false => workspace.join(paths.expand(word.into())),
    };
    let is_image = EXTENSIONS.iter().any(|known| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(known)));
    (is_image && path.is_file()).then_some(path)
}

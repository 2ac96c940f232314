//! Writing a prompt in the user's own editor.
#![expect(clippy::disallowed_methods, reason = "the user's own editor, on a file in a folder that no tool can reach")]

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use remit::catalog::decode;

/// Returns `draft` as the user left it. Its file is kept in the private `folder` meanwhile.
pub fn edit(draft: &str, folder: &Path) -> Result<String> {
    let named = ["VISUAL", "EDITOR"].into_iter().flat_map(std::env::var).find(|editor| !editor.trim().is_empty());
    let editor = named.unwrap_or("vi".into());
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let file = tempfile::Builder::new().prefix("prompt-").suffix(".md").tempfile_in(folder)?;
    fs::write(&file, draft)?;
    // As with git, the variable may hold arguments, such as `code --wait`.
    let status = Command::new("/bin/sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file.path()).status()?;
    if !status.success() {
        bail!("the editor `{editor}` failed ({status}), so the prompt is as it was; VISUAL or EDITOR names another");
    }
    Ok(decode(&fs::read(&file)?).trim_end().into())
}

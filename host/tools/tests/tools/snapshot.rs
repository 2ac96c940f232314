//! What a tree holds, for comparing. The end-to-end tests share this.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Every path under `root`, with its type, mode and content.
pub fn of(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut tree, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, metadata) = (entry.path(), entry.metadata().unwrap());
            let content = fs::read_link(&path).map(|to| format!("{to:?}"));
            let content = content.or_else(|_| fs::read(&path).map(|bytes| bytes.escape_ascii().to_string()));
            let described = format!("{:o} {}", metadata.permissions().mode(), content.unwrap_or_default());
            tree.insert(path.strip_prefix(root).unwrap().into(), described);
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    tree
}

//! Finding the folders in which a guarded name has more than one spelling, as on a Windows or macOS drive.

#![expect(clippy::disallowed_methods, reason = "only looks at the names on the way to a guard")]

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::workspace::Guard;

/// The folders above `guards` that ignore case. Some file systems decide that folder by folder.
pub(super) fn caseless_folders<'a>(guards: impl IntoIterator<Item = &'a Guard>) -> BTreeSet<&'a Path> {
    let on_the_way: BTreeSet<_> = guards.into_iter().flat_map(|guard| guard.path.ancestors()).collect();
    let mut caseless = BTreeSet::new();
    for path in on_the_way {
        if let (Some(folder), Some(name)) = (path.parent(), path.file_name())
            && !caseless.contains(folder)
            && has_another_spelling(folder, name)
        {
            caseless.insert(folder);
        }
    }
    caseless
}

fn has_another_spelling(folder: &Path, name: &OsStr) -> bool {
    let other = flipped(name);
    match folder.join(&other).symlink_metadata() {
        _ if other == name => return false,
        // A running command can close the folder just now, and must not gain by that.
        Err(error) => return error.kind() == ErrorKind::PermissionDenied,
        Ok(_) => {}
    }
    // It may be another file. Inodes would not tell, since FUSE can give each spelling its own.
    let listed = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    listed.filter(|listed| *listed == name || *listed == other).count() < 2
}

fn flipped(name: &OsStr) -> OsString {
    match name.to_str() {
        Some(text) if text != text.to_lowercase() => text.to_lowercase().into(),
        Some(text) if !text.bytes().any(|byte| byte.is_ascii_alphabetic()) => text.to_uppercase().into(),
        _ => OsString::from_vec(name.as_bytes().to_ascii_uppercase()),
    }
}

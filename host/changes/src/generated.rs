//! Telling build output and dependencies from the user's own files.

use std::io::Read;

use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp, open_in};

/// How a `CACHEDIR.TAG` must begin, by the Cache Directory Tagging Specification.
const CACHE_SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";

/// What venv, virtualenv, uv and tox, and the packages that they install, put at the top of an environment.
const ENVIRONMENT_ENTRIES: &str =
    "pyvenv.cfg CACHEDIR.TAG bin lib lib64 include share etc man log tmp Scripts Lib Include";

/// A folder that a tool can make again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generated {
    /// Installed packages: `node_modules`, or a Python environment.
    Dependencies,
    /// A cache, or what a build made.
    Output,
}

/// What `folder` is, by the evidence that its maker left. A name such as `out` or `build` is no evidence: people keep
/// results there.
pub fn generated(folder: &Target) -> Option<Generated> {
    generated_given(folder, &|_| true)
}

/// Like [`generated`], for a walk, which knows the names that the folder `holds` and so seldom has to look.
pub fn generated_given(folder: &Target, holds: &dyn Fn(&str) -> bool) -> Option<Generated> {
    // Whatever the top holds, it is what the user works on.
    folder.relative().parent()?;
    if folder.relative().ends_with("node_modules") {
        return Some(Generated::Dependencies);
    }
    if !holds("pyvenv.cfg") && !holds("CACHEDIR.TAG") {
        return None;
    }
    let folder = folder.open_dir().ok()?;
    if Stamp::at(&folder, "pyvenv.cfg".as_ref()).is_ok_and(|found| found.kind() == Kind::File) {
        // `python -m venv app` marks a folder that holds the user's sources too.
        let is_its_own = |name: &std::ffi::OsStr| {
            name.as_encoded_bytes().starts_with(b".") || ENVIRONMENT_ENTRIES.split(' ').any(|own| name == own)
        };
        let mut entries = folder.entries().ok()?;
        return entries
            .all(|entry| entry.is_ok_and(|it| is_its_own(&it.file_name())))
            .then_some(Generated::Dependencies);
    }
    let mut start = [0; CACHE_SIGNATURE.len()];
    open_in(&folder, "CACHEDIR.TAG".as_ref()).ok()?.read_exact(&mut start).ok()?;
    (start == *CACHE_SIGNATURE).then_some(Generated::Output)
}

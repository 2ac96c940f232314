//! Keeping git from tripping over the files that a view has made unreadable.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use remit_sandbox::Workspace;
use remit_sandbox::shell::{Reach, Sandbox};

/// The paths that git was last told to ignore.
#[derive(Default)]
pub(super) struct Excludes(Vec<PathBuf>);

impl Excludes {
    /// The variables that have git ignore `excluded`, as well as what it ignores anyway.
    pub fn environment(
        &mut self,
        workspace: &Workspace,
        sandbox: &Sandbox,
        excluded: &[PathBuf],
        reach: &mut Reach,
    ) -> io::Result<Vec<(OsString, OsString)>> {
        if excluded.is_empty() {
            return Ok(vec![]);
        }
        if self.0 != excluded {
            let escaped = |c: char| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c]);
            let pattern =
                |path: &PathBuf| format!("\n/{}", String::from_iter(path.to_string_lossy().chars().flat_map(escaped)));
            let patterns: String = excluded.iter().map(pattern).collect();
            let displaced = workspace.repository().and_then(|repository| repository.excludes(workspace));
            sandbox.dir().write("excludes", displaced.unwrap_or_else(|| sandbox.git_ignore()) + &patterns)?;
            self.0 = excluded.into();
        }
        let file = sandbox.path().join("excludes");
        reach.show(&file, &file, false);
        Ok(vec![
            ("GIT_CONFIG_COUNT".into(), "1".into()),
            ("GIT_CONFIG_KEY_0".into(), "core.excludesFile".into()),
            ("GIT_CONFIG_VALUE_0".into(), file.into()),
        ])
    }
}

//! Keeping git from tripping over what a view has done to the workspace.

use std::io;
use std::path::PathBuf;

use remit_sandbox::Workspace;

use super::{Scene, ViewKind};

/// Git must not take every copied file for changed.
const FOR_A_COPY: [(&str, &str); 2] = [("core.checkStat", "minimal"), ("core.trustctime", "false")];

/// The paths that git was last told to ignore.
#[derive(Default)]
pub(super) struct Excludes(Vec<PathBuf>);

impl Excludes {
    pub fn configure_git(&mut self, workspace: &Workspace, scene: &mut Scene) -> io::Result<()> {
        let mut settings = Vec::new();
        if scene.kind == ViewKind::Copy {
            settings.extend(FOR_A_COPY.map(|(key, value)| (key, value.into())));
        }
        if !scene.excluded.is_empty() {
            if self.0 != scene.excluded {
                let escaped = |c: char| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c]);
                let pattern = |path: &PathBuf| {
                    format!("\n/{}", String::from_iter(path.to_string_lossy().chars().flat_map(escaped)))
                };
                let patterns: String = scene.excluded.iter().map(pattern).collect();
                let displaced = workspace.repository().and_then(|repository| repository.excludes(workspace));
                scene
                    .sandbox
                    .dir()
                    .write("excludes", displaced.unwrap_or_else(|| scene.sandbox.git_ignore()) + &patterns)?;
                self.0.clone_from(&scene.excluded);
            }
            let file = scene.sandbox.path().join("excludes");
            scene.reach.show(&file, &file, false);
            settings.push(("core.excludesFile", file.into_os_string()));
        }
        if !settings.is_empty() {
            scene.environment.push(("GIT_CONFIG_COUNT".into(), settings.len().to_string().into()));
        }
        for (index, (key, value)) in settings.into_iter().enumerate() {
            scene.environment.push((format!("GIT_CONFIG_KEY_{index}").into(), key.into()));
            scene.environment.push((format!("GIT_CONFIG_VALUE_{index}").into(), value));
        }
        Ok(())
    }
}

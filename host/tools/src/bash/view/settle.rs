//! Recording in a layer how its changes fared.

use std::time::SystemTime;

use remit_protocol::{Code, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Kind;

use super::ViewKind;
use super::layer::{Known, Layer, Source, at, essence_of, is_folder, modified};
use super::scan::{Entry, Found, Verdict};

/// Returns the changes that did not reach the workspace. One that was refused stays in the view; after a conflict
/// the view follows the workspace.
pub(super) fn settle(
    layer: &mut Layer,
    workspace: &Workspace,
    kind: ViewKind,
    found: Found,
    results: Vec<Result<(), ToolError>>,
) -> Vec<Verdict> {
    let (now, is_copy, mut ignores, mut verdicts) =
        (SystemTime::now(), kind == ViewKind::Copy, workspace.ignores(), Vec::new());
    for (Entry { path, own, real, is_deletion }, result) in found.entries.into_iter().zip(results) {
        let target = at(workspace, &path);
        if let Some(own) = own.filter(|own| result.is_ok() && own.kind() == Kind::File) {
            // Build tools go by these dates.
            let _ = target.open_file().and_then(|(file, _)| file.into_std().set_modified(modified(&own)));
        }
        let (source, after) = (layer.known.remove(&path).and_then(|known| known.source), essence_of(&target));
        let failure = result.err().filter(|failure| match is_deletion {
            // A folder stays while it holds what the command could not see, or what is reported by itself.
            true => !(is_folder(real) && failure.code == Code::Failed),
            // A folder is made anyway for a file that may be written.
            false => !(is_folder(own) && is_folder(after) && !is_folder(real)),
        });
        let known = match failure.as_ref().map(|failure| failure.code) {
            // The whiteout of a folder would hide what is written into the real one later.
            _ if is_deletion && (is_folder(after) || after.is_none()) => None,
            None => Some(Known::shared(own, after.map(Source::Real), now)),
            Some(Code::Denied) if matches!(source, None | Some(Source::Real(_))) => {
                Some(Known::private(own, if is_copy { source } else { after.map(Source::Real) }))
            }
            Some(Code::Failed) if after.is_none() => Some(Known::private(own, None)),
            Some(_) => Some(Known::private(own, Some(Source::Stale))),
        };
        match known {
            Some(known) if own.is_some() || is_copy => drop(layer.known.insert(path.clone(), known)),
            None if own.is_some() => drop(layer.remove(&path)),
            _ => {}
        }
        if failure.is_some() {
            let is_folder = is_folder(if is_deletion { real } else { own });
            // Git's data and secrets count as ignored, but a write to them must not seem to have worked.
            let is_ignored = ignores.is_ignored(&path, is_folder) && workspace.to_write(&target).is_ok();
            verdicts.push(Verdict { path, is_folder, is_ignored, failure });
        }
    }
    verdicts.extend(found.withheld);
    verdicts
}

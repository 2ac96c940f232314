//! Which running or queued delegate owns which paths.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use remit_protocol::{Code, Rule, ToolError};

use super::{Call, MAIN_AGENT, Tools};

/// Owners' ids, each with one path that it owns.
type Table = Arc<Mutex<Vec<(Arc<str>, PathBuf)>>>;

#[derive(Default)]
pub(super) struct Claims(Table);

/// Ownership of some paths, until it is dropped.
pub struct Claim {
    table: Table,
    owner: Arc<str>,
}

impl Tools {
    /// Reserves `paths`, canonical and relative to the workspace, for the delegate `owner`: nobody else can change
    /// them. Refused if any overlaps another delegate's.
    pub fn claim(&self, owner: &str, paths: &[PathBuf]) -> Result<Claim, ToolError> {
        let mut table = self.claims.0.lock();
        for path in paths {
            let overlap = table.iter().find(|(_, held)| held.starts_with(path) || path.starts_with(held));
            if let Some((rival, held)) = overlap {
                let (path, held) = (shown(path), shown(held));
                let message = format!(
                    "{owner} cannot own {path}: it overlaps {held}, which {rival} owns. \
                     Give each worker its own paths, or run them one after the other."
                );
                return Err(ToolError { code: Code::Conflict, message, rule: Some(Rule::Ownership) });
            }
        }
        let owner: Arc<str> = owner.into();
        table.extend(paths.iter().map(|path| (owner.clone(), path.clone())));
        Ok(Claim { table: self.claims.0.clone(), owner })
    }
}

impl Call {
    /// Whether a delegate other than the caller owns anything now.
    pub(crate) fn has_rivals(&self) -> bool {
        self.tools().claims.0.lock().iter().any(|(owner, _)| &**owner != self.caller().id())
    }
}

impl Claims {
    /// Like [`Self::check`], for `folder` and all that it holds.
    pub(super) fn check_all_under(&self, writer: &str, folder: &Path) -> Result<(), ToolError> {
        let inside =
            Vec::from_iter(self.0.lock().iter().map(|(_, held)| held).filter(|it| it.starts_with(folder)).cloned());
        inside.iter().map(PathBuf::as_path).chain([folder]).try_for_each(|path| self.check(writer, path))
    }

    pub(super) fn check(&self, writer: &str, path: &Path) -> Result<(), ToolError> {
        let table = self.0.lock();
        let Some((owner, held)) = table.iter().find(|(owner, held)| &**owner != writer && path.starts_with(held))
        else {
            return Ok(());
        };
        let (path, held) = (shown(path), shown(held));
        let remedy =
            if writer == MAIN_AGENT { "Wait for it to end, or stop it." } else { "Report the change that it needs." };
        let message = format!("{path} cannot be changed while {owner} owns {held}. {remedy}");
        Err(ToolError::denied(Rule::Ownership, message))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.table.lock().retain(|(owner, _)| *owner != self.owner);
    }
}

fn shown(path: &Path) -> std::path::Display<'_> {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }.display()
}

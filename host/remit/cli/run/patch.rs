//! `remit run --patch FILE`: a session that works in a draft, and leaves a patch.
#![expect(clippy::disallowed_methods, reason = "the user named this file")]

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use remit::protocol::text::visible;
use remit::{Session, SessionBuilder};
use rustix::fs::Access;

use crate::exit::usage;
use crate::view::words;

pub struct PatchFile(PathBuf);

impl PatchFile {
    /// Refuses, before any work is paid for, a path that cannot be written. Nothing is made yet, since the agent would see it.
    pub fn at(path: PathBuf) -> anyhow::Result<Self> {
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let is_writable = match path.exists() {
            _ if path.is_dir() => Err(rustix::io::Errno::ISDIR),
            true => rustix::fs::access(&path, Access::WRITE_OK),
            false => rustix::fs::access(folder.join("."), Access::WRITE_OK),
        };
        let refusal = |error| usage(format!("--patch {}: {error}; name a file that can be written", path.display()));
        is_writable.map_err(refusal)?;
        Ok(Self(path))
    }

    pub fn prepare(&self, builder: SessionBuilder) -> SessionBuilder {
        let path = self.0.display();
        builder
            .in_draft(true)
            .notice(format!("The workspace stays as it is. Changes go to a draft, and then to {path}."))
    }

    /// However the run ended, so that partial work is not lost.
    pub fn write(&self, session: &Session) -> anyhow::Result<()> {
        let path = self.0.display();
        let write = || {
            let patch = session.draft().ok_or(io::ErrorKind::NotFound)?.patch()?;
            std::fs::write(&self.0, &patch.bytes).map(|()| patch)
        };
        let kept = || format!("cannot write {path}; the draft is kept, for --resume {} with --patch", session.id());
        let patch = write().with_context(kept)?;
        let mut lines = vec![match patch.bytes.is_empty() {
            true => format!("there is no change, so {path} is empty"),
            false => format!("wrote {path}; `git apply` makes its changes"),
        }];
        if !patch.left_out.is_empty() {
            lines.push(format!("a patch holds no ignored file or empty folder: {}", words::some_of(&patch.left_out)));
        }
        for line in lines {
            let _ = writeln!(io::stderr(), "remit: {}", visible(&line));
        }
        Ok(())
    }
}

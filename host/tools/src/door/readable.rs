//! The proof that a caller may read a path.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use cap_std::fs::{File, Metadata};
use remit_protocol::ToolError;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::Walk;

use super::{Ask, Call};

/// A file or a folder, which need not exist, that has passed the hard denies, the grant and any approval. Only the
/// door makes one. Its methods block, so use them inside [`Call::blocking`].
#[derive(Clone)]
pub struct Readable {
    workspace: Arc<Workspace>,
    target: Target,
}

impl Call {
    /// What `path` names, once the caller is cleared to read it.
    pub async fn readable(&self, path: &str) -> Result<Readable, ToolError> {
        let path = path.to_owned();
        let judged = self.blocking(move |call| {
            let target = call.workspace().locate(path)?;
            Ok((call.workspace().to_read(&target)?, target))
        });
        let (need, target) = judged.await?;
        if let Some(need) = need {
            self.authorize(Ask::one(need, format!("read {target}"))).await?;
        }
        Ok(Readable { workspace: self.workspace().clone(), target })
    }

    /// Runs the blocking `work` on what `path` names, once the caller is cleared to read it.
    pub async fn reading<T, W>(&self, path: String, work: W) -> Result<T, ToolError>
    where
        T: Send + 'static,
        W: FnOnce(&Self, &Readable) -> Result<T, ToolError> + Send + 'static,
    {
        let readable = self.readable(&path).await?;
        self.blocking(move |call| work(call, &readable)).await
    }
}

impl Readable {
    /// Its canonical path.
    pub fn absolute(&self) -> &Path {
        self.target.absolute()
    }

    /// What is there, without opening it.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.target.metadata()
    }

    /// Opens a regular file. Anything else is refused at once, so a FIFO or a device cannot block.
    pub fn open_file(&self) -> io::Result<(File, Metadata)> {
        self.target.open_file()
    }

    /// Reads a regular file of at most `limit` bytes.
    pub fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        self.target.read(limit)
    }

    /// Walks a folder, passing over all that the hard denies hide.
    pub fn walk(&self) -> Walk<'_> {
        self.workspace.walk(&self.target)
    }
}

/// As models and users see it: relative inside the workspace, else absolute.
impl fmt::Display for Readable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

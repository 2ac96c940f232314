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
        self.reading(path.into(), |_, readable| Ok(readable.clone())).await
    }

    /// Runs the blocking `work` on what `path` names, once the caller is cleared to read it. Inside the workspace that
    /// takes a single trip to another thread.
    pub async fn reading<T, W>(&self, path: String, work: W) -> Result<T, ToolError>
    where
        T: Send + 'static,
        W: FnOnce(&Self, &Readable) -> Result<T, ToolError> + Send + 'static,
    {
        enum Progress<T, W> {
            Done(T),
            MustAsk(Ask, Readable, W),
        }
        let unasked = self.blocking(move |call| {
            let target = call.workspace().locate(path)?;
            let need = call.workspace().to_read(&target)?;
            let readable = Readable { workspace: call.workspace().clone(), target };
            Ok(match need {
                None => Progress::Done(work(call, &readable)?),
                Some(need) => Progress::MustAsk(Ask::one(need, format!("read {readable}")), readable, work),
            })
        });
        match unasked.await? {
            Progress::Done(value) => Ok(value),
            Progress::MustAsk(ask, readable, work) => {
                self.authorize(ask).await?;
                self.blocking(move |call| work(call, &readable)).await
            }
        }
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

    /// For naming it and what lies in it.
    pub(crate) fn target(&self) -> &Target {
        &self.target
    }
}

/// As models and users see it: relative inside the workspace, else absolute.
impl fmt::Display for Readable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

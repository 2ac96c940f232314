//! What sessions share: the engine, compiled components and connection pools.

use std::path::PathBuf;
use std::sync::Arc;

use crate::http::Clients;
use crate::wasm::Loader;

/// The host of every plugin in a process. Share one between sessions, and they share compiled code and connections.
pub struct Runtime {
    pub(crate) loader: Arc<Loader>,
    pub(crate) clients: Clients,
    pub(crate) cache_dir: Option<PathBuf>,
}

impl Runtime {
    /// A runtime that has done no work yet. It keeps compiled code in `cache_dir`, which nothing untrusted may be able
    /// to write. Without one that is writable, each process compiles what it uses.
    pub fn new(cache_dir: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { loader: Loader::new(cache_dir.clone()), clients: Clients::default(), cache_dir })
    }
}

/// Runs blocking work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The async runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}

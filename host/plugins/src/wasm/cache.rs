//! Compiled code on disk. An entry is a checksum and then the code, and is named for the component and the engine.
#![expect(clippy::disallowed_methods, reason = "the cache folder is the host's own")]

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmtime::Engine;
use wasmtime::component::Component;

const EXTENSION: &str = "cwasm";
/// Entries this old are removed whenever another is written. One that is still wanted is simply compiled again.
const LIFETIME: Duration = Duration::from_secs(60 * 24 * 60 * 60);

pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder }
    }

    /// Calls `on_miss` before compiling, and does not if that fails. An entry that is missing, stale or damaged is replaced.
    pub fn get_or_compile(
        &self,
        engine: &Engine,
        wasm: &[u8],
        on_miss: impl FnOnce() -> wasmtime::Result<()>,
    ) -> wasmtime::Result<Component> {
        let entry = self.folder.as_deref().map(|folder| Entry::new(folder, engine, wasm));
        if let Some(component) = entry.as_ref().and_then(|entry| entry.read(engine)) {
            return Ok(component);
        }
        on_miss()?;
        let component = Component::from_binary(engine, wasm)?;
        if let Some(entry) = entry
            && let Err(error) = entry.write(&component.serialize()?)
        {
            tracing::debug!(%error, path = %entry.path.display(), "compiled code was not cached");
        }
        Ok(component)
    }
}

struct Entry<'a> {
    folder: &'a Path,
    path: PathBuf,
    /// Keys the checksum, so that one component's code is not accepted under another's name.
    key: blake3::Hash,
}

impl<'a> Entry<'a> {
    fn new(folder: &'a Path, engine: &Engine, wasm: &[u8]) -> Self {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let key = blake3::Hasher::new().update(wasm).update(&settings.finish().to_le_bytes()).finalize();
        Self { folder, path: folder.join(format!("{key}.{EXTENSION}")), key }
    }

    #[expect(unsafe_code, reason = "loading compiled code")]
    fn read(&self, engine: &Engine) -> Option<Component> {
        let mut file = File::open(&self.path).ok()?;
        let metadata = file.metadata().ok()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, code) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        if blake3::keyed_hash(self.key.as_bytes(), code) != *checksum {
            return None;
        }
        // SAFETY: `code` must be what `Component::serialize` gave. Only this user can have written the file, no tool
        // may write this folder, and the checksum rules out damage. It is our own copy, so it cannot change later.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    /// Renames a whole file into place, so that concurrent starts see all of an entry or none of it.
    fn write(&self, code: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder)?;
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(self.folder)?;
        file.write_all(blake3::keyed_hash(self.key.as_bytes(), code).as_bytes())?;
        file.write_all(code)?;
        file.persist(&self.path)?;

        for other in fs::read_dir(self.folder)?.flatten() {
            let age = other.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
            if matches!(age, Ok(Ok(age)) if age > LIFETIME) && other.path().extension() == Some(EXTENSION.as_ref()) {
                fs::remove_file(other.path())?;
            }
        }
        Ok(())
    }
}

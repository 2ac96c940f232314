//! One private file for each server's login. It is named after the whole address, so no other server gets its token.
#![expect(clippy::disallowed_methods, reason = "the host's own state, in a folder that no tool can reach")]

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};

use crate::mcp::Client;

#[derive(Serialize, Deserialize)]
pub(super) struct Kept {
    pub credentials: StoredCredentials,
    pub client_secret: Option<String>,
}

#[derive(Clone)]
pub(super) struct TokenFile {
    path: PathBuf,
    /// Is saved with the tokens, which cannot be renewed without it.
    pub client_secret: Option<String>,
}

impl TokenFile {
    /// `None` if the client keeps no logins.
    pub(super) fn of(client: &Client, url: &Url) -> Option<Self> {
        let name = format!("{}.json", &blake3::hash(url.as_str().as_bytes()).to_hex()[..32]);
        Some(Self { path: client.logins.as_ref()?.join(name), client_secret: None })
    }

    pub(super) fn read(&self) -> Result<Option<Kept>, AuthError> {
        match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            // A damaged file is no login, and signing in replaces it.
            bytes => Ok(serde_json::from_slice(&bytes.map_err(|error| self.failed(error))?).ok()),
        }
    }

    /// Returns whether there was one.
    pub(super) fn remove(&self) -> Result<bool, AuthError> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| self.failed(error)),
        }
    }

    /// Replaces the file in one step, since other processes read it at any time.
    fn write(&self, kept: &Kept) -> io::Result<()> {
        let extension = format!("{}.new", std::process::id());
        let mut fresh = self.open_beside(&extension)?;
        fresh.write_all(&serde_json::to_vec(kept)?)?;
        fresh.sync_all()?;
        fs::rename(self.path.with_extension(extension), &self.path)
    }

    fn open_beside(&self, extension: &str) -> io::Result<File> {
        self.path
            .parent()
            .into_iter()
            .try_for_each(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(self.path.with_extension(extension))
    }

    fn failed(&self, error: io::Error) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {error}", self.path.display()))
    }
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read()?.map(|kept| kept.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.write(&Kept { credentials, client_secret: self.client_secret.clone() }).map_err(|error| self.failed(error))
    }

    /// rmcp asks for this when a server names another issuer than before, which an outage can cause. The tokens are not
    /// used then, so they can stay.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    /// A refresh token may work only once, so sessions and processes take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let file = self.open_beside("lock").map_err(|error| self.failed(error))?;
        let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| Turn(file))).await;
        let turn = locked.map_err(io::Error::other).flatten().map_err(|error| self.failed(error))?;
        Ok(Some(CredentialRefreshGuard::new(turn)))
    }
}

struct Turn(File);

// Closing is not enough while a forked child still shares the descriptor.
impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

//! What an adapter says of itself.

use serde::{Deserialize, Serialize};

use super::abi::{Auth, Gateway, KeyHeader};

/// What an adapter says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// The name that it is installed under.
    pub name: String,
    /// One line about its API.
    pub summary: String,
    /// The only paths, below the base URL, that it can POST to.
    pub paths: Vec<String>,
    /// Where its API expects the key, unless `gateway` says otherwise.
    pub auth: Auth,
    /// What else it needs.
    #[serde(default)]
    pub gateway: Gateway,
}

impl Description {
    /// Where the key goes, unless the user's configuration says otherwise.
    pub fn key_header(&self) -> KeyHeader {
        self.gateway.key_header.clone().unwrap_or_else(|| self.auth.into())
    }
}

impl From<Auth> for KeyHeader {
    fn from(auth: Auth) -> Self {
        let (name, prefix) = match auth {
            Auth::Bearer => ("authorization", "Bearer "),
            Auth::XApiKey => ("x-api-key", ""),
            Auth::ApiKey => ("api-key", ""),
            Auth::XGoogApiKey => ("x-goog-api-key", ""),
        };
        Self { name: name.into(), prefix: prefix.into() }
    }
}

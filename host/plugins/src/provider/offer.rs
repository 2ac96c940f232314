//! Endpoints and their models as the agent loop sees them.

use std::path::PathBuf;
use std::sync::Arc;

use remit_protocol::{Channel, ErrorKind, Model, ModelInfo, Provider, ProviderError, ProviderInfo};

use super::catalog;
use super::channel::Line;
use super::credentials::{Credentials, Origin};
use super::endpoint::Endpoint;
use super::model::Served;

/// An [`Endpoint`] as a [`Provider`].
pub struct Ready(pub Arc<Endpoint>);

impl Provider for Ready {
    fn info(&self) -> &ProviderInfo {
        &self.0.info
    }

    fn private_paths(&self) -> Vec<PathBuf> {
        let key_file = match &self.0.credentials {
            Credentials::Fetched { origin: Origin::File(path), .. } => Some(path),
            _ => None,
        };
        self.0.runtime.cache_dir.iter().chain(key_file).cloned().collect()
    }

    fn models(&self) -> Vec<String> {
        let Endpoint { info, models, uses_cloud_login, .. } = &*self.0;
        let known = info.vendor.iter().filter(|_| !uses_cloud_login).flat_map(|vendor| catalog::models(vendor));
        models.keys().cloned().chain(known.filter(|name| !models.contains_key(*name)).map(Into::into)).collect()
    }

    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ProviderError> {
        let endpoint = self.0.clone();
        // In a path, a name of dots alone would climb out of the base URL.
        if name.trim_matches('.').is_empty() {
            let message = format!("`{name}` is not a model's name; write PROVIDER/MODEL");
            return Err(endpoint.explain(ProviderError::new(ErrorKind::InvalidRequest, message)));
        }
        Ok(Arc::new(Opener(Arc::new(Served::new(endpoint, name)))))
    }
}

/// A provider that lacks a key or an address. It is listed so that asking for it tells what to set.
pub struct Unready {
    pub info: ProviderInfo,
    pub remedy: String,
}

impl Provider for Unready {
    fn info(&self) -> &ProviderInfo {
        &self.info
    }

    fn models(&self) -> Vec<String> {
        Vec::new()
    }

    fn model(&self, _: &str) -> Result<Arc<dyn Model>, ProviderError> {
        Err(ProviderError::new(ErrorKind::Auth, format!("the provider {} {}", self.info.id, self.remedy)))
    }
}

/// A [`Served`] as a [`Model`].
struct Opener(Arc<Served>);

impl Model for Opener {
    fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    fn open(&self) -> Box<dyn Channel> {
        Box::new(Line::new(self.0.clone()))
    }

    fn load(&self) {
        let Endpoint { runtime, source, .. } = &*self.0.endpoint;
        runtime.load_adapter_ahead(source);
    }

    fn prepare(&self) {
        self.load();
        let endpoint = self.0.endpoint.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(tokio::time::timeout(endpoint.idle_timeout, async move { endpoint.connect().await }));
        }
    }
}

//! Sessions that bring a provider of their own.

use std::sync::Arc;

use remit_plugins::ProviderConfig;
use remit_protocol::Provider;

use super::Host;

/// No variable can have this name. Errors show it where they would name the variable that holds a key.
const GIVEN_KEY: &str = "the session's key";

impl Host {
    /// The provider `id` as if the config held `settings` for it, and with `key` in place of any other. Unlike
    /// [`crate::Runtime::provider`], it knows the installed adapters and the proxy that `env` names.
    pub(crate) fn provider(
        &self,
        id: &str,
        settings: Option<ProviderConfig>,
        key: Option<&str>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Arc<dyn Provider>, String> {
        let configured = || self.config.providers.iter().find(|(name, _)| name.eq_ignore_ascii_case(id));
        let mut settings = settings.or_else(|| Some(configured()?.1.clone())).unwrap_or_default();
        if let Some(key) = key {
            // An empty key would count as none, and the host's own cloud login might then pay.
            if key.trim().is_empty() {
                return Err("the key is empty".into());
            }
            (settings.api_key_file, settings.api_key_command) = (None, None);
            settings.api_key_env = Some(GIVEN_KEY.into());
        }
        let env = |name: &str| if name == GIVEN_KEY { key.map(Into::into) } else { env(name) };
        let providers = self.runtime.providers(&[(id.to_owned(), settings)].into(), &self.paths.config, &env);
        let provider = providers.map_err(|error| error.to_string())?.into_iter().find(|found| found.info().id == id);
        provider.ok_or_else(|| format!("no provider is called {id}"))
    }

    /// This host with no other provider, and no default model.
    pub(crate) fn with_only(&self, provider: Arc<dyn Provider>) -> Self {
        Self { providers: vec![provider], default_model: None, ..self.clone() }
    }
}

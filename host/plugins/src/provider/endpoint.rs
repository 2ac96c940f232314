//! A configured provider and its models.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use remit_protocol::{
    Channel, Content, ErrorKind, Message, Model, ModelInfo, Provider, ProviderError, ProviderInfo, Request,
    ThinkingLevel,
};
use reqwest::{Client, Url};
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use super::channel::Line;
use super::credentials::{Credentials, Origin};
use super::retry::Policy;
use super::{ModelConfig, catalog};
use crate::http::Route;
use crate::wasm::Guest;
use crate::{Adapter, Auth, Description, Notify, PluginError, Runtime, Source};

/// All that the agents on one provider share.
pub struct Endpoint {
    pub runtime: Arc<Runtime>,
    pub info: ProviderInfo,
    pub source: Source,
    /// What the user was shown, if the adapter was installed.
    pub installed_as: Option<Description>,
    pub adapter: OnceCell<Adapter>,
    pub adapter_timeout: Duration,
    pub base_url: Url,
    pub route: Route,
    pub headers: HeaderMap,
    pub auth: Option<Auth>,
    pub credentials: Credentials,
    /// What to check when the credentials are rejected.
    pub key_remedy: String,
    pub retry: Policy,
    pub idle_timeout: Duration,
    pub options: Map<String, Value>,
    pub models: BTreeMap<String, ModelConfig>,
}

impl Endpoint {
    /// The agent that loads the adapter gets the instance that described it in `idle`.
    pub async fn adapter(&self, idle: &mut Option<Guest>, notify: &mut Notify<'_>) -> Result<&Adapter, PluginError> {
        let start = async {
            let (adapter, guest) = Adapter::start(&self.runtime, &self.source, self.adapter_timeout, notify).await?;
            self.installed_as.iter().try_for_each(|installed| adapter.confirm(installed))?;
            *idle = Some(guest);
            Ok(adapter)
        };
        self.adapter.get_or_try_init(|| Box::pin(start)).await
    }

    pub async fn client(&self) -> Result<Client, String> {
        self.runtime.clients.get(&self.route).await
    }

    /// `target`, a cleared path with perhaps a query, below the base URL and after its query.
    pub fn url(&self, target: &str) -> Url {
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let mut url = self.base_url.clone();
        url.set_path(&[self.base_url.path().trim_end_matches('/'), path].concat());
        let query: Vec<&str> = self.base_url.query().into_iter().chain(query).collect();
        url.set_query(Some(&*query.join("&")).filter(|query| !query.is_empty()));
        url
    }

    /// The values of the user's headers that are named like credentials, without a scheme such as `Bearer`.
    pub fn secret_headers(&self) -> impl Iterator<Item = &str> {
        let is_secret =
            |name: &str| ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word));
        let secrets = self.headers.iter().filter(move |(name, _)| is_secret(name.as_str()));
        secrets.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next())
    }

    /// Names the provider, and the remedy where there is a general one.
    pub fn explain(&self, error: ProviderError) -> ProviderError {
        let remedy = if error.kind == ErrorKind::Auth { &*self.key_remedy } else { "" };
        ProviderError { message: format!("{}: {}{remedy}", self.info.id, error.message), ..error }
    }

    fn known(&self, name: &str) -> Option<ModelConfig> {
        match self.info.vendor.as_deref() {
            Some(vendor @ ("openrouter" | "azure")) => {
                catalog::at_vendor(vendor, name).or_else(|| catalog::anywhere(name))
            }
            Some(vendor) => catalog::at_vendor(vendor, name),
            None => catalog::anywhere(name),
        }
    }
}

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
        let Endpoint { info, models, .. } = &*self.0;
        let known = info.vendor.as_deref().map(catalog::models).unwrap_or_default();
        models.keys().cloned().chain(known.into_iter().filter(|name| !models.contains_key(name))).collect()
    }

    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ProviderError> {
        let endpoint = self.0.clone();
        // In a path, a name of dots alone would climb out of the base URL.
        if name.trim_matches('.').is_empty() {
            let message = format!("`{name}` is not a model's name; write PROVIDER/MODEL");
            return Err(endpoint.explain(ProviderError::new(ErrorKind::InvalidRequest, message)));
        }
        let (given, known) =
            (endpoint.models.get(name).cloned().unwrap_or_default(), endpoint.known(name).unwrap_or_default());
        let info = ModelInfo {
            provider: endpoint.info.id.clone(),
            name: name.into(),
            context_window: given.context_window.or(known.context_window),
            max_output_tokens: given.max_output_tokens.or(known.max_output_tokens),
            price: given.price.or(known.price).map(Into::into),
        };
        let options = Value::Object(endpoint.options.clone().into_iter().chain(given.options).collect()).to_string();
        let takes_images = given.images.or(known.images).unwrap_or(true);
        let thinking_levels = given.thinking_levels.or(known.thinking_levels);
        Ok(Arc::new(Opener(Arc::new(Served { endpoint, info, options, takes_images, thinking_levels }))))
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

/// One model at an [`Endpoint`].
pub struct Served {
    pub endpoint: Arc<Endpoint>,
    pub info: ModelInfo,
    pub options: String,
    takes_images: bool,
    thinking_levels: Option<Vec<ThinkingLevel>>,
}

impl Served {
    /// `messages` without what the model cannot take. One image would otherwise fail every later request.
    pub fn legible<'a>(&self, messages: &'a [Message]) -> Cow<'a, [Message]> {
        let is_image = |piece: &Content| matches!(piece, Content::Image { .. });
        let mut legible = Cow::Borrowed(messages);
        for (index, message) in messages.iter().enumerate().filter(|_| !self.takes_images) {
            if let Message::User(content) | Message::ToolResult { content, .. } = message
                && content.iter().any(is_image)
                && let Message::User(content) | Message::ToolResult { content, .. } = &mut legible.to_mut()[index]
            {
                let images = content.iter_mut().filter(|piece| is_image(piece));
                images.for_each(|image| *image = Content::text("[An image, which this model cannot see.]"));
            }
        }
        legible
    }

    /// `request` within what the model is known to accept.
    pub fn fit<'a>(&self, request: &Request<'a>) -> Request<'a> {
        let nearest = |wanted: ThinkingLevel| {
            let Some(levels) = &self.thinking_levels else { return Some(wanted) };
            // Some thinking is nearer to any other amount than to none; other ties go to the cheaper level.
            let distance = |level: &ThinkingLevel| {
                let switches_off = *level == ThinkingLevel::Off && wanted != ThinkingLevel::Off;
                (switches_off, (*level as u8).abs_diff(wanted as u8), *level)
            };
            levels.iter().copied().min_by_key(distance)
        };
        let limit = self.info.max_output_tokens.unwrap_or(u64::MAX);
        Request {
            thinking: request.thinking.and_then(nearest),
            max_output_tokens: request.max_output_tokens.map(|cap| cap.min(limit)),
            ..*request
        }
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
}

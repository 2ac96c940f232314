//! A provider component, seen from the host: a conversation goes in, and a cleared request or a bounded reply comes out.

mod abi;
mod classify;
mod description;
mod history;
mod reply;
mod rules;

use std::sync::Arc;
use std::time::Duration;

use remit_protocol::{ModelInfo, Progress, ProviderError, Request};

pub use abi::{Auth, Gateway, KeyHeader, Suggestion};
pub use description::Description;
use history::Author;
use reply::Assembly;
pub use reply::Decoded;
pub(crate) use reply::OnProgress;
pub(crate) use rules::CREDENTIAL_WORDS;
pub use rules::HttpRequest;

use crate::error::PluginError;
use crate::runtime::Runtime;
use crate::wasm::{Budget, Guest, Loaded, Notify, Source, World};
use crate::wit::Header;

const WORLD: World = World { name: "provider", export: "codec", optional_export: Some("extras"), link: |_| Ok(()) };
/// The names of the adapters that are compiled in.
pub const BUNDLED_ADAPTERS: [&str; 5] = ["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"];
/// How long an adapter may work on one request, unless the provider's configuration says otherwise.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(30);

/// A loaded provider component. Its methods work offline, for tests and tools; [`Runtime::provider`] puts one to use.
pub struct Adapter {
    loaded: Arc<Loaded>,
    description: Description,
}

impl Runtime {
    /// Loads the adapter at `source` and asks it to describe itself.
    pub async fn adapter(&self, source: &Source, notify: &mut Notify<'_>) -> Result<Adapter, PluginError> {
        Ok(Adapter::start(self, source, TIME_LIMIT, notify).await?.0)
    }

    /// Begins to load a bundled adapter. Another can take long to compile, so it waits until someone can be told that.
    pub(crate) fn load_adapter_ahead(&self, source: &Source) {
        if let (Source::Bundled(_), Ok(tasks)) = (source, tokio::runtime::Handle::try_current()) {
            let (loader, source) = (self.loader.clone(), source.clone());
            // If it fails, the request tries again and says why.
            tasks.spawn(async move { loader.load(&source, WORLD, &mut |_| {}).await.is_ok() });
        }
    }
}

impl Adapter {
    /// The adapter, and the instance that described it, which has seen no conversation.
    pub(crate) async fn start(
        runtime: &Runtime,
        source: &Source,
        time_limit: Duration,
        notify: &mut Notify<'_>,
    ) -> Result<(Self, Guest), PluginError> {
        let loaded = runtime.loader.load(source, WORLD, notify).await?;
        let budget = &mut Budget::new(time_limit);
        let mut guest = Guest::new(&loaded, budget).await?;
        let (abi::Description { name, summary, paths, auth },) = guest.call("describe", (), budget).await?;
        let (gateway,) = match loaded.has_optional_export() {
            true => guest.call("declare", (), budget).await?,
            false => Default::default(),
        };
        let adapter = Self { loaded, description: Description { name, summary, paths, auth, gateway } };
        rules::check_description(&adapter.description).map_err(|rule| adapter.loaded.broke(&rule))?;
        Ok((adapter, guest))
    }

    /// What it says of itself.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The interfaces that the component imports.
    pub fn imports(&self) -> &[String] {
        &self.loaded.imports
    }

    /// What would be sent for `request`. `options` is a JSON object.
    pub async fn encode(
        &self,
        model: &ModelInfo,
        options: &str,
        request: &Request<'_>,
    ) -> Result<HttpRequest, ProviderError> {
        self.job(&mut None, TIME_LIMIT).encode(model, None, options, request).await
    }

    /// Decodes a recorded response whose body arrives as `chunks`.
    pub async fn replay(&self, status: u16, chunks: impl IntoIterator<Item = &[u8]>) -> Decoded {
        let mut idle = None;
        let mut job = self.job(&mut idle, TIME_LIMIT);
        let mut decoding = job.begin(status, Vec::new()).await;
        for chunk in chunks {
            decoding.feed(chunk, &mut |_| {}).await;
        }
        decoding.end(&mut |_| {}).await
    }

    /// The work on one request. `idle` holds the agent's instance between calls, when it is sound and worth keeping.
    pub(crate) fn job<'a>(&'a self, idle: &'a mut Option<Guest>, time_limit: Duration) -> Job<'a> {
        Job { adapter: self, idle, budget: Budget::new(time_limit) }
    }

    /// Refuses an adapter that no longer says what it said when it was installed.
    pub(crate) fn confirm(&self, installed: &Description) -> Result<(), PluginError> {
        match self.description == *installed {
            true => Ok(()),
            false => Err(self.loaded.broke("it describes itself otherwise than when it was installed")),
        }
    }
}

pub(crate) struct Job<'a> {
    adapter: &'a Adapter,
    idle: &'a mut Option<Guest>,
    budget: Budget,
}

impl<'a> Job<'a> {
    /// The instance is out of `idle` while it is in use, so an error or a dropped future leaves none behind.
    async fn take(&mut self) -> Result<Guest, PluginError> {
        match self.idle.take() {
            Some(guest) => Ok(guest),
            None => Box::pin(Guest::new(&self.adapter.loaded, &mut self.budget)).await,
        }
    }

    fn put_back(&mut self, guest: Guest) {
        *self.idle = Some(guest).filter(Guest::is_worth_keeping);
    }

    /// `like` is the well-known model that `model` stands for. An adapter is told that name instead if its API takes
    /// the model in the path, which the host fills in.
    pub async fn encode(
        &mut self,
        model: &ModelInfo,
        like: Option<&str>,
        options: &str,
        request: &Request<'_>,
    ) -> Result<HttpRequest, ProviderError> {
        let origin = model.id();
        let messages = history::repair(request.messages, &origin);
        let tokens = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        let tools = request.tools.iter();
        let names_it_in_path = self.adapter.description.paths.iter().all(|path| path.contains("{model}"));
        let lowered = abi::Request {
            model: like.filter(|_| names_it_in_path).unwrap_or(&model.name),
            system: request.system,
            turns: history::turns(&messages, Author { origin: &origin, adapter: &self.adapter.description.name }),
            tools: tools
                .map(|tool| abi::ToolSpec { name: &tool.name, description: &tool.description, schema: &tool.schema })
                .collect(),
            forbid_calls: request.forbid_calls,
            thinking: request.thinking.map(Into::into),
            max_output_tokens: request.max_output_tokens.map(tokens),
            model_output_limit: model.max_output_tokens.map(tokens),
            cache_key: request.cache_key,
            options,
        };
        let mut guest = self.take().await?;
        let (encoded,): (Result<abi::HttpRequest, abi::Failure>,) =
            guest.call("encode", (lowered,), &mut self.budget).await?;
        let cleared = rules::clear(encoded?, &self.adapter.description, &model.name);
        let cleared = cleared.map_err(|rule| self.adapter.loaded.broke(&rule))?;
        self.put_back(guest);
        Ok(cleared)
    }

    /// Starts on a response. Whatever goes wrong from here on is told by [`Decoding::end`].
    pub async fn begin(&mut self, status: u16, headers: Vec<(String, String)>) -> Decoding<'_, 'a> {
        let headers: Vec<_> = headers.into_iter().map(|(name, value)| Header { name, value }).collect();
        let mut assembly = Assembly::new(status, &self.adapter.description.name);
        let begun = async {
            let mut guest = self.take().await?;
            guest.call::<_, ()>("begin", (status, headers), &mut self.budget).await.map(|()| guest)
        };
        let guest = begun.await.map_err(|error| assembly.fail(error.into())).ok();
        Decoding { job: self, guest, assembly }
    }
}

/// One response on its way through an adapter.
pub(crate) struct Decoding<'j, 'a> {
    job: &'j mut Job<'a>,
    guest: Option<Guest>,
    assembly: Assembly,
}

impl Decoding<'_, '_> {
    /// Whether the reply has finished or failed, so that the rest of the body does not matter.
    pub fn is_over(&self) -> bool {
        self.assembly.is_over()
    }

    pub fn fail(&mut self, error: ProviderError) {
        self.assembly.fail(error);
    }

    pub async fn feed(&mut self, chunk: &[u8], progress: &mut OnProgress<'_>) {
        self.assembly.saw(chunk);
        if let Some(guest) = self.guest.as_mut().filter(|_| !self.assembly.is_over()) {
            let events = guest.call("decode", (chunk,), &mut self.job.budget).await;
            self.take(events, progress);
        }
    }

    pub async fn end(mut self, progress: &mut OnProgress<'_>) -> Decoded {
        if let Some(guest) = self.guest.as_mut().filter(|_| !self.assembly.is_over()) {
            let events = guest.call("end", (), &mut self.job.budget).await;
            self.take(events, progress);
        }
        if let Err(error) = self.release(progress).await {
            return Decoded { outcome: Err(error.into()), parts: Vec::new(), ..self.assembly.conclude() };
        }
        self.assembly.conclude()
    }

    /// Asks the instance what the response cost, and is then done with it.
    async fn release(&mut self, progress: &mut OnProgress<'_>) -> Result<(), PluginError> {
        let Some(mut guest) = self.guest.take() else { return Ok(()) };
        if self.job.adapter.loaded.has_optional_export() {
            let (billed,): (Option<f64>,) = guest.call("billed", (), &mut self.job.budget).await?;
            if let Some(dollars) = billed.filter(|dollars| dollars.is_finite() && *dollars >= 0.0) {
                progress(Progress::Billed(dollars));
            }
        }
        self.job.put_back(guest);
        Ok(())
    }

    fn take(&mut self, events: Result<(Vec<abi::Event>,), PluginError>, progress: &mut OnProgress<'_>) {
        let adapter = self.job.adapter;
        let taken = events
            .and_then(|(events,)| self.assembly.take(events, progress).map_err(|rule| adapter.loaded.broke(&rule)));
        if let Err(error) = taken {
            self.guest = None;
            self.assembly.fail(error.into());
        }
    }
}

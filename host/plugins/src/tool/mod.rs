//! Tool components. Each call gets a fresh instance, whose requests go back through the door with a narrower grant.

mod abi;
mod bridge;
mod config;
mod definition;
mod fetch;

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use jsonschema::Validator;
use remit_protocol::text::one_line;
use remit_protocol::{Code, EventKind, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::Limit;
use remit_tools::{Call, Caller, Tool};
use serde_json::Value;

pub use abi::Capability;
use abi::WORLD;
use bridge::{Bridge, bounded, interrupted};
pub use config::{PluginConfig, PluginGrant};
pub use definition::{Definition, Examined};

use crate::error::PluginError;
use crate::http::Proxies;
use crate::runtime::Runtime;
use crate::settings::seconds;
use crate::wasm::{Budget, Guest, Source};

/// A tool component with what the user has granted it. It is loaded at its first call.
pub struct Plugin {
    runtime: Arc<Runtime>,
    source: Source,
    schema: Arc<Schema>,
    grant: Vec<PluginGrant>,
    timeout: Duration,
    proxies: Proxies,
}

struct Schema {
    definition: Definition,
    validator: OnceLock<Result<Validator, String>>,
}

impl Runtime {
    /// The tool at `source`, which is loaded now to ask for its definition. Its requests take no proxy.
    pub async fn plugin(self: &Arc<Self>, source: Source, config: &PluginConfig) -> Result<Arc<Plugin>, PluginError> {
        let definition = self.examine_tool(&source, &mut |_| {}).await?.definition;
        self.enable(source, definition, config, Proxies::default())
    }

    pub(crate) fn enable(
        self: &Arc<Self>,
        source: Source,
        definition: Definition,
        config: &PluginConfig,
        proxies: Proxies,
    ) -> Result<Arc<Plugin>, PluginError> {
        let timeout = seconds("timeout", config.timeout).map(|given| given.unwrap_or(config::TIME_LIMIT));
        let timeout =
            timeout.map_err(|problem| PluginError::config(format!("plugins.{}", definition.name), problem))?;
        let asked_for = config.grant.iter().filter(|grant| definition.capabilities.contains(&grant.capability));
        let grant = asked_for.cloned().collect();
        let schema = Arc::new(Schema { definition, validator: OnceLock::new() });
        Ok(Arc::new(Plugin { runtime: self.clone(), source, schema, grant, timeout, proxies }))
    }
}

impl Plugin {
    /// What it says of itself.
    pub fn definition(&self) -> &Definition {
        &self.schema.definition
    }

    /// Where its code is.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// What it asks for and the user grants. The calling agent's grant narrows this further.
    pub fn granted(&self) -> Vec<String> {
        self.grant.iter().map(ToString::to_string).collect()
    }

    /// Its HTTP requests pass the door under its own name.
    fn limit(&self) -> Limit {
        let tools = self.grant.iter().flat_map(|grant| match grant.capability {
            Capability::Read => &["Read", "Glob"][..],
            Capability::Edit => &["Write"],
            Capability::Net => &[],
        });
        let (name, granted) = (self.name(), self.granted().join(", "));
        Limit::new(format!("plugin {name}"))
            .only_tools(tools.copied().chain([name]))
            .only(self.grant.iter().filter_map(|grant| grant.permission.clone()))
            // The usual words are meant for an agent, and would make the model doubt its own grant.
            .explained_as(format!(
                "the grant of the plugin {name}: [{granted}]. Only the user can widen that, at plugins.{name}.grant in \
                 config.yaml."
            ))
    }

    /// The time limit is paused, and a cancellation waits, while the host works for the guest: that work asks the user,
    /// has deadlines of its own, and must end in the log.
    async fn converse(&self, call: &Call, arguments: String) -> Result<Result<String, ToolError>, PluginError> {
        let (caller, mut bridge) = (call.caller(), Bridge::new(call, self.limit(), &self.proxies));
        let mut notify = |text: &str| _ = caller.emit(EventKind::Notice { text: text.into() });
        let loading =
            caller.cancellation().run_until_cancelled(self.runtime.loader.load(&self.source, WORLD, &mut notify));
        let Some(loaded) = loading.await.transpose()? else { return Ok(Err(interrupted())) };

        let (sender, mut errands) = tokio::sync::mpsc::unbounded_channel();
        let mut run = pin!(async {
            let unlimited = &mut Budget::new(Duration::MAX);
            let mut guest = Guest::new(&loaded, unlimited).await?;
            guest.send_errands_to(sender);
            guest.call::<_, (Result<String, abi::Failure>,)>("run", (arguments,), unlimited).await
        });
        let mut budget = Budget::new(self.timeout);
        loop {
            let next = async {
                Ok(tokio::select! {
                    biased;
                    () = caller.cancellation().cancelled() => Step::Cancelled,
                    ended = &mut run => Step::Ended(ended.map(|(result,)| result)),
                    Some(errand) = errands.recv() => Step::Asks(errand),
                })
            };
            match budget.spend(&loaded, next).await.map_err(|late| loaded.broke(&late.to_string()))? {
                Step::Cancelled => return Ok(Err(interrupted())),
                Step::Ended(result) => return Ok(result?.map_err(|failure| bridge.explain(failure))),
                Step::Asks(errand) => bridge.serve(errand).await.map_err(|rule| loaded.broke(&rule))?,
            }
        }
    }
}

enum Step {
    Cancelled,
    Ended(Result<Result<String, abi::Failure>, PluginError>),
    Asks(abi::Errand),
}

#[async_trait]
impl Tool for Plugin {
    fn private_paths(&self) -> Vec<std::path::PathBuf> {
        Vec::from_iter(self.runtime.cache_dir.clone())
    }

    fn name(&self) -> &str {
        &self.definition().name
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        let Definition { name, description, schema, .. } = self.definition();
        ToolSpec::new(name, description, schema)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let schema = self.schema.clone();
        let arguments = call.blocking(move |call| schema.check(&call.args()?)).await?;
        match Box::pin(self.converse(call, arguments)).await {
            Ok(result) => result.map(|text| ToolOutcome::ok(bounded(&text))),
            Err(error @ PluginError::Stopped { .. }) => Err(ToolError::new(Code::Failed, error.to_string())),
            Err(error) => Err(ToolError::new(Code::Unavailable, error.to_string())),
        }
    }

    fn winds_down(&self) -> bool {
        true
    }
}

impl Schema {
    /// The text to give the guest. It is written anew, so that a repeated key cannot mean one thing here and another
    /// there.
    fn check(&self, arguments: &Value) -> Result<String, ToolError> {
        let Definition { name, schema, .. } = &self.definition;
        let validator = self.validator.get_or_init(|| self.definition.validator());
        let validator =
            validator.as_ref().map_err(|why| ToolError::new(Code::Unavailable, format!("{name}: {why}")))?;
        let Err(fault) = validator.validate(arguments) else { return Ok(arguments.to_string()) };
        let fault = one_line(&format!("{} {}", fault.instance_path(), fault.masked_with("the value")), 300);
        let message = format!("Bad arguments for {name}: {fault}. Send one JSON object: {schema}");
        Err(ToolError::new(Code::InvalidArguments, message))
    }
}

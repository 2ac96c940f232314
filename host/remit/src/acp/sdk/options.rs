//! A session as a program describes it, in `_meta.remit` of the request that opens it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol::Result;
use remit_protocol::{Mode, Permission, Provider, ThinkingLevel};
use remit_sandbox::workspace::Policy;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Sdk;
use super::callbacks::{Callbacks, Function};
use super::hooks::{Hooks, When};
use crate::acp::{failed, refused};
use crate::log::{DiskStore, MemoryStore, Store};
use crate::{Limits, ProviderConfig, SessionBuilder, scripted};

/// An option that is not known is refused, since it may have been meant to forbid something.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Options {
    id: Option<String>,
    model: Option<String>,
    /// The settings and the key of the provider that `model` names.
    provider: Option<ProviderConfig>,
    key: Option<String>,
    script: Option<usize>,
    thinking: Option<ThinkingLevel>,
    mode: Option<Mode>,
    system_prompt: Option<String>,
    append_system_prompt: Option<String>,
    /// The tools to offer besides the functions.
    tools: Option<Vec<String>>,
    functions: Vec<Function>,
    allow: Vec<Permission>,
    deny: Vec<Permission>,
    /// Whether the client answers permission requests.
    approves: bool,
    hooks: Vec<When>,
    draft: bool,
    /// The Markdown of each definition, by name.
    delegates: BTreeMap<String, String>,
    max_cost: Option<f64>,
    max_tokens: Option<u64>,
    max_turns: Option<NonZeroU32>,
    pub(super) output_schema: Option<Value>,
    /// `memory`, or a folder.
    store: Option<PathBuf>,
}

impl Options {
    pub(super) fn parse(given: Value) -> Result<Self> {
        Self::deserialize(&given).map_err(|error| {
            // Serde does not say which field it was reading.
            let mut options = given.as_object().into_iter().flatten();
            match options.find(|(name, value)| Self::deserialize(json!({*name: value})).is_err()) {
                Some((name, _)) => refused(format!("{name}: {error}")),
                None => refused(error),
            }
        })
    }

    pub(super) fn builder(self, sdk: &Sdk, workspace: &Path, callbacks: &Arc<Callbacks>) -> Result<SessionBuilder> {
        let mut builder = match self.own_provider(sdk)? {
            Some(provider) => (sdk.describe)(&sdk.host.with_only(provider), workspace),
            None => (sdk.describe)(&sdk.host, workspace),
        }
        .map_err(refused)?;
        // The host's key files stay closed, whichever providers the session has.
        let private = sdk.host.providers().iter().flat_map(|provider| provider.private_paths());
        builder =
            builder.policy(Policy { private: private.flat_map(std::path::absolute).collect(), ..Policy::default() });

        let model = self.script.map(|_| scripted::MODEL.to_owned()).or(self.model);
        builder = model.into_iter().fold(builder, SessionBuilder::model);
        builder = self.id.into_iter().fold(builder, SessionBuilder::session_id);
        builder = self.system_prompt.into_iter().fold(builder, SessionBuilder::system_prompt);
        builder = self.append_system_prompt.into_iter().fold(builder, SessionBuilder::instructions);
        builder = builder.in_draft(self.draft);
        builder = self.thinking.into_iter().fold(builder, SessionBuilder::thinking);
        builder = self.mode.into_iter().fold(builder, SessionBuilder::mode);
        builder = self.max_turns.into_iter().map(NonZeroU32::get).fold(builder, SessionBuilder::max_turns);
        if self.max_cost.is_some_and(|cost| cost < 0.0) {
            return Err(refused("the most that a session may cost cannot be negative"));
        }
        if self.max_cost.is_some() || self.max_tokens.is_some() {
            builder = builder.limits(Limits { max_cost: self.max_cost, max_tokens: self.max_tokens });
        }
        for (name, markdown) in self.delegates {
            builder = builder.definition(name, markdown);
        }
        if let Some(tools) = self.tools {
            builder = builder.only_tools(tools.iter().chain(self.functions.iter().map(|function| &function.name)));
        }
        for function in self.functions {
            builder = builder.tool(function.into_tool(callbacks.clone())?);
        }
        if self.approves {
            builder = builder.approver(callbacks.clone());
        }
        if let Some(place) = self.store {
            builder = builder.store(store(place)?);
        }
        Ok(builder
            .hook(Arc::new(Hooks { callbacks: callbacks.clone(), wanted: self.hooks }))
            .allow(self.allow.into_iter().map(|permission| sdk.host.expand(permission)))
            .deny(self.deny))
    }

    /// A session that brings a provider gets no other, so that no delegate or fallback spends a key of the host's.
    fn own_provider(&self, sdk: &Sdk) -> Result<Option<Arc<dyn Provider>>> {
        if let Some(script) = self.script {
            return sdk.script(script)?.provider(&sdk.host.runtime).map(Some).map_err(failed);
        }
        if self.provider.is_none() && self.key.is_none() {
            return Ok(None);
        }
        let named = self.model.as_deref().and_then(|model| model.split_once('/'));
        let (id, _) = named.ok_or_else(|| refused("with a key or a provider, give the model as PROVIDER/MODEL"))?;
        sdk.host.provider(id, self.provider.clone(), self.key.as_deref(), &sdk.env).map(Some).map_err(refused)
    }
}

fn store(place: PathBuf) -> Result<Arc<dyn Store>> {
    if place == Path::new("memory") {
        Ok(Arc::new(MemoryStore::default()))
    } else if place.is_absolute() {
        Ok(Arc::new(DiskStore::new(place)))
    } else {
        Err(refused(format!("the store must be `memory` or an absolute path, and {} is not", place.display())))
    }
}

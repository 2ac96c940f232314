//! The catalog as one prompt sees it: read once, with its model pins resolved.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use remit_protocol::{Code, Mode, Model, Rule, ToolError};
use remit_sandbox::workspace::Zone;
use remit_sandbox::{Limit, Workspace};
use remit_tools::{Caller, Tools};

use super::Shared;
use crate::catalog::{Catalog, Definition};
use crate::models::{ModelError, Models};
use crate::names::{ASK, MODE_TOOLS, SKILL, TASK, TASK_STOP, TASK_WAIT, WITH_TASK};
use crate::prompts::Surroundings;

const MAX_PINNED_PROVIDERS: usize = 8;

type Pins = HashMap<String, Result<Arc<dyn Model>, ModelError>>;

pub(crate) struct Roster {
    pub(crate) shared: Arc<Shared>,
    pub(crate) catalog: Catalog,
    pub(crate) surroundings: Surroundings,
    /// What the user should hear about the catalog and `AGENTS.md`.
    pub(crate) warnings: Vec<String>,
    mode: Mode,
    pins: Pins,
}

impl Roster {
    /// Reads files, so it blocks.
    pub(crate) fn load(shared: Arc<Shared>, mode: Mode) -> Self {
        let workspace = shared.tools.workspace();
        let catalog = Catalog::load(&shared.sources, workspace.root());
        let mut warnings: Vec<_> = catalog.diagnostics.iter().map(ToString::to_string).collect();
        let surroundings = Surroundings::read(&shared, &mut warnings);
        // Said now, not in the outage for which they were listed.
        let of_definitions = catalog.definitions.iter().flat_map(|definition| &definition.fallback_models);
        let unusable =
            shared.models.fallbacks.iter().chain(of_definitions).filter_map(|name| shared.models.resolve(name).err());
        warnings.extend(unusable.map(|error| format!("A fallback is left out: {error}")));
        let pins = resolve_pins(&catalog, &shared.models);
        let tools = shared.tools.names(&shared.ceiling);
        warnings.extend(catalog.definitions.iter().flat_map(|definition| definition.wants(&tools, &pins)));
        Self { pins, catalog, surroundings, warnings, mode, shared }
    }

    /// Refuses a definition that no agent may run now.
    pub(crate) fn admit(&self, definition: &Definition) -> Result<(), ToolError> {
        if let Some(refusal) = definition.refusal() {
            return Err(ToolError::denied(Rule::Definition(definition.name.clone()), refusal + "."));
        }
        if self.mode != Mode::Agent && definition.tools.writes() {
            let (name, mode) = (&definition.name, self.mode.as_str());
            return Err(ToolError::denied(
                Rule::Mode(self.mode),
                format!("{name} can write, and {mode} mode is read-only."),
            ));
        }
        Ok(())
    }

    /// The models that `definition` lists to fall back to. With neither a list nor a pin, it has the session's.
    pub(super) fn fallbacks(&self, definition: &Definition) -> VecDeque<Arc<dyn Model>> {
        let models = &self.shared.models;
        let inherits = definition.fallback_models.is_empty() && definition.model.is_none();
        models.resolve_fallbacks(if inherits { &models.fallbacks } else { &definition.fallback_models })
    }

    /// The model that `definition` pins, or else its parent's.
    pub(super) fn model(&self, definition: &Definition, parents: &Arc<dyn Model>) -> Result<Arc<dyn Model>, ToolError> {
        let pinned = definition.model.as_ref().and_then(|pin| self.pins.get(pin));
        pinned.map_or(Ok(parents.clone()), Clone::clone).map_err(|error| {
            ToolError::new(
                Code::Unavailable,
                format!("{} pins a model, and no other is used in its place: {error}", definition.name),
            )
        })
    }
}

impl Definition {
    /// What it names and this session lacks.
    fn wants(&self, tools: &[String], pins: &Pins) -> Vec<String> {
        let lacking = |tool| format!("{}: no MCP server or plugin offers `{tool}` here", self.source);
        let mut wants = Vec::from_iter(self.tools.missing_among(tools).into_iter().map(lacking));
        // Definitions for Claude Code nearly all pin one of these, whichever provider their user has.
        if let Some(pin) = self.model.as_deref().filter(|pin| ["haiku", "sonnet", "opus"].contains(pin))
            && pins.get(pin).is_some_and(Result::is_err)
        {
            wants.push(format!(
                "{}: it cannot run until the config's `aliases` say which model `{pin}` is",
                self.source
            ));
        }
        wants
    }
}

fn resolve_pins(catalog: &Catalog, models: &Models) -> Pins {
    let (mut pins, mut providers) = (Pins::new(), Vec::new());
    for pin in catalog.definitions.iter().filter_map(|definition| definition.model.as_ref()) {
        let within_cap = |model: Arc<dyn Model>| {
            if !providers.contains(&model.info().provider) {
                if providers.len() == MAX_PINNED_PROVIDERS {
                    let cause =
                        format!("definitions may pin at most {MAX_PINNED_PROVIDERS} providers; unpin or disable some");
                    return Err(ModelError { name: pin.clone(), cause });
                }
                providers.push(model.info().provider.clone());
            }
            Ok(model)
        };
        pins.entry(pin.clone()).or_insert_with(|| models.resolve(pin).and_then(within_cap));
    }
    pins
}

/// The delegate `id`, with its parent's grant narrowed by the definition and by what the delegate owns.
pub(crate) fn delegate_caller(
    tools: &Tools,
    parent: &Caller,
    id: &str,
    definition: &Definition,
    owned: &[PathBuf],
    delegates: bool,
) -> Caller {
    let mut inheritable = tools.names(parent.grant());
    let not_inherited = [&[TASK, SKILL, ASK][..], &WITH_TASK, &MODE_TOOLS].concat();
    inheritable.retain(|tool| !not_inherited.contains(&tool.as_str()));
    let also = if delegates { &[TASK, TASK_WAIT, TASK_STOP][..] } else { &[] };
    let limit = definition.tools.limit(Rule::Definition(definition.name.clone()), &inheritable, also);
    let caller = parent.delegate(id, &definition.name).narrowed(limit);
    if owned.is_empty() { caller } else { caller.narrowed(Limit::new(Rule::Ownership).editing(owned.to_vec())) }
}

/// `paths` in canonical form, relative to the workspace.
pub(crate) fn owned_paths(workspace: &Workspace, paths: &[String]) -> Result<Vec<PathBuf>, ToolError> {
    let canonical = |path: &String| {
        let target = workspace.locate(path.strip_suffix("/**").unwrap_or(path))?;
        if target.zone() == Zone::Workspace && !target.to_string().contains('*') {
            return Ok(target.relative().to_owned());
        }
        let message = format!("{path} cannot be owned: name files or folders inside the workspace, without wildcards.");
        Err(ToolError::new(Code::InvalidArguments, message))
    };
    paths.iter().map(canonical).collect()
}
